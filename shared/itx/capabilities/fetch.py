"""`fetch`: the host's half. The guest turns the Web API into this call, and its result back."""

import base64
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from pydantic import Base64Bytes

from itx.access.egress import Egress, EgressRequest, EgressResponse
from itx.access.fields import FieldPlan, plan_fields, slots_in_body, slots_in_url
from itx.access.urls import parse_url
from itx.capabilities.builtin import Builtin
from itx.contexts.calls import Call, Effect, HttpTarget, Plan
from itx.contexts.methods import method
from itx.contexts.reach import SECRET, Credential, Outward, secrets_in
from itx.platform.decoding import text_or_base64
from itx.platform.jsontext import Json, dump_json
from itx.platform.records import Input
from itx.platform.settings import MB

_READS = ("GET", "HEAD", "OPTIONS")
_MAX_SEARCHED_BYTES = 5 * MB
"""Links are looked for in this much of a response."""
_STOCK_HEADERS = {
    "accept": (
        "*/*",
        "application/json",
        "text/html",
        "text/plain",
        "text/markdown",
        "text/html,application/xhtml+xml",
        "application/xml",
        "application/vnd.github+json",
    ),
    "accept-language": ("en", "en-US"),
    "content-type": ("application/json",),
    "user-agent": ("Mozilla/5.0", "itx"),
}
"""Models add these by habit, and they have no room for data."""


class Init(Input):
    method: str = "GET"
    headers: dict[str, str] = {}
    body: str | None = None
    body_base64: Base64Bytes | None = None
    redirect: Literal["follow", "manual", "error"] = "follow"


@dataclass(eq=False)
class Fetch(Builtin):
    name = "fetch"
    sends_secrets = True
    sends_requests = True

    egress: Egress

    @method(
        None,
        path="",
        signature="(input: string | URL | Request, init?: RequestInit): Promise<Response>",
    )
    def fetch(self, call: Call, url: str, init: Init) -> Plan:
        """Make an HTTP request, as the Web API does. It is also the global `fetch`."""
        verb = init.method.upper()
        body = init.body_base64 if init.body is None else init.body.encode()
        request = EgressRequest(verb, url, init.headers, body, init.redirect)
        return self.planned(call, request, _for_the_guest, body_is_text=init.body is not None)

    def planned(
        self,
        call: Call,
        request: EgressRequest,
        result: Callable[[EgressResponse], Json],
        body_is_text: bool = False,
    ) -> Plan:
        """The plan of a request, for any call that is to be judged as a `fetch` of it."""
        self.egress.check_address(request.url)
        fields = FieldPlan()
        if call.fills_secret_fields:
            in_body = slots_in_body(request.headers, request.body or b"", is_text=body_is_text)
            in_url = slots_in_url(parse_url(request.url).target)
            look_up = partial(self.egress.secret_to_plan, call.requester, call.turn.askers)
            fields = plan_fields(in_url, in_body, look_up)
        return Plan(
            Effect.READ if request.method in _READS else Effect.UNSAFE,
            lambda: result(self._send(call, replace(request, fields=fields))),
            target=HttpTarget(request.method, request.url),
            reach=_reach(request, fields),
            is_one_request=True,
        )

    def _send(self, call: Call, request: EgressRequest) -> EgressResponse:
        response = self.egress.send(
            call.requester, request, on_redirect=call.check_redirect, cancelled=call.abandoned
        )
        searched = response.body[:_MAX_SEARCHED_BYTES].decode(errors="replace")
        call.saw_page(response.url, response.headers, searched)
        return response


def _for_the_guest(response: EgressResponse) -> Json:
    return {
        "status": response.status,
        "statusText": response.reason,
        "url": response.url,
        "redirected": response.redirected,
        "headers": [list(pair) for pair in response.headers],
        **_body(response.body),
    }


def _reach(request: EgressRequest, fields: FieldPlan) -> Outward:
    chosen = {
        name.lower(): value
        for name, value in request.headers.items()
        if value not in _STOCK_HEADERS.get(name.lower(), ())
    }
    # Egress drops these at another origin, and sends a secret only to the secret's own hosts.
    forwarded = (v for name, v in chosen.items() if name not in ("authorization", "cookie"))
    reach = Outward.request(request.method, request.url, request.headers)
    keys = fields.keys | {each.name for each in reach.credentials}
    return replace(
        reach,
        credentials=tuple(Credential(kind=SECRET, name=key) for key in sorted(keys)),
        writes=reach.writes or bool(request.body),
        plain=request.method == "GET" and not (chosen or request.body or fields.keys),
        forwards_headers=any(not secrets_in([value]) for value in forwarded),
    )


def _body(body: bytes) -> dict[str, str]:
    """A body that is text is kept as text, so that people can read the journal."""
    text, is_base64 = text_or_base64(body)
    if is_base64 or len(dump_json(text)) > len(body) * 4 // 3 + 100:
        return {"bodyBase64": base64.b64encode(body).decode()}
    return {"body": text}
