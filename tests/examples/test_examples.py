"""Each folder of examples/, applied as it stands and run from end to end."""

import hmac
import json
import re
import secrets
from datetime import datetime
from io import BytesIO

import boto3
import pytest
from PIL import Image
from python_calamine import CalamineWorkbook

from tests.support.applying import apply_example
from tests.support.gmail_server import GmailServer
from tests.support.model_server import script
from tests.support.sample_files import image, opened, pdf, xlsx
from tests.support.slack_server import BOT, CHANNEL, SlackServer, buttons
from tests.support.slack_threads import agent_of
from tests.support.web_server import Reply


@pytest.fixture
def world(local_world):
    return local_world


@pytest.fixture
def slack(world):
    with SlackServer() as server:
        yield server.attach(world)


def approvals_asked(world):
    actions = [each["action"] for each in world.ok("GET", "/audit")["entries"]]
    return len(world.approvals()) + sum(each.startswith("approval.") for each in actions)


def test_an_alert_wakes_the_on_call_agent_which_asks_before_a_restart(world, slack, moto_env):
    name = f"checkout-{secrets.token_hex(4)}"
    logs, ecs = (
        boto3.client(s, endpoint_url=moto_env["AWS_ENDPOINT_URL"]) for s in ("logs", "ecs")
    )
    stream = {"logGroupName": f"/ecs/{name}", "logStreamName": "web"}
    world.clock.advance(datetime.now().timestamp() - world.clock.now())  # moto keeps real time.
    now = int(world.clock.now() * 1000)
    logs.create_log_group(logGroupName=stream["logGroupName"])
    logs.create_log_stream(**stream)
    lines = ["INFO serving", "ERROR connection pool exhausted"]
    logs.put_log_events(**stream, logEvents=[{"timestamp": now, "message": m} for m in lines])
    ecs.create_cluster(clusterName="production")
    ecs.create_service(cluster="production", serviceName=name, desiredCount=0)
    world.restart(**moto_env)
    apply_example(
        world,
        "on-call",
        ONCALL_ROLE_ARN="arn:aws:iam::123456789012:role/itx-on-call",
        ALERTS_CHANNEL=CHANNEL,
        ALERT_BOT="BALERTS",
        ONCALL_APPROVER="UBOB",
    )
    world.model.say(
        script("await ctx.memory.save({ text: 'Tell the DBA of restarts.' })"), "Noted."
    )
    slack.say(f"<@{BOT}> Always tell the DBA of restarts.", user="UBOB")
    world.settle()
    earlier = len(world.model.requests)
    world.model.say(
        script(f'return ctx.service.recentErrors("{name}")'),
        script('return ctx.skills.read("pool-exhausted")'),
        script(f'return ctx.service.restart("{name}")'),
        "The connection pool ran out, so I restarted the service.",
    )

    alert = [{"title": f"ALARM: {name} 5xx rate", "text": "Above 5% for 5 minutes"}]
    ts = slack.say("", user=None, subtype="bot_message", bot_id="BALERTS", attachments=alert)
    world.settle()

    woken, having_read, with_runbook = world.model.requests[earlier:]
    assert "Tell the DBA of restarts." in woken.system and "pool-exhausted: The" in woken.system
    assert "has leaked" in with_runbook.last and "has leaked" not in having_read.text
    assert "first responder" in woken.system and f"ALARM: {name} 5xx rate" in woken.text
    assert "pool exhausted" in having_read.last and "serving" not in having_read.last
    (approval,) = world.approvals()
    assert approval["path"] == ["aws", "ecs", "updateService"]
    assert approval["args"] == [
        {"cluster": "production", "service": name, "forceNewDeployment": True}
    ]
    (question,) = [post for post in slack.posts(ts) if buttons(post)]

    slack.press(question, "Approve", user="UGUEST")
    world.settle()
    assert world.approvals() == [approval]
    slack.press(question, "Approve", user="UBOB")
    world.settle()

    assert f"{name} is being restarted." in world.model.requests[-1].last
    assert slack.texts(ts)[-1] == "The connection pool ran out, so I restarted the service."
    assert approvals_asked(world) == 1
    world.ok("DELETE", f"/agents/{agent_of(ts)}")
    world.settle()
    (entry,) = world.ok("GET", "/audit", action="approval.approved")["entries"]
    assert (entry["actor"], entry["agent"]) == ("slack:UBOB", agent_of(ts))


def test_a_weekday_digest_is_posted_and_so_is_its_failure(world, slack, web):
    def go_to(time):
        world.advance(datetime.fromisoformat(f"{time}+01:00").timestamp() - world.clock.now())

    gmail = GmailServer(web)
    gmail.connect(world, agents=["schedule.morning-digest."])
    for number in range(24):
        gmail.receive(f"Newsletter {number}")
    gmail.receive("Invoice 42 is overdue")
    web.route("/summary", Reply(json={"incidents": ["Slow search"]}))
    world.ok("PUT", "/secrets/STATUS_TOKEN", {"value": "status-token", "hosts": [web.host]})
    go_to("2027-01-22T07:00")  # A Friday.
    apply_example(
        world,
        "morning-digest",
        DIGEST_CHANNEL=CHANNEL,
        DIGEST_TIMEZONE="Europe/Paris",
        STATUS_URL=web.url("/summary"),
    )
    world.model.say("One overdue invoice, and search is slow.")

    go_to("2027-01-22T07:59")
    assert slack.texts() == []
    go_to("2027-01-22T08:00")

    (digest,) = slack.texts()
    assert "One overdue invoice, and search is slow." in digest
    (request,) = world.model.requests
    assert "Invoice 42 is overdue" in request.text and "Slow search" in request.text
    assert web.received("/summary")[0].headers["authorization"] == "Bearer status-token"

    web.route("/summary", Reply(503))
    go_to("2027-01-24T09:00")
    assert slack.texts() == [digest]
    go_to("2027-01-25T08:00")

    _, failure = slack.texts()
    assert "morning-digest" in failure and "The status API answered 503." in failure

    web.route("/summary", Reply(json={}))
    for number in range(180):
        gmail.receive(f"Offer {number}")
    world.model.say("Mostly offers.")
    go_to("2027-01-26T08:00")

    assert "only" not in digest and "only the newest 200 unread" in slack.texts()[-1]
    assert approvals_asked(world) == 0


def test_a_github_delivery_that_is_sent_twice_is_triaged_once(world, slack, web):
    labels = "/repos/acme/shop/issues/7/labels"
    web.route(labels, Reply(json=[]), "POST")
    token = {"value": "github-token", "hosts": [web.host]}
    world.ok("PUT", "/secrets/GITHUB_TOKEN", token)
    world.ok("PUT", "/secrets/GITHUB_WEBHOOK_SECRET", {"value": "shh", "hosts": ["none.invalid"]})
    output = apply_example(
        world,
        "webhook-triage",
        GITHUB_API_URL=web.url(""),
        TRIAGE_REPOSITORY="acme/shop",
        TRIAGE_CHANNEL=CHANNEL,
    )
    path = re.search(r"The webhook github is at \S*(/webhooks/\S+)", output)[1]
    world.model.say(script('return ctx.issues.label(7, "bug")'), "A bug: it describes a crash.")
    body = json.dumps({"action": "opened", "issue": {"number": 7, "title": "It crashes"}}).encode()

    def deliver(secret):
        headers = {
            "content-type": "application/json",
            "x-github-event": "issues",
            "x-github-delivery": "delivery-1",
            "x-hub-signature-256": "sha256=" + hmac.digest(secret, body, "sha256").hex(),
        }
        answer = world.http("POST", f"/{path}", body, token=None, headers=headers)
        world.settle()
        return answer.status

    assert [deliver(b"wrong"), deliver(b"shh"), deliver(b"shh")] == [401, 202, 200]

    (labelling,) = web.received(labels)
    assert labelling.json() == {"labels": ["bug"]}
    assert labelling.headers["authorization"] == "Bearer github-token"
    assert len(world.model.requests) == 2 and "It crashes" in world.model.requests[0].text
    assert slack.texts() == ["A bug: it describes a crash."]
    assert approvals_asked(world) == 0


ANALYSIS = """
const { rows } = await ctx.files.table("inbox/sales.xlsx");
const target = Number((await ctx.files.text("inbox/plan.pdf")).match(/Target (\\d+)/)[1]);
const totals = Object.entries(Object.groupBy(rows, (row) => row.Region)).map(([Region, group]) => {
  const Sales = group.reduce((sum, row) => sum + row.Amount, 0);
  return { Region, Sales, Gap: Sales - target };
});
const encoding = { x: { field: "Region" }, y: { field: "Sales", type: "quantitative" } };
await ctx.files.chart("sales.png", { data: { values: totals }, mark: "bar", encoding });
await ctx.files.writeTable("totals.xlsx", totals);
await ctx.chat.sendMessage({ message: "Sales by region:", files: ["sales.png", "totals.xlsx"] });
return totals;
"""


def test_the_analyst_reads_three_files_and_sends_back_a_chart_and_a_sheet(world, slack):
    apply_example(world, "data-analyst", ANALYST_CHANNEL=CHANNEL)
    sales = [["Region", "Amount"], *[["North", 2], ["South", 3]] * 10_000]
    files = [
        slack.add_file("board.png", image(Image.new("RGB", (64, 48)), "PNG"), "image/png"),
        slack.add_file("plan.pdf", pdf("Target 25000"), "application/pdf"),
        slack.add_file("sales.xlsx", xlsx(sales), "application/octet-stream"),
    ]
    world.model.say(script(ANALYSIS), "North is 5,000 short of its target.")

    ts = slack.say(f"<@{BOT}> Who missed the target?", subtype="file_share", files=files)
    world.settle()

    asked = world.model.requests[0]
    assert all(f"inbox/{each['name']}" in asked.text for each in files)
    assert "data analyst" in asked.system and len(asked.system + asked.text) < 15_000
    assert slack.texts(ts) == ["Sales by region:", "North is 5,000 short of its target."]
    sent = dict(slack.shared(ts))
    assert opened(sent["sales.png"]).format == "PNG"
    book = CalamineWorkbook.from_filelike(BytesIO(sent["totals.xlsx"]))
    sheet = book.get_sheet_by_index(0, load_merged_cells=False)
    assert sheet.to_python()[1:] == [["North", 20_000, -5_000], ["South", 30_000, 5_000]]
    assert approvals_asked(world) == 0
