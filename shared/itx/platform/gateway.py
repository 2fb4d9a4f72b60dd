"""HTTP requests and responses in API Gateway's version 2 format, on AWS and on one machine."""

import base64
import gzip
import json
import logging
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl

from itx.platform.decoding import text_or_base64
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json, dump_json
from itx.platform.room import StorageUnavailable
from itx.platform.settings import MB, Limits, readable_size

logger = logging.getLogger(__name__)


Handler = Callable[[dict[str, Any], Any], Any]
"""A Lambda handler."""

_TEXT_TYPE = re.compile(r"text/|application/(json|xml|javascript)", re.IGNORECASE)

HTTP_STATUS = {
    "BAD_REQUEST": 400,
    "UNAUTHORIZED": 401,
    "FORBIDDEN": 403,
    "DENIED": 403,
    "NOT_FOUND": 404,
    "CONFLICT": 409,
    "CANCELLED": 409,
    "TOO_LARGE": 413,
    "RATE_LIMITED": 429,
    "LIMIT_EXCEEDED": 429,
    "UPSTREAM": 502,
    "OFFLINE": 503,
    "TIMEOUT": 504,
}

MAX_PAYLOAD_BYTES = 6 * MB
"""Lambda's limit on an event or a result."""
ALWAYS_FITS_BYTES = 900_000
"""A body of this size always fits with its headers, though JSON can make it six times as long."""
_ACCEPTS_GZIP = re.compile(r"(^|,)\s*(gzip|\*)\s*(,|$|;\s*q=(?!0(\.0*)?\s*(,|$)))", re.IGNORECASE)


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    """It is percent-encoded on one machine, but API Gateway decodes it once."""
    query_string: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)
    """Names are in lower case."""
    body: bytes = b""

    @classmethod
    def of(cls, event: Mapping[str, Any]) -> "Request":
        body = event.get("body") or ""
        return cls(
            method=event["requestContext"]["http"]["method"],
            path=event["rawPath"],
            query_string=event.get("rawQueryString") or "",
            headers={name.lower(): text for name, text in (event.get("headers") or {}).items()},
            body=base64.b64decode(body) if event.get("isBase64Encoded") else body.encode(),
        )

    def to_event(self, request_id: str) -> dict[str, Any]:
        """API Gateway passes a body as text only if its content type is one of text."""
        is_text = _TEXT_TYPE.match(self.headers.get("content-type", ""))
        body, is_base64 = (
            text_or_base64(self.body) if is_text else (base64.b64encode(self.body).decode(), True)
        )
        return {
            "version": "2.0",
            "routeKey": "$default",
            "rawPath": self.path,
            "rawQueryString": self.query_string,
            "headers": dict(self.headers),
            "requestContext": {
                "http": {"method": self.method, "path": self.path},
                "requestId": request_id,
                "stage": "$default",
            },
            "body": body,
            "isBase64Encoded": is_base64,
        }

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(self.query_string))

    @property
    def bearer_token(self) -> str:
        scheme, _, token = self.headers.get("authorization", "").strip().partition(" ")
        if scheme.lower() != "bearer" or not token.strip():
            raise ItxError("UNAUTHORIZED", "Send a token in the header `Authorization: Bearer …`.")
        return token.strip()


@dataclass(frozen=True)
class Response:
    status: int = 200
    body: bytes = b""
    headers: Mapping[str, str] = field(default_factory=dict)
    is_file: bool = False
    """It is exempt from Lambda's limit, since on Lambda a large file is a link instead."""

    @classmethod
    def json(cls, value: Json, status: int = 200, **headers: str) -> "Response":
        fixed = {
            "content-type": "application/json",
            "cache-control": "no-store",
            "x-content-type-options": "nosniff",
        }
        return cls(status, dump_json(value).encode(), fixed | headers)

    @classmethod
    def error(cls, error: ItxError, status: int | None = None) -> "Response":
        body = {"code": error.code, "message": error.message, "details": error.details}
        challenge = {"www-authenticate": "Bearer"} if error.code == "UNAUTHORIZED" else {}
        return cls.json({"error": body}, status or HTTP_STATUS.get(error.code, 500), **challenge)

    @classmethod
    def of(cls, result: Mapping[str, Any]) -> "Response":
        text = result.get("body") or ""
        body = base64.b64decode(text) if result.get("isBase64Encoded") else text.encode()
        return cls(result["statusCode"], body, result.get("headers") or {})

    def to_result(self, accept_encoding: str | None = None) -> dict[str, Any]:
        """The result that a handler returns. Raises TOO_LARGE if it cannot fit Lambda's limit."""
        if self.is_file:
            return _result(self.status, self.headers, base64.b64encode(self.body).decode(), True)
        results = _packings(self.status, self.headers, self.body, accept_encoding)
        if result := next(filter(fits, results), None):
            return result
        location = self.headers.get("content-location")
        how = f" Read it in parts, by GET {location} with a Range header." if location else ""
        raise ItxError(
            "TOO_LARGE",
            f"The request was handled, but its answer of {len(self.body):,} bytes does not fit the "
            f"limit of {readable_size(MAX_PAYLOAD_BYTES)} for a response.{how}",
            {"limit": MAX_PAYLOAD_BYTES, "size": len(self.body), "location": location},
        )


def http_handler(limits: Limits, answer: Callable[[Request], Response]) -> Handler:
    """A Lambda handler that refuses oversized bodies and turns every failure into JSON."""

    def respond(request: Request) -> Response:
        try:
            limits.check_size("The request body", request.body, "max_body_bytes")
            return answer(request)
        except ItxError as error:  # Its details can make it as large as any other response.
            return Response.error(error)

    def handler(event: dict[str, Any], _context: Any) -> dict[str, Any]:
        try:
            request = Request.of(event)
            return respond(request).to_result(request.headers.get("accept-encoding"))
        except ItxError as error:
            response = Response.error(error)
        except Exception as error:
            response = failure_response(error, event.get("requestContext", {}).get("requestId"))
        return response.to_result()

    return handler


def failure_response(error: Exception, request_id: str | None) -> Response:
    """The answer to a request that failed through no fault of its own."""
    if isinstance(error, StorageUnavailable):
        return Response.error(ItxError("OFFLINE", str(error)))
    logger.error("Request %s failed", request_id, exc_info=error)
    message = f"Something went wrong on the server. Its log has request {request_id}."
    return Response.error(ItxError("INTERNAL", message))


def fits(payload: Mapping[str, Any]) -> bool:
    """Whether Lambda accepts a payload. From Python 3.12 on, its runtime leaves UTF-8 unescaped."""
    return len(json.dumps(payload, ensure_ascii=False).encode()) <= MAX_PAYLOAD_BYTES


def _result(status: int, headers: Mapping[str, str], text: str, is_base64: bool) -> dict[str, Any]:
    return {
        "statusCode": status,
        "headers": {**headers},
        "body": text,
        "isBase64Encoded": is_base64,
    }


def _packings(
    status: int, headers: Mapping[str, str], body: bytes, accept_encoding: str | None
) -> Iterator[dict[str, Any]]:
    """The results that stand for a response, best first. API Gateway undoes the base64."""

    def result(text: str, is_base64: bool, added: Mapping[str, str] = {}) -> dict[str, Any]:
        return _result(status, {**headers, **added}, text, is_base64)

    def compressed() -> dict[str, Any]:
        text = base64.b64encode(gzip.compress(body, compresslevel=1, mtime=0)).decode()
        return result(text, True, {"content-encoding": "gzip", "vary": "accept-encoding"})

    # A range counts the bytes of the body as it is, so a part is never compressed.
    may_compress = len(body) > ALWAYS_FITS_BYTES and "content-range" not in headers
    if may_compress and _ACCEPTS_GZIP.search(accept_encoding or ""):
        yield compressed()
    yield result(*text_or_base64(body))
    yield result(base64.b64encode(body).decode(), True)
    if may_compress and accept_encoding is None:  # HTTP then allows any coding.
        yield compressed()
