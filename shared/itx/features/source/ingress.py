"""Capabilities served over HTTP. Each request is an execution that calls `fetch(request)`."""

import re
from dataclasses import dataclass
from urllib.parse import parse_qsl, unquote_plus

from pydantic import Base64Bytes, Field, PositiveInt, ValidationError

from itx.access.own_requests import CAUSE_HEADER, OwnRequests
from itx.access.tokens import Tokens
from itx.agents.agents import Agents
from itx.api.caller import Caller, Callers
from itx.api.definitions import Definitions
from itx.api.exposure import LINK_PARAMETER, PATH_PREFIX, STRANGER, VISITOR, Links
from itx.api.polling import poll
from itx.api.procedure import ProcedureTable
from itx.contexts.contexts import Context
from itx.contexts.registry import Registry
from itx.contexts.scope import Scope
from itx.executions.events import ExecutionCompleted, ExecutionRequested
from itx.executions.executions import Executions
from itx.platform.actors import Actor
from itx.platform.backend import Backend
from itx.platform.decoding import text_or_base64
from itx.platform.errors import ItxError
from itx.platform.gateway import Request, Response
from itx.platform.ids import new_id
from itx.platform.jsontext import Json
from itx.platform.records import Record
from itx.platform.settings import Settings
from itx.platform.table import Increment, Key
from itx.platform.taint import Taint

_PATH = re.compile(rf"{PATH_PREFIX}([\w-]{{1,100}})/([\w-]{{1,100}})/(\w{{1,64}})(/.*)?", re.ASCII)
_SCRIPT = "(ctx, { name, request }) => ctx[name].fetch(request)"
_WAIT_SECONDS = 25
"""API Gateway ends a request after 30 seconds."""
_SHARED_ALLOWANCE_SECONDS = 3_600

_WITHHELD_REQUEST_HEADERS = re.compile(
    rf"authorization|cookie|proxy-.*|referer|x-amzn?-.*|{CAUSE_HEADER}"
)
_ALLOWED_RESPONSE_HEADERS = re.compile(
    r"content-(type|language|disposition|range)|location|etag|last-modified|retry-after|allow"
    r"|access-control-(?!allow-credentials)[a-z-]+|x-(?!amz|accel-|sendfile)[a-z0-9-]+"
)
# Without allow-same-origin a page has an origin of its own, so it reaches neither the console's
# storage nor its cookies, although it comes from the same host.
_ISOLATION_HEADERS = {
    "content-security-policy": "sandbox allow-scripts allow-forms allow-popups allow-downloads",
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-store",
}


class ExposedSettings(Settings):
    max_exposed_requests_a_minute: PositiveInt = 120
    max_exposed_body_bytes: PositiveInt = 1024 * 1024


class _Answer(Record):
    status: int = Field(ge=200, le=599)
    headers: dict[str, str]
    body: str = ""
    body_base64: Base64Bytes | None = None


@dataclass(frozen=True)
class ExposedPages:
    backend: Backend
    settings: ExposedSettings
    registry: Registry
    definitions: Definitions
    links: Links
    tokens: Tokens
    callers: Callers
    procedures: ProcedureTable
    agents: Agents
    executions: Executions
    own_requests: OwnRequests

    def answer(self, request: Request) -> Response | None:
        match = _PATH.fullmatch(request.path)
        if match is None:
            return None
        try:
            response = self._serve(request, *match.groups("/"))
        except ItxError as error:
            response = Response.error(error)
        pause = {"retry-after": "60"} if response.status == 429 else {}
        body = b"" if request.method == "HEAD" else response.body
        return Response(response.status, body, {**pause, **response.headers, **_ISOLATION_HEADERS})

    def _serve(
        self, request: Request, project: str, context: str, name: str, path: str
    ) -> Response:
        not_exposed = ItxError("NOT_FOUND", "Nothing is exposed at this address.")
        try:
            scope = self.registry.scope(project, context)
        except ItxError as error:
            raise not_exposed if error.code == "NOT_FOUND" else error from None
        exposure = self.definitions.exposure(scope.context, name)
        if exposure is None:
            raise not_exposed
        holder = None
        if link := request.query.get(LINK_PARAMETER):
            self.links.check(scope.context, name, link)
        elif exposure == "private":
            holder = self._token_holder(request, scope)
        if holder is None:
            self._count_request(scope.context, name)
        url = self.links.url(scope.context, name)
        run = ExecutionRequested(
            execution_id=new_id("exe"),
            code=_SCRIPT,
            vars={"name": name, "request": self._incoming(request, url, path)},
            actor=Actor.of(VISITOR, holder.actor if holder else "link")
            if holder or link
            else STRANGER,
            person=holder.person if holder else None,
            enqueued=True,
            guarded=False,  # The script only calls the definition, which says whose code it is.
            taint=Taint.of("page", name, self.backend.clock.now()),
        )
        is_shared = scope.context.definitions[name].guarded and holder is None
        done = self._run(scope, run, self._cause(request, is_shared))
        return _response(run.execution_id, done, may_see_errors=bool(holder))

    def _cause(self, request: Request, is_shared: bool) -> str:
        """A script can reach its page through another host, and then looks like any visitor.

        So the visitors of all the pages that guarded code has defined share an allowance.
        """
        if cause := self.own_requests.cause_of(request.headers):
            return cause
        period = int(self.backend.clock.now() // _SHARED_ALLOWANCE_SECONDS)
        return f"pages_{period}" if is_shared else new_id("cause")

    def _token_holder(self, request: Request, scope: Scope) -> Caller:
        principal = self.tokens.authenticate(request.bearer_token)
        is_of_project = principal.project in (None, scope.project)
        if not (is_of_project and principal.agent in (None, scope.agent)):
            raise ItxError("UNAUTHORIZED", "This token is not for this address. Ask for a link.")
        caller = self.callers.of_token(principal, scope.project)
        self.procedures["executions.run"].authorise(caller)
        caller.context(scope.context.id)
        return caller

    def _count_request(self, context: Context, name: str) -> None:
        now, limit = self.backend.clock.now(), self.settings.max_exposed_requests_a_minute
        key = Key(context.partition("exposed"), f"{name}#{int(now // 60)}")
        counts = self.backend.store.table.increment(Increment(key, {"requests": 1}, now + 120))
        if counts["requests"] > limit:
            variable = self.settings.variable("max_exposed_requests_a_minute")
            raise ItxError(
                "RATE_LIMITED",
                f"This address takes {limit} requests a minute ({variable}). Try again shortly.",
            )

    def _incoming(self, request: Request, url: str, path: str) -> Json:
        limit = self.settings.max_exposed_body_bytes
        if len(request.body) > limit:
            variable = self.settings.variable("max_exposed_body_bytes")
            message = f"The request body is over the limit of {limit:,} bytes ({variable})."
            raise ItxError("TOO_LARGE", message, {"limit": limit})
        pairs = request.query_string.split("&")
        query = "&".join(p for p in pairs if unquote_plus(p.partition("=")[0]) != LINK_PARAMETER)
        return {
            "method": request.method,
            "url": url + path[1:] + (query and f"?{query}"),
            "path": path,
            "query": dict(parse_qsl(query, keep_blank_values=True)),
            "headers": {
                name: text
                for name, text in request.headers.items()
                if not _WITHHELD_REQUEST_HEADERS.fullmatch(name) and _is_header_text(text)
            },
            **_body(b"" if request.method in ("GET", "HEAD") else request.body),
        }

    def _run(self, scope: Scope, run: ExecutionRequested, cause: str) -> ExecutionCompleted | None:
        if scope.agent:
            self.agents.enqueue(scope.project, scope.agent, run, cause, fork=scope)
        else:
            self.executions.request(scope, run, cause)
        stored = poll(
            self.backend,
            _WAIT_SECONDS,
            lambda: self.executions.get(scope.project, run.execution_id),
            lambda found: found is None or found.value.status == "completed",
        )
        return self.executions.completion(stored.value) if stored else None


def _response(execution_id: str, done: ExecutionCompleted | None, may_see_errors: bool) -> Response:
    details = {"executionId": execution_id}
    if done is None:
        message = (
            f"There was no answer within {_WAIT_SECONDS} s. The request may still take effect."
        )
        raise ItxError("TIMEOUT", message, details)
    try:
        answer = _Answer.model_validate(done.result)
    except ValidationError:
        why = f": {done.error.message}" if done.error and may_see_errors else "."
        raise ItxError("INTERNAL", f"The capability failed{why}", details) from None
    headers = {
        name: text
        for name, text in answer.headers.items()
        if _ALLOWED_RESPONSE_HEADERS.fullmatch(name) and _is_header_text(text)
    }
    body = answer.body_base64 or answer.body.encode()
    return Response(answer.status, body, {"content-type": "application/octet-stream", **headers})


def _is_header_text(text: str) -> bool:
    return text.isascii() and text.isprintable()


def _body(body: bytes) -> dict[str, str]:
    text, is_base64 = text_or_base64(body)
    return {"bodyBase64" if is_base64 else "body": text} if body else {}
