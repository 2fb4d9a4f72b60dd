"""`ctx.gmail`: mail, and the Gmail REST API, as the project's account or the person's own."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, get_args
from urllib.parse import parse_qsl, quote, unquote, urlencode

from pydantic import Field, field_validator

from itx.access.egress import EgressRequest, EgressResponse
from itx.capabilities.builtin import Builtin
from itx.capabilities.whole_lists import Page, all_pages, joined
from itx.contexts.arguments import Arguments
from itx.contexts.calls import Call, Effect, HttpTarget, Plan
from itx.contexts.capability import Holdable
from itx.contexts.contexts import granted
from itx.contexts.files import ContextFiles
from itx.contexts.methods import method
from itx.contexts.reach import Credential, Outward
from itx.contexts.scope import Scope
from itx.features.gmail import searching, sending
from itx.features.gmail.account import (
    HOW_TO_CONNECT,
    KEY,
    AccountDetails,
    Accounts,
    Session,
    body_of,
)
from itx.features.gmail.arguments import Id, Letter, Query, ReadOptions, SearchOptions
from itx.features.gmail.reading import MailReader
from itx.features.gmail.requests import MESSAGES, REQUEST_SECONDS, Requests, failure
from itx.platform.clock import Clock
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json, dump_json
from itx.platform.settings import Limits

_SEGMENT = re.compile(r"(?!\.+$)[\w@.+=:-]+")
# Google's `$` parameters can turn a GET into a write, and the others can change the account.
_RESERVED_PARAMETER = re.compile(r"[$_].*|\w*_token|key", re.IGNORECASE | re.DOTALL)
_ACCOUNT = Credential(kind="gmail", name="of the project")
_OWN_ACCOUNT = Credential(kind="gmail", name="of the person")
_SAVING = ["workspace", "writeFile"]

Scalar = str | bool | int | float
Verb = Literal["GET", "POST", "PUT", "PATCH", "DELETE"]


class GmailRequest(Arguments):
    shorthand = "path"
    path: str = Field(max_length=4_000)
    method: Verb = "GET"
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
    files: ContextFiles
    reader: MailReader

    @method(
        None,
        signature="(query: string, options?: { limit?: number }): Promise<{ id: string; "
        "threadId: string; from: string; to: string; subject: string; date: string; "
        "snippet: string; labels: string[] }[]>",
    )
    def search(self, call: Call, query: Query = "", options: SearchOptions | None = None) -> Plan:
        """The messages that match a query as in Gmail's search box, newest first.

        It gives all of them, or rejects if there are over 500. `limit` takes only the newest.
        """
        limit = options.limit if options else None
        return self._as_request(
            call,
            self._session(call),
            "GET",
            MESSAGES,
            lambda it: searching.search(it, query, limit),
        )

    @method(
        None,
        signature="(id: string, options?: { attachments?: boolean }): Promise<{ id: string; "
        "threadId: string; from: string; to: string; cc: string; bcc: string; "
        "replyTo: string | null; date: string; subject: string; text: string; labels: string[]; "
        "attachments: { name: string; type: string; size: number; path: string | null; "
        "problem?: string }[] }>",
    )
    def read(self, call: Call, id: Id, options: ReadOptions | None = None) -> Plan:
        """A message as text. Each attachment is saved at its `path`, for ctx.files to read, unless
        `attachments` is false. The message stays unread.
        """
        session, wanted = self._session(call), options.attachments if options else None
        if wanted is None:
            # Others may share a workspace that is not a thread's, so private mail stays out of it.
            wanted = bool(call.scope.agent) or session.connection.per != "person"
        saves = wanted and self.reader.may_save(call)
        plan = self._as_request(
            call,
            session,
            "GET",
            f"{MESSAGES}/{id}",
            lambda it: self.reader.read(call, it, id, saves),
        )
        return replace(plan, file_call=_SAVING if saves and not call.scope.agent else None)

    @method(
        None,
        signature="(args: { to: string | string[]; subject?: string; text: string; "
        "cc?: string | string[]; bcc?: string | string[]; from?: string; replyTo?: string; "
        "html?: string; attachments?: string[]; inReplyTo?: string; threadId?: string }): "
        "Promise<{ id: string; threadId: string }>",
    )
    def send(self, call: Call, letter: Letter) -> Plan:
        """Send a message. `attachments` are paths of files. To answer in a thread, give the id of
        the message as `inReplyTo`, its replyTo ?? from as `to`, and no subject.
        """
        session = self._session(call)
        reading = self.files.authorise_reading(call) if letter.attachments else None
        files = sending.enclosures(self.files, call, letter.attachments)
        plan = self._as_request(
            call, session, "POST", sending.SEND, lambda it: sending.send(it, letter, files)
        )
        assert isinstance(plan.reach, Outward)
        account = AccountDetails.parse(session.connection.details).email
        return replace(
            plan,
            reach=replace(plan.reach, place=f"mail to {sending.recipients(letter)}"),
            pinned=sending.pinned(letter, files, account),
            file_call=reading,
        )

    @method(
        None,
        signature='(args: { path: string; method?: "GET" | "POST" | "PUT" | "PATCH" | "DELETE"; '
        "query?: Record<string, unknown>; body?: unknown; pages?: number }): "
        "Promise<{ status: number; headers: Record<string, string>; data: any }>",
    )
    def request(self, call: Call, args: GmailRequest) -> Plan:
        """Label, draft or do anything else with the Gmail REST API.

        A list comes whole, unless you give query.maxResults, or `pages` to join that many pages;
        then data.nextPageToken means that there is more.
        """
        session = self._session(call)
        writes = args.method != "GET"
        if (writes and (args.pages or 1) > 1) or (not writes and args.body is not None):
            raise ItxError("BAD_REQUEST", "Only a GET takes pages, and a GET takes no body.")
        body = None if args.body is None else _encoded(args.body)
        request = EgressRequest(
            args.method,
            self.accounts.url(args.target()),
            {"Content-Type": "application/json"} if body else {},
            body,
            redirect="manual",
            timeout_seconds=REQUEST_SECONDS,
        )
        return self._plan(
            call,
            session,
            request.method,
            request.url,
            lambda requests: self._send(requests, request, args),
        )

    def holdable(self, scope: Scope, below: list[str]) -> list[Holdable]:
        """Every call goes to Gmail's own host, so a rule for another host would hold nothing."""
        verbs = {"search": ["GET"], "read": ["GET"], "send": ["POST"], "request": get_args(Verb)}
        return [
            Holdable([self.name, call], target=HttpTarget(verb, self.accounts.url("/")))
            for call in verbs
            for verb in verbs[call]
        ]

    def _plan(
        self, call: Call, session: Session, verb: str, url: str, run: Callable[[Requests], Json]
    ) -> Plan:
        writes, is_own = verb != "GET", session.connection.per == "person"

        def run_resumably() -> Json:
            with call.resumable() as ask_once:
                return run(Requests.begin(self.accounts, session, self.clock, ask_once))

        return Plan(
            Effect.UNSAFE if writes else Effect.READ,
            run_resumably,
            target=HttpTarget(verb, url),
            guarded=writes,
            reach=Outward(writes, url, verb, (_OWN_ACCOUNT if is_own else _ACCOUNT,), fixed=True),
            own_connection=KEY if is_own else None,
            is_one_request=True,
        )

    def _as_request(
        self, call: Call, session: Session, verb: str, target: str, run: Callable[[Requests], Json]
    ) -> Plan:
        """Rules on `gmail.request` hold the calls that could be made with it."""
        plan = self._plan(call, session, verb, self.accounts.url(target), run)
        return replace(plan, alias_of=[self.name, "request"])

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

    def _send(self, requests: Requests, request: EgressRequest, args: GmailRequest) -> Json:
        limits = self.limits

        def fetch(token: str) -> Page:
            url = self.accounts.url(args.target(token))
            page: Page = requests.ask_once(
                url, lambda: _later_page(requests, replace(request, url=url))
            )
            return page

        first = requests.ask_once(request.url, lambda: _answer(requests.send(request)))
        data = first["data"]
        if not (request.method == "GET" and isinstance(data, dict) and _page_token(data)):
            return first
        if not args.asks_for_a_page:
            advice = "Narrow the query, or give query.maxResults or `pages` to get the first part."
            return {**first, "data": all_pages(data, _page_token, fetch, limits, advice)}
        # Paging that stops early, for time or size, leaves the token to go on from.
        pages, room = [data], limits.max_value_bytes * 9 // 10 - len(dump_json(data).encode())
        while len(pages) < (args.pages or 1) and (token := _page_token(pages[-1])):
            if requests.is_overdue:
                break
            page = fetch(token)
            if (room := room - len(dump_json(page).encode())) < 0:
                break
            pages.append(page)
        return {**first, "data": joined(pages)}


def _later_page(requests: Requests, request: EgressRequest) -> Page:
    response = requests.later.send(request)
    if response.status >= 300:
        raise failure("UPSTREAM", response, "It was for a later page, so the list is not whole.")
    return body_of(response) or {}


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


def _answer(response: EgressResponse) -> Json:
    return {"status": response.status, "headers": dict(response.headers), "data": body_of(response)}
