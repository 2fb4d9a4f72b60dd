"""`ctx.NAME.operationId(args)`: planning a call of an API's operation."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

from itx.access.egress import Egress, EgressRequest
from itx.access.fields import FieldPlan, plan_fields, slots_in_url
from itx.access.secrets import Requester
from itx.access.urls import parse_url
from itx.api.definitions import OpenApi
from itx.contexts.addresses import addresses_in
from itx.contexts.calls import Call, Effect, HttpTarget, Plan
from itx.contexts.capability import (
    ANY_MEMBER,
    Declaration,
    DefinedCapability,
    Holdable,
    Searchable,
)
from itx.contexts.contexts import Revision
from itx.contexts.files import ContextFiles
from itx.contexts.reach import API, SECRET, Credential, Outward, host_of, written_credentials
from itx.contexts.scope import Scope
from itx.features.openapi.api import Api
from itx.features.openapi.bodies import BodyWriter
from itx.features.openapi.declarations import Declarations
from itx.features.openapi.operations import Operation
from itx.features.openapi.requests import Options, Request, build_request
from itx.features.openapi.responses import result_of
from itx.features.openapi.security import Supplied, supplied_for
from itx.features.openapi.servers import base_for, base_of
from itx.features.openapi.styles import escaped
from itx.features.openapi.uploads import Uploads
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json
from itx.platform.spelling import suggestion
from itx.platform.taint import Taint
from itx.platform.typescript import call_expression


class ApiCapability(DefinedCapability):
    def __init__(
        self,
        revision: Revision,
        spec: OpenApi,
        load: Callable[[], Api],
        egress: Egress,
        files: ContextFiles,
    ) -> None:
        super().__init__(revision)
        self._spec = spec
        self._load, self._egress, self._files = load, egress, files
        self._written = written_credentials(spec.headers)

    @cached_property
    def _api(self) -> Api:
        return self._load()

    @cached_property
    def _base(self) -> str:
        return base_of(self._spec, self._api.document)

    @cached_property
    def _declarations(self) -> Declarations:
        return Declarations(self.revision.definition, self._spec, self._api)

    def declarations(self, scope: Scope) -> list[Declaration]:
        return [self._declarations.as_match(each) for each in self._api.in_order]

    def declarations_under(self, scope: Scope, path: list[str]) -> list[Declaration]:
        start = ".".join(path[1:])
        exact = self._api.find(start)
        operations = [exact] if exact else self._api.starting_with(start)
        if start and not operations:
            raise self._no_such_operation(start)
        return self._declarations.described(operations, self._base)

    def searchable(self, scope: Scope) -> Searchable:
        api = self._api
        return Searchable(api.index, lambda place: self._declarations.as_match(api.in_order[place]))

    def holdable(self, scope: Scope, below: list[str]) -> list[Holdable]:
        if not (self._spec.digest or self._spec.document):  # It is planned, and not fetched yet.
            return [Holdable([self.name, ANY_MEMBER])]
        return [
            Holdable([self.name, name], target=HttpTarget(each.method, self._base))
            for each in self._api.in_order
            for name in dict.fromkeys([each.name, each.name.replace("/", ".")])
        ]

    def plan(self, call: Call) -> Plan:
        try:
            return self._plan(call)
        except ItxError as error:
            # The error may quote the document, and the guard sees no call that is not planned.
            is_ours = error.code in ("BAD_REQUEST", "NOT_FOUND", "FORBIDDEN")
            if is_ours and not call.scope.trusts(self.name):
                call.take_in(Taint(kind="description", source=self.name))
            raise

    def _plan(self, call: Call) -> Plan:
        spelling = ".".join(call.path[1:])
        if (operation := self._api.find(spelling)) is None:
            raise self._no_such_operation(spelling)
        called = call_expression(self._path(operation))
        base = base_for(self._spec, self._base, operation)
        supplied = supplied_for(self._spec, self._api, operation)
        uploads = Uploads(self._files, call)
        try:
            given, options = _arguments(call.args)
            writer = BodyWriter(operation.document, uploads)
            request = build_request(base, operation, given, options, supplied, writer)
        except ItxError as error:
            if error.code != "BAD_REQUEST":
                raise
            signature = self._declarations.as_match(operation).signature
            raise ItxError(error.code, f"{error.message} Call {called}{signature}") from None
        if rival := self._api.routes.rival_of(operation, request.path):
            raise ItxError(
                "BAD_REQUEST",
                f"These arguments give {called} the path of another operation. If that one is "
                f"meant, call {call_expression(self._path(rival))}.",
            )
        requester = self._requester(call)
        outgoing = self._with_credentials(call, operation, request, supplied, options)
        self._egress.check_address(outgoing.url)
        reach = self._reach(request, outgoing, given)

        def run() -> Json:
            response = self._egress.send(
                requester,
                outgoing,
                credentials=self._written,
                on_redirect=call.check_redirect,
                cancelled=call.abandoned,
            )
            return result_of(called, response, full=options.full)

        return Plan(
            Effect.UNSAFE if reach.writes else Effect.READ,
            run,
            path=self._path(operation),
            target=HttpTarget(outgoing.method, outgoing.url),
            alias_of=uploads.alias_of,
            reach=reach,
            pinned=self._shown(operation, outgoing) | uploads.pinned,
            is_one_request=True,
        )

    def _requester(self, call: Call) -> Requester:
        """Bound secrets are checked against this definition's name, never its caller's."""
        is_projects = self.revision.owner == call.project
        return replace(call.requester, capability=self.name if is_projects else None)

    def _with_credentials(
        self,
        call: Call,
        operation: Operation,
        request: Request,
        supplied: Supplied,
        options: Options,
    ) -> EgressRequest:
        headers = request.headers | supplied.header
        # The definition's headers win, except for the media types that this call has chosen.
        if options.accept:
            headers["accept"] = request.headers["accept"]
        if request.body:
            headers["content-type"] = request.headers["content-type"]
        cookies = [f"{escaped(name)}={text}" for name, text in supplied.cookie.items()]
        if cookies := [*filter(None, [headers.get("cookie")]), *cookies, *request.cookies]:
            headers["cookie"] = "; ".join(cookies)
        url, fields = request.url, None
        for name, text in supplied.query.items():
            url += f"{'&' if '?' in url else '?'}{escaped(name)}={escaped(text)}"
        if supplied.query:
            fields = self._fields(call, url)
        return EgressRequest(operation.method, url, headers, request.body, fields=fields)

    def _fields(self, call: Call, url: str) -> FieldPlan:
        requester = self._requester(call)
        return plan_fields(
            slots_in_url(parse_url(url).target),
            (),
            lambda key: self._egress.secret_to_plan(requester, call.turn.askers, key),
        )

    def _reach(self, request: Request, outgoing: EgressRequest, given: dict[str, Json]) -> Outward:
        is_operators = not self.revision.definition.guarded
        reach = Outward.request(outgoing.method, outgoing.url, outgoing.headers, fixed=is_operators)
        keys = {each.name for each in reach.credentials}
        keys |= outgoing.fields.keys if outgoing.fields else set()
        credentials = [Credential(kind=SECRET, name=key) for key in sorted(keys)]
        if is_operators and self._written:
            credentials.append(Credential(kind=API, name=self.name))
        writes = reach.writes or bool(outgoing.body)
        visits = () if writes else tuple(addresses_in(given))
        return replace(
            reach,
            writes=writes,
            credentials=tuple(credentials),
            relayed=True,
            visits=visits,
            place=", ".join(sorted({host_of(each) or each for each in visits})) or None,
            forwards_headers=request.has_own_headers or bool(visits) or not is_operators,
        )

    def _shown(self, operation: Operation, outgoing: EgressRequest) -> dict[str, str]:
        """The request comes first, since a document can call an operation whatever it likes."""
        shown = {"request": f"{outgoing.method} {outgoing.url}"}
        if operation.summary:
            shown["summary in its document"] = operation.summary[:150]
        if self.revision.definition.guarded and self._spec.headers:
            # Guarded code chose these, so they may hold what it had read.
            shown["headers"] = "\n".join(f"{k}: {v}" for k, v in self._spec.headers.items())
        return shown

    def _path(self, operation: Operation) -> list[str]:
        return [self.name, *operation.name.split(".")]

    def _no_such_operation(self, spelling: str) -> ItxError:
        return ItxError(
            "NOT_FOUND",
            f"{self.name} has no operation {spelling[:200]!r}."
            f'{suggestion(spelling, self._api.operations)} ctx.search("words") finds one by what '
            f'it does, and ctx.describe("{self.name}") lists them.',
        )


def _arguments(args: list[Json]) -> tuple[dict[str, Json], Options]:
    padded: list[Json] = [{} if each is None else each for each in [*args, None, None]]
    given, options, *rest = padded
    if any(rest) or not isinstance(given, dict):
        raise ItxError("BAD_REQUEST", "An operation takes one object of named arguments.")
    return given, Options.parse(options)
