"""How a call or a script ended."""

from itx.platform.errors import ItxError
from itx.platform.jsontext import Json
from itx.platform.records import Record
from itx.platform.taint import Taint


class Failure(Record):
    """An error as data. `code` is None for one that a script threw itself."""

    name: str = "ItxError"
    code: str | None = None
    message: str
    details: Json = None
    stack: str | None = None

    @classmethod
    def of(cls, error: ItxError) -> "Failure":
        return cls(code=error.code, message=error.message, details=error.details)


class Handle(Record):
    """Makes a result callable: `result.a.b(x)` is the call `[*path, "a", "b"]` with `[*args, x]`.

    A handle is shorthand and carries no authority: each call made through it is checked anew.
    """

    path: list[str] = []
    args: list[Json] = []
    context: str | None = None


class Outcome(Record):
    value: Json = None
    error: Failure | None = None
    handle: Handle | None = None
    void: bool = False
    """The call resolves to `undefined`, which JSON cannot tell from null."""
    version: str | None = None
    """The version of the value that the call read or wrote. The guest sends it with a write."""
    taint: Taint | None = None
    """It holds untrusted text, and so taints the script that is given it."""
    starts_afresh: bool = False
    """The script is never given it, and runs again with `value` as its variables."""

    @classmethod
    def failed(cls, error: ItxError) -> "Outcome":
        return cls(error=Failure.of(error))
