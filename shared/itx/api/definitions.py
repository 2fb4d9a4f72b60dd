"""What a person or a script sends to define a capability, and what is stored for it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from itx.api.caller import Caller
from itx.api.exposure import Links, Share, SharedLink
from itx.contexts.arguments import Arguments
from itx.contexts.capability import Declaration, DefinitionKind, Gathered, Gatherer
from itx.contexts.contexts import Context, Definition, Revision
from itx.contexts.registry import Registry
from itx.contexts.scope import Scope
from itx.platform.actors import Actor
from itx.platform.decoding import without_bom
from itx.platform.errors import ItxError
from itx.platform.expectations import Conditional
from itx.platform.jsontext import Json
from itx.platform.records import Record
from itx.platform.table import Action

SOURCE, MCP, OPENAPI = "source", "mcp", "openapi"
"""The kinds that `Define` makes, each named after the field that it is made from."""

Mode = Literal["members", "path-call"]
Exposure = Literal["private", "public"]


class McpServer(Arguments):
    shorthand = "url"
    url: str = Field(max_length=2_000)
    headers: dict[str, str] = Field({}, description='Such as Bearer getSecret("KEY").')
    keep_session: bool = Field(False, description="One session for each script, not each call.")


class ApiAccess(Arguments):
    url: str | None = Field(None, max_length=2_000, description="Of the OpenAPI document.")
    base_url: str | None = Field(None, max_length=2_000, description="Where calls go.")
    headers: dict[str, str] = Field({}, description='Such as Bearer getSecret("KEY").')
    auth: str | dict[str, str] = Field(
        {}, description="The key of a secret or a connection, or one for each security scheme."
    )


class OpenApi(ApiAccess):
    shorthand = "url"
    document: str | dict[str, Json] | None = Field(None, description="JSON or YAML, or its value.")
    digest: str | None = Field(
        None, pattern="^[0-9a-f]{24}$", description="Keep the stored document that this names."
    )

    def after(self, old: Self) -> Self:
        """What a change keeps of the old definition. Its headers never go to another server."""
        is_new = bool(self.url or self.document)
        same_source = not is_new or self.url == old.url
        base_url = self.base_url or old.base_url
        if base_url == old.base_url and (base_url or same_source):
            return old.replace(url=None, digest=None) if is_new else old
        return type(self)() if is_new else type(self)(url=old.url, digest=old.digest)


class ApiSpec(OpenApi):
    project: str = ""
    """The project, the definition's owner and `digest` together locate the stored document."""


class SourceSpec(Record):
    source: str
    invoke: Mode = "members"
    http: Exposure | None = None
    declarations: list[Declaration] = []
    """The source's functions are listed at definition, since only the runner can run a source."""


class Define(Arguments):
    name: str
    instructions: str = Field("", description="How to use it. Goes into every prompt.")
    source: str | None = Field(None, description="The text of (ctx) => object.")
    mcp: McpServer | None = None
    openapi: OpenApi | None = None
    invoke: Mode = Field("members", description="path-call: call({ path, args }) gets everything.")
    http: Exposure | None = Field(None, description="Serve its fetch(request) at a URL.")
    private: bool = Field(False, description="Only for agents whose presets name it.")

    @field_validator("http", mode="before")
    @classmethod
    def _any_spelling(cls, http: Json) -> Json:
        match http:
            case bool():
                return "private" if http else None
            case {"expose": False}:
                return None
            case dict() if http.keys() <= {"expose", "public", "access"}:
                return http.get("access", "public" if http.get("public") is True else "private")
        return http

    @field_validator("source")
    @classmethod
    def _without_bom(cls, source: str | None) -> str | None:
        return source and without_bom(source)

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if [self.source, self.mcp, self.openapi].count(None) != 2:
            raise ValueError(
                "Give either source, the text of (ctx) => object, or mcp: { url }, or "
                "openapi: { url }"
            )
        if self.source is None and (self.http or self.invoke != "members"):
            raise ValueError(f"http and invoke go with source, not with {self.definition.kind}")
        return self

    @property
    def definition(self) -> Definition:
        kind = MCP if self.mcp else OPENAPI if self.openapi else SOURCE
        return Definition(
            name=self.name, kind=kind, instructions=self.instructions, private=self.private
        )

    def spec(self, declarations: list[Declaration]) -> Json:
        if self.mcp:
            # The default is left out, so that an older definition keeps its revision.
            unset = set() if self.mcp.keep_session else {"keep_session"}
            return self.mcp.model_dump(mode="json", by_alias=True, exclude=unset)
        if self.openapi:
            return self.openapi.to_json()
        return SourceSpec(
            source=self.source or "", invoke=self.invoke, http=self.http, declarations=declarations
        ).to_json()


class Checked(Record):
    declarations: list[Declaration]


class Defined(Record):
    name: str
    kind: str
    owner: str
    revision: str
    url: str | None = None
    """Where it is served, if it is exposed over HTTP."""


@dataclass(frozen=True)
class Definitions:
    """Checks, stores and removes definitions. What differs by kind is asked of that kind."""

    registry: Registry
    links: Links

    def kind_of(self, args: Define) -> DefinitionKind:
        name, kinds = args.definition.kind, self.registry.catalogue.kinds
        if name not in kinds:
            raise ItxError("BAD_REQUEST", f"This server has no capabilities of the kind {name}.")
        return kinds[name]

    def check(self, args: Define) -> None:
        """Check everything that can be checked without a sandbox."""
        self.registry.check_definition(self._with_instructions(args))
        self.kind_of(args).check(args.spec([]))

    def find_declarations(self, args: Define) -> Checked:
        return Checked(declarations=self.kind_of(args).find_declarations(args.name, args.spec([])))

    def fetches(self, args: Define) -> str | None:
        return self.kind_of(args).fetches(args.spec([]))

    def gather(self, args: Define, checked: Checked, gatherer: Gatherer) -> Gathered:
        return self.kind_of(args).gather(args.spec(checked.declarations), gatherer)

    def store(
        self,
        scope: Scope,
        args: Define,
        gathered: Gathered,
        maker: Caller,
        actions: Sequence[Action] = (),
        *,
        managed: bool = False,
        condition: Conditional | None = None,
    ) -> None:
        definition = self._as_made(args, maker, managed)
        withdrawn = [] if args.http else [self.links.withdrawal(scope.context, args.name)]
        rows = [*gathered.rows, *withdrawn, *actions]
        actor, by_script = maker.call.actor if maker.call else maker.actor, maker.call is not None
        self.registry.define(
            scope, definition, gathered.spec, actor, rows, by_script=by_script, condition=condition
        )

    def remove(
        self,
        scope: Scope,
        name: str,
        actor: Actor,
        actions: Sequence[Action] = (),
        *,
        managed: bool = False,
        by_script: bool = False,
    ) -> None:
        deleted = [self.links.withdrawal(scope.context, name)]
        kinds = self.registry.catalogue.kinds.values()
        for kind in kinds:
            deleted += kind.deleted_on_revoke(scope, name)
        self.registry.revoke(
            scope, name, actor, [*deleted, *actions], managed=managed, by_script=by_script
        )
        for kind in kinds:
            kind.after_revoke(scope, name)

    def as_defined(
        self,
        scope: Scope,
        args: Define,
        gathered: Gathered,
        maker: Caller,
        *,
        managed: bool = False,
    ) -> Defined:
        definition = self._as_made(args, maker, managed)
        return Defined(
            name=args.name,
            kind=definition.kind,
            owner=scope.context.id,
            revision=definition.revised(gathered.spec).revision,
            url=self.links.url(scope.context, args.name) if args.http else None,
        )

    def as_given(self, revision: Revision) -> Define | None:
        """The `Define` that made a revision, or None if it was made in some other way."""
        definition = revision.definition
        if definition.kind == MCP:
            fields = {"mcp": revision.spec}
        elif definition.kind == OPENAPI:
            fields = {"openapi": OpenApi.model_validate(revision.spec, extra="ignore")}
        elif definition.kind == SOURCE:
            fields = SourceSpec.model_validate(revision.spec).model_dump(exclude={"declarations"})
        else:
            return None
        given = Define(name=definition.name, private=definition.private, **fields)
        is_default = definition.instructions == self._with_instructions(given).instructions
        return given if is_default else given.replace(instructions=definition.instructions)

    def exposure(self, context: Context, name: str) -> Exposure | None:
        """Only the context's own definition counts: a child does not serve what it inherits."""
        definition = context.definitions.get(name)
        if definition is None or definition.kind != SOURCE:
            return None
        found = self.registry.revision(context.project, context.id, definition.revision)
        return SourceSpec.model_validate(found.spec).http

    def share(self, context: Context, args: Share) -> SharedLink:
        if self.exposure(context, args.name) is None:
            raise ItxError(
                "NOT_FOUND",
                f"This context has not exposed {args.name[:100]}, and can share only its own "
                "definitions. Define it with http: true and a fetch(request) member.",
            )
        return self.links.share(context, args.name, args.ttl_seconds)

    def _as_made(self, args: Define, maker: Caller, managed: bool) -> Definition:
        definition = self._with_instructions(args)
        return definition.replace(
            managed=managed, guarded=maker.guarded, by_member=maker.by_member, taint=maker.taint
        )

    def _with_instructions(self, args: Define) -> Definition:
        if args.instructions.strip():
            return args.definition
        default = self.kind_of(args).default_instructions(args.name)
        return args.definition.replace(instructions=default)
