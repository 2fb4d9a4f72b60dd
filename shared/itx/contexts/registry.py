"""Making, changing and deleting contexts and their definitions."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import TypeVar

from itx.contexts.capability import Catalogue
from itx.contexts.contexts import (
    BUILTIN,
    CapabilityDefined,
    CapabilityRevoked,
    Context,
    Definition,
    Revision,
    context_key,
    guard_partition,
)
from itx.contexts.scope import Scope
from itx.platform.actors import Actor
from itx.platform.errors import ItxError
from itx.platform.expectations import Conditional
from itx.platform.jsontext import Json
from itx.platform.quota import Quota
from itx.platform.store import Store, Stored, put, retry_on_conflict, unchanged
from itx.platform.table import Action, Check, ConditionFailed, Delete, Expect, Key, Put, Row
from itx.streams.events import Payload
from itx.streams.streams import Streams

T = TypeVar("T")

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")
_RESERVED = (
    *("then", "catch", "finally", "constructor", "prototype", "toJSON", "toString", "valueOf"),
    *("hasOwnProperty", "ctx", "itx"),
)
MAX_DEFINITIONS = 200
_MAX_INSTRUCTIONS_CHARS = 8_000
_MAX_ANCESTORS = 32
_MAX_ID_CHARS = 100
_CHILDREN_A_READ = 100


class _DefinitionChanged(Exception):
    """Another writer has changed the definition since the scope was read."""


class Registry:
    def __init__(
        self, store: Store, streams: Streams, load_catalogue: Callable[[], Catalogue]
    ) -> None:
        self._streams = streams
        self._store = store
        self._load_catalogue = load_catalogue

    @cached_property
    def catalogue(self) -> Catalogue:
        return self._load_catalogue()

    def scope(self, project: str, context_id: str | None = None) -> Scope:
        """The scope of a context, or of the project's root, which exists before it is stored."""
        return self.scope_with(project, context_id, [])[0]

    def scope_with(
        self, project: str, context_id: str | None, others: Sequence[Key]
    ) -> tuple[Scope, list[Row | None]]:
        """Read a scope, and some other rows in the same request."""
        context_id = context_id or project
        if len(context_id) > _MAX_ID_CHARS:
            raise no_such_context(context_id)
        keys = [context_key(project, each) for each in dict.fromkeys([context_id, project])]
        rows = self._store.table.get([*keys, *others])
        contexts = (self._store.decode(row, Context).value for row in rows[: len(keys)] if row)
        found = {context.id: context for context in contexts}
        found.setdefault(project, Context(id=project, project=project))
        ids = [context_id, *(found[context_id].ancestors if context_id in found else [])]
        if len(ids) > 2:
            found |= self._load(project, ids[1:-1])
        if not all(each in found for each in ids):
            raise no_such_context(context_id)
        return Scope(tuple(found[each] for each in ids)), rows[len(keys) :]

    def refreshed(self, scope: Scope) -> Scope:
        """Read a scope again, to see what has been defined since it was first read."""
        return self.scope(scope.project, scope.context.id).for_member(scope.by_member)

    def scope_within(self, scope: Scope, context_id: str) -> Scope:
        """The scope of `scope`'s own context or of a descendant. Any other is NOT_FOUND."""
        found = self.scope(scope.project, context_id)
        if found.above(scope.context.id) is None:
            raise no_such_context(context_id)
        return found.for_member(scope.by_member)

    def revision(self, project: str, owner: str, revision: str) -> Revision:
        stored = self._store.get(revision_key(project, owner, revision), Revision)
        if stored is None:
            raise ItxError("NOT_FOUND", "The capability's context has been deleted.")
        found = stored.value
        if owner == project or "guarded" in found.definition.model_fields_set:
            return found
        context = self.scope(project, owner).context
        return found.replace(definition=context.read_forward(found.definition))

    def child(self, parent: Scope, context_id: str) -> Context:
        """A new context below `parent`, which `creation` then stores."""
        if len(parent.chain) >= _MAX_ANCESTORS:
            raise ItxError("LIMIT_EXCEEDED", f"Contexts nest at most {_MAX_ANCESTORS} deep.")
        ancestors = [context.id for context in parent.chain]
        return Context(id=context_id, project=parent.project, ancestors=ancestors)

    def creation(self, context: Context) -> list[Action]:
        return [put(context.key, context, when=Expect.ABSENT), Put(_link_key(context), "{}")]

    def create(self, context: Context, *actions: Action) -> None:
        """Store a fork. An agent's context is stored with its thread, by `creation`."""
        Quota(self._streams.backend, _link_key(context).partition).admit(
            {"rows": 1},
            lambda: {"rows": self._count_forks(context)},
            lambda total: self._streams.backend.limits.check_count(
                "This context", total["rows"], "forks", "max_forks", "Delete one first."
            ),
        )
        self._store.write(*self.creation(context), *actions)

    def children(self, context: Context, after: str | None = None) -> Iterator[Context]:
        """The children in the order of their ids, loaded a batch at a time."""
        links = self._store.table.query(context.partition("children"), after=after)
        while ids := [link.key.sort for link in islice(links, _CHILDREN_A_READ)]:
            yield from self._load(context.project, ids).values()

    def update(self, context: Context, change: Callable[[Context], Context], *also: Action) -> None:
        """Raises ConditionFailed if a condition among `also` fails."""
        for _ in retry_on_conflict(f"the context {context.id}"):
            stored, current = self._current(context)
            changed = change(current)
            try:
                if changed != current:
                    self._store.write(put(context.key, changed, when=unchanged(stored)), *also)
                return
            except ConditionFailed as failure:
                if any(action.key in failure.keys for action in also):
                    raise

    def merging(self, scope: Scope, merge: Callable[[Scope], T]) -> T:
        """Run `merge` again on a fresh scope each time its `define` or `write_for` loses a race."""
        races = retry_on_conflict("the capability")
        while True:
            if next(races):
                scope = self.refreshed(scope)
            with suppress(_DefinitionChanged):
                return merge(scope)

    def define(
        self,
        scope: Scope,
        definition: Definition,
        spec: Json,
        actor: Actor,
        actions: Sequence[Action] = (),
        *,
        by_script: bool = False,
        condition: Conditional | None = None,
    ) -> Definition:
        """Define or redefine a name in the scope's own context.

        A script replaces the whole definition. Any other caller keeps parts of the one in `scope`,
        so its write is conditional on that one, and it must call this within `merging`.
        """
        self.check_definition(definition)
        name, context = definition.name, scope.context
        if definition.private and not scope.is_project:
            raise ItxError(
                "BAD_REQUEST",
                "Only the project's own capabilities can be private. One that is defined in an "
                "agent or a fork already reaches nothing outside it.",
            )
        for above in scope.chain[1:]:
            _check_unmanaged(above, name)
        head = self._streams.head(context.stream)
        self._streams.backend.limits.check_count(
            "This context",
            head.value.offset + 1 if head else 1,
            "changes to its capabilities",
            "max_revisions",
            "Use another context.",
        )
        definition = definition.revised(spec)
        revision = Revision(owner=context.id, definition=definition, spec=spec)

        def change(current: Context) -> Context:
            if condition:
                condition.check_against("capability", name, current.definitions.get(name))
            if not by_script and current.definitions.get(name) != context.definitions.get(name):
                raise _DefinitionChanged
            if not definition.managed:
                _check_unmanaged(current, name)
            if by_script and not definition.private:
                _check_not_private(current, name)
            if name not in current.definitions and len(current.definitions) >= MAX_DEFINITIONS:
                raise ItxError(
                    "LIMIT_EXCEEDED",
                    f"A context holds at most {MAX_DEFINITIONS} capabilities. Revoke one first.",
                )
            revoked = [each for each in current.revoked if each != name]
            definitions = {**current.definitions, name: definition}
            return current.replace(definitions=definitions, revoked=revoked)

        body = put(revision_key(scope.project, context.id, definition.revision), revision)
        event = CapabilityDefined(
            **definition.model_dump(exclude={"managed", "private", "guarded", "by_member"}),
            actor=actor,
        )
        self._record(context, change, event, [body, *actions])
        return definition

    def write_for(self, scope: Scope, name: str, actions: Sequence[Action]) -> None:
        """Write rows that belong to a definition in `scope`, and not once it has been changed.

        It must be called within `merging`.
        """
        context = scope.context
        stored, current = self._current(context)
        if current.definitions.get(name) != context.definitions.get(name):
            raise _DefinitionChanged
        try:
            self._store.write(Check(context.key, unchanged(stored)), *actions)
        except ConditionFailed as failure:
            if failure.keys != {context.key}:
                raise
            raise _DefinitionChanged from None

    def revoke(
        self,
        scope: Scope,
        name: str,
        actor: Actor,
        actions: Sequence[Action] = (),
        *,
        managed: bool = False,
        by_script: bool = False,
    ) -> None:
        """Remove a name from the scope's own context, which uncovers any that it shadowed."""

        def change(current: Context) -> Context:
            found = current.definitions.get(name)
            if found is None or found.kind == BUILTIN:
                raise ItxError(
                    "NOT_FOUND",
                    f"This context has not defined {name[:100]}, and can revoke only its own "
                    "definitions. ctx.describe() shows each capability's owner.",
                )
            if not managed:
                _check_unmanaged(current, name)
            if by_script:
                _check_not_private(current, name)
            definitions = {key: each for key, each in current.definitions.items() if key != name}
            return current.replace(definitions=definitions, revoked=[*current.revoked[-99:], name])

        self._record(scope.context, change, CapabilityRevoked(name=name, actor=actor), actions)

    def check_definition(self, definition: Definition) -> None:
        name = definition.name
        if not _NAME.fullmatch(name):
            raise ItxError(
                "BAD_REQUEST",
                f"{name[:100]!r} cannot name a capability. A name is a letter followed by up to "
                "63 letters, digits and underscores.",
            )
        # Guarded code must not put its own answers in the place of a built-in capability's.
        is_shadow = definition.guarded and name in self.catalogue.builtins
        if name in _RESERVED or self.catalogue.reserves(name) or is_shadow:
            raise ItxError("BAD_REQUEST", f"The name {name} is reserved. Choose another.")
        if len(definition.instructions) > _MAX_INSTRUCTIONS_CHARS:
            raise ItxError(
                "TOO_LARGE",
                f"Instructions go into every prompt, so the limit is {_MAX_INSTRUCTIONS_CHARS:,} "
                "characters.",
            )

    def delete(self, context: Context) -> None:
        """Remove a context, its descendants and all their data. A crashed run can be repeated."""
        for child in list(self.children(context)):
            self.delete(child)
        for capability in self.catalogue.builtins.values():
            capability.forget(context)
        if head := self._streams.head(context.stream):
            self._streams.erase(context.stream, head)
        self._store.purge(context.partition("revisions"))
        Quota(self._streams.backend, context.partition("children")).forget()
        if context.agent:
            self._store.purge(guard_partition(context.project, context.agent))
        self._store.write(Delete(context.key), Delete(_link_key(context)))
        self._store.purge(context.key.partition)

    def _count_forks(self, sibling: Context) -> int:
        parent = Context(id=sibling.ancestors[0], project=sibling.project)
        return sum(child.agent is None for child in self.children(parent))

    def _record(
        self,
        context: Context,
        change: Callable[[Context], Context],
        event: Payload,
        actions: Sequence[Action],
    ) -> None:
        for _ in retry_on_conflict(f"the context {context.id}"):
            stored, current = self._current(context)
            write = put(context.key, change(current), when=unchanged(stored))
            try:
                self._streams.append(context.stream, [event.draft()], [write, *actions])
                return
            except ConditionFailed as failure:
                if failure.keys != {context.key}:
                    raise

    def _current(self, context: Context) -> tuple[Stored[Context] | None, Context]:
        stored = self._store.get(context.key, Context)
        if stored is None and context.ancestors:
            raise ItxError("NOT_FOUND", f"The context {context.id} has been deleted.")
        return stored, stored.value if stored else Context(id=context.id, project=context.project)

    def _load(self, project: str, ids: list[str]) -> dict[str, Context]:
        keys = [context_key(project, each) for each in dict.fromkeys(ids)]
        return {row.value.id: row.value for row in self._store.get_many(keys, Context)}


def is_capability_name(name: str) -> bool:
    return bool(_NAME.fullmatch(name)) and name not in _RESERVED


def no_such_context(context_id: str) -> ItxError:
    """A forbidden context gets this error too, so that a caller cannot tell that it exists."""
    return ItxError("NOT_FOUND", f"There is no context {context_id[:_MAX_ID_CHARS]}.")


def _check_unmanaged(context: Context, name: str) -> None:
    if name in context.definitions and context.definitions[name].managed:
        raise ItxError(
            "FORBIDDEN", f"{name} was set up by `itx apply`. Change its file and apply it again."
        )


def _check_not_private(context: Context, name: str) -> None:
    if name in context.definitions and context.definitions[name].private:
        raise ItxError(
            "FORBIDDEN",
            f"{name} is private, so a script can neither revoke it nor define it without "
            "`private: true`. An operator can, with `itx caps`.",
        )


def revision_key(project: str, owner: str, revision: str) -> Key:
    return Key(f"revisions#{project}#{owner}", revision)


def _link_key(context: Context) -> Key:
    return Key(f"children#{context.project}#{context.ancestors[0]}", context.id)
