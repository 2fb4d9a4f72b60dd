"""Notes in Slack: their places, `!memory`, and the button that confirms one."""

import json

from tests.support.model_server import script
from tests.support.slack_server import BOT, CHANNEL, buttons

FACT = "Ask <!channel> first."


def say(app, slack, text, **fields):
    slack.say(f"<@{BOT}> {text}", **fields)
    app.settle()


def save(app, slack, **fields):
    app.model.say(script(f"await ctx.memory.save({{ text: '{FACT}' }})"), "Done.")
    say(app, slack, "Remember this.", **fields)


def knows(app, slack, **fields):
    say(app, slack, "Hello.", **fields)
    return FACT in app.model.requests[-1].system


def told(slack):
    """The latest ephemeral message."""
    args = slack.called("chat.postEphemeral")[-1]
    blocks = args.get("blocks") or []
    return {**args, "blocks": json.loads(blocks) if isinstance(blocks, str) else blocks}


def test_a_note_stays_in_its_channel_where_anyone_may_ask_for_it(app, slack):
    save(app, slack)
    assert knows(app, slack, user="UBOB")
    assert not knows(app, slack, channel="C200") and not knows(app, slack, channel="D100")

    requests = len(app.model.requests)
    for user in ("UBOB", "UGUEST"):
        say(app, slack, "!memory first", user=user)
        assert told(slack)["user"] == user
        assert told(slack)["blocks"][1]["text"] == {
            "type": "plain_text",
            "text": FACT,
            "emoji": False,
        }
    say(app, slack, "!memory", channel="C200")
    assert told(slack)["text"] == "I remember nothing here."
    assert len(app.model.requests) == requests


def test_a_shared_note_is_kept_from_outsiders(app, slack):
    save(app, slack, channel="D100")
    (note,) = app.ok("GET", "/memory")["notes"]
    app.ok("POST", f"/memory/{note['id']}/share", {"version": note["version"]})
    slack.shared_outside.add("C200")

    assert knows(app, slack) and not knows(app, slack, channel="C200")
    say(app, slack, "!memory", user="UGUEST")
    assert told(slack)["text"] == "I remember nothing here."


def test_a_members_press_confirms_what_a_guest_had_saved(app, slack):
    app.restart(ITX_SLACK_GUESTS="UGUEST")
    save(app, slack, user="UGUEST")
    assert not knows(app, slack)
    say(app, slack, "!memory", user="UGUEST")
    assert not buttons(told(slack))

    say(app, slack, "!memory", user="UBOB")
    card = {"ts": "1.1", "blocks": told(slack)["blocks"]}
    slack.channels[CHANNEL].append(card)
    for user, is_confirmed in (("UGUEST", False), ("UBOB", True)):
        slack.press(card, "Confirm", user=user)
        app.settle()
        assert knows(app, slack) is is_confirmed
    (entry,) = app.ok("GET", "/audit", action="memory.confirm")["entries"]
    assert entry["actor"] == "slack:UBOB"


def test_a_viewers_press_confirms_nothing(app, slack):
    app.restart(ITX_SLACK_GUESTS="UGUEST")
    save(app, slack, user="UGUEST")
    say(app, slack, "!memory", user="UBOB")
    card = {"ts": "1.1", "blocks": told(slack)["blocks"]}
    slack.channels[CHANNEL].append(card)
    app.ok("PUT", "/people/bob", {"name": "Bob", "role": "viewer", "slack": "UBOB"})
    slack.press(card, "Confirm", user="UBOB")
    app.settle()
    assert not knows(app, slack)


def test_a_person_can_delete_a_note_of_their_dm_after_its_thread_has_gone(app, slack):
    save(app, slack, channel="D100", user="UBOB")
    bob, other = app.person("bob", slack="UBOB"), app.person("other")
    (note,) = app.ok("GET", "/memory", token=bob)["notes"]
    app.ok("DELETE", f"/agents/{note['agent']}")
    app.settle()

    assert app.ok("GET", "/memory", token=other)["notes"] == []
    assert [it["id"] for it in app.ok("GET", "/memory", token=bob)["notes"]] == [note["id"]]
    app.ok("DELETE", f"/memory/{note['id']}", token=bob)
    assert not knows(app, slack, channel="D100", user="UBOB")
