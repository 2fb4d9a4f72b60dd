"""A person's own credentials, as one call may use them."""

from itx.platform.actors import PersonRef
from itx.platform.records import Record


class Loan(Record):
    """The guard settles this before a call is made, and egress keeps to it."""

    person: PersonRef
    keys: list[str]
    """These are filled with the person's own values or not at all, never with the project's."""
