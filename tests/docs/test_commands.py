"""The manual's shell and Python snippets, against a real server."""

import json
import os
import re
import shlex
import subprocess
import sys
from itertools import takewhile
from pathlib import Path

import pytest

from itx.app import cli
from tests.support.manual import PAGES, snippets
from tests.support.model_server import ModelServer
from tests.support.served import Served
from tests.support.world import ADMIN_TOKEN


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with ModelServer() as model, Served(tmp_path_factory.mktemp("manual"), **model.env) as server:
        model.respond = lambda _: "It is 338350."
        yield server


def run(served, *command):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = {**served.env, "PATH": path, "ITX_URL": served.url, "ITX_TOKEN": ADMIN_TOKEN}
    done = subprocess.run(
        command,
        cwd=served.folder,
        env=env,
        capture_output=True,
        text=True,
        stdin=subprocess.DEVNULL,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def shell(served, code):
    return run(served, "bash", "-eo", "pipefail", "-c", code)


@pytest.mark.parametrize(
    "page", [name for name in PAGES if any('"$ITX_URL/v1' in each for each in snippets(name, "sh"))]
)
def test_requests_with_curl_are_accepted(served, page):
    served.api.put("/secrets/GIT_TOKEN", json={"value": "value", "hosts": ["git.example.com"]})
    pending = "$(api GET /approvals | grep -o 'apr_[0-9a-f_]*' | head -1)"
    for code in (each for each in snippets(page, "sh") if '"$ITX_URL/v1' in each):
        output = shell(served, code.replace("APPROVAL_ID", pending))

        assert output.startswith("{")
        assert '{"error":{"code"' not in output
    served.api.delete("/repository")


def test_the_address_and_the_token_come_from_the_consoles_link(served):
    (code,) = (each for each in snippets("api.md", "sh") if "itx console" in each)
    said = shell(served, f"unset ITX_URL ITX_TOKEN\n{code}\necho $ITX_URL $ITX_TOKEN")

    assert said.split() == [served.url, ADMIN_TOKEN]


def test_the_readmes_script_runs(served):
    (line,) = (
        each
        for code in snippets("README.md", "sh")
        for each in code.splitlines()
        if each.startswith("itx run")
    )

    assert json.loads(shell(served, line)) > 10


def test_a_thread_is_exported_and_imported(served):
    served.api.post("/agents/helper/messages", json={"text": "Hello"})
    served.api.post(f"{served.url}/v1/projects", json={"id": "staging"})
    shell(served, snippets("history.md", "sh")[0])

    assert served.api.get(f"{served.url}/v1/projects/staging/agents/helper").status_code == 200


@pytest.mark.parametrize(
    ("page", "prints"),
    [
        ("python-client.md", "True 42\nIt is 338350."),
        ("writing-a-capability.md", "lobby is heading for 21.5"),
    ],
)
def test_python_runs(served, page, prints):
    assert prints in run(served, sys.executable, "-c", snippets(page, "python")[0])


def test_every_itx_command_in_the_manual_has_the_options_that_it_is_given():
    root = cli.build()
    lines = (line for page in PAGES for code in snippets(page, "sh") for line in code.splitlines())
    commands = [
        found for line in lines for found in re.findall(r"(?:^|\| )itx (.*?)(?= > | \| |$)", line)
    ]
    assert len(commands) > 20
    for line in commands:
        command, words = root, shlex.split(line, comments=True)
        while words and words[0] in getattr(command, "commands", {}):
            command = command.commands[words.pop(0)]
        assert command is not root, line
        options = {name for parameter in command.params for name in parameter.opts}
        own = takewhile(lambda word: word != "--", words)  # The rest is another program's.
        assert {word for word in own if re.match(r"--?\w", word)} <= options, line
