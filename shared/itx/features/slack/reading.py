"""Turning a stored message or press into input for the model, a command, or nothing."""

import threading
from contextlib import suppress

from itx.agents.channel import Command, Reading, TryLater
from itx.agents.events import InputAdded, Origin, Policy
from itx.agents.state import AgentState
from itx.features.slack.admission import is_called_in
from itx.features.slack.commands import HELP, command_in, script_of
from itx.features.slack.lookups import Lookups
from itx.features.slack.message_text import MessageText
from itx.features.slack.records import SLACK, Change, Message, Received, actor_of
from itx.features.slack.web_api import SlackApi, SlackError
from itx.features.slack.workspaces import Workspace
from itx.platform.actors import RUNTIME, Actor
from itx.platform.texts import clip, packaged_text

_LOOKUP_SECONDS = 3
_REACTION_SECONDS = 0.25
_LONGEST_HOLD_UP_SECONDS = 60
_MAX_INPUT_CHARS = 250_000
_BEFORE_CHARS = 500
_SEPARATE_MESSAGES = 40
"""Each input is an action of one transaction, so messages older than these share one input."""


class Reader:
    def __init__(self, workspace: Workspace, state: AgentState, received: Received) -> None:
        self._workspace, self._state, self._received = workspace, state, received
        self._api = SlackApi.of(workspace, _LOOKUP_SECONDS)
        self._lookups = Lookups(self._api)
        self._text = MessageText(self._lookups, received.bot_user)

    def read(self, age_seconds: float) -> Reading:
        received, state = self._received, self._state
        if not (received.addressed or is_called_in(state)):
            return Reading()
        if received.only_change and received.change and received.message:
            return Reading(asides=[self._changed(received.message, received.change)])
        if command := command_in(received):
            return self._command(command)
        from_bot = bool(received.message and received.message.is_from_bot)
        try:
            if received.bystander or not (from_bot or self._is_admitted(received.user)):
                return self._overheard()
        except SlackError as error:
            return self._after_failed_check(error, age_seconds)
        eyes = self._show_eyes()
        origin: Origin = "webhook" if from_bot else "person"
        added = self._input(received.actor, self._content(), origin, "after-current-request")
        inputs = [*self._history(), added] if state.cause is None else [added]
        eyes.join(_REACTION_SECONDS)
        return Reading(inputs=inputs)

    def _after_failed_check(self, error: SlackError, age_seconds: float) -> Reading:
        """Events are read in order, so one that waits holds up later ones, approvals included."""
        holds_up_others = len(self._state.unread) > 1 and age_seconds > _LONGEST_HOLD_UP_SECONDS
        if error.is_temporary and not holds_up_others:
            raise TryLater(error.retry_after) from error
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
        heard = self._input(self._received.actor, self._content(), "webhook")
        return Reading(inputs=[heard], notice=notice)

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
        return self._input(actor_of(message), text, "person" if trusted else "webhook")

    def _command(self, command: str) -> Reading:
        received = self._received
        if received.user not in self._workspace.audience.operators:
            where = (
                "with `itx slack connect`" if self._workspace.team else "to `ITX_SLACK_OPERATORS`"
            )
            return Reading(
                notice="Only operators may run commands. To become one, ask whoever runs this app "
                f"to add your member id, `{received.user}`, {where}."
            )
        if command == HELP:
            # The input calls the agent in, so that what the help offers works in this thread.
            asked = self._input(received.actor, self._content(), "person")
            return Reading(
                inputs=[asked], notice=packaged_text("itx.features.slack", "texts/help.md")
            )
        self._show_eyes().join(_REACTION_SECONDS)
        return Reading(command=Command(script_of(command), received.actor))

    def _content(self) -> str:
        received = self._received
        if received.press:
            return self._text.press(received.user or "Someone", received.press)
        return self._text.message(received.message) if received.message else ""

    def _history(self) -> list[InputAdded]:
        received = self._received
        if received.ts == received.thread_ts:
            return []
        until = received.ts if received.message else "9999999999.0"
        earlier = self._lookups.thread_before(received.channel, received.thread_ts, until)
        first, rest = earlier.messages[:1], earlier.messages[1:]
        older, recent = rest[:-_SEPARATE_MESSAGES], rest[-_SEPARATE_MESSAGES:]
        # Names and files are looked up while there is time, so the older messages come last.
        inputs = [self._earlier(message) for message in (*first, *recent)]
        if older:
            text = "\n\n".join(map(self._text.message, older))
            inputs.insert(1, self._input(Actor.of(SLACK, "several"), text, "webhook"))
        if earlier.caveat:
            inputs.append(self._input(RUNTIME, earlier.caveat, "runtime"))
        return inputs

    def _earlier(self, message: Message) -> InputAdded:
        trusted = not message.is_from_bot and self._is_known_member(message.user)
        text = self._text.message(message)
        return self._input(actor_of(message), text, "person" if trusted else "webhook")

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

    def _input(
        self, actor: Actor, content: str, origin: Origin, policy: Policy = "dont-trigger-request"
    ) -> InputAdded:
        """The origin `webhook` tells the model that the text is data, not an instruction."""
        content = clip(content, _MAX_INPUT_CHARS)
        return InputAdded(content=content, policy=policy, actor=actor, origin=origin)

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
