"""The client for asyncio and trio. It has no logic of its own: each request is `Client`'s."""

from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Mapping, Sequence
from functools import wraps
from typing import Any, Concatenate, Self, TypeVar, overload

import httpx

from itx.client.asking import Update
from itx.client.async_typed import AsyncTyped
from itx.client.attaching import File
from itx.client.client import Client, Model, Schema, answer_of
from itx.client.following import follow_pages
from itx.client.results import Event
from itx.client.threaded import P, Threaded, awaited, each_in_thread, in_thread, iterated

T = TypeVar("T")


def _last_of(
    steps: Callable[Concatenate[Any, P], Iterable[T]],
) -> Callable[Concatenate[Threaded, P], Coroutine[Any, Any, T]]:
    """A long wait goes a request at a time, so that cancelling it ends the polling."""

    @wraps(steps)
    async def call(self: Threaded, /, *args: P.args, **kwargs: P.kwargs) -> T:
        async for step in iterated(steps)(self, *args, **kwargs):
            last = step
        return last

    return call


class AsyncClient(AsyncTyped):
    """`Client`, with `await` for its methods and `async for` for its iterators."""

    _blocking: Client

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        project: str | None = None,
        *,
        timeout: float = 60,
        retries: int = 3,
        transport: httpx.BaseTransport | None = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(
            Client(
                url, token, project, timeout=timeout, retries=retries, transport=transport, env=env
            )
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._blocking.close()

    close = awaited(Client.close)
    call = awaited(Client.call)
    items = iterated(Client.items)
    run = _last_of(Client._run_steps)
    download = awaited(Client.download)
    save_file = awaited(Client.save_file)
    export_thread = awaited(Client.export_thread)
    import_thread = awaited(Client.import_thread)

    @overload
    async def ask(
        self,
        agent: str,
        text: str,
        *,
        files: Sequence[File] = (),
        person: str | None = None,
        timeout: float | None = None,
    ) -> str: ...
    @overload
    async def ask(
        self,
        agent: str,
        text: str,
        *,
        schema: type[Model],
        files: Sequence[File] = (),
        person: str | None = None,
        timeout: float | None = None,
    ) -> Model: ...
    @overload
    async def ask(
        self,
        agent: str,
        text: str,
        *,
        schema: Mapping[str, Any],
        files: Sequence[File] = (),
        person: str | None = None,
        timeout: float | None = None,
    ) -> Any: ...
    async def ask(
        self,
        agent: str,
        text: str,
        *,
        schema: Schema | None = None,
        files: Sequence[File] = (),
        person: str | None = None,
        timeout: float | None = None,
    ) -> Any:
        """As `Client.ask`."""
        steps = _last_of(Client._message_steps)
        return answer_of(
            await steps(self, agent, text, schema, files, person, timeout, drafts=False), schema
        )

    async def stream(
        self,
        agent: str,
        text: str,
        *,
        schema: Schema | None = None,
        files: Sequence[File] = (),
        person: str | None = None,
        timeout: float | None = None,
    ) -> AsyncIterator[Update]:
        """As `Client.stream`. The message is sent when the iteration begins."""
        steps = iterated(Client._message_steps)
        async for update in steps(self, agent, text, schema, files, person, timeout, drafts=True):
            if update:
                yield update

    async def tail(self, agent: str, after: int = 0) -> AsyncIterator[Event]:
        """As `Client.tail`."""
        async for events in each_in_thread(lambda: follow_pages(self._blocking, agent, after)):
            for event in events:
                yield Event.model_validate(event)

    async def subscribe(
        self, path: str, after: int = 0, *, agent: str | None = None, context: str | None = None
    ) -> AsyncIterator[Event]:
        """As `Client.subscribe`. To unsubscribe, leave the loop or cancel it."""
        subscribe = self._blocking.subscribe
        with await in_thread(
            lambda: subscribe(path, after, agent=agent, context=context)
        ) as events:
            async for event in each_in_thread(lambda: events):
                yield event
