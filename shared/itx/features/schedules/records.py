"""A schedule as it is given and as it is stored."""

from typing import Annotated, Any, Final, Literal

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt, model_validator

from itx.contexts.turns import Turn
from itx.features.schedules.recurrence import Recurrence
from itx.platform.errors import ItxError
from itx.platform.records import Record
from itx.platform.settings import Limits, Settings
from itx.platform.table import Key
from itx.platform.taint import OLDER, Taint
from itx.streams.wakes import Wake
from itx.triggers.records import Destination, Run
from itx.triggers.trigger import ReportChannel

KIND: Final = "schedule"
"""The kind of a schedule's wakes, and of the actor of its runs."""

CAUSE_PREFIX = "scheduled_"
"""Marks the cause of a scheduled run, and so of all the work that follows from it."""

_FINISHED_KEPT_SECONDS = 7 * 24 * 3600


class ScheduleLimits(Settings):
    max_schedules: PositiveInt = 1_000
    min_schedule_seconds: PositiveFloat = 60


def _check_key(key: str) -> str:
    if not key.strip() or not key.isprintable() or "`" in key:
        raise ValueError("should be one line of text with no backtick, such as daily-digest")
    return key


ScheduleKey = Annotated[str, Field(max_length=100), AfterValidator(_check_key)]


class Task(Recurrence):
    """The part of a schedule that a script may set."""

    key: ScheduleKey
    code: str | None = Field(None, description="The text of a script to run.")
    message: str | None = Field(None, description="A message that wakes the agent.")


class ScheduleSpec(Task, Destination):
    managed: bool = Field(False, description="No script may change or cancel it.")

    def check_task(self, limits: Limits, *, has_agent: bool) -> None:
        """Raise unless there is one thing to run, within the limits, and somewhere to run it."""
        if (self.code is None) == (self.message is None):
            raise ItxError("BAD_REQUEST", "Give exactly one of code and message.")
        if not (self.code or self.message or "").strip():
            raise ItxError("BAD_REQUEST", "The schedule's code or message is empty.")
        limits.check_size("The script", self.code or "", "max_script_bytes")
        limits.check_size("The message", self.message or "", "max_message_bytes")
        if self.message and not (has_agent or self.needs_agent):
            raise ItxError(
                "BAD_REQUEST",
                "A message needs an agent to read it. Give code, set the schedule from an agent, "
                "or as an operator name an agent, a preset or a channel.",
            )


class Start(Record):
    """A run that is being started. It keeps any other from starting beside it."""

    run_id: str
    at: float
    missed: int


class Author(Record):
    """What the guard needs to know of whoever wrote a schedule. The default is an operator."""

    guarded: bool = False
    by_member: bool = False
    taint: Taint | None = None
    origin: str | None = None
    """If it was tainted, the input whose allowance of links the runs share."""
    limiting_preset: str | None = None
    """The preset that limited its capabilities."""
    turn: Turn = Turn()
    """The turn that last set it, whose person its runs act for."""

    def joined_by(self, other: "Author") -> "Author":
        """The author after `other` has changed the schedule's times, resumed it or run it.

        The schedule keeps the restrictions of both, so that `other` cannot use it to get past the
        guard. Its runs then act for `other`, although the text is still the first author's.
        """
        both = Turn.joined([self.turn, other.turn])
        return self.replace(
            turn=other.turn.replace(others_spoke=both.others_spoke),
            guarded=self.guarded or other.guarded,
            by_member=self.by_member or other.by_member,
            taint=self.taint or other.taint,
            origin=self.origin or other.origin,
        )


class Schedule(Record):
    project: str
    context: str
    ancestors: list[str]
    agent: str | None
    spec: ScheduleSpec
    author: Author
    epoch: str
    """An id that changes whenever the times do. With the due time, it names a run."""
    next_at: float | None
    resting: bool = False
    """Its thread is archived, so it has no timer."""
    paused: bool = False
    """A script has paused it, so it has no timer."""
    cause: str | None = None
    """The input whose allowance its run draws on, or None if each run has its own."""
    last_run: Run | None = None
    starting: Start | None = None
    held_up_by: str | None = None
    """The limit that keeps its due run from starting."""
    missed: int = 0
    """How many runs have been dropped since the last one began."""

    @model_validator(mode="before")
    @classmethod
    def _read_forward(cls, fields: dict[str, Any]) -> dict[str, Any]:
        """Format 1 has no author. In an agent, only an operator's own fields rule a model out."""
        if "author" in fields:
            return fields
        operators_fields = (fields["spec"].get(each) for each in ("managed", "preset", "channel"))
        is_operators = fields.get("agent") is None or any(operators_fields)
        return {**fields, "author": Author() if is_operators else Author(guarded=True, taint=OLDER)}

    @property
    def key(self) -> Key:
        return schedule_key(self.project, self.context, self.spec.key)

    @property
    def wake(self) -> Wake:
        return Wake(kind=KIND, project=self.project, target=self.key.sort)

    @property
    def status(self) -> Literal["scheduled", "paused", "resting", "finished"]:
        if self.next_at is None:
            return "finished"
        return "paused" if self.paused else "resting" if self.resting else "scheduled"

    @property
    def is_disposable(self) -> bool:
        """Whether it may be removed. A managed one stays, or `itx apply` would run it again."""
        return self.next_at is None and not self.spec.managed

    @property
    def due_at(self) -> float | None:
        """The time of its timer: its next run, or once it has finished, its removal."""
        if self.is_disposable and self.last_run:
            return self.last_run.at + _FINISHED_KEPT_SECONDS
        return None if self.resting or self.paused else self.next_at


def channel_of_thread(
    chat: ReportChannel | None, agent: str | None, ancestors: list[str]
) -> str | None:
    """The channel whose schedules a context shares. Forks and sub-agents share none."""
    return chat.channel_of(agent) if chat and agent and len(ancestors) == 1 else None


def schedules_partition(project: str) -> str:
    return f"schedules#{project}"


def schedule_key(project: str, context: str, key: str) -> Key:
    return Key(schedules_partition(project), f"{context}#{key}")
