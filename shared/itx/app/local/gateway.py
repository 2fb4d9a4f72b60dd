"""Gives HTTP requests to handlers as API Gateway would."""

import threading

from itx.agents.file_uploads import PATH_PREFIX, FileUploads
from itx.app import api, mcp, webhooks
from itx.app.local.invocation import LocalInvocation
from itx.platform.backend import Backend
from itx.platform.errors import ItxError
from itx.platform.gateway import MAX_PAYLOAD_BYTES, Handler, Request, Response, fits
from itx.platform.settings import readable_size

_HOSTS = {"api": api.build, "mcp": mcp.build, "webhooks": webhooks.build}
_LIMIT = f"Lambda's limit of {readable_size(MAX_PAYLOAD_BYTES)}"


def function_for(path: str) -> str:
    """The function that the routes in template.yaml give a path to."""
    if path.startswith(("/slack/", "/webhooks/")):
        return "webhooks"
    return "mcp" if path.rstrip("/") == "/mcp" else "api"


def is_upload(request: Request) -> bool:
    return request.method == "PUT" and request.path.startswith(PATH_PREFIX)


class Gateway:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self.uploads = FileUploads(backend)
        self._handlers: dict[str, Handler] = {}
        self._locks = {function: threading.Lock() for function in _HOSTS}

    def handler(self, function: str) -> Handler:
        """A function is built on its first request, as on Lambda."""
        if function not in self._handlers:
            with self._locks[function]:
                if function not in self._handlers:
                    self._handlers[function] = _HOSTS[function](self._backend)
        return self._handlers[function]

    def answer(self, request: Request) -> Response:
        if is_upload(request):
            return self._store_upload(request)
        invocation = LocalInvocation()
        event = request.to_event(invocation.aws_request_id)
        # A body over itx's own limit is the handler's to refuse. Whoever has raised that limit past
        # Lambda's does not mean to run there.
        own_limit = self._backend.limits.max_body_bytes
        if len(request.body) <= own_limit <= MAX_PAYLOAD_BYTES and not fits(event):
            why = f"The request is over {_LIMIT}, once its body is escaped or in base64."
            return Response.error(ItxError("TOO_LARGE", why, {"limit": MAX_PAYLOAD_BYTES}))
        result = self.handler(function_for(request.path))(event, invocation)
        # On one machine a large file has no bucket to come from.
        is_file = "content-disposition" in (result.get("headers") or {})
        if not (is_file or fits(result)):
            return Response.error(ItxError("INTERNAL", f"The response is over {_LIMIT}."))
        return Response.of(result)

    def _store_upload(self, request: Request) -> Response:
        """This is the bucket's part, so no function's limit applies."""
        try:
            self.uploads.fill(self.uploads.awaited_at(request.path), request.body)
        except ItxError as error:
            return Response.error(error)
        return Response.json({"ok": True})
