"""Making the client's methods awaitable, by running each on a thread. Their types carry over."""

import math
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

import anyio.to_thread

P = ParamSpec("P")
T = TypeVar("T")

_END: Any = object()


class Threaded:
    """The async face of a blocking object."""

    def __init__(self, blocking: Any) -> None:
        self._blocking = blocking


async def in_thread(function: Callable[[], T]) -> T:
    """A cancelled caller goes on at once, and the thread ends with its request."""
    # Under the shared limit of 40 threads, long polls would make every other call wait.
    unlimited = anyio.CapacityLimiter(math.inf)
    return await anyio.to_thread.run_sync(function, abandon_on_cancel=True, limiter=unlimited)


async def each_in_thread(make: Callable[[], Iterable[T]]) -> AsyncIterator[T]:
    items = iter(await in_thread(make))
    while (item := await in_thread(partial(next, items, _END))) is not _END:
        yield item


def awaited(
    method: Callable[Concatenate[Any, P], T],
) -> Callable[Concatenate[Threaded, P], Coroutine[Any, Any, T]]:
    @wraps(method)
    async def call(self: Threaded, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await in_thread(lambda: method(self._blocking, *args, **kwargs))

    return call


def iterated(
    method: Callable[Concatenate[Any, P], Iterable[T]],
) -> Callable[Concatenate[Threaded, P], AsyncIterator[T]]:
    @wraps(method)
    def call(self: Threaded, /, *args: P.args, **kwargs: P.kwargs) -> AsyncIterator[T]:
        return each_in_thread(lambda: method(self._blocking, *args, **kwargs))

    return call
