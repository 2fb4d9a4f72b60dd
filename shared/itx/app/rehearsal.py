"""The installation on which a set-up is rehearsed. Nothing that it holds can reach outside.

Its data is temporary and its secrets are random. It has no settings of Slack, Gmail or AWS, no
client for AWS or MCP, and an egress that cannot connect. Only its models are real.
"""

import secrets
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import httpx

from itx.access.egress import Egress, EgressRequest, EgressResponse
from itx.access.secrets import Requester
from itx.access.urls import parse_url
from itx.app import agent, runner
from itx.app.http_api import http_api
from itx.app.kernel import Kernel
from itx.app.model_sdks import model_provider
from itx.app.reply_schemas import reply_schema
from itx.app.setup_format import FORMAT
from itx.app.wiring import wire
from itx.client.json_client import JsonClient
from itx.features.mcp_client.remote import Remote
from itx.features.mcp_client.tools import Tool
from itx.models.catalog import Models
from itx.platform.clock import SystemClock
from itx.platform.errors import ItxError
from itx.platform.jsontext import dump_json
from itx.platform.local.backend import open_local_backend
from itx.platform.settings import Limits
from itx.rehearsal.commands import Rehearsals
from itx.rehearsal.in_process import answer_in_process
from itx.rehearsal.stage import PROJECT, Servers, Stage, StageClock
from itx.sandbox.pool import SandboxPool


@contextmanager
def rehearsals(env: Mapping[str, str]) -> Iterator[Rehearsals]:
    limits = {name: text for name, text in env.items() if name.startswith("ITX_MAX_")}
    with closing(SandboxPool(Limits.from_env(limits))) as sandboxes:
        yield Rehearsals(
            env,
            FORMAT,
            reply_schema,
            lambda settings: Models(settings, SystemClock(), model_provider),
            lambda models: partial(_open_stage, limits, sandboxes, models),
        )


@contextmanager
def _open_stage(
    limits: Mapping[str, str],
    sandboxes: SandboxPool,
    models: Models,
    folder: Path,
    clock: StageClock,
    servers: Servers,
) -> Iterator[Stage]:
    token = secrets.token_urlsafe(32)
    with open_local_backend(folder, {**limits, "ITX_ADMIN_TOKEN": token}, clock) as backend:
        parts = replace(
            runner.HEAVY_PARTS, aws_planner=_refuse, mcp_sessions=lambda: _SavedTools(servers)
        )
        kernel = wire(backend, parts)
        kernel.sandboxes, kernel.models = sandboxes, models
        kernel.egress = _ClosedEgress(kernel, servers)
        transport = httpx.MockTransport(partial(answer_in_process, http_api(kernel).answer))
        url = kernel.address.public_url
        with JsonClient(url, token, PROJECT, retries=0, transport=transport, env={}) as client:
            yield Stage(
                backend,
                client,
                kernel.registry,
                kernel.executions,
                kernel.agents,
                kernel.arrivals,
                kernel.people,
                sandboxes,
                agent.workers(kernel)["agent"],
                servers,
            )


def _refuse(*_: object) -> NoReturn:
    raise ItxError("OFFLINE", "A rehearsal reaches nothing outside.")


class _ClosedEgress(Egress):
    """It can neither look up a name nor connect. It has the saved OpenAPI documents."""

    def __init__(self, kernel: Kernel, servers: Servers) -> None:
        super().__init__(kernel.backend, kernel.secrets, resolver=_refuse, connector=_refuse)
        self._documents = {str(parse_url(url)): each for url, each in servers.documents.items()}

    def check_address(self, url: str) -> None:
        """A stub may answer for any address."""

    def send(self, requester: Requester, request: EgressRequest, **_: Any) -> EgressResponse:
        document = self._documents.get(request.url) or _refuse()
        text = document if isinstance(document, str) else dump_json(document)
        return EgressResponse(200, "OK", request.url, False, [], text.encode())


@dataclass(frozen=True)
class _SavedTools:
    servers: Servers

    send = open_session = close_session = staticmethod(_refuse)

    def list_tools(self, remote: Remote) -> list[Tool]:
        if remote.name not in self.servers.tools:
            raise ItxError("OFFLINE", f"The tools of {remote.name} have not been recorded.")
        return [Tool.parse(each) for each in self.servers.tools[remote.name]]
