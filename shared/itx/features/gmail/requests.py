"""Requests to the Gmail API: their retries, and what their failures mean."""

import random
from dataclasses import dataclass, replace
from itertools import count
from typing import Self

from itx.access.egress import EgressRequest, EgressResponse
from itx.contexts.calls import TryLater
from itx.features.gmail.account import Accounts, Session, body_of
from itx.platform.clock import Clock
from itx.platform.errors import ErrorCode, ItxError
from itx.platform.jsontext import Json
from itx.platform.resuming import AskOnce
from itx.platform.texts import clip

MESSAGES, THREADS = "/gmail/v1/users/me/messages", "/gmail/v1/users/me/threads"
REQUEST_SECONDS = 30

_PATIENCE_SECONDS = 50
_HOLD_SECONDS = 3
# Gmail gives these reasons with a 403, which otherwise means a lack of permission.
_RATE_LIMITS = (b"ratelimitexceeded", b"dailylimitexceeded", b"rate_limit_exceeded")
_REFUSALS: dict[int, tuple[ErrorCode, str]] = {
    400: ("BAD_REQUEST", "Check the arguments."),
    403: ("FORBIDDEN", "The account may have been connected with --read-only."),
    404: ("NOT_FOUND", "Use an id that ctx.gmail.search gave."),
}


@dataclass(frozen=True)
class Requests:
    """The requests of one call, which share its time."""

    accounts: Accounts
    session: Session
    clock: Clock
    ask_once: AskOnce
    ends: float
    hold_seconds: float = 0
    """How long a request may wait to be sent again. For a longer wait the script parks."""

    @classmethod
    def begin(cls, accounts: Accounts, session: Session, clock: Clock, ask_once: AskOnce) -> Self:
        return cls(accounts, session, clock, ask_once, clock.monotonic() + _PATIENCE_SECONDS)

    @property
    def later(self) -> Self:
        """A search makes hundreds of requests, and would not finish if each refusal parked it."""
        return replace(self, hold_seconds=_HOLD_SECONDS)

    @property
    def is_overdue(self) -> bool:
        return self.clock.monotonic() > self.ends

    def get(self, target: str, max_bytes: int | None = None) -> dict[str, Json]:
        url = self.accounts.url(target)
        request = EgressRequest("GET", url, {}, None, "manual", REQUEST_SECONDS, max_bytes)
        data: dict[str, Json] = self.ask_once(url, lambda: self.data(request))
        return data

    def data(self, request: EgressRequest) -> dict[str, Json]:
        """The body of a success. Anything else raises."""
        response = self.send(request)
        if response.status >= 300:
            code, advice = _REFUSALS.get(response.status, ("UPSTREAM", "Nothing was done."))
            raise failure(code, response, advice)
        # An empty list comes with no body.
        data = body_of(response)
        if not isinstance(data, dict | None):
            unknown: ErrorCode = "UPSTREAM" if request.method == "GET" else "OUTCOME_UNKNOWN"
            raise failure(unknown, response, "Its answer is not a JSON object.")
        return data or {}

    def send(self, request: EgressRequest) -> EgressResponse:
        """A write is sent once. A read is sent again after pauses that double."""
        clock, session, attempts = self.clock, self.session, count()
        waited = 0.0
        while True:
            response = self.accounts.send(session, request)
            if response.status < 500 and not _is_rate_limit(response):
                return response
            if request.method != "GET":
                raise _gave_up(request, response)
            # The pauses vary, so that calls which were refused together do not return together.
            pause = 2 ** next(attempts) * random.uniform(0.5, 1)
            if (asked := response.header("retry-after") or "").isdecimal():
                pause = max(int(asked), 1)
            if (waited := waited + pause) > self.hold_seconds:
                raise TryLater(_gave_up(request, response), pause, _PATIENCE_SECONDS)
            clock.sleep(pause)
            if session.cancelled and session.cancelled.is_set():
                raise ItxError("CANCELLED", "The call was cancelled.")


def failure(code: ErrorCode, response: EgressResponse, advice: str) -> ItxError:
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
        return failure("RATE_LIMITED", response, "This is a rate limit. Try again later.")
    if request.method == "GET":
        return failure("UPSTREAM", response, "Try again later.")
    return failure("OUTCOME_UNKNOWN", response, "It may have taken effect: check before repeating.")
