from tests.support.applying import applied, run_apply, write
from tests.support.in_process import run_cli
from tests.support.oauth_service import CLIENT


def test_a_connection_is_set_up_connected_and_disconnected(local_world, service, web):
    world, ann = local_world, local_world.person("ann")
    urls = ["--token-url", web.url("/token"), "--authorize-url", web.url("/auth")]
    options = ["--client-id", CLIENT["clientId"], "--host", web.host, *urls]
    secret = CLIENT["clientSecret"].encode()
    done = run_cli(world, "connections", "set", "SVC", *options, stdin=secret)
    assert "/connections/default/SVC/callback" in done.err

    def as_ann(*words):
        return run_cli(world, "connections", *words, ITX_TOKEN=ann).out

    code = service.follow(world, as_ann("connect", "SVC").strip(), "ann")
    assert "Connected SVC" in as_ann("connect", "SVC", "--code", code)
    assert "ann" in run_cli(world, "connections", "accounts", "SVC").out
    as_ann("disconnect", "SVC")
    assert "not-connected" in as_ann("list")


def test_applying_again_changes_nothing_and_disconnects_nobody(local_world, service, web, tmp_path):
    world = local_world
    write(
        tmp_path,
        f"""
name: team
connections:
  - key: SVC
    provider: microsoft
    agents: [slack.]
    oauth: {{clientId: the-client, clientSecretName: SVC_CLIENT, tokenUrl: "{web.url("/token")}"}}
mcpServers:
  - name: graph
    url: https://graph.microsoft.com/mcp
    headers: {{Authorization: 'Bearer getSecret("SVC")'}}
""",
    )
    refused = run_apply(world, tmp_path).err
    assert "no secret SVC_CLIENT" in refused and "no secret SVC." not in refused
    secret = {"value": CLIENT["clientSecret"], "hosts": ["elsewhere.example.com"]}
    world.ok("PUT", "/secrets/SVC_CLIENT", secret)
    assert "may not be sent" in run_apply(world, tmp_path).err

    world.ok("PUT", "/secrets/SVC_CLIENT", secret | {"hosts": [web.host]})
    applied(world, tmp_path)
    service.connect(world, "ann", world.person("ann"))
    before = world.ok("GET", "/connections")
    world.clock.advance(5)
    applied(world, tmp_path)

    assert world.ok("GET", "/connections") == before
    assert len(world.ok("GET", "/connections/SVC/accounts")["accounts"]) == 1
