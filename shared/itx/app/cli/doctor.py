"""`itx doctor`."""

import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import typer

from itx.cli.arguments import AsJson
from itx.cli.connection import connect
from itx.cli.output import as_text, say
from itx.platform.errors import ItxError

Finding = dict[str, Any]
Examine = Callable[..., Any]
"""The `doctor` procedure, wherever it runs."""

_MARKS = {"ok": ("✓", "green"), "skipped": ("-", "dim"), "warning": ("!", "yellow")}


def doctor(
    timeout: Annotated[float, typer.Option(min=1, help="Seconds to wait for each check.")] = 120,
    as_json: AsJson = False,
) -> None:
    """Check the server and each of its parts, and say what to fix or to grant."""
    checks = []
    for finding in _findings(timeout):
        checks.append(finding)
        if not as_json:
            mark, style = _MARKS.get(finding["status"], ("✗", "red"))
            say(f"{mark} {finding['name']:<8} {finding['detail']}", style)
    healthy = all(each["status"] in _MARKS for each in checks)
    if as_json:
        say(as_text({"ok": healthy, "checks": checks}))
    if not healthy:
        raise typer.Exit(1)


def _findings(timeout: float) -> Iterator[Finding]:
    try:
        client = connect()
        kind = client.call("whoami")["kind"]
    except ItxError as error:
        yield _finding("server", "failed", error.message)
        # This machine's settings say nothing about a server that is elsewhere.
        if error.code == "OFFLINE" and not os.environ.get("ITX_URL"):
            yield from _without_a_server(timeout)
        return
    yield _finding("server", "ok", f"{client.url} accepts this {kind} token.")
    for part in ("storage", "sandbox", "model", "slack", "connections"):
        yield _check(partial(client.call, "doctor"), part, timeout)
    yield from _ungranted(partial(client.call, "guard.ungranted"))


def _ungranted(listing: Callable[[], Any]) -> Iterator[Finding]:
    """These fail no check, since the calls still go once someone approves them."""
    try:
        for each in listing()["ungranted"]:
            yield _finding("guard", "warning", f"{each['subject']} {each['effect']} {each['step']}")
    except ItxError as error:
        yield _finding("guard", "failed", error.message)


def _without_a_server(timeout: float) -> Iterator[Finding]:
    """The same checks, on a scratch installation with the settings that `itx serve` would have."""
    data = Path(".itx").resolve()
    if os.access(data if data.exists() else data.parent, os.W_OK | os.X_OK) and not data.is_file():
        yield _finding("storage", "ok", f"{data} can be written.")
    else:
        yield _finding("storage", "failed", f"{data} cannot be written. Use `itx serve --data`.")
    with ExitStack() as stack:
        logging.disable(logging.WARNING)  # The findings say what a warning would.
        stack.callback(logging.disable, logging.NOTSET)
        try:
            examine = stack.enter_context(_scratch_installation())
        except ItxError as error:
            yield _finding("settings", "failed", error.message)
            return
        for part in ("sandbox", "model", "slack"):
            yield _check(examine, part, timeout)


@contextmanager
def _scratch_installation() -> Iterator[Examine]:
    from itx.api import doctor as checks
    from itx.app.local.server import workers
    from itx.app.procedures import doctor_procedures
    from itx.app.wiring import wire
    from itx.platform.local.backend import open_local_backend

    with (
        TemporaryDirectory() as folder,
        open_local_backend(Path(folder), dict(os.environ)) as backend,
        workers(backend),
    ):
        kernel = wire(backend)
        caller = kernel.callers.of_command("doctor", "default")
        procedures = doctor_procedures(kernel)
        yield lambda **args: procedures.doctor(caller, checks.Examine(**args)).to_json()


def _check(examine: Examine, part: str, timeout: float) -> Finding:
    """A request lasts 25 s at most, and a local model may need longer."""
    deadline, pending = time.monotonic() + timeout, None
    while True:
        wait = min(max(deadline - time.monotonic(), 0), 20)
        try:
            finding: Finding = examine(only=part, wait=wait, execution_id=pending)["checks"][0]
        except ItxError as error:
            return _finding(part, "failed", error.message)
        if finding["status"] != "pending" or time.monotonic() >= deadline:
            return finding
        pending = finding["executionId"]


def _finding(name: str, status: str, detail: str) -> Finding:
    return {"name": name, "status": status, "detail": detail}
