"""The `api` function."""

from dataclasses import replace
from typing import TYPE_CHECKING

from itx.access.own_requests import OwnRequests
from itx.api.cors import Cors
from itx.app.api_parts import API_PARTS
from itx.app.http_api import http_api
from itx.app.sign_in import sign_in_pages
from itx.app.wiring import wire
from itx.console.assets import reaching_bucket
from itx.console.connecting import ConnectingPages
from itx.console.pages import ConsolePages
from itx.features.source.ingress import ExposedPages, ExposedSettings
from itx.platform.backend import Backend
from itx.platform.gateway import Handler, http_handler
from itx.platform.jsontext import Json
from itx.platform.settings import Limits

if TYPE_CHECKING:
    from itx.sandbox.pool import SandboxPool


def build(backend: Backend) -> Handler:
    kernel = wire(backend, replace(API_PARTS, sandboxes=_sandboxes))
    exposed = ExposedPages(
        backend,
        ExposedSettings.from_env(backend.env),
        kernel.registry,
        kernel.definitions,
        kernel.links,
        kernel.tokens,
        kernel.callers,
        kernel.procedures,
        kernel.agents,
        kernel.executions,
        OwnRequests(backend),
    )
    console = ConsolePages(
        kernel.procedures,
        kernel.tokens,
        kernel.callers,
        backend.limits,
        lambda: kernel.models.default_name,
        _render,
    )
    connecting = ConnectingPages(kernel.code_flow)
    pages = [console.answer, connecting.answer, exposed.answer, *sign_in_pages(kernel)]
    answer = reaching_bucket(backend.blobs, http_api(kernel, pages).answer)
    return Cors.from_env(backend.env).around(http_handler(backend.limits, answer))


def _sandboxes(limits: Limits) -> "SandboxPool":
    """Code is seldom saved, so no process is kept waiting to check it."""
    from itx.sandbox.pool import SandboxPool

    return SandboxPool(limits, ahead=0)


def _render(text: str, language: str) -> Json:
    """Only the console needs the Markdown parser and the highlighter, so they load late."""
    from itx.console.markup import render

    return render(text, language)
