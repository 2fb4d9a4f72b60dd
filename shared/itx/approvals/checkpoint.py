"""Applying the guard to one execution: before each call, at each redirect, and afterwards."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

from itx.access.loans import Loan
from itx.access.urls import Url, parse_url
from itx.approvals.conditions import Subject
from itx.approvals.judging import Case, Guard, Judgement, texts_in
from itx.approvals.links import hosts_named, links_in, occurs_in, repeats_query
from itx.approvals.permits import Permit
from itx.approvals.rules import Rule, RuleSet
from itx.approvals.trail import Trail
from itx.contexts.calls import Call, HttpTarget, Plan
from itx.contexts.contexts import Revision
from itx.contexts.reach import Outward, Within
from itx.executions.attempt import replay_if_store_is_busy
from itx.executions.issued import IssuedCall
from itx.platform.actors import DOCTOR
from itx.platform.clock import Clock
from itx.platform.errors import ItxError
from itx.platform.ids import digest
from itx.platform.outcomes import Outcome
from itx.platform.taint import Taint

_HOLDING_ALL = RuleSet(rules=[Rule(path="*", ttl_seconds=900)])
"""The doctor's rules, by which it tries an approval without touching the project's."""


@dataclass
class _Flight:
    """A call that is being made."""

    case: Case
    url: str | None
    """Where its request has got to."""
    is_approved: bool
    """A person saw and approved this exact request."""
    hops: int = 0


class Checkpoint:
    def __init__(self, guard: Guard, trail: Trail, clock: Clock) -> None:
        self._guard, self._trail, self._clock = guard, trail, clock
        self._hosts_in: Callable[[str], frozenset[str]] = cache(hosts_named)
        self._flights: dict[str, _Flight] = {}

    def case(
        self, issued: IssuedCall, call: Call, plan: Plan, revision: Revision | None, rules: RuleSet
    ) -> Case:
        site = issued.site
        rules = _HOLDING_ALL if call.actor == DOCTOR else rules

        def script_hosts() -> frozenset[str]:
            texts = site.texts if site.written_clean else ()
            return frozenset().union(*map(self._hosts_in, texts))

        return Case(call, plan, rules, revision, site.enclosing, script_hosts, self._trail)

    def judge(self, case: Case, request_id: str | None = None) -> Judgement:
        """A call that goes only because its URL is a link takes one from the allowance."""
        judgement = self._guard.judge(case)
        links = judgement.links_followed
        if links and not self._trail.follow(request_id or case.call.id, links):
            return self._guard.judge(case, links_are_spent=True)
        return judgement

    def redirected(self, call_id: str) -> Subject | None:
        """What conditions see of a call whose request is being redirected."""
        flight = self._flights.get(call_id)
        return self._guard.subject(replace(flight.case, is_redirect=True)) if flight else None

    def settled_loan(self, case: Case) -> Loan | None:
        """The own credentials that a call may use with no further confirmation."""
        lenders = self._guard.lenders(case)
        return lenders.settled if lenders else None

    def resumed_loan(self, case: Case, loan: Loan | None) -> Loan | None:
        """A loan from before a call waited. Its person may have been merged into another since."""
        return self._guard.after_mergers(case.call.project, loan) if loan else None

    def judged_again(self, case: Case) -> Judgement:
        """How a call that already waits would be judged now. It takes no link."""
        return self._guard.judge(case, links_are_spent=True)

    def permit_for(self, case: Case) -> Permit | None:
        """A permit that was given since a call began to wait, if that lets it go."""
        judgement = self.judged_again(case)
        return next(iter(judgement.permits), None) if judgement.ruling.outcome == "goes" else None

    @replay_if_store_is_busy()
    def before(self, issued: IssuedCall, case: Case) -> None:
        """Record what the call will do before it is made, so no result precedes the record."""
        reach, call = case.reach, case.call
        if isinstance(reach, Within):
            if reach.consults and case.taint and case.is_guarded:
                self._trail.note_consulted()
            return
        if reach and reach.credentials and call.scope.root_agent:
            self._trail.note_credential()
        if case.is_guarded and case.taint and (reach is None or reach.writes):
            self._trail.note_written()
        target = case.plan.target
        url = reach.url if reach else target and target.url
        self._flights[call.id] = _Flight(case, url, issued.was_seen)

    @replay_if_store_is_busy()
    def after(self, issued: IssuedCall, case: Case, outcome: Outcome | None) -> None:
        """Taint an outcome that came from outside. An error can quote a server too."""
        flight = self._flights.pop(case.call.id, None)
        if outcome is None:
            return
        if source := self._guard.untrusted_source(case, flight.url if flight else None):
            issued.take_in(Taint.of("result", source, self._clock.now()))
        consults = isinstance(case.reach, Within) and case.reach.consults
        if consults and case.is_guarded and (outcome.taint or issued.taken_in):
            self._trail.note_consulted()

    @replay_if_store_is_busy()
    def redirect(self, call_id: str, target: HttpTarget) -> None:
        """Raises unless the next request would go, since a request cannot wait half-way."""
        flight = self._flights.get(call_id)
        if flight is None:
            return
        case, url = flight.case, parse_url(target.url)
        # Its own origin has already been given all that the request carries.
        is_new_origin = flight.url is None or parse_url(flight.url).origin != url.origin
        flight.hops += 1
        if case.is_guarded and is_new_origin and not self._leads_to_result(flight, target, url):
            hop = self._hop(flight, target, url)
            ruling = self.judge(hop, digest(call_id, str(flight.hops), target.url)).ruling
            reasons = [each.text for each in ruling.reasons if each.code != "rule"]
            if reasons and ruling.outcome != "goes":
                raise ItxError(
                    "DENIED",
                    f"The request was redirected to {target.url[:500]}, and was not followed. "
                    f"{' '.join(reasons)} Call that address directly to ask for approval.",
                )
        flight.url = target.url

    @replay_if_store_is_busy()
    def saw_page(self, call_id: str, url: str, headers: list[tuple[str, str]], text: str) -> None:
        flight = self._flights.get(call_id)
        if flight and flight.case.is_guarded:
            is_echo = self._echo_test(flight, self._composed(flight.case))
            links = links_in(parse_url(url), headers, text)
            self._trail.note_links(call_id, (each for each in links if not is_echo(each)))

    def _leads_to_result(self, flight: _Flight, target: HttpTarget, url: Url) -> bool:
        """Whether an approved request is sent on, as a GET, to a host that its server chose.

        The approver let that server have the headers, which are all that the GET carries on.
        """
        if not (flight.is_approved and target.method == "GET"):
            return False
        return not self._echo_test(flight, self._composed(flight.case))(url)

    def _hop(self, flight: _Flight, target: HttpTarget, url: Url) -> Case:
        case, first = flight.case, flight.case.reach
        is_plain = isinstance(first, Outward) and not first.forwards_headers
        reach = replace(Outward.request(*target), plain=is_plain and target.method == "GET")
        plan = replace(case.plan, target=target, reach=reach, guarded=False, alias_of=None)
        composed = self._composed(case)
        repeats = bool(composed) and not flight.is_approved and repeats_query(composed[0], url)
        is_echo = repeats or self._echo_test(flight, composed)(url)
        return replace(case, plan=plan, link=not is_echo, is_redirect=True)

    def _echo_test(self, flight: _Flight, composed: list[str]) -> Callable[[Url], bool]:
        """A test of whether a URL in the response may be one that the script had echoed to it."""
        case, reach = flight.case, flight.case.reach
        if not isinstance(reach, Outward) or reach.url is None:
            return lambda _: True
        if not composed:
            return lambda _: False
        # The answer may give back a link that the thread stored there earlier.
        if self._trail.has_written and not flight.is_approved:
            return lambda _: True
        occurs = cache(lambda host: occurs_in(host, "\n".join(composed)))
        # A tainted script could get itself a link to a redirector on the request's own host.
        is_steered = case.taint is not None and not flight.is_approved
        return lambda url: occurs(url.host) or (is_steered and url.authority == reach.host)

    def _composed(self, case: Case) -> list[str]:
        """The texts in a request that its script chose, starting with a URL's path and query."""
        reach = case.reach
        if not isinstance(reach, Outward) or reach.url is None:
            return []
        if reach.visits:
            given = [url for url in reach.visits if self._guard.source_of_visit(case, url)]
            return [text for text in texts_in(case.call.args) if text not in given]
        sent = parse_url(reach.url)
        if reach.plain and self._guard.source_of(case, sent):
            return []
        return [sent.target, *texts_in(case.call.args[1:])]
