import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from itx.access.egress import EgressRequest
from itx.access.secrets import Requester
from itx.app import runner
from itx.app.wiring import wire
from itx.connections.grants import Grants
from itx.connections.invitations import Invitations
from itx.connections.providers import PROVIDERS
from tests.support.interleaving import once_after
from tests.support.model_server import script
from tests.support.oauth_service import CLIENT, asked_by
from tests.support.refusals import refused
from tests.support.web_server import Reply
from tests.support.world import ADMIN_TOKEN


def me(world, web, person=None, kernel=None):
    ref = person and world.kernel.people.require("default", person).ref
    request = EgressRequest("GET", web.url("/me"), {"Authorization": 'Bearer getSecret("SVC")'})
    egress = (kernel or world.kernel).egress
    return egress.send(Requester("default", person=ref), request).body.decode()


def connected(world, service, **fields):
    service.set_up(world, per="project", **fields)
    service.connect(world, "team", ADMIN_TOKEN)


def status(world):
    return world.ok("GET", "/connections")["connections"][0]["status"]


def test_client_credentials_are_fetched_once_masked_and_sealed(world, service, web):
    service.set_up(world, per="project", oauth={"authorizeUrl": None, "scopes": ["b", "a"]})
    assert [world.result(service.call()), me(world, web)] == ["robot", "robot"]
    assert [b"scope=a+b" in each.body for each in web.received("/token")] == [True]

    web.route("/me", lambda request: Reply(body=request.headers["authorization"]))
    assert me(world, web) == "Bearer [secret:SVC]"
    shown = "".join(world.stored_texts()) + world.http("GET", "/connections").body.decode()
    assert not [each for each in (*service.issued, CLIENT["clientSecret"]) if each in shown]


def test_each_person_has_their_own_and_nobody_borrows_one(local_world, service, web):
    world = local_world
    service.set_up(world)
    for name in ("ann", "bob"):
        service.connect(world, f"{name}-at-svc", world.person(name))

    assert [me(world, web, "ann"), me(world, web, "bob")] == ["ann-at-svc", "bob-at-svc"]
    assert "acts for no person" in world.error(service.call())["message"]


def test_a_token_goes_only_to_its_hosts_and_its_audience(local_world, service):
    connected(local_world, service, hosts=["api.example.com"])
    assert "may not be sent" in local_world.error(service.call())["message"]

    connected(local_world, service)
    assert local_world.run(service.call(), agent="a")["ok"]
    local_world.model.say(script(f"return {service.call()}"))
    local_world.send("a", "Who am I?")
    local_world.settle()
    assert [each["code"] for each in local_world.approvals()[0]["reasons"]] == ["audience"]


def test_calls_in_many_processes_spend_a_rotating_refresh_token_once(world, service, web):
    connected(world, service)
    world.clock.advance(3600)
    together = threading.Barrier(6)

    def call(_):
        kernel = wire(world.backend, runner.HEAVY_PARTS)
        together.wait()
        return me(world, web, kernel=kernel)

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(call, range(6))) == ["team"] * 6
    assert len(web.received("/token")) == 2
    world.restart().clock.advance(3600)
    assert me(world, web) == "team"


def test_a_rotated_refresh_token_outlasts_a_fault_of_storage(
    local_world, service, web, monkeypatch
):
    connected(local_world, service)
    store, faults = local_world.kernel.store, []
    write = store.write

    def faulty(*actions):
        if faults:
            raise faults.pop()
        write(*actions)

    monkeypatch.setattr(store, "write", faulty)
    web.route("/token", lambda it: faults.extend([OSError()] * 2) or service.answer_for_token(it))
    for _ in range(2):
        local_world.clock.advance(3600)
        assert me(local_world, web) == "team"


def test_a_refused_token_is_renewed_and_its_write_is_made_once(local_world, service):
    connected(local_world, service)
    service.access_tokens.clear()

    assert local_world.result(service.call("POST")) == "team"
    assert service.writes == ["team"]


def test_an_outage_is_not_taken_for_a_revocation(local_world, service, web):
    connected(local_world, service)
    web.route("/token", Reply(503))
    local_world.clock.advance(3590)
    assert me(local_world, web) == "team"

    local_world.clock.advance(10)
    with refused("UPSTREAM", "Try again later"):
        me(local_world, web)
    web.route("/token", service.answer_for_token)
    assert me(local_world, web) == "team"


def test_a_renewal_in_flight_does_not_undo_a_disconnection(local_world, service, web):
    connected(local_world, service)
    local_world.clock.advance(3600)

    def disconnecting(request):
        local_world.ok("DELETE", "/connections/SVC/account")
        return service.answer_for_token(request)

    web.route("/token", disconnecting)
    with refused("OFFLINE", "is not connected"):
        me(local_world, web)


@pytest.mark.parametrize(
    ("change", "after"),
    [
        ({"agents": ["ops."]}, "connected"),
        ({"oauth": {"clientSecret": "rotated"}}, "connected"),
        ({"hosts": ["elsewhere.example.com"]}, "not-connected"),
        ({"oauth": {"tokenUrl": "https://elsewhere.example.com/token"}}, "not-connected"),
        ({"oauth": {"clientId": "another"}}, "not-connected"),
        ({"oauth": {"scopes": ["more"]}}, "not-connected"),
    ],
)
def test_tokens_never_follow_a_connection_somewhere_new(local_world, service, change, after):
    connected(local_world, service)
    service.set_up(local_world, per="project", **change)
    assert status(local_world) == after

    service.set_up(local_world, per="project")
    assert status(local_world) == after


def test_a_kept_client_secret_goes_to_no_new_endpoint(local_world, service):
    service.set_up(local_world)
    service.set_up(local_world, oauth={"clientSecret": None})
    oauth = {**service.oauth, "clientSecret": None, "tokenUrl": "https://elsewhere.example.com/"}
    answer = local_world.http("PUT", "/connections/SVC", {"hosts": ["a.example"], "oauth": oauth})

    assert "clientSecret: required" in answer.json["error"]["message"]


@pytest.mark.parametrize(
    ("fields", "oauth", "words"),
    [
        ({"hosts": []}, {}, "hosts must name"),
        ({}, {"authorizeUrl": None}, "authorizeUrl: required"),
        ({}, {"tokenUrl": None}, "tokenUrl: required"),
        ({}, {"tokenUrl": "http://example.com/token"}, "tokenUrl: use https"),
        ({}, {"authorizeUrl": "javascript:alert(1)"}, "authorizeUrl"),
        ({}, {"authorizeParams": {"redirect_uri": "x"}}, "sets redirect_uri itself"),
    ],
)
def test_bad_settings_are_refused_by_name(local_world, service, fields, oauth, words):
    body = {"hosts": ["a.example"], "per": "person", "oauth": service.oauth | oauth, **fields}
    answer = local_world.http("PUT", "/connections/SVC", body)

    assert answer.status == 400 and words in answer.json["error"]["message"]


def test_a_key_is_a_secret_or_a_connection(local_world, service):
    world, secret = local_world, {"value": "v", "hosts": ["a.example"]}
    service.set_up(world)
    assert world.http("PUT", "/secrets/SVC", secret).status == 409
    assert world.http("DELETE", "/secrets/SVC").status == 409

    world.ok("DELETE", "/connections/SVC")
    world.ok("PUT", "/secrets/SVC", secret)
    body = {"hosts": ["a.example"], "oauth": service.oauth}
    assert world.http("PUT", "/connections/SVC", body).status == 409


def test_a_member_manages_only_their_own(local_world, service):
    world = local_world
    service.set_up(world)
    service.set_up(world, "TEAM", per="project")
    ann, bob, boss = world.person("ann"), world.person("bob"), world.person("boss", "admin")
    service.connect(world, "ann", ann)

    for token, method, path in [
        (bob, "DELETE", "/connections/SVC/account"),
        (bob, "POST", "/connections/SVC/connect"),
        (boss, "POST", "/connections/SVC/connect"),
        (bob, "GET", "/connections"),
    ]:
        assert world.http(method, path, token=token, person="ann").status == 403
    assert world.http("POST", "/connections/TEAM/connect", token=bob).status == 403
    assert world.ok("GET", "/connections", token=bob)["connections"][0]["oauth"] is None
    assert [
        each["person"] for each in world.ok("GET", "/connections/SVC/accounts")["accounts"]
    ] == ["ann"]
    world.ok("DELETE", "/connections/SVC/account", token=boss, person="ann")
    assert world.ok("GET", "/connections/SVC/accounts")["accounts"] == []


def test_deleting_a_person_or_a_connection_deletes_the_tokens(local_world, service):
    world = local_world
    service.set_up(world)
    for name in ("ann", "bob"):
        service.connect(world, name, world.person(name))

    def holders():
        rows = world.kernel.connections.grants_under("default", "SVC")
        return [row.value.person.id for row in rows]

    world.ok("DELETE", "/people/ann")
    assert holders() == ["bob"]
    world.ok("DELETE", "/connections/SVC")
    assert holders() == []


def test_a_connection_that_is_deleted_meanwhile_gains_no_grant(world, service, web, monkeypatch):
    def delete():
        world.ok("DELETE", "/connections/SVC")

    service.set_up(world, per="project")
    link = world.ok("POST", "/connections/SVC/connect")["url"]
    code = service.follow(world, link, "team")
    # A deletion closes the links only after its first write.
    once_after(monkeypatch, Grants, "slot", delete)
    monkeypatch.setattr(Invitations, "withdraw_all", lambda *_, **__: None)
    confirmed = world.http("POST", "/connections/SVC/confirm", {"code": code})
    assert confirmed.error == (404, "NOT_FOUND")

    service.set_up(world, per="project", oauth={"authorizeUrl": None})
    once_after(monkeypatch, Grants, "seal", delete)
    with refused("NOT_FOUND"):
        me(world, web)
    assert not list(world.kernel.connections.grants_under("default", "SVC"))


@pytest.mark.parametrize(
    ("provider", "asked"),
    [
        ("github", {"scope": "repo"}),
        ("google", {"access_type": "offline", "prompt": "consent"}),
        ("linear", {"scope": "read,write"}),
        ("microsoft", {"scope": "User.Read offline_access"}),
        ("notion", {"owner": "user"}),
    ],
)
def test_a_provider_needs_only_a_client(local_world, service, web, provider, asked):
    world, ann = local_world, local_world.person("ann")
    stored = world.ok("PUT", "/connections/SVC", {"provider": provider, "oauth": CLIENT})
    link = world.ok("POST", "/connections/SVC/connect", token=ann)["url"]
    assert (stored["per"], stored["hosts"]) == ("person", PROVIDERS[provider].hosts)
    assert asked.items() <= asked_by(world, link).items()

    service.set_up(world, provider=provider)
    assert service.connect(world, "ann", ann)["status"] == "connected"
    sent = web.received("/token")[0].headers
    assert ("json" in sent["content-type"]) == ("authorization" in sent) == (provider == "notion")


def test_the_doctor_names_an_account_of_the_projects_that_is_not_connected(local_world, service):
    def finding():
        return local_world.ok("GET", "/doctor", only="connections")["checks"][0]

    service.set_up(local_world, per="project")
    assert "itx connections connect SVC" in finding()["detail"]
    service.connect(local_world, "team", ADMIN_TOKEN)
    assert finding()["status"] == "ok"


def test_client_credentials_that_are_refused_show_as_ended_until_they_work(local_world, service):
    world = local_world
    service.set_up(world, per="project", oauth={"authorizeUrl": None, "clientSecret": "wrong"})
    assert "invalid_client" in world.run(service.call())["error"]["message"]
    assert status(world) == "ended"
    assert world.ok("GET", "/doctor", only="connections")["checks"][0]["status"] == "failed"

    service.set_up(world, per="project", oauth={"authorizeUrl": None})
    assert (world.result(service.call()), status(world)) == ("robot", "connected")


def test_the_doctor_asks_for_no_audience_for_each_persons_own(local_world, service):
    service.set_up(local_world)
    assert local_world.ok("GET", "/ungranted")["ungranted"] == []
