"""Limits on how much a partition holds, at the price of one increment for each addition."""

from collections.abc import Callable, Mapping

from itx.platform.backend import Backend
from itx.platform.errors import ItxError
from itx.platform.settings import Settings
from itx.platform.table import Delete, Increment, Key

Amounts = Mapping[str, int]

_COUNTED_AT = "countedAt"
_ROWS_A_SECOND = 1_000
"""A real count is trusted for a second per this many rows, so refusals seldom count again."""


class Quota:
    """The tally only rises, so deletions and crashes need no bookkeeping.

    The rows are really counted at the first addition, and when the tally passes the limit. The
    tally is in no transaction, so additions at the same moment can overshoot by their number.
    """

    def __init__(self, backend: Backend, partition: str, prefix: str = "") -> None:
        self._backend, self._table = backend, backend.store.table
        self._partition, self._prefix = partition, prefix
        self._key = Key(f"quota#{partition}#{prefix}", "tally")

    def admit_row(
        self, holder: str, things: str, field: str, advice: str, limits: Settings | None = None
    ) -> None:
        """Admit one more row, or raise as `check_count` does. A feature gives its limits."""

        def count() -> Amounts:
            return {"rows": sum(1 for _ in self._table.query(self._partition, prefix=self._prefix))}

        def check(total: Amounts) -> None:
            (limits or self._backend.limits).check_count(
                holder, total["rows"], things, field, advice
            )

        self.admit({"rows": 1}, count, check)

    def admit(
        self, growth: Amounts, count: Callable[[], Amounts], check: Callable[[Amounts], None]
    ) -> None:
        """`count` gives what is stored, with its `rows`. `check` raises if a total is too much."""
        tally = self._add(growth)
        now = int(self._backend.clock.now())
        try:
            if _COUNTED_AT in tally:
                return check(tally)
        except ItxError:
            if 0 <= now - tally[_COUNTED_AT] < (tally["rows"] - 1) // _ROWS_A_SECOND:
                self._take_back(growth)
                raise
        total = {name: amount + growth[name] for name, amount in count().items()}
        self._correct({**total, _COUNTED_AT: now})
        try:
            return check(total)
        except ItxError:
            self._take_back(growth)
            raise

    def forget(self) -> None:
        self._table.write([Delete(self._key)])

    def _correct(self, total: Amounts) -> None:
        """If two corrections race, the tally ends too high, which only causes an earlier count."""
        self.forget()
        self._add(total)

    def _take_back(self, growth: Amounts) -> None:
        self._add({name: -amount for name, amount in growth.items()})

    def _add(self, amounts: Amounts) -> Amounts:
        return self._table.increment(Increment(self._key, amounts))
