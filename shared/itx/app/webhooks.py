"""The `webhooks` function: Slack's deliveries, and other services' webhooks."""

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

from itx.access.people import People
from itx.access.vault import Vault
from itx.app import CHANNEL_KINDS
from itx.features.slack.ingress import PATHS, Ingress
from itx.features.slack.workspaces import Workspaces
from itx.platform.backend import Backend
from itx.platform.errors import ItxError
from itx.platform.gateway import Handler, Request, Response, http_handler
from itx.streams.streams import Streams

if TYPE_CHECKING:
    from itx.approvals.approvals import Approvals


def build(backend: Backend) -> Handler:
    streams = Streams(backend, CHANNEL_KINDS)

    @cache
    def approvals() -> "Approvals":
        from itx.approvals.approvals import Approvals
        from itx.executions.executions import Executions

        return Approvals(backend, streams, Executions(backend, streams))

    workspaces = Workspaces(backend.store, Vault(backend), backend.env, People(backend))
    slack = Ingress(backend, streams, workspaces, approvals)

    @cache
    def generic() -> Callable[[Request], Response]:
        """It needs the whole kernel, whose import Slack's acknowledgement must not wait for."""
        from itx.app.triggers import webhook_ingress
        from itx.app.wiring import wire

        return webhook_ingress(wire(backend)).receive

    def answer(request: Request) -> Response:
        if request.path.startswith("/webhooks/"):
            return generic()(request)
        if request.method == "POST" and request.path.rstrip("/") in PATHS:
            return slack.answer(request)
        raise ItxError("NOT_FOUND", f"Slack's deliveries are POSTed to {' and '.join(PATHS)}.")

    return http_handler(backend.limits, answer)
