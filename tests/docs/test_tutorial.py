"""The tutorial, followed from its first command to its last."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import parse_qs

from tests.support.manual import snippets
from tests.support.model_server import script
from tests.support.served import Served
from tests.support.slack_server import SlackServer
from tests.support.slack_socket import APP_TOKEN, SlackSocket
from tests.support.web_server import Reply
from tests.support.world import eventually

ISSUES = "/repos/OWNER/REPOSITORY/issues"
THANKS = script(
    "const [newest] = await ctx.issues.list();"
    "await ctx.issues.comment(newest.number, 'Thank you.'); return newest.number;"
)


class Reader:
    """Types the page's blocks of commands, one after another, with GitHub on loopback."""

    def __init__(self, served, github):
        self.served, self.github = served, github
        self.blocks = snippets("tutorial.md", "sh")

    def local(self, text):
        text = text.replace("https://api.github.com", self.github.url("").rstrip("/"))
        return text.replace("api.github.com", self.github.host)

    def type_next(self, answers="", **ids):
        code = self.local(self.blocks.pop(0))
        for name, value in ids.items():
            code = code.replace(name, value)
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        done = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", code],
            cwd=self.served.folder,
            env={**self.served.env, "PATH": path},
            input=answers,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def save(self, language):
        (text,) = snippets("tutorial.md", language)
        file = self.served.folder / re.search(r"helper/\S+", text)[0]
        file.parent.mkdir(exist_ok=True)
        file.write_text(self.local(text))
        return file


def test_a_newcomer_gets_from_nothing_to_a_slack_agent(tmp_path, model, web):
    issue = {"number": 7, "title": "It is slow", "user": {"login": "reporter"}}
    web.route(ISSUES, Reply(json=[issue | {"number": 8, "pull_request": {"url": ""}}, issue]))
    web.route(f"{ISSUES}/7/comments", Reply(201, json={"id": 1}), method="POST")
    model.say("It is large.", THANKS, "I thanked them.", THANKS, "Thanked again.")
    with (
        SlackServer() as slack,
        SlackSocket(slack) as link,
        Served(tmp_path, ITX_EGRESS_ALLOW=web.host) as served,
    ):
        reader = Reader(served, web)
        assert reader.type_next() == "42\n"
        reader.type_next(f"4\n{model.env['ITX_MODEL_BASE_URL']}\nscripted\nkey\n")
        assert "It is large." in reader.type_next()

        reader.type_next("ghp_value\n")
        source = reader.save("ts")
        reader.save("yaml")
        assert "It is slow" in reader.type_next()

        reader.type_next()
        (held,) = eventually(lambda: served.api.get("/approvals").json()["approvals"])
        assert (held["args"], web.received(f"{ISSUES}/7/comments")) == ([7, "Thank you."], [])
        reader.type_next(APPROVAL_ID=held["approvalId"])
        eventually(lambda: "I thanked them." in served.api.get("/agents/desk/events").text)
        (comment,) = web.received(f"{ISSUES}/7/comments")
        assert comment.headers["authorization"] == "Bearer ghp_value"

        reader.type_next(EXECUTION_ID=held["executionId"])
        source.write_text(source.read_text().replace("comments", "labels"))
        changed = served.itx("test", "helper")
        assert changed.returncode == 1 and "labels" in changed.stdout

        assert "socket_mode_enabled" in reader.type_next()
        settings = slack.env | {"ITX_SLACK_APP_TOKEN": APP_TOKEN, "ITX_SLACK_SIGNING_SECRET": ""}
        assert set(re.findall(r"ITX_\w+", snippets("tutorial.md", "ini")[0])) <= set(settings)
        with (tmp_path / ".env").open("a") as env_file:
            env_file.writelines(f"{name}={value}\n" for name, value in settings.items())
        served.kill()
        served.start()
        link.accept()
        reader.type_next()

        event = slack.write("<@UBOT> thank the author of the newest issue")
        link.send({"type": "events_api", "envelope_id": "1", "payload": slack.envelope(event)})
        card = eventually(
            lambda: next((it for it in slack.posts(event["ts"]) if "Approve" in str(it)), None)
        )
        (press,) = parse_qs(slack.press_body(card, "Approve").decode())["payload"]
        link.send({"type": "interactive", "envelope_id": "2", "payload": json.loads(press)})
        eventually(lambda: "Thanked again." in slack.texts(event["ts"]))
    assert (reader.blocks, len(web.received(f"{ISSUES}/7/comments"))) == ([], 2)
