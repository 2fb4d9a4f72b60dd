"""Joining the Python client to an API in the same process, with no socket between them."""

from collections.abc import Callable

import httpx

from itx.platform.errors import ItxError
from itx.platform.gateway import Request, Response


def answer_in_process(api: Callable[[Request], Response], request: httpx.Request) -> httpx.Response:
    path, _, query = request.url.raw_path.decode().partition("?")
    try:
        response = api(Request(request.method, path, query, dict(request.headers), request.content))
    except ItxError as error:
        response = Response.error(error)
    return httpx.Response(response.status, content=response.body, headers=response.headers)
