"""A Slack thread, or a channel's top level, as the place where an agent's conversation lives."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from itx.agents.answering import Answering
from itx.agents.arrivals import Arrivals
from itx.agents.attachments import Attachments
from itx.agents.channel import Activity, Conversation, Progress, Reading, ReplyDraft, TryLater
from itx.agents.channel_access import Openness, SharedOutside, shared_outside_key
from itx.agents.events import Archived, AttachedFile, MessageSent
from itx.agents.notebook import Notebook
from itx.agents.settings import ProjectSettings
from itx.agents.thread import Summary, Thread
from itx.approvals.approvals import Approvals
from itx.executions.events import ApprovalDecided, ApprovalRequested, QuestionAsked, QuestionClosed
from itx.executions.pausing import Pauses
from itx.features.slack.admission import Admission, is_called_in, pass_on_press
from itx.features.slack.controls import Controls
from itx.features.slack.deletions import Deletions
from itx.features.slack.drafts import DraftMessages, DraftStanding, GrowingReplies, GrowingReply
from itx.features.slack.faults import USER
from itx.features.slack.lookups import Lookups
from itx.features.slack.markup import split_markdown, without_images, without_mentions
from itx.features.slack.posting import Owed, Part, Posted, Posting
from itx.features.slack.posts import Post, Posts
from itx.features.slack.progress_cards import progress_card
from itx.features.slack.question_cards import QuestionCards
from itx.features.slack.question_replies import QuestionReplies
from itx.features.slack.reach import has_links
from itx.features.slack.reading import Reader
from itx.features.slack.records import SLACK, Received, ThreadRoute
from itx.features.slack.shared_files import SharedFiles
from itx.features.slack.sharing import is_openness_known, note_if_unshared, note_openness
from itx.features.slack.status import Statuses
from itx.features.slack.uploading import Uploading
from itx.features.slack.web_api import SlackApi, SlackError
from itx.features.slack.workspaces import Workspace, Workspaces
from itx.platform.clock import Clock
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json
from itx.platform.resuming import resumable
from itx.platform.store import Store
from itx.platform.table import Key
from itx.platform.texts import packaged_text
from itx.streams.events import Event
from itx.streams.heads import Head, StreamId
from itx.streams.streams import Streams
from itx.triggers.trigger import require_preset

_SETTLE_SECONDS = 3
"""A post that got no answer may still land. Looking for it too soon would miss it."""
_STATUS_SECONDS = 3


@dataclass(frozen=True)
class SlackChannel:
    workspaces: Workspaces
    streams: Streams
    store: Store
    clock: Clock
    approvals: Approvals
    pauses: Pauses
    attachments: Attachments
    arrivals: Arrivals
    answering: Answering
    notebook: Notebook
    _growing: GrowingReplies = field(default_factory=GrowingReplies, init=False)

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
        known = workspace.person(received.user)
        is_viewer = known is not None and known.role == "viewer"
        if is_viewer:  # This outranks the workspace's lists.
            received = received.replace(bystander=True)
        if received.addressed and not is_called_in(conversation.state):
            try:
                require_preset(self.store, workspace.project, conversation.state.created.preset)
            except ItxError as error:
                return Reading(notice=f"I cannot start in this channel. {error.message}")
            if received.message:
                admission = Admission(self.streams, self.store, self.clock, workspace)
                admission.admit_early_arrivals(received)
        controls = Controls(workspace, self.approvals, self.pauses, conversation)
        if not is_viewer and (reading := controls.read(received, event.at)):
            return reading
        project, state = conversation.project, conversation.state
        note_if_unshared(self.store, project, received)
        self._learn_openness(workspace, received.channel, event.at)
        presets = ProjectSettings.read(self.store, project)
        trusted = presets.for_agent(
            conversation.agent, state.created.preset, state.settings
        ).trusted
        age_seconds, posts = self.clock.now() - event.at, Posts(self.store, self.clock, project)
        stream = StreamId.of_agent(project, conversation.agent)
        head = Head(incarnation=conversation.incarnation)
        files = partial(SharedFiles, arrivals=self.arrivals, stream=stream, head=head)
        replies = QuestionReplies(self.answering, workspace, posts, conversation, received, event)
        # The snapshot's partition is erased with the stream.
        pages = Key(stream.snapshot_key.partition, f"slack-pages#{event.offset}")
        was_put_off = event.offset in state.postponed
        with resumable(self.store, pages, TryLater, was_put_off=was_put_off) as ask_once:
            reader = Reader(
                workspace,
                state,
                received,
                known,
                age_seconds,
                posts,
                trusted or [],
                files,
                replies,
                ask_once,
            )
            return reader.about_memory(self.notebook) or reader.read()

    def _learn_openness(self, workspace: Workspace, channel: str, at: float) -> None:
        """Slack is asked only if no delivery has said whether the channel is public."""
        if is_openness_known(self.store, workspace.project, channel):
            return
        if (is_public := Lookups(SlackApi.of(workspace)).is_public(channel)) is not None:
            seen = Openness(is_open=is_public, since=at)
            note_openness(self.store, workspace.project, channel, seen)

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
        sole = conversation.state.speakers.sole_account
        post = Post(agent=conversation.agent, taint=conversation.taint, sole_account=sole)
        record = partial(self._posts(conversation).add, route.channel, post=post)
        posting = Posting(api, self.store, route, owed, uncertain, check, record)
        with _later_if_busy():
            match event.type:
                case MessageSent.type:
                    sent = MessageSent.parse(event.payload)
                    self._say(posting, sent, conversation)
                    if sent.files:
                        Uploading(posting, partial(self._content, conversation)).upload(sent.files)
                case ApprovalRequested.type | ApprovalDecided.type:
                    # The notifier posts cards. It has held this one back if a message was owed.
                    ids = event.payload["executionId"], event.payload["approvalId"]
                    self.approvals.show_again(conversation.project, *ids)
                case QuestionAsked.type:
                    cards = QuestionCards(api, self._posts(conversation), conversation.incarnation)
                    cards.post(posting, QuestionAsked.parse(event.payload), post, workspace.people)
                case QuestionClosed.type:
                    cards = QuestionCards(api, self._posts(conversation), conversation.incarnation)
                    cards.close(QuestionClosed.parse(event.payload), conversation.taint)
                case Archived.type if route.thread_ts:
                    posting.post([{"markdown_text": "Archived this thread."}])

    def clear_up(self, conversation: Conversation[ThreadRoute]) -> None:
        api = self._quick_api(conversation)
        QuestionCards(api, self._posts(conversation), conversation.incarnation).withdraw_all()
        drafts = self._drafts(api, conversation)
        for request_id, shown in drafts.stored().items():
            self._growing.end(request_id)
            drafts.remove(request_id, shown)

    def show(self, conversation: Conversation[ThreadRoute], activity: Activity | None) -> None:
        if conversation.address.thread_ts:
            with _later_if_busy():
                self._statuses.show(self._quick_api(conversation), conversation.address, activity)

    def show_draft(self, conversation: Conversation[ThreadRoute], draft: ReplyDraft) -> None:
        state, request_id = conversation.state, draft.request_id
        if not conversation.address.thread_ts:
            return
        if not draft.text:
            self._growing.end(request_id)
            messages = self._drafts(self._quick_api(conversation), conversation)
            if shown := messages.stored().get(request_id):
                messages.remove(request_id, shown)
            return
        asker = state.asked_by[-1].removeprefix(f"{SLACK}:") if state.asked_by else ""
        # Nobody watches the answer to an alert, and no answer may overtake one that is put off.
        is_behind = any(each.event.offset in state.postponed for each in state.outbox)
        if USER.problem_with(asker) or is_behind:
            return

        def begin() -> GrowingReply:
            messages = self._drafts(self._quick_api(conversation), conversation)
            standing = partial(self._standing, self._thread(conversation), conversation, request_id)
            return GrowingReply(messages, request_id, asker, standing)

        self._growing.update(request_id, draft.text, begin)

    def _standing(
        self, thread: Thread, conversation: Conversation[ThreadRoute], request_id: str
    ) -> DraftStanding:
        thread.cursor.refresh()
        if thread.head.deleted or Summary.stored_in(thread.head).request_id != request_id:
            return "ended"
        # The words may lead up to a script, and name what it will send.
        is_exposed = self._outsiders_can_read(replace(conversation, state=thread.state))
        return "exposed" if is_exposed else "open"

    def has_room_for_progress(self, conversation: Conversation[ThreadRoute]) -> bool:
        return conversation.address.thread_ts is not None

    def show_progress(self, conversation: Conversation[ThreadRoute], progress: Progress) -> str:
        api, route = self._quick_api(conversation), conversation.address
        posts, taint = self._posts(conversation), conversation.taint or progress.taint
        card = progress_card(progress, outsiders_can_read=self._outsiders_can_read(conversation))
        post = Post(agent=conversation.agent, taint=taint, is_progress=True)
        owed = Owed(progress.id, 0, progress.posted_at)
        record = partial(posts.add, route.channel, post=post)
        posting = Posting(api, self.store, route, owed, progress.in_doubt, lambda: None, record)

        def send(content: Part) -> str:
            posted = Posted(None, progress.handle) if progress.handle else posting.post([content])
            if posted.channel is None:
                if taint:
                    posts.add(route.channel, posted.ts, post)
                    posts.mark(route.channel, posted.ts, taint)
                marked = posting.marked(content)
                api.call("chat.update", channel=route.channel, ts=posted.ts, **marked)
            return posted.ts

        with _later_if_busy():
            try:
                return send(card)
            except SlackError as error:
                if error.reason != "invalid_blocks":
                    raise
                return send({"text": card["text"]})

    def _say(
        self, posting: Posting, sent: MessageSent, conversation: Conversation[ThreadRoute]
    ) -> None:
        state, text = conversation.state, sent.text
        # Outside a thread, nothing else says which schedule or webhook a notice is about.
        if sent.kind == "notice" and not posting.route.thread_ts:
            text = f"`{conversation.agent}`: {text}"
        text = without_mentions(without_images(text), of_people=sent.kind == "result")
        parts: list[Part] = [{"markdown_text": part} for part in split_markdown(text)]
        deletions = Deletions(self.store, conversation.project)
        if sent.kind == "answer" and deletions.include_question_of(state):
            parts = []
        if sent.files and not text.strip():
            parts = []
        request_id, messages = sent.request_id or "", self._drafts(posting.api, conversation)
        self._growing.end(request_id)
        drafts = messages.stored() if posting.route.thread_ts else {}
        # An edit notifies nobody whom it mentions, and cannot turn previews off.
        if request_id in drafts and len(parts) == 1 and not ("<@" in text or has_links(text)):
            posting.check()
            if ts := messages.turn_into(
                request_id, drafts.pop(request_id), posting.marked(parts[0])
            ):
                posting.on_posted(ts)
                messages.forget(request_id)
                parts = []
        if parts:
            posting.post(parts)
        wanted = self._requests_after(posting.owed.number, conversation) if drafts else set()
        for stale in drafts.keys() - wanted:
            messages.remove(stale, drafts[stale])

    def _content(self, conversation: Conversation[ThreadRoute], file: AttachedFile) -> bytes:
        head = self.streams.head(StreamId.of_agent(conversation.project, conversation.agent))
        is_same = head and head.value.incarnation == conversation.incarnation
        kept = self.attachments.at(head.value, file.path or "") if head and is_same else None
        if kept is None:
            raise ItxError("NOT_FOUND", f"{file.name} is no longer stored.")
        return self.attachments.opened(kept).content()

    def _requests_after(self, offset: int, conversation: Conversation[ThreadRoute]) -> set[str]:
        """The requests whose drafts are still wanted. One may have begun during the delivery."""
        state = self._thread(conversation).state
        later = (each.event for each in state.outbox if each.event.offset > offset)
        answered = {str(event.payload.get("requestId")) for event in later}
        return answered | {state.request.id} if state.request else answered

    def _outsiders_can_read(self, conversation: Conversation[ThreadRoute]) -> bool:
        key = shared_outside_key(conversation.project, f"{SLACK}:{conversation.address.channel}")
        return conversation.state.outsiders_can_read or bool(self.store.get(key, SharedOutside))

    def _drafts(self, api: SlackApi, conversation: Conversation[ThreadRoute]) -> DraftMessages:
        posts = self._posts(conversation)
        return DraftMessages(api, posts, conversation.address, conversation.incarnation)

    def _thread(self, conversation: Conversation[ThreadRoute]) -> Thread:
        """The thread as it is now. The conversation's own state is from when its job began."""
        project, agent = conversation.project, conversation.agent
        return Thread(self.streams, self.store, self.clock, project, agent)

    def _posts(self, conversation: Conversation[ThreadRoute]) -> Posts:
        return Posts(self.store, self.clock, conversation.project)

    def _quick_api(self, conversation: Conversation[ThreadRoute]) -> SlackApi:
        return SlackApi.of(self.workspaces.require(conversation.project), _STATUS_SECONDS)

    @cached_property
    def _statuses(self) -> Statuses:
        return Statuses(self.clock)


@contextmanager
def _later_if_busy() -> Iterator[None]:
    try:
        yield
    except SlackError as error:
        if error.is_temporary:
            raise TryLater(error.retry_after or _SETTLE_SECONDS) from error
        raise
