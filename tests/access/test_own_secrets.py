"""A person's own value of a secret."""

import pytest

from itx.access.secrets import Requester, SecretInput
from itx.access.urls import parse_url
from itx.platform.actors import PersonRef
from tests.support.refusals import refused
from tests.support.web_server import Reply


@pytest.fixture
def tokens(world, web):
    web.route("/*", lambda request: Reply(body=request.headers["authorization"]))
    return {id: world.person(id) for id in ("author", "reviewer")}


def store(world, web, value, person=None, **options):
    body = {"value": value, "hosts": [web.host], "person": person}
    return world.http("PUT", "/secrets/KEY", body, **options)


def read_as(world, web, **options):
    code = f"""const headers = {{ authorization: 'getSecret("KEY")' }};
        return (await fetch("{web.url()}", {{ headers }})).text()"""
    started = world.ok("POST", "/executions", {"code": code}, **options)
    world.settle()
    return world.execution(started["executionId"])


def test_each_person_sends_their_own_value_and_never_sees_it(world, web):
    web.route("/*", lambda request: Reply(body=request.headers["authorization"]))
    tokens = {id: world.person(id, "admin") for id in ("author", "reviewer", "other")}
    store(world, web, "value-of-the-project")
    for id in ("author", "reviewer"):
        assert store(world, web, f"value-of-{id}", id).json["per"] == "person"

    results = [read_as(world, web, token=token)["result"] for token in tokens.values()]

    sent = [request.headers["authorization"] for request in web.requests]
    assert sent == ["value-of-author", "value-of-reviewer", "value-of-the-project"]
    assert results == ["[secret:KEY]"] * 3
    assert not any("value-of" in text for text in world.stored_texts())


def test_an_own_value_takes_a_capability_to_no_host_that_the_projects_would_not(net):
    author = PersonRef(id="author", name="Author", account="acc_1")
    net.secret("KEY", "value-of-the-project", capabilities=["ops"])
    net.secrets.put("default", "KEY", SecretInput(value="own", hosts=["other.test"]), author)
    inside = Requester("default", capability="ops", person=author)

    with refused("FORBIDDEN"):
        net.secrets.check(inside, "KEY", parse_url("https://other.test/"))


def test_an_own_value_that_the_guard_never_saw_is_not_sent_where_others_have_spoken(net):
    author = PersonRef(id="author", name="Author", account="acc_1")
    net.secrets.put("default", "KEY", SecretInput(value="own", hosts=["api.test"]), author)
    requester = Requester("default", person=author, only_lent=True)

    with refused("DENIED"):
        net.send("/", requester=requester, headers={"key": 'getSecret("KEY")'})


def test_nobodys_value_is_borrowed(world, web, tokens):
    store(world, web, "value-of-author", "author")

    assert "acts for no person" in read_as(world, web)["error"]["message"]
    error = read_as(world, web, token=world.person("other", "admin"))["error"]
    assert "other, whom this acts for, has no value" in error["message"]
    assert web.requests == []


def test_a_member_manages_their_own_secrets_and_no_others(world, web, tokens):
    own = {"token": tokens["author"]}
    store(world, web, "value-of-reviewer", "reviewer")
    world.ok("PUT", "/secrets/SHARED", {"value": "the-value", "hosts": [web.host]})

    assert store(world, web, "value-of-author", "author", **own).status == 200
    for other in ({}, {"person": "reviewer"}, {"person": "nobody"}):
        assert store(world, web, "x", **other, **own).status == 403
        assert world.http("DELETE", "/secrets/KEY", **other, **own).status == 403
        assert world.http("PATCH", "/secrets/KEY/binding", other, **own).status == 403
    assert world.http("GET", "/secrets", person="reviewer", **own).status == 403
    assert [each["key"] for each in world.ok("GET", "/secrets", **own)["secrets"]] == ["KEY"]
    assert [each["key"] for each in world.ok("GET", "/secrets")["secrets"]] == ["SHARED"]

    world.ok("DELETE", "/secrets/KEY", person="author", **own)
    assert world.ok("GET", "/secrets", **own)["secrets"] == []
    assert len(world.ok("GET", "/secrets", person="reviewer")["secrets"]) == 1


def test_a_persons_secrets_go_with_them(world, web, tokens):
    store(world, web, "value-of-author", "author")
    author = world.kernel.people.require("default", "author").ref
    world.ok("DELETE", "/people/author")
    assert world.kernel.secrets.list("default", author) == []
