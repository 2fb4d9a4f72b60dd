import io

import pytest

from itx.agents.agents import Agents
from itx.agents.arrivals import MAX_MESSAGE_FILES
from itx.client.thread_files import export_lines, import_file
from itx.platform.room import StorageUnavailable
from tests.support.in_process import client_of
from tests.support.model_server import script
from tests.support.sample_files import attached, pdf, square, xlsx

LIST = "(ctx) => ctx.workspace.list()"


def prompt_for(world, *files, text="Look."):
    world.model.say("Seen.")
    world.send("a", text, files=[attached(*each) for each in files])
    world.settle()
    return world.model.requests[-1]


def paths(world, agent="a"):
    return [each["path"] for each in world.result(LIST, agent=agent)]


def test_a_long_sheet_is_previewed_and_a_script_reads_all_of_it(world):
    sheet = xlsx([["Id", "Amount"], *([f"row{n}", 2] for n in range(20_000))])
    total = "const { rows } = await ctx.files.table('inbox/a.xlsx'); return rows.length"
    world.model.say(script(total), "Done.")
    world.send("a", "Sum it.", files=[attached("a.xlsx", sheet)])
    world.settle()

    first, second = world.model.requests
    assert f'"inbox/a.xlsx", {len(sheet):,} bytes' in first.last
    assert "only a preview" in first.last and "20,000 rows" in first.last
    assert "result: 20000" in second.last and len(second.text) < 15_000
    assert "row19999" not in str(world.events("a"))
    assert world.agent("a")["tainted"]["kind"] == "file"


def test_small_text_is_inline_as_it_was_saved_and_every_other_file_is_named(local_world):
    seen = prompt_for(
        local_world,
        ("excel.csv", "Müller;12 €\r\n".encode("cp1252")),
        ("wide.log", "wide\r\n".encode("utf-16")),
        ("narrow.csv", b"n\n" + b"1\n" * 20_000),
        ("report.pdf", pdf("Quarterly")),
        ("broken.pdf", b"not one"),
        ("empty.txt", b""),
    ).text
    assert "```text\nMüller;12 €\n```" in seen and "```text\nwide\n```" in seen
    assert "20,000 rows" in seen and len(seen) < 15_000
    assert "Quarterly" in seen and "broken.pdf is damaged" in seen
    assert '"inbox/empty.txt", 0 bytes' in seen


def test_the_inline_text_of_one_message_is_bounded(local_world):
    world = local_world.restart(ITX_MODEL_CONTEXT_TOKENS="200000")
    seen = prompt_for(world, *((f"{n}.txt", b"word " * 20_000) for n in range(5))).last
    assert seen.count("Its whole text") == 2 and seen.count("only a preview") == 3


def test_inline_text_that_overflows_the_window_becomes_a_preview(local_world):
    seen = prompt_for(local_world, ("a.txt", b"word " * 20_000)).last
    assert "only a preview" in seen and "Its whole text" not in seen and "Look." in seen


def test_a_repeated_name_gets_a_suffix_and_a_repeated_request_stores_nothing(world):
    body = {"files": [attached("../a.csv", b"1"), attached("a.csv", b"2")]}
    world.model.respond = lambda _: "Seen."
    first, again = (
        world.ok("POST", "/agents/a/messages", body, headers={"idempotency-key": "k"}) for _ in "12"
    )
    assert first == again and first["files"] == ["inbox/a.csv", "inbox/a-2.csv"]
    assert paths(world) == ["inbox/a-2.csv", "inbox/a.csv"]
    assert world.result("(ctx) => ctx.workspace.readFile('inbox/a-2.csv')", agent="a") == "2"


def test_a_request_that_failed_after_storing_its_file_stores_it_once(local_world, monkeypatch):
    def fail(*_):
        raise StorageUnavailable("The disk is full.")

    body, key = {"files": [attached("a.txt", b"1")]}, {"idempotency-key": "k"}
    with monkeypatch.context() as patch:
        patch.setattr(Agents, "append", fail)
        assert local_world.http("POST", "/agents/a/messages", body, headers=key).status == 503
    assert local_world.ok("POST", "/agents/a/messages", body, headers=key)["files"] == [
        "inbox/a.txt"
    ]


@pytest.mark.parametrize("failing", ["the second file", "the message"])
def test_a_message_that_storage_stops_leaves_none_of_its_files(world, monkeypatch, failing):
    put = world.backend.blobs.put

    def fail(*_):
        raise StorageUnavailable("The disk is full.")

    body = {"files": [attached("a.txt", b"1"), attached("b.txt", b"2")]}
    with monkeypatch.context() as patch:
        if failing == "the message":
            patch.setattr(Agents, "append", fail)
        else:
            patch.setattr(
                world.backend.blobs, "put", lambda name, it: fail() if it == b"2" else put(name, it)
            )
        assert world.http("POST", "/agents/a/messages", body).status == 503
    assert world.http("GET", "/agents/a/files/inbox/a.txt").status == 404
    assert world.ok("POST", "/agents/a/messages", body)["files"] == ["inbox/a.txt", "inbox/b.txt"]


def test_a_message_takes_the_next_path_if_another_takes_its_own_first(world, monkeypatch):
    append = Agents.append

    def after_another(*arguments):
        monkeypatch.setattr(Agents, "append", append)
        world.send("a", "First.", files=[attached("a.txt", b"1")])
        return append(*arguments)

    monkeypatch.setattr(Agents, "append", after_another)
    sent = world.ok("POST", "/agents/a/messages", {"files": [attached("a.txt", b"2")]})
    assert sent["files"] == ["inbox/a-2.txt"]
    assert world.http("GET", "/agents/a/files/inbox/a-2.txt").body == b"2"


def test_a_message_that_answers_a_question_brings_its_files(local_world):
    code = """await ctx.chat.ask('Which file?'); return ctx.workspace.readFile('inbox/a.txt')"""
    local_world.model.say(script(code), "Read.")
    local_world.send("a", "Go.")
    local_world.settle()
    body = {"text": "This.", "files": [attached("a.txt", b"private")]}
    assert local_world.ok("POST", "/agents/a/messages", body)["answered"]
    local_world.settle()
    assert "result: private" in local_world.model.requests[-1].text


@pytest.mark.parametrize(
    ("file", "status", "why"),
    [
        ({"name": "a", "base64": "!"}, 400, "not valid base64"),
        ({"name": "a"}, 400, "either"),
        ({"name": "a", "uploadId": "upl_1"}, 404, "no upload"),
        (attached("a", b"x" * 11), 413, "ITX_MAX_FILE_BYTES"),
    ],
)
def test_a_bad_file_refuses_the_message_and_creates_nothing(local_world, file, status, why):
    world = local_world.restart(ITX_MAX_FILE_BYTES="10")
    answer = world.http("POST", "/agents/a/messages", {"files": [attached("ok", b"1"), file]})
    assert answer.status == status and why in answer.json["error"]["message"]
    assert world.http("GET", "/agents/a").status == 404


def test_a_thread_that_has_no_room_for_all_the_files_takes_none(local_world):
    world = local_world.restart(ITX_MAX_ATTACHED_FILES="1")
    answer = world.http("POST", "/agents/a/messages", {"files": [attached("a", b"1")] * 2})
    assert "ITX_MAX_ATTACHED_FILES" in answer.json["error"]["message"]
    assert paths(world) == []


def test_only_the_thread_and_its_sub_agents_read_the_inbox(local_world):
    world, read = local_world, "ctx.workspace.readFile('inbox/a.txt')"
    prompt_for(world, ("a.txt", b"private"))
    world.model.say(script(f"return {read}"), "Read.")
    world.result("ctx.agents.create({ name: 'kid' }).ask({ message: 'Go.' })", agent="a")
    assert "result: private" in world.model.requests[-1].last
    assert world.error(read, agent="b")["code"] == world.error(read)["code"] == "NOT_FOUND"


def test_scripts_cannot_change_what_was_attached(local_world):
    prompt_for(local_world, ("a.txt", b"1"))
    for call in ("writeFile('inbox/a.txt', '2')", "remove('inbox')"):
        assert local_world.error(f"ctx.workspace.{call}", agent="a")["code"] == "CONFLICT"
    local_world.result("ctx.workspace.remove('/')", agent="a")
    assert paths(local_world) == ["inbox/a.txt"]


def test_files_and_pictures_go_with_their_thread(world, monkeypatch):
    blobs, written = world.backend.blobs, []
    put = blobs.put
    monkeypatch.setattr(blobs, "put", lambda name, data: (written.append(name), put(name, data)))
    prompt_for(world, ("a.png", square()))
    assert len(written) == 2
    world.kernel.lifecycle.delete("default", "a")
    world.settle()
    assert [blobs.get(name) for name in written] == [None, None]
    assert not any("a.png" in text for text in world.stored_texts())


def test_an_imported_thread_is_told_that_its_files_stayed_behind(local_world):
    prompt_for(local_world, ("a.png", square()))
    client = client_of(local_world)
    import_file(client, "copy", io.BytesIO("".join(export_lines(client, "a")).encode()), "")
    local_world.model.say("No.")
    local_world.send("copy", "Still there?")
    local_world.settle()
    request = local_world.model.requests[-1]
    assert '"a.png"' in request.text and "imported without its files" in request.text
    assert request.images == []


def test_a_script_reads_attached_text_as_it_was_saved(local_world):
    text, encodings = "Müller;12 €\r\n", ("utf-16", "utf-8-sig", "utf-8")
    files = [(f"{each}.csv", text.encode(each)) for each in encodings]
    prompt_for(local_world, *files, ("a.png", square()), ("a.txt", "Иван".encode("cp1251")))
    read = "(ctx, all) => Promise.all(all.map((it) => ctx.workspace.readFile(`inbox/${it}.csv`)))"
    assert local_world.result(read, agent="a", vars=encodings) == [text] * 3
    for name in ("a.png", "a.txt"):
        refused = local_world.error(f"ctx.workspace.readFile('inbox/{name}')", agent="a")
        assert "not UTF-8" in refused["message"]


def test_no_file_hides_one_of_the_workspaces_own(world):
    write = "await ctx.workspace.writeFile('inbox/a.txt', 'Own');"
    write += "await ctx.workspace.writeFile('outbox/a.txt', 'Own');"
    world.result(write, agent="a")
    prompt_for(world, ("a.txt", b"Attached"))
    world.result(
        write + "await ctx.chat.sendMessage({ files: ['inbox/a-2.txt', 'inbox/a.txt'] })", agent="a"
    )

    assert paths(world) == ["inbox/a-2.txt", "inbox/a.txt", "outbox/a.txt"]
    sent = world.payloads("a", "agent/message-sent")[-1]["files"]
    got = [world.http("GET", f"/agents/a/files/{each['path']}").body for each in sent]
    assert got == [b"Attached", b"Own"] and "outbox/a.txt" not in str(sent)


def test_a_private_file_does_not_land_in_a_thread_that_another_made_meanwhile(
    local_world, monkeypatch
):
    send, token = Agents.send, local_world.person("owner")

    def after_another(*arguments, **options):
        monkeypatch.setattr(Agents, "send", send)
        local_world.send("a", "Mine.", policy="dont-trigger-request")
        return send(*arguments, **options)

    monkeypatch.setattr(Agents, "send", after_another)
    body = {"direct": True, "files": [attached("pay.txt", b"1")]}
    assert local_world.http("POST", "/agents/a/messages", body, token=token).status == 409
    assert paths(local_world) == []


def test_an_attached_file_is_read_in_the_encoding_that_it_marks_or_declares(local_world):
    page = '<!doctype html><meta charset="windows-1251"><p>Иван'
    prompt_for(local_world, ("a.txt", "".encode("utf-16")), ("a.html", page.encode("cp1251")))
    read = "Promise.all(['txt', 'html'].map((it) => ctx.workspace.readFile(`inbox/a.${it}`)))"
    assert local_world.result(read, agent="a") == ["", page]


def test_the_most_files_fit_in_one_write_with_a_first_message_of_many_words(world):
    words = " ".join("abcdefghijklmnopqrstuvw")
    files = [attached(f"{n}.txt", b"x") for n in range(MAX_MESSAGE_FILES)]
    body, headers = {"text": words, "files": files}, {"idempotency-key": "once"}
    sent = world.ok("POST", "/agents/a/messages", body, headers=headers)
    assert len(sent["files"]) == MAX_MESSAGE_FILES
