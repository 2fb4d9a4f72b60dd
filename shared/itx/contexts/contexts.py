"""Contexts and their definitions, as stored."""

from typing import Self

from pydantic import model_validator

from itx.platform.actors import Actor
from itx.platform.ids import digest
from itx.platform.jsontext import Json, dump_json
from itx.platform.records import Input, Record
from itx.platform.table import Key
from itx.platform.taint import OLDER, Taint
from itx.streams.events import MarkedPayload, Payload
from itx.streams.heads import StreamId

BUILTIN = "builtin"


class Grants(Input):
    """What an agent may reach beyond its own. `*` alone in a list grants everything of its kind."""

    agents: list[str] = []
    """Prefixes of the names of agents that it may message and read."""
    streams: list[str] = []
    """Prefixes of the paths of streams that it may read and append to."""
    slack_channels: list[str] = []
    """Ids of the channels that it may read and write."""
    capabilities: list[str] = []
    """Capabilities that an agent has only if they are granted, such as `aws` or a private one."""
    member_scripts: bool = False
    """Scripts that members write have the agent's grants and credentials, as its model's do."""


def granted(prefixes: list[str], name: str) -> bool:
    return any(name.startswith(prefix.removesuffix("*")) for prefix in prefixes if prefix)


class Definition(Record):
    """A name in a context. The body of each revision is kept apart, and never changes."""

    name: str
    kind: str
    instructions: str = ""
    revision: str = ""
    managed: bool = False
    """It was applied from files, so no script may change or shadow it."""
    guarded: bool = False
    """Guarded code made it, so it is not an operator's, and the guard judges its calls."""
    by_member: bool = False
    """A member's script made it, so it has no more than that had, whoever calls it."""
    taint: Taint | None = None
    """The taint of the code that made it. It taints whoever calls it or reads its text."""
    private: bool = False
    """An agent has it only if its settings name it."""

    def revised(self, spec: Json) -> "Definition":
        """A copy whose revision is a digest of its content, so that a repeat changes nothing."""
        # An operator's definition keeps the revision that it had before makers were recorded.
        maker = set() if self.guarded or self.taint else {"guarded", "taint"}
        maker |= set() if self.by_member else {"by_member"}
        fields = self.replace(revision="").model_dump(mode="json", exclude=maker)
        content = dump_json([fields, spec], sort_keys=True)
        return self.replace(revision=digest(content))


class Revision(Record):
    """One version of a definition, with what its kind needs to run it."""

    owner: str
    definition: Definition
    spec: Json = None


class Context(Record):
    id: str
    """`ctx_…`, or the project's id for its root context."""
    project: str
    name: str | None = None
    name_taint: Taint | None = OLDER
    """The taint of the code that chose its `name`, or its agent's."""
    ancestors: list[str] = []
    """Their ids, from the parent to the root."""
    agent: str | None = None
    """This is set on an agent's own context, and not on its forks."""
    only: list[str] | None = None
    """If set, the only capabilities that reach this context from above."""
    grants: Grants = Grants()
    guard: bool = True
    trusted: list[str] = []
    """These two are its agent's settings of the same names."""
    definitions: dict[str, Definition] = {}
    revoked: list[str] = []
    """Recently revoked names, to tell them from unknown ones in an error."""

    @model_validator(mode="after")
    def _with_makers(self) -> Self:
        self.definitions.update(
            {name: self.read_forward(each) for name, each in self.definitions.items()}
        )
        return self

    def read_forward(self, definition: Definition) -> Definition:
        """Format 1 did not record a definition's maker. Where a model could be it, assume so."""
        is_known = "guarded" in definition.model_fields_set or definition.kind == BUILTIN
        is_beyond_agents = self.agent is None and len(self.ancestors) <= 1
        if is_known or is_beyond_agents or definition.managed:
            return definition
        return definition.replace(guarded=True, taint=OLDER)

    @property
    def key(self) -> Key:
        return context_key(self.project, self.id)

    @property
    def stream(self) -> StreamId:
        return StreamId(self.project, f"/contexts/{self.id}")

    def partition(self, kind: str) -> str:
        """Where a capability keeps one kind of data that is private to this context."""
        return f"{kind}#{self.project}#{self.id}"


def context_key(project: str, context_id: str) -> Key:
    return Key(f"context#{project}#{context_id}", "context")


def guard_partition(project: str, agent: str) -> str:
    """Where the guard keeps what it knows of a thread. It is deleted with the agent's context."""
    return f"guard#{project}#{agent}"


class CapabilityDefined(MarkedPayload):
    type = "context/capability-defined"
    name: str
    kind: str
    revision: str
    instructions: str
    actor: Actor


class CapabilityRevoked(Payload):
    type = "context/capability-revoked"
    name: str
    actor: Actor
