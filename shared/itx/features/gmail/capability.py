"""`ctx.gmail`: the Gmail REST API, as the project's account or the person's own."""

import random
import re
from dataclasses import dataclass, replace
from itertools import count
from typing import Literal
from urllib.parse import parse_qsl, quote, unquote, urlencode

from pydantic import Field, field_validator

from itx.access.egress import EgressRequest, EgressResponse
from itx.capabilities.builtin import Builtin
from itx.capabilities.whole_lists import Page, all_pages, joined
from itx.contexts.arguments import Arguments
from itx.contexts.calls import Call, Effect, HttpTarget, Plan, TryLater
from itx.contexts.contexts import granted
from itx.contexts.methods import method
from itx.contexts.reach import Credential, Outward
from itx.features.gmail.account import (
    HOW_TO_CONNECT,
    KEY,
    AccountDetails,
    Accounts,
    Session,
    body_of,
)
from itx.platform.clock import Clock
from itx.platform.errors import ErrorCode, ItxError
from itx.platform.jsontext import Json, dump_json
from itx.platform.settings import Limits
from itx.platform.texts import clip

_SEGMENT = re.compile(r"(?!\.+$)[\w@.+=:-]+")
# Google's `$` parameters can turn a GET into a write, and the others can change the account.
_RESERVED_PARAMETER = re.compile(r"[$_].*|\w*_token|key", re.IGNORECASE | re.DOTALL)
_ACCOUNT = Credential(kind="gmail", name="of the project")
_OWN_ACCOUNT = Credential(kind="gmail", name="of the person")
_REQUEST_SECONDS = 30
_PAGING_SECONDS = 50
_MAX_ATTEMPTS = 6
# Gmail gives these reasons with a 403, which otherwise means a lack of permission.
_RATE_LIMITS = (b"ratelimitexceeded", b"dailylimitexceeded", b"rate_limit_exceeded")

Scalar = str | bool | int | float


class GmailRequest(Arguments):
    shorthand = "path"
    path: str = Field(max_length=4_000)
    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"] = "GET"
    query: dict[str, Scalar | list[Scalar] | None] = {}
    body: Json = None
    pages: int | None = Field(None, ge=1, le=50)

    @field_validator("method", mode="before")
    @classmethod
    def _upper(cls, verb: object) -> object:
        return verb.upper() if isinstance(verb, str) else verb

    @property
    def asks_for_a_page(self) -> bool:
        names = {name for name, _ in parse_qsl(self.target().partition("?")[2])}
        return self.pages is not None or not names.isdisjoint({"maxResults", "pageToken"})

    def target(self, page_token: str | None = None) -> str:
        path, _, written = self.path.partition("?")
        pairs = parse_qsl(written, keep_blank_values=True)
        for name, given in self.query.items():
            if given is None:
                continue
            values = given if isinstance(given, list) else [given]
            pairs += [(name, each if isinstance(each, str) else dump_json(each)) for each in values]
        if reserved := next((n for n, _ in pairs if _RESERVED_PARAMETER.fullmatch(n)), None):
            raise ItxError("BAD_REQUEST", f"The query may not set {reserved[:50]!r}.")
        if page_token:
            pairs = [*(pair for pair in pairs if pair[0] != "pageToken"), ("pageToken", page_token)]
        return _within_api(path) + (f"?{urlencode(pairs)}" if pairs else "")


@dataclass(eq=False)
class Gmail(Builtin):
    name = "gmail"
    sends_requests = True
    placement = "project"

    accounts: Accounts
    clock: Clock
    limits: Limits

    @method(
        None,
        signature='(args: { path: string; method?: "GET" | "POST" | "PUT" | "PATCH" | "DELETE"; '
        "query?: Record<string, unknown>; body?: unknown; pages?: number }): "
        "Promise<{ status: number; headers: Record<string, string>; data: any }>",
    )
    def request(self, call: Call, args: GmailRequest) -> Plan:
        """Search, read, label, draft or send email with the Gmail REST API.

        A list comes whole, unless you give query.maxResults, or `pages` to join that many pages;
        then data.nextPageToken means that there is more. To send, POST { raw } to
        /users/me/messages/send: an RFC 2822 message in base64url.
        """
        session = self._session(call)
        writes, is_own = args.method != "GET", session.connection.per == "person"
        account = _OWN_ACCOUNT if is_own else _ACCOUNT
        if (writes and (args.pages or 1) > 1) or (not writes and args.body is not None):
            raise ItxError("BAD_REQUEST", "Only a GET takes pages, and a GET takes no body.")
        body = None if args.body is None else _encoded(args.body)
        request = EgressRequest(
            args.method,
            self.accounts.url(args.target()),
            {"Content-Type": "application/json"} if body else {},
            body,
            redirect="manual",
            timeout_seconds=_REQUEST_SECONDS,
        )
        return Plan(
            Effect.UNSAFE if writes else Effect.READ,
            lambda: self._send(session, request, args),
            target=HttpTarget(request.method, request.url),
            guarded=writes,
            reach=Outward(writes, request.url, request.method, (account,), fixed=True),
            own_connection=KEY if is_own else None,
            is_one_request=True,
        )

    def _session(self, call: Call) -> Session:
        connection = self.accounts.connection(call.project)
        if connection is None:
            raise ItxError("OFFLINE", f"Gmail is not connected. {HOW_TO_CONNECT}")
        agent = call.scope.root_agent
        if agent and not granted(AccountDetails.parse(connection.details).agents, agent):
            raise ItxError(
                "FORBIDDEN", f"Gmail is not connected for the agent {agent}. {HOW_TO_CONNECT}"
            )
        return Session(call.requester, connection, call.abandoned)

    def _send(self, session: Session, request: EgressRequest, args: GmailRequest) -> Json:
        limits, ends = self.limits, self.clock.monotonic() + _PAGING_SECONDS

        def fetch(token: str) -> Page:
            url = self.accounts.url(args.target(token))
            later = self._send_with_retries(
                session, replace(request, url=url), ends, is_later_page=True
            )
            if later.status >= 300:
                raise _failure(
                    "UPSTREAM", later, "It was for a later page, so the list is not whole."
                )
            return body_of(later) or {}

        response = self._send_with_retries(session, request, ends)
        data = body_of(response)
        if not (request.method == "GET" and isinstance(data, dict) and _page_token(data)):
            return _answer(response, data)
        if not args.asks_for_a_page:
            advice = "Narrow the query, or give query.maxResults or `pages` to get the first part."
            return _answer(response, all_pages(data, _page_token, fetch, limits, advice))
        # Paging that stops early, for time or size, leaves the token to go on from.
        pages, room = [data], limits.max_value_bytes * 9 // 10 - len(response.body)
        while len(pages) < (args.pages or 1) and (token := _page_token(pages[-1])):
            if self.clock.monotonic() > ends:
                break
            page = fetch(token)
            if (room := room - len(dump_json(page).encode())) < 0:
                break
            pages.append(page)
        return _answer(response, joined(pages))

    def _send_with_retries(
        self, session: Session, request: EgressRequest, ends: float, is_later_page: bool = False
    ) -> EgressResponse:
        """A write is sent once. A read is sent again after pauses that double, until `ends`.

        A later page waits here, since a list that began again could meet a limit for ever.
        """
        clock, attempts = self.clock, count(1)
        while True:
            response = self.accounts.send(session, request)
            if response.status < 500 and not _is_rate_limit(response):
                return response
            attempt, asked = next(attempts), response.header("retry-after") or ""
            # The pauses vary, so that calls which were refused together do not return together.
            pause = int(asked) if asked.isdecimal() else 2 ** (attempt - 1) * random.uniform(0.5, 1)
            if (
                request.method != "GET"
                or attempt == _MAX_ATTEMPTS
                or clock.monotonic() + pause > ends
            ):
                raise _gave_up(request, response)
            if not is_later_page:
                raise TryLater(_gave_up(request, response), pause, _PAGING_SECONDS)
            clock.sleep(pause)
            if session.cancelled and session.cancelled.is_set():
                raise ItxError("CANCELLED", "The call was cancelled.")


def _page_token(page: Page) -> str | None:
    return page.get("nextPageToken")


def _within_api(path: str) -> str:
    """`messages`, `/users/me/messages` and `/gmail/v1/users/me/messages` are one path."""
    segments = [unquote(each) for each in path.removeprefix("/").removesuffix("/").split("/")]
    if not all(map(_SEGMENT.fullmatch, segments)):
        raise ItxError(
            "BAD_REQUEST",
            f"{path[:200]!r} is not a path in the Gmail API. Write one like /users/me/messages.",
        )
    if segments[:2] == ["gmail", "v1"]:
        segments = segments[2:]
    if segments[:1] != ["users"]:
        segments = ["users", "me", *segments]
    return "/gmail/v1/" + "/".join(quote(each, safe="@:") for each in segments)


def _encoded(body: Json) -> bytes:
    """Text is taken to be JSON already, as it would be for `fetch`."""
    return (body if isinstance(body, str) else dump_json(body)).encode()


def _answer(response: EgressResponse, data: Json) -> Json:
    return {"status": response.status, "headers": dict(response.headers), "data": data}


def _failure(code: ErrorCode, response: EgressResponse, advice: str) -> ItxError:
    match data := body_of(response):
        case {"error": {"message": str(message)}}:
            said = f" ({clip(message, 500)})"
        case _:
            said = ""
    details = {
        "status": response.status,
        "data": data,
        "retryAfter": response.header("retry-after"),
    }
    return ItxError(code, f"Gmail answered {response.status}{said}. {advice}", details)


def _is_rate_limit(response: EgressResponse) -> bool:
    if response.status == 403:
        return any(reason in response.body.lower() for reason in _RATE_LIMITS)
    return response.status == 429


def _gave_up(request: EgressRequest, response: EgressResponse) -> ItxError:
    if _is_rate_limit(response):
        return _failure("RATE_LIMITED", response, "This is a rate limit. Try again later.")
    if request.method == "GET":
        return _failure("UPSTREAM", response, "Try again later.")
    return _failure(
        "OUTCOME_UNKNOWN", response, "It may have taken effect: check before repeating."
    )
