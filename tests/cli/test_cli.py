import json
import os
import subprocess
import sys
from functools import partial
from itertools import count

import pytest

from itx.client.env_file import with_env_file
from tests.support.in_process import answer, run_cli
from tests.support.model_server import Failure, script

HOSTILE = "[red]<b>x</b>[/] \x1b]0;title\x07\x9b2J\r\u202e"
DEFUSED = r"[red]<b>x</b>[/] \x1b]0;title\x07\x9b2J\r\u202e"
HOLD = {"rules": [{"path": "describe"}]}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def itx(local_world):
    return partial(run_cli, local_world)


def out(ran):
    assert ran.code == 0, ran
    return ran.out


def statuses(ran):
    return {each["name"]: each["status"] for each in json.loads(ran.out)["checks"]}


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "itx", "--help"]
    ran = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"itx.api", "boto3", "httpx", "mcp", "slack_sdk"}


def test_run_takes_code_a_file_or_a_pipe(itx, folder):
    code = "(ctx, vars) => {\r\n console.log('hm'); return { n: vars.n * 2 } }"
    (folder / "job.js").write_text(code, encoding="utf-16")
    for source in ([code], ["job.js"], ["-"], []):
        ran = itx("run", *source, "--vars", '{"n": 21}', stdin=code.encode("utf-8-sig"))
        assert (json.loads(out(ran)), ran.err) == ({"n": 42}, "hm\n")
    assert "Cannot read missing.js" in itx("run", "missing.js").err


def test_a_script_that_fails_or_is_unfinished_says_so_in_the_exit_code(itx):
    failed = itx("run", "throw new RangeError('too far')")
    assert (failed.code, failed.out) == (1, "")
    assert "RangeError: too far" in failed.err
    unfinished = itx("run", "await ctx.sleep(9e8)", "--timeout", "0", "--json")
    assert (unfinished.code, json.loads(unfinished.out)["ok"]) == (3, None)


def test_with_no_server_a_command_says_how_to_start_one():
    ran = run_cli(None, "run", "1")
    assert ran.code == 1
    assert "itx serve" in ran.err


def test_run_says_when_it_is_parked_and_goes_on_once_approved(itx, local_world):
    local_world.ok("PUT", "/approval-rules", HOLD)

    def approving(world, request):
        response = answer(world, request)
        if request.url.path.endswith("/calls"):
            world.ok(
                "POST", f"/approvals/{world.approvals()[0]['approvalId']}", {"decision": "approve"}
            )
        return response

    ran = itx("run", "(await ctx.describe('fetch')).name", through=approving)
    assert out(ran) == "fetch\n"
    assert 'ctx.describe("fetch")\n  Why it waits: The approval rule on describe' in ran.err
    assert "\n  itx approvals approve apr_" in ran.err


def test_a_decision_that_came_too_late_is_a_failure(itx, local_world):
    out(itx("approvals", "rules", "--set", json.dumps(HOLD)))
    local_world.run("ctx.describe()")
    approval_id = out(itx("approvals")).split()[0]
    out(itx("approvals", "deny", approval_id))
    assert itx("approvals", "approve", approval_id).code == 1


def test_a_plan_is_listed_whole_and_approved_less_a_struck_call(itx, local_world):
    out(itx("approvals", "rules", "--set", '[{"path": "state.set"}]'))
    run = local_world.run("for (const key of 'abc') await ctx.state.set(key, 1)")
    listed = out(itx("approvals"))
    approval_id, plan_id = listed.split()[0], listed.split()[-1]
    assert "3 of ctx.state.set" in listed and '3. ctx.state.set("c", 1)' in listed
    assert itx("approvals", "approve", approval_id, "--strike", "3").code == 2

    out(itx("approvals", "approve", approval_id, "--plan", plan_id, "--strike", "3"))
    local_world.settle()

    assert "struck out" in local_world.execution(run["executionId"])["error"]["message"]
    assert local_world.result("return [await ctx.state.get('b'), await ctx.state.get('c')]") == [
        1,
        None,
    ]


def test_piped_chat_takes_a_turn_a_line_and_shows_scripts_and_results(itx, local_world, model):
    model.say(script("return 6 * 7"), "First answer.", "Second answer.")
    shown = out(itx("chat", "a", stdin="One?\r\n\r\nTwo?".encode("utf-16")))

    places = [shown.index(each) for each in ("6 * 7", "✓ 42", "First answer.", "Second answer.")]
    assert places == sorted(places)
    inputs = local_world.payloads("a", "agent/input-added")
    assert [each["content"] for each in inputs if each["origin"] == "person"] == ["One?", "Two?"]
    assert local_world.agent("a")["source"] == "cli"


def test_a_question_is_answered_by_the_next_line_of_a_chat_or_by_a_command(itx, local_world, model):
    asks = "return (await ctx.chat.ask({ question: 'Colour?', options: ['Red'] })).answer"
    model.say(script(asks), "Painted.", script(asks))
    ran = itx("chat", "a", stdin=b"Paint it.\nred\nAgain.")
    assert "Painted." in out(ran)
    assert ran.err.count("  ? Colour?\n    - Red\n") == 2

    (question,) = local_world.questions()
    assert question["questionId"] in out(itx("questions"))
    assert '"Red"' in itx("questions", "answer", question["questionId"], "Blue").err
    model.say("Painted again.")
    out(itx("questions", "answer", question["questionId"], "Red"))
    assert local_world.questions() == []


def test_a_chat_that_answers_an_earlier_ones_question_sees_the_turn_out(itx, local_world, model):
    model.say(script("return ctx.streams.wait('/never')"))
    local_world.send("a", "Keep watch.")
    local_world.settle()
    model.say(script("await ctx.chat.ask('Colour?'); return ctx.sleep(3_600_000)"), "Painted.")
    assert "Colour?" in itx("chat", "a", "-m", "Paint it.").err
    looks = count()

    def slowly(world, request):
        if request.url.path.endswith("/agents/a") and next(looks) == 3:
            world.advance(3_601)
        return answer(world, request)

    assert "Painted." in out(itx("chat", "a", "-m", "Red", through=slowly))


def test_tail_shows_an_imported_answer_and_not_a_reply_that_was_a_script(itx):
    replies = [script("return 6 * 7"), "Long ago."]
    lines = [json.dumps({"type": "agent/output-added", "payload": {"content": r}}) for r in replies]
    out(itx("import", "old", "-", stdin="\n".join(lines).encode()))
    assert out(itx("tail", "old")).startswith("Long ago.\n")


def test_chat_fails_when_the_model_does(itx, model):
    model.say(Failure(401, "Wrong key"))
    ran = itx("chat", "-m", "Hello?")
    assert ran.code == 1
    assert "I could not answer" in ran.out


def test_nobodys_text_can_drive_the_terminal(itx, model):
    literal = json.dumps(HOSTILE)
    model.say(script(f"console.log({literal}); throw {literal} // \x1b[2J"), HOSTILE)
    chat = out(itx("chat", "a", "-m", HOSTILE))
    commands = (["tail", "a"], ["tail", "a", "--events"], ["agents"], ["agents", "get", "a"])
    shown = [chat, *(out(itx(*each)) for each in (*commands, ["export", "a"], ["run", literal]))]

    assert not set("".join(shown)) & set("\x1b\x07\x9b\r\u202e")
    assert DEFUSED in chat
    assert json.loads(out(itx("run", literal, "--json")))["result"] == HOSTILE


def test_export_pipes_into_import_in_another_project(itx, local_world):
    local_world.send("a", "Héllo", policy="dont-trigger-request")
    out(itx("projects", "create", "other"))
    exported = out(itx("export", "a")).encode()
    out(itx("import", "b", "-", "--project", "other", stdin=exported))

    assert out(itx("--project", "other", "tail", "b")).startswith("admin> Héllo\n")
    assert itx("import", "a", "-", stdin=exported).code == 1


def test_executions_and_the_audit_trail_can_be_filtered(itx, local_world, clock):
    local_world.run("ctx.describe()")
    clock.advance(7200)
    wanted = local_world.run("ctx.describe()")["executionId"]
    local_world.run("1")

    filters = ("--since", "1h", "--call", "describe", "--json")
    found = json.loads(out(itx("executions", *filters, "--actor", "admin")))
    assert [each["executionId"] for each in found] == [wanted]
    assert json.loads(out(itx("audit", *filters, "--actor", "slack"))) == []
    assert wanted in out(itx("audit", "--action", "execution"))
    assert out(itx("executions", "script", wanted)) == "ctx.describe()\n"
    assert "settled" in out(itx("executions", "calls", wanted))


def test_a_thread_is_found_by_its_permalink(itx, local_world):
    name = "slack.t1.c1.1700000000.000100"
    local_world.send(name, "From Slack.", policy="dont-trigger-request")
    link = "https://acme.slack.com/archives/C1/p1700000000000100"
    assert name in out(itx("agents", "find", link))
    assert "From Slack." in out(itx("tail", link))


def test_a_piped_secret_is_stored_without_its_line_end(itx, web):
    out(itx("secrets", "set", "KEY", "--host", web.host, stdin=b"s3cret-value\r\n"))
    headers = "{ headers: { 'x-key': '<getSecret(\"KEY\")>' } }"
    out(itx("run", f"(await fetch('http://{web.host}/', {headers})).status"))
    assert web.requests[0].headers["x-key"] == "<s3cret-value>"


@pytest.mark.parametrize(
    ("group", "create", "remove"),
    [
        ("caps", "define thing - --instructions Adds.", "revoke thing"),
        ("secrets", "set thing --host api.example", "delete thing"),
        ("presets", "set thing --prefix ops.", "delete thing"),
        ("schedules", "set thing --every 1h --code 1", "delete thing"),
        ("webhooks", "set thing --verify github --agent a", "delete thing"),
        ("agents", "send thing Hi --policy dont-trigger-request", "archive thing"),
    ],
)
def test_each_kind_of_thing_is_made_listed_and_removed(itx, local_world, group, create, remove):
    local_world.clock.sleep = lambda _: local_world.settle()  # `caps define` waits for a runner.
    out(itx(group, *create.split(), stdin=b"(ctx) => ({ add: (a, b) => a + b })"))
    assert "\nthing " in out(itx(group))
    out(itx(group, *remove.split()))
    assert '"thing"' not in out(itx(group, "--json"))


def test_a_token_is_all_that_goes_to_standard_output(itx):
    token = out(itx("tokens", "create", "--agent", "a", "--ttl", "1h")).strip()
    assert json.loads(out(itx("whoami", "--json", ITX_TOKEN=token)))["agent"] == "a"
    out(itx("tokens", "revoke", json.loads(out(itx("tokens", "--json")))[0]["tokenId"]))
    assert itx("whoami", ITX_TOKEN=token).code == 1


def test_changing_one_setting_keeps_the_others(itx):
    out(itx("agents", "settings", "a", "--instructions", "Be brief."))
    own = json.loads(out(itx("agents", "settings", "a", "--model", "openai:x", "--json")))["own"]
    assert (own["instructions"], own["model"]) == ("Be brief.", "openai:x")


def test_streams_and_any_procedure_are_within_reach(itx):
    out(itx("streams", "append", "/orders", "order/placed", '{"n": 1}'))
    assert json.loads(out(itx("streams", "read", "/orders", "--json")))["payload"] == {"n": 1}
    out(itx("call", "budget.set", '{"dailyTokens": 5000}'))
    assert "0 of 5,000" in out(itx("budget"))


def test_doctor_tries_each_part_on_the_server(itx, model):
    model.reasoning_tokens = 2000
    model.say("OK")
    ran = itx("doctor", "--quick", "--json")
    working = dict.fromkeys(["server", "storage", "sandbox", "model"], "ok")
    assert (ran.code, statuses(ran)) == (
        0,
        {**working, "slack": "skipped", "connections": "skipped"},
    )
    assert len(model.requests) == 1


def test_doctor_says_what_to_fix(itx, local_world, monkeypatch):
    def full(*_):
        raise OSError("No space left on device")

    local_world.restart(ITX_MODEL="")
    monkeypatch.setattr(local_world.backend.blobs, "put", full)
    ran = itx("doctor")
    assert ran.code == 1
    assert "✗ storage  The store of large values failed" in ran.out
    assert "✗ model    No model is set. Set ITX_MODEL" in ran.out


def test_doctor_checks_this_folders_settings_when_no_server_runs(folder, model):
    (folder / ".env").write_text("".join(f"{k}={v}\n" for k, v in model.env.items()))
    model.say("OK")
    ran = run_cli(None, "doctor", "--json")
    working = dict.fromkeys(["storage", "sandbox", "model"], "ok")
    assert (ran.code, statuses(ran)) == (1, {"server": "failed", **working, "slack": "skipped"})
    assert not (folder / ".itx").exists()


def test_init_asks_and_never_leaves_a_key_to_another_provider(folder):
    (folder / ".env").write_text("OTHER=kept")
    out(run_cli(None, "init", stdin=b"9\n1\n\nsk-first\n"))
    out(run_cli(None, "init", "--model", "anthropic:another"))
    assert with_env_file({})["ITX_MODEL_API_KEY"] == "sk-first"

    assert run_cli(None, "init", "--model", "gpt").code == 1
    url = f"http://{os.environ['OLLAMA_HOST']}/v1"
    local = {"ITX_MODEL": "openai:qwen3:8b", "ITX_MODEL_BASE_URL": url}
    out(run_cli(None, "init", stdin=f"4\n{url}\n\n\n".encode()))
    assert with_env_file({}) == {"OTHER": "kept", "ITX_MODEL_API_KEY": "no-key", **local}

    out(run_cli(None, "init", "--model", "openai:larger"))
    assert with_env_file({})["ITX_MODEL_BASE_URL"] == local["ITX_MODEL_BASE_URL"]
    out(run_cli(None, "init", "--model", "openai:larger", "--base-url", ""))
    assert with_env_file({}) == {"OTHER": "kept", "ITX_MODEL": "openai:larger"}
