"""What a script gets of a response."""

import base64
from contextlib import suppress
from email.message import Message

from itx.access.egress import EgressResponse
from itx.features.openapi.operations import essence, is_json, is_text
from itx.platform.charsets import widest_encoding
from itx.platform.decoding import without_bom
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json, dump_json, parse_json
from itx.platform.texts import clip

_QUOTED_CHARS = 500
_KEPT_BYTES = 20_000


def result_of(called: str, response: EgressResponse, *, full: bool) -> Json:
    if response.status >= 400:
        raise _failure(called, response)
    body = _parsed(response)
    if not full:
        return body
    headers = {name: response.header(name) for name, _ in response.headers}
    return {"status": response.status, "headers": headers, "body": body}


def _parsed(response: EgressResponse) -> Json:
    """JSON that is malformed comes as text, since the call has had its effect all the same."""
    content, media_type = response.body, response.header("content-type") or ""
    if not content:
        return None
    if (text := _text(content, media_type)) is None:
        return {"type": essence(media_type), "base64": base64.b64encode(content).decode()}
    if is_json(media_type) or not media_type:
        with suppress(ItxError):
            return parse_json(text)
    return text


def _text(content: bytes, media_type: str) -> str | None:
    """None if the content is not text."""
    header = Message()
    header["content-type"] = media_type
    charset = header.get_content_charset()
    encoding = widest_encoding(charset or "utf-8")
    is_textual = is_json(media_type) or is_text(media_type) or not media_type
    # Java servers add Latin-1 to every type, even a PDF's, and any bytes can be read as that.
    if encoding and (is_textual or (charset and encoding == "utf-8")):
        with suppress(UnicodeError):
            return without_bom(content.decode(encoding))
    return None


def _failure(called: str, response: EgressResponse) -> ItxError:
    body = _parsed(response)
    text = "" if body is None else body if isinstance(body, str) else dump_json(body)
    details = {
        "status": response.status,
        "body": body if len(response.body) <= _KEPT_BYTES else clip(text, _KEPT_BYTES),
    }
    if wait := response.header("retry-after"):
        details["retryAfter"] = wait
    status = f"{response.status} {response.reason}".strip()
    message = f"{called} got {status}. {clip(text, _QUOTED_CHARS)}"
    return ItxError("UPSTREAM", message.strip(), details)
