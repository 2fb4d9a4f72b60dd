"""A cause that has limits of its own, and still names the outside input that it descends from."""

_SEPARATOR = "~"


def descending_from(cause: str, origin: str) -> str:
    return f"{cause}{_SEPARATOR}{origin}"


def origin_of(cause: str) -> str:
    return cause.rpartition(_SEPARATOR)[2]
