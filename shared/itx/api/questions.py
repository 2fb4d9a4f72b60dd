"""Listing and answering the questions that scripts ask. No script may do either."""

from dataclasses import dataclass

from pydantic import Field

from itx.access.people import People
from itx.agents.answering import Answering, Reply, may_answer
from itx.api.caller import Caller
from itx.api.paging import Paged
from itx.api.procedure import procedure
from itx.api.speaking import Speech, message_of, sender_of
from itx.executions.questions import Question, Questions
from itx.platform.clock import Clock
from itx.platform.errors import ItxError
from itx.platform.records import Input, Record


class ListQuestions(Paged):
    agent: str | None = Field(None, description="Only those in this agent's thread, or by it.")


class QuestionInfo(Question):
    you_may_answer: bool = False


class QuestionPage(Record):
    questions: list[QuestionInfo]
    next: str | None = None


class OneQuestion(Input):
    question_id: str


class AnswerQuestion(Speech, OneQuestion):
    answer: str = Field(description="One of its `options`, or any text if it has none.")


@dataclass(frozen=True)
class QuestionProcedures:
    clock: Clock
    questions: Questions
    answering: Answering
    people: People

    @procedure(
        "questions.list", "GET /questions", role="viewer", access="agent", capability="agents"
    )
    def list_questions(self, caller: Caller, args: ListQuestions) -> QuestionPage:
        """The open questions, oldest first."""
        if args.agent is not None:
            caller.agent_name(args.agent)

        def shown(question: Question) -> QuestionInfo | None:
            is_wanted = args.agent is None or args.agent in (question.agent, question.thread)
            return (
                self._info(caller, question) if is_wanted and self._sees(caller, question) else None
            )

        listed = self.questions.listed(caller.project, caller.place(args.after))
        found, following = caller.page(((at, shown(each)) for at, each in listed), args.limit)
        return QuestionPage(questions=found, next=following)

    @procedure(
        "questions.get",
        "GET /questions/{questionId}",
        role="viewer",
        access="agent",
        capability="agents",
    )
    def get_question(self, caller: Caller, args: OneQuestion) -> QuestionInfo:
        """A question, open or closed."""
        return self._info(caller, self._require(caller, args.question_id))

    @procedure(
        "questions.answer",
        "POST /questions/{questionId}",
        role="member",
        access="agent",
        capability="agents",
        keyed=True,
    )
    def answer_question(self, caller: Caller, args: AnswerQuestion) -> QuestionInfo:
        """Answer a question. The first valid answer wins, and a different one later is a 409."""
        self._require(caller, args.question_id)
        added = message_of(caller, self.people, args, args.answer, self.clock.now())
        reply = Reply(sender_of(self.people, caller, added.person), args.answer, added)
        return self._info(caller, self.answering.answer(caller.project, args.question_id, reply))

    def _require(self, caller: Caller, question_id: str) -> Question:
        stored = self.questions.get(caller.project, question_id)
        if stored is None or not self._sees(caller, stored.value):
            raise ItxError("NOT_FOUND", f"There is no question {question_id[:100]}.")
        return stored.value

    def _sees(self, caller: Caller, question: Question) -> bool:
        """Whoever is named sees the question, even if they may not read its thread."""
        if caller.own_agent and caller.own_agent != question.thread:
            return False
        if caller.sees_context(question.thread):
            return True
        return bool(question.respondents) and self._may_answer(caller, question)

    def _may_answer(self, caller: Caller, question: Question) -> bool:
        return may_answer(sender_of(self.people, caller, caller.person), question)

    def _info(self, caller: Caller, question: Question) -> QuestionInfo:
        caller.take_in(question.taint or question.answer_taint)
        may = question.is_open(self.clock.now()) and self._may_answer(caller, question)
        return QuestionInfo(**dict(question), you_may_answer=may)
