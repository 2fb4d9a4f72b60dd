"""Secrets and signatures as Standard Webhooks defines them."""

import base64
import hmac
import secrets
from collections.abc import Iterable

from itx.platform.errors import ItxError

_PREFIX = "whsec_"


def new_secret() -> str:
    return _PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()


def key_of(secret: str) -> bytes:
    encoded = secret.removeprefix(_PREFIX).rstrip("=")
    try:
        key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        key = b""
    if not (secret.startswith(_PREFIX) and 24 <= len(key) <= 64):
        raise ItxError(
            "BAD_REQUEST",
            f"A signing secret is {_PREFIX} and then 24 to 64 bytes in base64. "
            f"`echo {_PREFIX}$(openssl rand -base64 32)` makes one.",
        )
    return key


def signed_headers(signers: Iterable[str], id: str, now: float, body: bytes) -> dict[str, str]:
    """There is a signature for each secret in `signers`."""
    timestamp = str(int(now))
    signed = f"{id}.{timestamp}.".encode() + body
    digests = (hmac.digest(key_of(secret), signed, "sha256") for secret in signers)
    return {
        "webhook-id": id,
        "webhook-timestamp": timestamp,
        "webhook-signature": " ".join(f"v1,{base64.b64encode(each).decode()}" for each in digests),
    }
