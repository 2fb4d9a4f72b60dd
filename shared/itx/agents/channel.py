"""The port through which a conversation lives somewhere else, such as in a chat thread."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, Literal, Protocol, TypeVar, runtime_checkable

from itx.agents.events import InputAdded
from itx.agents.state import AgentState
from itx.platform.actors import Actor, PersonRef
from itx.platform.jsontext import Json
from itx.platform.records import Record
from itx.platform.table import Action
from itx.platform.taint import Taint
from itx.streams.events import Event

Activity = Literal["thinking", "using tools", "waiting for approval"]

Address = TypeVar("Address")
"""Where a conversation is in its channel. Each kind of channel has its own type for this."""


@dataclass(frozen=True)
class Conversation(Generic[Address]):
    project: str
    agent: str
    incarnation: str
    """Tells this thread from a deleted one of the same name, whose offsets it reuses."""
    address: Address
    state: AgentState
    taint: Taint | None = None


@dataclass(frozen=True)
class Command:
    """A script that a person has asked for. It is enqueued, and its outcome is announced."""

    code: str
    actor: Actor
    person: PersonRef | None = None
    guarded: bool = False
    """The person is not an operator."""


@dataclass(frozen=True)
class Reading:
    """What a received event amounts to. All of it is committed in one write."""

    inputs: Sequence[InputAdded] = ()
    asides: Sequence[InputAdded] = ()
    """Input that is no new message, such as an edit, and so leaves an archived thread archived."""
    command: Command | None = None
    stopped_by: Actor | None = None
    notice: str | None = None
    actions: Sequence[Action] = ()


class TryLater(Exception):
    """The other side is down or busy. The job will be tried again."""

    def __init__(self, seconds: float = 0) -> None:
        super().__init__(f"Try again in {seconds} s")
        self.seconds = seconds


class Channel(Protocol[Address]):
    """Each method may raise TryLater, or ItxError for a failure that is final."""

    def parse_address(self, stored: Json) -> Address:
        """Read the payload of a `KIND/thread-route-configured`."""

    def briefing(self, conversation: Conversation[Address]) -> str:
        """Tell the model where the agent is, and how to behave there. It never raises."""

    def read(self, conversation: Conversation[Address], event: Event) -> Reading:
        """Make sense of a `KIND/webhook-received`. It may be asked more than once."""

    def deliver(
        self,
        conversation: Conversation[Address],
        event: Event,
        uncertain: bool,
        check: Callable[[], None],
    ) -> None:
        """Show people a message, an approval, a question, how either ended, or an archiving.

        If `uncertain`, an earlier try may have posted some of it: look before posting. Call `check`
        just before each post; it raises if another worker has taken over.
        """

    def show(self, conversation: Conversation[Address], activity: Activity | None) -> None:
        """Show what the agent is doing, or that it is done. Only TryLater is tried again."""


class ReplyDraft(Record):
    request_id: str
    text: str
    """All of the reply that may be shown so far. It is empty once the draft is withdrawn."""


@runtime_checkable
class ShowsDrafts(Protocol[Address]):
    """A channel that also has this method shows a reply as it grows."""

    def show_draft(self, conversation: Conversation[Address], draft: ReplyDraft) -> None:
        """Show the draft in place of its request's last one, or take that away. Best effort.

        Calls for a request come one at a time, at most twice a second. The text usually extends
        the last, but starts afresh after a retry. The worker waits up to five seconds for the last
        call, and then one of two things has happened: the draft was withdrawn, or `deliver` gets
        an answer with the same `request_id`, which replaces it. After a crash a new worker
        withdraws the draft, whether or not one was shown.
        """


@runtime_checkable
class ClearsUp(Protocol[Address]):
    """A channel that also has this method shows things that must not outlast their thread."""

    def clear_up(self, conversation: Conversation[Address]) -> None:
        """Withdraw a deleted thread's questions and drafts. Best effort, and it may be repeated."""


class ScriptProgress(Record):
    execution_id: str
    purpose: str | None = None
    """What its author said it is for."""
    status: Literal[
        "queued", "running", "sleeping", "held", "connecting", "asking", "done", "failed", "stopped"
    ]
    calls: list[str] = []
    """The paths of the calls that it is in, or else of its last one. Never their arguments."""


class Progress(Record):
    """A turn's card."""

    id: str
    posted_at: float
    scripts: list[ScriptProgress] = []
    is_over: bool = False
    taint: Taint | None = None
    handle: str | None = None
    """The channel's name for the card, once it is posted."""
    in_doubt: bool = False
    """An earlier try may have posted it: look before posting."""


@runtime_checkable
class ShowsProgress(Protocol[Address]):
    """A channel that also has these methods shows what a turn's slow scripts are doing."""

    def has_room_for_progress(self, conversation: Conversation[Address]) -> bool:
        """Whether this conversation is a place for a card."""

    def show_progress(self, conversation: Conversation[Address], progress: Progress) -> str:
        """Post the card, or change it in place, and give its handle."""
