"""What differs between senders: the proof, the event's name, the repeats and the secret."""

import base64
import hashlib
import secrets
from collections.abc import Callable
from dataclasses import dataclass

from itx.features.webhooks import signatures
from itx.features.webhooks.records import Scheme, WebhookSpec
from itx.features.webhooks.signatures import STANDARD_PREFIX, header_of, standard_header
from itx.platform.errors import ItxError
from itx.platform.gateway import Request
from itx.platform.ids import new_id
from itx.platform.jsontext import Json, dump_json


@dataclass(frozen=True)
class Verified:
    """A request whose proof holds."""

    spec: WebhookSpec
    request: Request
    payload: Json

    def header(self, name: str | None) -> str:
        return header_of(self.request, name)

    def value(self, *path: str) -> Json:
        value = self.payload
        for name in path:
            value = value.get(name) if isinstance(value, dict) else None
        return value

    def field(self, *path: str) -> str:
        value = self.value(*path)
        return value if isinstance(value, str) else ""


@dataclass(frozen=True)
class Sender:
    check: Callable[[signatures.Unverified], None]
    id: Callable[[Verified], str]
    event: Callable[[Verified], list[str]]
    """The parts of the event's name."""
    repeats_id: bool = True
    """False if only the body can be relied on to be the same in a repeat."""
    restamped_field: str | None = None
    """The payload's field that holds the time of each attempt."""
    subject: Callable[[Verified], Json] = lambda _: None
    """What a delivery is about, if two changes to that can have one body. See `changes.py`."""
    signs_body: bool = True
    ping: str | None = None
    """The event that only tests the address."""
    accepted_status: int = 202
    issued_secret: str | None = None
    """If the sender makes the secret, what it is called there."""

    def identity(self, delivery: Verified) -> str:
        """What a delivery has in common with its repeats, and with no other delivery."""
        if delivery.spec.deduplicate_by == "id":
            if self.repeats_id and (id := self.id(delivery)):
                return id
            # Two deliveries with a token often have the same body on purpose. Dropping the second
            # would stop no replay, since whoever has the token can send any body.
            if not self.signs_body:
                return new_id("delivery")
        body = delivery.request.body
        if self.restamped_field and isinstance(delivery.payload, dict):
            body = dump_json(delivery.payload | {self.restamped_field: 0}).encode(errors="replace")
        return hashlib.sha256(body).hexdigest()


def _configured_event(it: Verified) -> list[str]:
    return [it.header(it.spec.event_header) if it.spec.event_header else it.field("type")]


SENDERS: dict[Scheme, Sender] = {
    "github": Sender(
        signatures.check_github,
        id=lambda it: it.header("X-GitHub-Delivery"),
        event=lambda it: [it.header("X-GitHub-Event"), it.field("action")],
        ping="ping",
    ),
    "standard": Sender(
        signatures.check_standard,
        id=lambda it: standard_header(it.request, "id"),
        event=lambda it: [it.field("type")],
    ),
    "stripe": Sender(
        signatures.check_stripe,
        id=lambda it: it.field("id"),
        event=lambda it: [it.field("type")],
        issued_secret="the endpoint's signing secret, which starts with whsec_",
    ),
    "linear": Sender(
        signatures.check_linear,
        id=lambda it: it.header("Linear-Delivery"),
        event=lambda it: [it.field("type"), it.field("action")],
        # The id is not signed, and the body has the event's own time in `createdAt`.
        repeats_id=False,
        restamped_field="webhookTimestamp",
        # Linear takes any other status for a failure, and in the end turns the webhook off.
        accepted_status=200,
        issued_secret="the webhook's signing secret",
    ),
    "sentry": Sender(
        signatures.check_sentry,
        id=lambda it: it.header("Request-ID"),
        event=lambda it: [it.header("Sentry-Hook-Resource"), it.field("action")],
        # Sentry draws a new Request-ID for each attempt.
        repeats_id=False,
        subject=lambda it: it.value("data", "issue", "id"),
        issued_secret="the integration's client secret",
    ),
    "pagerduty": Sender(
        signatures.check_pagerduty,
        # Both ids are the same in each attempt, but only the first is signed.
        id=lambda it: it.field("event", "id") or it.header("X-Webhook-Id"),
        event=lambda it: [it.field("event", "event_type")],
        ping="pagey.ping",
        issued_secret="the subscription's secret",
    ),
    "bearer": Sender(
        signatures.check_bearer,
        id=lambda it: it.header(it.spec.id_header or "Idempotency-Key"),
        event=_configured_event,
        signs_body=False,
    ),
    "hmac": Sender(
        signatures.check_hmac,
        id=lambda it: it.header(it.spec.id_header),
        event=_configured_event,
    ),
}


def new_secret(scheme: Scheme, url: str) -> str:
    if issued := SENDERS[scheme].issued_secret:
        raise ItxError(
            "BAD_REQUEST",
            f"With {scheme}, the sender makes the secret. Register {url} there, and give {issued}, "
            "as secret or secretName.",
        )
    if scheme == "standard":
        return STANDARD_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()
    return secrets.token_hex(32)


def check_secret(scheme: Scheme, secret: str) -> None:
    if not secret:
        issued = SENDERS[scheme].issued_secret
        advice = f"Give {issued}." if issued else "Leave it out to have one generated."
        raise ItxError("BAD_REQUEST", f"The secret is empty. {advice}")
    if scheme == "standard" and not signatures.standard_keys(secret):
        raise ItxError("BAD_REQUEST", f"What follows {STANDARD_PREFIX} in a secret must be base64.")
    if scheme == "stripe" and secret.startswith(("sk_", "rk_", "pk_")):
        raise ItxError("BAD_REQUEST", f"That is an API key. Give {SENDERS[scheme].issued_secret}.")
