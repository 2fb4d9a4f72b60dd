"""`ctx.chat.ask`: a script's question to a person, from its arguments to its outcome."""

import re
from dataclasses import dataclass
from functools import partial
from typing import Annotated

from pydantic import Field, StringConstraints, field_validator

from itx.access.people import People
from itx.agents.agents import Agents
from itx.agents.thread import Summary
from itx.agents.visibility import Visibility
from itx.approvals.deciders import names_a_person
from itx.contexts.arguments import Arguments
from itx.contexts.calls import Call, Effect, Pending, Plan
from itx.contexts.reach import Outward
from itx.executions.questions import Question, Questions, question_id_of, spelling
from itx.platform.actors import PERSON
from itx.platform.clock import epoch_seconds, iso_time
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json, dump_json
from itx.platform.outcomes import Outcome
from itx.platform.texts import clip
from itx.streams.heads import StreamId

# Chat services show this much in one block, in one row of buttons and on one button.
MAX_QUESTION_CHARS, MAX_OPTIONS, MAX_OPTION_CHARS = 3_000, 25, 75
_MAX_RESPONDENTS = 50
_MAX_TIMEOUT_MS = 30 * 86_400_000
_CHAT_USER = re.compile(r"([a-z]+:)?[UW][A-Z0-9_]{1,29}")

_Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class Ask(Arguments):
    shorthand = "question"
    synonyms = {"message": "question", "text": "question", "choices": "options"}
    question: _Text = Field(max_length=MAX_QUESTION_CHARS)
    options: list[Annotated[_Text, Field(max_length=MAX_OPTION_CHARS)]] = Field(
        [], max_length=MAX_OPTIONS
    )
    respondents: list[Annotated[_Text, Field(max_length=110)]] = Field(
        [], alias="from", min_length=1, max_length=_MAX_RESPONDENTS
    )
    timeout_ms: float | None = Field(None, gt=0, le=_MAX_TIMEOUT_MS, strict=True)

    @field_validator("respondents", mode="before")
    @classmethod
    def _one_or_several(cls, given: Json) -> Json:
        return [given] if isinstance(given, str) else given

    @field_validator("options")
    @classmethod
    def _distinct(cls, options: list[str]) -> list[str]:
        if len(set(map(spelling, options))) < len(options):
            raise ValueError("two are the same, apart from their case and spacing")
        return options


@dataclass(frozen=True)
class Asking:
    questions: Questions
    people: People
    agents: Agents

    def plan(self, call: Call, args: Ask) -> Plan:
        question_id = question_id_of(call.execution_id, call.id)
        return Plan(
            Effect.KEYED,
            partial(self._ask, call, args, question_id),
            give_up=partial(self.questions.close, call.project, question_id, "withdrawn"),
            reach=self._reach_past_thread(call, args, question_id),
        )

    def _reach_past_thread(self, call: Call, args: Ask, question_id: str) -> Outward | None:
        """Whoever is named sees the question, so it can carry a private thread's words to them."""
        thread = call.scope.root_agent
        if not (thread and args.respondents) or self.questions.get(call.project, question_id):
            return None
        visibility = Visibility(call.store, self.agents, call.project)
        head = visibility.head(thread)
        readership = visibility.root_of(thread, head)[1] if head else None
        if readership is None or visibility.is_shared(readership):
            return None

        def is_reader(name: str) -> bool:
            person = self.people.get(call.project, name) if names_a_person(name) else None
            if person is None:
                return any(each.name == name for each in readership.speakers)
            return person.role == "admin" or visibility.is_for(person, readership)

        names = {self._respondent(call.project, each) for each in args.respondents}
        if others := ", ".join(sorted(each for each in names if not is_reader(each))):
            place = f"{others}, who may not read this private thread"
            return Outward(writes=True, place=place, brings_text=False)
        return None

    def _ask(self, call: Call, args: Ask, question_id: str) -> Outcome | Pending:
        """It runs again whenever the script wakes, and opens the question only the first time."""
        stored = self.questions.get(call.project, question_id)
        question = stored.value if stored else self._open(call, args, question_id)
        if question.is_open(self.questions.backend.clock.now()):
            return Pending(epoch_seconds(question.expires_at))
        if question.status == "open":  # An answer may yet win the race with this.
            question = self.questions.close(call.project, question_id, "expired") or question
        return _outcome(question)

    def _open(self, call: Call, args: Ask, question_id: str) -> Question:
        backend, thread = self.questions.backend, call.scope.root_agent
        now = backend.clock.now()
        seconds = args.timeout_ms / 1000 if args.timeout_ms else backend.limits.question_seconds
        if thread:
            self._check_thread(call.project, thread)
        question = Question(
            question_id=question_id,
            execution_id=call.execution_id,
            agent=call.scope.agent,
            thread=thread,
            question=args.question,
            options=args.options,
            respondents=[self._respondent(call.project, each) for each in args.respondents],
            created_at=iso_time(now),
            expires_at=iso_time(now + seconds),
            taint=call.taint,
        )
        self.questions.open(call.project, question)
        return question

    def _check_thread(self, project: str, name: str) -> None:
        head = self.questions.streams.head(StreamId.of_agent(project, name))
        summary = Summary.stored_in(head.value) if head else Summary()
        if summary.archived:
            raise ItxError("CONFLICT", "The thread is archived, so nobody was asked.")
        self.questions.backend.limits.check_count(
            "This thread",
            summary.questions + 1,
            "open questions",
            "max_thread_questions",
            "Wait for some to be answered.",
        )

    def _respondent(self, project: str, given: str) -> str:
        """A question that nobody can answer is refused now, and not left to time out."""
        name = given.removeprefix(f"{PERSON}:")
        if _CHAT_USER.fullmatch(name):
            return name.rpartition(":")[2]
        person = self.people.get(project, name) if names_a_person(name) else None
        if person is None:
            raise ItxError(
                "BAD_REQUEST",
                f"from: {dump_json(given)} is not the id of a person, nor that of a chat user, "
                "such as U012AB3CD. Nobody was asked.",
            )
        if person.role == "viewer":
            raise ItxError("BAD_REQUEST", f"from: {name} is a viewer, who may not answer.")
        return name


def _outcome(question: Question) -> Outcome:
    if question.status == "answered":
        person = question.person and {"id": question.person.id, "name": question.person.name}
        files = {"files": question.files} if question.files else {}
        value = {"answer": question.answer, "person": person, **files}
        return Outcome(value=value, taint=question.answer_taint)
    quoted, details = dump_json(clip(question.question, 200)), {"questionId": question.question_id}
    if question.status == "expired":
        return Outcome.failed(ItxError("TIMEOUT", f"Nobody answered {quoted} in time.", details))
    return Outcome.failed(ItxError("CANCELLED", f"The question {quoted} was withdrawn.", details))
