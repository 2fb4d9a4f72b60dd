import pytest

from itx.features.slack.downloading import download
from itx.features.slack.web_api import File, SlackApi
from itx.platform.errors import ItxError
from tests.support.sample_files import square
from tests.support.slack_threads import agent_of
from tests.support.web_server import Reply

SIGN_IN = b"<!DOCTYPE html><html><title>Sign in | Slack</title></html>"


def inbox(app, ts):
    return [each["path"] for each in app.result("ctx.workspace.list()", agent=agent_of(ts))]


def test_attached_forwarded_and_earlier_files_each_arrive_once(app, slack):
    earlier = slack.add_file("a.csv", "Müller;12 €".encode("cp1252"), "text/csv")
    forward = {"is_share": True, "files": [slack.add_file("a.csv", b"forwarded")]}
    shared = {"id": slack.add_file("b.txt", b"shared")["id"], "file_access": "check_file_info"}
    picture = slack.add_file("c.png", square(), "image/png")
    ts = slack.write("The sheet.", "UBOB", files=[earlier])["ts"]
    slack.say("<@UBOT> see", thread_ts=ts, files=[shared, picture], attachments=[forward])
    app.settle()
    (request,) = app.model.requests
    assert all(f"\n{text}\n" in request.text for text in ("Müller;12 €", "forwarded", "shared"))
    assert len(request.images) == 1

    slack.say("<@UBOT> again", thread_ts=ts, files=[earlier])
    app.settle()
    assert inbox(app, ts) == ["inbox/a-2.csv", "inbox/a.csv", "inbox/b.txt", "inbox/c.png"]


@pytest.mark.parametrize(
    ("reply", "why"),
    [
        (Reply(body=SIGN_IN, headers={"content-type": "text/html"}), "sign-in page"),
        (Reply(302, headers={"location": "/signin"}), "sign-in page"),
        (Reply(404), "HTTP 404"),
        (Reply(body=b"x" * 101), "ITX_MAX_FILE_BYTES"),
    ],
)
def test_a_file_that_slack_does_not_give_is_named_with_the_reason(app, slack, reply, why):
    app.restart(ITX_MAX_FILE_BYTES="100")
    slack.web.route("/signin", lambda _: Reply(body=SIGN_IN))
    slack.web.route("/refused", lambda _: reply)
    file = {
        **slack.add_file("a.html", b"<html>", "text/html"),
        "url_private": slack.web.url("/refused"),
    }
    ts = slack.say("<@UBOT> see", files=[file])
    app.settle()
    seen = app.model.requests[-1].last
    assert '"a.html"' in seen and why in seen and "Sign in |" not in seen
    assert inbox(app, ts) == []


def test_a_web_page_that_someone_did_attach_arrives(app, slack):
    ts = slack.say("<@UBOT> see", files=[slack.add_file("a.html", SIGN_IN, "text/html")])
    app.settle()
    assert inbox(app, ts) == ["inbox/a.html"]


def test_the_token_goes_only_to_slack(app, slack, web):
    slack.web.route("/moved", lambda _: Reply(302, headers={"location": web.url("/a")}))
    files = [
        {"name": "linked.txt", "url_private": web.url("/b")},
        {"name": "moved.txt", "url_private": slack.web.url("/moved")},
        {**slack.add_file("remote.txt", b"another channel's"), "is_external": True},
    ]
    slack.say("<@UBOT> see", files=files)
    app.settle()
    assert app.model.requests[-1].last.count("It could not be read") == 3
    assert web.requests == []


def test_a_link_to_slacks_own_api_is_not_called(monkeypatch):
    monkeypatch.delattr("httpx.stream")
    api = SlackApi("https://slack.com/api/", "xoxb-test")
    with pytest.raises(ItxError, match="outside Slack"):
        download(api, File(url_private="https://slack.com/api/auth.test"), print, 0)
