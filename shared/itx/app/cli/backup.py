"""`itx backup` and `itx restore`, which work on a data folder and not through the API."""

import os
from pathlib import Path
from typing import Annotated

import typer

from itx.app.sealed import SEALED_PARTITIONS
from itx.cli.output import note, say
from itx.client.target import find_data_folder
from itx.platform.clock import SystemClock
from itx.platform.errors import ItxError

DataFolder = Annotated[
    Path | None, typer.Option(help="The data folder, if it is not that of this folder's server.")
]


def backup(
    file: Annotated[Path, typer.Argument(help="The zip file to write.")],
    data: DataFolder = None,
    with_root_key: Annotated[
        bool, typer.Option("--with-root-key", help="Let whoever has the file read the secrets.")
    ] = False,
    replace: Annotated[bool, typer.Option("--replace", help="Overwrite the file.")] = False,
) -> None:
    """Save a local server's data in one file. The server may go on working."""
    from itx.platform.local.backup import ROOT_KEY, back_up

    data = data or find_data_folder(os.environ)
    manifest = back_up(data, file, SystemClock(), with_root_key=with_root_key, replace=replace)
    say(f"Backed up {data} to {file} ({file.stat().st_size:,} bytes), as of {manifest.created_at}.")
    if with_root_key:
        say("The root key is inside, so whoever has the file can read every secret.")
    else:
        say(
            f"The root key ({manifest.root_key_ids[0]}) is not inside. Keep a copy of "
            f"{data / ROOT_KEY} apart from it: without that, no secret can be restored."
        )


def restore(
    file: Annotated[Path, typer.Argument(help="A file that `itx backup` wrote.")],
    data: Annotated[Path, typer.Option(help="The data folder to make.")] = Path(".itx"),
    root_key: Annotated[
        Path | None, typer.Option(help="A copy of root.key, if the backup has none.")
    ] = None,
    new_root_key: Annotated[
        bool, typer.Option("--new-root-key", help="The key is lost: give up the stored secrets.")
    ] = False,
    replace: Annotated[
        bool, typer.Option("--replace", help="Move the folder's present data aside.")
    ] = False,
    paused: Annotated[
        bool, typer.Option(help="Hold every project's work until `itx resume`.")
    ] = True,
) -> None:
    """Make a data folder from a backup."""
    from itx.platform.local.restore import restore

    if root_key and new_root_key:
        raise ItxError("BAD_REQUEST", "Give either --root-key or --new-root-key.")

    def prepare(staged: Path) -> None:
        if paused or new_root_key:  # Opening the folder raises it to this release's format.
            _prepare(staged, paused, new_root_key)

    manifest, aside = restore(
        file,
        data,
        root_key=root_key,
        new_root_key=new_root_key,
        replace=replace,
        opens_all=_opens_all,
        prepare=prepare,
    )
    say(f"Restored {data} as of {manifest.created_at}. Start it with `itx serve --data {data}`.")
    if aside:
        say(f"What the folder held before is now in {aside}.")
    if new_root_key:
        say("It has a new root key, so set every secret and connect every account again.")
    if paused:
        say(
            "Every project is paused, because open work may repeat calls made since the backup. "
            "Cancel what `itx executions` lists and is already done, then run `itx resume` in each."
        )
    else:
        note(
            "Open work goes on when the server starts, and may repeat calls made since the backup."
        )


def _opens_all(staged: Path) -> bool:
    from itx.access.rotation import Rotation
    from itx.access.vault import Sealing
    from itx.platform.local.backend import open_local_backend

    with open_local_backend(staged, {}) as backend:
        counts = Rotation(backend, SEALED_PARTITIONS).count()
    return not (counts[Sealing.UNREADABLE] or counts[Sealing.UNMARKED])


def _prepare(staged: Path, paused: bool, has_new_key: bool) -> None:
    from itx.app.wiring import wire
    from itx.executions.pausing import Pauses
    from itx.platform.actors import RUNTIME
    from itx.platform.local.backend import open_local_backend

    with open_local_backend(staged, {}) as backend:
        kernel, after = wire(backend), None
        if has_new_key:  # No server could start with an admin token that it cannot read.
            kernel.tokens.forget_admin_token()
        while paused and (projects := kernel.projects.list(after)):
            for project in projects:
                Pauses(backend).set(project.id, True, RUNTIME, "Restored from a backup.")
            after = projects[-1].id
