import json

import pytest

from tests.support.model_server import script
from tests.support.oauth_service import OAuthService
from tests.support.slack_server import OPERATOR, buttons, lost_answer

ASKER, OTHER = "UBOB", "UEVE"


@pytest.fixture
def service(web):
    return OAuthService(web)


def ask(world, slack, service, per="person"):
    """Bob asks in a channel for something that needs the connection. Gives the thread's `ts`."""
    service.set_up(world, per=per, agents=["slack."])
    world.person("bob", slack=ASKER)
    world.person("eve", slack=OTHER)
    world.model.say(script(f"return {service.call()}"), "Done.")
    ts = slack.say("<@UBOT> who am I?", user=ASKER)
    world.settle()
    return ts


def link_in(card):
    return buttons(card)["Sign in"]["url"]


def direct(slack, user):
    return slack.channels[slack.direct(user)]


def test_the_link_comes_privately_and_only_its_person_can_enter_the_code(app, slack, service):
    world = app
    ts = ask(world, slack, service)
    (card,) = direct(slack, ASKER)
    link = link_in(card)
    code = service.follow(world, link, "bob")
    assert [each["user"] for each in slack.called("chat.postEphemeral")] == [ASKER]

    slack.press(card, "Sign in", user=ASKER)
    slack.press(card, "Connect", user=OTHER, typed=code)
    world.settle()
    assert "Done." not in slack.texts(ts)
    slack.press(card, "Connect", user=ASKER, typed=code)
    world.settle()

    assert slack.texts(ts)[-1] == "Done."
    assert direct(slack, ASKER)[0]["text"].startswith("Connected SVC")
    assert link[-64:] not in json.dumps(slack.posts(ts))
    assert len(world.ok("GET", "/agents")["agents"]) == 1


def test_a_code_that_is_sent_as_a_message_reaches_no_model(app, slack, service):
    world = app
    ts = ask(world, slack, service)
    (card,) = direct(slack, ASKER)
    code = service.follow(world, link_in(card), "bob")
    history = f'ctx.slack.conversations.history({{channel: "{slack.direct(ASKER)}"}})'
    read = json.dumps(world.result(history))
    assert "Sign in" in read and link_in(card)[-64:] not in read

    slack.say(f"`{code}`", user=ASKER, channel=slack.direct(ASKER))
    world.settle()

    assert slack.texts(ts)[-1] == "Done."
    assert code not in repr(world.model.requests) + "".join(world.stored_texts())


def test_an_operator_is_asked_for_the_projects_account_and_may_cancel(app, slack, service):
    world = app
    ask(world, slack, service, per="project")
    assert direct(slack, ASKER) == []

    slack.press(direct(slack, OPERATOR)[0], "Cancel")
    world.settle()

    assert "an operator declined to connect SVC" in repr(world.model.requests[-1])


def test_each_request_carries_its_own_askers_token_and_a_bystander_lends_nothing(
    app, slack, service
):
    service.set_up(app, agents=["slack."])
    slack.users[OTHER] = {"real_name": "Eve"}
    for user, bystander in ((ASKER, OTHER), (OTHER, ASKER), (ASKER, OTHER)):
        app.model.say(script(f"return {service.call('POST')}"))
        ts, cards = slack.say("<@UBOT> open it", user=user), len(direct(slack, bystander))
        app.settle()
        slack.say("thanks", user=bystander, thread_ts=ts)
        app.settle()
        slack.press(next(m for m in slack.posts(ts) if "Approve" in buttons(m)), "Approve", user)
        app.settle()
        if "Connect" in buttons(card := direct(slack, user)[-1]):
            slack.press(card, "Connect", user, typed=service.follow(app, link_in(card), user))
            app.settle()
        assert len(direct(slack, bystander)) == cards

    assert service.writes == [ASKER, OTHER, ASKER]
    assert [len(direct(slack, user)) for user in (ASKER, OTHER)] == [1, 1]


def test_a_link_whose_post_got_no_answer_is_not_sent_again(app, slack, service):
    slack.plan("chat.postMessage", lost_answer)
    ask(app, slack, service)

    app.restart().advance(120)

    assert len(direct(slack, ASKER)) == len(slack.called("chat.postEphemeral")) == 1
