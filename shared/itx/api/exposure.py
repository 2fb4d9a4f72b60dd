"""Where an exposed capability is served, and the expiring links that open it to a stranger."""

from contextlib import suppress

from pydantic import Field

from itx.access.signing import Signer
from itx.contexts.arguments import Arguments
from itx.contexts.contexts import Context
from itx.platform.actors import Actor
from itx.platform.clock import Clock, iso_time
from itx.platform.errors import ItxError
from itx.platform.ids import digest, new_id
from itx.platform.keys import Keys
from itx.platform.records import Record
from itx.platform.settings import Address
from itx.platform.store import Store
from itx.platform.table import Check, ConditionFailed, Delete, Expect, Key, Put

PATH_PREFIX = "/caps/"
LINK_PARAMETER = "itx_share"
VISITOR = "http"
"""The kind of actor of an execution that answers a request."""
STRANGER = Actor.of(VISITOR, "public")
"""A visitor who has neither a token nor a link."""

_MAX_LINK_SECONDS = 30 * 86_400


class Share(Arguments):
    shorthand = "name"
    name: str
    ttl_seconds: float = Field(
        3_600, gt=0, le=_MAX_LINK_SECONDS, description="An hour by default, and at most 30 days."
    )


class SharedLink(Record):
    url: str
    expires_at: str


class Links:
    """The addresses of exposed capabilities, each of which is one name in one context."""

    def __init__(self, store: Store, clock: Clock, keys: Keys, address: Address) -> None:
        self._store, self._clock, self._address = store, clock, address
        self._signer = Signer(keys, "share", clock)

    def url(self, context: Context, name: str) -> str:
        return self._address.link(f"{PATH_PREFIX}{context.project}/{context.id}/{name}/")

    def share(self, context: Context, name: str, ttl_seconds: float) -> SharedLink:
        with suppress(ConditionFailed):
            self._store.write(Put(_salt_key(context, name), new_id("salt"), when=Expect.ABSENT))
        signed = self._signer.sign(self._claim(context, name), ttl_seconds)
        return SharedLink(
            url=f"{self.url(context, name)}?{LINK_PARAMETER}={signed}",
            expires_at=iso_time(self._clock.now() + ttl_seconds),
        )

    def check(self, context: Context, name: str, signed: str) -> None:
        if self._signer.verify(signed) != self._claim(context, name):
            raise ItxError(
                "UNAUTHORIZED", "This link was withdrawn, or is for something else. Get a new one."
            )

    def is_shared(self, context: Context, name: str) -> bool:
        """Whether a link has been given since the name was last withdrawn."""
        return self._store.table.get([_salt_key(context, name)])[0] is not None

    def while_unshared(self, context: Context, name: str) -> Check:
        return Check(_salt_key(context, name), Expect.ABSENT)

    def withdrawal(self, context: Context, name: str) -> Delete:
        """The write that ends every link given so far, even if the name is exposed again."""
        return Delete(_salt_key(context, name))

    def forget(self, context: Context) -> None:
        self._store.purge(context.partition("links"))

    def _claim(self, context: Context, name: str) -> str:
        key = _salt_key(context, name)
        (salt,) = self._store.table.get([key])
        return digest(*key, salt.data if salt else "")


def _salt_key(context: Context, name: str) -> Key:
    return Key(context.partition("links"), digest(name))
