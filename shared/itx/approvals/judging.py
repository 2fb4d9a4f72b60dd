"""Gathering the facts about a call for the guard's table. Judging makes no call."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from itx.access.loans import Loan
from itx.access.secrets import Requester, SecretInfo, Secrets
from itx.access.urls import Url, parse_url
from itx.approvals.conditions import Conditions, Subject
from itx.approvals.consent import Audience, ConsentScope
from itx.approvals.guard import MAX_LINKS, OWN_USE, Facts, Ruling, judge
from itx.approvals.lending import Lenders, Lending
from itx.approvals.links import hosts_named, spellings
from itx.approvals.panels import Panels
from itx.approvals.permits import Holders, Offer, Permit, Permits, Terms
from itx.approvals.rules import Rule, RuleSet
from itx.approvals.trail import Trail
from itx.contexts.calls import Call, Effect, Plan
from itx.contexts.contexts import Revision
from itx.contexts.reach import (
    API,
    OWN_SERVER,
    SECRET,
    SERVER,
    Credential,
    Outward,
    Reach,
    Within,
    host_of,
    secrets_in,
)
from itx.contexts.registry import Registry
from itx.contexts.scope import Scope
from itx.contexts.threads import ThreadFacts
from itx.executions.issued import Enclosing
from itx.executions.journal import CallTraits
from itx.platform.actors import PersonRef
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json
from itx.platform.taint import OLDER, Taint

_FOR_CARRYING_DATA = frozenset({"tainted", "links-spent"})
"""Both say that a request could carry data out, so accepting either accepts the other."""


@dataclass(frozen=True)
class Case:
    """A planned call, and where it is made. `call.guarded` and `call.taint` are part of it."""

    call: Call
    plan: Plan
    rules: RuleSet
    revision: Revision | None = None
    """The definition that is called, unless it is a capability written in Python."""
    enclosing: Sequence[Enclosing] = ()
    """The calls of definitions within which it is made, outermost first."""
    script_hosts: Callable[[], frozenset[str]] = frozenset
    """The hosts that its script names, if that was written clean."""
    trail: Trail | None = None
    """None judges the call as if nothing had been fetched or used before it."""
    link: bool = False
    """It is a redirect that counts as a link."""
    is_redirect: bool = False

    @cached_property
    def reach(self) -> Reach | None:
        """A call with no declared reach counts as outward if its arguments name a secret."""
        plan = self.plan
        if plan.reach or not (secrets := secrets_in(texts_in(self.call.args))):
            return plan.reach
        method, url = plan.target or (None, None)
        return Outward(plan.effect is not Effect.READ, url, method, secrets)

    @property
    def path(self) -> list[str]:
        return self.plan.path or self.call.path

    @property
    def secret_keys(self) -> list[str]:
        credentials = self.reach.credentials if isinstance(self.reach, Outward) else ()
        return [each.name for each in credentials if each.kind == SECRET]

    @property
    def requester(self) -> Requester:
        """A definition's secrets are checked against its own name, never against its caller's."""
        if self.revision is None:
            return self.call.requester
        is_projects = self.revision.owner == self.call.project
        return replace(self.call.requester, capability=self.call.path[0] if is_projects else None)

    @property
    def destination(self) -> Url | None:
        """Where its secrets are sent."""
        reach = self.reach
        url = reach.url if isinstance(reach, Outward) and not reach.loads else None
        return parse_url(url) if url else None

    @property
    def is_guarded(self) -> bool:
        is_guarded_code = bool(self.revision and self.revision.definition.guarded)
        return (self.call.guarded or is_guarded_code) and self.call.scope.guard

    @property
    def taint(self) -> Taint | None:
        """A definition's taint counts too, since its author chose where it sends."""
        return self.call.taint or (self.revision.definition.taint if self.revision else None)

    @cached_property
    def traits(self) -> CallTraits:
        plan = self.plan
        return CallTraits(
            path=plan.path if plan.path != self.call.path else None,
            target=plan.target,
            alias_of=plan.alias_of,
            alias_shares_args=plan.alias_shares_args,
            file_call=plan.file_call,
            held_by_default=plan.guarded,
            is_guarded_definition=bool(self.revision and self.revision.definition.guarded),
            guarded=self.is_guarded,
            tainted=self.taint is not None,
        )

    @cached_property
    def operators_callers(self) -> list[Enclosing]:
        """The enclosing definitions that are an operator's, with no other code below them."""
        found: list[Enclosing] = []
        for each in self.enclosing:
            found = [] if each.revision.definition.guarded else [*found, each]
        return found


@dataclass(frozen=True)
class Judgement:
    ruling: Ruling
    facts: Facts
    offer: Offer | None = None
    """What a wider approval would allow, if the call asks."""
    asker_may_approve: bool = False
    permits: Sequence[Permit] = ()
    """The permits that bore on it."""
    error: ItxError | None = None
    """What the script is told, if the call is refused."""
    lenders: Lenders | None = None

    @property
    def holding_rule(self) -> Rule:
        """The rule that holds the call, or else one with the default terms."""
        rule = self.facts.rule
        return rule if rule and rule.hold else Rule(path="*")

    @property
    def loans_to_confirm(self) -> list[Loan]:
        """One of these people must approve the call, which then uses their own credentials."""
        return self.lenders.loans if self.lenders and self.ruling.needs_owner else []

    @property
    def scopes(self) -> list[ConsentScope]:
        """The scopes on offer to the approver.

        There is no wider scope if a rule holds the call, or if a permit could not say where calls
        like it may go.
        """
        codes = self.ruling.codes
        is_vague = "held-by-default" in codes and not isinstance(self.facts.reach, Outward)
        if self.offer is None or "rule" in codes or is_vague:
            return ["call"]
        if self.ruling.needs_owner:
            # One person gives a permit, so none can stand for both the owner and an approver.
            # A confirmation needs no permit, since it lasts for the turn.
            if self.ruling.needs_approver or codes == [OWN_USE]:
                return ["call"]
            return ["call", "script", "thread"] if self.offer.holders.thread else ["call", "script"]
        if self.offer.holders.thread is None:
            return ["call", "script"]
        return ["call", "script", "thread", "always"]

    @property
    def audiences(self) -> list[Audience]:
        offer = self.offer
        if not (offer and offer.holders.thread and "audience" in self.ruling.codes):
            return []
        if self.ruling.needs_owner:
            return []
        return (
            ["thread", "channel", "everyone"] if offer.holders.channel else ["thread", "everyone"]
        )

    @property
    def links_followed(self) -> int:
        return (self.facts.visited_links or 1) if self.ruling.codes == ["link"] else 0


@dataclass(frozen=True)
class Guard:
    registry: Registry
    secrets: Secrets
    permits: Permits
    thread_facts: Callable[[Scope], ThreadFacts]
    panels: Panels
    conditions: Conditions

    def judge(self, case: Case, *, links_are_spent: bool = False) -> Judgement:
        """Each kind of fact is read only if the call would ask without it."""
        facts = self._by_rules(case)
        try:
            if lenders := self.lenders(case):
                facts = self._with_lenders(case, facts, lenders)
            if case.is_guarded:
                facts = self._with_reach(case, facts, lenders)
        except ItxError as error:
            facts = replace(facts, refusal=error.message)
            return Judgement(judge(facts), facts, error=error)
        reach = case.reach
        if case.is_guarded and case.taint and isinstance(reach, Outward) and reach.visits:
            facts = self._with_visits(case, reach, facts, links_are_spent)
        if isinstance(case.reach, Outward) and "tainted" in judge(facts).codes:
            facts = self._with_sources(case, case.reach, facts, links_are_spent)
        ruling = judge(facts)
        if case.is_guarded and ruling.outcome == "asks":
            return self._with_permits(case, facts, lenders)
        return Judgement(ruling, facts, lenders=lenders)

    def lenders(self, case: Case) -> Lenders | None:
        """Whose own credentials the call would use, if anyone's."""
        call = case.call
        own_connection = case.plan.own_connection
        if not ((case.secret_keys or own_connection) and (call.person or call.turn.askers)):
            return None
        if call.loan:
            return Lenders([call.loan], call.loan)

        def is_agreed(loan: Loan) -> bool:
            if call.person and not (call.turn.others_spoke or self._outsiders(call.scope)):
                return True
            return case.trail is not None and case.trail.is_confirmed(call.turn.id, loan)

        lending = Lending(self.secrets, case.requester, case.destination, own_connection)
        return lending.lenders(self._possible_lenders(call), case.secret_keys, is_agreed)

    def after_mergers(self, project: str, loan: Loan) -> Loan:
        """The same loan, from the account that now holds its person's credentials."""
        found = self.panels.able_to_confirm(project, [loan.person])
        return loan.replace(person=found[0]) if found else loan

    def _possible_lenders(self, call: Call) -> list[PersonRef]:
        """They are looked up again, since a merger moves a person's credentials."""
        if call.person:
            return self.panels.able_to_confirm(call.project, [call.person]) or [call.person]
        return self.panels.able_to_confirm(call.project, call.turn.askers)

    def source_of(self, case: Case, url: Url) -> Literal["typed", "linked"] | None:
        """Where an exact URL came from, unless the script made it up."""
        if case.link or (case.trail and case.trail.is_linked(url)):
            return "linked"
        for typed in self.thread_facts(case.call.scope).typed_urls:
            with suppress(ItxError):
                if str(url) in spellings(parse_url(typed)):
                    return "typed"
        return None

    def source_of_visit(self, case: Case, url: str) -> Literal["typed", "linked"] | None:
        """As `source_of`, for a URL that a service is given whole. A fragment must match too."""
        with suppress(ItxError):
            parsed = parse_url(url)
            if url in (str(parsed), parsed.origin):
                return self.source_of(case, parsed)
        return "typed" if url in self.thread_facts(case.call.scope).typed_urls else None

    def untrusted_source(self, case: Case, final_url: str | None = None) -> str | None:
        """The host or capability whose untrusted text the call's outcome holds, if any."""
        reach, scope = case.reach, case.call.scope
        if case.plan.inert or isinstance(reach, Within) or (reach and not reach.brings_text):
            return None
        url = final_url or (reach.url if reach else None)
        names = [case.path[0], *(each.path[0] for each in case.operators_callers)]
        if (url and scope.trusts_url(url)) or any(map(scope.trusts, names)):
            return None
        return (url and host_of(url)) or case.path[0]

    def subject(self, case: Case) -> Subject:
        call, args = case.call, None if case.is_redirect else case.call.args
        return self.conditions.subject(call.project, args, call.person, case.taint is not None)

    def _by_rules(self, case: Case) -> Facts:
        subject = self.subject(case)
        rule = case.rules.deciding(case.path, case.traits, subject)
        callers = ((each.path, each.args) for each in case.operators_callers)
        return Facts(
            case.reach,
            guarded=case.is_guarded,
            tainted=case.taint is not None,
            rule=rule,
            exemption=case.rules.exemption(rule, callers, subject),
            held_by_default=case.plan.guarded,
        )

    def _with_lenders(self, case: Case, facts: Facts, lenders: Lenders) -> Facts:
        own = tuple(
            Credential(kind=SECRET, name=key) for key in lenders.keys if key in case.secret_keys
        )
        credentials = case.reach.credentials if isinstance(case.reach, Outward) else ()
        servers = tuple(each for each in credentials if each.kind in (SERVER, OWN_SERVER))
        if case.plan.own_connection:
            own += tuple(each for each in credentials if each.kind != SECRET)
        # An MCP server counts as the person's own only if the project has no value for its secrets.
        # Otherwise a member could bypass the server's audience by setting any value of their own.
        elif servers and lenders.keys == case.secret_keys:
            shadowed = (
                self.secrets.has_project_value(case.call.project, key) for key in lenders.keys
            )
            own += () if any(shadowed) else servers
        readers = None if lenders.settled else self._readers(case.call.scope)
        return replace(facts, own=own, unconfirmed_before=readers)

    def _readers(self, scope: Scope) -> str:
        if scope.root_agent is None:
            return "the script, and to whoever can read its execution"
        outsiders = ", people from outside too" if self._outsiders(scope) else ""
        return f"everyone who can read the thread{outsiders}"

    def _with_reach(self, case: Case, facts: Facts, lenders: Lenders | None) -> Facts:
        scope, reach = case.call.scope, case.reach
        called = self._operators_capability(case)
        if isinstance(reach, Within):
            # A source capability may hold the project's data itself, so entering it is judged.
            enters = called and case.revision and not case.operators_callers
            if not enters or scope.names(case.path[0]):
                return facts
            return replace(facts, capability=called, outsiders_can_read=self._outsiders(scope))
        credentials = reach.credentials if reach else ()
        secrets = self._secrets_of(case, lenders)
        makers = [each.path[0] for each in case.operators_callers]
        is_server = any(each.kind == SERVER for each in credentials)
        makers += [called] if called and not (is_server or (reach and reach.relayed)) else []
        named = any(map(scope.names, makers))
        # A preset that names `fetch` or `workspace` does not allow the secrets that they can send.
        named_itself = scope.names(case.path[0]) and (
            bool(called) or (case.revision is None and not case.secret_keys)
        )
        capability = next(iter(makers), called)
        could_disclose = (credentials or capability) and not (named or named_itself)
        was_entered = any(each.approved for each in case.operators_callers)
        return replace(
            facts,
            capability=capability,
            named=named or named_itself,
            by_operator=named,
            outsiders_can_read=bool(could_disclose and not was_entered and self._outsiders(scope)),
            outside_audience=tuple(
                c for c in _outside_audience(case, secrets, named) if c not in facts.own
            ),
            withheld=_is_withheld(case, facts.own, capability),
            host_fixed=_is_fixed(case, secrets),
            host_trusted=bool(reach and reach.url and scope.trusts_url(reach.url)),
        )

    def _with_visits(self, case: Case, reach: Outward, facts: Facts, are_spent: bool) -> Facts:
        links = 0
        for url in reach.visits:
            host = host_of(url)
            if host and (host == reach.host or case.call.scope.trusts_url(url)):
                continue
            if not self.source_of_visit(case, url):
                return replace(facts, visits=host or "an unknown host")
            links += 1
        return replace(facts, visited_links=links, links_left=0 if are_spent else MAX_LINKS)

    def _operators_capability(self, case: Case) -> str | None:
        """The name of the called capability, if an operator defined or installed it."""
        name = case.call.path[0]
        if case.revision:
            return None if case.revision.definition.guarded else name
        return None if name in self.registry.catalogue.shipped else name

    def _outsiders(self, scope: Scope) -> bool:
        return self.thread_facts(scope).outsiders_can_read

    def _secrets_of(self, case: Case, lenders: Lenders | None) -> list[SecretInfo]:
        """The project's secrets in a call. Own ones are left out, as no operator bound them.

        It raises what egress would, so that nobody is asked about a call that must fail.
        """
        if not isinstance(case.reach, Outward):
            return []
        requester, url = case.requester, case.destination
        keys = (key for key in case.secret_keys if not (lenders and key in lenders.keys))
        return [self.secrets.check(requester, key, url) for key in keys]

    def _with_sources(self, case: Case, reach: Outward, facts: Facts, are_spent: bool) -> Facts:
        if reach.writes or reach.url is None:
            return facts
        if reach.host in case.script_hosts() and not (case.trail and case.trail.has_consulted):
            return replace(facts, host_in_script=True)
        link = self.source_of(case, parse_url(reach.url)) if reach.method == "GET" else None
        return replace(facts, link=link, links_left=0 if are_spent else MAX_LINKS)

    def _with_permits(self, case: Case, facts: Facts, lenders: Lenders | None) -> Judgement:
        scope, trail, terms = case.call.scope, case.trail, terms_of(case)
        if lenders:  # While it is open whose credential it will be, nobody's permit counts.
            (first, *others) = lenders.loans
            terms = terms.replace(account="" if others else first.person.account)
        thread = self.thread_facts(scope)
        holders = Holders(
            script=trail and trail.execution_id,
            thread=scope.root_agent,
            channel=thread.channel,
            preset=thread.preset,
        )
        is_harmless_read = (
            isinstance(case.reach, Outward)
            and not (case.reach.writes or case.reach.credentials or thread.outsiders_can_read)
            and not (trail and trail.has_used_credential)
            and case.taint != OLDER  # Nothing recorded whether such a thread used a credential.
        )
        widening = [Terms(credentials=[each]) for each in facts.outside_audience]
        permits = [
            each
            for each in self.permits.held_by(scope.project, holders)
            if each.terms in (terms, *widening)
            # An asker's permit lapses once the thread has used a credential.
            and (each.by_operator or each.account or is_harmless_read)
        ]
        widened = [c for each in permits if each.path is None for c in each.credentials]
        unmeant = tuple(each for each in facts.outside_audience if each not in widened)
        accepted = {code for each in permits if each.path for code in each.reasons}
        if accepted & _FOR_CARRYING_DATA:
            accepted |= _FOR_CARRYING_DATA
        facts = replace(facts, outside_audience=unmeant, permitted=frozenset(accepted))
        ruling = judge(facts)
        offer = Offer(terms=terms, holders=holders, unmeant=list(unmeant))
        asker_may = is_harmless_read and {*ruling.codes} <= _FOR_CARRYING_DATA
        return Judgement(ruling, facts, offer, asker_may, permits, lenders=lenders)


def _outside_audience(case: Case, secrets: list[SecretInfo], named: bool) -> tuple[Credential, ...]:
    """The credentials that no operator has allowed this agent to use."""
    reach = case.reach
    if not isinstance(reach, Outward):
        return ()
    is_operators = case.revision is not None and not case.revision.definition.guarded
    if is_operators and reach.relayed and (named or case.call.scope.names(case.path[0])):
        return ()
    if servers := tuple(each for each in reach.credentials if each.kind in (SERVER, API)):
        is_meant = named or case.call.scope.names(case.path[0])
        is_meant = is_meant or bool(secrets and all(each.agents for each in secrets))
        if is_operators:
            return () if is_meant else servers
    # Naming a capability in a preset also names the secrets that its author wrote into it.
    sources = " ".join(_source(each.revision) for each in case.operators_callers)
    written = re.findall(r"[\w.-]+", sources) if named else []
    in_plugin = named and reach.fixed and case.revision is None
    unbound = (each.key for each in secrets if not (each.agents or each.capabilities))
    return servers + tuple(
        Credential(kind=SECRET, name=key) for key in unbound if not (in_plugin or key in written)
    )


def _is_withheld(case: Case, own: tuple[Credential, ...], capability: str | None) -> bool:
    if not case.call.scope.withholds:
        return False
    # An operator's capability that shows no request, such as a live one, may hold any authority.
    if not (isinstance(case.reach, Outward) and (case.reach.url or case.reach.credentials)):
        return capability is not None
    # Anyone may call what a member defined, so it must not get its caller's own credentials.
    revisions = [case.revision, *(each.revision for each in case.enclosing)]
    is_defined = any(each and each.definition.by_member for each in revisions)
    return any(is_defined or each not in own for each in case.reach.credentials)


def _is_fixed(case: Case, secrets: list[SecretInfo]) -> bool:
    reach = case.reach
    if not isinstance(reach, Outward):  # Only a plugin's own code says where such a call goes.
        return case.plan.target is None
    if reach.fixed:
        return True
    if reach.loads or not case.operators_callers:
        return False
    sources = [_source(each.revision) for each in case.operators_callers]
    if reach.url is None and reach.place:  # Such as a chat's channel.
        return any(reach.place in re.findall(r"[\w#-]+", each) for each in sources)
    written = map(hosts_named, sources)
    return any(each.capabilities for each in secrets) or any(reach.host in each for each in written)


def _source(revision: Revision) -> str:
    return " ".join(texts_in(revision.spec))


def terms_of(case: Case) -> Terms:
    reach, revision = case.reach, case.revision
    via = next((each.path[0] for each in case.operators_callers), None)
    # Guarded code can give the same name to something else, so its permit is for one revision.
    place = revision.definition.revision if revision and revision.definition.guarded else None
    if not isinstance(reach, Outward):
        method, url = case.plan.target or (None, None)
        return Terms(path=case.path, method=method, host=url and host_of(url), place=place, via=via)
    return Terms(
        path=case.path,
        method=reach.method,
        host=reach.host,
        credentials=list(reach.credentials),
        place=place or reach.place,
        via=via,
    )


def texts_in(value: Json) -> Iterator[str]:
    match value:
        case str():
            yield value
        case list() | dict():
            for each in value.values() if isinstance(value, dict) else value:
                yield from texts_in(each)
