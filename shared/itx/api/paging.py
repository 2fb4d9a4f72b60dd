"""Pages of a list."""

from collections.abc import Callable, Iterable, Iterator
from typing import Annotated, TypeVar

from pydantic import AfterValidator, AliasChoices, Field

from itx.platform.records import Input, Record

R = TypeVar("R", bound=Record)

MAX_PAGE = 1_000
MAX_HIDDEN = 500
"""A request passes over only this many items that its caller may not see."""
_PAGE_BYTES = 2_000_000
"""This is well under Lambda's 6 MB, which must also hold the body's escaping."""

Limit = Annotated[int, Field(ge=1), AfterValidator(lambda limit: min(limit, MAX_PAGE))]


class Paged(Input):
    after: str | None = Field(
        None,
        max_length=1_000,
        validation_alias=AliasChoices("after", "next", "cursor"),
        description="The `next` of the page before.",
    )
    limit: Limit = 100


def page(items: Iterable[tuple[str, R]], limit: int) -> tuple[list[R], str | None]:
    """Take a page of (cursor, item) pairs. The last cursor is returned if more items follow."""
    taken: list[R] = []
    size, last = 0, None
    for cursor, item in items:
        size += len(item.model_dump_json().encode())
        if len(taken) == limit or (taken and size > _PAGE_BYTES):
            return taken, last
        taken.append(item)
        last = cursor
    return taken, None


def visible_page(
    items: Iterable[tuple[str, R | None]], limit: int, conceal: Callable[[str], str]
) -> tuple[list[R], str | None]:
    """Like `page`, where None stands for a hidden item. Too many of those end the page early."""
    stopped_at = None

    def visible() -> Iterator[tuple[str, R]]:
        nonlocal stopped_at
        hidden = 0
        for cursor, item in items:
            if item is not None:
                yield cursor, item
            elif (hidden := hidden + 1) == MAX_HIDDEN:
                stopped_at = conceal(cursor)
                return

    found, following = page(visible(), limit)
    return found, following or stopped_at


def sorted_page(
    items: Iterable[R], key: Callable[[R], str], args: Paged
) -> tuple[list[R], str | None]:
    """Take a page of a list that is small enough to sort in memory."""
    rest = (item for item in sorted(items, key=key) if key(item) > (args.after or ""))
    return page(((key(item), item) for item in rest), args.limit)
