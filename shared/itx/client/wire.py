"""One request to the API: retried where that is safe, with every failure as an ItxError."""

import json
import threading
import time
import uuid
from collections.abc import Callable, Mapping
from typing import Any

import httpx
import tenacity

from itx.client.target import Target
from itx.platform.errors import ItxError

_TEMPORARY_CODES = ("OFFLINE", "TIMEOUT", "RATE_LIMITED", "INTERNAL")
_LONGEST_PAUSE_SECONDS = 10
_backoff = tenacity.wait_exponential(multiplier=0.25, max=_LONGEST_PAUSE_SECONDS)


class TransportFailure(ItxError):
    """The network or a gateway failed. Unlike a refusal by the API, that is often soon over."""

    retry_after: int | None = None


def a_few_times(retries: int, sleep: Callable[[float], None]) -> tenacity.Retrying:
    """The retries of a single request."""
    return tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(TransportFailure),
        stop=tenacity.stop_after_attempt(retries + 1),
        wait=_pause,
        sleep=sleep,
        reraise=True,
    )


def until_set(give_up: threading.Event) -> tenacity.Retrying:
    """The retries of a lasting connection, which waits for as long as the server is down."""
    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(_is_temporary),
        stop=tenacity.stop_when_event_set(give_up),
        wait=tenacity.wait_fixed(1),
        sleep=tenacity.sleep_using_event(give_up),
        reraise=True,
    )


def _pause(state: tenacity.RetryCallState) -> float:
    error = state.outcome and state.outcome.exception()
    if isinstance(error, TransportFailure) and error.retry_after is not None:
        return min(error.retry_after, _LONGEST_PAUSE_SECONDS)
    return _backoff(state)


def _is_temporary(error: BaseException) -> bool:
    return isinstance(error, ItxError) and error.code in _TEMPORARY_CODES


_RETRIED = (429, 500, 502, 503, 504)
_MAX_READ_ATTEMPTS = 3


class Wire:
    def __init__(
        self,
        target: Target,
        timeout: float,
        retries: int,
        transport: httpx.BaseTransport | None = None,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self._url, self._retrying = target.url, a_few_times(retries, sleep)
        self._http = httpx.Client(
            base_url=target.url,
            headers={"authorization": f"Bearer {target.token}"},
            timeout=httpx.Timeout(timeout, connect=min(timeout, 10)),
            transport=transport,
            limits=httpx.Limits(max_connections=None),  # Each caller that waits holds one.
            trust_env=not target.is_loopback,  # A proxy cannot reach this machine's loopback.
            verify=target.url.startswith("https:"),  # Loading certificates is slow, and unneeded.
        )

    def close(self) -> None:
        self._http.close()

    @property
    def headers(self) -> httpx.Headers:
        """The headers that are sent with every request."""
        return self._http.headers

    def send(
        self,
        method: str,
        path: str,
        arguments: Mapping[str, Any],
        idempotency_key: str | None = None,
    ) -> Any:
        request = self._request(method, path, arguments, idempotency_key)
        try:
            return self._exchange(request).json()
        except ItxError as error:
            match error.code, error.details:
                case "TOO_LARGE", {"location": str(location)} if location.startswith("/v1/"):
                    return json.loads(self._in_parts(location))
            raise

    def download(self, path: str) -> bytes:
        response = self._exchange(self._http.build_request("GET", path))
        if not response.has_redirect_location:
            return response.content
        link = response.headers["location"]
        return self._retrying.copy()(_ask_bucket, "GET", link, self._http.timeout)

    def put(self, link: str, data: bytes) -> None:
        """Send a file to the link of an upload, which may be a bucket's and so gets no token."""
        if link.startswith("/"):
            request = self._http.build_request("PUT", link, content=data)
            del request.headers["authorization"]
            self._exchange(request)
        else:
            self._retrying.copy()(_ask_bucket, "PUT", link, self._http.timeout, data)

    def _in_parts(self, location: str) -> bytes:
        """An answer that changes while it is being read is read again from its start."""
        for _ in range(_MAX_READ_ATTEMPTS):
            body, versions = b"", set[str]()
            while len(versions) < 2:
                headers = {"range": f"bytes={len(body)}-"}
                part = self._exchange(self._http.build_request("GET", location, headers=headers))
                body += part.content
                versions.add(part.headers["etag"])
                if len(versions) == 1 and part.headers["content-range"].endswith(f"/{len(body)}"):
                    return body
        raise ItxError("CONFLICT", "A large answer kept changing while it was read. Try again.")

    def _exchange(self, request: httpx.Request) -> httpx.Response:
        return self._retrying.copy()(self._send_once, request)

    def _send_once(self, request: httpx.Request) -> httpx.Response:
        try:
            response = self._http.send(request)
        except httpx.RequestError as error:
            raise self._unanswered(error) from None
        if response.status_code == httpx.codes.PARTIAL_CONTENT or _is_file(response):
            return response
        answer = _json_object(response)
        if response.is_success and answer is not None:
            return response
        own, asked = _own_error(answer), response.headers.get("retry-after", "")
        failure = own or self._foreign_error(response)
        # itx names a pause only where it has turned a request away before it took effect.
        if response.status_code in _RETRIED and (asked or not own):
            failure = TransportFailure(failure.code, failure.message, failure.details)
            if asked.isdecimal():
                failure.retry_after = int(asked)
        raise failure

    def _request(
        self, method: str, path: str, arguments: Mapping[str, Any], idempotency_key: str | None
    ) -> httpx.Request:
        if method in ("GET", "DELETE"):
            query = {name: value for name, value in arguments.items() if value is not None}
            return self._http.build_request(method, path, params=query)
        headers = {"content-type": "application/json"}
        if method == "POST":
            headers["idempotency-key"] = idempotency_key or uuid.uuid4().hex
        try:
            text = json.dumps(arguments, ensure_ascii=False, allow_nan=False, default=_plain)
        except (TypeError, ValueError) as error:
            raise ItxError("BAD_REQUEST", f"The arguments are not JSON: {error}.") from None
        # Half a surrogate pair has no UTF-8, and this writes it as its JSON escape.
        body = text.encode(errors="backslashreplace")
        return self._http.build_request(method, path, content=body, headers=headers)

    def _unanswered(self, error: httpx.RequestError) -> ItxError:
        if isinstance(error, httpx.ReadTimeout | httpx.WriteTimeout):
            return TransportFailure("TIMEOUT", f"The server at {self._url} did not answer in time.")
        return TransportFailure(
            "OFFLINE",
            f"Cannot reach the server at {self._url} ({error}). Start one with `itx serve`, or "
            "check ITX_URL.",
        )

    def _foreign_error(self, response: httpx.Response) -> ItxError:
        status = response.status_code
        if status == 413:
            return ItxError("TOO_LARGE", "The request is larger than the server's gateway takes.")
        if status == 429:
            return ItxError("RATE_LIMITED", "The server's gateway is throttling. Try again soon.")
        advice = "Try again soon." if status >= 500 else "Check that ITX_URL is an itx server."
        return ItxError(
            "OFFLINE",
            f"{self._url} answered {status}, and not as itx does. {advice}",
            {"status": status},
        )


def _is_file(response: httpx.Response) -> bool:
    """The policy tells a redirect to the bucket from one to a proxy's sign-in page."""
    is_ours = "sandbox" in response.headers.get("content-security-policy", "")
    return is_ours and response.status_code in (httpx.codes.OK, httpx.codes.FOUND)


def _ask_bucket(method: str, url: str, timeout: httpx.Timeout, data: bytes | None = None) -> bytes:
    """The link is its own credential. It gets no token, and no error shows it."""
    try:
        response = httpx.request(method, url, content=data, timeout=timeout)
    except httpx.RequestError as error:
        raise TransportFailure("OFFLINE", f"Cannot reach the bucket ({error}).") from None
    if response.status_code != httpx.codes.OK:
        kind = TransportFailure if response.status_code in _RETRIED else ItxError
        raise kind("UPSTREAM", f"The bucket answered {response.status_code}. Try again.")
    return response.content


def _plain(value: Any) -> Any:
    """A Record among the arguments goes as the fields that it was given."""
    if not hasattr(value, "model_dump"):
        raise TypeError(f"one of them is a {type(value).__name__}")
    return value.model_dump(mode="json", exclude_unset=True)


def _json_object(response: httpx.Response) -> dict[str, Any] | None:
    try:
        answer = response.json()
    except ValueError:
        return None
    return answer if isinstance(answer, dict) else None


def _own_error(answer: Any) -> ItxError | None:
    try:
        error = answer["error"]
        return ItxError(error["code"], error["message"], error.get("details"))
    except (KeyError, TypeError):
        return None
