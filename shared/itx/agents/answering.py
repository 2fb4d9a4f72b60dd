"""Answering a script's question, by naming it or by an ordinary reply in its thread."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from itx.agents.agents import Agents, input_audit
from itx.agents.events import Answered, InputAdded
from itx.agents.thread import Thread
from itx.approvals.deciders import Decider
from itx.contexts.turns import turn_id
from itx.executions.questions import Change, Question, Questions
from itx.executions.records import Execution, transition
from itx.platform.backend import Backend
from itx.platform.errors import ItxError
from itx.platform.jsontext import dump_json
from itx.platform.store import Stored, retry_on_conflict
from itx.platform.table import Action, ConditionFailed
from itx.streams.events import Event
from itx.streams.streams import Duplicate, Streams, WriteConflict


@dataclass(frozen=True)
class Reply:
    """What someone has said, who may talk to the agent."""

    sender: Decider
    text: str
    """Their words alone, which the script gets."""
    added: InputAdded
    """The message as the thread keeps it, with its person, its files and its taint."""
    idempotency_key: str | None = None


def may_answer(sender: Decider, question: Question) -> bool:
    named = question.respondents
    return not sender.is_viewer and (not named or any(map(sender.is_called, named)))


def meant_by(reply: Reply, questions: Sequence[Question]) -> Question | None:
    """Which of a thread's open questions, given oldest first, an ordinary reply answers. Pure."""
    theirs = [each for each in questions if may_answer(reply.sender, each)]
    chosen = [each for each in theirs if each.options and each.accepted(reply.text) is not None]
    if chosen and not reply.added.files:
        return chosen[0] if len(chosen) == 1 else None  # A "yes" to two questions answers neither.
    return next((each for each in theirs if not each.options), None)


@dataclass(frozen=True)
class Answering:
    backend: Backend
    streams: Streams
    agents: Agents
    questions: Questions

    def answer(self, project: str, question_id: str, reply: Reply) -> Question:
        """Raises unless this answer wins, or repeats the one that did."""
        for _ in retry_on_conflict(f"the question {question_id}"):
            stored = self.questions.get(project, question_id)
            if stored is None:
                raise ItxError("NOT_FOUND", f"There is no question {question_id[:100]}.")
            question = stored.value
            answer = _checked(question, reply)
            given = (answer, reply.added.actor, reply.added.person)
            if (question.answer, question.actor, question.person) == given:
                return question
            thread = self.agents.thread(project, question.thread) if question.thread else None
            with suppress(WriteConflict, ConditionFailed):
                if self._commit(project, thread, stored, reply) is None:
                    raise _too_late(question, self.backend.clock.now())
                return _answered(question, reply)
        raise AssertionError("retry_on_conflict raises once its attempts are used up")

    def reply(
        self, project: str, agent: str, reply: Reply, among: Collection[str] | None = None
    ) -> Event | None:
        """The reply's event, or None if it answers nothing and is still to be sent as a message.

        `among` has the ids of the questions that its sender can have seen, if that is not all.
        """
        key, now = reply.idempotency_key, self.backend.clock.now()
        for _ in retry_on_conflict(f"the agent {agent}"):
            thread = self.agents.thread(project, agent)
            if key and (first := self.streams.find(thread.head, key)):
                return first
            ids = [it.id for it in thread.state.questions if among is None or it.id in among]
            found = {it.value.question_id: it for it in self.questions.get_many(project, ids)}
            meant = meant_by(reply, [it.value for it in found.values() if it.value.is_open(now)])
            if meant is None:
                return None
            try:
                events = self._commit(project, thread, found[meant.question_id], reply)
                return events[-1] if events else None
            except Duplicate as duplicate:
                return duplicate.event
            except (WriteConflict, ConditionFailed):
                # If its question has just closed, the reply must not fall to the next one.
                among = [meant.question_id]
        raise AssertionError("retry_on_conflict raises once its attempts are used up")

    def _commit(
        self, project: str, thread: Thread | None, stored: Stored[Question], reply: Reply
    ) -> list[Event] | None:
        """None if it is too late."""
        question, now = stored.value, self.backend.clock.now()
        self.backend.limits.check_size("The answer", reply.text, "max_message_bytes")
        execution = self.questions.live_execution(project, question)
        if not (execution and question.is_open(now)):
            return None
        if thread and (not thread.cursor.exists or _is_ending(thread, question)):
            return None
        execution = _having_heard(execution, reply, question)
        change = self.questions.closing(project, stored, _answered(question, reply), execution)
        audit = input_audit(project, question.thread, reply.added, now, question.question_id)
        actions = [*change.actions, *audit, *self._askers_told(project, question, reply)]
        if thread is None:
            self.questions.commit(project, question, replace(change, actions=actions))
            return []
        return self._submit(thread, question, reply, replace(change, actions=actions))

    def _submit(
        self, thread: Thread, question: Question, reply: Reply, change: Change
    ) -> list[Event]:
        """The message asks for no reply, since the outcome of the script will wake the model."""
        added = reply.added.replace(
            policy="dont-trigger-request",
            is_history=True,
            # The script wrote the options, so choosing one is not typing its address.
            typed_urls=[] if question.options else reply.added.typed_urls,
            answers=Answered(question_id=question.question_id, question=question.question),
        )
        events = thread.submit([change.draft, added.draft(reply.idempotency_key)], change.actions)
        self.questions.wake(change)
        return events

    def _askers_told(self, project: str, question: Question, reply: Reply) -> list[Action]:
        """The scripts that wait for a sub-agent are steered by its question's answer too."""
        ids: set[str] = set()
        name = question.agent
        while name and name != question.thread:
            state = self.agents.thread(project, name).state
            ids |= {each.execution_id for each in state.asks}
            name = state.created.parent
        waiting = self.questions.executions.get_many(project, sorted(ids - {question.execution_id}))
        heard = ((each, _having_heard(each, reply, question).value) for each in waiting)
        return [it for old, new in heard if new != old.value for it in transition(old, new)[1]]


def _checked(question: Question, reply: Reply) -> str:
    if not may_answer(reply.sender, question):
        who = " or ".join(question.respondents) or "someone who may talk to the agent"
        raise ItxError("FORBIDDEN", f"Only {who} may answer this question.")
    answer = question.accepted(reply.text)
    if answer is None:
        options = ", ".join(map(dump_json, question.options))
        raise ItxError("BAD_REQUEST", f"answer: give one of {options}.")
    if not answer.strip():
        raise ItxError("BAD_REQUEST", "answer: it is empty.")
    return answer


def _answered(question: Question, reply: Reply) -> Question:
    added = reply.added
    return question.replace(
        status="answered",
        answer=question.accepted(reply.text),
        files=[each.path for each in added.files if each.path],
        answer_taint=added.taint,
        actor=added.actor,
        person=added.person,
    )


def _is_ending(thread: Thread, question: Question) -> bool:
    """Whether the worker is about to withdraw the question, upon an archive or a stop."""
    state = thread.state
    stopped = (
        each.offset < state.stopped_at
        for each in state.questions
        if each.id == question.question_id
    )
    return state.archived or any(stopped)


def _having_heard(stored: Stored[Execution], reply: Reply, question: Question) -> Stored[Execution]:
    """Someone else's words may now steer the script, so its person must confirm afresh."""
    turn, person = stored.value.turn, reply.added.person
    is_own = person and turn.person and person.account == turn.person.account
    if is_own and not reply.added.taint:
        return stored
    turn = turn.replace(id=turn_id(turn.id, question.question_id), others_spoke=True)
    return replace(stored, value=stored.value.replace(turn=turn))


def _too_late(question: Question, now: float) -> ItxError:
    status = question.status
    if status == "open":
        status = "withdrawn" if question.is_open(now) else "expired"
    what = {"answered": "was already answered", "expired": "has expired"}
    message = f"This question {what.get(status, 'was withdrawn')}."
    return ItxError("CONFLICT", message, {"status": status})
