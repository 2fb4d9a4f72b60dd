"""`itx root-key`. It works on the storage itself, since no function may change the key."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from itx.app.cli.backup import DataFolder
from itx.app.sealed import SEALED_PARTITIONS
from itx.cli.groups import group_of
from itx.cli.output import say
from itx.client.target import find_data_folder
from itx.platform.errors import ItxError

if TYPE_CHECKING:
    from itx.access.rotation import Rotation

BackendName = Annotated[
    Literal["local", "aws"],
    typer.Option(help="As for `itx serve`. A local server must be stopped."),
]


def status(data: DataFolder = None, backend: BackendName = "local") -> None:
    """Show the keys, and how many stored values each kind seals."""
    with _opened(data, backend) as rotation:
        _report(rotation)


def rotate(data: DataFolder = None, backend: BackendName = "local") -> None:
    """Add a new key, and seal every stored value with it. Nothing stops working."""
    with _opened(data, backend) as rotation:
        rotation.rotate()
        _report(rotation)
    say("Links and sessions that an older key signed work until `itx root-key retire`.")
    if backend == "local":
        say("Later backups need the new root.key, so copy it again.")


def retire(data: DataFolder = None, backend: BackendName = "local") -> None:
    """Drop the older keys. Secrets stay, and links and sessions that those keys signed end."""
    with _opened(data, backend) as rotation:
        rotation.retire()
        _report(rotation)
    say("Backups from before the rotation need a copy of the old key.")


root_key = group_of(
    "The key that seals secrets and signs links.",
    [("status", status), ("rotate", rotate), ("retire", retire)],
)


@contextmanager
def _opened(data: Path | None, backend: Literal["local", "aws"]) -> Iterator["Rotation"]:
    from itx.access.rotation import Rotation

    if backend == "aws":
        from botocore.exceptions import BotoCoreError, ClientError

        from itx.platform.aws.backend import aws_backend

        try:
            yield Rotation(aws_backend(os.environ), SEALED_PARTITIONS)
        except (BotoCoreError, ClientError) as error:
            raise ItxError("UPSTREAM", f"{error}. Nothing is lost: run this again.") from error
        return
    from itx.platform.local.backend import open_local_backend
    from itx.platform.local.backup import require_data_folder
    from itx.platform.local.held_blobs import HeldBlobs

    data = require_data_folder(data or find_data_folder(os.environ))
    # This lock keeps out a backup, which could otherwise pair the old key with the new rows.
    with open_local_backend(data, {}) as local, HeldBlobs(data).holding():
        yield Rotation(local, SEALED_PARTITIONS)


def _report(rotation: "Rotation") -> None:
    from itx.access.vault import Sealing

    (newest, *older), counts = rotation.backend.keys.ring().ids, rotation.count()
    say(f"The root key is {newest}. Stored values that it seals: {counts[Sealing.NEWEST]:,}.")
    if older:
        say(f"Older keys: {', '.join(older)}. Values still under them: {counts[Sealing.OLDER]:,}.")
    if counts[Sealing.UNMARKED]:
        say(f"Values of an earlier release, not yet moved: {counts[Sealing.UNMARKED]:,}.")
    if counts[Sealing.UNREADABLE]:
        say(f"Values that no key opens, to be set again: {counts[Sealing.UNREADABLE]:,}.")
