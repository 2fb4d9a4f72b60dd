"""`ctx.ai`: one request to a model, paid for like the agent's own."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, Self

from pydantic import Field, PositiveInt, model_validator

from itx.agents.agents import Agents
from itx.agents.budgets import Budgets, Payer
from itx.agents.events import UsageRecorded
from itx.agents.reply_markdown import after_leading_thoughts
from itx.agents.reply_schema import Mismatch, ParseSchema, ReplySchema
from itx.agents.settings import AgentSettings, ProjectSettings
from itx.agents.usage import Holders
from itx.capabilities.builtin import Builtin
from itx.contexts.arguments import Arguments
from itx.contexts.calls import Call, Effect, Plan, TryLater
from itx.contexts.methods import method
from itx.contexts.reach import CONSULTS
from itx.models.catalog import Models
from itx.models.model import (
    MAX_FALLBACK_MODELS,
    Cancelled,
    Message,
    ModelBusy,
    ModelError,
    ModelReply,
    ModelRequest,
    ReasoningEffort,
    Temperature,
    Usage,
)
from itx.platform.clock import Clock
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json
from itx.platform.records import Input
from itx.platform.resuming import AskOnce
from itx.platform.settings import Limits
from itx.platform.texts import clip

CALL_SECONDS = 110
_MAX_ATTEMPTS = 3
_UNFINISHED = {
    "length": "The reply was cut off at its limit of tokens. Raise maxTokens, or ask for less.",
    "refused": "The model declined to answer.",
    "reasoning_only": "The model reasoned and gave no answer.",
    "tool_call": "The model called a tool instead of answering.",
}


class Said(Input):
    role: Literal["system", "user", "assistant"]
    content: str


class Question(Arguments):
    shorthand = "prompt"
    prompt: str | None = None
    messages: list[Said] | None = None
    system: str | None = None
    json_schema: dict[str, Json] | None = Field(None, alias="schema")
    max_tokens: PositiveInt | None = None
    fallback_models: list[str] | None = Field(None, max_length=MAX_FALLBACK_MODELS)
    reasoning_effort: ReasoningEffort | None = None
    temperature: Temperature | None = None

    @model_validator(mode="after")
    def _asks_something(self) -> Self:
        if (self.prompt is None) == (self.messages is None):
            raise ValueError("give either prompt or messages")
        if not any(each.role == "user" and each.content.strip() for each in self.all_messages):
            raise ValueError("the prompt is empty, or no message is the user's")
        return self

    @property
    def all_messages(self) -> list[Said]:
        system = [Said(role="system", content=self.system)] if self.system else []
        return [*system, *(self.messages or [Said(role="user", content=self.prompt or "")])]

    def request(self, schema: ReplySchema | None, ceiling: int | None) -> ModelRequest:
        system = [each.content for each in self.all_messages if each.role == "system"]
        return ModelRequest(
            system="\n\n".join([*system, *([schema.instructions] if schema else [])]),
            messages=[
                Message.of(each.role, each.content)
                for each in self.all_messages
                if each.role != "system"
            ],
            max_output_tokens=min(filter(None, [self.max_tokens, ceiling]), default=None),
        )


class _Cutoff(threading.Event):
    """It counts as set once the call is abandoned or out of time. Models only poll it."""

    def __init__(self, call: Call) -> None:
        super().__init__()
        self._abandoned = call.abandoned
        self._deadline = time.monotonic() + CALL_SECONDS

    @property
    def overdue(self) -> bool:
        return time.monotonic() >= self._deadline

    def is_set(self) -> bool:
        return self._abandoned.is_set() or self.overdue


@dataclass
class _Job:
    call: Call
    models: list[str]
    """The model to ask, and then its fallbacks. One that fails is removed."""
    payer: Payer
    cutoff: _Cutoff
    has_paid: bool
    """The next request was drawn from the budget by a try that was put off."""

    @property
    def model(self) -> str:
        return self.models[0]


@dataclass(eq=False)
class Ai(Builtin):
    name = "ai"
    reach = CONSULTS
    placement = "project"

    load_models: Callable[[], Models]
    parse_schema: ParseSchema
    agents: Agents
    budgets: Budgets
    limits: Limits
    clock: Clock

    def plan(self, call: Call) -> Plan:
        match call.args:
            case [dict() as question]:  # run({ model?, prompt }), as the providers' SDKs have it.
                rest = {name: value for name, value in question.items() if name != "model"}
                call = replace(call, args=[question.get("model"), rest])
        return super().plan(call)

    @method(
        Effect.KEYED,
        signature="(model: string | null, input: { prompt?: string; messages?: Array<{ role: "
        '"system" | "user" | "assistant"; content: string }>; system?: string; schema?: object; '
        "maxTokens?: number; fallbackModels?: string[]; temperature?: number; reasoningEffort?: "
        '"none" | "minimal" | "low" | "medium" | "high" | "xhigh" | "max" }): Promise<{ '
        "text: string; data?: unknown; model: string; usage: "
        "{ inputTokens: number; outputTokens: number } }>",
    )
    def run(self, call: Call, model: str | None, question: Question) -> Json:
        """Ask a model, null for the default. With a JSON Schema, `data` is JSON that fits it.

        It rejects if the reply was cut off, refused or empty.
        """
        payer, settings = self._settings(call)
        schema = None if question.json_schema is None else self.parse_schema(question.json_schema)
        request = self.load_models().tuned(
            question.request(schema, settings.limits.output_tokens),
            question.reasoning_effort or settings.reasoning_effort,
            settings.temperature if question.temperature is None else question.temperature,
        )
        prompt = request.system + "".join(each.text for each in request.messages)
        self.limits.check_size("The prompt", prompt, "max_message_bytes")
        request = request.replace(may_put_off=self.load_models().keep_time_by(self.clock))
        models = self._in_order(model, question, settings)
        job = _Job(call, models, payer, _Cutoff(call), has_paid=call.was_put_off)
        if schema:
            with call.resumable() as ask_once:
                return self._structured(job, request, schema, ask_once)
        reply = self._complete(job, request, attempt=1)
        answer = _answer(job.model, reply)
        if not answer["text"].strip():
            raise ItxError("UPSTREAM", "The model's reply was empty.", answer)
        return answer

    @method(Effect.READ)
    def models(self, call: Call) -> list[str]:
        """The names of the models that `run` takes, the default first."""
        return self._names(self._settings(call)[1])

    def _structured(
        self, job: _Job, request: ModelRequest, schema: ReplySchema, ask_once: AskOnce
    ) -> Json:
        spent, attempt = Usage(), 0

        def ask() -> Json:
            return self._complete(job, request, attempt).to_json()

        while True:
            attempt += 1
            reply = ModelReply.model_validate(ask_once(str(attempt), ask))
            spent += reply.usage
            found = schema.read(reply.text)
            if not isinstance(found, Mismatch):
                return {**_answer(job.model, reply.replace(usage=spent)), "data": found}
            if attempt == _MAX_ATTEMPTS:
                raise _mismatch_error(reply, found, attempt)
            correction = [
                Message.of("assistant", reply.text),
                Message.of("user", found.correction),
            ]
            request = request.replace(messages=[*request.messages, *correction])

    def _complete(self, job: _Job, request: ModelRequest, attempt: int) -> ModelReply:
        while len(job.models) > 1:
            try:
                return self._ask(job, request.replace(has_fallback=True), attempt)
            except ModelError:
                del job.models[0]
        return self._ask(job, request, attempt)

    def _ask(self, job: _Job, request: ModelRequest, attempt: int) -> ModelReply:
        if not job.has_paid:
            self.budgets.draw_now(job.payer)
        job.has_paid = False
        write_off = partial(self._count_unused, job)
        try:
            reply = self.load_models().get(job.model).complete(request, job.cutoff, write_off)
        except ModelBusy as busy:
            raise TryLater(busy, busy.seconds, CALL_SECONDS) from None
        except Cancelled as cancelled:
            if cancelled.usage:
                self._count_unused(job, cancelled.usage)
            if job.cutoff.overdue:
                raise ItxError(
                    "TIMEOUT",
                    f"The model had not answered within the limit of {CALL_SECONDS} s for a call. "
                    "Ask for less, or give the work to a sub-agent.",
                ) from None
            raise
        self.budgets.record(job.payer, self._used(job, reply.usage), f"{job.call.id}:{attempt}")
        if reply.stop_reason != "end":
            raise ItxError("UPSTREAM", _UNFINISHED[reply.stop_reason], _answer(job.model, reply))
        return reply

    def _count_unused(self, job: _Job, usage: Usage) -> None:
        self.budgets.write_off(job.payer, self._used(job, usage))

    def _used(self, job: _Job, usage: Usage) -> UsageRecorded:
        cost = self.load_models().cost_micros(job.model, usage)
        return UsageRecorded(source="ai", model=job.model, usage=usage, cost_micros=cost)

    def _settings(self, call: Call) -> tuple[Payer, AgentSettings]:
        if call.scope.agent is None:
            project = ProjectSettings.read(call.store, call.project)
            holders = Holders.of(call.turn.payer)
            return Payer(call.project, project, call.cause, holders), AgentSettings()
        ready = self.agents.ready(call.project, call.scope.agent)
        return Payer.of_agent(ready, call.cause, call.turn.payer), ready.settings

    def _names(self, settings: AgentSettings) -> list[str]:
        models = self.load_models()
        own = models.in_order(settings.model, settings.fallback_models)
        return list(dict.fromkeys([*own, *models.names()]))

    def _in_order(
        self, model: str | None, question: Question, settings: AgentSettings
    ) -> list[str]:
        """A model that the script names has only the fallbacks that it names too."""
        fallbacks = settings.fallback_models if model in (None, "default") else []
        if question.fallback_models is not None:
            fallbacks = [self._choose(name, settings) for name in question.fallback_models]
        return self.load_models().in_order(self._choose(model, settings), fallbacks)

    def _choose(self, model: str | None, settings: AgentSettings) -> str:
        if model is None or model == "default":
            return self.load_models().get(settings.model).name
        names = self._names(settings)
        found = next((name for name in names if model in (name, name.partition(":")[2])), None)
        if found is None:
            raise ItxError(
                "NOT_FOUND",
                f"The model {model[:100]!r} is not offered here. Use null for the default, or one "
                f"of: {', '.join(names) or 'none'}. An operator can add it to ITX_MODELS.",
            )
        return found


def _answer(model: str, reply: ModelReply) -> dict[str, Json]:
    visible = after_leading_thoughts(reply.text)
    text = reply.text if visible == reply.text else visible.lstrip()
    return {**reply.replace(text=text).to_json(), "model": model}


def _mismatch_error(reply: ModelReply, mismatch: Mismatch, attempts: int) -> ItxError:
    why = f"No reply in {attempts} attempts fitted the schema. {' '.join(mismatch.problems)}"
    details = {"text": clip(reply.text, 2_000), "problems": mismatch.problems}
    return ItxError("UPSTREAM", why, details)
