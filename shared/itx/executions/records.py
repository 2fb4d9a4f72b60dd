"""An execution as stored. Its record, script, journal and approvals share one partition."""

import re
from typing import Any, Literal

from pydantic import model_validator

from itx.contexts.calls import execution_partition
from itx.contexts.turns import Turn
from itx.platform.actors import AGENT, Actor, PersonRef
from itx.platform.jsontext import Json
from itx.platform.records import Record
from itx.platform.store import Stored, put, unchanged
from itx.platform.table import Action, Delete, Key, Put
from itx.platform.taint import OLDER, Taint
from itx.platform.texts import clip
from itx.platform.tracing import ParentSpan
from itx.streams.audit import AuditEntry
from itx.streams.heads import StreamId
from itx.streams.leases import Lease
from itx.streams.timers import move_timer
from itx.streams.wakes import Wake

Status = Literal["queued", "running", "waiting", "completed"]
Ending = Literal["succeeded", "failed", "cancelled"]

EXECUTION_RAN = "execution.ran"
CLEANUP = "cleanup"
"""The kind of wake-up that closes what an execution has left open outside."""

_COMMENT = re.compile(r"^[ \t]*// *(\S.*)", re.MULTILINE)
_PURPOSE_CHARS = 600
_FUNCTION_HEAD = re.compile(r"\A(?:export default )?(?:async ?)?(?:\([^()]*\)|\w+) ?=> ?\{? ?")
_EXCERPT_CHARS = 80


class Script(Record):
    code: str
    vars: Json = None
    purpose: str | None = None
    """What a model wrote before the script."""

    @property
    def stated_purpose(self) -> str | None:
        """Without a model's words, the script's first comment serves."""
        comment = _COMMENT.search(self.code)
        text = self.purpose or (comment[1] if comment else "")
        return clip(" ".join(text.split()), _PURPOSE_CHARS) or None

    @property
    def excerpt(self) -> str:
        """How it begins, on one line and without the function's head that most scripts share."""
        line = " ".join(self.code[:2_000].split())
        if head := _FUNCTION_HEAD.match(line):
            line = line[head.end() :]
            line = line.rstrip(";").removesuffix("}").rstrip() if "{" in head[0][-2:] else line
        return line if len(line) <= _EXCERPT_CHARS else line[: _EXCERPT_CHARS - 1] + "…"


class Output(Record):
    """What a script had logged when it last parked."""

    logs: list[str]


class Round(Record):
    """One run of an execution's script from its first line, with a journal of its own."""

    number: int = 1
    started_at: float | None = None
    """The time at which the script's clock begins. The first round's is the execution's."""
    taint: Taint | None = None
    """What the earlier rounds took in, which its variables may hold."""
    parked_seconds: float = 0
    haste: float = 0
    """How many more times it has started afresh than its waiting has earned."""
    renewed_at: float | None = None
    """When the execution was last given a new allowance."""
    earlier_calls: list[str] = []
    """The paths that the earlier rounds called, for the audit trail."""


class Execution(Record):
    """The record is kept small, since every change of status or of the lease rewrites it."""

    id: str
    project: str
    context: str
    agent: str | None
    root_agent: str | None
    """The agent in whose thread its approvals are asked for."""
    position: int
    """Its place in the agent's lane."""
    actor: Actor
    person: PersonRef | None = None
    """Whom it acts for: whoever ran it, set its schedule, or alone sent the turn's input."""
    turn: Turn = Turn()
    """Whose input it descends from, and whether anyone else has spoken in its thread."""
    cause: str
    created_at: str
    seed: str
    """The seed of the script's randomness, which only the check before an upgrade is given."""
    behaviour_version: int = 1
    """How its scripts behave, from start to end. Records that lack it began with version 1."""
    guarded: bool
    """Its code is not an operator's, so the guard judges its calls."""
    by_member: bool = False
    """A member wrote the code, so it may lack its agent's grants and credentials."""
    began_with: Taint | None = OLDER
    """The taint of its code and variables. None means that it was written in a clean thread."""
    taint: Taint | None = OLDER
    """That, or else the first untrusted thing that it has taken in since."""
    indexed: bool = False
    """Its audit entry is in the indexes. One that began in format 1 is not."""
    settings_tag: str | None = None
    """The version of the project's settings that its context had taken in when it was asked for."""
    excerpt: str | None = None
    """How its script begins, so that a list reads no script. Format 1 has none."""

    status: Status = "queued"
    due_at: float | None = None
    """When a runner should look at it: the time of its timer."""
    started_at: float | None = None
    parked_at: float | None = None
    attempt: int = 0
    lease: Lease | None = None
    crashes: int = 0
    """Attempts in a row that died without adding to the journal."""
    journal_length: int = 0
    """The journal's length when the current attempt began."""
    signals: int = 0
    """A count that rises whenever something happens that a waiting call may care about."""
    cancelled_by: Actor | None = None
    round: Round = Round()
    has_stream_waits: bool = False
    """It has waited for a stream, so its end must look for rows to remove."""
    needs_cleanup: bool = False
    """A call has left something open outside, so its end sends a wake-up of that kind."""
    parent_span: ParentSpan = None
    """The span of the turn or the call that asked for it."""
    deleted: bool = False
    """It is gone for everyone. The record stays so that a repeated request starts nothing."""

    @model_validator(mode="before")
    @classmethod
    def _read_forward(cls, fields: dict[str, Any]) -> dict[str, Any]:
        """Format 1 does not say whose code it is, but a model's script has its agent as actor."""
        return {"guarded": Actor(fields.get("actor", "")).kind == AGENT, **fields}

    @property
    def partition(self) -> str:
        return execution_partition(self.project, self.id)

    @property
    def round_id(self) -> str:
        """The ids of its calls derive from this, so no round repeats another's."""
        return self.id if self.round.number == 1 else f"{self.id}#{self.round.number}"

    @property
    def journal_start(self) -> Key:
        """What the keys of this round's journal begin with."""
        number = self.round.number
        return Key(self.partition, "journal#" if number == 1 else f"journal-{number}#")

    @property
    def key(self) -> Key:
        return record_key(self.project, self.id)

    @property
    def script_key(self) -> Key:
        return Key(self.partition, "script")

    @property
    def output_key(self) -> Key:
        return Key(self.partition, "output")

    @property
    def outcome_key(self) -> Key:
        return Key(self.partition, "outcome")

    @property
    def stream(self) -> StreamId:
        return self.stream_of(self.project, self.agent, self.id)

    @staticmethod
    def stream_of(project: str, agent: str | None, execution_id: str) -> StreamId:
        if agent:
            return StreamId.of_agent(project, agent)
        return StreamId(project, f"/executions/{execution_id}")

    @property
    def lane_key(self) -> Key | None:
        if self.agent is None:
            return None
        return Key(lane_partition(self.project, self.agent), f"{self.position:012d}#{self.id}")

    @property
    def listing_key(self) -> Key | None:
        """Where it is listed while it is open. A lane's parked ones sort last, by their time."""
        if self.status == "completed":
            return None
        if self.lane_key is None:
            return Key(open_partition(self.project), self.id)
        if self.status == "waiting":
            return self.lane_key._replace(sort=f"{parked_at(self.due_at or 0)}#{self.id}")
        return self.lane_key

    @property
    def wake(self) -> Wake:
        kind = "lane" if self.agent else "execution"
        return Wake(kind=kind, project=self.project, target=self.agent or self.id)

    def ending(self, ok: bool) -> Ending:
        """A script may throw `CANCELLED` of its own accord, and has then failed."""
        return "succeeded" if ok else "cancelled" if self.cancelled_by else "failed"

    def audit(self, **details: Json) -> list[Put]:
        """The rows of its audit entry: the first without `details`, and later ones with them."""
        if "calls" in details and self.round.earlier_calls:
            details["calls"] = sorted({*self.round.earlier_calls, *details["calls"]})
        entry = AuditEntry(
            id=self.id,
            at=self.created_at,
            actor=self.actor,
            person=self.person,
            action=EXECUTION_RAN,
            subject=self.id,
            agent=self.agent,
            details={"context": self.context, **details},
        )
        if not self.indexed:
            return [entry.unindexed_row(self.project)]
        return entry.revised_rows(self.project) if details else entry.rows(self.project)


def cleanup_wake(project: str, execution_id: str) -> Wake:
    return Wake(kind=CLEANUP, project=project, target=execution_id)


def record_key(project: str, execution_id: str) -> Key:
    return Key(execution_partition(project, execution_id), "record")


def lane_partition(project: str, agent: str) -> str:
    return f"lane#{project}#{agent}"


def open_partition(project: str) -> str:
    """The open executions that belong to no agent."""
    return f"open-executions#{project}"


def parked_at(due_at: float) -> str:
    return f"parked#{int(due_at * 1000):016d}"


def transition(
    old: Stored[Execution] | None, new: Execution
) -> tuple[Stored[Execution], list[Action]]:
    """The record as it will be, and the actions that write it and move its timer and listing."""
    write = put(new.key, new, when=unchanged(old))
    was_due = old.value.due_at if old else None
    timer = move_timer(new.partition, new.wake, was_due, new.due_at, woken=new.status == "queued")
    return Stored(new.key, new, write.tag), [
        write,
        *timer,
        *_relisting(old.value if old else None, new),
    ]


def _relisting(old: Execution | None, new: Execution) -> list[Action]:
    if old and old.listing_key == new.listing_key:
        return []
    # Format 1 left a parked execution under its lane key.
    stale = {old.listing_key, old.lane_key} - {new.listing_key} if old else set()
    listed = [Put(new.listing_key, "{}")] if new.listing_key else []
    return [*(Delete(key) for key in stale if key), *listed]
