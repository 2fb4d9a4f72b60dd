"""Giving an agent its context, and keeping its notes equal to what the registry says."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from itx.access.secrets import stamp_key
from itx.agents.events import AgentSeeded, CapabilityNoted
from itx.agents.home import Home
from itx.agents.settings import AgentSettings, ProjectSettings, settings_key
from itx.agents.state import AgentState
from itx.agents.thread import Thread
from itx.contexts import resolution
from itx.contexts.contexts import BUILTIN, Context, Definition, Grants
from itx.contexts.registry import Registry
from itx.contexts.scope import Scope
from itx.executions.pausing import Pause, pause_key
from itx.platform.ids import new_id
from itx.platform.store import Store, unchanged
from itx.platform.table import Action, Check, ConditionFailed, Key, Row
from itx.streams.announcements import Listeners, listeners_key
from itx.streams.events import Draft
from itx.streams.streams import WriteConflict

Commit = Callable[[Sequence[Draft], Sequence[Action]], object]

_NOTES_PER_WRITE = 30
"""Each note takes two of a transaction's 100 actions."""


@dataclass(frozen=True)
class Ready:
    """What a model request or an execution is made with."""

    scope: Scope
    settings: AgentSettings
    project: ProjectSettings
    settings_tag: str | None
    """The tag of the row that `project` was read from."""
    secrets_stamp: str | None
    secret_senders: frozenset[str]
    """The names of the built-in capabilities through which a script can send a secret."""
    pause: Pause
    listeners: Listeners
    channel: str | None
    preset: str | None
    """This and `channel` are those of the agent at the top of its family."""
    home: Home
    rows: Mapping[Key, Row | None]
    """The further rows that were asked for."""


def make_ready(
    store: Store, registry: Registry, thread: Thread, commit: Commit, also: Sequence[Key] = ()
) -> Ready:
    """Seed the agent if need be, apply its settings to its context, and reconcile its notes.

    Each step is a conditional write, so of any number of racers one does it and the rest raise
    WriteConflict; and after a crash the next caller does only what is left.
    """
    state, builtins = thread.state, registry.catalogue.builtins.values()
    also = [*also, *(key for each in builtins for key in each.note_keys(thread.project))]
    # Until the agent has a context, this is the scope of the one that its own will hang below.
    scope, (stored, stamp, pause, listeners, *rows) = registry.scope_with(
        thread.project,
        state.context_id or state.created.parent_context,
        [
            *(key(thread.project) for key in (settings_key, stamp_key, pause_key, listeners_key)),
            *also,
        ],
    )
    further = dict(zip(also, rows, strict=True))
    project = store.decode(stored, ProjectSettings).value if stored else ProjectSettings()
    # A sub-agent's authority is read from the contexts above it, whose agents may be idle.
    above = {name: thread.other(name) for name in scope.lineage if name != thread.name}
    scope = _with_settings(registry, project, scope, above)
    settings = thread.settings(project, above.get(state.created.root or ""))
    version = registry.catalogue.seed_version

    seeded = partial(_seeded, registry, settings)
    if state.context_id is None:
        context = seeded(registry.child(scope, new_id("ctx")))
        context = context.replace(agent=thread.name, name_taint=thread.head.taint)
        commit(
            [AgentSeeded(context_id=context.id, version=version).draft()],
            registry.creation(context),
        )
        scope = Scope((context, *scope.chain))
    elif seeded(scope.context) != scope.context:
        _update_unless_stale(registry, scope.context, seeded, thread)
        scope = registry.scope(thread.project, state.context_id)
    while notes := _changed_notes(registry, scope, thread.state, further):
        commit(notes[:_NOTES_PER_WRITE], [])
    if thread.state.seed_version < version:
        commit([AgentSeeded(context_id=scope.context.id, version=version).draft()], [])
    root = above.get(state.created.root or "", thread)
    senders = frozenset(each.name for each in builtins if each.sends_secrets)
    return Ready(
        scope,
        settings,
        project,
        stored.tag if stored else None,
        stamp.tag if stamp else None,
        senders,
        Pause.in_row(store, pause),
        Listeners.in_row(store, listeners),
        root.state.route.channel if root.state.route else None,
        project.closest_preset(root.name, root.state.created.preset),
        Home.of(root, project),
        further,
    )


def _update_unless_stale(
    registry: Registry, context: Context, change: Callable[[Context], Context], thread: Thread
) -> None:
    """Settings from an old reading of the thread must not undo what newer ones took away."""
    as_read = Check(thread.cursor.stream.head_key, unchanged(thread.cursor.stored))
    try:
        registry.update(context, change, as_read)
    except ConditionFailed:
        raise WriteConflict from None


def apply_settings(
    store: Store, registry: Registry, scope: Scope, thread_of: Callable[[str, str], Thread]
) -> Scope:
    """The scope under its agents' present settings. Nothing is written to their streams."""
    if scope.agent is None:
        return scope
    threads = {name: thread_of(scope.project, name) for name in scope.lineage}
    return _with_settings(registry, ProjectSettings.read(store, scope.project), scope, threads)


def _with_settings(
    registry: Registry, project: ProjectSettings, scope: Scope, threads: Mapping[str, Thread]
) -> Scope:
    """Bring the contexts of some of the scope's agents in line with their settings."""
    root, is_changed = threads.get(scope.root_agent or ""), False
    for context in scope.chain:
        thread = threads.get(context.agent or "")
        # A deleted agent has no settings left, which must not be taken for having no limits.
        if thread and thread.state.context_id == context.id:
            seeded = partial(_seeded, registry, thread.settings(project, root))
            if seeded(context) != context:
                registry.update(context, seeded)
                is_changed = True
    return registry.refreshed(scope) if is_changed else scope


def unstored_scope(registry: Registry, project: str, name: str, settings: AgentSettings) -> Scope:
    """The scope that a new agent of this name would be given."""
    root = registry.scope(project)
    context = registry.child(root, new_id("ctx")).replace(agent=name)
    return Scope((_seeded(registry, settings, context), *root.chain))


def _seeded(registry: Registry, settings: AgentSettings, context: Context) -> Context:
    only = settings.capabilities
    return context.replace(
        definitions={**_seeds(registry), **context.definitions},
        only=None if only is None else sorted({*only, "chat"}),
        grants=settings.grants or Grants(),
        guard=settings.guard is not False,
        trusted=settings.trusted or [],
    )


def _seeds(registry: Registry) -> dict[str, Definition]:
    builtins = registry.catalogue.builtins.values()
    seeded = (each.name for each in builtins if each.placement != "every")
    return {name: Definition(name=name, kind=BUILTIN) for name in seeded}


def _changed_notes(
    registry: Registry, scope: Scope, state: AgentState, rows: Mapping[Key, Row | None]
) -> list[Draft]:
    bindings = {each.definition.name: each for each in resolution.visible(registry, scope)}
    drafts = []
    for name in {**state.notes, **bindings}:
        note, binding = state.notes.get(name), bindings.get(name)
        instructions = _note(registry, scope, binding.definition, rows) if binding else None
        if note is None or note.instructions != instructions:
            # The key has a counter and not a hash, so that a change back to an old text counts.
            key = f"note:{name}:{note.revision + 1 if note else 1}"
            draft = CapabilityNoted(name=name, instructions=instructions).draft(key)
            drafts.append(replace(draft, taint=binding.definition.taint if binding else None))
    return drafts


def _note(
    registry: Registry, scope: Scope, definition: Definition, rows: Mapping[Key, Row | None]
) -> str:
    if definition.kind == BUILTIN:
        return registry.catalogue.builtins[definition.name].note(scope, rows)
    return definition.instructions
