"""What a context offers: its capabilities, their declarations, and a search over their calls."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from itx.api.caller import Caller
from itx.api.contexts import InContext
from itx.api.definitions import Define, Definitions
from itx.api.exposure import Links
from itx.api.paging import MAX_PAGE, Limit, Paged, page
from itx.api.procedure import procedure
from itx.contexts import resolution
from itx.contexts.capability import Declaration, Searchable, declare
from itx.contexts.contexts import BUILTIN
from itx.contexts.ranking import best_matches
from itx.contexts.registry import Registry
from itx.contexts.resolution import Binding
from itx.contexts.scope import Scope
from itx.platform.errors import ItxError
from itx.platform.records import Record
from itx.platform.taint import Taint
from itx.platform.typescript import call_expression

_MATCHES = 10

TakeIn = Callable[[Taint | None], None]


class CapabilityInfo(Record):
    name: str
    kind: str
    owner: str
    instructions: str


class Description(Record):
    context: str
    project: str
    caps: list[CapabilityInfo]


class CapabilityDescription(Description, CapabilityInfo):
    """`caps` holds only the capability that was asked for."""

    declarations: str


class Match(Record):
    call: str
    path: list[str]
    summary: str
    signature: str


def describe(registry: Registry, scope: Scope, name: str | None, take_in: TakeIn) -> Description:
    where = {"context": scope.context.id, "project": scope.project}
    if name is None:
        bindings = resolution.visible(registry, scope)
        for binding in bindings:
            take_in(binding.definition.taint)
        return Description(**where, caps=[_info(registry, scope, each) for each in bindings])
    path = name.removeprefix("ctx.").split(".")
    binding = resolution.require(registry, scope, path[0])
    take_in(_taint_of_declarations(registry, scope, binding))
    capability, _ = resolution.open_binding(registry, scope, binding)
    info = _info(registry, scope, binding)
    declarations = declare(capability.declarations_under(scope, path))
    return CapabilityDescription(**where, **dict(info), caps=[info], declarations=declarations)


def search(registry: Registry, scope: Scope, words: str, take_in: TakeIn) -> list[Match]:
    failures: dict[str, str] = {}

    def searchable(binding: Binding) -> Searchable | None:
        try:
            return resolution.open_binding(registry, scope, binding)[0].searchable(scope)
        except ItxError as error:  # A server that is down must not hide the rest.
            failures[binding.definition.name] = error.message
            return None

    bindings = {each.definition.name: each for each in resolution.visible(registry, scope)}
    defined = [each for each in bindings.values() if each.definition.kind != BUILTIN]
    with ThreadPoolExecutor(8) as threads:
        # Only a defined capability may wait for a server. This thread searches the last of them.
        waiting = {each.definition.name: threads.submit(searchable, each) for each in defined[:-1]}
        ready = {name: searchable(it) for name, it in bindings.items() if name not in waiting}
    ready |= {name: each.result() for name, each in waiting.items()}
    found = [each for name in bindings if (each := ready[name])]
    places = best_matches([each.words for each in found], words, _MATCHES)
    best = [found[number].declaration(place) for number, place in places] + [
        Declaration(path=[name], summary=f"Its calls could not be searched. {why}", signature="")
        for name, why in sorted(failures.items())
    ]
    for name in {each.path[0] for each in best} & bindings.keys():
        take_in(_taint_of_declarations(registry, scope, bindings[name]))
    return [Match(call=call_expression(each.path), **dict(each)) for each in best]


def _taint_of_declarations(registry: Registry, scope: Scope, binding: Binding) -> Taint | None:
    definition = binding.definition
    kind = registry.catalogue.kinds.get(definition.kind)
    if kind and kind.declared_outside and not scope.trusts(definition.name):
        return definition.taint or Taint(kind="description", source=definition.name)
    return definition.taint


def _info(registry: Registry, scope: Scope, binding: Binding) -> CapabilityInfo:
    return CapabilityInfo(
        name=binding.definition.name,
        kind=binding.definition.kind,
        owner=binding.owner,
        instructions=resolution.instructions_of(registry, scope, binding),
    )


class ListCapabilities(InContext, Paged):
    limit: Limit = MAX_PAGE


class ListedCapability(CapabilityInfo):
    managed: bool
    private: bool
    revision: str | None
    url: str | None
    definition: Define | None
    """`caps.define` was given this. An agent's token sees it only for its own definitions."""


class CapabilityPage(Record):
    context: str
    project: str
    caps: list[ListedCapability]
    next: str | None


class OneCapability(InContext):
    name: str


class CapabilityDetail(CapabilityDescription, ListedCapability):
    pass


class Search(InContext):
    words: str


class Matches(Record):
    matches: list[Match]


@dataclass(frozen=True)
class DescribingProcedures:
    registry: Registry
    definitions: Definitions
    links: Links

    @procedure(
        "caps.list", "GET /caps", role="viewer", access="agent", capability="describe", scripts=True
    )
    def list_capabilities(self, caller: Caller, args: ListCapabilities) -> CapabilityPage:
        """The capabilities of a context, each with its owner and its instructions."""
        scope = args.scope(caller)
        listed = (
            (each.definition.name, self._listed(caller, scope, each))
            for each in resolution.visible(self.registry, scope)
            if each.definition.name > (args.after or "")
        )
        caps, following = page(listed, args.limit)
        return CapabilityPage(
            context=scope.context.id, project=scope.project, caps=caps, next=following
        )

    @procedure("caps.get", "GET /caps/{name}", role="viewer", access="agent", capability="describe")
    def get_capability(self, caller: Caller, args: OneCapability) -> CapabilityDetail:
        """One capability, with its TypeScript declarations and its definition."""
        registry, scope = self.registry, args.scope(caller)
        described = describe(registry, scope, args.name, caller.take_in)
        binding = resolution.require(registry, scope, described.caps[0].name)
        return CapabilityDetail(**{**dict(described), **dict(self._listed(caller, scope, binding))})

    @procedure("caps.search", "GET /search", role="viewer", access="agent", capability="describe")
    def search_capabilities(self, caller: Caller, args: Search) -> Matches:
        """The calls that best match some words, across all of a context's capabilities."""
        return Matches(
            matches=search(self.registry, args.scope(caller), args.words, caller.take_in)
        )

    def _listed(self, caller: Caller, scope: Scope, binding: Binding) -> ListedCapability:
        definition = binding.definition
        caller.take_in(definition.taint)
        owner, given, url = scope.above(binding.owner), None, None
        if definition.revision and owner and caller.principal:
            may_read = caller.is_operator or (
                owner.agent and caller.own_agent in (None, owner.agent)
            )
            if may_read and caller.principal.capabilities is None:
                revision = self.registry.revision(scope.project, binding.owner, definition.revision)
                given = self.definitions.as_given(revision)
            if given and given.http:
                url = self.links.url(owner.context, definition.name)
        return ListedCapability(
            **dict(_info(self.registry, scope, binding)),
            managed=definition.managed,
            private=definition.private,
            revision=definition.revision or None,
            url=url,
            definition=given,
        )
