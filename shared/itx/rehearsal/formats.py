"""What the files under a set-up's `rehearsal` folder hold."""

from typing import Annotated, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BeforeValidator,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from itx.agents.arrivals import MAX_MESSAGE_FILES
from itx.agents.events import InputAdded
from itx.agents.settings import AgentSettings
from itx.platform.ids import NAME
from itx.platform.jsontext import Json
from itx.platform.outcomes import Handle
from itx.platform.records import Input
from itx.rehearsal.patterns import check_expression, check_pattern
from itx.streams.events import Event

DEFAULT_AGENT = "rehearsal"


def _as_path(written: str) -> str:
    path = written.removeprefix("ctx.")
    if not path or "(" in path:
        raise ValueError("give a call's name, such as shop.refund, and its arguments under args")
    return path


def _usable(pattern: Json) -> Json:
    check_pattern(pattern)
    return pattern


def _one_or_several(given: Json) -> Json:
    return given if isinstance(given, list) else [given]


CallName = Annotated[str, AfterValidator(_as_path)]
Arguments = Annotated[list[Json], AfterValidator(_usable)]
Texts = Annotated[list[Annotated[str, Field(min_length=1)]], BeforeValidator(_one_or_several)]
Expressions = Annotated[
    list[Annotated[str, AfterValidator(check_expression)]], BeforeValidator(_one_or_several)
]
Name = Annotated[str, Field(pattern=NAME.pattern)]
Origin = Literal["person", "webhook", "schedule"]


class Thrown(Input):
    code: str | None = None
    message: str
    details: Json = None


class Ending(Input):
    """How a call or a script ends. A call with neither field resolves to `undefined`."""

    result: Json = None
    error: Thrown | None = None

    @property
    def has_result(self) -> bool:
        return "result" in self.model_fields_set

    @model_validator(mode="after")
    def _ends_one_way(self) -> Self:
        if self.has_result and self.error:
            raise ValueError("Give result or error, not both")
        return self


class CallPattern(Input):
    call: CallName
    """The name may end in `*`."""
    args: Arguments = []
    """A call may have further arguments, and further fields in them."""

    @model_validator(mode="before")
    @classmethod
    def _name_alone(cls, given: Json) -> Json:
        return {"call": given} if isinstance(given, str) else given


class Response(Input):
    """The result of a `fetch`."""

    status: int = Field(200, strict=True)
    status_text: str = ""
    url: str | None = None
    redirected: bool = False
    headers: dict[str, str | int] | list[tuple[str, str]] = {}
    body: str | None = None
    body_base64: str | None = None
    value: Json = Field(None, alias="json")


class Stub(Ending, CallPattern):
    handle: Handle | None = None

    @field_validator("result")
    @classmethod
    def _is_a_response(cls, result: Json, info: ValidationInfo) -> Json:
        if info.data.get("call") == "fetch":
            Response.model_validate(result)
        return result


class RecordedCall(Stub):
    took_ms: float = Field(1, ge=0)
    held_ms: float = Field(0, ge=0)
    """How much of that it waited for an approval, which an `AbortSignal.timeout` does not count."""
    unanswered: bool = False
    """The script ended without its outcome, as with the loser of a race."""
    refused: bool = False
    """The script's context must lack the capability."""


class Start(Input):
    """Where and when something is played."""

    agent: Name | None = None
    preset: Name | None = None
    at: AwareDatetime | None = None


class ScriptTest(Start, Ending):
    code: str | None = None
    schedule: str | None = None
    webhook: str | None = None
    vars: Json = None
    defined_elsewhere: list[str] = []
    """The capabilities that it calls and the set-up does not define."""
    any_order: bool = False
    calls: list[RecordedCall] = []
    sleeps: Arguments | None = None
    """The length of each sleep and timer, in the order in which they begin."""

    @model_validator(mode="after")
    def _has_one_script(self) -> Self:
        if [self.code, self.schedule, self.webhook].count(None) != 2:
            raise ValueError("Give one of code, schedule and webhook")
        check_pattern(self.result)
        return self


class Attachment(Input):
    name: str
    path: str
    """From the folder of the case."""


class CaseMessage(Input):
    text: str = ""
    sender: str | None = Field(None, alias="from", min_length=1, max_length=100)
    origin: Origin = "person"
    files: list[Attachment] = Field([], max_length=MAX_MESSAGE_FILES)
    quiet: bool = False
    """A quiet message asks for no reply."""
    json_schema: dict[str, Json] | None = Field(None, alias="schema")

    @model_validator(mode="before")
    @classmethod
    def _text_alone(cls, given: Json) -> Json:
        return given if isinstance(given, dict) else {"text": given}

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not (self.text.strip() or self.files):
            raise ValueError("A message needs text or files")
        return self


def is_message(event: Event) -> bool:
    """The answer to a script's question is no message of a case. A stub gives it."""
    if event.type != InputAdded.type or event.payload.get("answers"):
        return False
    return event.payload.get("origin", "person") in get_args(Origin)


class Expectation(CallPattern):
    times: int | None = Field(None, ge=1)
    """If this is left out, the call must be made at least once."""


class AnswerChecks(Input):
    equals: str | None = None
    contains: Texts = []
    lacks: Texts = []
    matches: Expressions = []
    json_schema: dict[str, Json] | None = Field(None, alias="schema")
    judge: Texts = []


class Case(Start):
    settings: AgentSettings | None = None
    messages: list[CaseMessage] = Field(min_length=1)
    expect: list[Expectation] = []
    forbid: list[CallPattern] = []
    answer: AnswerChecks = AnswerChecks()
    unstubbed: Literal["fail", "allow"] = "fail"
    stubs: list[Stub] = []


class SecretFacts(Input):
    key: str
    hosts: list[str] = Field(min_length=1)
    capabilities: list[str] | None = None
    agents: list[str] | None = None
    fields: list[str] | None = None


class OtherCapability(Input):
    name: str
    instructions: str = ""
    private: bool = False


class ProjectFacts(Input):
    """What a set-up takes from outside its folder."""

    variables: dict[str, str] = {}
    secrets: list[SecretFacts] = []
    capabilities: list[OtherCapability] = []
    """The capabilities that the project has and the set-up does not define."""
