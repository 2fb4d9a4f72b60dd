import io
import json
import re

import pytest

from itx import ItxError
from itx.client.thread_files import export_lines, import_file
from itx.features.history.export_format import Progress, read_piece
from itx.features.history.importing import PIECE_WAIT_SECONDS
from itx.platform.settings import Limits
from tests.support.in_process import client_of
from tests.support.model_server import script


def said(text, **fields):
    return {"type": "agent/input-added", "payload": {"content": text}, **fields}


def replied(text, **fields):
    return {"type": "agent/output-added", "payload": {"content": text}, **fields}


def jsonl(*lines):
    return "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines)


def load(world, data, name="copy"):
    data = data.encode() if isinstance(data, str) else data
    return import_file(client_of(world), name, io.BytesIO(data), "thread.jsonl")


def piece(world, text, **fields):
    return world.http("POST", "/agents/copy/import", {"text": text, **fields})


def is_stored(world, text):
    return any(text in each for each in world.stored_texts())


def test_an_exported_thread_imports_elsewhere_and_carries_on(world, model):
    model.say(script("return 6 * 7"), "It is 42.")
    world.send("first", "Six times seven?", source="cli")
    world.settle()
    world.ok("POST", "//v1/projects", {"id": "other"})
    elsewhere = client_of(world)
    elsewhere.project = "other"
    text = "".join(export_lines(client_of(world), "first"))

    import_file(elsewhere, "copy", io.BytesIO(text.encode()), "")

    assert json.loads(text.split("\n")[0]) == {"name": "first", "source": "cli"}
    assert list(elsewhere.items("agents.events", agent="copy"))[:-1] == world.events("first")
    assert [each.name for each in elsewhere.agents.iterate(order="recent")] == ["copy"]
    model.say(script("return 43"), "43.")
    assert elsewhere.ask("copy", "Plus one?") == "43."
    assert model.requests[2].text.count("result: 42") == 1
    assert elsewhere.agents.get("copy").context_id != world.agent("first")["contextId"]


def test_nothing_that_was_open_or_granted_survives_an_import(local_world, model):
    everything = {"settings": {"grants": {"agents": ["*"]}}, "actor": "admin"}
    load(
        local_world,
        jsonl(
            {"type": "agent/configured", "payload": everything},
            {"type": "agent/seeded", "payload": {"contextId": "default", "version": 1}},
            {"type": "slack/thread-route-configured", "payload": {"channel": "C1"}},
            {"type": "itx/execution-requested", "payload": {"executionId": "exe_1", "code": "1"}},
            {"type": "agent/message-sent", "payload": {"text": "Never delivered."}},
            {"type": "agent/llm-request-started", "payload": {"requestId": "req_1"}},
            said("Never answered."),
        ),
    )
    local_world.kernel.agents.thread("default", "copy").wake()
    local_world.advance(24 * 3600)

    assert model.requests == []
    assert local_world.events("copy")[-1]["type"] == "agent/imported"
    assert local_world.agent("copy")["status"] == "idle"
    assert local_world.agent("copy")["contextId"] is None
    assert local_world.ok("GET", "/agents/copy/settings")["own"]["grants"] is None
    assert local_world.kernel.agents.thread("default", "copy").state.route is None


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r", " \n\n\t\n"])
def test_a_file_reads_the_same_however_it_was_saved(local_world, encoding, ending):
    words = "één\u2028two\x85three 🎉"
    text = jsonl({"name": "x", "source": "mcp"}, said(words), replied("Yes."))
    load(local_world, text.rstrip().replace("\n", ending).encode(encoding))

    assert local_world.payloads("copy", "agent/input-added") == [{"content": words}]
    assert local_world.agent("copy")["source"] == "mcp"


def test_the_text_may_be_cut_anywhere():
    text = jsonl({"name": "x"}, said("a"), replied("b")).replace("\n", "\r\n\r\n")
    start, limits = Progress(at="2027-01-01T00:00:00.000Z"), Limits()
    whole = read_piece(start, text, True, limits)
    for cut in range(len(text)):
        progress, before = read_piece(start, text[:cut], False, limits)
        progress, after = read_piece(progress, text[cut:], True, limits)
        assert (progress, before + after) == whole


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"type": "note/added", "payl', "not valid JSON"),
        (b"[1, 2]", "not a JSON object"),
        (b'{"payload": {}}', '"type"'),
        (b'{"name": "second header"}', '"type"'),
        (b'{"type": "agent/input-added", "payload": {"text": "x"}}', "content: required"),
        (b'{"type": "note/added", "createdAt": "yesterday"}', "createdAt"),
        (b'{"type": "note/added", "offset": 1}', "out of order"),
        (b'{"type": "thread/archive-scheduled", "payload": {"expiresAt": "x"}}', "payload"),
        (b"[" * 5_000, "nesting"),
        (b'{"type": "caf\xe9"}', "UTF-8"),
    ],
)
def test_a_bad_line_is_named_and_nothing_is_imported(local_world, line, cause):
    with pytest.raises(ItxError) as refusal:
        load(local_world, jsonl(said("A good line.", offset=1)).encode() + b"\r\n" + line + b"\n")
    local_world.settle()

    assert refusal.value.details == {"line": 3}
    assert cause in refusal.value.message
    assert local_world.http("GET", "/agents/copy").status == 404
    assert not is_stored(local_world, "A good line.")


def test_a_malformed_event_outside_the_conversation_is_kept_with_a_warning(local_world):
    receipt = load(local_world, jsonl(said("Hi."), {"type": "agent/paused", "payload": {}}))
    assert receipt["events"] == 2
    assert receipt["warnings"][0].startswith("Line 2 ")


def test_an_empty_file_is_refused(local_world):
    assert piece(local_world, "\r\n").error == (400, "BAD_REQUEST")


def test_gaps_are_closed_and_a_summary_still_covers_what_it_did(local_world, model):
    compacted = {"type": "agent/compacted", "payload": {"summary": "The gist.", "through": 20}}
    lines = [said("Ancient.", offset=10), replied("Old.", offset=20), said("Recent.", offset=30)]
    load(local_world, jsonl(*lines, replied("Sure."), compacted))
    model.say("Done.")
    client_of(local_world).ask("copy", "Go on.")

    seen = [w for w in ("Ancient.", "Old.", "The gist.", "Recent.") if w in model.requests[0].text]
    assert seen == ["The gist.", "Recent."]


def test_an_existing_agent_is_never_touched(local_world):
    started = piece(local_world, jsonl(said("Uploaded.")), more=True).json
    local_world.send("copy", "I was here first.", policy="dont-trigger-request")
    before = local_world.events("copy")

    assert piece(local_world, "", piece=1, importId=started["importId"]).error == (409, "CONFLICT")
    assert piece(local_world, jsonl(said("Again."))).error == (409, "CONFLICT")
    local_world.settle()
    assert local_world.events("copy") == before
    assert not is_stored(local_world, "Uploaded.")


def test_a_thread_and_an_event_larger_than_a_request_body_import(local_world):
    large = {"type": "note/added", "payload": "é" * 3_000_000}
    ran = [
        {"type": "itx/execution-requested", "payload": {"executionId": "exe_1", "code": "1"}},
        {"type": "itx/execution-completed", "payload": {"executionId": "exe_1", "ok": True}},
    ]
    load(local_world, jsonl(*ran, *(said(f"Message {n}.") for n in range(248)), large))

    events = local_world.events("copy")
    assert [event["offset"] for event in events] == list(range(1, 253))
    assert events[250]["payload"] == large["payload"]
    thread = local_world.kernel.agents.thread("default", "copy")
    local_world.backend.store.purge(thread.cursor.stream.snapshot_key.partition)
    assert local_world.kernel.agents.thread("default", "copy").state == thread.state


def test_a_piece_that_is_sent_again_counts_once(world):
    upload = {"importId": piece(world, jsonl(said("One.")), more=True).json["importId"]}
    for _ in range(2):
        assert piece(world, jsonl(said("Two.")), piece=1, more=True, **upload).json["events"] == 2
    assert world.http("GET", "/agents/copy").status == 404
    assert piece(world, "", piece=3, **upload).error == (409, "CONFLICT")
    for _ in range(2):
        assert piece(world, jsonl(said("Three.")), piece=2, **upload).json["done"]

    world.advance(2 * PIECE_WAIT_SECONDS)
    assert len(world.payloads("copy", "agent/input-added")) == 3


def test_an_abandoned_upload_is_cleared_away(world):
    import_id = piece(world, jsonl(said("Abandoned. " * 40_000)), more=True).json["importId"]
    world.advance(PIECE_WAIT_SECONDS - 5)
    assert is_stored(world, "Abandoned.")

    world.advance(10)
    assert not is_stored(world, "Abandoned.")
    assert not is_stored(world, import_id)
    assert piece(world, "", piece=1, importId=import_id).error == (404, "NOT_FOUND")


def test_an_agents_token_may_not_import(local_world):
    token = local_world.ok("POST", "/tokens", {"agent": "copy"})["token"]
    answer = local_world.http("POST", "/agents/copy/import", {"text": "{}"}, token=token)
    assert answer.error == (403, "FORBIDDEN")


def test_what_was_said_is_kept_when_the_fields_around_it_do_not_fit(local_world):
    loose = {"content": "Hi.", "actor": {"id": "U1"}, "policy": None, "ask": {}, "role": "user"}
    receipt = load(local_world, jsonl({"type": "agent/input-added", "payload": loose}))

    assert local_world.payloads("copy", "agent/input-added") == [{"content": "Hi.", "role": "user"}]
    assert re.match("Line 1 .*policy.*actor", *receipt["warnings"])


@pytest.mark.parametrize("moment", [1750000000, 1750000000.0, 1750000000000, "1750000000000"])
def test_a_time_may_be_unix_seconds_or_milliseconds(moment):
    _, (event,) = read_piece(Progress(at=""), jsonl(said("a", createdAt=moment)), True, Limits())
    assert event.created_at == "2025-06-15T15:06:40.000Z"


def test_the_largest_execution_that_exports_is_read_back(local_world):
    local_world.start(
        "for (let i = 0; i < 200; i++) console.log('\\x01'.repeat(1e4)); return 'x'.repeat(5e6)",
        agent="a",
    )
    local_world.settle()
    lines = list(export_lines(client_of(local_world), "a"))
    assert max(map(len, lines)) > 16_900_000

    limits = local_world.backend.limits
    _, events = read_piece(Progress(at=""), "".join(lines), True, limits)
    assert len(events) == len(lines) - 1


def test_a_file_that_did_not_come_with_the_import_has_no_path(local_world, model):
    file = {"name": "a.txt", "path": "inbox/a.txt", "size": 2, "text": "hi", "isWhole": True}
    events = [
        {"type": "agent/input-added", "payload": {"content": "Read it.", "files": [file]}},
        {"type": "agent/message-sent", "payload": {"text": "Here.", "files": [file]}},
    ]
    load(local_world, jsonl(*events))

    for event in events:
        ((kept,),) = (each["files"] for each in local_world.payloads("copy", event["type"]))
        assert (kept["name"], kept["text"], kept["path"]) == ("a.txt", "hi", None)
