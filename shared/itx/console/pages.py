"""The web console: its files, and the two routes that only it needs."""

from collections.abc import Callable
from dataclasses import dataclass

from pydantic import Field

from itx.access.people import Role
from itx.access.projects import DEFAULT_PROJECT
from itx.access.tokens import Principal, Tokens
from itx.api.caller import Callers
from itx.api.openapi import route_of
from itx.api.procedure import ProcedureTable
from itx.console.assets import assets
from itx.platform.actors import PersonRef
from itx.platform.errors import ItxError
from itx.platform.gateway import Request, Response
from itx.platform.jsontext import Json, parse_json
from itx.platform.records import Input, Record
from itx.platform.settings import Limits

# static/ui/markup.js keeps its requests within these limits.
MAX_RENDERED_TEXTS = 100
MAX_RENDERED_CHARS = 60_000


class Session(Record):
    """The console reads this to show only the actions that its token may take."""

    kind: str
    project: str
    agent: str | None
    actor: str
    person: PersonRef | None
    role: Role
    model: str | None
    routes: dict[str, str]
    """The method and path of each procedure that the token may call, by name."""


class Text(Input):
    text: str
    language: str = Field("markdown", max_length=30)


class Render(Input):
    texts: list[Text] = Field(max_length=MAX_RENDERED_TEXTS)


@dataclass(frozen=True)
class ConsolePages:
    procedures: ProcedureTable
    tokens: Tokens
    callers: Callers
    limits: Limits
    default_model: Callable[[], str | None]
    render: Callable[[str, str], Json]
    """Turns Markdown or code into a tree of elements."""

    def answer(self, request: Request) -> Response | None:
        match request.method, request.path:
            case "GET", "/console/session":
                principal = self.tokens.authenticate(request.bearer_token)
                return Response.json(self._session(principal).to_json())
            case "POST", "/console/render":
                self.tokens.authenticate(request.bearer_token)
                body = parse_json(request.body, self.limits.max_json_depth)
                return Response.json({"trees": self._render(Render.parse(body).texts)})
            case "GET" | "HEAD", path if path in assets():
                return assets()[path].answer(request)
        return None

    def _session(self, principal: Principal) -> Session:
        caller = self.callers.of_token(principal, principal.project or DEFAULT_PROJECT)
        return Session(
            kind=principal.kind,
            project=caller.project,
            agent=principal.agent,
            actor=caller.actor,
            person=caller.person,
            role=caller.role,
            model=self.default_model(),
            routes={
                name: f"{procedure.method} {route_of(procedure)}"
                for name, procedure in self.procedures.items()
                if procedure.refusal(caller) is None
            },
        )

    def _render(self, texts: list[Text]) -> Json:
        if sum(len(each.text) for each in texts) > MAX_RENDERED_CHARS:
            message = f"At most {MAX_RENDERED_CHARS:,} characters are rendered at once. Send fewer."
            raise ItxError("TOO_LARGE", message)
        return [self.render(each.text, each.language) for each in texts]
