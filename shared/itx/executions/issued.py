"""A call in progress, and the ways in which making it can end short of an outcome."""

import threading
from dataclasses import dataclass, field

from itx.contexts.calls import HttpTarget, Pending, RunSource, Sleep
from itx.contexts.contexts import Revision
from itx.contexts.scope import Scope
from itx.executions.journal import JournalEntry
from itx.platform.ids import digest
from itx.platform.jsontext import Json
from itx.platform.outcomes import Outcome
from itx.platform.taint import Taint
from itx.sandbox.protocol import Invocation, Program


@dataclass(frozen=True)
class Dropped:
    """The call was waiting when its script returned, and now never settles."""


@dataclass(frozen=True)
class Invoke:
    """The call goes on in the script of a definition."""

    script: RunSource
    revision: Revision
    scope: Scope
    path: list[str]
    approved: bool
    """A person allowed the call, by an approval or a permit."""
    args: list[Json] | None = None

    def program(self, entry: JournalEntry, callers: Program) -> Program:
        """Its clock and randomness follow from the call, so they are the same in every replay."""
        script = self.script
        invocation = Invocation(
            path=entry.path[1:], args=entry.args, mode=script.mode, purpose=script.purpose
        )
        seed = digest(callers.seed, entry.call_id)
        return Program(
            code=script.source,
            seed=seed,
            now=entry.issued_at,
            invocation=invocation,
            behaviour=callers.behaviour,
            stand_in=callers.stand_in,
        )


CallResult = Outcome | Pending | Sleep | Dropped | Invoke


@dataclass(frozen=True)
class Enclosing:
    """A call of a definition, as the calls of its script see it."""

    path: list[str]
    revision: Revision
    approved: bool
    args: list[Json] | None = None


@dataclass(frozen=True)
class CallSite:
    """Where a script runs: in a context, and perhaps within a definition."""

    scope: Scope
    within: Revision | None = None
    guarded: bool = True
    """The script, or any of those that called it, is not an operator's."""
    written_clean: bool = False
    """None of them was written after its author had taken in untrusted text."""
    texts: tuple[str, ...] = ()
    """Their code."""
    enclosing: tuple[Enclosing, ...] = ()
    """The calls of definitions within which it runs, outermost first."""

    def inside(self, invoke: Invoke) -> "CallSite":
        """Where the script of a definition runs when it is called from here."""
        made = invoke.revision.definition
        call = Enclosing(invoke.path, invoke.revision, invoke.approved, invoke.args)
        return CallSite(
            invoke.scope,
            invoke.revision,
            guarded=self.guarded or made.guarded,
            written_clean=self.written_clean and made.taint is None,
            texts=(*self.texts, invoke.script.source),
            enclosing=(*self.enclosing, call),
        )


@dataclass
class IssuedCall:
    """A call that a script has made, from then until it settles."""

    entry: JournalEntry
    site: CallSite
    context: str | None
    """The context of the handle through which it was made."""
    closing: threading.Event
    """Set once its script has returned, which ends any wait for a timer or a person."""
    seen_version: str | None = None
    """What its script had last seen of the stored value that the call changes."""
    is_late: bool = False
    """Its script had already returned when the runner last tried to make the call."""
    target: HttpTarget | None = None
    is_permitted: bool = False
    """It would have asked, but for a permit."""
    was_seen: bool = False
    """A person approved this very call. One that a permit released was not seen."""
    abandoned: threading.Event = field(default_factory=threading.Event)
    taint: Taint | None = None
    """Its script's taint when it issued the call, which is the same in every replay."""
    taken_in: Taint | None = None

    def take_in(self, taint: Taint | None) -> None:
        """Note that the call's outcome holds untrusted text. Any thread may call this."""
        if taint and not self.taken_in:
            self.taken_in = taint

    def marked(self, outcome: Outcome) -> Outcome:
        return outcome.replace(taint=self.taken_in) if self.taken_in else outcome

    @property
    def is_unwanted(self) -> bool:
        """Whether nobody should be asked to approve it any more."""
        return self.closing.is_set() or self.abandoned.is_set()
