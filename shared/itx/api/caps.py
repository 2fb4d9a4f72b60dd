"""Defining, revoking and sharing capabilities."""

from dataclasses import dataclass
from typing import Self

from pydantic import Field, model_validator

from itx.access.secrets import Requester
from itx.api.caller import Caller
from itx.api.contexts import InContext
from itx.api.definitions import Checked, Define, Defined, Definitions, McpServer, OpenApi
from itx.api.exposure import Share, SharedLink
from itx.api.polling import poll
from itx.api.procedure import Done, procedure
from itx.contexts.capability import Gathered, Gatherer
from itx.contexts.registry import Registry
from itx.contexts.scope import Scope
from itx.executions.cancelling import Canceller
from itx.executions.events import ExecutionRequested
from itx.executions.executions import Executions
from itx.platform.backend import Backend
from itx.platform.errors import ErrorCode, ItxError
from itx.platform.expectations import Conditional
from itx.platform.ids import new_id
from itx.platform.jsontext import Json, dump_json
from itx.platform.rider import preparing

_CHECK_SECONDS = 25

_Prepared = dict[str, Gathered]
"""What one request has gathered, by spec. After a lost race it need not check or fetch again."""


class PutCapability(Define, InContext):
    managed: bool = Field(False, description="No script may change, revoke or shadow it.")


class UpdateCapability(PutCapability):
    @model_validator(mode="before")
    @classmethod
    def _null_clears(cls, given: Json) -> Json:
        """A null clears a field. `Arguments` would treat it as left out, and so keep its value."""
        if not isinstance(given, dict):
            return given
        empty = {"http": False, "private": False, "instructions": ""}
        return {name: empty.get(name) if value is None else value for name, value in given.items()}

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        """This is checked in `_completed`, since all may be left out to keep what is there."""
        return self


class ChangeCapability(Conditional, UpdateCapability):
    """`expected` may hold the `revision`, `instructions`, `private` and `managed` of the list."""


class RevokeCapability(InContext):
    name: str
    managed: bool = Field(False, description="Revoke it even if it is managed.")


class ShareCapability(Share, InContext):
    pass


@dataclass(frozen=True)
class CapabilityProcedures:
    backend: Backend
    registry: Registry
    definitions: Definitions
    executions: Executions
    canceller: Canceller

    @procedure("caps.check", "POST /caps/{name}/check", keyed=True)
    def check(self, caller: Caller, args: PutCapability) -> Checked:
        """Validate a definition as `caps.define` would, and define nothing."""
        return self._prepared(caller, args)[0]

    @procedure("caps.define", "PUT /caps/{name}", audit="name")
    def define(self, caller: Caller, args: PutCapability) -> Defined:
        """Define or replace a capability, from source, an MCP server or an OpenAPI document. A
        private one stays so unless `private` is false.
        """
        prepared: _Prepared = {}
        return self.registry.merging(
            args.scope(caller), lambda scope: self._define(caller, scope, args, prepared)
        )

    def _define(
        self,
        caller: Caller,
        scope: Scope,
        args: PutCapability,
        prepared: _Prepared,
        condition: Conditional | None = None,
    ) -> Defined:
        existing = scope.context.definitions.get(args.name)
        if existing and "private" not in args.model_fields_set:
            args = args.replace(private=existing.private)
        if (spec := dump_json(args.spec([]))) not in prepared:
            _, prepared[spec] = self._prepared(caller, args)
        gathered = prepared[spec]
        self.definitions.store(
            scope, args, gathered, caller, managed=args.managed, condition=condition
        )
        return self.definitions.as_defined(scope, args, gathered, caller, managed=args.managed)

    @procedure("caps.checkUpdate", "POST /caps/{name}/check-update", keyed=True)
    def check_update(self, caller: Caller, args: UpdateCapability) -> Checked:
        """Validate a change as `caps.update` would, and change nothing."""
        return self.check(caller, self._completed(args.scope(caller), args))

    @procedure("caps.update", "PATCH /caps/{name}", audit="name")
    def update(self, caller: Caller, given: ChangeCapability) -> Defined:
        """Change some of a capability's fields, defining it if need be."""
        args = given.only(UpdateCapability)
        prepared: _Prepared = {}

        def merge(scope: Scope) -> Defined:
            # The write checks this too. Checking now refuses a stale change before a sandbox runs.
            given.check_against("capability", args.name, scope.context.definitions.get(args.name))
            return self._define(caller, scope, self._completed(scope, args), prepared, given)

        return self.registry.merging(given.scope(caller), merge)

    @procedure("caps.revoke", "DELETE /caps/{name}", audit="name")
    def revoke(self, caller: Caller, args: RevokeCapability) -> Done:
        """Revoke one of a context's own definitions."""
        self.definitions.remove(args.scope(caller), args.name, caller.actor, managed=args.managed)
        return Done()

    @procedure("caps.shareUrl", "POST /caps/{name}/share", audit="name")
    def share(self, caller: Caller, args: ShareCapability) -> SharedLink:
        """A link with which anyone can reach an exposed capability until it expires."""
        return self.definitions.share(args.scope(caller).context, args)

    def _prepared(self, caller: Caller, args: PutCapability) -> tuple[Checked, Gathered]:
        self.definitions.check(args)
        if self.definitions.kind_of(args).needs_sandbox:
            checked = self._check_in_runner(caller, args)
        else:
            checked = self.definitions.find_declarations(args)
        scope = args.scope(caller)
        requester = Requester(
            scope.project, scope.root_agent, args.name if scope.is_project else None
        )
        gatherer = Gatherer(scope.context, requester, is_operator=not caller.guarded)
        return checked, self.definitions.gather(args, checked, gatherer)

    def _completed(self, scope: Scope, args: UpdateCapability) -> PutCapability:
        """Fill in what a request leaves out from the context's present definition of that name."""
        if existing := scope.context.definitions.get(args.name):
            revision = self.registry.revision(scope.project, scope.context.id, existing.revision)
            old = self.definitions.as_given(revision)
            if old and args.mcp and not (old.mcp and old.mcp.url == args.mcp.url):
                # One server's headers must never be sent to another.
                old = Define(
                    name=args.name, instructions=old.instructions, mcp=McpServer(url=args.mcp.url)
                )
            if old and old.mcp and args.source is not None:
                old = old.replace(mcp=None)
            if old and args.source is not None:
                old = old.replace(openapi=None)
            if old and args.openapi:
                kept = old.openapi and args.openapi.after(old.openapi)
                old = Define(
                    name=args.name, instructions=old.instructions, openapi=kept or OpenApi()
                )
            flags = {"managed": existing.managed, "private": existing.private}
            omitted = {name: flags[name] for name in flags.keys() - args.model_fields_set}
            args = args.keeping(old).replace(**omitted)
        Define.parse(args.model_dump(include=set(Define.model_fields)))
        return args

    @preparing()
    def _check_in_runner(self, caller: Caller, args: Define) -> Checked:
        """Only the runner runs code, so it is sent a script that makes the check."""
        project, execution_id = caller.project, new_id("exe")
        request = ExecutionRequested(
            execution_id=execution_id,
            code="(ctx, definition) => ctx.caps.check(definition)",
            vars=args.model_dump(include=set(Define.model_fields)),
            actor=caller.actor,
            person=caller.person,
            enqueued=True,
        )
        self.executions.request(self.registry.scope(project), request, new_id("cause"))
        execution = poll(
            self.backend,
            _CHECK_SECONDS,
            lambda: caller.execution(execution_id),
            lambda found: found.status == "completed",
        )
        done = self.executions.completion(execution)
        if done is None:
            self.canceller.cancel(project, execution_id, caller.actor)
            raise ItxError(
                "TIMEOUT",
                f"No runner checked the source within {_CHECK_SECONDS} s, so nothing was defined. "
                "Try again.",
            )
        if error := done.error:
            code: ErrorCode = "BAD_REQUEST" if error.code == "BAD_REQUEST" else "INTERNAL"
            raise ItxError(code, error.message, error.details)
        return Checked.model_validate(done.result)
