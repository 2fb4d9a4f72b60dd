"""The guard's table: from the facts about a call to whether it goes, asks or is refused. Pure."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from itx.approvals.rules import Rule, Undecided
from itx.contexts.reach import Credential, Outward, Reach, Within
from itx.platform.records import Record

MAX_LINKS = 30
"""How many links tainted work may follow for each message from a person."""

OWN_USE, OWN_WRITE = "own-credential", "own-credential-write"
OWNERS_REASONS = frozenset({OWN_USE, OWN_WRITE})
"""Only the person whose credential it is can accept these."""
_ABOVE_PERMITS = frozenset({"rule", OWN_USE})


class Reason(Record):
    code: str
    text: str
    remedy: str | None = None
    """What would change it."""


class Ruling(Record):
    outcome: Literal["goes", "asks", "refused"]
    reasons: list[Reason]
    """Every reason for asking, or else the one for going or for refusing."""

    @property
    def codes(self) -> list[str]:
        return [reason.code for reason in self.reasons]

    @property
    def needs_owner(self) -> bool:
        return self.outcome == "asks" and not OWNERS_REASONS.isdisjoint(self.codes)

    @property
    def needs_approver(self) -> bool:
        return self.outcome == "asks" and not OWNERS_REASONS.issuperset(self.codes)


@dataclass(frozen=True)
class Facts:
    reach: Reach | None
    """None if the call is not classified."""
    guarded: bool = True
    """False for an operator's code, and for an agent whose preset turns the guard off."""
    tainted: bool = False
    outsiders_can_read: bool = False

    refusal: str | None = None
    """Why the call could not be made even if it were approved."""
    rule: Rule | None = None
    """The first rule that matches the call."""
    exemption: Rule | None = None
    """A rule with `guard: false` on the call, or on the operator's capability that makes it."""
    held_by_default: bool = False
    """Its capability holds it for all code, unless a rule says otherwise."""
    permitted: frozenset[str] = frozenset()
    """The codes of the reasons that a person has already accepted for calls like this one."""

    own: tuple[Credential, ...] = ()
    """The call's credentials that are a person's own."""
    unconfirmed_before: str | None = None
    """Who would see the result. It is set only while the owner of `own` has yet to confirm."""

    outside_audience: tuple[Credential, ...] = ()
    withheld: bool = False
    """A member's own code would use a credential of the project's, or a capability that may."""
    capability: str | None = None
    """The project's capability that is called, or whose script makes the call."""
    named: bool = False
    """The agent's preset names that capability, or else the built-in one that is called."""
    by_operator: bool = False
    """An operator's source, live or Python capability makes the call."""
    host_fixed: bool = False
    """An operator fixed the host: in a definition, or in a secret that is bound to it."""
    host_trusted: bool = False
    link: Literal["typed", "linked"] | None = None
    """The exact URL is one that a member typed, or that a fetched page links or redirects to."""
    visits: str | None = None
    """The host of an address in a read's arguments, unless it is trusted, typed or linked."""
    visited_links: int = 0
    """How many of those addresses are typed or linked."""
    links_left: int = MAX_LINKS
    host_in_script: bool = False
    """The host is written in the script, and no untrusted text can have influenced that."""

    @property
    def project_credentials(self) -> tuple[Credential, ...]:
        credentials = self.reach.credentials if isinstance(self.reach, Outward) else ()
        return tuple(each for each in credentials if each not in self.own)


def judge(facts: Facts) -> Ruling:
    """Rules, holds and confirmations apply to all code. One ruling has every reason to ask."""
    if facts.refusal:
        return Ruling(outcome="refused", reasons=[Reason(code="refused", text=facts.refusal)])
    asking, going = _by_guard(facts)
    reasons = [*_by_rules(facts), *_confirmation(facts)]
    reasons += [each for each in asking if each not in reasons]
    left = [each for each in reasons if each.code not in facts.permitted - _ABOVE_PERMITS]
    if left:
        return Ruling(outcome="asks", reasons=left)
    return Ruling(outcome="goes", reasons=[_PERMITTED if reasons or not going else going])


def _by_rules(facts: Facts) -> list[Reason]:
    if facts.rule is None:
        is_own = facts.own and not facts.project_credentials
        held = _own_write(facts.own) if is_own else _HELD_BY_DEFAULT
        return [held] if facts.held_by_default else []
    if not facts.rule.hold:
        return []
    if isinstance(facts.rule, Undecided):
        remedy = "Have the condition allow for such calls, as with `has(args[0].cents) && …`."
        return [Reason(code="rule", text=facts.rule.failure, remedy=remedy)]
    text = f"The approval rule on {facts.rule.label} holds it."
    return [Reason(code="rule", text=text, remedy="Change that rule, or put an exception first.")]


def _confirmation(facts: Facts) -> list[Reason]:
    if not facts.unconfirmed_before:
        return []
    text = (
        f"It uses a person's own credential, {_listed(facts.own)}, where others may be steering "
        f"it or looking on. The result goes to {facts.unconfirmed_before}."
    )
    remedy = "A confirmation lasts for the turn. None is needed where nobody else has spoken."
    return [Reason(code=OWN_USE, text=text, remedy=remedy)]


def _by_guard(facts: Facts) -> tuple[list[Reason], Reason | None]:
    """The guard's reasons to ask, and its reason to let the call go once they are accepted."""
    if not facts.guarded:
        return [], _going("unguarded", "The guard does not judge this code.")
    if facts.exemption:
        return [], _going("exempt", f"The rule on {facts.exemption.label} lets it past the guard.")
    if isinstance(facts.reach, Within):
        discloses = facts.outsiders_can_read and facts.capability and not facts.named
        asking = [_outsiders((), facts.capability)] if discloses else []
        return asking, _going("within", "It stays within its own thread.")
    asking = []
    credentials = facts.project_credentials
    if facts.withheld:
        asking.append(_MEMBER_SCRIPT)
    if facts.outside_audience:
        asking.append(_audience(facts.outside_audience))
    if facts.outsiders_can_read and (credentials or facts.capability) and not facts.named:
        asking.append(_outsiders(credentials, facts.capability))
    if going := _why_it_goes(facts):
        return asking, going
    if facts.own and isinstance(facts.reach, Outward) and facts.reach.writes:
        asking.append(_own_write(facts.own))
        if not (credentials or facts.reach.publishes):
            return asking, None
    return [*asking, _why_it_asks(facts)], None


def _why_it_goes(facts: Facts) -> Reason | None:
    reach = facts.reach
    publishes = isinstance(reach, Outward) and reach.publishes
    visits = facts.visits or facts.visited_links
    if facts.by_operator and facts.named and facts.host_fixed and not (publishes or visits):
        text = "A capability that the preset names makes it, to a host that an operator fixed."
        return _going("named-capability", text)
    if isinstance(reach, Outward):
        if reach.publishes or (reach.writes and reach.credentials):
            return None
        if not reach.writes and (going := _why_a_read_goes(facts, reach)):
            return going
    return None if facts.tainted else _going("clean", "Nothing untrusted has been read.")


def _why_a_read_goes(facts: Facts, reach: Outward) -> Reason | None:
    if facts.visits or facts.visited_links > facts.links_left:
        return None
    if facts.visited_links:
        return _going("link", "A member typed the URL that it is given, or a page leads to it.")
    if facts.host_trusted:
        return _going("trusted-host", "It reads from a source that the preset trusts.")
    if reach.credentials:
        return _going("credential-read", "It reads with a credential that is meant for this agent.")
    if facts.host_fixed:
        return _going("fixed-host", "It reads from a host that an operator fixed.")
    if not facts.tainted:
        return None
    # This comes before links, so that their allowance is spent only where nothing else serves.
    if facts.host_in_script:
        text = "The script names this host, and was written before anything untrusted was read."
        return _going("host-in-script", text)
    if reach.plain and facts.link and facts.links_left > 0:
        source = "A member typed" if facts.link == "typed" else "A fetched page leads to"
        return _going("link", f"{source} this exact URL.")
    return None


def _why_it_asks(facts: Facts) -> Reason:
    reach = facts.reach
    if not isinstance(reach, Outward):
        return Reason(
            code="unclassified",
            text=f"{_AFTER_READING}, and this call does not say where it reaches.",
            remedy=f"Name its capability in the preset, have it classify the call, or {_EXEMPT}.",
        )
    if reach.publishes:
        text = "It makes something readable by anyone who has the link."
        return Reason(code="publishes", text=text, remedy=f"To allow it always, {_EXEMPT}.")
    if reach.writes and reach.credentials:
        return Reason(
            code="credential-write",
            text=f"It can change something with {_listed(facts.project_credentials)}.",
            remedy=f"Wrap it in a capability of the project that the preset names, or {_EXEMPT}.",
        )
    where = reach.host or reach.place or "a service outside itx"
    if reach.loads:
        return Reason(
            code="loads-url",
            text=f"{_AFTER_READING}, and this post makes the chat service load a URL at {where}.",
            remedy=f"Post it with no image or preview, or {_EXEMPT}.",
        )
    if facts.visits:
        return Reason(
            code="visits-url",
            text=f"{_AFTER_READING}, and {where} may fetch the address at {facts.visits} that "
            "this call gives it.",
            remedy=f"List that host in the preset's `trusted`, or {_EXEMPT}.",
        )
    if facts.visited_links or (reach.plain and facts.link):
        return Reason(
            code="links-spent",
            text=f"{_AFTER_READING}, and this message's {MAX_LINKS} requests for typed or linked "
            "URLs have been made.",
            remedy=f"A new message from a person allows {MAX_LINKS} more.",
        )
    if facts.link:
        return Reason(
            code="tainted",
            text=f"{_AFTER_READING}, and this request's own headers could carry what the thread "
            f"knows to {where}.",
            remedy="Fetch that URL with no headers.",
        )
    trust = "" if reach.writes else "list the host in the preset's `trusted`, "
    return Reason(
        code="tainted",
        text=f"{_AFTER_READING}, and this call could carry what the thread knows to {where}.",
        remedy=f"Start a new thread, {trust}or {_EXEMPT}.",
    )


def _own_write(credentials: tuple[Credential, ...]) -> Reason:
    return Reason(
        code=OWN_WRITE,
        text=f"It can change something with a person's own credential, {_listed(credentials)}.",
        remedy="They can approve calls like it for the rest of the script or the thread.",
    )


def _audience(credentials: tuple[Credential, ...]) -> Reason:
    return Reason(
        code="audience",
        text=f"No operator has yet let this agent use {_listed(credentials)}.",
        remedy="Give a secret `agents` or `capabilities`, or name an MCP server or an API in the "
        "preset's `capabilities`. An approval can also allow this thread, this channel or every "
        "agent.",
    )


def _outsiders(credentials: tuple[Credential, ...], capability: str | None) -> Reason:
    used = f"the project's capability {capability}" if capability else _listed(credentials)
    return Reason(
        code="outsiders",
        text=f"People from outside can read this thread, and it uses {used}.",
        remedy="Ask where only members can read, or name the capability in the channel's preset.",
    )


@lru_cache
def _going(code: str, text: str) -> Reason:
    return Reason(code=code, text=text)


def _listed(credentials: tuple[Credential, ...]) -> str:
    return " and ".join(map(str, credentials))


_AFTER_READING = "Untrusted text has been read"
_EXEMPT = "add a rule with `hold: false, guard: false`"
_PERMITTED = _going("permitted", "A person has already allowed calls like this one.")
_MEMBER_SCRIPT = Reason(
    code="member-script",
    text="A member's own script would use the project's credentials.",
    remedy="Set `grants.memberScripts` in the agent's preset, or ask the agent to do it.",
)
_HELD_BY_DEFAULT = Reason(
    code="held-by-default",
    text="Its capability holds such calls for approval, whoever makes them.",
    remedy="Add a rule with `hold: false`.",
)
