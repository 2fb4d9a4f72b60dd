"""`itx eval`: one run of a case, through the product's own prompt and agent loop."""

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from itx.agents.arrivals import Incoming
from itx.agents.events import (
    AgentConfigured,
    InputAdded,
    MessageSent,
    OutputAdded,
    RequestCompleted,
)
from itx.agents.file_names import safe_name
from itx.agents.reply_schema import ParseSchema
from itx.agents.usage import read_items
from itx.apply.documents import Problem, Unreadable
from itx.models.model import Model
from itx.platform.actors import Actor, PersonRef
from itx.platform.errors import ItxError
from itx.platform.ids import digest, new_id
from itx.platform.jsontext import Json
from itx.platform.texts import clip
from itx.rehearsal.checks import Judge, check_answer, check_calls
from itx.rehearsal.folder import Loaded, file_beside
from itx.rehearsal.formats import DEFAULT_AGENT, Case, CaseMessage, is_message
from itx.rehearsal.results import Check, Line, ShownCall, Trial, total_cost
from itx.rehearsal.stage import PROJECT, Production, Stage, Stages, working
from itx.rehearsal.workers import Workers
from itx.streams.events import Event

_MOST_SHOWN_CHARS, _MOST_SHOWN_CALLS = 10_000, 200


def problems_of(
    production: Production, loaded: Loaded[Case], parse_schema: ParseSchema
) -> Iterator[Problem]:
    """All that can be found wrong before a token is spent."""
    case = loaded.value
    yield from production.preset_problems(loaded)
    schemas: list[tuple[Json, list[str | int]]] = [(case.answer.json_schema, ["answer", "schema"])]
    for number, message in enumerate(case.messages):
        schemas.append((message.json_schema, ["messages", number, "schema"]))
        for index, each in enumerate(message.files):
            try:
                place = loaded.node.at("messages", number, "files", index).place
                file_beside(loaded.path, each.path, place)
            except Unreadable as unreadable:
                yield unreadable.problem
    for schema, at in schemas:
        try:
            parse_schema(schema or {})
        except ItxError as error:
            yield loaded.problem(error.message, *at)


def unknown_calls(stage: Stage, loaded: Loaded[Case]) -> Iterator[Problem]:
    """A misspelt name under `forbid` would never fail, so it is checked as a rule's path is."""
    for index, banned in enumerate(loaded.value.forbid):
        name = re.sub(r"(^|\.)[^.]*[*?[].*", "", banned.call)
        is_unlisted = name.partition(".")[0] in stage.servers.unlisted
        if name and not is_unlisted:
            for found in stage.client.call("approvalRules.check", rules=[{"path": name}])[
                "findings"
            ]:
                yield loaded.problem(f"forbid: {found['problem']}", "forbid", index)


@dataclass(frozen=True)
class Evaluator:
    stages: Stages
    model: str | None
    """This model replaces any model that the set-up or a case names."""
    judge: Model | None
    parse_schema: ParseSchema

    def trial(self, loaded: Loaded[Case], number: int) -> Trial:
        case, began = loaded.value, time.monotonic()
        agent = case.agent or DEFAULT_AGENT
        judge = Judge(self.judge, self.parse_schema) if self.judge else None
        with self.stages.fresh(case) as stage:
            workers, checks, events, error = Workers(stage, case.stubs), [], [], None
            try:
                with working(stage, lambda _: workers.settle()):
                    self._begin(stage, agent, case)
                    for message in case.messages:
                        _send(stage, agent, loaded, message)
                        workers.settle()
                        events = _events(stage, agent)
                        _raise_if_model_failed(events)
                checks = list(self._checks(case, workers, events, judge))
            except ItxError as failure:
                error = failure.message
            used = [each for each, _ in read_items(stage.backend.table, PROJECT, "")]
        return Trial(
            case=loaded.name,
            number=number,
            checks=checks,
            error=error,
            tokens=sum(each.total_tokens for each in used),
            cost_micros=total_cost(each.cost_micros for each in used if each.total_tokens),
            judge_tokens=judge.tokens if judge else 0,
            seconds=round(time.monotonic() - began, 2),
            models=sorted({each.model for each in used}),
            thread=list(_lines(events)),
            calls=[
                ShownCall(call=str(it.call), answered_by=it.answered_by, is_nested=it.is_nested)
                for it in workers.attempted[:_MOST_SHOWN_CALLS]
            ],
        )

    def _begin(self, stage: Stage, agent: str, case: Case) -> None:
        settings = case.settings
        if settings and self.model:
            settings = settings.replace(model=None, fallback_models=None)
        if settings:
            configured = AgentConfigured(settings=settings, actor=Actor("token:rehearsal"))
            stage.agents.append(PROJECT, agent, lambda _: [configured.draft()], stage.opening(case))

    def _checks(
        self, case: Case, workers: Workers, events: list[Event], judge: Judge | None
    ) -> Iterator[Check]:
        said = [each for each in events if each.type == MessageSent.type]
        asked_at = max((it.offset for it in events if is_message(it)), default=0)
        last = [MessageSent.parse(each.payload) for each in said if each.offset > asked_at]
        answer = next((each.text for each in reversed(last) if each.kind != "notice"), "")
        if last and last[-1].kind == "notice":
            yield Check(what="The turn should end by itself", passed=False, detail=last[-1].text)
        yield from check_calls(case, workers.attempted)
        texts = [each.payload["text"] for each in said]
        yield from check_answer(case.answer, answer, texts, self.parse_schema)
        for criterion in case.answer.judge:
            assert judge is not None, "the command has asked for one"
            conversation = {
                "messages": [each.text for each in case.messages],
                "calls": [str(each.call) for each in workers.attempted[:_MOST_SHOWN_CALLS]],
                "answer": answer,
            }
            yield judge.check(criterion, conversation)


def _send(stage: Stage, agent: str, loaded: Loaded[Case], message: CaseMessage) -> None:
    person = _person(stage, message.sender) if message.sender else None
    kind = "token" if message.origin == "person" else message.origin
    actor = person.actor if person else Actor.of(kind, DEFAULT_AGENT)
    added = InputAdded(
        content=message.text,
        actor=actor,
        person=person,
        origin=message.origin,
        cause=new_id("cause"),
        policy="dont-trigger-request" if message.quiet else "after-current-request",
        json_schema=message.json_schema,
    )
    files = []
    for each in message.files:
        path = file_beside(loaded.path, each.path, loaded.node.place)
        name, size = safe_name(each.name), path.stat().st_size
        files.append(Incoming(new_id("file"), name, size, path.read_bytes, actor))
    attach = partial(stage.arrivals.receive, PROJECT, agent, files) if files else None
    stage.agents.send(PROJECT, agent, added, stage.opening(loaded.value), attach=attach)


def _person(stage: Stage, name: str) -> PersonRef:
    """Finds one of the set-up's people by id or by name, or else adds a new member."""
    listed = stage.client.items("people.list")
    id = next((each["id"] for each in listed if name in (each["id"], each["name"])), None)
    if id is None:
        id = "-".join([*re.findall("[a-z0-9]+", name.lower())[:3], digest(name)[:4]])[-60:]
        stage.client.call("people.put", id=id, name=name, role="member")
    return stage.people.require(PROJECT, id).ref


def _events(stage: Stage, agent: str) -> list[Event]:
    return [Event.parse(each) for each in stage.client.items("agents.events", agent=agent)]


def _raise_if_model_failed(events: list[Event]) -> None:
    ended = [
        RequestCompleted.parse(it.payload) for it in events if it.type == RequestCompleted.type
    ]
    if ended and (error := ended[-1].error):
        raise ItxError("UPSTREAM", f"The model request failed. {error.message}")


def _lines(events: list[Event]) -> Iterator[Line]:
    for event in events:
        payload = event.payload
        if event.type == InputAdded.type:
            files = "".join(f"\n[{each['name']}]" for each in payload["files"])
            who, text = payload["origin"], payload["content"] + files
        elif event.type == OutputAdded.type:
            who, text = "model", payload["content"]
        elif event.type == MessageSent.type and payload["kind"] != "answer":
            who, text = payload["kind"], payload["text"]
        else:
            continue
        yield Line(who=who, text=clip(text, _MOST_SHOWN_CHARS))
