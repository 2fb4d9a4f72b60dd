from unittest.mock import Mock

import pytest

from itx.agents.budgets import Budgets
from tests.support.model_server import Reply, script


def test_a_model_that_never_stops_is_paused_until_the_next_input(world):
    world.restart(ITX_MAX_REQUESTS_IN_A_ROW="3")
    world.model.respond = lambda _: script("return 1")
    world.send("a", "go")
    world.settle()

    assert (world.agent("a")["status"], len(world.model.requests)) == ("paused", 3)
    assert "3 model requests in a row" in world.payloads("a", "agent/paused")[0]["reason"]
    assert "paused" in world.said("a")[0]

    world.model.say("Done.")
    world.send("a", "carry on")
    world.settle()
    assert (world.agent("a")["status"], world.said("a")[-1]) == ("idle", "Done.")


def test_one_input_causes_only_so_many_requests(local_world):
    world = local_world.restart(ITX_MAX_REQUESTS_PER_INPUT="2")
    world.model.respond = lambda _: script("return 1")
    world.send("a", "go")
    world.settle()

    assert len(world.model.requests) == 2
    assert "ITX_MAX_REQUESTS_PER_INPUT" in world.said("a")[0]


def test_the_daily_budget_pauses_every_agent_of_the_project_until_midnight(world):
    world.ok("PUT", "/budget", {"dailyTokens": 1_000})
    world.model.respond = lambda _: Reply("Hi.", input_tokens=900, output_tokens=100)
    for name in ("a", "b"):
        world.send(name, "hello")
        world.settle()
    assert "daily budget of 1,000 tokens" in world.said("b")[0]
    assert world.ok("GET", "/budget") == {"dailyTokens": 1_000, "usedToday": 1_000}

    world.clock.advance(24 * 3600)
    world.send("b", "hello again")
    world.settle()
    assert world.said("b")[-1] == "Hi."


def test_an_agents_own_budget_pauses_it_alone(local_world):
    world = local_world
    world.ok("PUT", "/presets/thrifty", {"prefix": "cheap", "limits": {"dailyTokens": 100}})
    world.model.respond = lambda _: "Hi."
    for name in ("cheap", "other") * 2:
        world.send(name, "hello")
        world.settle()

    assert [world.agent(name)["status"] for name in ("cheap", "other")] == ["paused", "idle"]


def test_a_budget_that_changes_reaches_the_sub_agents_that_exist(local_world):
    world = local_world
    world.model.respond = lambda _: "Hi."
    child = world.result("(await ctx.agents.create({ name: 'b' })).name", agent="a")
    statuses = []
    for budget in (100, 100, None):
        world.ok("PUT", "/agents/a/settings", {"limits": {"dailyTokens": budget}})
        world.send(child, "hello")
        world.settle()
        statuses.append(world.agent(child)["status"])

    assert statuses == ["idle", "paused", "idle"]


def test_a_reply_is_kept_although_its_tokens_could_not_be_counted(local_world, monkeypatch):
    monkeypatch.setattr(Budgets, "spend", Mock(side_effect=OSError))
    local_world.model.say("Hi.")
    local_world.send("a", "hello")
    local_world.settle()

    assert local_world.said("a") == ["Hi."]


def test_usage_is_reported_by_day_agent_and_model_in_dollars_where_a_price_is_known(world):
    world.restart(ITX_MODEL_PRICES='{"openai:scripted": {"input": 2, "output": 10}}')
    world.model.respond = lambda _: Reply("Hi.", input_tokens=1_000, output_tokens=100)
    for wait in (0, 0, 24 * 3600):
        world.clock.advance(wait)
        world.send("a", "hello")
        world.settle()

    rows = world.ok("GET", "/usage")["usage"]
    assert [(r["day"], r["agent"], r["model"], r["requests"], r["costMicros"]) for r in rows] == [
        ("2027-01-15", "a", "openai:scripted", 2, 6_000),
        ("2027-01-16", "a", "openai:scripted", 1, 3_000),
    ]
    assert world.agent("a")["usage"]["costMicros"] == 9_000


def spend(world, agent, **fields):
    """Have an agent answer for 100 tokens, and give what it said."""
    world.model.respond = lambda _: Reply("Hi.", input_tokens=90, output_tokens=10)
    world.send(agent, "hello", **fields)
    world.settle()
    return world.said(agent)[-1]


def tokens_by(world, by, **options):
    rows = world.ok("GET", "/usage", by=by, **options)["usage"]
    return {row[by]: row["inputTokens"] + row["outputTokens"] for row in rows}


def test_chat_cannot_spend_the_budget_of_on_call(world):
    world.ok("PUT", "/presets/chat", {"prefix": ""})
    world.ok("PUT", "/presets/on-call", {"prefix": "alert"})
    spend(world, "a")
    assert world.ok("PUT", "/budgets/preset:chat", {"dailyTokens": 200})["usedToday"] == 100

    assert spend(world, "b") == spend(world, "alert") == "Hi."
    assert "preset `chat` have used their daily budget of 200" in spend(world, "c")
    assert tokens_by(world, "preset") == {"chat": 200, "on-call": 100}
    world.clock.advance(24 * 3600)
    assert spend(world, "c") == "Hi."


def test_each_person_has_the_common_budget_unless_they_have_their_own(local_world):
    world = local_world
    for id in ("ada", "ben"):
        world.person(id)
        spend(world, id, person=id)
    world.ok("PUT", "/budgets/person:*", {"dailyTokens": 100})
    world.ok("PUT", "/budgets/person:ben", {"dailyTokens": 200})

    assert "an admin can raise `person:*`" in spend(world, "x", person="ada")
    assert spend(world, "y", person="ben") == spend(world, "z") == "Hi."
    world.ok("DELETE", "/budgets/person:*")
    assert spend(world, "x", person="ada") == "Hi."


@pytest.fixture
def ben_is_spent(local_world):
    local_world.person("ada"), local_world.person("ben")
    spend(local_world, "bens", person="ben")
    local_world.ok("PUT", "/budgets/person:ben", {"dailyTokens": 100})
    return local_world


@pytest.mark.parametrize("asker", ["ada", None])
def test_a_shared_turn_counts_to_an_asker_who_has_room(ben_is_spent, asker):
    world = ben_is_spent
    texts = (script('return ctx.ai.run(null, "Hi")'), "Hi.", "Done.")
    world.model.say(*(Reply(text, input_tokens=90, output_tokens=10) for text in texts))
    world.send("a", "go", person=asker)
    world.send("a", "thanks", person="ben")
    world.settle()

    assert world.said("a") == ["Done."]
    assert tokens_by(world, "person") == {asker: 300, "ben": 100}


def test_one_persons_spent_budget_does_not_strand_anothers_parked_script(ben_is_spent):
    world = ben_is_spent
    world.model.say(script("await new Promise((go) => setTimeout(go, 3_600_000)); return 1"))
    world.send("a", "go", person="ada")
    world.settle()
    assert "`ben` has used their daily budget" in spend(world, "a", person="ben")

    world.advance(3600)
    assert world.said("a")[-1] == "Hi." and tokens_by(world, "person")["ben"] == 100


def test_sub_agents_and_ai_count_to_the_turns_person_and_the_familys_preset(local_world):
    world = local_world
    world.person("ada")
    world.ok("PUT", "/presets/chat", {"prefix": "a"})
    world.ok("PUT", "/presets/other", {"prefix": "a.kid"})
    world.ok("PUT", "/budgets/person:ada", {"dailyTokens": 300})
    code = """await (await ctx.agents.create("kid")).ask("Hi");
      await ctx.ai.run(null, "Hi"); return ctx.ai.run(null, "Hi")"""
    texts = (script(code), "Hi.", "Hi.")
    world.model.say(*(Reply(text, input_tokens=90, output_tokens=10) for text in texts))
    world.send("a", "go", person="ada")
    world.settle()

    (done,) = world.payloads("a", "itx/execution-completed")
    assert done["error"]["message"].startswith("The person `ada` has used their daily budget")
    assert (tokens_by(world, "person"), tokens_by(world, "preset")) == ({"ada": 300}, {"chat": 300})


def test_usage_pages_lose_and_repeat_nothing_however_it_is_split(world, monkeypatch):
    monkeypatch.setattr("itx.api.reporting._MAX_ADDED_UP", 3)
    world.person("ada")
    for _ in range(2):
        for agent, person in (("a", "ada"), ("a", None), ("a-b", "ada")):
            spend(world, agent, person=person)
        world.clock.advance(24 * 3600)

    def paged(field, **query):
        page = {"next": ""}
        while page["next"] is not None:
            page = world.ok("GET", "/usage", limit=1, after=page["next"], **query)
            yield from ((row[field], row["requests"]) for row in page["usage"])

    assert list(paged("agent")) == [("a", 2), ("a-b", 1)] * 2
    assert list(paged("person", by="person")) == [(None, 1), ("ada", 2)] * 2


@pytest.mark.parametrize(
    "key", ["ada", "person:nobody", "preset:missing", "channel:C100", "channel:irc:C100", "agent:a"]
)
def test_a_budget_that_could_limit_nobody_is_refused(local_world, key):
    assert local_world.http("PUT", f"/budgets/{key}", {"dailyTokens": 1}).status in (400, 404)
    assert local_world.ok("GET", "/budgets")["budgets"] == []
