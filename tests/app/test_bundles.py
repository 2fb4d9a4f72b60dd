"""What each function is deployed with, and how little of that it loads when it starts."""

import json
import subprocess
import sys

import pytest

from itx.platform.gateway import Request
from scripts.build_function import SOURCE, imports_of_function
from tests.support.lambda_runtime import FUNCTIONS, ROOT
from tests.support.slack_server import BOT, SlackServer

EVERYWHERE = {"aws_lambda_powertools", "botocore", "pydantic", "pydantic_core"}
WITH_THE_KERNEL = EVERYWHERE | {
    *("certifi", "cronsim", "cryptography", "h11", "httpx", "slack_sdk", "yaml"),
    "chardet",
}
MODELS = {"anthropic", "boto3", "httpx2", "openai"}
MCP = {"anyio", "httpx2", "mcp"}
TRACES = {"opentelemetry"}
OAUTH = {"authlib"}
CEL = {"celpy", "lark", "re2"}
MARKUP = {"linkify_it", "markdown_it", "pygments"}
SCHEMAS = {"jsonschema", "referencing"}
SCRIPTS = {"deno", "dulwich", "jmespath"}
PARSERS = {
    *("PIL", "html_to_markdown", "mammoth", "pptx", "pypdfium2", "python_calamine", "vl_convert"),
    "xlsxwriter",
}
LIBRARIES = {
    "agent": WITH_THE_KERNEL | TRACES | MODELS | SCHEMAS,
    "api": WITH_THE_KERNEL | TRACES | CEL | MCP | OAUTH | SCHEMAS | MARKUP | {"deno", "joserfc"},
    "mcp": WITH_THE_KERNEL | TRACES | CEL | MCP | OAUTH | SCHEMAS,
    "parser": PARSERS | {"botocore", "chardet", "pydantic", "pydantic_core"},
    "runner": WITH_THE_KERNEL | TRACES | CEL | MODELS | MCP | OAUTH | SCHEMAS | SCRIPTS,
    "tick": EVERYWHERE,
    "webhooks": WITH_THE_KERNEL,
}
OWN_MODULES = {
    "itx/app/procedures.py": ["api", "mcp", "runner"],
    "itx/client/__init__.py": [],
    "itx/console/pages.py": ["api"],
    # The build keeps botocore's models of every service wherever this module goes.
    "itx/features/aws/operations.py": ["api", "mcp", "runner"],
    "itx/sandbox/pool.py": ["api", "runner"],
}
LOADED_ON_FIRST_USE = (
    PARSERS
    | CEL
    | {
        *("anthropic", "cryptography", "dulwich", "httpx", "httpx2", "jsonschema", "markdown_it"),
        *("mcp", "openai", "pygments", "slack_sdk", "itx.features.aws.operations"),
        *("authlib", "chardet", "joserfc", "linkify_it", "opentelemetry"),
    }
)


@pytest.fixture(scope="module")
def bundles():
    return {function: imports_of_function(function) for function in FUNCTIONS}


def test_each_bundle_holds_these_libraries(bundles):
    assert {function: bundle.libraries for function, bundle in bundles.items()} == LIBRARIES


@pytest.mark.parametrize("path", OWN_MODULES)
def test_a_module_is_only_in_the_bundles_that_use_it(bundles, path):
    assert (SOURCE / path).exists()
    assert [name for name in bundles if SOURCE / path in bundles[name].files] == OWN_MODULES[path]


def modules_after(program):
    command = [sys.executable, "-c", f"{program}\nimport sys; print(*sys.modules)"]
    return set(subprocess.check_output(command, cwd=ROOT, text=True).split())


def test_no_function_loads_a_heavy_library_as_it_starts():
    hosts = {f"itx.app.{function}" for function in FUNCTIONS}
    loaded = modules_after(f"import itx.app.lambdas, itx.app.tracing, {', '.join(hosts)}")
    assert loaded & (LOADED_ON_FIRST_USE | hosts) == hosts


def test_listing_the_capabilities_and_the_procedures_loads_no_heavy_library(tmp_path):
    loaded = modules_after(f"""
from pathlib import Path
from itx.app.runner import HEAVY_PARTS
from itx.app.wiring import wire
from itx.platform.local.backend import open_local_backend
with open_local_backend(Path({str(tmp_path)!r}), {{}}) as backend:
    kernel = wire(backend, HEAVY_PARTS)
    kernel.registry.catalogue, list(kernel.procedures)
""")
    assert {"itx.app.capabilities", "itx.app.procedures"} <= loaded
    assert not loaded & LOADED_ON_FIRST_USE


def test_acknowledging_a_mention_loads_only_what_stores_it(tmp_path):
    with SlackServer() as slack:
        event = {**slack.write(f"<@{BOT}> hello"), "type": "app_mention"}
        body = json.dumps(slack.envelope(event)).encode()
        request = Request("POST", "/slack/events", "", slack.signed(body), body)
    loaded = modules_after(f"""
from pathlib import Path
import itx.app.lambdas
from itx.app.webhooks import build
from itx.platform.local.backend import open_local_backend
with open_local_backend(Path({str(tmp_path)!r}), {slack.env!r}) as backend:
    assert build(backend)({request.to_event("id")!r}, None)["statusCode"] == 200
    assert backend.turns.receive(0, 1)
""")
    unneeded = {
        "aws_lambda_powertools",
        "itx.access.hosts",
        "itx.agents.channel",
        "itx.agents.replies",
        "itx.app.kernel",
        "itx.platform.aws.function",
    }
    unneeded |= {"itx.approvals", "itx.contexts.registry", "itx.executions.executions"}
    assert not loaded & (LOADED_ON_FIRST_USE | unneeded)
