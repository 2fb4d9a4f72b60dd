"""The worker that takes a link to its person, and wakes the scripts once the link is settled."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from itx.connections.invitations import Invitation, Invitations
from itx.connections.waits import waits_for
from itx.executions.executions import Executions
from itx.platform.backend import Backend
from itx.platform.errors import ItxError
from itx.platform.table import ConditionFailed, Delete
from itx.streams.wakes import Wake, WorkDeadline

logger = logging.getLogger(__name__)

Courier = Callable[[Invitation, str], None]
"""It gives a link to the invited person alone, if it can. An ItxError has it called again."""


@dataclass(frozen=True)
class InvitationNotifier:
    backend: Backend
    invitations: Invitations
    executions: Executions
    couriers: Sequence[Courier]

    def work(self, wake: Wake, deadline: WorkDeadline) -> None:
        while (
            stored := self.invitations.stored(wake.project, wake.target)
        ) and stored.value.due_at:
            invitation = stored.value
            self._wake_scripts(invitation)
            if invitation.is_open(self.backend.clock.now()) and invitation.is_awaited:
                if not (invitation.is_told or self._tell(invitation)):
                    return  # Its timer brings a worker back.
                self._note_told(invitation)
                stored = self.invitations.stored(wake.project, wake.target)
                if stored is None or stored.value != invitation.replace(is_told=True):
                    continue
            with suppress(ConditionFailed):
                self.invitations.write(stored, stored.value.replace(due_at=None))

    def _tell(self, invitation: Invitation) -> bool:
        try:
            for courier in self.couriers:
                courier(invitation, self.invitations.link(invitation))
        except ItxError as error:
            logger.warning("Could not deliver the link %s: %s", invitation.id, error.code)
            return False
        return True

    def _note_told(self, told: Invitation) -> None:
        def change(now: Invitation | None) -> Invitation | None:
            return now.replace(is_told=True) if now and now.id == told.id else now

        self.invitations.update(told.project, told.name, change)

    def _wake_scripts(self, invitation: Invitation) -> None:
        for row in list(waits_for(self.backend.store, invitation)):
            if invitation.status != "open" or row.value.invitation_id != invitation.id:
                self.executions.signal(invitation.project, row.value.execution_id)
                with suppress(ConditionFailed):  # It has come to wait for a newer link.
                    self.backend.store.write(Delete(row.key, row.tag))
