"""How far an approval reaches beyond the one call that was held."""

from typing import Literal

from itx.platform.records import Record

ConsentScope = Literal["call", "script", "thread", "always"]
"""For how long calls of the same path, method, host and credentials go without asking."""

Audience = Literal["thread", "channel", "everyone"]
"""Who may use a credential from now on, of those that it was not meant for."""


class Consent(Record):
    scope: ConsentScope = "call"
    audience: Audience | None = None
    """Where the approval offers audiences, None means the first of them."""
    by_operator: bool = True
    """False if whoever decides may do so only because they asked, or because a rule names them."""
    plan_id: str | None = None
    """The plan that was approved with the call, or as a part of which the call was."""
    struck: list[int] = []
    """The numbers of the calls that were struck out of it."""
    is_unseen: bool = False
    """Nobody decided on this call. A permit or a confirmation came to cover it while it waited."""


THIS_CALL = Consent()
