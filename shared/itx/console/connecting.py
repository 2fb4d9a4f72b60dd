"""The pages that a connection's link leads through. They need no token, and connect nothing."""

import re
from dataclasses import dataclass
from html import escape
from urllib.parse import unquote

from itx.connections.code_flow import CodeFlow
from itx.connections.invitations import PATH_PREFIX
from itx.connections.records import Slot
from itx.console.assets import SECURITY_HEADERS, assets
from itx.platform.errors import ItxError
from itx.platform.gateway import HTTP_STATUS, Request, Response

_PATH = re.compile(
    rf"{PATH_PREFIX}([a-z0-9._-]{{1,100}})/([\w.:$-]{{1,128}})/(start|callback|client\.json)",
    re.ASCII,
)
_HEADERS = {**SECURITY_HEADERS, "cache-control": "no-store"}
_STYLE_SHEETS = ("/theme.css", "/controls.css", "/pages.css")


@dataclass(frozen=True)
class ConnectingPages:
    flow: CodeFlow

    def answer(self, request: Request) -> Response | None:
        found = _PATH.fullmatch(unquote(request.path)) if request.method == "GET" else None
        if found is None:
            return None
        project, key, page = found.groups()
        try:
            if page == "start":
                location = self.flow.start(project, key, request.query.get("for", ""))
                return Response(302, b"", {**_HEADERS, "location": location})
            if page == "callback":
                return _code_page(*self.flow.come_back(project, key, request.query))
        except ItxError as error:
            text = f"<p>{escape(error.message)}</p>"
            return _page("Nothing was connected", text, HTTP_STATUS.get(error.code, 500))
        return Response.json(self.flow.client_document(project, key))


def _code_page(slot: Slot, code: str) -> Response:
    whose = f"{slot.person.name}'s own" if slot.person else f"the project {slot.project}'s"
    return _page(
        "One more step",
        f"<p>To connect this account to <strong>{escape(slot.key)}</strong> as "
        f"<strong>{escape(whose)}</strong>, enter this code where you got the link.</p>"
        f'<p><code id="code" class="confirmation">{code}</code></p>'
        '<p class="muted">Give it to nobody. If someone sent you this link, close this page: '
        "with the code, they could act as you.</p>",
    )


def _page(title: str, content: str, status: int = 200) -> Response:
    sheets = (path for name in _STYLE_SHEETS for path in assets() if path.endswith(name))
    html = (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{title} · itx</title>"
        + "".join(f'<link rel="stylesheet" href="{path}">' for path in sheets)
        + f'<main class="connecting card stack"><h1>{title}</h1>{content}</main></html>'
    )
    return Response(status, html.encode(), {**_HEADERS, "content-type": "text/html; charset=utf-8"})
