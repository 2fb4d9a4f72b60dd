"""What a person can own, which is removed when they are deleted and moved when they are merged."""

from itx.access.departures import Departures
from itx.access.mergers import Mergers, Transferable
from itx.access.people import Belongings
from itx.app.features import notes
from itx.app.kernel import Kernel
from itx.app.triggers import schedules


def departures(kernel: Kernel) -> Departures:
    return Departures(kernel.backend, kernel.people, lambda: belongings(kernel))


def mergers(kernel: Kernel) -> Mergers:
    return Mergers(kernel.backend, kernel.people, lambda: transferables(kernel))


def transferables(kernel: Kernel) -> list[Transferable]:
    """Closing an invitation wakes its scripts, which must then find the grants already moved."""
    return [kernel.secrets, kernel.grants, kernel.invitations, notes(kernel)]


def belongings(kernel: Kernel) -> list[Belongings]:
    return [
        kernel.tokens,
        kernel.approvals,
        kernel.invitations,
        kernel.grants,
        schedules(kernel),
        kernel.secrets,
        notes(kernel),
    ]
