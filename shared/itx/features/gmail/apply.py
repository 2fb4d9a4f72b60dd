"""What `itx apply` says of Gmail, which has no section."""

from itx.apply.sections import HeldCalls

HELD_CALLS = HeldCalls("gmail", "sending or changing mail in Gmail", by_default=True)
