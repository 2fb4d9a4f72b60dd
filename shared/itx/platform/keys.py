"""The key port: a root secret, from which each use derives a key of its own."""

import base64
import hmac
import secrets
from codecs import BOM_UTF8
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Protocol

from itx.platform.errors import ItxError
from itx.platform.records import Record

KEY_BYTES = 32

_RING_MARK = b'"itxRootKeys"'


class _StoredRing(Record):
    itx_root_keys: list[str]
    rotated_at: float | None = None


@dataclass(frozen=True)
class KeyRing:
    """The root keys, newest first. The newest seals and signs, and any can open or verify."""

    roots: tuple[bytes, ...] = field(repr=False)
    rotated_at: float | None = None

    @classmethod
    def parse(cls, stored: bytes) -> "KeyRing | None":
        """None if it is damaged. Until the first rotation, what is stored is the key itself."""
        ring = cls((stored,))
        if _RING_MARK in stored:
            try:
                fields = _StoredRing.model_validate_json(stored.removeprefix(BOM_UTF8))
                roots = (base64.b64decode(each, validate=True) for each in fields.itx_root_keys)
                ring = cls(tuple(roots), fields.rotated_at)
            except ValueError:
                return None
        return ring if min(map(len, ring.roots), default=0) >= KEY_BYTES else None

    def to_bytes(self) -> bytes:
        if self.rotated_at is None and len(self.roots) == 1:
            return self.roots[0]
        roots = [base64.b64encode(each).decode() for each in self.roots]
        return _StoredRing(itx_root_keys=roots, rotated_at=self.rotated_at).to_text().encode()

    def rotated(self, now: float) -> "KeyRing":
        return KeyRing((secrets.token_bytes(KEY_BYTES), *self.roots), now)

    def without_older(self) -> "KeyRing":
        return KeyRing(self.roots[:1], self.rotated_at)

    @property
    def ids(self) -> list[str]:
        return [key_id(root) for root in self.roots]


class Keys(Protocol):
    def ring(self, *, fresh: bool = False) -> KeyRing:
        """`fresh` looks for a key that another process has added since the last reading."""

    def replace(self, old: KeyRing, new: KeyRing) -> None:
        """Store a ring in one step, or raise `ring_changed()` if the stored one is not `old`."""


def derive(root: bytes, purpose: str) -> bytes:
    return hmac.digest(root, purpose.encode(), "sha256")


def derive_key(keys: Keys, purpose: str) -> bytes:
    """The key to seal or sign with."""
    return derive(keys.ring().roots[0], purpose)


def believed_roots(keys: Keys) -> Iterator[bytes]:
    """The roots to try in turn. The store is asked again only once the known ones are used up."""
    known = keys.ring().roots
    yield from known
    yield from (root for root in keys.ring(fresh=True).roots if root not in known)


def key_id(root: bytes) -> str:
    """A name for a key, which reveals nothing of it."""
    return derive(root, "id").hex()[:12]


def ring_changed() -> ItxError:
    return ItxError("CONFLICT", "Someone else has just changed the root key. Run this again.")
