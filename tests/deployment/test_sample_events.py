"""Each file in events/ is the first event of a cold, built function, and does what it is for."""

import base64
import json
import time
from datetime import UTC, datetime

import pytest

from itx.platform.gateway import Response
from tests.support.lambda_runtime import FUNCTIONS, ROOT, problems_in, sample_event
from tests.support.model_server import script
from tests.support.slack_server import CHANNEL
from tests.support.slack_threads import wakes
from tests.support.world import eventually

pytestmark = pytest.mark.deployment

SAMPLES = sorted(path.stem for path in ROOT.glob("events/*.json"))
THREAD_TS = "1800000000.000100"


def test_every_function_has_a_sample():
    assert sorted({sample.partition("-")[0] for sample in SAMPLES}) == FUNCTIONS


@pytest.mark.parametrize("sample", SAMPLES)
def test_a_sample_event_does_its_job(sample, built, model, slack):
    """A new sample needs a method of its name in Jobs."""
    slack.users["U100"] = {"real_name": "Sam"}
    slack.write("<@UBOT> what is six times seven?", "U100", ts=THREAD_TS)
    getattr(Jobs(sample, built, model, slack), sample.replace("-", "_"))()
    assert problems_in(built.output) == []


class Jobs:
    def __init__(self, sample, built, model, slack):
        self.sample, self.built, self.model, self.slack = sample, built, model, slack

    def send(self, sample=None):
        sample = sample or self.sample
        event = sample_event(sample)
        if "x-slack-signature" in event.get("headers", {}):
            event["headers"] |= self.slack.signed(event["body"].encode())
        return self.built.invoke(sample.partition("-")[0], event)

    def body(self, status=200):
        response = Response.of(self.send())
        assert response.status == status, response.body
        return json.loads(response.body)

    def api_health(self):
        assert self.body() == {"ok": True}

    def api_message(self):
        self.model.say(script("return 6 * 7"), "It is 42.")
        assert self.body(202)["offset"] > 0
        self.built.settle()
        assert "result: 42" in self.model.requests[1].last
        assert self.built.said("sample") == ["It is 42."]

    def api_execution(self):
        execution_id = self.body(202)["executionId"]
        self.built.settle()
        assert self.built.execution(execution_id)["result"] == 42

    def agent_wake(self):
        self.model.say("It is 42.")
        self.send("api-message")
        self.send()
        assert self.built.said("sample") == ["It is 42."]

    def agent_schedule(self):
        now = datetime.now(UTC).isoformat()
        self.built.ok("PUT", "/schedules/digest", {"at": now, "code": "6 * 7"})
        self.send()
        assert self.built.step(self.built.backend.executions)
        (schedule,) = self.built.ok("GET", "/schedules")["schedules"]
        assert schedule["lastRun"]["result"] == 42

    def runner_wake(self):
        execution_id = json.loads(self.send("api-execution")["body"])["executionId"]
        self.send()
        assert self.built.execution(execution_id)["result"] == 42

    def tick_minute(self):
        assert self.send() == {"woken": 0}
        execution_id, queue = self.built.start("6 * 7"), self.built.backend.executions
        queue.delete(queue.receive(0, 60).receipt)
        eventually(lambda: time.sleep(1) or self.send() == {"woken": 1})
        self.built.settle()
        assert self.built.execution(execution_id)["result"] == 42

    def parser_preview(self):
        assert '["Müller",12.5]' in base64.b64decode(self.send()["base64"]).decode()

    def mcp_initialize(self):
        assert self.body()["result"]["serverInfo"]["name"] == "itx"

    def mcp_tools_list(self):
        assert "run_script" in [tool["name"] for tool in self.body()["result"]["tools"]]

    def mcp_run_script(self):
        execution_id = self.body()["result"]["structuredContent"]["executionId"]
        self.built.settle()
        assert self.built.execution(execution_id)["result"] == 42

    def webhooks_github(self):
        code = "(ctx, { payload }) => payload.issue.number"
        hook = {"verify": "github", "secret": "sample-secret", "code": code}
        self.built.ok("PUT", "/webhooks/gh", hook)
        execution_id = self.body(202)["executionId"]
        self.built.settle()
        assert self.built.execution(execution_id)["result"] == 7

    def webhooks_slack_challenge(self):
        assert self.body() == {"challenge": "sample-challenge"}

    def webhooks_slack_mention(self):
        self.model.say("It is 42.")
        assert self.send()["statusCode"] == 200
        self.built.settle()
        assert "six times seven" in self.model.requests[0].last
        assert self.slack.texts(THREAD_TS, CHANNEL) == ["It is 42."]

    def webhooks_slack_press(self):
        self.model.respond = lambda request: "Noted."
        self.send("webhooks-slack-mention")
        assert self.send()["statusCode"] == 200
        self.built.settle()
        assert "Europe" in wakes(self.built)[-1]
