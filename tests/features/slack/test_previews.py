"""Slack loads no address merely because a model or a script wrote it."""

import pytest

from itx.features.slack.markup import without_images
from itx.features.slack.previews import without_previews
from tests.support.model_server import script
from tests.support.slack_threads import agent_of, open_thread

LINK = "https://example.test/?note=private"


def previews(args):
    """Slack previews media unless it is told not to."""
    return [
        args.get(name) not in (False, "0", "false") for name in ("unfurl_links", "unfurl_media")
    ]


def test_nothing_that_an_agent_posts_is_previewed(app, slack):
    ts = open_thread(app, slack)
    post = f"ctx.slack.chat.postMessage({{ text: '{LINK}', unfurlLinks: true, unfurl_media: 1 }})"
    app.model.say(script(f"await ctx.chat.sendMessage('{LINK}'); return {post}"), LINK)
    app.send(agent_of(ts), "Share the link.")
    app.settle()

    posts = [each for each in slack.called("chat.postMessage") if LINK in str(each)]
    assert [previews(each) for each in posts] == [[False, False]] * 3


def test_an_image_in_a_reply_becomes_a_link(app, slack):
    app.model.say(f"![chart]({LINK}) ![again][1]\n\n[1]: {LINK}")
    (reply,) = slack.texts(open_thread(app, slack))
    assert "![" not in reply and f"[chart]({LINK})" in reply


def test_code_keeps_what_looks_like_an_image():
    code = "Use `vec![1]`:\n\n```rust\n#![allow(unused)]\n```\n"
    assert without_images(code) == code


def test_the_projects_own_script_gets_a_preview_only_by_asking(app, slack):
    for asked in ("", "unfurl_links: true"):
        app.result(f"ctx.slack.chat.postMessage({{ channel: 'C100', text: '{LINK}', {asked} }})")

    assert [*map(previews, slack.called("chat.postMessage"))] == [[False, False], [True, False]]


@pytest.mark.parametrize("method", ["chat.update", "chat.scheduleMessage", "chat.PostMessage"])
def test_other_ways_to_post_are_told_the_same(method):
    assert previews(without_previews(method, {"text": LINK}, unless_asked=False)) == [False, False]
