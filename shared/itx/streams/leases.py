"""A claim on slow work, which others may take over only once it has expired."""

from itx.platform.backend import Backend
from itx.platform.clock import is_ahead
from itx.platform.records import Record


class Lease(Record):
    holder: str
    process: str
    expires_at: float

    @classmethod
    def grant(cls, backend: Backend, holder: str) -> "Lease":
        expires_at = backend.clock.now() + backend.timing.lease_seconds
        return cls(holder=holder, process=backend.process_id, expires_at=expires_at)

    def is_live(self, backend: Backend) -> bool:
        if backend.sole_owner and self.process != backend.process_id:
            return False
        return backend.clock.now() < self.expires_at and not self._is_from_the_future(backend)

    def needs_renewal(self, backend: Backend) -> bool:
        """True after a third of its life, so that one slow or failed renewal does not lose it."""
        left = self.expires_at - backend.clock.now()
        return left < backend.timing.lease_seconds * 2 / 3 or self._is_from_the_future(backend)

    def _is_from_the_future(self, backend: Backend) -> bool:
        return is_ahead(self.expires_at - backend.timing.lease_seconds, backend.clock.now())
