"""Questions that scripts have put to people: opening, finding and closing them.

Every change is one transaction that is conditional on the question and on its execution. So the
first answer, the time-out or a withdrawal wins, and a script that has ended takes no answer.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from pydantic import Field

from itx.contexts.calls import execution_partition
from itx.executions.events import QuestionAsked, QuestionClosed, QuestionStatus
from itx.executions.executions import Executions
from itx.executions.records import Execution
from itx.platform.actors import Actor, Named, PersonRef
from itx.platform.backend import Backend
from itx.platform.clock import epoch_seconds
from itx.platform.errors import ItxError
from itx.platform.quota import Quota
from itx.platform.store import Store, Stored, put, retry_on_conflict
from itx.platform.table import Action, Check, ConditionFailed, Delete, Expect, Key, Put
from itx.platform.taint import Taint
from itx.streams.announcements import Announcement, Listeners, Topic, listeners_key
from itx.streams.events import Draft
from itx.streams.heads import StreamId
from itx.streams.streams import Streams
from itx.streams.wakes import Wake, send_wake

_PREFIX = "question#"
_MAX_ID_CHARS = 200


class Question(Named):
    question_id: str
    execution_id: str
    agent: str | None = None
    thread: str | None = Field(None, description="The agent in whose thread it is asked.")
    question: str
    options: list[str] = Field([], description="With none, any text answers it.")
    respondents: list[str] = Field([], alias="from", description="If any, only they may answer.")
    created_at: str
    expires_at: str
    taint: Taint | None = Field(None, description="That of the script which wrote it.")
    status: QuestionStatus = "open"
    answer: str | None = None
    files: list[str] = Field([], description="The paths of the files that came with the answer.")
    answer_taint: Taint | None = None
    actor: Actor | None = Field(None, description="Who answered it, or cancelled its script.")
    person: PersonRef | None = None

    def is_open(self, now: float) -> bool:
        """One that is overdue takes no answer, even before its script has woken to close it."""
        return self.status == "open" and now < epoch_seconds(self.expires_at)

    def accepted(self, text: str) -> str | None:
        """The answer that a text amounts to. An option is matched whatever its case."""
        if not self.options:
            return text
        return next((each for each in self.options if spelling(each) == spelling(text)), None)


def spelling(option: str) -> str:
    return " ".join(option.split()).casefold()


def question_id_of(execution_id: str, call_id: str) -> str:
    """The id names the execution too, so that it alone finds the question's row."""
    return f"que_{execution_id.removeprefix('exe_')}_{call_id.removeprefix('call_')}"


def asked_in(store: Store, project: str, execution_id: str) -> list[Question]:
    rows = store.query(execution_partition(project, execution_id), Question, prefix=_PREFIX)
    return [row.value for row in rows]


@dataclass(frozen=True)
class Change:
    """Append `draft` to the question's thread together with `actions`, then send `wakes`."""

    draft: Draft
    actions: list[Action]
    wakes: list[Wake]


@dataclass(frozen=True)
class Questions:
    backend: Backend
    streams: Streams
    executions: Executions

    def get(self, project: str, question_id: str) -> Stored[Question] | None:
        return next(iter(self.get_many(project, [question_id])), None)

    def get_many(self, project: str, ids: Sequence[str]) -> list[Stored[Question]]:
        keys = [_key(project, each) for each in ids if len(each) <= _MAX_ID_CHARS]
        return self.backend.store.get_many(keys, Question)

    def listed(self, project: str, after: str | None = None) -> Iterator[tuple[str, Question]]:
        """The open ones, oldest first, each with the cursor that continues after it."""
        now = self.backend.clock.now()
        for row in self.backend.store.table.query(_listing(project), after=after):
            stored = self.get(project, row.key.sort.rpartition("#")[2])
            if stored and stored.value.is_open(now):
                yield row.key.sort, stored.value

    def live_execution(self, project: str, question: Question) -> Stored[Execution] | None:
        stored = self.executions.get(project, question.execution_id)
        is_live = stored and stored.value.status != "completed" and not stored.value.cancelled_by
        return stored if is_live else None

    def open(self, project: str, question: Question) -> None:
        """A repeat does nothing."""
        Quota(self.backend, _listing(project)).admit_row(
            "The project", "open questions", "max_open_questions", "Wait for some to be answered."
        )
        row = put(_key(project, question.question_id), question, Expect.ABSENT)
        draft = QuestionAsked(**dict(question)).draft()
        for _ in retry_on_conflict(f"the question {question.question_id}"):
            execution = self.live_execution(project, question)
            if execution is None:
                raise ItxError("CANCELLED", "The script has ended, so nobody was asked.")
            news = self._news("question.asked", execution.value, question)
            actions: list[Action] = [row, Put(_listing_key(project, question), "{}")]
            actions += [Check(execution.key, execution.tag), *(news.added() if news else [])]
            try:
                self.commit(project, question, Change(draft, actions, [news.wake] if news else []))
                return
            except ConditionFailed as failure:
                if row.key in failure.keys:
                    return

    def closing(
        self,
        project: str,
        stored: Stored[Question],
        closed: Question,
        execution: Stored[Execution] | None,
        signal: bool = True,
    ) -> Change:
        """The change that closes it. With `signal`, its script looks at it again."""
        actions: list[Action] = [
            put(stored.key, closed, stored.tag),
            Delete(_listing_key(project, closed)),
        ]
        wakes = []
        if news := execution and self._news("question.closed", execution.value, closed):
            actions, wakes = [*actions, *news.added()], [news.wake]
        if signal and execution and execution.value.status != "completed":
            actions += self.executions.signalled(execution)[1]
            wakes.append(execution.value.wake)
        return Change(QuestionClosed(**dict(closed)).draft(), actions, wakes)

    def close(
        self,
        project: str,
        question_id: str,
        status: QuestionStatus,
        actor: Actor | None = None,
        signal: bool = False,
    ) -> Question | None:
        """Close it unanswered if it is still open, and give it as it has ended."""
        for _ in retry_on_conflict(f"the question {question_id}"):
            stored = self.get(project, question_id)
            if stored is None or stored.value.status != "open":
                return stored.value if stored else None
            closed = stored.value.replace(status=status, actor=actor)
            execution = self.executions.get(project, closed.execution_id)
            change = self.closing(project, stored, closed, execution, signal)
            with suppress(ConditionFailed):
                try:
                    self.commit(project, closed, change)
                except ItxError as error:
                    if error.code != "NOT_FOUND":
                        raise
                    self.commit(project, closed.replace(thread=None), change)  # It is deleted.
                return closed
        raise AssertionError("retry_on_conflict raises once its attempts are used up")

    def withdraw_all(self, execution: Execution, signal: bool = False) -> None:
        project, actor = execution.project, execution.cancelled_by
        for each in asked_in(self.backend.store, project, execution.id):
            if each.status == "open":
                self.close(project, each.question_id, "withdrawn", actor, signal)

    def commit(self, project: str, question: Question, change: Change) -> None:
        if question.thread:
            stream = StreamId.of_agent(project, question.thread)
            self.streams.append(stream, [change.draft], change.actions)
        else:
            self.backend.store.write(*change.actions)
        self.wake(change)

    def wake(self, change: Change) -> None:
        for each in change.wakes:
            send_wake(self.backend, each)

    def _news(self, topic: Topic, execution: Execution, question: Question) -> Announcement | None:
        project, now = execution.project, self.backend.clock.now()
        listeners = self.backend.store.read(listeners_key(project), Listeners)
        if listeners is None or topic not in listeners.topics:
            return None
        data = question.to_json()
        return Announcement.of(project, topic, now, data, question.thread, execution.cause)


def _key(project: str, question_id: str) -> Key:
    execution_id = f"exe_{question_id.removeprefix('que_').rpartition('_')[0]}"
    return Key(execution_partition(project, execution_id), _PREFIX + question_id)


def _listing(project: str) -> str:
    return f"questions#{project}"


def _listing_key(project: str, question: Question) -> Key:
    return Key(_listing(project), f"{question.created_at}#{question.question_id}")
