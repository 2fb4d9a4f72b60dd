"""The interface of every capability, and the catalogue of those that a deployment has."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from itx.access.secrets import Requester
from itx.contexts.calls import Call, HttpTarget, Plan
from itx.contexts.contexts import Context, Grants, Revision
from itx.contexts.ranking import CallIndex, index_of
from itx.contexts.scope import Scope
from itx.platform.actors import Actor
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json
from itx.platform.records import Record
from itx.platform.table import Delete, Key, Put, Row
from itx.platform.typescript import call_expression, doc_comment


class Declaration(Record):
    """One call that a capability offers."""

    path: list[str]
    summary: str
    signature: str
    """TypeScript, from the opening parenthesis: `(key: string): Promise<void>`."""


ANY_MEMBER = "*"


class Holdable(NamedTuple):
    """A call as approval rules see it."""

    path: list[str]
    """It ends in ANY_MEMBER where every name below is answered."""
    may_send: bool = True
    """Whether its plan can have a `target`, which `methods` and `hosts` need."""
    target: HttpTarget | None = None
    """Its request, if that is always the same."""


class Searchable(NamedTuple):
    words: CallIndex
    declaration: Callable[[int], Declaration]
    """This gives the call at a position in the index."""


class Capability(ABC):
    name: str
    placement: Literal["every", "project", "agent"] = "every"
    """With `agent`, only agents have it. With `project`, it also works outside an agent."""
    since: int = 1
    """The version of the seed that first gave it to agents."""
    sends_secrets = False
    """Whether a script can send a secret through it. The prompt then lists the secrets' keys."""
    lists_every_call = False
    """Whether `holdable` is sure to be complete, so that a rule on another path is refused."""
    yields_name = False
    """Users could take this name in an earlier release, so a plugin or a definition still may."""
    survives_narrowing = False
    """A context that does not list it can still call it, though it is not told of it."""

    @abstractmethod
    def instructions(self, scope: Scope) -> str:
        """The note that teaches a model to use it. It is in every prompt, so keep it short."""

    @abstractmethod
    def declarations(self, scope: Scope) -> list[Declaration]: ...

    @abstractmethod
    def plan(self, call: Call) -> Plan:
        """Check a call, whose path starts with this name, and say what it would do."""

    def note_keys(self, project: str) -> list[Key]:
        """The rows that its instructions depend on. An agent reads them with its context."""
        return []

    def note(self, scope: Scope, rows: Mapping[Key, Row | None]) -> str:
        """The same text as `instructions`, for a caller that has read the rows of `note_keys`."""
        return self.instructions(scope)

    def declarations_under(self, scope: Scope, path: list[str]) -> list[Declaration]:
        """The calls that `describe("name.part")` shows. A large capability builds only these."""
        found = self.declarations(scope)
        return [each for each in found if each.path[: len(path)] == path] or found

    def searchable(self, scope: Scope) -> Searchable:
        """Its calls, for `ctx.search`. A large capability declares only those that are found."""
        calls = self.declarations(scope)
        index = index_of(tuple((" ".join(each.path), each.summary) for each in calls))
        return Searchable(index, calls.__getitem__)

    def holdable(self, scope: Scope, below: list[str]) -> list[Holdable]:
        """The calls to check a rule against. A large capability lists only those near `below`."""
        return [Holdable([self.name, ANY_MEMBER])]

    def grant_problems(self, grants: Grants) -> Iterable[tuple[str, str]]:
        """Each of its own grants that could never take effect, as the field and the reason."""
        return ()

    def approver_problem(self, approver: str) -> str | None:
        """If people decide approvals in its service, why this id could never be one of theirs."""
        return None

    def operators(self, project: str) -> list[Actor]:
        """If people decide approvals in its service, those whom the project lists there."""
        return []

    def offered(self, scope: Scope) -> bool:
        """False hides an opt-in capability from a context."""
        return True

    def forget(self, context: Context) -> None:  # noqa: B027
        """Delete what it keeps for a context that is being deleted. It may run twice."""

    def resume(self, context: Context) -> None:  # noqa: B027
        """Restart what was paused while the context's thread was archived. It may run twice."""


class DefinedCapability(Capability):
    """A capability that a user defined, at one revision of its definition."""

    def __init__(self, revision: Revision) -> None:
        self.name = revision.definition.name
        self.revision = revision

    def instructions(self, scope: Scope) -> str:
        return self.revision.definition.instructions


@dataclass(frozen=True)
class Gatherer:
    """On whose behalf `DefinitionKind.gather` fetches what a new definition needs."""

    context: Context
    requester: Requester
    is_operator: bool = False
    """No script is involved, so the definition's own credentials may be sent."""
    on_redirect: Callable[[str, str], None] | None = None


class Gathered(NamedTuple):
    spec: Json
    rows: Sequence[Put] = ()
    """What is too large for the spec, which every call reads."""


class DefinitionKind(ABC):
    """A kind of capability that users can define. A feature supplies each kind.

    A `spec` is the part of a definition that only its kind understands.
    """

    name: str
    """The value of `Definition.kind`."""
    needs_sandbox = False
    """Whether `find_declarations` runs code, which only the runner can do."""
    declared_outside = False
    """Whether an outside server writes its declarations, which makes them untrusted text."""

    @abstractmethod
    def open(self, revision: Revision) -> Capability: ...

    def check(self, spec: Json) -> None:  # noqa: B027
        """Refuse a spec for any fault that can be found without a sandbox."""

    def default_instructions(self, name: str) -> str:
        """The note of a capability that was defined without instructions."""
        return ""

    def find_declarations(self, name: str, spec: Json) -> list[Declaration]:
        """The declarations to store with a new definition."""
        return []

    def fetches(self, spec: Json) -> str | None:
        """The URL that `gather` would GET."""
        return None

    def gather(self, spec: Json, gatherer: Gatherer) -> Gathered:
        """What to store for a new definition. It stores nothing itself."""
        return Gathered(spec)

    def deleted_on_revoke(self, scope: Scope, name: str) -> list[Delete]:
        """The rows to delete with a name.

        Every kind is asked, because the name may have been of another kind earlier.
        """
        return []

    def after_revoke(self, scope: Scope, name: str) -> None:
        """Delete what did not fit in the revoke's write, or was stored while that was prepared."""
        return


@dataclass
class Catalogue:
    """The capabilities that a deployment has in Python, and the kinds that users can define."""

    builtins: dict[str, Capability] = field(default_factory=dict)
    kinds: dict[str, DefinitionKind] = field(default_factory=dict)
    shipped: frozenset[str] = frozenset()
    """The names of those that come with itx. An operator installed the rest."""

    def add(self, capability: Capability) -> None:
        if self.reserves(capability.name):
            raise ItxError("CONFLICT", f"Two capabilities are named {capability.name}.")
        self.builtins[capability.name] = capability
        self.shipped -= {capability.name}

    def reserves(self, name: str) -> bool:
        return name in self.builtins and not self.builtins[name].yields_name

    def add_kind(self, kind: DefinitionKind) -> None:
        if kind.name in self.kinds:
            raise ItxError("CONFLICT", f"Two kinds of definition are named {kind.name}.")
        self.kinds[kind.name] = kind

    @property
    def seed_version(self) -> int:
        return max((capability.since for capability in self.builtins.values()), default=1)


def declare(declarations: Sequence[Declaration]) -> str:
    """A capability's calls, as a person would write them down for a script's author."""
    return "\n".join(
        f"{doc_comment(each.summary)}\n".lstrip() + f"{call_expression(each.path)}{each.signature};"
        for each in declarations
    )
