"""`ctx.chat.ask`, and the ways in which a question is answered or closed."""

import base64
import json
import re

import pytest

from itx.executions.questions import Questions
from tests.support.guarding import approve, model_runs, tainted_model_runs
from tests.support.model_server import script


def ask(world, agent="a", **args):
    """Park a script on a question, and give its execution's id and the question's."""
    args = json.dumps({"question": "Colour?", **args})
    execution = world.run(f"async (ctx) => ctx.chat.ask({args})", agent=agent)
    assert execution["status"] == "waiting", execution
    return execution["executionId"], execution["questions"][0]["questionId"]


def answer(world, question_id, text, **options):
    body = {"answer": text, **options.pop("body", {})}
    return world.http("POST", f"/questions/{question_id}", body, **options)


def reply(world, text, agent="a", token=None, **fields):
    options = {"token": token} if token else {}
    return world.ok("POST", f"/agents/{agent}/messages", {"text": text, **fields}, **options)


def outcome(world, execution_id):
    world.settle()
    execution = world.execution(execution_id)
    return execution["error"]["code"] if execution["error"] else execution["result"]


def status(world, question_id):
    return world.ok("GET", f"/questions/{question_id}")["status"]


def test_the_first_valid_answer_wins_and_outlasts_a_restart(world):
    ada = world.person("ada", name="Ada")
    execution, question = ask(world, options=["Red", "Blue"])
    world.restart()
    (listed,) = world.questions()
    assert (listed["question"], listed["options"]) == ("Colour?", ["Red", "Blue"])

    assert answer(world, question, "green").error == (400, "BAD_REQUEST")
    assert answer(world, question, " blue", token=ada).status == 200
    assert answer(world, question, "Blue", token=ada).status == 200
    assert answer(world, question, "Red").error == (409, "CONFLICT")

    assert outcome(world, execution) == {"answer": "Blue", "person": {"id": "ada", "name": "Ada"}}
    assert world.questions() == []
    assert len(world.events("a", "itx/question-asked")) == 1


def test_a_reply_answers_without_a_turn_and_the_model_later_sees_both(world):
    prompts = []

    def respond(request):
        prompts.append("\n".join(turn.content for turn in request.messages))
        first = script('await ctx.chat.ask(["Col", "our?"].join(""))')
        return "Noted." if len(prompts) > 1 else first

    world.model.respond = respond
    world.send("a", "Paint it.")
    world.settle()
    (question,) = world.questions()

    assert reply(world, "Teal")["answered"] == question["questionId"]
    world.settle()

    assert len(prompts) == 2
    assert '[Answers the question "Colour?"]\nTeal' in prompts[1]
    assert world.said("a") == ["Noted."]


def test_only_those_named_answer_and_the_reply_of_another_is_a_message(local_world):
    world = local_world
    world.model.respond = lambda _: "Ask the DBA."
    world.person("dba")
    other, admin = world.person("dev"), world.person("boss", "admin")
    execution, question = ask(world, **{"from": "dba"})

    assert answer(world, question, "x").error == (403, "FORBIDDEN")
    for token in (other, admin):
        assert answer(world, question, "x", token=token).error == (403, "FORBIDDEN")
    assert "answered" not in reply(world, "Just do it", token=other)
    world.settle()
    assert world.said("a") == ["Ask the DBA."]

    assert answer(world, question, "Go", body={"person": "dba"}).status == 200
    assert outcome(world, execution)["person"]["id"] == "dba"


def test_no_viewer_and_no_script_answers(local_world):
    world = local_world
    world.model.respond = lambda _: "Hm."
    viewer = world.person("reader", "viewer")
    _, question = ask(world)

    assert [each["youMayAnswer"] for each in world.questions(token=viewer)] == [False]
    assert answer(world, question, "x", token=viewer).error == (403, "FORBIDDEN")
    world.result('async (ctx) => ctx.os.agents.sendMessage({ agent: "a", text: "x" })')
    code = f'async (ctx) => ctx.os.questions.answer({{ questionId: "{question}", answer: "x" }})'
    assert not world.run(code)["ok"]
    assert status(world, question) == "open"


def test_a_private_threads_question_is_seen_only_by_its_readers_and_whoever_is_named(local_world):
    world = local_world
    ada, dba, other = (world.person(each) for each in ("ada", "dba", "dev"))
    reply(world, "Hi", token=ada, direct=True, policy="dont-trigger-request")
    _, unnamed = ask(world)
    _, named = ask(world, **{"from": ["dba"]})

    seen = [{it["questionId"] for it in world.questions(token=each)} for each in (ada, dba, other)]
    assert seen == [{unnamed, named}, {named}, set()]
    assert answer(world, unnamed, "x", token=dba).error == (404, "NOT_FOUND")
    assert answer(world, named, "x", token=dba).status == 200


def test_replies_take_free_questions_in_order_and_an_option_only_if_it_is_unambiguous(local_world):
    world = local_world
    world.model.respond = lambda _: "Which?"
    first, second = ask(world)[1], ask(world)[1]
    refund = ask(world, options=["Yes", "Half"])[1]
    ask(world, options=["Yes", "No"])

    taken = [reply(world, text).get("answered") for text in ("yes", "half", "Red", "Blue", "More")]

    assert taken == [None, refund, first, second, None]


@pytest.mark.parametrize(
    "fields",
    [{"ownTurn": True}, {"schema": {"type": "string"}}, {"policy": "dont-trigger-request"}],
)
def test_a_message_that_wants_its_own_answer_or_none_answers_nothing(local_world, fields):
    _, question = ask(local_world)

    assert "answered" not in reply(local_world, "Red", **fields)
    assert status(local_world, question) == "open"


def test_a_repeated_reply_does_not_answer_the_next_question(local_world):
    world = local_world
    first, second = ask(world)[1], ask(world)[1]

    for _ in range(2):
        sent = world.ok(
            "POST", "/agents/a/messages", {"text": "Red"}, headers={"idempotency-key": "k"}
        )
        assert sent["answered"] == first
    assert status(world, second) == "open"


def test_a_reply_with_a_file_answers_with_its_path_and_taints(local_world):
    world = local_world
    execution, _ = ask(world)

    reply(world, "Here", files=[{"name": "r.txt", "base64": base64.b64encode(b"42").decode()}])

    assert outcome(world, execution) == {"answer": "Here", "person": None, "files": ["inbox/r.txt"]}
    assert world.agent("a")["tainted"]["kind"] == "file"


def test_it_times_out_and_a_later_answer_is_refused(world):
    execution, question = ask(world, timeoutMs=3_600_000)
    world.clock.advance(3_601)

    assert answer(world, question, "Red").error == (409, "CONFLICT")
    world.advance(0)
    assert (outcome(world, execution), status(world, question)) == ("TIMEOUT", "expired")


def test_a_reply_that_loses_to_the_time_out_is_a_message(local_world, monkeypatch):
    world = local_world
    world.model.respond = lambda _: "Too late, but noted."
    question, later = ask(world)[1], ask(world)[1]
    closing = Questions.closing

    def overtaken(questions, *args):
        monkeypatch.setattr(Questions, "closing", closing)
        questions.close("default", question, "expired")
        return closing(questions, *args)

    monkeypatch.setattr(Questions, "closing", overtaken)
    assert "answered" not in reply(world, "Red")
    world.settle()

    assert world.said("a") == ["Too late, but noted."]
    assert status(world, later) == "open"


@pytest.mark.parametrize("how", ["cancel", "stop", "archive", "delete"])
def test_ending_its_script_or_its_thread_closes_it(world, how):
    execution, question = ask(world)

    if how == "delete":
        world.kernel.lifecycle.delete("default", "a")
    else:
        world.ok(
            "POST", f"/executions/{execution}/cancel" if how == "cancel" else f"/agents/a/{how}"
        )
    assert answer(world, question, "Red").status in (404, 409)
    world.settle()

    assert list(world.backend.store.table.query("questions#default")) == []
    if how != "delete":
        assert (outcome(world, execution), status(world, question)) == ("CANCELLED", "withdrawn")


def test_the_loser_of_a_race_is_withdrawn(local_world):
    world = local_world
    code = 'async (ctx) => Promise.race([ctx.chat.ask("Colour?"), ctx.sleep(3.6e6).then(() => 1)])'
    execution = world.run(code, agent="a")
    world.advance(3_601)

    assert outcome(world, execution["executionId"]) == 1
    assert status(world, execution["questions"][0]["questionId"]) == "withdrawn"


def test_with_no_thread_it_is_listed_for_admins(local_world):
    world = local_world
    execution, question = ask(world, agent=None)

    assert [each["thread"] for each in world.questions()] == [None]
    assert world.questions(token=world.person("dev")) == []
    answer(world, question, "Red")
    assert outcome(world, execution) == {"answer": "Red", "person": None}


def test_a_sub_agents_question_is_asked_in_the_top_thread(local_world):
    world = local_world
    ada, other = world.person("ada"), world.person("dev")
    world.model.say(
        script('return ctx.agents.create({ name: "b" }).ask({ message: "Find out." })'),
        script('return ctx.chat.ask("Colour?")'),
        "It is red.",
        "Red.",
    )
    reply(world, "Go", token=ada)
    world.settle()
    (question,) = world.questions()
    assert question["thread"] == "a" != question["agent"]
    (parent,) = world.payloads("a", "itx/execution-requested")

    assert reply(world, "red", token=other)["answered"] == question["questionId"]
    assert world.kernel.executions.get("default", parent["executionId"]).value.turn.others_spoke
    world.settle()
    assert world.said("a") == ["Red."]


@pytest.mark.parametrize(
    ("who", "untrusted", "is_held"),
    [("ada", False, False), ("dev", False, True), ("ada", True, True)],
)
def test_words_that_are_not_a_persons_own_make_their_credential_wait(
    local_world, web, who, untrusted, is_held
):
    world = local_world
    world.restart(ITX_EGRESS_ALLOW=web.host)
    tokens = {each: world.person(each) for each in ("ada", "dev")}
    secret = {"value": "s3cret-value", "hosts": [web.host], "person": "ada"}
    world.ok("PUT", "/secrets/KEY", secret, token=tokens["ada"])
    use = f'fetch("{web.url("/x")}", {{ headers: {{ key: \'getSecret("KEY")\' }} }})'
    world.model.say(script(f'await ctx.chat.ask("Which?"); return (await {use}).status'), "Done.")
    reply(world, "Go", token=tokens["ada"])
    world.settle()

    (question,) = world.questions()
    answer(world, question["questionId"], "That", token=tokens[who], body={"untrusted": untrusted})
    world.settle()

    assert (len(world.approvals()), len(web.received("/x"))) == (is_held, not is_held)
    execution = world.kernel.executions.get("default", question["executionId"]).value
    assert bool(execution.taint and execution.taint.kind == "message") == untrusted


def test_bad_arguments_and_a_full_thread_are_refused_by_name(local_world):
    world = local_world
    world.restart(ITX_MAX_THREAD_QUESTIONS="1")
    world.person("reader", "viewer")
    wrong = {
        "question": {"question": " "},
        "two are the same": {"question": "?", "options": ["Yes", "yes"]},
        "from": {"question": "?", "from": []},
        "not the id of a person": {"question": "?", "from": "The DBA"},
        "is a viewer": {"question": "?", "from": "reader"},
        "timeoutMs": {"question": "?", "timeoutMs": -1},
    }
    code = "(ctx, all) => Promise.all(all.map((it) => ctx.chat.ask(it).catch((e) => e.message)))"

    messages = world.result(code, agent="a", vars=list(wrong.values()))
    assert [words for words, got in zip(wrong, messages, strict=True) if words not in got] == []
    ask(world)
    (full,) = world.result(code, agent="a", vars=["Another?"])
    assert "ITX_MAX_THREAD_QUESTIONS" in full


@pytest.mark.parametrize(
    "wait", ['ctx.chat.ask({ question: "Go?", options: ["Yes"] })', 'ctx.streams.wait("/paid")']
)
def test_a_model_cancels_its_own_waiting_script_and_nobody_elses(local_world, wait):
    world = local_world
    world.ok("PUT", "/presets/narrow", {"prefix": "a", "capabilities": ["streams"]})
    operators, question = ask(world, options=["Red"])
    world.model.say(script(f"return {wait}"))
    reply(world, "Refund it.")
    world.settle()
    own = world.payloads("a", "itx/execution-requested")[-1]["executionId"]
    for agent, execution in (("a", operators), ("b", own)):
        assert world.error(f'ctx.cancelScript("{execution}")', agent=agent)["code"] == "NOT_FOUND"

    def respond(request):
        offered = re.search(r"`(await ctx.cancelScript.*)`", request.last)
        return script(offered[1]) if offered else "Dropped."

    world.model.respond = respond
    reply(world, "Never mind.")

    assert outcome(world, own) == "CANCELLED"
    assert [each["questionId"] for each in world.questions()] == [question]
    assert world.said("a")[-1] == "Dropped."


@pytest.mark.parametrize(("has_options", "is_held"), [(True, True), (False, False)])
def test_an_address_is_typed_only_if_it_was_not_an_option(local_world, web, has_options, is_held):
    world, url = local_world, web.url("/x?q=private")
    args = json.dumps({"question": "Which?", "options": [url] if has_options else []})
    tainted_model_runs(world, f"await fetch((await ctx.chat.ask({args})).answer)")

    answer(world, world.questions()[0]["questionId"], url)
    world.settle()

    assert (len(world.approvals()), len(web.requests)) == (is_held, not is_held)


@pytest.mark.parametrize(
    ("named", "direct", "untrusted", "is_held"),
    [
        ("dba", True, True, True),
        ("UDBA", True, True, True),
        ("ada", True, True, False),
        ("dba", True, False, False),
        ("dba", False, True, False),
    ],
)
def test_a_tainted_private_thread_asks_an_outsider_only_once_approved(
    local_world, named, direct, untrusted, is_held
):
    world = local_world
    world.person("ada")
    dba = world.person("dba", slack="UDBA")
    code = f'return ctx.chat.ask({{ question: "The salary is 9. Right?", from: "{named}" }})'

    held = model_runs(world, code, person="ada", direct=direct, untrusted=untrusted)

    assert (len(held), len(world.questions())) == (is_held, not is_held)
    if is_held:
        assert "may not read this private thread" in held[0]["reasons"][0]["text"]
        assert approve(world, held[0]) == []
        (question,) = world.questions(token=dba)
        answer(world, question["questionId"], "Yes", token=dba)
        assert outcome(world, question["executionId"])["answer"] == "Yes"
