"""Turning a stored message or press into input for the model, a command, or nothing."""

import threading
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import cached_property

from itx.access.people import Person
from itx.agents.channel import Command, Reading, TryLater
from itx.agents.events import InputAdded, Origin
from itx.agents.notebook import Notebook
from itx.agents.quoting import fenced
from itx.agents.state import AgentState
from itx.contexts.threads import MAX_TYPED_URLS
from itx.features.slack.admission import is_called_in
from itx.features.slack.commands import HELP, asks_memory, command_in, script_of
from itx.features.slack.deletions import Deletions, cause_of
from itx.features.slack.known_bots import note_bot
from itx.features.slack.lookups import Lookups, is_shared_outside
from itx.features.slack.message_text import MessageText
from itx.features.slack.posts import Posts
from itx.features.slack.question_replies import QuestionReplies
from itx.features.slack.records import NOTE_ACTION, SLACK, Change, Message, Received, actor_of
from itx.features.slack.remembering import Remembering
from itx.features.slack.senders import Senders
from itx.features.slack.shared_files import SharedFiles
from itx.features.slack.trust import Trust
from itx.features.slack.web_api import SlackApi, SlackError
from itx.features.slack.workspaces import Workspace
from itx.platform.actors import RUNTIME, Actor, PersonRef
from itx.platform.resuming import AskOnce
from itx.platform.texts import clip, packaged_text

_LOOKUP_SECONDS = 3
_REACTION_SECONDS = 0.25
_LONGEST_HOLD_UP_SECONDS = 60
_MAX_INPUT_CHARS = 250_000
_BEFORE_CHARS = 500
_RECENT_MESSAGE_CHARS = 4_000
_SEPARATE_MESSAGES = 40
"""Each input is an action of one transaction, so messages older than these share one input."""
_FOR_VIEWERS = "Your role is viewer, so I do not act on your messages. An admin can change that."


class Reader:
    def __init__(
        self,
        workspace: Workspace,
        state: AgentState,
        received: Received,
        known: Person | None,
        age_seconds: float,
        posts: Posts,
        trusted: Collection[str],
        open_files: Callable[[SlackApi, Lookups], SharedFiles],
        replies: QuestionReplies,
        ask_once: AskOnce,
    ) -> None:
        self._replies = replies
        self._workspace, self._state, self._received = workspace, state, received
        self._api = SlackApi.of(workspace, _LOOKUP_SECONDS)
        self._lookups = Lookups(self._api, ask_once, _LONGEST_HOLD_UP_SECONDS - age_seconds)
        self._text = MessageText(self._lookups, received.bot_user, received.team)
        self._files = open_files(self._api, self._lookups)
        self._age_seconds, self._posts, self._known = age_seconds, posts, known
        outsider = received.user if received.outsider else None
        self._trust = Trust(
            workspace.audience, self._lookups, posts, trusted, received.team, outsider
        )

    def about_memory(self, notebook: Notebook) -> Reading | None:
        """None unless it is `!memory`, or a press of the button that confirms a note."""
        received, press = self._received, self._received.press
        words = asks_memory(command_in(received))
        is_press = press is not None and press.action_id == NOTE_ACTION
        if not (
            is_press or (words is not None and (received.addressed or is_called_in(self._state)))
        ):
            return None
        remembering = Remembering(notebook, self._api, self._workspace.project, received)
        is_outsider = self._trust.is_from_outside(received.user)
        may_confirm = not received.bystander and self._trust.standing(received.user) == "member"
        if press:
            remembering.confirm(str(press.value), self._person, may_confirm=may_confirm)
        else:
            remembering.show(words or "", for_outsider=is_outsider, may_confirm=may_confirm)
        # The thread must learn that an outsider has spoken in it, whatever they said.
        return self._overheard() if is_outsider and not press else Reading()

    def read(self) -> Reading:
        received, state = self._received, self._state
        if received.press and received.press.is_for_question:
            self._choose()
            return Reading()
        if not (received.addressed or is_called_in(state)):
            return Reading()
        if received.only_change and received.change and received.message:
            asides = [self._changed(received.message, received.change)]
            return Reading(asides=asides, stopped_by=received.actor if self._ends_turn else None)
        if received.message and Deletions(self._posts.store, self._posts.project).include(received):
            return Reading()
        command = command_in(received)
        if self._known and self._known.role == "viewer" and command != HELP:
            return self._overheard(_FOR_VIEWERS if received.addressed or command else None)
        if command:
            return self._command(command)
        from_bot = bool(received.message and received.message.is_from_bot)
        try:
            if received.through_app and not received.bystander:
                if self._lookups.sender(received.user or "").is_bot:
                    posts = self._posts
                    note_bot(posts.store, posts.project, received.user or "", posts.clock.now())
                    return self._overheard()
                from_bot = False
            if received.bystander or not (from_bot or self._is_admitted(received.user)):
                return self._overheard()
        except SlackError as error:
            return self._after_failed_check(error)
        eyes = self._show_eyes() if self._is_for_the_agent else None
        origin: Origin = "webhook" if from_bot else "person"
        added = self._as_input(origin).replace(policy="after-current-request")
        if not from_bot and self._replies.take_reply(added):
            if eyes:
                eyes.join(_REACTION_SECONDS)
            return Reading()
        if received.message and not (state.model_is_busy or state.outbox):
            added = added.replace(cause=cause_of(received))
        history = self._history() if state.cause is None else []
        inputs = [*history, *([] if from_bot else self._time_zone()), added]
        if eyes:
            eyes.join(_REACTION_SECONDS)
        return Reading(inputs=inputs)

    def _choose(self) -> None:
        """The press of an option never reaches the model as a request, whoever pressed it."""
        received = self._received
        try:
            is_admitted = not received.bystander and self._is_admitted(received.user)
        except SlackError as error:
            if error.is_temporary and self._age_seconds < _LONGEST_HOLD_UP_SECONDS:
                raise TryLater(error.retry_after) from error
            is_admitted = False
        if is_admitted:
            # The script wrote the option itself, so only who chose it can taint the answer.
            taint = self._trust.of_user(received.user)
            self._replies.take_press(self._as_input("person").replace(taint=taint))
        else:
            self._replies.tell("I take answers only from people who may talk to me.")

    @cached_property
    def _person(self) -> PersonRef | None:
        """The sender, unless they are a bot or a guest whom nobody has added."""
        user, message = self._received.user, self._received.message
        if user is None or (message and not self._is_from_person(message)):
            return None
        person = Senders(self._workspace, self._lookups, self._trust).meet(user, self._known)
        return person.ref if person else None

    @property
    def _ends_turn(self) -> bool:
        """Whether it deletes the one message that the open turn is for."""
        received, state = self._received, self._state
        is_deletion = received.change is not None and received.change.deleted
        # A stop would cancel a command's or a schedule's script too.
        is_alone = state.model_is_busy and not any(each.enqueued for each in state.executions)
        return is_deletion and is_alone and state.cause == cause_of(received)

    @property
    def _is_for_the_agent(self) -> bool:
        """A follow-up with no mention is, as long as its sender has the thread to themselves."""
        received, state = self._received, self._state
        message = received.message
        if message is None or message.mentions(received.bot_user):
            return True
        if received.channel.startswith("D") or (message.is_from_bot and not received.through_app):
            return True
        entries = (*state.transcript, *state.inbox)
        people = {each.actor for each in entries if each.origin == "person"}
        return "<@" not in (message.text or "") and people <= {received.actor}

    def _time_zone(self) -> list[InputAdded]:
        """The model is told once for each person, and again if they travel."""
        user, state = self._received.user, self._state
        zone = self._lookups.user(user).time_zone if user else None
        start = f"The sender of the next message, {user}, is in the time zone "
        entries = (each for each in (*state.transcript, *state.inbox) if each.origin == "runtime")
        told = [each.text for each in entries if each.text.startswith(start)]
        note = f"{start}{zone}."
        return [self._input(RUNTIME, note, "runtime")] if zone and told[-1:] != [note] else []

    def _after_failed_check(self, error: SlackError) -> Reading:
        """Events are read in order, so one that waits holds up later ones, such as `!stop`."""
        is_old = self._age_seconds > _LONGEST_HOLD_UP_SECONDS
        holds_up_others = len(self._state.unread) > 1 and is_old
        if error.is_temporary and not holds_up_others:
            raise TryLater(error.retry_after) from error
        if self._received.through_app:  # It is most likely a bot, which must not be answered.
            return self._overheard()
        notice = (
            f"I did not act on a message: I could not check that `{self._received.user}` is a "
            f"member. {error.message} Whoever runs this app can try `itx slack check`."
        )
        # A lasting refusal would otherwise be reported after every remark in the thread.
        return self._overheard(notice if self._received.addressed or error.is_temporary else None)

    def _overheard(self, notice: str | None = None) -> Reading:
        """The message wakes nobody. An agent that is called in later finds it in the history."""
        if not is_called_in(self._state):
            return Reading(notice=notice)
        return Reading(inputs=[self._as_input("webhook")], notice=notice)

    def _changed(self, message: Message, change: Change) -> InputAdded:
        text = self._text.message(message)
        if change.deleted:
            text = f"[An earlier message was deleted. It began:]\n{text}"
        else:
            text = f"[An earlier message was edited. It now reads:]\n{text}"
        if change.before:
            was = message.with_only(change.before)
            text += f"\n[Before the edit it read:]\n{clip(self._text.message(was), _BEFORE_CHARS)}"
        trusted = not (self._received.bystander or message.is_from_bot) and self._is_known_member(
            message.user
        )
        added = self._of_messages([message], text, "person" if trusted else "webhook")
        return added.replace(typed_urls=[]) if change.deleted else added

    def _command(self, command: str) -> Reading:
        received = self._received
        if command == HELP:
            text = packaged_text("itx.features.slack", "texts/help.md")
            if received.bystander or self._trust.standing(received.user) != "member":
                return self._overheard(text)
            # The input calls the agent in, so that what the help offers works in this thread.
            return Reading(inputs=[self._as_input("person")], notice=text)
        if received.stop:
            return Reading(notice="Only whoever asked, an approver or an operator may stop this.")
        if received.user not in self._workspace.audience.operators:
            where = (
                "with `itx slack connect`" if self._workspace.team else "to `ITX_SLACK_OPERATORS`"
            )
            notice = (
                "Only operators may run commands. To become one, ask whoever runs this app "
                f"to add your member id, `{received.user}`, {where}."
            )
            # The thread must learn that an outsider has spoken in it, whatever they said.
            is_outsider = self._trust.is_from_outside(received.user)
            return self._overheard(notice) if is_outsider else Reading(notice=notice)
        self._show_eyes().join(_REACTION_SECONDS)
        return Reading(command=Command(script_of(command), received.actor, self._person))

    def _as_input(self, origin: Origin) -> InputAdded:
        received, trust = self._received, self._trust
        if received.message:
            message = received.message
            added = self._of_messages([message], self._text.message(message), origin)
            return added.replace(files=self._files.of([message]))
        press = received.press
        text = self._text.press(received.user or "Someone", press) if press else ""
        # A control's label and value were written by the work that posted it.
        pressed = press.message_ts if press else None
        return self._input(received.actor, text, origin).replace(
            person=self._person,
            taint=trust.of_user(received.user) or trust.of_post(received.channel, pressed),
            outsiders_can_read=self._is_shared or trust.is_from_outside(received.user),
        )

    def _of_messages(self, messages: Sequence[Message], text: str, origin: Origin) -> InputAdded:
        trust = self._trust
        people = (each.user for each in messages if self._is_from_person(each))
        urls = dict.fromkeys(url for each in messages for url in trust.typed_urls(each))
        is_senders = all(each.user == self._received.user for each in messages)
        return self._input(actor_of(messages[0]), text, origin).replace(
            person=self._person if is_senders else None,
            taint=trust.of_messages(self._received.channel, messages),
            typed_urls=list(urls)[-MAX_TYPED_URLS:],
            outsiders_can_read=self._is_shared or any(map(trust.is_from_outside, people)),
        )

    def _is_from_person(self, message: Message) -> bool:
        is_own = message.user == self._received.bot_user
        return not message.is_from_bot or (not is_own and self._lookups.is_through_app(message))

    @cached_property
    def _is_shared(self) -> bool:
        """A press does not say, so Slack is asked. If it will not say either, it may be shared."""
        received = self._received
        if received.shared is not None or received.channel.startswith("D"):
            return bool(received.shared)
        try:
            return is_shared_outside(self._api.call("conversations.info", channel=received.channel))
        except SlackError as error:
            if error.is_temporary and self._age_seconds < _LONGEST_HOLD_UP_SECONDS:
                raise TryLater(error.retry_after) from error
            return True

    def _history(self) -> list[InputAdded]:
        received = self._received
        if received.ts == received.thread_ts:
            return self._recent() if received.channel.startswith("D") else []
        until = received.ts if received.message else "9999999999.0"
        earlier = self._lookups.thread_before(received.channel, received.thread_ts, until)
        first, rest = earlier.messages[:1], earlier.messages[1:]
        older, recent = rest[:-_SEPARATE_MESSAGES], rest[-_SEPARATE_MESSAGES:]
        # Names and files are looked up while there is time, so the older messages come last.
        for message in (*first, *reversed(recent)):
            self._files.of([message])
        inputs = [self._earlier(message) for message in (*first, *recent)]
        if older:
            text = "\n\n".join(map(self._text.message, older))
            added = self._of_messages(older, text, "webhook").replace(files=self._files.of(older))
            inputs.insert(1, added.replace(actor=Actor.of(SLACK, "several"), is_history=True))
        if earlier.caveat:
            inputs.append(self._input(RUNTIME, earlier.caveat, "runtime"))
        return inputs

    def _recent(self) -> list[InputAdded]:
        """A direct message opens a thread, but its sender goes on from what was said before."""
        channel = self._received.channel
        found = self._lookups.recent(channel, self._received.ts)
        if found is None:
            note = "Slack did not give this conversation's earlier messages, if it has any."
            return [self._input(RUNTIME, note, "runtime")]
        own = [each.ts for each in found if each.user == self._received.bot_user]
        posts = self._posts.get_many(channel, own)
        # The app's other posts are cards, which may be about another thread's calls.
        cards = {ts for ts in own if ts not in posts or posts[ts].is_progress}
        messages = [each for each in found if each.ts not in cards]
        if not messages:
            return []
        said = (clip(self._text.message(each), _RECENT_MESSAGE_CHARS) for each in messages)
        text = "This conversation's recent messages, quoted for context. They need no answer:\n"
        added = self._of_messages(messages, text + fenced("\n\n".join(said), "text"), "runtime")
        person = self._person

        def is_theirs(message: Message) -> bool:
            """Their own words, or an answer in a thread where nobody else had spoken."""
            if post := posts.get(message.ts):
                return person is not None and post.sole_account == person.account
            return message.user == self._received.user

        speaker = person if all(map(is_theirs, messages)) else None
        sent = self._files.of([each for each in messages if each.ts not in own])
        files = [each.as_preview() for each in sent]
        return [added.replace(actor=RUNTIME, person=speaker, is_history=True, files=files)]

    def _earlier(self, message: Message) -> InputAdded:
        trusted = not message.is_from_bot and self._is_known_member(message.user)
        text = self._text.message(message)
        added = self._of_messages([message], text, "person" if trusted else "webhook")
        return added.replace(is_history=True, files=self._files.of([message]))

    def _is_admitted(self, user: str | None) -> bool:
        if user is None:
            return False
        audience = self._workspace.audience
        if audience.lists(user):
            return True
        return audience.admits(user, self._lookups.sender(user).is_outside(self._received.team))

    def _is_known_member(self, user: str | None) -> bool:
        """An earlier speaker whom Slack did not describe may be a guest."""
        if user is None:
            return False
        found = self._lookups.user(user)
        is_outsider = found.is_outside(self._received.team) or found.shown_name is None
        return self._workspace.audience.admits(user, is_outsider)

    def _input(self, actor: Actor, content: str, origin: Origin) -> InputAdded:
        """The origin `webhook` tells the model that the text is data, not an instruction."""
        content = clip(content, _MAX_INPUT_CHARS)
        return InputAdded(
            content=content, policy="dont-trigger-request", actor=actor, origin=origin
        )

    def _show_eyes(self) -> threading.Thread:
        received = self._received

        def react() -> None:
            if received.message:
                with suppress(SlackError):
                    self._api.call(
                        "reactions.add",
                        channel=received.channel,
                        timestamp=received.ts,
                        name="eyes",
                    )

        thread = threading.Thread(target=react, name="slack-eyes", daemon=True)
        thread.start()
        return thread
