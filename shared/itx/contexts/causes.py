"""A cause that has limits of its own, and still names the outside input that it descends from."""

_SEPARATOR = "~"
_RENEWAL = "@"


def descending_from(cause: str, origin: str) -> str:
    return f"{cause}{_SEPARATOR}{origin}"


def renewed(cause: str, distinction: str) -> str:
    """A cause of the same kind and origin, with a whole allowance. It grows no longer."""
    kind = cause.partition(_SEPARATOR)[0].partition(_RENEWAL)[0]
    return descending_from(f"{kind}{_RENEWAL}{distinction}", origin_of(cause))


def origin_of(cause: str) -> str:
    return cause.rpartition(_SEPARATOR)[2]
