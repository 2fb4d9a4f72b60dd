"""`itx test`: a script and the set-up's capabilities, run dry against a recording."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from difflib import unified_diff
from itertools import islice

from itx.api.definitions import SOURCE
from itx.apply.documents import Problem
from itx.contexts.calls import Pending
from itx.executions.events import ExecutionRequested
from itx.executions.issued import CallResult, Dropped, IssuedCall
from itx.executions.journal import History, JournalEntry
from itx.executions.records import Execution, Script
from itx.platform.errors import ItxError
from itx.platform.ids import digest, new_id
from itx.platform.jsontext import Json, dump_json, parse_json
from itx.platform.outcomes import Outcome
from itx.platform.texts import clip
from itx.rehearsal.calls import MadeCall, outcome_of, written_args
from itx.rehearsal.folder import Loaded
from itx.rehearsal.formats import DEFAULT_AGENT, RecordedCall, ScriptTest
from itx.rehearsal.patterns import common_pattern, fits, operator_of, pinned, reconciled, words_of
from itx.rehearsal.stage import PROJECT, Production, Stage, Stages
from itx.rehearsal.workers import carried_out
from itx.rehearsal.yaml_values import as_yaml
from itx.runner.call_planner import CallPlanner
from itx.runner.dry_run import UNANSWERED, DryRun
from itx.runner.opening import Opening

_MOST_SECONDS = 120
_SHIFTS = (0.007, 61.111, 3 * 86_400 + 7_927.5, 400 * 86_400 + 47_233.3)
"""How much later each further run begins. Between them they change every part of a date."""
_MOST_CANDIDATES = 50
_MOST_DIFF_LINES = 60


@dataclass
class _Issued:
    call: MadeCall
    parent: str | None
    at: float
    is_leaf: bool = True
    """This is false if a source capability ran the call, so no recording answered it."""
    recorded: int | None = None
    refusal: ItxError | None = None


@dataclass
class _Playback:
    """Answers each call from the most similar recorded call. Differences are judged afterwards."""

    test: ScriptTest
    planner: CallPlanner
    run: DryRun = field(init=False)
    issued: dict[str, _Issued] = field(default_factory=dict)
    sleeps: dict[str, Json] = field(default_factory=dict)
    outcome: Outcome | None = None

    def __post_init__(self) -> None:
        self._unused: dict[str, dict[int, None]] = {}
        self._by_content: dict[str, list[int]] = {}
        self.args = [_whole_args(each) for each in self.test.calls]
        for index, each in enumerate(self.test.calls):
            self._unused.setdefault(each.call, {})[index] = None
            self._by_content.setdefault(_content(each.call, self.args[index]), []).append(index)

    def answer(self, issued: IssuedCall) -> CallResult:
        entry = issued.entry
        if entry.is_sleep:
            self.sleeps[entry.call_id] = entry.args[0] if len(entry.args) == 1 else entry.args
        if entry.is_sleep or entry.path == ["startAfresh"]:
            return carried_out(self.planner.plan(issued))
        if entry.call_id not in self.issued:
            seen = _Issued(MadeCall.of(entry), entry.parent, entry.issued_at)
            self.issued[entry.call_id] = seen
            seen.is_leaf = not self._runs_a_script(issued, seen)
            seen.recorded = self._take(seen.call) if seen.is_leaf else None
            self._note_hold(entry, seen)
        seen = self.issued[entry.call_id]
        return (
            self._outcome(issued, seen) if seen.is_leaf else carried_out(self.planner.plan(issued))
        )

    def _note_hold(self, entry: JournalEntry, seen: _Issued) -> None:
        """The time-outs of the scripts above a call stand still while it waits for an approval."""
        if not seen.is_leaf:
            self.run.record([entry])  # A hold finds those scripts in the journal.
        elif seen.recorded is not None and (held_ms := self.test.calls[seen.recorded].held_ms):
            self.run.held_time.begin(entry.replace(held_at=seen.at))
            self.run.held_time.end(entry.call_id, seen.at + held_ms / 1000)

    def _runs_a_script(self, issued: IssuedCall, seen: _Issued) -> bool:
        """A call of a source capability runs, unless the recording answers that very call."""
        if issued.context or issued.entry.path[0] in self.test.defined_elsewhere:
            return False
        try:
            revision = self.planner.revision_of(issued)
        except ItxError as error:
            seen.refusal = error
            return False
        unused = self._unused.get(seen.call.name, {})
        is_source = revision is not None and revision.definition.kind == SOURCE
        return is_source and not any(fits(self.args[n], seen.call.args, whole=True) for n in unused)

    def _take(self, call: MadeCall) -> int | None:
        unused, content = self._unused.get(call.name, {}), _content(call.name, call.args)
        index = next((n for n in self._by_content.get(content, ()) if n in unused), None)
        if index is None and unused:
            words = words_of(content)

            def likeness(n: int) -> tuple[bool, int]:
                shared = words & words_of(dump_json(self.args[n]))
                return fits(self.args[n], call.args, whole=True), len(shared)

            index = max(islice(unused, _MOST_CANDIDATES), key=likeness)
        if index is not None:
            del unused[index]
        return index

    def _outcome(self, issued: IssuedCall, seen: _Issued) -> CallResult:
        if seen.refusal:
            raise seen.refusal
        if seen.recorded is None:
            raise ItxError("NOT_FOUND", f"The recording has no such call of ctx.{seen.call.name}.")
        recorded = self.test.calls[seen.recorded]
        if recorded.unanswered:
            return Dropped() if issued.closing.is_set() else UNANSWERED
        due = seen.at + recorded.took_ms / 1000
        return Pending(due) if due > self.run.clock.now() else outcome_of(recorded, seen.call)

    def numbered(self) -> dict[tuple[str, int], _Issued]:
        """Each call by its name, and by how many of that name came before it."""
        counts: Counter[str] = Counter()
        found = {}
        for each in self.issued.values():
            found[each.call.name, counts[each.call.name]] = each
            counts[each.call.name] += 1
        return found

    @property
    def ending(self) -> dict[str, Json]:
        if self.outcome is None:
            return {"waiting": "for a call that has no answer"}
        if error := self.outcome.error:
            return {"error": {"code": error.code, "message": error.message}}
        return {"result": self.outcome.value}

    @property
    def shown(self) -> tuple[list[MadeCall], dict[str, Json]]:
        return [each.call for each in self.issued.values()], self.ending


def _whole_args(recorded: RecordedCall) -> list[Json]:
    """A `fetch` that is written by hand may leave out that it is a GET."""
    match recorded.call, recorded.args:
        case "fetch", [url]:
            return [url, {"method": "GET"}]
        case "fetch", [url, dict(init)] if not operator_of(init):
            return written_args("fetch", [url, {"method": "GET", **init}])
    return recorded.args


def _content(name: str, args: list[Json]) -> str:
    return dump_json([name, args], sort_keys=True)


def problems_of(production: Production, loaded: Loaded[ScriptTest]) -> Iterator[Problem]:
    yield from production.preset_problems(loaded)
    for kind, name in (("schedule", loaded.value.schedule), ("webhook", loaded.value.webhook)):
        if name is not None and production.trigger(kind, name) is None:
            yield loaded.problem(f"The set-up has no {kind} {name} that runs a script.", kind)


def failures_of(stages: Stages, test: ScriptTest) -> list[str]:
    """Each way in which the script departs from the test, with its diff."""
    with stages.fresh(test) as stage:
        return list(_differences(_Player(stages.production, stage, test).play()))


@dataclass(frozen=True)
class Pinned:
    """What a recording is to expect under a test's own clock and seed."""

    args: dict[int, list[Json]]
    """The arguments, keyed by the index of the recorded call."""
    ending: dict[str, Json]
    sleeps: list[Json]


def pinned_values(stages: Stages, test: ScriptTest) -> Pinned:
    """A live run's times and random ids cannot be had again, since its seed is a secret."""
    first, others = _plays(stages, test)
    args = {
        it.recorded: pinned(first.args[it.recorded], it.call.args, varying)
        for it, varying in _with_patterns(first, others)
        if it.recorded is not None
    }
    varying = common_pattern([each.ending for each in (first, *others)])
    return Pinned(args, pinned(_ending_of(test), first.ending, varying), [*first.sleeps.values()])


def varying_calls(stages: Stages, test: ScriptTest) -> list[MadeCall]:
    """The script's calls that depend on chance or the clock, as patterns."""
    found = _with_patterns(*_plays(stages, test))
    return [MadeCall(it.call.name, args) for it, args in found if args != it.call.args]


def _plays(stages: Stages, test: ScriptTest) -> tuple[_Playback, list[_Playback]]:
    """The test's own run, and runs with other clocks and seeds if those make a difference."""
    with stages.fresh(test) as stage:
        player = _Player(stages.production, stage, test)
        first, last = player.play(), player.play(_SHIFTS[-1])
        if first.shown == last.shown:
            return first, []
        return first, [last, *map(player.play, _SHIFTS[:-1])]


class _Player:
    def __init__(self, production: Production, stage: Stage, test: ScriptTest) -> None:
        self._stage, self._test = stage, test
        code, agent, start = test.code or "", test.agent, test
        kind, name = ("schedule", test.schedule) if test.schedule else ("webhook", test.webhook)
        if trigger := name and production.trigger(kind, name):
            code, agent = trigger.fields["code"], agent or trigger.fields.get("agent")
            start = test.replace(preset=test.preset or trigger.fields.get("preset"))
        self._script = Script(code=code, vars=test.vars)
        self._execution = self._requested(agent or (start.preset and DEFAULT_AGENT), start)
        self._began = test.at.timestamp() if test.at else stage.backend.clock.now()

    def _requested(self, agent: str | None, start: ScriptTest) -> Execution:
        """No worker takes the request. It is made so that the script has its real context."""
        stage, cause = self._stage, new_id("cause")
        request = ExecutionRequested(
            execution_id=new_id("exe"), code=self._script.code, enqueued=True, guarded=False
        )
        if agent:
            stage.agents.enqueue(PROJECT, agent, request, cause, stage.opening(start))
        else:
            stage.executions.request(stage.registry.scope(PROJECT), request, cause)
        return stage.executions.get_many(PROJECT, [request.execution_id])[0].value

    def play(self, shift: float = 0) -> _Playback:
        """The seeds are fixed, so a test gives the same verdict each time."""
        stage, now = self._stage, self._began + shift
        execution = self._execution.replace(id="exe_test", seed=digest(str(shift)), started_at=now)
        playback = _Playback(
            self._test, CallPlanner(stage.registry, stage.backend.store, execution)
        )
        playback.run = DryRun(
            stage.backend.limits, stage.sandboxes, execution.id, History(), playback.answer, now
        )
        scope = stage.registry.scope(PROJECT, execution.context)
        opening = Opening.of(execution, self._script, scope)
        playback.outcome = playback.run.play(opening, _MOST_SECONDS).outcome
        return playback


def _with_patterns(
    first: _Playback, others: Sequence[_Playback]
) -> Iterator[tuple[_Issued, list[Json]]]:
    numbered = [each.numbered() for each in others]
    for key, issued in first.numbered().items():
        samples = [issued.call.args, *(each[key].call.args for each in numbered if key in each)]
        yield issued, common_pattern(samples)


def _differences(playback: _Playback) -> Iterator[str]:
    test, made = playback.test, set()
    for issued in playback.issued.values():
        name, index = issued.call.name, issued.recorded
        if index is None:
            if issued.is_leaf:
                yield _diff(
                    f"An extra call of {name}", {}, {"call": name, "args": issued.call.args}
                )
            continue
        made.add(index)
        expected = playback.args[index]
        args = reconciled(expected, issued.call.args)
        if not fits(expected, args, whole=True):
            yield _diff(f"Call {index + 1}, of {name}, changed", {"args": expected}, {"args": args})
        if test.calls[index].refused and not issued.refusal:
            yield f"Call {index + 1}, of {name}, is no longer refused."
        if issued.refusal and not (test.calls[index].error or test.calls[index].refused):
            yield f"Call {index + 1}, of {name}, is now refused: {issued.refusal.message}"
    for index, each in enumerate(test.calls):
        if index not in made:
            missing = {"call": each.call, "args": each.args}
            yield _diff(f"Call {index + 1}, of {each.call}, was not made", missing, {})
    if not test.any_order:
        yield from islice(_out_of_order(playback), 1)
    if test.sleeps is not None:
        sleeps = reconciled(test.sleeps, [*playback.sleeps.values()])
        if not fits(test.sleeps, sleeps, whole=True):
            yield _diff("The sleeps changed", {"sleeps": test.sleeps}, {"sleeps": sleeps})
    yield from _changed_ending(playback)


def _out_of_order(playback: _Playback) -> Iterator[str]:
    """Calls that one script issues at the same moment have no order."""
    latest: dict[str | None, _Issued] = {}
    matched = {it.recorded: it for it in playback.issued.values() if it.recorded is not None}
    for index, issued in sorted(matched.items()):
        before = latest.setdefault(issued.parent, issued)
        if issued.at < before.at:
            yield (
                f"Call {index + 1}, of {issued.call.name}, now comes before call "
                f"{(before.recorded or 0) + 1}, of {before.call.name}. "
                "`anyOrder: true` allows that."
            )
        else:
            latest[issued.parent] = issued


def _ending_of(test: ScriptTest) -> dict[str, Json]:
    if test.error:
        return {"error": {"code": test.error.code, "message": test.error.message}}
    return {"result": test.result}


def _changed_ending(playback: _Playback) -> Iterator[str]:
    test, expected = playback.test, _ending_of(playback.test)
    if not (test.error or test.has_result) and "result" in playback.ending:
        return
    ending = reconciled(expected, playback.ending)
    if not fits(expected, ending, whole=True):
        yield _diff("The script ended differently", expected, ending)


def _diff(title: str, expected: dict[str, Json], found: dict[str, Json]) -> str:
    old, new = (as_yaml(_sorted(it), inline=False) if it else "" for it in (expected, found))
    lines = list(unified_diff(old.splitlines(), new.splitlines(), lineterm=""))[3:]
    shown = ["…" if it.startswith("@@") else clip(f"{it[0]} {it[1:]}", 2_000) for it in lines]
    more = ["…"] * (len(shown) > _MOST_DIFF_LINES)
    return "\n".join([f"{title}:", *shown[:_MOST_DIFF_LINES], *more])


def _sorted(fields: dict[str, Json]) -> dict[str, Json]:
    """The order of an object's keys is no difference."""
    return {name: parse_json(dump_json(each, sort_keys=True)) for name, each in fields.items()}
