"""A setting that could never take effect is refused, unless it is stored already."""

import pytest

from itx.agents.settings import Preset, ProjectSettings
from itx.approvals.rules import Rule, RuleSet, rules_key
from itx.features.slack.records import ChannelSettings, channels_partition
from itx.features.webhooks.faults import event_faults
from itx.features.webhooks.records import Webhook, WebhookSpec, webhook_key
from itx.platform.store import put
from itx.platform.table import Key
from tests.support.in_process import run_cli

HOOK = {"verify": "github", "code": "1"}
SECRET = {"value": "a-long-value", "hosts": ["api.example.com"]}


def refusal(world, path, body):
    answer = world.http("PUT", path, body)
    assert answer.error == (400, "BAD_REQUEST")
    return answer.json["error"]["message"]


def test_a_rule_that_can_never_match_is_refused_and_replaces_nothing(local_world):
    kept = local_world.ok("PUT", "/approval-rules", {"rules": [{"path": "fetch"}]})
    for rule, saying in [
        ({"path": "fecth"}, "Did you mean fetch?"),
        ({"path": "state.delte"}, "Did you mean state.delete?"),
        ({"path": "fetch.post"}, "Did you mean fetch?"),
        ({"path": "workspace.push"}, "no call workspace.push"),
        ({"path": "os.secrets.put"}, "os.secrets has: list"),
        ({"path": "sleep"}, "no rule holds"),
        ({"path": "shop.refund,shop.cancel"}, "Give one"),
        ({"path": "ctx"}, "Give one"),
        ({"path": "aws.cloudWatchLogs.*"}, "aws has: logs"),
        ({"path": "aws.ecs.updateServce"}, "Did you mean aws.ecs.updateService?"),
        ({"path": "aws.s3.getObject", "methods": ["GET"]}, "no HTTP request"),
        ({"path": "state", "hosts": ["example.com"]}, "no HTTP request"),
        ({"path": "gmail", "hosts": ["mail.example.com"]}, "to its own server"),
        ({"path": "gmail.send", "methods": ["GET"]}, "only a POST"),
        ({"path": "fetch", "methods": ["POST, DELETE"]}, "List each by itself"),
        ({"path": "fetch", "methods": ["*"]}, "leave the list out"),
        ({"path": "fetch", "methods": ["DELTE"]}, "Did you mean DELETE?"),
        ({"path": "fetch", "methods": ["gte"]}, "Did you mean GET?"),
        ({"path": "fetch", "methods": ["CONNECT"]}, "can be sent"),
        ({"path": "fetch", "hosts": ["a.com, b.com"]}, "not a host"),
        ({"path": "fetch", "approvers": ["@alice"]}, "id of a Slack user"),
    ]:
        message = refusal(local_world, "/approval-rules", {"rules": [{"path": "ops"}, rule]})
        assert message.startswith("rules.1.") and saying in message, message
    assert local_world.ok("GET", "/approval-rules") == kept


def test_a_rule_that_can_match_now_or_later_is_accepted(local_world):
    paths = ["*", "ctx.*", "Fetch", "fetch.*", "shop.refund", "stats", "state.DELETE", "aws"]
    paths += ["agents.getSettings", "executions.get", "slack.a.newMethod", "aws.ecs.update_service"]
    methods = ["post", "PROPPATCH", "PURGE", "VERSION-CONTROL"]
    sending = ["*", "fetch", "gmail", "workspace.git.push", "later"]
    rules = [{"path": path} for path in paths] + [{"path": p, "methods": methods} for p in sending]
    rules.append({"path": "gmail.request", "hosts": ["*.googleapis.com"], "methods": ["DELETE"]})
    rules.append({"path": "fetch", "approvers": ["U1", "slack:W2"]})
    assert len(local_world.ok("PUT", "/approval-rules", {"rules": rules})["rules"]) == len(rules)


def test_the_command_warns_of_a_rule_that_holds_nothing_yet(local_world):
    ran = run_cli(local_world, "approvals", "rules", "--set", '[{"path": "shop.refund"}]')
    assert ran.code == 0 and "no capability shop" in ran.err


def test_other_settings_that_can_never_take_effect_are_refused(local_world):
    workspace = {"botToken": "xoxb-1", "signingSecret": "s"}
    for path, body, saying in [
        ("/presets/p", {"capabilities": ["fecth"]}, "Did you mean fetch?"),
        ("/presets/p", {"capabilities": ["Slack"]}, "Did you mean slack?"),
        ("/presets/p", {"capabilities": ["fetch,state"]}, "one name alone"),
        ("/presets/p", {"capabilities": ["slack.chat"]}, "one name alone"),
        ("/presets/p", {"capabilities": ["*"]}, "unset the list"),
        ("/presets/p", {"prefix": ".ops"}, "no agent's name"),
        ("/presets/p", {"grants": {"capabilities": ["AWS"]}}, "Did you mean aws?"),
        ("/presets/p", {"grants": {"agents": ["Ops."]}}, "lower case"),
        ("/presets/p", {"grants": {"streams": ["team/"]}}, "/team/"),
        ("/presets/p", {"grants": {"streams": ["/a/*/b"]}}, "/team/"),
        ("/presets/p", {"grants": {"slackChannels": ["#general"]}}, "channel's id"),
        ("/agents/a/settings", {"capabilities": ["fecth"]}, "Did you mean fetch?"),
        ("/secrets/K", {**SECRET, "capabilities": ["fetch"]}, "built in"),
        ("/secrets/K", {**SECRET, "capabilities": ["my-shop"]}, "never match"),
        ("/slack/channels/DM", {"approvals": True}, "cannot take approvals"),
        ("/slack/channels/U123", {}, "channel's id"),
        ("/slack/channels/C1", {"bots": ["C2"]}, "a bot"),
        ("/slack/workspace", {**workspace, "operators": ["C1"]}, "user's id"),
        ("/slack/workspace", {**workspace, "channels": ["DM", "U1"]}, "'U1'"),
        ("/schedules/s", {"every": "1h", "code": "1", "channel": "DM"}, "channel's id"),
        ("/webhooks/w", {**HOOK, "channel": "DM"}, "channel's id"),
        ("/webhooks/w", {**HOOK, "events": ["Issues.Opened"]}, "Did you mean issues.opened?"),
    ]:
        assert saying in refusal(local_world, path, body), (path, body)
    assert local_world.ok("GET", "/agents")["agents"] == []
    local_world.ok("PUT", "/presets/p", {"capabilities": ["later"], "grants": {"streams": ["/*"]}})


def test_a_sub_agent_is_refused_the_settings_that_only_its_root_has(local_world):
    local_world.result("await ctx.agents.create({ name: 'kid' }); return 1", agent="a")
    for body in ({"grants": {"agents": ["*"]}}, {"limits": {"dailyTokens": 5}}):
        assert "of a. Set" in refusal(local_world, "/agents/a.kid/settings", body)
    local_world.ok("PUT", "/agents/a.kid/settings", {"instructions": "Be brief."})


@pytest.mark.parametrize(
    ("verify", "event", "saying"),
    [
        ("github", "issue.open", "Did you mean issues.opened?"),
        ("github", "issues:opened", "Did you mean issues.opened?"),
        ("github", "pull-request", "Did you mean pull_request?"),
        ("github", "pull_request.synchronized", "Did you mean pull_request.synchronize?"),
        ("github", "pull_request.merged", "closed"),
        ("github", "issue_comment.opened", "are: created"),
        ("github", "issue_comment.created", None),
        ("github", "star.created", None),
        ("github", "push.main", "has no actions"),
        ("github", "issues.opened.bug", "no event"),
        ("github", "ping", "never delivered"),
        ("standard", "a.made,a.paid", "not one event"),
        ("standard", "invoice.", "not one event"),
        ("standard", "Invoice.Paid", None),
        ("github", "issues.unlabeled", None),
        ("github", "issues.field_added", None),
        ("github", "pull_request_stack.created", None),
        ("github", "repository_dispatch.Deploy-Now", None),
    ],
)
def test_an_event_that_no_delivery_can_have(verify, event, saying):
    found = list(event_faults(WebhookSpec(name="w", verify=verify, events=[event])))
    assert [saying in each.problem for each in found] == ([True] if saying else [])


def test_what_an_earlier_release_stored_works_and_blocks_no_other_change(local_world):
    store = local_world.kernel.store
    rules = [Rule(path="fecth", methods=["POST, DELETE"]), Rule(path="state.delete")]
    spec = WebhookSpec(name="w", **HOOK, events=["Issues.Opened"])
    store.write(
        put(rules_key("default"), RuleSet(rules=rules)),
        put(webhook_key("default", "w"), Webhook(spec=spec, sealed_secret=None)),
        put(Key(channels_partition("default"), "DM"), ChannelSettings(channel="DM")),
    )
    preset = Preset(name="p", prefix="", capabilities=["*", "state"])
    ProjectSettings.update(store, "default", lambda old: old.replace(presets=[preset]))

    assert local_world.run('ctx.state.delete("k")', agent="a")["status"] == "waiting"
    listed = local_world.ok("GET", "/approval-rules")["rules"]
    local_world.ok("PUT", "/approval-rules", {"rules": [{"path": "fetch"}, *listed]})
    local_world.ok("PUT", "/presets/p", {"capabilities": ["*", "fetch"]})
    local_world.ok("PUT", "/webhooks/w", {**HOOK, "events": ["Issues.Opened", "push"]})
    assert len(local_world.ok("GET", "/slack/channels")["channels"]) == 1
    local_world.ok("DELETE", "/slack/channels/DM")
    assert "fecth" in refusal(local_world, "/presets/p", {"capabilities": ["*", "fecth"]})
