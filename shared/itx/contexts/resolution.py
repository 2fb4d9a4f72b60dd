"""Which capability a name means in a context: the nearest definition, else the built-in one."""

from dataclasses import dataclass
from functools import cache

from itx.contexts.capability import Capability
from itx.contexts.contexts import BUILTIN, Definition, Revision
from itx.contexts.registry import Registry
from itx.contexts.scope import Scope
from itx.platform.errors import ItxError


@dataclass(frozen=True)
class Binding:
    definition: Definition
    owner: str


def find(
    registry: Registry, scope: Scope, name: str, lexical: Scope | None = None
) -> Binding | None:
    """Look a name up. `lexical` is the owner's scope while a definition's script runs.

    Such a script sees what its author saw, so that a caller cannot slip in a definition of its
    own, but built-in capabilities still act for the calling context and its agent.
    """
    lexical = lexical or scope
    root = lexical.chain[-1]
    # A managed definition wins even over one that a child made before it was applied.
    is_managed = name in root.definitions and root.definitions[name].managed
    for context in [root] if is_managed else lexical.chain:
        definition = context.definitions.get(name)
        if definition and definition.kind != BUILTIN:
            # A member can look at the project's context, though no script of theirs runs there.
            must_be_named = lexical.agent or (scope.by_member and scope.agent is None)
            if definition.private and must_be_named and not lexical.names(name):
                return None
            return Binding(definition, context.id) if lexical.admits(name, context.id) else None
    builtin = registry.catalogue.builtins.get(name)
    if builtin is None or not (builtin.survives_narrowing or lexical.admits(name)):
        return None
    if not builtin.offered(scope):
        return None
    seeded = next((context.id for context in scope.chain if name in context.definitions), None)
    if builtin.placement == "agent" and seeded is None:
        return None
    return Binding(_builtin(name), seeded or scope.project)


@cache
def _builtin(name: str) -> Definition:
    return Definition(name=name, kind=BUILTIN)


def require(registry: Registry, scope: Scope, name: str, lexical: Scope | None = None) -> Binding:
    if found := find(registry, scope, name, lexical):
        return found
    names = ", ".join(each.definition.name for each in visible(registry, scope, lexical))
    builtin = registry.catalogue.builtins.get(name)
    if any(name in context.revoked for context in (lexical or scope).chain):
        why = f"The capability {name} has been revoked. ctx.caps.define can define it again."
    elif builtin and builtin.placement == "agent" and scope.agent is None:
        why = f"Only an agent has ctx.{name}. Run the script in an agent's context."
    elif builtin:
        why = f"This context has not been given ctx.{name}. An operator can allow it."
    else:
        why = f"There is no capability named {name[:100]}."
    raise ItxError("NOT_FOUND", f"{why} This context has: {names}.")


def visible(registry: Registry, scope: Scope, lexical: Scope | None = None) -> list[Binding]:
    defined = (name for context in (lexical or scope).chain for name in context.definitions)
    names = sorted({*registry.catalogue.builtins, *defined})
    found = (binding for name in names if (binding := find(registry, scope, name, lexical)))
    admits = (lexical or scope).admits
    return [it for it in found if it.definition.kind != BUILTIN or admits(it.definition.name)]


def is_shipped(registry: Registry, scope: Scope, name: str) -> bool:
    """Whether a context has the built-in of this name, and no plugin or definition in its place."""
    binding = find(registry, scope, name) if name in registry.catalogue.shipped else None
    return binding is not None and binding.definition.kind == BUILTIN


def instructions_of(registry: Registry, scope: Scope, binding: Binding) -> str:
    definition = binding.definition
    if definition.kind == BUILTIN:
        return registry.catalogue.builtins[definition.name].instructions(scope)
    return definition.instructions


def open_binding(
    registry: Registry, scope: Scope, binding: Binding
) -> tuple[Capability, Revision | None]:
    """The capability behind a binding, with its revision unless it is built in."""
    definition = binding.definition
    if definition.kind == BUILTIN:
        return registry.catalogue.builtins[definition.name], None
    revision = registry.revision(scope.project, binding.owner, definition.revision)
    return open_revision(registry, revision), revision


def open_revision(registry: Registry, revision: Revision) -> Capability:
    name, kind = revision.definition.name, revision.definition.kind
    if kind not in registry.catalogue.kinds:
        raise ItxError("OFFLINE", f"{name} is of kind {kind}, which this release cannot run.")
    return registry.catalogue.kinds[kind].open(revision)
