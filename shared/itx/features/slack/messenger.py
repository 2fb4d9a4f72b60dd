"""Taking approvals to their approvers in Slack, and keeping every copy of a card up to date."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from itx.agents.agents import Agents
from itx.agents.channel_access import SharedOutside, shared_outside_key
from itx.agents.events import MessageSent
from itx.agents.state import AgentState
from itx.agents.stopping import Stopper
from itx.approvals.approvals import Approval, Approvals, console_path
from itx.approvals.forecasts import forecast_of
from itx.executions.events import ApprovalRequested
from itx.features.slack.approvers import Approvers
from itx.features.slack.cards import Card, discreet_note, expiry_text, reminder_text
from itx.features.slack.copies import Copies, Copy, CopyStore
from itx.features.slack.plan_cards import PlanCard
from itx.features.slack.posting import Owed, Part, Posting
from itx.features.slack.presses import Presses
from itx.features.slack.previews import without_previews
from itx.features.slack.records import SLACK, Received, ThreadRoute, approvals_channels
from itx.features.slack.web_api import SlackApi, SlackError
from itx.features.slack.workspaces import Workspace, Workspaces
from itx.platform.backend import Backend
from itx.platform.clock import epoch_seconds
from itx.platform.ids import digest
from itx.platform.jsontext import Json, dump_json
from itx.platform.settings import Address

logger = logging.getLogger(__name__)

_MAX_DIRECT_MESSAGES = 20
_RETRACTED = "This request for approval is closed: its thread has been deleted."
_DISCREET_EXPIRY = "Nobody decided on the request for approval in time, so it has expired."


@dataclass(frozen=True)
class SlackMessengers:
    backend: Backend
    workspaces: Workspaces
    agents: Agents
    approvals: Approvals
    stopper: Stopper

    def open(
        self, project: str, execution_id: str, check: Callable[[], None]
    ) -> "SlackMessenger | None":
        workspace = self.workspaces.of_project(project)
        return SlackMessenger(self, workspace, execution_id, check) if workspace else None


class SlackMessenger:
    def __init__(
        self,
        parts: SlackMessengers,
        workspace: Workspace,
        execution_id: str,
        check: Callable[[], None],
    ) -> None:
        self._store = parts.backend.store
        self._agents, self._approvals = parts.agents, parts.approvals
        self._project, self._execution_id, self._check = workspace.project, execution_id, check
        self._address = Address.from_env(parts.backend.env)
        self._api = SlackApi.of(workspace)
        self._approvers = Approvers(workspace, self._api)
        self._copies = CopyStore(self._store, parts.backend.clock, self._project, execution_id)
        self._presses = Presses(workspace, parts.approvals, parts.stopper, self._copies)

    def act_on(self, answer: Json) -> None:
        self._presses.act_on(Received.parse(answer))

    def show(self, approval: Approval) -> None:
        state, record = self._state(approval), self._copies.get(approval.approval_id)
        if record:
            self._bring_up_to_date(approval, state, self._kept_private(approval, state, record))
        elif not _follows_an_owed_message(approval, state):
            self._bring_up_to_date(approval, state, self._first_copies(approval, state))

    def retract(self, approval_id: str) -> None:
        record = self._copies.get(approval_id)
        for copy in record.copies if record else []:
            self._update(copy, {"text": _RETRACTED, "blocks": []})

    def remind(self, approvals: Sequence[Approval], occasion: str) -> None:
        for approval in approvals:
            self.show(approval)  # Outsiders may have come to read its thread since.
        for (channel, thread_ts), waiting in self._by_place(approvals, discreet=False).items():
            ids = (id for each in waiting for id in self._awaited(each))
            text = reminder_text(waiting, ids, self._link(waiting[0]))
            self._say(channel, thread_ts, occasion, waiting[0], text)
        # Whoever asked has not answered, or people have left, so the others hear of it now.
        for approval in approvals:
            state, record = self._state(approval), self._copies.get(approval.approval_id)
            copies = record.copies if record else self._first_copies(approval, state)
            users = [*self._approvers.lenders(approval), *self._approvers.named_users(approval)]
            self._bring_up_to_date(approval, state, self._reaching(users, copies))

    def report_expiry(self, approvals: Sequence[Approval], occasion: str) -> None:
        for approval in approvals:
            self.show(approval)
        for discreet in (False, True):
            for (channel, thread_ts), expired in self._by_place(approvals, discreet).items():
                text = _DISCREET_EXPIRY if discreet else expiry_text(expired)
                self._say(channel, thread_ts, occasion, expired[0], text)

    def _first_copies(self, approval: Approval, state: AgentState) -> list[Copy]:
        copies = []
        if route := _route(state):
            is_open = self._outsiders_can_read(state, route)
            copies = [Copy(channel=route.channel, thread_ts=route.thread_ts, is_discreet=is_open)]
        if approval.status not in ("pending", "expired"):
            return copies  # It was settled before anyone had to be disturbed.
        users = self._approvers.approving_askers(approval) or self._approvers.named_users(approval)
        users = list(dict.fromkeys([*self._approvers.lenders(approval), *users]))
        if copies and not copies[0].is_discreet:
            speakers = [user for user in users if f"{SLACK}:{user}" in approval.asked_by]
            copies = [copies[0].replace(readers=speakers)]
        copies = self._reaching(users, copies)
        if not users and approval.needs_approver:
            copies += [Copy(channel=each) for each in self._approvals_channels(copies)[:1]]
        return copies

    def _outsiders_can_read(self, state: AgentState, route: ThreadRoute) -> bool:
        """If Slack will not say, a thread still has what the deliveries of its messages said."""
        key = shared_outside_key(self._project, f"{SLACK}:{route.channel}")
        return (
            state.outsiders_can_read
            or self._store.get(key, SharedOutside) is not None
            or self._approvers.is_shared_outside(route.channel, if_unknown=not route.thread_ts)
        )

    def _kept_private(self, approval: Approval, state: AgentState, record: Copies) -> list[Copy]:
        """The copies, with the card taken out of a thread that outsiders have come to read."""
        route = _route(state)
        place = route and (route.channel, route.thread_ts)
        card = next((c for c in record.copies if c.place == place and not c.is_discreet), None)
        if not (route and card and self._outsiders_can_read(state, route)):
            return record.copies
        note = card.replace(is_discreet=True, readers=[])
        copies = [note if each == card else each for each in record.copies]
        return self._reaching(card.readers, copies) if approval.status == "pending" else copies

    def _reaching(self, users: Sequence[str], copies: Sequence[Copy]) -> list[Copy]:
        """The copies with those added that it takes for each user to see one."""
        reached = {user for copy in copies if not copy.refused for user in copy.readers}
        left = [user for user in users if user not in reached]
        found = []
        for copy in [*copies, *(Copy(channel=each) for each in self._approvals_channels(copies))]:
            can_read = not (copy.is_discreet or copy.refused)
            readers = self._approvers.among(copy.channel, left) if can_read else []
            left = [user for user in left if user not in readers]
            if readers or copy in copies:
                found.append(copy.replace(readers=[*copy.readers, *readers]))
        direct = [copy for copy in copies if copy.channel[0] in "DUW" and not copy.thread_ts]
        left = [user for user in left if not any(user in copy.readers for copy in direct)]
        room = max(_MAX_DIRECT_MESSAGES - len(direct), 0)
        return [*found, *(Copy(channel=user, readers=[user]) for user in left[:room])]

    def _approvals_channels(self, copies: Sequence[Copy]) -> list[str]:
        """Those that have no copy yet, and that no outsider can read."""
        used = {copy.channel for copy in copies}
        channels = (
            each for each in approvals_channels(self._store, self._project) if each not in used
        )
        return [each for each in channels if not self._approvers.is_shared_outside(each)]

    def _bring_up_to_date(self, approval: Approval, state: AgentState, given: list[Copy]) -> None:
        """A copy is recorded as started before it is posted, so a later try looks for it first."""
        approvers, lenders = self._may_approve(approval), self._approvers.lenders(approval)
        card = Card(approval, approvers, _route(state), self._link(approval), lenders)
        plan = self._plan_of(approval)
        copies = list(given)
        stored = self._copies.get(approval.approval_id)

        def save() -> None:
            nonlocal stored
            record = Copies(approval_id=approval.approval_id, copies=list(copies))
            if record != stored:
                self._check()
                self._copies.save(stored := record)

        index = 0
        while index < len(copies):
            copy = copies[index]
            if copy.ts:
                shown = plan if plan and self._has_listed(plan, approval, copy) else None
                copies[index] = self._update(copy, _parts(replace(card, plan=shown), copy)[-1])
            elif not copy.refused:
                if not (is_uncertain := copy.started):
                    copy = copies[index] = self._started(approval, copy)
                    save()
                copy = copies[index] = self._post(card, copy, is_uncertain)
                if copy.refused:
                    copies = self._reaching(copy.readers, copies)
                elif (is_uncertain or plan) and copy.ts:
                    continue  # It lacks the plan, or is an earlier try's and may be out of date.
            index += 1
        save()
        if (
            approval.status == "pending"
            and copies
            and not any(each.readers and each.ts for each in copies)
        ):
            logger.warning("No approver of %s could be reached in Slack", approval.approval_id)

    def _plan_of(self, approval: Approval) -> PlanCard | None:
        forecast = forecast_of(self._store, self._project, approval)
        is_shown = forecast and forecast.is_shown_with(approval)
        return PlanCard.of(approval, forecast) if forecast and is_shown else None

    def _has_listed(self, plan: PlanCard, approval: Approval, copy: Copy) -> bool:
        """Post a long plan's calls. The card offers the plan only once they can all be read."""
        if copy.is_discreet or not plan.messages:
            return True
        if approval.status != "pending":
            return False
        series = f"{approval.approval_id}:plan"
        return self._post_once(copy.place, series, approval, plan.messages)

    def _started(self, approval: Approval, copy: Copy) -> Copy:
        if copy.channel[0] in "UW":
            self._check()
            copy = copy.replace(channel=self._api.conversation_with(copy.channel))
        here = {id for id, each in self._copies.all().items() if each.card_in(copy.channel)}
        held = self._approvals.of_execution(self._project, self._execution_id) if here else []
        above = sum(each.status == "pending" and each.approval_id in here for each in held)
        return copy.replace(started=True, waiting=above + 1)

    def _post(self, card: Card, copy: Copy, is_uncertain: bool) -> Copy:
        approval, parts = card.approval, _parts(card, copy)
        posting = self._posting(copy.place, approval.approval_id, approval, is_uncertain)
        try:
            posted = posting.post(parts)
        except SlackError as error:
            if error.is_temporary:
                raise
            logger.error("Could not post %s. %s", approval.approval_id, error.message)
            return copy.replace(refused=True)
        shown = None if is_uncertain else digest(dump_json(parts[-1]))
        return copy.replace(channel=posted.channel or copy.channel, ts=posted.ts, shown=shown)

    def _update(self, copy: Copy, content: Part) -> Copy:
        shown = digest(dump_json(content))
        if copy.ts and shown != copy.shown:
            self._check()
            try:
                args = without_previews("chat.update", content, unless_asked=False)
                self._api.call("chat.update", channel=copy.channel, ts=copy.ts, **args)
            except SlackError as error:
                if error.is_temporary:
                    raise
                logger.warning("Could not update a card. %s", error.message)
        return copy.replace(shown=shown)

    def _by_place(
        self, approvals: Sequence[Approval], discreet: bool
    ) -> dict[tuple[str, str | None], list[Approval]]:
        records, places = self._copies.all(), defaultdict(list)
        for approval in approvals:
            record = records.get(approval.approval_id)
            for copy in record.copies if record else []:
                if copy.ts and copy.is_discreet == discreet:
                    places[copy.place].append(approval)
        return places

    def _say(
        self, channel: str, thread_ts: str | None, occasion: str, about: Approval, text: str
    ) -> None:
        place, series = (channel, thread_ts), f"{self._execution_id}:{occasion}"
        if not self._post_once(place, series, about, [{"text": text}]):
            self._copies.note_said(series, channel, done=True)

    def _post_once(
        self, place: tuple[str, str | None], series: str, about: Approval, parts: Sequence[Part]
    ) -> bool:
        """False if Slack refuses for good."""
        if (said := self._copies.said(series, place[0])) is True:
            return True
        self._check()
        self._copies.note_said(series, place[0], done=False)
        try:
            self._posting(place, series, about, said is False).post(parts)
        except SlackError as error:
            if error.is_temporary:
                raise
            logger.error("Could not post about %s. %s", about.approval_id, error.message)
            return False
        self._copies.note_said(series, place[0], done=True)
        return True

    def _posting(
        self, place: tuple[str, str | None], series: str, about: Approval, is_uncertain: bool
    ) -> Posting:
        route = ThreadRoute(channel=place[0], thread_ts=place[1])
        owed = Owed(f"{series}:{route.channel}", 0, epoch_seconds(about.created_at))
        return Posting(self._api, self._store, route, owed, is_uncertain, self._check)

    def _may_approve(self, approval: Approval) -> list[str]:
        return [*self._approvers.approving_askers(approval), *self._approvers.named(approval)]

    def _awaited(self, approval: Approval) -> list[str]:
        return [*self._approvers.lenders(approval), *self._may_approve(approval)]

    def _state(self, approval: Approval) -> AgentState:
        if approval.thread is None:
            return AgentState()
        return self._agents.thread(self._project, approval.thread).state

    def _link(self, approval: Approval) -> str:
        return self._address.link(console_path(self._project, approval.approval_id))


def _parts(card: Card, copy: Copy) -> list[Part]:
    if copy.is_discreet:  # An update that names no blocks may keep those of the card.
        return [{"text": discreet_note(card.approval), "blocks": []}]
    return card.parts(copy.waiting)


def _route(state: AgentState) -> ThreadRoute | None:
    is_here = state.route is not None and state.route.kind == SLACK
    return ThreadRoute.parse(state.route.address) if state.route and is_here else None


def _follows_an_owed_message(approval: Approval, state: AgentState) -> bool:
    """What the agent said first is posted first. The thread then asks for the card again."""
    is_owed = False
    for event in (delivery.event for delivery in state.outbox):
        is_request = event.type == ApprovalRequested.type
        if is_request and event.payload["approvalId"] == approval.approval_id:
            return is_owed
        is_owed |= event.type == MessageSent.type
    return False
