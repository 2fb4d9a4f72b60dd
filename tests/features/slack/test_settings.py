import json

import pytest

from tests.support.model_server import script
from tests.support.slack_server import SlackServer
from tests.support.slack_threads import agent_names, agent_of, open_thread, wakes

OTHER = "//v1/projects/other"


def alert(slack, name, bot="BALERT"):
    attachments = [{"title": name, "text": "CPU &gt; 90%"}]
    sender = {"subtype": "bot_message", "bot_id": bot, "username": "Grafana"}
    return slack.say("", None, attachments=attachments, **sender)


def test_a_listed_bots_post_wakes_an_agent_with_the_channels_preset(app, slack):
    app.ok("PUT", "/presets/on-call", {"instructions": "You are on call."})
    app.ok("PUT", "/slack/channels/C100", {"preset": "on-call", "bots": ["BALERT"]})
    alert(slack, "ignored", bot="BOTHER")
    ts = alert(slack, "api-1")
    app.settle()
    assert wakes(app) == ["Grafana (a bot): > api-1\n> CPU > 90%"]
    assert "You are on call." in app.model.requests[0].system
    assert slack.texts(ts) == ["Done."]


def test_a_channel_whose_preset_is_gone_says_so_and_runs_nothing(app, slack):
    app.ok("PUT", "/presets/on-call", {"instructions": "You are on call."})
    app.ok("PUT", "/slack/channels/C100", {"preset": "on-call"})
    app.ok("DELETE", "/presets/on-call")
    (said,) = slack.texts(open_thread(app, slack))
    assert "no preset on-call" in said and app.model.requests == []


def test_an_alert_storm_stops_at_the_cap_and_says_so_once(app, slack):
    app.ok("PUT", "/slack/channels/C100", {"bots": ["BALERT"], "threadsPerHour": 2})
    threads = [alert(slack, f"api-{n}") for n in range(5)]
    app.settle()
    assert agent_names(app) == [agent_of(ts) for ts in threads[:2]]
    assert sum("cap of 2" in text for text in slack.texts(threads[1])) == 1
    slack.say("<@UBOT> and this one?", thread_ts=threads[4])
    app.advance(3601)
    alert(slack, "later")
    app.settle()
    assert len(wakes(app)) == 4


def test_channel_settings_are_listed_as_they_were_put(app):
    settings = {"channel": "C100", "preset": None, "bots": ["B1"], "threadsPerHour": None}
    settings["approvals"] = False
    app.ok("PUT", "/slack/channels/C100", {"bots": ["B1"]})
    assert app.ok("GET", "/slack/channels") == {"channels": [settings], "next": None}
    assert app.http("PUT", "/slack/channels/general", {}).status == 400
    assert app.http("PUT", "/slack/channels/C100", {"preset": "typo"}).status == 400
    app.ok("DELETE", "/slack/channels/C100")
    assert app.http("DELETE", "/slack/channels/C100").status == 404


def test_a_thread_is_found_by_the_permalink_of_any_of_its_messages(app, slack):
    ts = open_thread(app, slack)
    app.send("slack.a1.c100.1.0", "An agent of a team that sorts first.")
    archives = "https://acme.slack.com/archives/C100"
    for link in [
        f"{archives}/p{ts.replace('.', '')}",
        f" <{archives}/p1800000099000001?thread_ts={ts}&amp;cid=C100>\n",
        f"https://app.slack.com/client/T100/C100/thread/C100-{ts}",
    ]:
        assert app.ok("GET", "/slack/thread", permalink=link)["name"] == agent_of(ts)
    assert app.http("GET", "/slack/thread", permalink=f"{archives}/p1700000000000001").status == 404
    assert app.http("GET", "/slack/thread", permalink="http://[").status == 400


@pytest.fixture
def second(app, slack):
    """Another workspace, connected to the project `other`. One server plays Slack for both."""
    app.ok("POST", "//v1/projects", {"id": "other"})
    with SlackServer("T200", "xoxb-second", "second-secret") as server:
        server.now, server.send = slack.now, slack.send
        first, theirs = slack._answer, server._answer
        slack.web.route(
            "/api/*", lambda r: (theirs if server.token in r.headers["authorization"] else first)(r)
        )
        credentials = {"botToken": f" {server.token}\n", "signingSecret": server.secret}
        app.ok("PUT", f"{OTHER}/slack/workspace", {**credentials, "operators": ["UALICE"]})
        yield server


def test_a_patch_keeps_the_workspaces_lists_and_credentials_and_a_put_does_not(app, second):
    path = f"{OTHER}/slack/workspace"
    assert app.ok("PATCH", path, {"users": ["UBOB"]})["operators"] == ["UALICE"]

    credentials = {"botToken": second.token, "signingSecret": second.secret}
    assert app.ok("PUT", path, credentials)["operators"] == []


def test_a_further_workspace_has_its_own_project_and_credentials(app, slack, second):
    ts = second.say("<@UBOT> hello")
    app.settle()
    assert second.texts(ts) == ["Done."] and slack.calls == [] and agent_names(app) == []
    assert app.ok("GET", f"{OTHER}/agents/slack.t200.c100.{ts}")["source"] == "slack"
    challenge = b'{"type": "url_verification", "challenge": "c"}'
    assert second.post_signed("/slack/events", challenge).json == {"challenge": "c"}
    everything = json.dumps([*app.stored_texts(), app.ok("GET", f"{OTHER}/slack/workspace")])
    assert second.token not in everything and second.secret not in everything
    app.ok("DELETE", f"{OTHER}/slack/workspace")
    assert second.deliver(second.write("<@UBOT> hello")).status == 401


def test_one_workspace_cannot_speak_or_approve_for_another(app, slack, second):
    forged = json.dumps(slack.envelope(slack.write("<@UBOT> hi"))).encode()
    assert second.post_signed("/slack/events", forged).status == 401
    app.ok("PUT", "/approval-rules", {"rules": [{"path": "debug"}]})
    app.model.say(script("return ctx.debug()"))
    (question,) = slack.posts(open_thread(app, slack))
    second.channels["C100"].append(question)
    assert second.press(question, "Approve").status == 200
    app.settle()
    assert len(app.approvals()) == 1


def test_connecting_refuses_a_bad_token_and_a_workspace_that_is_taken(app, second):
    app.ok("POST", "//v1/projects", {"id": "third"})

    def connect(project, token):
        body = {"botToken": token, "signingSecret": "s"}
        return app.http("PUT", f"//v1/projects/{project}/slack/workspace", body)

    assert "invalid_auth" in connect("third", "xoxb-wrong").json["error"]["message"]
    assert connect("third", second.token).error == (409, "CONFLICT")
    assert connect("default", second.token).error == (409, "CONFLICT")


def test_the_check_names_what_is_wrong(app, slack):
    assert app.ok("GET", "/slack/check")["problems"] == []
    slack.scopes.remove("users:read")
    assert app.ok("GET", "/slack/check")["missingScopes"] == ["users:read"]
    app.restart(ITX_SLACK_APP_TOKEN="xapp-revoked", ITX_SLACK_OPERATORS="@alice")
    _, token, operators = app.ok("GET", "/slack/check")["problems"]
    assert "ITX_SLACK_APP_TOKEN" in token and "@alice" in operators
    app.restart(ITX_SLACK_BOT_TOKEN="xoxb-revoked")
    assert "invalid_auth" in app.ok("GET", "/slack/check")["problems"][0]
    app.restart(ITX_SLACK_BOT_TOKEN="", ITX_SLACK_SIGNING_SECRET="")
    assert app.ok("GET", "/slack/check")["connected"] is False
