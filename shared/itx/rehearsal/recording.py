"""`itx record`: an execution as a test, and a thread as a case. It reads through the API."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, suppress
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path

from itx.agents.events import AgentCreated, ChildCreated, InputAdded, MessageSent, PresetChosen
from itx.agents.file_names import safe_name
from itx.agents.settings import AgentSettings
from itx.api.executions import CallInfo, ExecutionInfo
from itx.client.json_client import JsonClient
from itx.executions.events import ExecutionRequested
from itx.platform.clock import epoch_seconds
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json, dump_json
from itx.platform.texts import clip
from itx.rehearsal.calls import MISTAKES, MadeCall, written_args, written_result
from itx.rehearsal.folder import Mistakes, RehearsalFolder, read_all, write_file, write_yaml
from itx.rehearsal.formats import Case, ScriptTest, is_message
from itx.rehearsal.patterns import REDACTED, fits, loosened
from itx.rehearsal.redaction import Redactor, personal_data_in
from itx.rehearsal.stage import Production, Stages
from itx.rehearsal.testing import Pinned, failures_of, pinned_values, varying_calls
from itx.streams.events import Event

Fields = dict[str, Json]

_UNRECORDED = ("sleep", "startAfresh")
_INCIDENTAL = ("describe", "search", "debug", "person", "fork", "caps", "streams.get", "agents.get")
"""A model may do its task as well without these, so no case expects them."""
_PLAYED = re.compile(
    r"(chat\.sendMessage|streams\.get|memory\.save|workspace\.(?!git\.).*)"
    r"|(agents|ai|cancelScript|caps|debug|describe|files|fork|person|schedules|search|skills|state"
    r"|thread|withdrawApproval)(\..*)?"
)
"""A case makes these for real on its stage, and so needs no stub for them."""


@dataclass
class Recorded:
    path: Path
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Run:
    """An execution's latest round."""

    info: ExecutionInfo
    script: Fields
    calls: list[CallInfo]


@dataclass
class Recorder:
    client: JsonClient
    production: Production
    folder: RehearsalFolder
    staged: Callable[[], AbstractContextManager[Stages]]
    replace: bool = False
    _redactor: Redactor = field(default_factory=Redactor)
    _notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._builtins = {*self.client.call("applied.get")["builtins"]}

    def test(self, execution_id: str, name: str | None) -> Recorded:
        run = self._run(execution_id)
        if run.info.status != "completed":
            raise ItxError("CONFLICT", f"{execution_id} is {run.info.status}. Let it end first.")
        if run.info.round > 1:
            self._notes.append(f"It started afresh, so this is its round {run.info.round} alone.")
        path = self._new_path("tests", name or execution_id)
        fields = self._test_of(run, self._preset_of(run.info.agent))
        fields = self._redactor.cleaned(fields)
        comment = self._comment(f"the execution {execution_id}", "itx test", dump_json(fields))

        def saved(fields: Fields) -> ScriptTest:
            write_yaml(path, comment, deepcopy(fields))
            return read_all([path], ScriptTest)[0].value

        try:
            test = saved(fields)
            with self.staged() as stages:
                fields = self._redactor.cleaned(_with_pinned(fields, pinned_values(stages, test)))
                test = saved(fields)
                failures = failures_of(stages, test)
                if failures and not failures_of(stages, test.replace(any_order=True)):
                    saved(fields | {"anyOrder": True})
                elif failures:
                    self._notes.append(f"It fails with the folder as it is now. {failures[0]}")
        except Mistakes as mistakes:
            self._notes.append(f"It cannot be played yet. {mistakes.message}")
        return Recorded(path, self._notes)

    def case(self, agent: str, name: str | None) -> Recorded:
        events = self._events(agent)
        path = self._new_path("cases", name or agent)
        inputs = [each for each in events if is_message(each)]
        if not inputs:
            advice = "To record one of its scripts, give the execution's id."
            raise ItxError("BAD_REQUEST", f"The thread {agent} has no message. {advice}")
        preset = self._preset_of(agent)
        runs = [self._run(each) for each in self._executions(events)]
        if any(each.info.status != "completed" for each in runs):
            self._notes.append(
                "A script has not ended, so the calls that it waits for have no stub."
            )
        if any(it.type == ExecutionRequested.type and it.payload.get("enqueued") for it in events):
            self._notes.append(
                "Scripts that were run in the thread, and not by its model, are left out."
            )
        files: dict[str, bytes] = {}
        own = self.client.call("agents.getSettings", agent=agent)["own"]
        said = [each.payload["text"] for each in events if each.type == MessageSent.type]
        found = self._redactor.cleaned(
            {
                "messages": [self._message(agent, each, path, files) for each in inputs],
                "settings": AgentSettings.parse(own).model_dump(mode="json", exclude_defaults=True),
                "answer": said[-1] if said else "",
                "tests": [self._test_of(each, preset) for each in runs],
                "expect": [it for each in runs for it in self._expectations(each)],
                "stubs": [it for each in runs for it in self._stubs(each)],
            }
        )
        self._loosen(found["tests"], [*found["expect"], *found["stubs"]])
        start = {"agent": agent, "preset": preset, "at": inputs[0].created_at}
        fields = _without_blanks(start) | {
            name: found[name] for name in ("settings", "messages") if found[name]
        }
        fields |= {"expect": _counted(found["expect"]), "forbid": [], "stubs": found["stubs"]}
        texts = self._write_files(path, files)
        comment = self._comment(
            f"the thread {agent}", "itx eval", dump_json([fields, texts]), files
        )
        answer = dump_json(clip(found["answer"], 500))
        comment += f"\n\nIt answered {answer}.\nTo check that, add `answer: {{contains: [TEXT]}}`."
        write_yaml(path, re.sub(r"[^\S\n]|[\x7f-\x9f\ufffe\uffff]", " ", comment), fields)
        try:
            read_all([path], Case)
        except Mistakes as mistakes:
            self._notes.append(f"It cannot be played yet. {mistakes.message}")
        return Recorded(path, self._notes)

    # Executions

    def _run(self, execution_id: str) -> _Run:
        info, script = (
            self.client.call(each, execution_id=execution_id)
            for each in ("executions.get", "executions.script")
        )
        calls = map(
            CallInfo.parse, self.client.items("executions.calls", execution_id=execution_id)
        )
        return _Run(ExecutionInfo.parse(info), script, sorted(calls, key=lambda it: it.issued_at))

    def _test_of(self, run: _Run, preset: str | None) -> Fields:
        info, leaves = run.info, self._leaves(run)
        trigger = self.production.trigger(info.actor.kind, info.actor.name)
        script = {info.actor.kind: info.actor.name} if trigger else {"code": run.script["code"]}
        known = {*self._builtins, *self.production.capabilities}
        start = {
            "agent": info.agent,
            "preset": None if trigger else preset,
            "at": run.calls[0].issued_at if run.calls else info.created_at,
            "definedElsewhere": sorted({each.path[0] for each in leaves} - known),
        }
        fields = _without_blanks(start) | script
        if run.script["vars"] is not None:
            fields["vars"] = run.script["vars"]
        fields["calls"] = [_call(each) | _ending(each) | _duration(each) for each in leaves]
        if info.error:
            return fields | {"error": {"code": info.error.code, "message": info.error.message}}
        return fields | {"result": info.result}

    def _leaves(self, run: _Run) -> list[CallInfo]:
        """The calls that a recording answers. Those of the set-up's own sources run instead."""
        sources = {name for name, it in self.production.capabilities.items() if "source" in it}
        parents = {each.parent for each in run.calls}

        def ran(call: CallInfo) -> bool:
            was_denied = call.error and call.error.code == "DENIED" and call.call_id not in parents
            return call.path[0] in sources and call.revision is not None and not was_denied

        opened = {None, *(each.call_id for each in run.calls if ran(each))}
        above = {each.call_id: each.parent for each in run.calls}

        def is_reached(call_id: str | None) -> bool:
            return call_id is None or (call_id in opened and is_reached(above[call_id]))

        reached = (each for each in run.calls if is_reached(each.parent))
        return [it for it in reached if it.call_id not in opened and it.path[0] not in _UNRECORDED]

    # Threads

    def _events(self, agent: str) -> list[Event]:
        return [Event.parse(each) for each in self.client.items("agents.events", agent=agent)]

    def _executions(self, events: list[Event]) -> Iterator[str]:
        """The ids of the scripts that a model wrote, in the thread and in its sub-agents."""
        for event in events:
            if event.type == ExecutionRequested.type and not event.payload.get("enqueued"):
                yield event.payload["executionId"]
            elif event.type == ChildCreated.type:
                try:
                    yield from self._executions(self._events(event.payload["name"]))
                except ItxError as error:
                    if error.code != "NOT_FOUND":
                        raise
                    self._notes.append(f"A sub-agent's calls are left out. {error.message}")

    def _preset_of(self, agent: str | None) -> str | None:
        kinds = (AgentCreated.type, PresetChosen.type)
        events = self._events(agent) if agent else []
        preset = next((it.payload.get("preset") for it in events[::-1] if it.type in kinds), None)
        if preset and preset not in self.production.presets:
            self._notes.append(f"The folder lacks its preset {preset}, so it plays without that.")
            return None
        return preset

    def _message(self, agent: str, event: Event, path: Path, files: dict[str, bytes]) -> Fields:
        added, attached = InputAdded.parse(event.payload), []
        for each in added.files:
            if each.path is None:
                self._notes.append(f"The file {each.name} never arrived, and is left out.")
                continue
            written = f"{path.stem}/{len(files) + 1}-{safe_name(each.name)}"
            files[written] = self.client.download(agent, each.path)
            attached.append({"name": each.name, "path": written})
        fields = {
            "from": added.person and added.person.name,
            "origin": None if added.origin == "person" else added.origin,
            "text": added.content,
            "files": attached,
            "quiet": added.policy == "dont-trigger-request" or None,
        }
        schema = {} if added.json_schema is None else {"schema": added.json_schema}
        return _without_blanks(fields) | schema

    def _write_files(self, path: Path, files: dict[str, bytes]) -> list[str]:
        """Returns the text of those that are text."""
        texts = []
        for written, data in files.items():
            with suppress(UnicodeDecodeError):
                texts.append(self._redactor.cleaned(data.decode()))
                data = texts[-1].encode()
            write_file(path.parent / written, data)
        return texts

    def _expectations(self, run: _Run) -> Iterator[Fields]:
        writers = {it.parent for it in run.calls if _changes_something(it)}
        for call in (each for each in run.calls if each.parent is None):
            name = ".".join(call.path)
            is_mistake = call.error and call.error.code in MISTAKES
            if is_mistake or {name, call.path[0]} & {*_UNRECORDED, *_INCIDENTAL}:
                continue
            if _is_played(call) or name == "chat.ask":
                yield {"call": name}  # A model words these differently each time.
            else:
                writes = _changes_something(call) or call.call_id in writers
                yield _call(call) | ({"times": 1} if writes else {})

    def _stubs(self, run: _Run) -> Iterator[Fields]:
        for call in self._leaves(run):
            if call.status == "settled" and not _is_played(call):
                is_question = call.path == ["chat", "ask"]
                yield ({"call": "chat.ask"} if is_question else _call(call)) | _ending(call)

    def _loosen(self, tests: list[Fields], calls: list[Fields]) -> None:
        """Put patterns where arguments came from the clock or from chance."""
        if not any("args" in each for each in calls):
            return
        try:
            with self.staged() as stages:
                varying = [
                    it for each in tests for it in varying_calls(stages, ScriptTest.parse(each))
                ]
        except ItxError as error:
            self._notes.append(f"Times and random ids stay as they were. {error.message}")
            return
        for call in (each for each in calls if "args" in each):
            args, patterns = call["args"], (it.args for it in varying if it.name == call["call"])
            if pattern := next((it for it in patterns if fits(it, args, whole=True)), None):
                call["args"] = loosened(args, pattern)

    # Files

    def _new_path(self, kind: str, name: str) -> Path:
        if not re.fullmatch(r"\w[\w.-]{0,150}", name):
            raise ItxError("BAD_REQUEST", "--name takes letters, digits, '.', '_' and '-'.")
        path = self.folder.root / kind / f"{name.removesuffix('.yaml')}.yaml"
        if path.exists() and not self.replace:
            raise ItxError("CONFLICT", f"{path} exists. Add --replace, or choose another --name.")
        return path

    def _comment(self, source: str, command: str, text: str, files: Collection[str] = ()) -> str:
        kinds = [*personal_data_in(text), *[f"attached files ({len(files)})"] * bool(files)]
        lines = [
            "It may hold personal data: names, what people wrote and what services answered.",
            *[f"Among it are {', '.join(kinds)}."] * bool(kinds),
            "Stored secrets are never recorded.",
            *[f"What looked like a credential is now {REDACTED}N."] * bool(self._redactor.count),
            "Read it before you commit it.",
        ]
        self._notes.append(" ".join(lines))
        return "\n".join([f"Recorded from {source}. `{command}` plays it.", *lines])


def _is_played(call: CallInfo) -> bool:
    reads_a_url = call.path[0] == "files" and re.match(r"\[.https?://", dump_json(call.args))
    return bool(_PLAYED.fullmatch(".".join(call.path))) and not reads_a_url


def _changes_something(call: CallInfo) -> bool:
    return call.approval is not None or MadeCall(".".join(call.path), call.args).is_http_write


def _call(call: CallInfo) -> Fields:
    name = ".".join(call.path)
    return {"call": name} | ({"args": written_args(name, call.args)} if call.args else {})


def _ending(call: CallInfo) -> Fields:
    if call.error:
        error = call.error.model_dump(include={"code", "message", "details"}, exclude_none=True)
        return {"error": error}
    if call.void or call.status != "settled":
        return {}
    handle = {"handle": call.handle.model_dump(exclude_defaults=True)} if call.handle else {}
    return {"result": written_result(".".join(call.path), call.args, call.result)} | handle


def _duration(call: CallInfo) -> Fields:
    """No call takes less than a millisecond, or the next would seem to be made together with it."""

    def ms_until(time: str) -> int:
        return round((epoch_seconds(time) - epoch_seconds(call.issued_at)) * 1000)

    approval, settled_at = call.approval, call.settled_at
    held = ms_until(approval.decided_at or approval.expires_at) if approval else 0
    took: Fields = {"tookMs": max(ms_until(settled_at), 1)} if settled_at else {"unanswered": True}
    return took | ({"heldMs": held} if held > 0 else {})


def _with_pinned(fields: Fields, pinned: Pinned) -> Fields:
    calls = [
        each | ({"args": pinned.args[index]} if pinned.args.get(index) else {})
        for index, each in enumerate(fields["calls"])
    ]
    return fields | {"calls": calls, "sleeps": pinned.sleeps} | pinned.ending


def _counted(expected: list[Fields]) -> list[Fields]:
    """One entry for each call. A write is expected exactly as often as it was made."""
    keys = [dump_json([each["call"], each.get("args")], sort_keys=True) for each in expected]
    counts = Counter(keys)
    return [
        each | ({"times": counts[key]} if "times" in each else {})
        for key, each in dict(zip(keys, expected, strict=True)).items()
    ]


def _without_blanks(fields: Fields) -> Fields:
    return {name: each for name, each in fields.items() if each}
