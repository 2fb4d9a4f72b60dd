"""examples/pull-requests, as two members, a bystander and a viewer use it."""

import pytest

from tests.support.applying import apply_example
from tests.support.model_server import script
from tests.support.oauth_service import CLIENT, OAuthService
from tests.support.slack_server import CHANNEL, SlackServer, buttons
from tests.support.slack_threads import agent_of
from tests.support.web_server import Reply

ADA, BOB, BYSTANDER = "UADA", "UBOB", "UEVE"


class Team:
    """A Slack workspace and a GitHub, in a project that has the example applied."""

    def __init__(self, world, slack, web):
        self.world, self.slack, self.github = world, slack, OAuthService(web)
        self.opened = []
        slack.users |= {ADA: {"real_name": "Ada"}, BYSTANDER: {"real_name": "Eve"}}
        web.route("/login/oauth/access_token", self.github.answer_for_token)
        web.route("/repos/acme/shop/pulls", self._open, "POST")
        secret = {"value": CLIENT["clientSecret"], "hosts": [web.host]}
        world.ok("PUT", "/secrets/GITHUB_CLIENT_SECRET", secret)
        self.applied = apply_example(
            world,
            "pull-requests",
            GITHUB_URL=web.url(""),
            GITHUB_API_URL=web.url(""),
            GITHUB_CLIENT_ID=CLIENT["clientId"],
            PULLS_REPOSITORY="acme/shop",
        )

    def ask(self, user, branch, **where):
        call = f'return ctx.github.openPullRequest({{ branch: "{branch}", title: "A fix" }})'
        self.world.model.say(script(call), f"Opened {branch}.")
        return self.slack.say(f"<@UBOT> open a pull request for {branch}", user=user, **where)

    def connect(self, user):
        self.world.settle()
        card = self.slack.channels[self.slack.direct(user)][-1]
        code = self.github.follow(self.world, buttons(card)["Sign in"]["url"], user)
        self.slack.press(card, "Connect", user, typed=code)
        self.world.settle()

    def confirm(self, user, thread_ts):
        self.world.settle()
        (card,) = (each for each in self.slack.posts(thread_ts) if "Approve" in buttons(each))
        self.slack.press(card, "Approve", user)
        self.world.settle()

    def questions(self):
        """Each message with a button that the app has posted: a link's user, or a card's text."""
        posts = (each for each in self.slack.called("chat.postMessage") if buttons(each))
        return [it["channel"] if "Sign in" in buttons(it) else it["text"] for it in posts]

    def _open(self, request):
        account = self.github.access_tokens[request.headers["authorization"].split()[1]]
        self.opened.append((account, request.json()["head"]))
        return Reply(201, json={"html_url": f"https://github.test/pull/{len(self.opened)}"})


@pytest.fixture
def team(local_world, web):
    with SlackServer() as slack:
        yield Team(local_world, slack.attach(local_world), web)


def test_each_member_connects_once_and_acts_as_themselves_and_a_viewer_reads_no_dm(team):
    world, slack = team.world, team.slack
    assert "will ask before:\n  using a person's own GITHUB where others" in team.applied
    shared = team.ask(ADA, "login")
    world.settle()
    world.restart()
    team.connect(ADA)
    assert "https://github.test/pull/1" in world.model.requests[-1].last

    team.ask(BOB, "search", thread_ts=shared)
    team.confirm(BOB, shared)
    team.connect(BOB)
    assert slack.texts(shared)[-1] == "Opened search."

    world.advance(2 * team.github.expires_in)
    for user in (ADA, BOB):
        team.ask(user, "private", channel=slack.direct(user))
        world.settle()

    assert team.opened == [(ADA, "login"), (BOB, "search"), (ADA, "private"), (BOB, "private")]
    assert team.questions() == [f"D{ADA}", f"Approval needed: ctx.fetch. <@{BOB}>", f"D{BOB}"]

    viewer, everyone = world.person("auditor", "viewer"), world.ok("GET", "/agents")["agents"]
    seen = {
        each["name"]: world.http("GET", f"/agents/{each['name']}/events", token=viewer).status
        for each in everyone
    }
    assert (seen.pop(agent_of(shared, CHANNEL)), [*seen.values()]) == (200, [404, 404])
    assert len(world.ok("GET", "/executions", token=viewer)["executions"]) == 2
    told = repr(world.model.requests) + repr(slack.calls)
    assert not any(token in told for token in team.github.issued)


def test_a_bystander_who_says_thanks_lends_nothing(team):
    world, slack = team.world, team.slack
    team.ask(BYSTANDER, "docs")
    team.connect(BYSTANDER)

    thread = team.ask(ADA, "login")
    slack.say("thanks", user=BYSTANDER, thread_ts=thread)
    world.settle()
    assert team.opened == [(BYSTANDER, "docs")]

    team.confirm(ADA, thread)
    team.connect(ADA)
    assert team.opened == [(BYSTANDER, "docs"), (ADA, "login")]
