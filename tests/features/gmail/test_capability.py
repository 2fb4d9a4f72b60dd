import pytest

from itx.features.gmail.capability import GmailRequest
from tests.support.gmail_server import CONSENT, EMAIL, GmailServer, error
from tests.support.refusals import refused
from tests.support.web_server import HangUp

PROFILE = "ctx.gmail.request({ path: '/users/me/profile' })"
SEND = "ctx.gmail.request({ path: 'messages/send', method: 'post', body: { raw: btoa('Hi!') } })"


@pytest.fixture
def gmail(web, local_world):
    server = GmailServer(web)
    server.connect(local_world, ["digest"])
    return server


def approve(world):
    (approval,) = world.approvals()
    world.ok("POST", f"/approvals/{approval['approvalId']}", {"decision": "approve"})
    world.settle()
    return world.execution(approval["executionId"])


def test_a_patch_changes_the_agents_or_the_credentials_and_keeps_the_other(world, web):
    GmailServer(web).connect(world)

    assert world.ok("PATCH", "/gmail", {"agents": ["ops."]})["email"] == EMAIL
    assert world.ok("PATCH", "/gmail", {"readOnly": True})["agents"] == ["ops."]
    assert world.http("PATCH", "/gmail", {"refreshToken": None}).error == (400, "BAD_REQUEST")


def test_it_says_how_to_connect_until_it_is_connected_and_after_it_is_not(world, web):
    assert "itx connect gmail" in world.error(PROFILE)["message"]

    assert GmailServer(web).connect(world) == {
        "connected": True,
        "email": EMAIL,
        "agents": [],
        "readOnly": None,
    }
    assert world.result(PROFILE)["data"] == {"emailAddress": EMAIL}

    stored = "".join(world.stored_texts())
    assert not any(secret in stored for secret in ("client-secret", "1//refresh", "ya29."))
    world.ok("DELETE", "/gmail")
    assert world.error(PROFILE)["code"] == "OFFLINE"


def test_only_the_named_agents_and_their_sub_agents_may_use_it(local_world, gmail):
    child = local_world.result("ctx.agents.create()", agent="digest")["name"]

    assert local_world.result(PROFILE, agent=child)["status"] == 200
    assert local_world.error(SEND, agent="other")["code"] == "FORBIDDEN"


def test_a_token_is_reused_until_it_expires_or_is_refused(local_world, gmail, web):
    def refreshes():
        assert local_world.result(PROFILE)["status"] == 200
        return len(web.received("/token"))

    assert refreshes() == 1
    local_world.clock.advance(3_600)
    assert refreshes() == 2
    gmail.access_tokens.clear()
    assert refreshes() == 3

    gmail.access_tokens.clear()
    gmail.refresh_token = "another"
    failure = local_world.error(PROFILE)
    assert (failure["code"], "revoked" in failure["message"]) == ("OFFLINE", True)


def test_an_app_left_in_testing_is_named_when_its_grant_lapses(local_world, gmail):
    gmail.in_testing = True
    local_world.clock.advance(6 * 86_400)
    assert local_world.result(PROFILE)["status"] == 200

    local_world.clock.advance(86_400)
    assert "Testing, consent lasts only seven days" in local_world.error(PROFILE)["message"]


@pytest.mark.parametrize(
    ("answer", "read", "write"),
    [
        (error(429, "rateLimitExceeded"), "RATE_LIMITED", "RATE_LIMITED"),
        (error(403, "userRateLimitExceeded"), "RATE_LIMITED", "RATE_LIMITED"),
        (error(503, "backendError"), "UPSTREAM", "OUTCOME_UNKNOWN"),
    ],
)
def test_a_read_waits_out_a_limit_which_is_never_data(local_world, gmail, answer, read, write):
    gmail.failures = [answer] * 2
    assert local_world.result(PROFILE)["data"] == {"emailAddress": EMAIL}

    gmail.failures = [answer] * 20
    refused = local_world.start(PROFILE)
    local_world.step(local_world.backend.executions)
    assert local_world.execution(refused)["status"] == "waiting"
    local_world.settle()
    assert local_world.execution(refused)["error"]["code"] == read

    gmail.failures = [answer]
    local_world.run(SEND)
    assert (approve(local_world)["error"]["code"], gmail.sent) == (write, [])


def test_a_long_pause_is_not_waited_for_and_a_refusal_is_a_result(local_world, gmail):
    gmail.failures = [error(429, "rateLimitExceeded", {"Retry-After": "600"})]
    assert local_world.error(PROFILE)["details"]["retryAfter"] == "600"

    gmail.failures = [error(403, "insufficientPermissions")]
    assert local_world.result(PROFILE)["status"] == 403


def test_a_list_is_whole_or_an_error_unless_a_page_was_asked_for(local_world, gmail):
    for number in range(250):
        gmail.receive(f"Subject {number}")
    count = "ctx.gmail.request('messages{}').data.messages.length".format

    gmail.failures = [None, error(429, "rateLimitExceeded")]
    assert local_world.result(count("")) == 250
    assert local_world.result(count("?maxResults=20")) == 20
    gmail.failures = [None, error(400, "invalidArgument")]
    assert "not whole" in local_world.error(count(""))["message"]


def test_wrong_credentials_leave_the_connection_as_it_was(local_world, gmail):
    answer = local_world.http("PUT", "/gmail", {**CONSENT, "clientSecret": "x", "agents": ["*"]})

    assert "OAuth client" in answer.json["error"]["message"]
    assert local_world.ok("GET", "/gmail")["agents"] == ["digest"]


def test_pages_are_joined_and_the_last_token_is_kept(local_world, gmail):
    for number in range(5):
        gmail.receive(f"Subject {number}")
    read = "ctx.gmail.request({ path: 'messages', query: { maxResults: 2 }, pages: vars.pages })"

    some, every = (
        local_world.result(f"(ctx, vars) => {read}", vars={"pages": n})["data"] for n in (2, 9)
    )

    assert (len(some["messages"]), some["nextPageToken"]) == (4, "4")
    assert [message["id"] for message in every["messages"]] == ["m1", "m2", "m3", "m4", "m5"]
    assert "nextPageToken" not in every


def test_a_write_waits_for_approval(local_world, gmail):
    assert local_world.run(SEND, agent="digest")["status"] == "waiting"
    assert gmail.sent == []

    assert approve(local_world)["result"]["status"] == 200
    assert gmail.sent == ["Hi!"]


def test_a_write_whose_answer_is_lost_is_not_repeated(local_world, gmail, web):
    def hang_up(request):
        raise HangUp

    web.route("/gmail/v1/users/me/messages/send", hang_up)
    local_world.run(SEND)

    assert approve(local_world)["error"]["code"] == "OUTCOME_UNKNOWN"
    assert len(web.received("/gmail/v1/users/me/messages/send")) == 1


@pytest.mark.parametrize("path", ["messages", "/users/me/messages/", "/gmail/v1/users/me/messages"])
def test_the_usual_spellings_of_a_path_agree_and_a_query_stays_text(path):
    request = GmailRequest(path=path, query={"q": "a&b", "labelIds": ["X", "Y"], "spam": True})

    assert request.target() == "/gmail/v1/users/me/messages?q=a%26b&labelIds=X&labelIds=Y&spam=true"


@pytest.mark.parametrize(
    "path",
    [
        "../../drive/v3/files",
        "users/%2e%2e/%2e%2e/x",
        "users/me%2f..",
        "//host.invalid/x",
        "https://host.invalid/x",
        "messages\\..",
        "",
        "messages/m1/trash?$httpMethod=POST",
        "messages?access_token=x",
    ],
)
def test_a_request_cannot_leave_the_api_or_change_its_method(path):
    with refused("BAD_REQUEST"):
        GmailRequest(path=path).target()


@pytest.mark.parametrize(
    "read", ["ctx.gmail.request('messages').data.messages.length", "ctx.gmail.search('').length"]
)
def test_a_script_parks_in_the_middle_of_a_list_and_goes_on(local_world, gmail, web, read):
    count = 101 if "request" in read else 1
    for number in range(count):
        gmail.receive(f"Subject {number}")
    gmail.failures = [None, error(429, "rateLimitExceeded", {"Retry-After": "40"})]

    parked = local_world.start(read)
    local_world.step(local_world.backend.executions)
    assert local_world.execution(parked)["status"] == "waiting"
    local_world.restart().advance(41)

    assert local_world.execution(parked)["result"] == count
    lists = web.received("/gmail/v1/users/me/messages")
    assert sum("pageToken" not in each.query for each in lists) == 1
