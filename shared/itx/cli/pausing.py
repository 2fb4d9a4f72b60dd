"""`itx pause` and `itx resume`."""

from typing import Annotated

import typer

from itx.cli import arguments as a
from itx.cli.connection import connect
from itx.cli.output import confirm_done, show


def pause(
    reason: Annotated[str | None, typer.Option(help="For other operators to read.")] = None,
    status: Annotated[bool, typer.Option("--status", help="Only say whether it is.")] = False,
    as_json: a.AsJson = False,
) -> None:
    """Hold every script and model request of the project, until `itx resume`."""
    if status:
        show(connect().call("pause.get"), as_json)
        return
    paused = connect().call("pause.start", **a.given(reason=reason))
    confirm_done(paused, as_json, f"Paused by {paused['by']}. To go on: itx resume")


def resume(as_json: a.AsJson = False) -> None:
    """Let a paused project go on from where it was."""
    confirm_done(connect().call("pause.end"), as_json, "Resumed.")
