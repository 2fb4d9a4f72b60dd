"""`itx schedules`."""

from typing import Annotated

import typer

from itx.cli import arguments as a
from itx.cli.connection import connect
from itx.cli.groups import listing_group
from itx.cli.output import confirm_done, table

schedules = listing_group("Scripts and messages that go at set times.")


@schedules.command("list")
def list_schedules(
    agent: str | None = None, context: str | None = None, as_json: a.AsJson = False
) -> None:
    """The schedules, each with its next time and its last outcome."""
    found = connect().items("schedules.list", agent=agent, context=context)
    rows = found if as_json else (s | {"when": s["cron"] or s["every"] or s["at"]} for s in found)
    columns = "key agent when status nextAt lastRun.at lastRun.status lastRun.ok missed heldUpBy"
    table(rows, as_json, columns, "No schedules.")


@schedules.command("set")
def set_schedule(
    key: str,
    at: Annotated[str | None, typer.Option(help="Once, such as 2027-01-31T09:00.")] = None,
    every: Annotated[str | None, typer.Option(help="Such as 15m.")] = None,
    cron: Annotated[str | None, typer.Option(help="Such as '0 9 * * 1-5'.")] = None,
    timezone: Annotated[str | None, typer.Option(help="Such as Europe/Paris.")] = None,
    code: a.Code = None,
    message: a.Message = None,
    preset: a.Preset = None,
    channel: a.Channel = None,
    agent: a.InAgent = None,
    context: a.InContext = None,
    unset: a.Unset = None,
    as_json: a.AsJson = False,
) -> None:
    """Create or change a schedule."""
    when = a.given(at=at, every=every, cron=cron, timezone=timezone)
    what = a.given(code=code and a.content_argument(code), message=message)
    where = a.given(preset=preset, channel=channel, agent=agent, context=context)
    fields = a.changes(when | what | where, unset, "timezone preset channel")
    saved = connect().call("schedules.update", key=key, **fields)
    confirm_done(saved, as_json, f"Saved. Its next run: {saved['nextAt'] or 'none'}.")


@schedules.command("run")
def run_schedule(
    key: str, agent: a.InAgent = None, context: a.InContext = None, as_json: a.AsJson = False
) -> None:
    """Start a run now, as well as at its times, unless one is open."""
    answer = connect().call("schedules.run", key=key, agent=agent, context=context)
    if error := (answer["lastRun"] or {}).get("error"):
        confirm_done(answer, as_json, f"It failed. {error['message']}")
        raise typer.Exit(1)
    confirm_done(answer, as_json, "Started. `itx schedules` shows how it ends.")


@schedules.command("delete")
def delete_schedule(
    key: str, agent: a.InAgent = None, context: a.InContext = None, as_json: a.AsJson = False
) -> None:
    """Delete a schedule."""
    answer = connect().call("schedules.delete", key=key, agent=agent, context=context)
    confirm_done(answer, as_json, f"Deleted {key}.")
