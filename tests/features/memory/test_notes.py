"""Saving and finding notes, where they appear, and who may see and change them."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from itx.app.features import notes
from itx.features.memory.store import IN_PROMPT, Notes
from itx.platform.actors import Actor
from tests.support.guarding import approve, model_runs, reasons, taint_of, tainted_model_runs
from tests.support.in_process import run_cli
from tests.support.web_server import Reply

FACT = "Ask the DBA before a migration."
SAVE = f"return ctx.memory.save({{ text: '{FACT}' }})"
on_sqlite = pytest.mark.parametrize("backend", ["sqlite"], indirect=True)


@pytest.fixture
def team(world):
    world.ok("PUT", "/presets/ops", {"prefix": "ops."})
    return world


def prompt(world, agent, **message):
    world.model.say("Hello.")
    world.send(agent, "Hello.", **message)
    world.settle()
    return world.model.requests[-1].system


def listed(world, **query):
    return world.ok("GET", "/memory", **query)["notes"]


def add(world, text, agent="ops.a"):
    world.send(agent, "Hello.", policy="dont-trigger-request")
    return world.ok("POST", "/memory", {"agent": agent, "text": text})


def test_a_note_ends_the_prompt_of_later_threads_of_its_place_alone(team):
    team.person("lead")
    before = prompt(team, "ops.a", person="lead")
    assert model_runs(team, SAVE, "ops.a", person="lead") == []

    after = prompt(team, "ops.b")
    assert after.startswith(before) and FACT in after
    assert FACT not in prompt(team, "other")
    (note,) = listed(team)
    assert (note["by"], note["agent"], note["place"]) == ("person:lead", "ops.a", "preset:ops")
    assert team.result("ctx.memory.search('DBA')", agent="other") == []
    assert team.error(f"ctx.memory.forget('{note['id']}')", agent="other")["code"] == "NOT_FOUND"

    team.result(f"ctx.memory.correct('{note['id']}', {{ text: 'Ask nobody.' }})", agent="ops.b")
    assert team.result("ctx.memory.search('DBA')", agent="ops.b") == []
    assert "Ask nobody." in prompt(team, "ops.c")
    team.result(f"ctx.memory.forget('{note['id']}')", agent="ops.b")
    assert prompt(team, "ops.d") == before
    assert list(team.backend.table.query("note-index#default")) == []


def test_a_script_lists_the_notes_whole_or_in_pages(team):
    ids = [add(team, text)["id"] for text in "abc"]
    calls = f"[{{}}, {{ limit: 2 }}, {{ after: '{ids[1]}' }}].map((it) => ctx.memory.list(it))"
    pages = team.result(f"Promise.all({calls})", agent="ops.b")
    assert ["".join(note["text"] for note in page) for page in pages] == ["cba", "cb", "a"]
    assert team.result("ctx.memory.list()", agent="other") == []

    tainted_model_runs(team, SAVE, "ops.a")
    model_runs(team, "return ctx.memory.list()", "ops.c")
    assert FACT in team.model.requests[-1].last and taint_of(team, "ops.c")


def test_concurrent_saves_lose_none_and_the_prompt_stays_bounded(team):
    first, store = add(team, FACT), notes(team.kernel)
    note = store.get("default", first["id"])
    others = [note.replace(id=f"note_{n}", text=f"Fact {n}.") for n in range(IN_PROMPT + 2)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda each: store.add("default", each), others))

    assert len(listed(team)) == IN_PROMPT + 3
    assert prompt(team, "ops.b").count('"text":') == IN_PROMPT
    for each in listed(team)[:3]:
        team.ok("DELETE", f"/memory/{each['id']}")
    refilled = prompt(team, "ops.c")
    assert refilled.count('"text":') == IN_PROMPT and FACT in refilled


@on_sqlite
def test_a_save_that_is_made_again_saves_once(team, monkeypatch):
    add_once = Notes.add

    def twice(self, *arguments):
        add_once(self, *arguments)
        add_once(self, *arguments)

    monkeypatch.setattr(Notes, "add", twice)
    team.start(
        f"""async (ctx) => {{
            await ctx.memory.save({{ text: 'a' }}); await ctx.sleep(5e3); {SAVE}
        }}""",
        agent="ops.a",
    )
    team.settle()
    team.advance(6)
    assert [each["text"] for each in listed(team)] == [FACT, "a"]


@on_sqlite
def test_search_finds_a_note_by_its_words_in_any_language(team):
    cases = {
        "what should I do about migrations?": FACT,
        "MULLER strasse": "Herr Müller wohnt in der Straße.",
        "数据库": "重启数据库之前先问管理员",
        "猫": "彼は猫が好きです",
        "서버": "서버를 재시작하지 마세요",
        "сервера": "Не перезапускайте сервер",
        "ฐานข้อมูล": "ห้ามลบฐานข้อมูลหลัก",
        "सर्वर": "सर्वर को बंद न करें",
        "host1234": "host1234 is slow, and host1235 is not.",
    }
    for text in cases.values():
        add(team, text)
    code = f"Promise.all({json.dumps([*cases])}.map((words) => ctx.memory.search(words)))"
    assert [each[0]["text"] for each in team.result(code, agent="ops.a")] == [*cases.values()]
    assert team.result("ctx.memory.search('?!')", agent="ops.a") == []
    assert [each["text"] for each in listed(team, words="dba migrations")] == [FACT]
    assert listed(team, words="?!") == []


@on_sqlite
def test_a_question_finds_an_old_note_whose_words_are_all_common(team):
    store = notes(team.kernel)
    old = store.get("default", add(team, "Restart checkout last.")["id"])
    for n, text in enumerate(["Restart search.", "Checkout is slow.", "What should I do?"] * 21):
        store.add("default", old.replace(id=f"note_{n}", text=text))
    found = store.index("default").best([old.place], "Should we restart checkout now?", 10)
    assert found[0] == old


def test_a_direct_threads_notes_are_its_persons_until_they_share_one(team):
    owner, other = team.person("owner"), team.person("other")
    model_runs(team, SAVE, "ops.mine", person="owner", direct=True)
    (note,) = listed(team, token=owner)

    assert FACT not in prompt(team, "ops.b", person="owner")
    assert FACT not in prompt(team, "ops.c", person="other", direct=True)
    assert FACT in prompt(team, "ops.d", person="owner", direct=True)
    assert listed(team, token=other) == []
    share, seen = f"/memory/{note['id']}/share", {"version": note["version"]}
    assert team.http("POST", share, seen, token=other).status == 404

    team.ok("POST", share, seen, token=owner)
    assert FACT in prompt(team, "anywhere")
    assert [(it["place"], it["agent"]) for it in listed(team, token=other)] == [("project", None)]
    assert team.http("DELETE", f"/memory/{note['id']}", token=other).status == 403
    assert team.error(f"ctx.memory.forget('{note['id']}')", agent="ops.b")["code"] == "FORBIDDEN"


def test_people_who_are_merged_share_their_notes_in_old_and_new_threads(team):
    team.restart(ITX_MAX_PLACE_NOTES="1")
    team.person("owner")
    stranger = team.kernel.people.meet("default", Actor("slack:U0OWNER"), "Owner")
    model_runs(team, SAVE, "old", person=stranger.id, direct=True)
    model_runs(team, SAVE.replace(FACT, "Tea."), "own", person="owner", direct=True)

    team.ok("PATCH", "/people/owner", {"slack": "U0OWNER"})

    for agent in ("old", "own", "new"):
        system = prompt(team, agent, person="owner", direct=True)
        assert FACT in system and "Tea." in system
        assert len(listed(team, agent=agent)) == 2
    authors = {note.author for note in notes(team.kernel).index("default").newest(None)}
    assert authors == {team.kernel.people.require("default", "owner").account}


def test_a_tainted_note_waits_for_a_person_to_confirm_the_text_that_they_saw(team):
    member, viewer = team.person("member"), team.person("viewer", "viewer")
    assert tainted_model_runs(team, SAVE, "ops.a") == []
    assert FACT not in prompt(team, "ops.b") and taint_of(team, "ops.b") is None
    model_runs(team, "return ctx.memory.search('DBA')", "ops.b")
    assert taint_of(team, "ops.b")

    (seen,) = listed(team, confirmed=False)
    swap = f"return ctx.memory.correct('{seen['id']}', {{ text: 'Swapped.\\u{{E0041}}' }})"
    assert model_runs(team, swap, "ops.a") == []
    confirm = f"/memory/{seen['id']}/confirm"
    assert team.http("POST", confirm, {"version": seen["version"]}, token=member).status == 409
    (now,) = listed(team)
    assert team.http("POST", confirm, {"version": now["version"]}, token=viewer).status == 403
    team.ok("POST", confirm, {"version": now["version"]}, token=member)

    model_runs(team, "return ctx.memory.list()", "ops.c")
    assert '"Swapped."' in team.model.requests[-1].system and taint_of(team, "ops.c") is None
    assert "text: Swapped." in team.model.requests[-1].last


@on_sqlite
def test_the_index_rows_of_a_change_that_was_never_made_reveal_nothing(team):
    tainted_model_runs(team, SAVE, "ops.a")
    index = notes(team.kernel).index("default")
    (note,) = index.newest(None)
    index.add(note.replace(place="project", taint=None))
    assert index.best(["project"], "DBA", 10) == list(index.newest(None, confirmed=True)) == []


@on_sqlite
def test_a_tainted_thread_asks_before_it_erases_a_trusted_note(team):
    note = add(team, FACT)
    (held,) = tainted_model_runs(team, f"return ctx.memory.forget('{note['id']}')", "ops.b")
    assert FACT in json.dumps(held) and listed(team) == [note]
    assert approve(team, held) == [] and listed(team) == []


@on_sqlite
@pytest.mark.parametrize(("author", "asked"), [("me", []), ("other", [["own-credential"]])])
def test_anothers_note_counts_as_their_having_spoken(team, web, author, asked):
    team.person("me"), team.person("other")
    web.route("/api", Reply())
    team.ok("PUT", "/secrets/KEY", {"value": "value-of-me", "hosts": [web.host], "person": "me"})
    model_runs(team, SAVE, "ops.a", person=author)
    read = f"await fetch('{web.url('/api')}', {{ headers: {{ key: 'getSecret(\"KEY\")' }} }})"
    assert reasons(model_runs(team, read, "ops.b", person="me")) == asked


@on_sqlite
def test_a_shared_note_is_someone_elses_words_unless_an_admin_vouches_for_it(team, web):
    team.person("me")
    other = team.person("other")
    web.route("/api", Reply())
    team.ok("PUT", "/secrets/KEY", {"value": "value-of-me", "hosts": [web.host], "person": "me"})
    read = f"await fetch('{web.url('/api')}', {{ headers: {{ key: 'getSecret(\"KEY\")' }} }})"
    model_runs(team, SAVE, "ops.a", person="other")
    (note,) = listed(team)
    path, seen = f"/memory/{note['id']}", {"version": note["version"]}

    def asks(agent):
        held = model_runs(team, read, agent, person="me", direct=True)
        for each in held:
            team.ok("POST", f"/approvals/{each['approvalId']}", {"decision": "deny"})
        team.settle()
        return bool(held)

    team.ok("POST", f"{path}/share", seen, token=other)
    assert asks("first")
    team.ok("POST", f"{path}/share", seen)
    assert not asks("second") and len(web.requests) == 1
    team.ok("PATCH", path, {"text": "Read their tracker."}, token=other)
    assert asks("third")


def test_a_note_is_deleted_with_its_place_and_not_with_its_thread(team):
    team.person("owner")
    model_runs(team, SAVE, "mine", person="owner", direct=True)
    kept, _ = add(team, "Kept."), add(team, "Gone.", "alone")
    for path in ("/agents/ops.a", "/agents/alone", "/people/owner"):
        team.ok("DELETE", path)
    team.settle()
    assert [each["id"] for each in listed(team)] == [kept["id"]]


@on_sqlite
def test_the_limits_name_themselves(team):
    team.restart(ITX_MAX_PLACE_NOTES="1")
    add(team, FACT)
    for text, words in (("b", "ITX_MAX_PLACE_NOTES"), ("b" * 1001, "1,000"), (" ", "empty")):
        error = team.error(f"ctx.memory.save({{ text: '{text}' }})", agent="ops.a")
        assert words in error["message"]


@on_sqlite
def test_a_capability_that_was_named_memory_keeps_the_name_and_gets_no_notes(team):
    add(team, FACT)
    team.result("ctx.caps.define({ name: 'memory', source: '({ list: () => 7 })' })")
    assert team.result("ctx.memory.list()", agent="ops.b") == 7
    assert FACT not in prompt(team, "ops.b")


@on_sqlite
def test_the_command_shows_a_note_before_it_confirms_it(team):
    tainted_model_runs(team, SAVE, "ops.a")
    (note,) = listed(team)
    assert FACT in run_cli(team, "memory", "list", "--unconfirmed").out
    declined = run_cli(team, "memory", "confirm", note["id"], stdin=b"n\n")
    assert FACT in declined.err and listed(team) == [note]
    assert run_cli(team, "memory", "confirm", note["id"], stdin=b"y\n").code == 0
    assert run_cli(team, "memory", "list", "--unconfirmed", "--json").out == "[]\n"


@on_sqlite
def test_sub_agents_forks_and_schedules_save_where_their_thread_lives(team):
    team.person("owner")
    code = """
        await (await ctx.fork()).memory.save({ text: "fork" });
        const later = "ctx.memory.save({ text: 'schedule' })";
        await ctx.schedules.set({ key: "later", at: Date.now() + 90_000, code: later });
        await ctx.agents.create({ name: "child" });
    """
    assert model_runs(team, code, "ops.mine", person="owner", direct=True) == []
    team.result("ctx.memory.save({ text: 'child' })", agent="ops.mine.child")
    team.advance(120)
    team.ok("DELETE", "/agents/ops.mine.child")
    team.settle()

    places = {each["text"]: each["place"] for each in listed(team)}
    assert places == dict.fromkeys(["fork", "schedule", "child"], "direct:owner")


@on_sqlite
def test_a_preset_that_leaves_memory_out_gets_no_notes(team):
    note = add(team, FACT)
    team.ok("POST", f"/memory/{note['id']}/share", {"version": note["version"]})
    team.ok("PUT", "/presets/app", {"prefix": "app.", "capabilities": ["agents"]})
    team.result("ctx.agents.create({ name: 'child' }).then(() => null)", agent="app.a")
    for agent in ("app.a", "app.a.child"):
        assert FACT not in prompt(team, agent)
        assert team.error("ctx.memory.list()", agent=agent)["code"] == "NOT_FOUND"
