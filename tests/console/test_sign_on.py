"""Single sign-on and sessions, over HTTP. `tests/interop` has a browser and a real provider."""

import pytest
from joserfc.jwk import ECKey

from itx.access.sessions import MAX_SESSIONS
from tests.support.openid_server import CLIENT_SECRET, OpenIdServer, Tab

EMAIL = "oncall@example.com"
ONCALL = {"sub": "s1", "email": EMAIL, "email_verified": True}


@pytest.fixture
def provider(world, web):
    provider = OpenIdServer(web, world.clock)
    # The provider needs no entry that would let scripts reach it too.
    world.restart(**provider.env, ITX_EGRESS_ALLOW="")
    world.person("oncall", email=EMAIL)
    return provider


@pytest.fixture
def visit(world, provider):
    return lambda project=None, **claims: Tab(world, provider, project, **ONCALL | claims)


@pytest.fixture
def sign_in(visit):
    return lambda **claims: visit(**claims).finish().json["token"]


def who(world, token):
    answer = world.http("GET", "//console/session", token=token)
    return answer.json["person"]["id"] if answer.status == 200 else answer.status


def refusal(answer):
    assert "token" not in answer.json
    return answer.json["error"]["message"]


def test_a_verified_email_links_and_after_that_only_the_subject_counts(world, sign_in):
    assert who(world, sign_in(email="OnCall@Example.com")) == "oncall"

    world.person("lead", "admin", email="lead@example.com")
    world.ok("PUT", "/people/oncall", {"name": "On call", "role": "viewer"})
    token = sign_in(email="lead@example.com")

    assert who(world, token) == "oncall"
    assert world.ok("GET", "//console/session", token=token)["role"] == "viewer"
    assert not any(token in text or CLIENT_SECRET in text for text in world.stored_texts())


def test_someone_who_cannot_be_told_by_their_email_is_told_what_to_ask_for(world, visit):
    world.person("keeper", email="keeper@example.com")
    for twin in ("first", "second"):
        world.person(twin, email="shared@example.com")

    for claims, words in [
        ({"email_verified": False}, "link you to the subject s1"),
        ({"email_verified": "false"}, "no verified email"),
        ({"email": "new@example.com"}, "add you with that email"),
        ({"email": "\N{KELVIN SIGN}eeper@example.com"}, "Nobody with the email"),
        ({"email": "shared@example.com"}, "Several people"),
    ]:
        answer = visit(**claims).finish()
        assert answer.status == 403 and words in refusal(answer)

    assert world.ok("GET", "/sessions")["sessions"] == []


def test_a_second_subject_takes_a_person_over_only_if_an_admin_says_so(world, visit, sign_in):
    first = sign_in()
    assert "Another account" in refusal(visit(sub="s2").finish())
    assert world.http("DELETE", "/people/oncall/sign-on", token=first).status == 403

    world.ok("PUT", "/people/oncall/sign-on", {"subject": "s2"})
    assert who(world, first) == 401
    assert who(world, sign_in(sub="s2", email_verified=False)) == "oncall"
    assert "Another account" in refusal(visit().finish())

    world.ok("DELETE", "/people/oncall/sign-on")
    assert who(world, sign_in()) == "oncall"


def test_an_email_that_was_changed_links_nobody(world, visit):
    world.ok("PUT", "/people/oncall", {"name": "O", "role": "admin", "email": "new@example.com"})
    assert "Nobody with the email" in refusal(visit().finish())


def test_the_email_may_come_from_the_user_information_of_the_same_subject(world, provider):
    provider.userinfo = ONCALL | {"sub": "s2"}
    assert "someone else" in refusal(Tab(world, provider, sub="s1").finish())
    provider.userinfo = ONCALL
    assert who(world, Tab(world, provider, sub="s1").finish().json["token"]) == "oncall"


def test_an_answer_works_once_in_time_and_only_in_the_tab_that_asked(world, visit):
    mine, theirs, late = visit(), visit(), visit()
    assert "not begun in this tab" in refusal(mine.finish(**theirs.answer))
    assert "invalid_grant" in refusal(mine.finish(code=theirs.answer["code"]))
    assert "access_denied" in refusal(mine.finish(code=None, error="access_denied"))
    for issuer in ("https://other.example.com", None):
        assert "does not come from this provider" in refusal(mine.finish(iss=issuer))

    assert mine.finish().status == 200
    assert "used already" in refusal(mine.finish())
    world.clock.advance(900)
    assert "took too long" in refusal(late.finish())


def test_an_id_token_must_be_for_this_sign_in(visit):
    wrong = {"nonce": "other", "aud": "other", "iss": "https://other.example.com", "exp": 1}
    for name, value in wrong.items():
        assert "ID token is not valid" in refusal(visit(**{name: value}).finish()), name


def test_only_the_keys_that_the_provider_now_publishes_count(provider, visit):
    assert visit().finish().status == 200
    retired = provider.key
    provider.rotate_key()
    assert visit().finish().status == 200

    forged = ECKey.generate_key("P-256", {"kid": provider.key.kid})
    for provider.key in (retired, forged):
        assert "ID token is not valid" in refusal(visit().finish())


def test_a_wrong_setting_is_named(world, provider, visit):
    def begin():
        return refusal(world.http("POST", "//console/sign-in", {}, token=None))

    world.restart(ITX_OIDC_CLIENT_SECRET="wrong")
    assert "ITX_OIDC_CLIENT_SECRET" in refusal(visit().finish())
    provider.metadata["issuer"] = "https://other.example.com"
    world.restart()
    assert "calls itself https://other.example.com" in begin()
    world.restart(ITX_OIDC_ISSUER=f"{provider.issuer}/missing")
    assert "HTTP 404" in begin()
    world.restart(ITX_OIDC_ISSUER="http://login.example.com")
    assert "ITX_OIDC_ISSUER is not valid" in begin()
    world.restart(ITX_OIDC_ISSUER="", ITX_OIDC_CLIENT_ID="")
    assert "not set up" in begin()


def test_the_project_is_the_one_asked_for_or_the_only_one_or_a_choice(world, visit):
    world.ok("POST", "//v1/projects", {"id": "ops"})
    for name in ("oncall", "lead"):
        person = {"name": name, "role": "admin", "email": f"{name}@example.com"}
        world.ok("PUT", f"//v1/projects/ops/people/{name}", person)
    lead = {"sub": "s2", "email": "lead@example.com"}

    assert visit(**lead).finish().json["project"] == "ops"
    assert visit("default", **lead).finish().status == 403
    assert visit().finish().json["error"]["details"] == {"projects": ["default", "ops"]}
    assert visit(sub="s3", email_verified=False).finish().json["error"]["details"] is None
    token = visit("ops").finish().json["token"]
    assert world.http("GET", "/agents", token=token).status == 404


def test_a_session_ends_with_time_sign_out_or_its_person(world, sign_in):
    expiring = sign_in()
    world.clock.advance(12 * 3600 - 1)
    leaving, staying = sign_in(), sign_in()
    assert who(world, expiring) == "oncall"
    world.clock.advance(1)
    world.ok("POST", "//console/sign-out", token=leaving)
    assert [who(world, each) for each in (expiring, leaving, staying)] == [401, 401, "oncall"]
    assert len(world.ok("GET", "/sessions")["sessions"]) == 1

    world.ok("DELETE", "/people/oncall")
    world.person("oncall", email=EMAIL)
    assert who(world, staying) == 401


def test_a_role_that_is_given_back_brings_no_session_back(world, visit, sign_in):
    token, people = sign_in(), world.kernel.people
    people.save("default", "oncall", lambda person: person.replace(role=None))
    assert who(world, token) == 401
    assert "You have no role" in refusal(visit().finish())
    people.save("default", "oncall", lambda person: person.replace(role="member"))
    assert who(world, token) == 401


def test_people_list_and_revoke_their_own_sessions_and_admins_everyones(world, sign_in):
    world.person("lead", "admin", email="lead@example.com")
    member, admin = sign_in(), sign_in(sub="s2", email="lead@example.com")

    def listed(token, **query):
        found = world.ok("GET", "/sessions", token=token, **query)["sessions"]
        return {each["person"]: each for each in found}

    assert listed(member).keys() == listed(admin, person="oncall").keys() == {"oncall"}
    assert listed(member, person="lead") == {}
    assert [name for name, each in listed(admin).items() if each["isCurrent"]] == ["lead"]
    ids = {name: each["sessionId"] for name, each in listed(admin).items()}
    assert world.http("DELETE", f"/sessions/{ids['lead']}", token=member).status == 404

    world.ok("DELETE", f"/sessions/{ids['oncall']}", token=admin)
    assert who(world, member) == 401
    actions = [each["action"] for each in world.ok("GET", "/audit")["entries"]]
    assert actions.count("session.began") == 2 and "sessions.revoke" in actions


def test_a_session_mints_no_token_and_is_not_for_the_mcp_endpoint(world, sign_in):
    world.ok("PUT", "/people/oncall", {"name": "O", "role": "admin", "email": EMAIL})
    token = sign_in()
    assert world.http("POST", "/tokens", {}, token).error == (403, "FORBIDDEN")
    assert world.http("POST", "//mcp", {}, token).error == (401, "UNAUTHORIZED")


def test_one_session_too_many_ends_the_oldest(local_world):
    local_world.person("oncall")
    sessions = local_world.kernel.tokens.sessions
    person, begun = local_world.kernel.people.require("default", "oncall"), []
    for _ in range(MAX_SESSIONS + 1):
        local_world.clock.advance(1)
        begun.append(sessions.begin("default", person).session_id)
    assert {each.session_id for each in sessions.list("default")} == set(begun[1:])
