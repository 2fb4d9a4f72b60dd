"""Placeholders outside headers: in the query, or in a field of a form or of JSON.

Only the text of the field that is filled changes. Every other byte goes out as it was written.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from urllib.parse import quote, unquote, unquote_to_bytes

from itx.access.outgoing import MAX_HEADER_BYTES, FilledField, Outgoing
from itx.access.placeholders import fill, is_placeholder, secret_keys
from itx.access.secrets import RevealedSecret, SecretInfo
from itx.platform.errors import ItxError
from itx.platform.settings import readable_size

MAX_KEYS = 100
"""Each key that a request names takes a read to look up."""

_MAX_PATH_BYTES = 1_000
_MARK = b"getSecret"
_ESCAPED = re.compile(rb'getSecret\(\\+"[^"]{1,200}"\)')
_PAIR = re.compile(rb"([^&=]*)(?:=([^&]*))?")
_JSON_TOKEN = re.compile(rb'("(?:[^"\\]++|\\.)*+")(\s*+:)?|[{}]')
_JSON_TYPE = re.compile(r"application/([\w.-]+\+)?json")
_BOUNDARY = re.compile(r';\s*boundary="?([\w-]+)"?\s*(;|$)', re.IGNORECASE | re.ASCII)
_PLAIN_PART = re.compile(
    rb'\r\ncontent-disposition: form-data; name="([^"\r\n]*)"\r\n\r\n([^\r\n]*)\r\n', re.IGNORECASE
)
_FILE_PART = re.compile(rb'\r\ncontent-disposition: [^\r\n]*; filename="', re.IGNORECASE)
_AS_BYTES = "To send that text as it is, pass the body as bytes: new TextEncoder().encode(text)."


@dataclass(frozen=True, slots=True)
class Slot:
    """A stretch of a URL or a body in which there may be placeholders."""

    text: bytes
    """The decoded text."""
    field: str | None = None
    """None if it is not the value of a field, so that nothing may be put there."""
    span: tuple[int, int] = (0, 0)
    encode: Callable[[bytes], bytes] = bytes

    @property
    def keys(self) -> list[str]:
        return secret_keys(self.text.decode("latin-1"))


@dataclass(frozen=True, slots=True)
class FieldPlan:
    """The secrets of one request's fields. Only these are filled in, since the guard saw these."""

    keys: frozenset[str] = frozenset()
    in_url: tuple[Slot, ...] = ()
    in_body: tuple[Slot, ...] = ()


def slots_in_url(target: str) -> Iterator[Slot]:
    path, _, query = target.encode().partition(b"?")
    yield from _in_text(path)
    yield from _in_pairs(query, len(path) + 1)


def slots_in_body(headers: Mapping[str, str], body: bytes, is_text: bool) -> Iterator[Slot]:
    """Bytes, and the files of a form, are not searched. The content type says what a field is."""
    if _MARK not in body:
        return
    content_type = ",".join(v for name, v in headers.items() if name.lower() == "content-type")
    media_type = content_type.partition(";")[0].strip().lower()
    if media_type == "multipart/form-data" and (boundary := _BOUNDARY.search(content_type)):
        yield from _in_parts(body, b"--" + boundary[1].encode())
    elif not is_text:
        return
    elif media_type == "application/x-www-form-urlencoded":
        yield from _in_pairs(body, 0)
    elif _JSON_TYPE.fullmatch(media_type) and _is_json(body):
        yield from _in_json(body)
    else:
        yield from _in_text(body)


def plan_fields(
    in_url: Iterable[Slot], in_body: Iterable[Slot], look_up: Callable[[str], SecretInfo]
) -> FieldPlan:
    """Raise if a placeholder stands where its secret may not go.

    A body may be prose or code, in which the key of no secret at all is only text.
    """
    known: dict[str, SecretInfo | ItxError] = {}
    plan = FieldPlan(in_url=tuple(in_url), in_body=tuple(in_body))
    for is_body, slots in ((False, plan.in_url), (True, plan.in_body)):
        for slot, key in ((it, name) for it in slots for name in dict.fromkeys(it.keys)):
            if key not in known:
                known[key] = _looked_up(key, look_up, len(known))
            found = known[key]
            if isinstance(found, SecretInfo):
                _check_field(key, found.fields, slot, is_body)
            elif not (is_body and found.code == "NOT_FOUND" and not is_placeholder(slot.text)):
                raise ItxError(found.code, f"{found.message} {_AS_BYTES * is_body}".strip())
    keys = (key for key, found in known.items() if isinstance(found, SecretInfo))
    return replace(plan, keys=frozenset(keys))


def _check_field(key: str, fields: Iterable[str] | None, slot: Slot, is_body: bool) -> None:
    allowed = [*(fields or ())]
    if slot.field in allowed:
        return
    if slot.field is not None:
        place = f"in the field {slot.field[:100]!r}"
    elif is_body:
        place = "in a body, outside the value of a field (is its content-type JSON's or a form's?)"
    else:
        place = "in a URL, outside the value of a query's field"
    may_fill = f"headers and the fields {', '.join(allowed)}" if allowed else "only headers"
    raise ItxError(
        "BAD_REQUEST",
        f'getSecret("{key}") stands {place}, and that secret fills {may_fill}. Nothing was sent. '
        f"If the service needs it in a field, an operator can run `itx secrets set {key} --field "
        f"NAME`. {_AS_BYTES * is_body}".strip(),
    )


def refuse_in_url(target: str) -> None:
    if any(slot.keys for slot in slots_in_url(target)):
        raise ItxError(
            "BAD_REQUEST",
            "The URL holds a getSecret, which only fetch fills in, in the fields that the secret "
            "names. Put it in a header. Nothing was sent.",
        )


def with_fields(
    request: Outgoing,
    plan: FieldPlan,
    reveal: Callable[[str], RevealedSecret],
    fields_of: Callable[[str], list[str] | None],
) -> Outgoing:
    """Put the planned secrets in. They get as much room as headers have."""
    room = MAX_HEADER_BYTES
    filled: list[FilledField] = []

    def rewritten(data: bytes, slots: Iterable[Slot], is_in_body: bool) -> bytes:
        nonlocal room
        pieces, position = [], 0
        for slot in slots:
            secrets = {key: reveal(key) for key in slot.keys if key in plan.keys}
            if not secrets:
                continue
            room -= sum(len(secrets[key].value) for key in slot.keys if key in secrets)
            if room < 0:
                limit = readable_size(MAX_HEADER_BYTES)
                message = f"The secrets in the request's fields are over the limit of {limit}."
                raise ItxError("LIMIT_EXCEEDED", message, {"limit": MAX_HEADER_BYTES})
            text = fill(slot.text, {key: each.value for key, each in secrets.items()}.get)
            shown = f"{slot.field}={text.decode(errors='replace')}"
            for secret in secrets.values():
                # The plan may have been made with another value, such as another person's.
                _check_field(secret.key, fields_of(secret.key), slot, is_in_body)
                filled.append(FilledField(secret, is_in_body, shown))
            pieces += [data[position : slot.span[0]], slot.encode(text)]
            position = slot.span[1]
        return b"".join([*pieces, data[position:]])

    target = rewritten(request.url.target.encode(), plan.in_url, False).decode()
    body = request.body and rewritten(request.body, plan.in_body, True)
    return replace(
        request, url=replace(request.url, target=target), body=body, filled=tuple(filled)
    )


def _looked_up(key: str, look_up: Callable[[str], SecretInfo], count: int) -> SecretInfo | ItxError:
    if count == MAX_KEYS:
        message = f"The request has getSecret with over {MAX_KEYS} different keys. {_AS_BYTES}"
        raise ItxError("LIMIT_EXCEEDED", message, {"limit": MAX_KEYS})
    try:
        return look_up(key)
    except ItxError as error:
        if error.code not in ("NOT_FOUND", "FORBIDDEN"):
            raise
        return error


def _in_text(data: bytes) -> Iterator[Slot]:
    """This also sees through the escapes of JSON or a form that was not labelled as one."""
    if _MARK in data:
        yield Slot(unquote_to_bytes(data).replace(b"\\", b""))


def _in_nested_json(value: bytes) -> Iterator[Slot]:
    """JSON that is itself the value of a field has escaped quotes, and cannot be filled."""
    return _in_text(b" ".join(_ESCAPED.findall(value)))


def _in_pairs(data: bytes, offset: int) -> Iterator[Slot]:
    for pair in _PAIR.finditer(data):
        name, value = pair.groups(b"")
        yield from _in_text(name)
        if _MARK in value:
            decoded = unquote_to_bytes(value.replace(b"+", b" "))
            yield from _in_nested_json(decoded)
            yield Slot(
                decoded,
                unquote(name.replace(b"+", b" ")),
                (offset + pair.start(2), offset + pair.end(2)),
                # Some servers also split at `;`, so all of the value is encoded anew.
                lambda text: quote(text, safe="").encode(),
            )


def _in_json(data: bytes) -> Iterator[Slot]:
    """A field's name is its dotted path. The items of an array go by the array's."""
    path: list[bytes] = []
    for token in _JSON_TOKEN.finditer(data):
        string, colon = token.groups()
        if token[0] == b"{":
            path.append(b'""')
        elif token[0] == b"}":
            path.pop()
        elif colon:
            path[-1] = string
            yield from _in_text(string)
        elif _MARK in string:
            is_named = 0 < sum(map(len, path)) <= _MAX_PATH_BYTES
            decoded = json.loads(string).encode(errors="surrogatepass")
            yield from _in_nested_json(decoded)
            yield Slot(
                decoded,
                ".".join(map(json.loads, path)) if is_named else None,
                token.span(1),
                lambda text: json.dumps(text.decode(errors="surrogatepass")).encode(),
            )


def _in_parts(data: bytes, delimiter: bytes) -> Iterator[Slot]:
    """A value of several lines is not filled, since a lenient server could read a part in it."""
    offset = 0
    for part in data.split(delimiter):
        if _MARK in part and (plain := _PLAIN_PART.fullmatch(part)):
            span = (offset + plain.start(2), offset + plain.end(2))
            yield Slot(plain[2], plain[1].decode(errors="replace"), span)
        elif not _FILE_PART.match(part):
            yield from _in_text(part)
        offset += len(part) + len(delimiter)


def _is_json(data: bytes) -> bool:
    try:
        json.loads(data.decode(), parse_int=str)
    except (ValueError, RecursionError):
        return False
    return True
