"""The HTTP API over a kernel, as the `api` function and a rehearsal both build it."""

from collections.abc import Sequence

from itx.api.apply_lock import ApplyLock
from itx.api.http import HttpApi, Page
from itx.api.idempotency import IdempotencyKeys
from itx.app.kernel import Kernel


def http_api(kernel: Kernel, pages: Sequence[Page] = ()) -> HttpApi:
    backend = kernel.backend
    return HttpApi(
        kernel.procedures,
        kernel.tokens,
        kernel.projects,
        kernel.callers,
        IdempotencyKeys(backend, kernel.vault),
        backend.limits,
        kernel.address,
        backend.check_room,
        ApplyLock(backend),
        pages,
    )
