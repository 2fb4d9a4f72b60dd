"""Given these events, expect this state."""

import json
from operator import attrgetter

import pytest

from itx.agents import events as e
from itx.agents.fold import PAYLOADS
from itx.agents.settings import AgentSettings
from itx.agents.state import AgentState, Backlog, Child, Note, OpenRequest, PendingRequest
from itx.executions.events import (
    ApprovalDecided,
    ApprovalRequested,
    ConnectionAwaited,
    QuestionAsked,
    QuestionClosed,
)
from itx.models.model import Usage
from itx.platform.clock import iso_time
from itx.streams.events import Draft, Payload
from itx.streams.retired import Skipped
from tests.support.agent_events import (
    ALICE,
    ANSWER,
    ARCHIVE_BY_100,
    ASK,
    RECEIVED,
    ROUTE,
    STOP,
    cancelled,
    completed,
    given,
    ran,
    reported,
    runs,
    says,
    started,
)

USAGE = Usage(input_tokens=10, output_tokens=2)
SETTINGS = AgentSettings(instructions="Be brief.")
CONFIGURED = e.AgentConfigured(settings=SETTINGS, actor=ALICE)
SCAN = e.AttachedFile(name="scan.pdf")
OUTPUT = e.OutputAdded(content="Hello.", request_id="req")
TOO_LONG = [says(), started(), completed(ok=False, retry_below_tokens=900)]
MAYBE_TOO_LONG = [says(), started(), completed(ok=False, retry_below_tokens=900, is_guess=True)]
NO_SUMMARY = [says(), started(purpose="compaction"), completed(ok=False)]
COMPACTED = e.Compacted(summary="So far.", through=1)
FIRST = e.TranscriptEntry(offset=1, origin="person", at=iso_time(1), text="One")
NOTED = e.CapabilityNoted(name="kv", instructions="Stores values.")
POSTPONED = e.Postponed(offset=2, until=iso_time(50))

VIEWS = {
    "viewed": lambda state: [each.viewed for each in state.executions],
    "transcript": lambda state: [each.text for each in state.transcript],
    "inbox": lambda state: [each.text for each in state.inbox],
    "origins": lambda state: [each.origin for each in state.transcript + state.inbox],
    "outbox": lambda state: [(each.event.offset, each.started) for each in state.outbox],
    "follow_ups": lambda state: [each.offset for each in state.follow_ups],
    "executions": lambda state: [each.id for each in state.executions],
    "questions": lambda state: [each.id for each in state.questions],
    "spoke": lambda state: [each.spoke for each in state.executions],
    "results": lambda state: [each.execution.id for each in state.pending_results],
    "stopped": lambda state: [
        each.stopped for each in state.executions + [r.execution for r in state.pending_results]
    ],
}
"""Shorter forms of the state's lists. Any other key of an expectation is an attribute's path."""


def pending(first_at, last_at, debounced):
    return {
        "pending_request": PendingRequest(first_at=first_at, last_at=last_at, debounced=debounced)
    }


NO_REQUEST_PENDING = {"pending_request": None}

CASES = {
    # Setting up
    "creation": (
        [e.AgentCreated(source="cli")],
        {"created.source": "cli", "created_at": iso_time(1)},
    ),
    "new settings forget the ceiling": (
        [*TOO_LONG, CONFIGURED],
        {"settings": SETTINGS, "prompt_ceiling": None},
    ),
    "so does a new preset": (
        [e.AgentCreated(preset="a"), *TOO_LONG, e.PresetChosen(preset="b")],
        {"created.preset": "b", "prompt_ceiling": None},
    ),
    "the seed's version never falls": (
        [e.AgentSeeded(context_id="ctx", version=3), e.AgentSeeded(context_id="ctx", version=2)],
        {"context_id": "ctx", "seed_version": 3},
    ),
    "a note gives a capability": ([NOTED], {"capabilities": {"kv"}}),
    "an empty note takes it away": (
        [NOTED, NOTED.replace(instructions=None)],
        {"capabilities": set(), "notes": {"kv": Note(instructions=None, revision=2)}},
    ),
    "a child is remembered": (
        [e.ChildCreated(name="kid", cause="c")],
        {"children": [Child(name="kid", cause="c")]},
    ),
    "an import keeps the conversation, and no authority or open work": (
        [CONFIGURED, ROUTE, says(), runs(), ran(), runs("exe_2"), says(), e.AgentImported()],
        {
            "origins": ["person", "script", "person"],
            "title": "Hi",
            "settings": AgentSettings(),
            "route": None,
            "in_turn": False,
            "last_input_offset": 8,
        },
    ),
    # Input
    "queued input is only counted": (
        [says(), says("Two", queued=True), says("Three", queued=True)],
        {"inbox": ["Hi"], "backlog": Backlog(after=1, count=2, chars=8, last_trigger=3)},
    ),
    "until it is read into the inbox": (
        [says("One", queued=True), says("Two", queued=True), e.BacklogRead(entries=[FIRST])],
        {"inbox": ["One"], "backlog": Backlog(after=1, count=1, chars=3, last_trigger=2)},
    ),
    "a request leaves what it does not take, and the next follows": (
        [says("One"), says("Two"), started(taken=[1], reply_follows=True), completed()],
        {"transcript": ["One"], "inbox": ["Two"]} | pending(4, 4, False),
    ),
    "a shorter retry gives back what it cannot take": (
        [says("One"), says("Two"), started(), cancelled("lost"), started(taken=[1])],
        {"transcript": ["One"], "inbox": ["Two"]},
    ),
    "a burst of input awaits one request": (
        [says(" One\n two ", cause="c"), says("Three")],
        {"inbox": [" One\n two ", "Three"], "title": "One two", "cause": "c"} | pending(1, 2, True),
    ),
    "quiet input awaits none": (
        [says(policy="dont-trigger-request")],
        {"inbox": ["Hi"], "last_input_offset": 1} | NO_REQUEST_PENDING,
    ),
    "a summary that is asked for again takes nothing off the count of requests": (
        [says(), started(), completed(), started(purpose="compaction"), cancelled("lost")],
        {"requests_in_a_row": 1},
    ),
    "input lets a request finish": ([says(), started(), says()], {"request.cancel_for": None}),
    "unless it interrupts": (
        [says(), started(), says(policy="interrupt-current-request")],
        {"request.cancel_for": "interrupted"},
    ),
    "a pause drops the pending request": (
        [says(), e.Paused(reason="Budget.")],
        {"paused": "Budget."} | NO_REQUEST_PENDING,
    ),
    "outside input starts afresh": (
        [says(), started(), completed(ok=False), *TOO_LONG[1:], e.Paused(reason="r"), says()],
        {"paused": None, "requests_in_a_row": 0, "retries": 0, "ending": None},
    ),
    "a script's result does not": (
        [says(), started(), completed(), runs(), ran(), reported()],
        {"requests_in_a_row": 1, "last_input_offset": 1, "results": []} | pending(6, 6, False),
    ),
    # Model requests
    "a request carries the inbox": (
        [says(), started()],
        {"request": OpenRequest(id="req", model="m", purpose="reply"), "transcript": ["Hi"]}
        | NO_REQUEST_PENDING,
    ),
    "input during a request follows its reply": (
        [says(), started(), says("More"), completed(), OUTPUT],
        {"transcript": ["Hi", "Hello."], "inbox": ["More"], "request": None},
    ),
    "a reply is kept as it is to be remembered": (
        [OUTPUT.replace(remembered="Short."), OUTPUT.replace(remembered="")],
        {"transcript": ["Short."]},
    ),
    "a reply with no request answers the inbox": (
        [says(), OUTPUT.replace(request_id=None)],
        {"transcript": ["Hi", "Hello."], "inbox": []},
    ),
    "usage adds up": (
        [started(), completed(usage=USAGE, cost_micros=5), e.UsageRecorded(usage=USAGE)],
        {"spend.input_tokens": 20, "spend.requests": 2, "spend.cost_micros": 5},
    ),
    "a failure ends the turn": (
        [says(), started(), completed(ok=False)],
        {"ending": "failed", "in_turn": False},
    ),
    "a lost request is made again": (
        [says(), started(), cancelled("lost")],
        {"request": None, "retries": 1, "requests_in_a_row": 0} | pending(3, 3, False),
    ),
    "so is one that an archive cancelled": (
        [says(), started(), cancelled("archived")],
        {"retries": 0} | pending(3, 3, False),
    ),
    "a stopped one is not": ([says(), started(), cancelled("stopped")], {"in_turn": False}),
    # Long conversations
    "an overflow sets a ceiling": (
        TOO_LONG,
        {"prompt_ceiling": 900, "retries": 1} | pending(3, 3, False),
    ),
    "a ceiling that helped stays": (
        [*TOO_LONG, started(), completed(), COMPACTED],
        {"prompt_ceiling": 900, "retries": 0},
    ),
    "one that did not goes": ([*TOO_LONG, started(), completed(False)], {"prompt_ceiling": None}),
    "another model has none": (
        [*MAYBE_TOO_LONG, started("other")],
        {"prompt_ceiling": None, "ceiling_is_guess": False},
    ),
    "a summary ends a guessed one": ([*MAYBE_TOO_LONG, COMPACTED], {"prompt_ceiling": None}),
    "asking for a summary leaves the reply pending": (
        NO_SUMMARY,
        {"compaction_failed": True, "requests_in_a_row": 0, "ending": None} | pending(1, 1, True),
    ),
    "replies without a summary are counted": (
        [*NO_SUMMARY, started(), completed(), says()],
        {"replies_without_summary": 1, "compaction_failed": False},
    ),
    "a summary replaces the older entries": (
        [*NO_SUMMARY, started(), completed(), OUTPUT, COMPACTED],
        {"summary": "So far.", "transcript": ["Hello."], "replies_without_summary": 0},
    ),
    # Scripts and stopping
    "a script's end leaves a result": (
        [runs(), runs("exe_2"), ran(), ran("exe_unknown")],
        {"executions": ["exe_2"], "results": ["exe_1"]},
    ),
    "a message marks the script that sent it": (
        [runs(), runs("exe_2"), e.MessageSent(text="Hi", execution_id="exe_2")],
        {"spoke": [False, True]},
    ),
    "or all, if it names none": ([runs(), e.MessageSent(text="Hi")], {"spoke": [True]}),
    "so does a post of its own, with nothing to deliver": (
        [ROUTE, runs(), runs("exe_2"), e.ScriptSpoke(execution_id="exe_1")],
        {"spoke": [True, False], "outbox": []},
    ),
    "a file that is viewed waits with its own script": (
        [runs(), runs("exe_2"), e.FileViewed(execution_id="exe_2", file=SCAN)],
        {"viewed": [[], [SCAN]], "inbox": []},
    ),
    "a stop marks all open work, and tells the model once": (
        [says(), started(), runs(), runs("exe_2"), ran(), says(), STOP, STOP],
        {
            "request.cancel_for": "stopped",
            "stopped": [True, True],
            "origins": ["person", "person", "runtime"],
            "follow_ups": [7, 8],
        }
        | NO_REQUEST_PENDING,
    ),
    "an idle model is not told": ([STOP], {"inbox": [], "ending": "stopped"}),
    "a stop outranks a later reason": (
        [started(), STOP, e.Archived()],
        {"request.cancel_for": "stopped"},
    ),
    # Asks
    "an ask's answer is the last thing said": (
        [says(ask=ASK), ANSWER, e.MessageSent(text="42", kind="result"), says()],
        {"asks": [ASK], "answer": "Hello."},
    ),
    "it does not outlast the ask": (
        [says(ask=ASK), ANSWER, e.AsksAnswered(call_ids=[ASK.call_id]), says()],
        {"asks": [], "answer": None},
    ),
    # The channel
    "without a channel nothing is delivered": ([ANSWER], {"outbox": []}),
    "a wait for an account is not delivered, since its link is private": (
        [ROUTE, ConnectionAwaited(execution_id="exe_1", key="GITHUB")],
        {"outbox": []},
    ),
    "with one, messages, approvals and the archive are": (
        [
            ROUTE,
            ANSWER,
            ApprovalRequested(approval_id="apr", execution_id="exe_1", path=["fetch"]),
            ApprovalDecided(approval_id="apr", execution_id="exe_1", verdict="denied"),
            e.Archived(),
        ],
        {"route.kind": "chat", "outbox": [(n, False) for n in (2, 3, 4, 5)]},
    ),
    "a question is open until it is closed, and both are delivered": (
        [
            ROUTE,
            *(
                QuestionAsked(
                    question_id=each, execution_id="exe_1", question="?", expires_at=iso_time(9)
                )
                for each in ("first", "second")
            ),
            QuestionClosed(question_id="first", execution_id="exe_1", status="answered"),
        ],
        {"questions": ["second"], "outbox": [(n, False) for n in (2, 3, 4)]},
    ),
    "detaching keeps only a delivery that has begun": (
        [ROUTE, ANSWER, ANSWER, e.DeliveryStarted(offset=2), Draft(ROUTE.type, None)],
        {"route": None, "outbox": [(2, True)]},
    ),
    "a job can be postponed": ([ROUTE, ANSWER, POSTPONED], {"postponed": {2: 50}}),
    "a finished job leaves nothing": (
        [ROUTE, ANSWER, RECEIVED, RECEIVED, POSTPONED, *(e.FollowedUp(offset=n) for n in (2, 3))],
        {"outbox": [], "follow_ups": [4], "postponed": {}},
    ),
    # Archiving
    "an archive can be deferred": ([ARCHIVE_BY_100], {"archive_by": 100, "archived": False}),
    "and called off": ([ARCHIVE_BY_100, e.ArchiveCancelled(reason="input")], {"archive_by": None}),
    "an archive cancels the request": (
        [started(), ARCHIVE_BY_100, e.Archived()],
        {"archived": True, "archive_by": None, "request.cancel_for": "archived"},
    ),
    "unarchiving is followed up": (
        [e.Archived(), e.Unarchived()],
        {"archived": False, "follow_ups": [2]},
    ),
    "a message that waits is kept out of the conversation": (
        [says("One"), says("Two", json_schema={}, waits=True)],
        {"inbox": ["One"], "typed": None},
    ),
    "a message that is taken begins its own turn": (
        [says("Two", json_schema={}, waits=True), e.InputTaken(offset=1)],
        {"inbox": ["Two"], "typed.offset": 1, "waiting": [], "wants_request": True},
    ),
    "a fallback that answers keeps the turn": (
        [
            *(says(), started(), completed(ok=False, model="m", falls_back=True)),
            *(started("spare"), completed(model="spare")),
        ],
        {"fallback": "spare", "failed_models": {}, "requests_in_a_row": 1},
    ),
    "a later try asks the model again": (
        [says(origin="webhook"), started(), completed(False, retry_at=iso_time(50)), e.RetryDue()],
        {"wants_request": True, "retry_at": None, "later_tries": 1, "unattended": True},
    ),
}

IGNORED = [
    Skipped(was="codemode/gone"),
    Draft("agent/input-added", {"content": None}),
    Draft("agent/from-a-later-release", {}),
    Draft("users/own", {}),
]


@pytest.mark.parametrize(("events", "expected"), CASES.values(), ids=CASES)
def test_the_state_that_follows_from_events(events, expected):
    state = given(*events)
    assert {key: VIEWS.get(key, attrgetter(key))(state) for key in expected} == expected
    stored = json.loads(state.model_dump_json())
    assert AgentState.model_validate(stored) == state, "A snapshot would differ."


@pytest.mark.parametrize("event", IGNORED, ids=attrgetter("type"))
def test_a_retired_malformed_or_unknown_event_changes_nothing(event):
    assert given(says(), event) == given(says())


def test_a_state_is_stored_under_the_names_of_format_1():
    stored = given(*TOO_LONG, runs(), ran()).to_json()
    assert (stored["setbacks"], stored["wanted"]["firstAt"], len(stored["unreported"])) == (1, 3, 1)


def test_every_event_has_a_rule_and_every_rule_has_a_case():
    kinds = [each for each in vars(e).values() if isinstance(each, type)]
    declared = {each.type for each in kinds if issubclass(each, Payload) and "type" in vars(each)}
    tested = {each.type for events, _ in CASES.values() for each in events} | {Skipped.type}
    assert declared <= PAYLOADS.keys() <= tested
