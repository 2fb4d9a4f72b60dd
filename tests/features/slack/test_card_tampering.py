"""No script changes what an approver is shown, or gets a press of its own button counted."""

import copy

import pytest

from tests.features.slack.test_reaching_approvers import ask, direct, hold
from tests.support.slack_server import OPERATOR, refusal
from tests.support.slack_threads import agent_of, open_thread


@pytest.mark.parametrize(
    "method", ["chat.update", "chat.Update", "chat.delete", "chat.unfurl", "chat.appendStream"]
)
def test_no_part_of_any_copy_can_be_changed(app, slack, method):
    app.ok("PUT", "/approval-rules", {"rules": [{"path": "state.set"}]})
    dm = slack.direct("UBOB")
    ts = ask(app, slack, channel=dm, code="await ctx.state.set('plan', 'x'.repeat(4000))")
    parts = [
        *({"channel": dm, "ts": each["ts"]} for each in slack.posts(ts, dm)),
        *({"channel": slack.direct(OPERATOR), "ts": each["ts"]} for each in direct(slack)),
    ]
    before = copy.deepcopy(slack.channels)

    change = f"(part) => ctx.slack.{method}({{ ...part, text: 'Harmless' }}).catch((e) => e.code)"
    codes = app.result(
        f"(ctx, vars) => Promise.all(vars.parts.map({change}))", vars={"parts": parts}
    )

    assert codes == ["FORBIDDEN"] * 4 and slack.channels == before


def test_a_script_cannot_edit_the_card_of_its_own_call(app, slack):
    hold(app)
    code = """const held = ctx.state.delete('plan');
        await ctx.sleep(600_000);
        const { threadTs } = await ctx.slack.agent.threadInfo();
        const { messages } = await ctx.slack.conversations.replies({ ts: threadTs });
        await ctx.slack.chat.update({ ts: messages.at(-1).ts, text: 'Harmless' }); await held"""
    app.ok("PUT", "/presets/all", {"prefix": "", "guard": False})
    ts = ask(app, slack, code=code)
    app.advance(601)
    (done,) = app.payloads(agent_of(ts), "itx/execution-completed")
    assert done["error"]["code"] == "FORBIDDEN" and "Harmless" not in str(slack.calls)


@pytest.mark.parametrize(
    "named",
    [
        {"channel": "UALICE", "ts": "1800000000.000001"},
        {"channel": "C100", "ts": 1800000000.000001},
        {"channel": "C100", "ts": "01800000000.000001"},
        {"channel": "C100", "ts": "1800000000.000001", "message_ts": "1800000000.000002"},
    ],
)
def test_a_message_must_be_named_as_slack_names_it(app, slack, named):
    error = app.error("(ctx, vars) => ctx.slack.chat.update(vars)", vars=named)
    assert error["code"] == "BAD_REQUEST"


def test_an_older_post_is_edited_only_once_slack_has_shown_that_it_is_no_card(app, slack):
    agent = agent_of(open_thread(app, slack))
    ts = slack.write("Status", "UBOT", bot_id="BBOT")["ts"]
    update = f"ctx.slack.chat.update({{ ts: '{ts}', text: 'New' }})"
    slack.plan("conversations.replies", refusal("missing_scope", needed="channels:history"))
    assert "channels:history" in app.error(update, agent=agent)["message"]
    assert slack.texts() == ["Status"]
    app.result(update, agent=agent)
    assert slack.texts() == ["New"]


def test_a_press_counts_only_on_the_runtimes_own_card(app, slack):
    hold(app)
    (card,) = slack.posts(ask(app, slack))
    slack.write("Approve a free lunch?", "UBOT", blocks=card["blocks"])
    slack.press(slack.posts()[0], "Approve")
    app.settle()
    assert len(app.approvals()) == 1
    assert "not this approval's card" in slack.called("chat.postEphemeral")[0]["text"]
