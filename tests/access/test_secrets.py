import base64

import pytest

from itx.access.secrets import Requester, SecretInput, Secrets
from itx.access.vault import Vault
from tests.support.refusals import refused
from tests.support.web_server import Reply

VALUE = "sk-live/4f+9a=Zq"
BEARER = {"Authorization": 'Bearer getSecret("KEY")'}


def secrets_of(backend):
    return Secrets(backend, Vault(backend))


def test_a_secret_is_listed_and_deleted_but_never_shown(backend):
    secrets = secrets_of(backend)
    given = SecretInput(value=VALUE, hosts=["API.test", "https://api.test/"])
    info = secrets.put("acme", "KEY", given)
    assert info.hosts == ["api.test"]
    assert (secrets.list("acme"), secrets.list("default")) == ([info], [])
    (row,) = backend.table.query("secrets#acme")
    assert VALUE not in row.data + repr(info) + repr(given)
    secrets.delete("acme", "KEY")
    with refused("NOT_FOUND"):
        secrets.delete("acme", "KEY")


@pytest.mark.parametrize(
    ("code", "key", "wrong"),
    [
        ("BAD_REQUEST", "has space", {}),
        ("BAD_REQUEST", "KEY", {"value": " \n"}),
        ("BAD_REQUEST", "KEY", {"value": f"{VALUE}\nsecond line"}),
        ("BAD_REQUEST", "KEY", {"value": [VALUE]}),
        ("TOO_LARGE", "KEY", {"value": VALUE * 2000}),
        ("BAD_REQUEST", "KEY", {"hosts": []}),
        ("BAD_REQUEST", "KEY", {"hosts": ["*"]}),
        ("BAD_REQUEST", "KEY", {"agents": []}),
        ("BAD_REQUEST", "KEY", {"agents": [""]}),
        ("BAD_REQUEST", "KEY", {"agents": ["slack.*"]}),
        ("BAD_REQUEST", "KEY", {"capabilities": ["ops.restart"]}),
        ("BAD_REQUEST", "KEY", {"agent": ["ops"]}),
    ],
)
def test_a_bad_secret_is_refused_without_its_value(local_backend, code, key, wrong):
    secrets = secrets_of(local_backend)
    with refused(code) as caught:
        secrets.put("acme", key, SecretInput.parse({"value": VALUE, "hosts": ["a.test"]} | wrong))
    assert VALUE not in f"{caught.value.message}{caught.value.details}"
    assert secrets.list("acme") == []


def test_each_way_of_writing_a_placeholder_is_replaced(net, web):
    net.secret("KEY", f"\ufeff{VALUE}\r\n")
    written = [
        'getSecret("KEY")',
        "getSecret( 'KEY' )",
        "getSecret(`KEY`)",
        'getSecret({ key: "KEY" })',
        'getSecret({"key":"KEY",})',
    ]
    net.send("/", headers={"X-Keys": " ".join(written)})
    assert web.requests[0].headers["x-keys"] == " ".join([VALUE] * 5)


def test_a_placeholder_inside_basic_is_replaced_and_its_echo_masked(net, web):
    net.secret("KEY", "pä55")
    web.route("/", lambda request: Reply(body=request.headers["authorization"]))
    basic = "Basic " + base64.b64encode(b'ada:getSecret("KEY")').decode()
    assert net.send("/", headers={"Authorization": basic}).body == b"Basic [secret:KEY]"
    assert base64.b64decode(web.requests[0].headers["authorization"][6:]).decode() == "ada:pä55"


def test_with_no_plan_of_fields_a_url_is_refused_and_bodies_and_values_are_not_searched(net, web):
    net.secret("KEY", VALUE)
    net.secret("OUTER", 'getSecret("KEY")')
    text = 'getSecret("KEY")'
    with refused("BAD_REQUEST", "Put it in a header"):
        net.send(f"/?q={text}")
    net.send("/", "POST", body=text.encode(), headers={"X": 'getSecret("OUTER")'})
    (got,) = web.requests
    assert got.body.decode() == got.headers["x"] == text


def test_a_malformed_placeholder_is_explained(net):
    with refused("BAD_REQUEST", 'getSecret("KEY")'):
        net.send("/", headers={"X": "getSecret(KEY)"})


@pytest.mark.parametrize(
    ("scope", "requester", "code"),
    [
        ({"hosts": ["other.test"]}, Requester("default"), "FORBIDDEN"),
        ({"hosts": ["api.test:1"]}, Requester("default"), "FORBIDDEN"),
        ({"agents": ["ops."]}, Requester("default", "dev.ops.1"), "FORBIDDEN"),
        ({"agents": ["ops."]}, Requester("default"), "FORBIDDEN"),
        ({"capabilities": ["ops"]}, Requester("default", "ops"), "FORBIDDEN"),
        ({"capabilities": ["ops"], "agents": ["a"]}, Requester("default", "b", "ops"), "FORBIDDEN"),
        ({}, Requester("acme"), "NOT_FOUND"),
    ],
)
def test_outside_its_scope_nothing_is_sent(net, scope, requester, code):
    net.secret("KEY", VALUE, **scope)
    with refused(code, "KEY", "operator"):
        net.send("/", headers=BEARER, requester=requester)
    assert net.connections == []


def test_within_its_scope_it_is_sent(net, web):
    net.secret("KEY", VALUE, ["*.test"], agents=["dev", "ops."], capabilities=["ops"])
    net.send("/", headers=BEARER, requester=Requester("default", "ops.1", "ops"))
    assert web.requests[0].headers["authorization"] == f"Bearer {VALUE}"


def test_the_systems_credentials_are_out_of_reach(net):
    Vault(net.backend).put("default", "KEY", VALUE)
    with refused("NOT_FOUND"):
        net.send("/", headers=BEARER)


def test_a_script_cannot_choose_plain_http_for_a_secret(net):
    net.secret("KEY", VALUE, ["public.test"])
    with refused("FORBIDDEN", "unencrypted"):
        net.send("http://public.test/", headers=BEARER)
