"""A read of many requests, which frees its worker for a rate limit and goes on where it was."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from itx.platform.errors import ItxError
from itx.platform.jsontext import Json
from itx.platform.records import Record
from itx.platform.store import Store, put
from itx.platform.table import Delete, Key

AskOnce = Callable[[str, Callable[[], Json]], Json]
"""Given a request's name and a function that sends it, this sends it only if it has no answer."""


class _Answers(Record):
    by_request: dict[str, Json]


@contextmanager
def resumable(
    store: Store, key: Key, put_off_by: type[Exception], *, was_put_off: bool
) -> Iterator[AskOnce]:
    """As `keeping_answers`, for a read whose answers nothing else will delete."""
    try:
        with keeping_answers(store, key, put_off_by, was_put_off=was_put_off) as ask_once:
            yield ask_once
    except ItxError:
        if was_put_off:
            forget_answers(store, key)
        raise
    if was_put_off:
        forget_answers(store, key)


@contextmanager
def keeping_answers(
    store: Store, key: Key, put_off_by: type[Exception], *, was_put_off: bool
) -> Iterator[AskOnce]:
    """If `put_off_by` is raised, store the answers so far for the next try.

    A read that began again from its first request could meet the same rate limit for ever.
    """
    row = store.table.get([key])[0] if was_put_off else None
    answers = dict(store.decode(row, _Answers).value.by_request) if row else {}
    known = len(answers)

    def ask_once(request: str, send: Callable[[], Json]) -> Json:
        if request not in answers:
            answers[request] = send()
        return answers[request]

    try:
        yield ask_once
    except put_off_by:
        if len(answers) > known:
            store.write(put(key, _Answers(by_request=answers)))
            if row:
                store.release(row)
        raise


def forget_answers(store: Store, key: Key) -> None:
    """Delete what a read has stored, once it has ended or will not be tried again."""
    if row := store.table.get([key])[0]:
        store.write(Delete(key))
        store.release(row)
