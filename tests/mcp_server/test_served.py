"""MCP on a real `itx serve`: the official Python client, and the commands."""

import json
import re
import shlex
import subprocess
import sys
import tomllib

import anyio
import httpx
import pytest
from mcp import Client
from mcp.client.oauth import BearerAuth

from tests.support.mcp_server import McpServer, text
from tests.support.oauth_server import OAuthServer
from tests.support.served import Served
from tests.support.world import ADMIN_TOKEN


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with Served(tmp_path_factory.mktemp("served"), ITX_EGRESS_ALLOW="127.0.0.1") as served:
        yield served


def run(served, code):
    return served.api.post("/executions", params={"wait": 25}, json={"code": code}).json()


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_python_client_makes_many_calls_at_once_to_one_process(served, mode):
    squares = {}

    async def square(client, n):
        answer = await client.call_tool("run_script", {"code": f"{n} * {n}"})
        squares[n] = answer.structured_content["result"]

    async def use():
        url = f"{served.url}/mcp"
        async with Client(url, auth=BearerAuth(ADMIN_TOKEN), mode=mode) as client:
            assert len((await client.list_tools()).tools) == 9
            async with anyio.create_task_group() as calls:
                for n in range(6):
                    calls.start_soon(square, client, n)
            for _ in range(20):
                assert not (await client.call_tool("list_agents")).is_error
            return await client.call_tool("read_thread", {"agent": "nobody"})

    assert anyio.run(use).structured_content["error"]["code"] == "NOT_FOUND"
    assert squares == {n: n * n for n in range(6)}


def test_a_script_calls_itx_itself_as_an_mcp_server(served):
    secret = {"value": ADMIN_TOKEN, "hosts": ["127.0.0.1"]}
    served.api.put("/secrets/ITX", json=secret).raise_for_status()
    server = {"url": f"{served.url}/mcp", "headers": {"Authorization": 'Bearer getSecret("ITX")'}}
    served.api.put("/caps/self", json={"mcp": server}).raise_for_status()
    assert run(served, "(await ctx.self.run_script({code: '6 * 7'})).result")["result"] == 42


def test_config_prints_one_narrow_token_in_each_clients_format(served):
    printed = served.itx("mcp", "config").stdout
    claude, cursor, codex = re.split(r"(?m)^# .*\n", printed)[1:]
    entry = json.loads(cursor)["mcpServers"]["itx"]
    url, headers = entry["url"], entry["headers"]
    assert url == f"{served.url}/mcp" and ADMIN_TOKEN not in printed
    assert shlex.split(claude)[-3:] == [
        url,
        "--header",
        f"Authorization: {headers['Authorization']}",
    ]
    assert tomllib.loads(codex)["mcp_servers"]["itx"] == {"url": url, "http_headers": headers}
    assert served.api.get("/agents", headers=headers).status_code == 200
    assert served.api.get("/approvals", headers=headers).status_code == 403


def test_connect_signs_in_through_a_printed_link(served, web):
    server = McpServer(web)
    server.tool("hello", text("hi"))
    issuer = OAuthServer(web, server)
    command = [sys.executable, "-m", "itx", "connect", "mcp", "hosted", server.url, "--no-browser"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, cwd=served.folder, env=served.env, **pipes) as cli:
        link = cli.stdout.readline().split()[-1]
        httpx.get(link, follow_redirects=True, trust_env=False)
        printed = cli.stdout.read()
    assert cli.returncode == 0 and "Connected hosted.\nTools: 1." in printed
    assert not [token for token in issuer.issued if token in printed + served.output]
    assert run(served, "ctx.hosted.hello()")["result"] == "hi"
