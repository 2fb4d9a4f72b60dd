"""Storing a message or a press in its thread's stream, once, and creating the agent with it."""

import logging
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from itx.agents.events import AgentCreated, MessageSent, Stopped
from itx.agents.state import AgentState
from itx.agents.thread import Thread
from itx.features.slack.commands import HELP, STOP, asks_memory, command_in
from itx.features.slack.deletions import Deletions
from itx.features.slack.known_bots import is_known_bot
from itx.features.slack.posts import Posts
from itx.features.slack.records import (
    SLACK,
    Received,
    ThreadRoute,
    agent_name,
    is_after,
    read_channel,
)
from itx.features.slack.workspaces import Workspace
from itx.platform.clock import Clock
from itx.platform.errors import ItxError
from itx.platform.ids import digest
from itx.platform.records import Record
from itx.platform.store import Store, put, retry_on_conflict, unchanged
from itx.platform.table import Action, Check, ConditionFailed, Delete, Expect, Key, Put
from itx.streams.events import Draft
from itx.streams.heads import StreamId
from itx.streams.streams import Duplicate, Streams, WriteConflict

if TYPE_CHECKING:
    from itx.approvals.approvals import Approvals

logger = logging.getLogger(__name__)

_CLAIM_SECONDS = 7 * 24 * 3600
"""A delivery is remembered for this long, since Slack's delayed retries go on for a day."""
_EARLY_SECONDS = 15 * 60
"""A reply waits this long for its thread's mention, which Slack retries for about six minutes."""
_DELETION_ATTEMPTS = 14
"""These attempts take about two of the three seconds that Slack allows."""
_HOUR = 3600


@dataclass(frozen=True)
class Admission:
    streams: Streams
    store: Store
    clock: Clock
    workspace: Workspace

    def admit(self, received: Received) -> None:
        if not self.workspace.listed.covers(received.channel):
            return
        received = self._with_sender_checked(received)
        if received.change and received.change.deleted:
            Deletions(self.store, self.workspace.project).note(received, self.clock.now())
        if received.only_change:
            self._admit_to_thread(received.as_change())
        elif received.addressed or received.ts != received.thread_ts:
            is_repeat = self._admit_to_thread(received)
            if is_repeat and received.change:
                self._admit_to_thread(received.as_change())

    def admit_early_arrivals(self, first: Received) -> None:
        """Admit the follow-ups and edits that arrived before the mention which they follow."""
        for row in list(self.store.query(self._early_partition(first), Received)):
            if is_after(row.value.ts, first.ts) or (
                row.value.only_change and row.value.ts == first.ts
            ):
                self.admit(row.value)
            self.store.write(Delete(row.key))

    def _with_sender_checked(self, received: Received) -> Received:
        """This goes by the delivery alone. The worker asks Slack later whether they are a guest."""
        if received.message and received.message.is_from_bot:
            bots = read_channel(self.store, self.workspace.project, received.channel).bots
            listed = not received.message.sender_ids.isdisjoint(bots)
            if (
                listed
                or not received.message.may_be_through_app
                or is_known_bot(self.store, self.workspace.project, received.user or "")
            ):
                return received.replace(addressed=listed, bystander=not listed)
            received = received.replace(through_app=True)
        if self.workspace.audience.admits(received.user, received.outsider):
            return received
        command = command_in(received)
        is_for_anyone = command == HELP or asks_memory(command) is not None
        return received.replace(addressed=received.addressed and is_for_anyone, bystander=True)

    def _admit_to_thread(self, received: Received) -> bool:
        """The result is whether it had been admitted before."""
        name = self._asker(received) or agent_name(
            received.team, received.channel, received.thread_ts
        )
        for attempt in retry_on_conflict(f"the agent {name}"):
            thread = Thread(self.streams, self.store, self.clock, self.workspace.project, name)
            if received.press and received.press.is_for_question and not thread.cursor.exists:
                return False
            if thread.head.deleted:
                if not received.addressed or self._is_claimed(received):
                    return False
                if attempt < _DELETION_ATTEMPTS:
                    continue
                raise ItxError("OFFLINE", "The thread's agent is being deleted. Try again soon.")
            try:
                if received.addressed or is_called_in(thread.state) or thread.state.follow_ups:
                    self._append(thread, received)
                elif self._is_under_a_post(received):
                    self._append(thread, received.replace(addressed=True))
                elif not received.stop:
                    self._keep_early(thread, received)
                return False
            except Duplicate:
                return True
            except WriteConflict:
                continue
            except ConditionFailed as failure:
                if self._claim_key(received) in failure.keys:
                    return True
            except ItxError as error:
                if error.code != "LIMIT_EXCEEDED":
                    raise
                if self._is_claimed(received):
                    return True
                self._announce_refusal(thread, received, error)
                return False
        raise AssertionError("retry_on_conflict raises once its attempts are used up")

    def _asker(self, received: Received) -> str | None:
        """An option is pressed for the agent that asked, which may speak at the top level."""
        press = received.press
        if not (press and press.is_for_question and press.message_ts):
            return None
        posts = Posts(self.store, self.clock, self.workspace.project)
        post = posts.get(received.channel, press.message_ts)
        return post.agent if post and post.question_id else None

    def _announce_refusal(self, thread: Thread, received: Received, error: ItxError) -> None:
        """Slack shows nobody a failed delivery, so the thread is told, at most once an hour."""
        logger.error("A message in %s was refused. %s", received.channel, error.message)
        if thread.cursor.exists and not received.bystander:
            text = f"Some messages here did not reach me. {error.message}"
            key = f"slack:full:{int(self.clock.now() // _HOUR)}"
            notice = MessageSent(text=text, kind="notice").draft(key)
            with suppress(ItxError):  # The thread has just been deleted.
                self.streams.append(thread.cursor.stream, [notice])

    def _is_under_a_post(self, received: Received) -> bool:
        """Whether it replies to what the app posted at the top level, as a schedule does."""
        if received.message is None or received.bystander or received.only_change:
            return False
        posts = Posts(self.store, self.clock, self.workspace.project)
        return posts.get(received.channel, received.thread_ts) is not None

    def _append(self, thread: Thread, received: Received) -> None:
        drafts: list[Draft] = []
        actions: list[Action] = [self._claim(received)]
        if received.change and not received.only_change:
            # An edit that adds the mention comes as two events, and the second has nothing to add.
            actions.append(replace(self._claim(received.as_change()), when=None))
        by_operator = received.user in self.workspace.audience.operators
        if not thread.cursor.exists:
            project = self.workspace.project
            settings = read_channel(self.store, project, received.channel)
            if settings.cap:
                cap = _ThreadCap(
                    self.store, project, received.channel, settings.cap, self.clock.now()
                )
                if cap.is_reached and not by_operator:
                    if not self._is_claimed(received):
                        cap.announce(self.streams)
                    return
                actions.append(cap.count(thread.name))
            drafts.append(AgentCreated(source=SLACK, preset=settings.preset).draft())
        has_a_say = by_operator or received.actor in thread.state.asked_by
        stops = has_a_say and command_in(received) == STOP
        if not stops:
            thread.check_room_for_input(received.addressed, from_person=True)
        is_option = received.press is not None and received.press.is_for_question
        if thread.state.route is None and not is_option:
            team, channel, thread_ts = received.team, received.channel, received.thread_ts
            drafts.append(ThreadRoute(team=team, channel=channel, thread_ts=thread_ts).draft())
        # The worker stops the agent on reading `!stop`, but may have slower things to read first.
        if thread.state.follow_ups and stops:
            drafts.append(Stopped(actor=received.actor).draft())
            received = received.replace(has_stopped=True)
        thread.submit([*drafts, received.draft(idempotency_key(received))], actions)

    def _keep_early(self, thread: Thread, received: Received) -> None:
        """The thread's first mention may be on its way. If it lands first, the check fails."""
        if not received.bystander and _may_concern_an_agent(received):
            change = f"#{received.change.ts}" if received.change and received.only_change else ""
            key = Key(self._early_partition(received), received.ts + change)
            early = put(key, received, expires_at=self.clock.now() + _EARLY_SECONDS)
            still = Check(thread.cursor.stream.head_key, unchanged(thread.cursor.stored))
            self.store.write(early, still)

    def _claim(self, received: Received) -> Put:
        """A claim refuses a retry even after the thread, with its idempotency keys, is deleted."""
        expires_at = self.clock.now() + _CLAIM_SECONDS
        return Put(self._claim_key(received), "{}", when=Expect.ABSENT, expires_at=expires_at)

    def _is_claimed(self, received: Received) -> bool:
        return self.store.table.get([self._claim_key(received)])[0] is not None

    def _claim_key(self, received: Received) -> Key:
        return Key(
            f"slack-claim#{self.workspace.project}#{digest(idempotency_key(received))}", "claim"
        )

    def _early_partition(self, received: Received) -> str:
        return f"slack-early#{self.workspace.project}#{received.channel}#{received.thread_ts}"


def pass_on_press(approvals: "Approvals", project: str, received: Received) -> None:
    """A press on a card goes to the approval's notifier, since it may belong to no thread."""
    if received.press:
        name = f"{received.ts[:30]}#{digest(idempotency_key(received))}"
        approvals.pass_on(project, str(received.press.value), SLACK, name, received.to_json())


def is_called_in(state: AgentState) -> bool:
    """Whether the agent has accepted a mention. Until it has, follow-ups do not wake it."""
    return bool(state.transcript or state.inbox or state.executions or state.pending_results)


def _may_concern_an_agent(received: Received) -> bool:
    """An edit at a channel's top level concerns no agent unless it mentions the app."""
    mentions = received.message is not None and received.message.mentions(received.bot_user)
    return received.ts != received.thread_ts or mentions or received.channel.startswith("D")


def idempotency_key(received: Received) -> str:
    """The key is the same in a retry, and in both events that one mention or edit comes as."""
    if received.only_change and received.change and received.message:
        # Slack gives the time of an edit in whole seconds.
        text = digest(received.message.text or "")
        return f"slack:{received.channel}:{received.ts}:changed:{received.change.ts}:{text}"
    press = received.press
    pressed = f":{received.user}:{press.action_id}:{press.value}" if press else ""
    return f"slack:{received.channel}:{received.ts}{pressed}"


class _Openings(Record):
    times: list[float]
    latest_agent: str


class _ThreadCap:
    """A channel's cap on new threads in any hour, which keeps an alert storm within the budget."""

    def __init__(self, store: Store, project: str, channel: str, cap: int, now: float) -> None:
        self._project, self._cap, self._now = project, cap, now
        self._key = Key(f"slack-openings#{project}", channel)
        self._stored = store.get(self._key, _Openings)
        times = self._stored.value.times if self._stored else []
        self._recent = [time for time in times if time > self._now - _HOUR]

    @property
    def is_reached(self) -> bool:
        return len(self._recent) >= self._cap

    def count(self, agent: str) -> Put:
        """Write this with the new agent. It fails if another thread was counted meanwhile."""
        openings = _Openings(times=[*self._recent, self._now][-self._cap :], latest_agent=agent)
        return put(self._key, openings, unchanged(self._stored), self._now + _HOUR)

    def announce(self, streams: Streams) -> None:
        """Say once, in the last thread that got an agent, why later ones have none."""
        logger.warning("The channel %s is at its cap on new threads", self._key.sort)
        if self._stored is None:
            return
        text = (
            f"This channel has reached its cap of {self._cap} new threads an hour, so later posts "
            "get no agent for now. An operator can still mention me in any of them."
        )
        stream = StreamId.of_agent(self._project, self._stored.value.latest_agent)
        with suppress(ItxError):  # That thread has been deleted.
            streams.append(stream, [MessageSent(text=text, kind="notice").draft("slack:cap")])
