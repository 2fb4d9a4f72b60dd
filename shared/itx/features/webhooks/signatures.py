"""How each sender proves a delivery, checked over the raw body. A check raises UNAUTHORIZED."""

import base64
import hmac
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from itx.features.webhooks.records import WebhookSpec
from itx.platform.errors import ItxError
from itx.platform.gateway import Request
from itx.platform.jsontext import parse_json

STANDARD_PREFIX = "whsec_"

_TOLERANCE_SECONDS = 300
_LINEAR_TOLERANCE_SECONDS = 60
_DIGITS = re.compile(r"[0-9]{1,15}")
_LEAST_EPOCH_MILLISECONDS = 10**11


@dataclass(frozen=True)
class Unverified:
    """A request, and all that is needed to check it."""

    spec: WebhookSpec
    secret: str
    request: Request
    now: float

    def header(self, name: str) -> str:
        return header_of(self.request, name)

    def hex_mac(self, before_body: str = "") -> str:
        signed = before_body.encode() + self.request.body
        return hmac.digest(self.secret.encode(), signed, "sha256").hex()

    def check_time(self, what: str, sent_at: float, tolerance: int = _TOLERANCE_SECONDS) -> None:
        if not self.now - tolerance <= sent_at <= self.now + tolerance:
            raise _refusal(f"{what} is more than {tolerance} s from the server's time.")


def header_of(request: Request, name: str | None) -> str:
    return request.headers.get(name.lower(), "").strip() if name else ""


def standard_header(request: Request, part: str) -> str:
    """Svix, which the standard grew from, sends the same headers under its own name."""
    return header_of(request, f"webhook-{part}") or header_of(request, f"svix-{part}")


def check_github(given: Unverified) -> None:
    name = "X-Hub-Signature-256"
    _require(name, [given.header(name)], f"sha256={given.hex_mac()}")


def check_standard(given: Unverified) -> None:
    id, timestamp, signatures = (
        standard_header(given.request, part) for part in ("id", "timestamp", "signature")
    )
    if not (id and _DIGITS.fullmatch(timestamp)):
        raise _refusal("Send webhook-id, and webhook-timestamp in seconds.")
    given.check_time("webhook-timestamp", int(timestamp))
    signed = f"{id}.{timestamp}.".encode(errors="replace") + given.request.body
    macs = (hmac.digest(key, signed, "sha256") for key in standard_keys(given.secret))
    expected = (f"v1,{base64.b64encode(mac).decode()}" for mac in macs)
    _require("webhook-signature", signatures.split(), *expected)


def standard_keys(secret: str) -> list[bytes]:
    """Without its prefix, a secret is base64 to some senders and plain text to others."""
    encoded = secret.removeprefix(STANDARD_PREFIX).rstrip("=")
    try:
        decoded = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        decoded = b""
    plain = b"" if secret.startswith(STANDARD_PREFIX) else secret.encode()
    return [key for key in (decoded, plain) if key]


def check_stripe(given: Unverified) -> None:
    """Stripe's secret also starts with `whsec_`, but the whole text is the key."""
    items = _items(given.header("Stripe-Signature"))
    timestamp = next((item.removeprefix("t=") for item in items if item.startswith("t=")), "")
    if not _DIGITS.fullmatch(timestamp):
        raise _refusal("Send Stripe-Signature, with t in seconds and v1.")
    _require("Stripe-Signature", items, f"v1={given.hex_mac(f'{timestamp}.')}")
    given.check_time("The time in Stripe-Signature", int(timestamp))


def check_linear(given: Unverified) -> None:
    """The time is in the body, where it is signed. The header Linear-Timestamp is not."""
    _require("Linear-Signature", [given.header("Linear-Signature")], given.hex_mac())
    payload = None
    with suppress(ItxError):
        payload = parse_json(given.request.body)
    match payload:
        case {"webhookTimestamp": int(sent) | float(sent)} if 0 <= sent < 10**15:
            given.check_time("webhookTimestamp", sent / 1000, _LINEAR_TOLERANCE_SECONDS)
        case _:
            raise _refusal("The body needs webhookTimestamp, in milliseconds.")


def check_sentry(given: Unverified) -> None:
    """Sentry-Hook-Timestamp is not signed, so checking it would prove nothing."""
    _require("Sentry-Hook-Signature", [given.header("Sentry-Hook-Signature")], given.hex_mac())


def check_pagerduty(given: Unverified) -> None:
    name = "X-PagerDuty-Signature"
    _require(name, _items(given.header(name)), f"v1={given.hex_mac()}")


def check_bearer(given: Unverified) -> None:
    name = given.spec.header or "Authorization"
    value = given.header(name)
    scheme, _, token = value.partition(" ")
    tokens = [token.strip()] if scheme.lower() == "bearer" else []
    _require(name, [*tokens, value] if given.spec.header else tokens, given.secret)


def check_hmac(given: Unverified) -> None:
    spec, name = given.spec, given.spec.header or ""
    timestamp = given.header(spec.timestamp_header or "")
    before, after = (
        part.replace("{timestamp}", timestamp).encode(errors="replace")
        for part in (spec.signed or "{body}").split("{body}")
    )
    signed = before + given.request.body + after
    mac = hmac.digest(given.secret.encode(), signed, spec.algorithm or "sha256")
    if spec.encoding == "base64":
        header = given.header(name).replace("-", "+").replace("_", "/")
        expected = base64.b64encode(mac).decode().rstrip("=")
    else:
        header, expected = given.header(name).lower(), mac.hex()
    # Senders put labels such as `sha256=` in front, which prove nothing.
    _require(name, [item.rstrip("=")[-len(expected) :] for item in _items(header)], expected)
    if spec.timestamp_header:
        given.check_time(spec.timestamp_header, _seconds(spec.timestamp_header, timestamp))


def _seconds(header: str, timestamp: str) -> float:
    if _DIGITS.fullmatch(timestamp):
        number = int(timestamp)
        return number / 1000 if number >= _LEAST_EPOCH_MILLISECONDS else number
    try:
        time = datetime.fromisoformat(timestamp)
        return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        raise _refusal(f"Send {header} in seconds, milliseconds or ISO 8601.") from None


def _items(header: str) -> list[str]:
    return re.findall(r"[^\s,;]+", header)


def _require(header: str, given: list[str], *expected: str) -> None:
    """One match is enough, since a sender that is changing its secret signs with both."""
    pairs = ((each.encode(errors="replace"), good.encode()) for each in given for good in expected)
    if not any(mine and hmac.compare_digest(theirs, mine) for theirs, mine in pairs):
        raise _refusal(
            f"{header} is missing or does not match. Check that the sender has this webhook's "
            "secret."
        )


def _refusal(why: str) -> ItxError:
    return ItxError("UNAUTHORIZED", why)
