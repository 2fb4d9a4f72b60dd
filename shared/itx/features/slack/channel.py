"""A Slack thread, or a channel's top level, as the place where an agent's conversation lives."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from itx.agents.channel import Activity, Conversation, Reading, TryLater
from itx.agents.events import Archived, MessageSent
from itx.agents.settings import ProjectSettings
from itx.approvals.approvals import Approvals
from itx.executions.events import ApprovalDecided, ApprovalRequested
from itx.executions.pausing import Pauses
from itx.features.slack.admission import Admission, is_called_in, pass_on_press
from itx.features.slack.controls import Controls
from itx.features.slack.markup import split_markdown, without_images, without_mentions
from itx.features.slack.posting import Owed, Posting
from itx.features.slack.posts import Post, Posts
from itx.features.slack.reading import Reader
from itx.features.slack.records import Received, ThreadRoute
from itx.features.slack.sharing import note_if_unshared
from itx.features.slack.web_api import SlackApi, SlackError
from itx.features.slack.workspaces import Workspaces
from itx.platform.clock import Clock
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json
from itx.platform.store import Store
from itx.platform.texts import packaged_text
from itx.streams.events import Event
from itx.streams.streams import Streams
from itx.triggers.trigger import require_preset

_SETTLE_SECONDS = 3
"""A post that got no answer may still land. Looking for it too soon would miss it."""
_STATUS_SECONDS = 3

# The newer agents.sessions.setStatus takes no text, and needs an app declared as an agent.
warnings.filterwarnings("ignore", "assistant.threads.setStatus is deprecated")


@dataclass(frozen=True)
class SlackChannel:
    workspaces: Workspaces
    streams: Streams
    store: Store
    clock: Clock
    approvals: Approvals
    pauses: Pauses

    def parse_address(self, stored: Json) -> ThreadRoute:
        return ThreadRoute.parse(stored)

    def briefing(self, conversation: Conversation[ThreadRoute]) -> str:
        route = conversation.address
        text = packaged_text(
            "itx.features.slack", f"texts/{'thread' if route.thread_ts else 'channel'}.md"
        )
        return text.format(channel=route.channel, thread_ts=route.thread_ts)

    def read(self, conversation: Conversation[ThreadRoute], event: Event) -> Reading:
        workspace = self.workspaces.require(conversation.project)
        received = Received.parse(event.payload)
        if received.press and received.press.is_for_approval:
            # The first release stored such presses in the thread.
            pass_on_press(self.approvals, workspace.project, received)
            return Reading()
        if received.addressed and not is_called_in(conversation.state):
            try:
                require_preset(self.store, workspace.project, conversation.state.created.preset)
            except ItxError as error:
                return Reading(notice=f"I cannot start in this channel. {error.message}")
            if received.message:
                admission = Admission(self.streams, self.store, self.clock, workspace)
                admission.admit_early_arrivals(received)
        controls = Controls(workspace, self.approvals, self.pauses, conversation)
        if reading := controls.read(received, event.at):
            return reading
        project, state = conversation.project, conversation.state
        note_if_unshared(self.store, project, received)
        presets = ProjectSettings.read(self.store, project)
        trusted = presets.for_agent(
            conversation.agent, state.created.preset, state.settings
        ).trusted
        age_seconds, posts = self.clock.now() - event.at, Posts(self.store, self.clock, project)
        return Reader(workspace, state, received, age_seconds, posts, trusted or []).read()

    def deliver(
        self,
        conversation: Conversation[ThreadRoute],
        event: Event,
        uncertain: bool,
        check: Callable[[], None],
    ) -> None:
        workspace = self.workspaces.require(conversation.project)
        api, route = SlackApi.of(workspace), conversation.address
        owed = Owed(conversation.incarnation, event.offset, event.at)
        posts = Posts(self.store, self.clock, conversation.project)
        post = Post(agent=conversation.agent, taint=conversation.taint)
        record = partial(posts.add, route.channel, post=post)
        posting = Posting(api, self.store, route, owed, uncertain, check, record)
        try:
            self._deliver(posting, event, conversation)
        except SlackError as error:
            if error.is_temporary:
                raise TryLater(error.retry_after or _SETTLE_SECONDS) from error
            raise

    def show(self, conversation: Conversation[ThreadRoute], activity: Activity | None) -> None:
        route = conversation.address
        if route.thread_ts:
            SlackApi.of(self.workspaces.require(conversation.project), _STATUS_SECONDS).call(
                "assistant.threads.setStatus",
                channel_id=route.channel,
                thread_ts=route.thread_ts,
                status=f"is {activity}…" if activity else "",
            )

    def _deliver(
        self, posting: Posting, event: Event, conversation: Conversation[ThreadRoute]
    ) -> None:
        agent = conversation.agent
        match event.type:
            case MessageSent.type:
                sent = MessageSent.parse(event.payload)
                text = sent.text
                # Outside a thread, nothing else says which schedule or webhook a notice is about.
                if sent.kind == "notice" and not posting.route.thread_ts:
                    text = f"`{agent}`: {text}"
                text = without_mentions(without_images(text), of_people=sent.kind == "result")
                posting.post([{"markdown_text": part} for part in split_markdown(text)])
            case ApprovalRequested.type | ApprovalDecided.type:
                # The notifier posts cards. It has held this one back if a message was owed first.
                ids = event.payload["executionId"], event.payload["approvalId"]
                self.approvals.show_again(conversation.project, *ids)
            case Archived.type if posting.route.thread_ts:
                posting.post([{"markdown_text": "Archived this thread."}])
