"""`itx download`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from itx.cli import arguments as a
from itx.cli.connection import connect
from itx.cli.output import say


def download(
    agent: a.Agent,
    path: Annotated[str, typer.Argument(help="Such as inbox/sales.csv or outbox/chart.png.")],
    to: Annotated[str, typer.Option(help="A folder, or - for standard output.")] = ".",
) -> None:
    """Save a file that was attached or sent, or is in an agent's workspace. It replaces none."""
    if to == "-":
        sys.stdout.buffer.write(connect().download(agent, path))
    else:
        say(str(connect().save_file(agent, path, Path(to))))
