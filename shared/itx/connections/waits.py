"""The rows that say which execution waits for which invitation."""

from collections.abc import Iterator

from itx.connections.invitations import KEPT_SECONDS, Invitation, Invitations
from itx.contexts.calls import execution_partition
from itx.platform.records import Record
from itx.platform.store import Store, Stored, put
from itx.platform.table import Key, Put

_PREFIX = "invitation#"


class Wait(Record):
    execution_id: str
    invitation_id: str
    name: str
    """The invitation's name."""


def wait_rows(invitation: Invitation, execution_id: str) -> list[Put]:
    """One row is found from the invitation, and the other from the execution."""
    project, name = invitation.project, invitation.name
    wait = Wait(execution_id=execution_id, invitation_id=invitation.id, name=name)
    keys = (
        Key(_partition(project), f"{name}#{execution_id}"),
        Key(execution_partition(project, execution_id), _PREFIX + name),
    )
    return [put(key, wait, expires_at=invitation.expires_at + KEPT_SECONDS) for key in keys]


def waits_for(store: Store, invitation: Invitation) -> Iterator[Stored[Wait]]:
    """This includes the waits for earlier invitations to the same account."""
    return store.query(_partition(invitation.project), Wait, prefix=f"{invitation.name}#")


def awaited_by(invitations: Invitations, project: str, execution_id: str) -> Iterator[Invitation]:
    store, now = invitations.backend.store, invitations.backend.clock.now()
    for row in store.query(execution_partition(project, execution_id), Wait, prefix=_PREFIX):
        stored = invitations.stored(project, row.value.name)
        if stored and stored.value.id == row.value.invitation_id and stored.value.is_open(now):
            yield stored.value


def _partition(project: str) -> str:
    return f"invitation-waits#{project}"
