"""Rules and presets that name nothing."""

import json

import pytest

from itx.agents.settings import Preset, ProjectSettings
from itx.approvals.rules import Rule, RuleSet, rules_key
from itx.platform.store import put
from tests.support.applying import applied, run_apply, write
from tests.support.mcp_server import McpServer, text
from tests.support.web_server import Reply

SHOP = "capabilities: [{name: shop, source: '(ctx) => ({ refund() {}, notes: ctx.state })'}]\n"


@pytest.fixture
def check(local_world, tmp_path):
    """What a dry run finds in a file, as (line, message)."""

    def check(content, *options):
        ran = run_apply(local_world, write(tmp_path, content), "--dry-run", "--json", *options)
        told = json.loads(ran.out)
        assert told["error"] is None
        return [[(f["line"], f["message"]) for f in told[k]] for k in ("problems", "warnings")]

    return check


def assert_told(found, *expected):
    assert [line for line, _ in found] == [line for line, _ in expected], found
    assert all(words in said for (_, said), (_, words) in zip(found, expected, strict=True)), found


def test_all_that_would_take_no_effect_is_told_at_once_with_its_line(check):
    problems, _ = check(
        SHOP
        + """approvalRules:
          - {path: fecth}
          - {path: shop.refunds}
          - {path: shops}
          - {path: shop.refund, methods: [POST]}
          - {path: fetch, methods: ["POST, DELETE"]}
          - {path: aws.ecs.updateServce}
          - {path: slack.chat.postMesage}
          - {path: slack.files.upload}
          - {path: slack.chat, hosts: [slack.com]}
          - {path: slack.chat.delete}
          - {path: shop.notes.set}
          - {path: executions.list}
          - {path: state, hold: false}
          - {path: state.delete}
presets: [{name: a, capabilities: [shop, stream]}]
slackChannels: [{channel: DM, approvals: true}]"""
    )
    assert_told(
        problems,
        (3, "Did you mean fetch?"),
        (4, "Did you mean shop.refund?"),
        (
            5,
            "mean shop? If it is defined later, or by an agent, say so with `later: [shops]`",
        ),
        (6, "no HTTP request"),
        (7, "List each by itself"),
        (8, "Did you mean aws.ecs.updateService?"),
        (9, "Did you mean slack.chat.postMessage?"),
        (10, "Did you mean slack.files.uploadV2?"),
        (11, "no HTTP request"),
        (16, "approval rule state comes first"),
        (17, "Did you mean streams?"),
        (18, "DM is not a channel's id"),
    )


def test_what_comes_later_may_be_named_but_hides_no_slip_once_it_has_come(check):
    uses = "approvalRules: [{path: shop.cancel}]\npresets: [{name: a, capabilities: [shop]}]\n"
    assert len(check(uses)[0]) == 2
    assert check(uses + "later: [shop]") == [[], []]
    assert_told(check(uses + SHOP + "later: [shop]")[0], (1, "shop has: notes, refund"))
    assert check(uses + SHOP + "later: [shop.cancel]") == [[], []]
    assert_told(check("later: [shop]")[0], (1, "declare nothing"))


def test_a_change_that_leaves_an_applied_rule_idle_is_refused(check, local_world, tmp_path):
    uses = "approvalRules: [{path: shop.refund}]\npresets: [{name: a, capabilities: [shop]}]\n"
    applied(local_world, write(tmp_path, uses + SHOP))
    assert_told(check(uses + SHOP.replace("refund", "repay"))[0], (1, "no call shop.refund"))
    assert check(uses)[0] == []
    assert_told(check(uses, "--prune")[0], (1, "no capability shop"), (2, "no capability shop"))


def test_what_is_stored_already_is_a_warning_and_blocks_nothing(check, local_world, tmp_path):
    store = local_world.kernel.store
    store.write(put(rules_key("default"), RuleSet(rules=[Rule(path="fecth"), Rule(path="gone")])))
    preset = Preset(name="a", capabilities=["fecth"])
    ProjectSettings.update(store, "default", lambda old: old.replace(presets=[preset]))
    content = """approvalRules: [{path: fecth}, {path: fetch}]
presets: [{name: a, capabilities: [fecth, aws], grants: {capabilities: [gmail]}}]"""

    problems, warnings = check(content)

    assert problems == []
    expected = [(2, "ctx.aws only with"), (2, "grant of gmail"), (2, "no capability fecth")]
    assert_told(warnings, (None, "gone, which is not in the files"), (1, "fetch?"), *expected)
    applied(local_world, tmp_path)


def test_a_rule_on_a_tool_is_checked_with_its_server_if_that_answers(check, local_world, web):
    local_world.restart(ITX_EGRESS_ALLOW=web.host)
    server = McpServer(web)
    server.tool("issue-refund", text("done"))
    content = f"""mcpServers: [{{name: shop, url: "{server.url}"}}]
approvalRules:
  - {{path: shop.issueRefund, methods: [POST]}}
  - {{path: shop.issue_refunds}}
  - {{path: shop, methods: [DELETE]}}"""
    assert_told(check(content)[0], (4, "Did you mean shop.issue-refund?"), (5, "only a POST"))

    down = McpServer(web, "/down")
    down.guard = lambda _: Reply(401)
    problems, warnings = check(content.replace(server.url, down.url).rpartition("\n")[0])
    assert problems == []
    assert_told(warnings, (3, "could not be checked"), (4, "could not be checked"))


@pytest.mark.parametrize(
    ("earlier", "later", "covers"),
    [
        (
            {"path": "fetch", "methods": ["post", "PUT"]},
            {"path": "fetch", "methods": ["POST"]},
            True,
        ),
        (
            {"path": "fetch", "methods": ["POST"]},
            {"path": "fetch", "methods": ["POST", "PUT"]},
            False,
        ),
        ({"path": "fetch", "hosts": ["a.com"]}, {"path": "fetch", "methods": ["POST"]}, False),
        ({"path": "fetch", "hosts": ["a.com"]}, {"path": "gmail", "hosts": ["a.com"]}, True),
        ({"path": "fetch"}, {"path": "shop"}, False),
        ({"path": "shop.*"}, {"path": "shop.refund"}, True),
        ({"path": "shop.refund"}, {"path": "*"}, False),
    ],
)
def test_a_rule_is_overruled_only_by_one_that_matches_all_its_calls(earlier, later, covers):
    assert Rule(**earlier).covers(Rule(**later)) is covers


def test_a_rule_may_name_a_function_past_the_end_of_a_long_outline(check):
    source = "() => Object.fromEntries(Array.from({ length: 300 }, (_, n) => [`f` + n, () => n]))"
    found = check(
        f"capabilities: [{{name: big, source: '{source}'}}]\napprovalRules: [{{path: big.f299}}]"
    )
    assert found == [[], []]


def test_a_trusted_capability_must_exist(check):
    problems, _ = check("presets: [{name: a, trusted: [wikki, wiki.example, B0123456789]}]")

    assert_told(problems, (1, "no capability wikki"))
