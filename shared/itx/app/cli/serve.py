"""`itx serve` and `itx console`."""

import logging
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal
from urllib.parse import quote

import typer

from itx.cli.connection import connect
from itx.cli.output import say
from itx.platform.room import StorageUnavailable

if TYPE_CHECKING:
    from itx.app.local.server import Serving


def serve(
    port: Annotated[int, typer.Option(help="0 picks a free one.")] = 8787,
    host: str = "127.0.0.1",
    data: Annotated[Path, typer.Option(help="Where everything is stored.")] = Path(".itx"),
    backend: Annotated[
        Literal["local", "aws"], typer.Option(help="SQLite and a folder, or DynamoDB, SQS and S3.")
    ] = "local",
    create_resources: Annotated[
        bool, typer.Option("--create-resources", help="Make the table, queues and bucket first.")
    ] = False,
) -> None:
    """Run every function in this process."""
    from itx.app.local import server

    log = logging.StreamHandler()
    log.addFilter(_without_needless_traceback)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s", handlers=[log])
    server.serve(
        server.ServeOptions(host, port, data, backend, create_resources), os.environ, _greet
    )


def console(
    launch: Annotated[bool, typer.Option("--open", help="Open it in a browser.")] = False,
) -> None:
    """Print the link that signs in to the web console. It holds the token."""
    client = connect()
    client.call("whoami")
    link = _sign_in_link(client.url, client.target.token)
    say(link)
    if launch:
        typer.launch(link)


def _without_needless_traceback(record: logging.LogRecord) -> bool:
    """A full disk fails every worker, and their tracebacks would only fill it further."""
    error = record.exc_info[1] if record.exc_info else None
    if isinstance(error, StorageUnavailable):
        record.msg, record.args, record.exc_info = f"{record.getMessage()}: {error}", None, None
    return True


def _greet(serving: "Serving") -> None:
    """Output that is not a terminal is often a log, so it never shows the token."""
    lines = [f"itx is serving at {serving.url}"]
    if serving.token_is_new and sys.stdout.isatty():
        lines.append(f"Admin token (shown once): {serving.token}")
    if sys.stdout.isatty():
        lines.append(f"Console: {_sign_in_link(serving.url, serving.token)}")
    else:
        lines.append(f"Console: {serving.url}/ (`itx console` prints a link that signs in)")
    lines.append(f"Model: {serving.model or 'none yet. Run `itx init`, or set ITX_MODEL.'}")
    lines.append("In another terminal, try `itx chat` or `itx run '6 * 7'`. Ctrl-C stops this.")
    say("\n".join(lines))


def _sign_in_link(url: str, token: str) -> str:
    """A browser never sends a fragment, so the token reaches no access log."""
    return f"{url}/#token={quote(token, safe='')}"
