"""However a script spells a message's structures, the checks see what Slack will."""

import json

import pytest

from itx.features.slack.markup import arguments_without_mentions
from itx.features.slack.permissions import Permissions
from itx.platform.errors import ItxError
from tests.support.slack_threads import agent_of, open_thread

PING = {"type": "section", "text": {"type": "mrkdwn", "text": "<!channel>"}}
BROADCAST = {"type": "rich_text", "elements": [{"type": "broadcast", "range": "here"}]}
FORGED = {"type": "actions", "elements": [{"action_id": "itx_approval_approve"}]}


def hidden(value):
    return json.dumps(value).replace("<", r"\u003c").replace("itx", r"\u0069tx")


SPELLINGS = [
    lambda block: {"blocks": hidden([block])},
    lambda block: {"blocks": [hidden(block)]},
    lambda block: {"blocks": json.dumps([hidden(block)])},
    lambda block: {"attachments": [{"blocks": hidden([block])}]},
    lambda block: {"attachments": [json.dumps({"blocks": [hidden(block)]})]},
    lambda block: {"unfurls": hidden({"https://a.example": {"blocks": [block]}})},
    lambda block: {"user_auth_blocks": hidden([block])},
    lambda block: {"attachments": [{"fields": hidden([block])}]},
    lambda block: {"blocks": [{"elements": [hidden(block)]}]},
    lambda block: {"view": {"blocks": [hidden(block)]}},
]


def sent(args):
    return arguments_without_mentions(Permissions(None, None).checked("chat.update", args))


@pytest.mark.parametrize("spelt", SPELLINGS)
def test_no_spelling_pings_a_crowd_or_forges_a_button(spelt):
    assert "<\u2060!channel>" in json.dumps(sent(spelt(PING)), ensure_ascii=False)
    assert "broadcast" not in json.dumps(sent(spelt(BROADCAST)))
    with pytest.raises(ItxError, match="Only the runtime"):
        sent(spelt(FORGED))


@pytest.mark.parametrize(
    "blocks", [hidden([FORGED, PING]).split(","), [hidden([FORGED])], json.dumps(hidden([FORGED]))]
)
def test_text_that_a_form_would_join_into_json_is_refused(blocks):
    with pytest.raises(ItxError, match="`blocks`"):
        sent({"blocks": blocks})


def test_a_handle_is_not_looked_up_and_a_buttons_value_stays():
    text, button = {"type": "mrkdwn", "text": "@oncall"}, {"text": "Go", "value": "<!here>"}

    args = sent({"link_names": 1, "parse": "full", "blocks": [{"text": text, "accessory": button}]})

    assert args == {"blocks": [{"text": {**text, "verbatim": True}, "accessory": button}]}


def test_text_that_looks_like_json_stays_text():
    button = {"text": {"type": "plain_text", "text": "[1]"}, "value": '{"id": 7}'}
    args = {"text": "{}", "blocks": [{"elements": [button]}], "metadata": {"a": {"b": "[]"}}}
    assert sent(args) == args


def test_an_attachments_field_pings_nobody(app, slack):
    attachments = [{"fields": [{"value": "<!channel>", "text": ""}]}]
    post = "(ctx, vars) => ctx.slack.chat.postMessage(vars)"
    agent = agent_of(open_thread(app, slack))

    app.result(post, vars={"text": "Hi", "attachments": attachments}, agent=agent)

    posted = json.dumps(slack.called("chat.postMessage")[-1], ensure_ascii=False)
    assert "<\u2060!channel>" in posted
