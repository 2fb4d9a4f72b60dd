"""Starting afresh: an execution runs its script again, with new variables and an empty journal.

It stays one execution, so whoever waits for it, cancels it or has granted it something need not
know. Each run of the script is a *round*.
"""

import secrets

from itx.contexts.causes import renewed
from itx.executions.records import Execution, Round
from itx.platform.errors import ItxError
from itx.platform.ids import digest
from itx.platform.records import Record
from itx.platform.settings import Limits
from itx.platform.store import Store
from itx.platform.table import Key

_EARNED_EVERY_SECONDS = 10
_ALLOWANCE_RENEWED_SECONDS = 3600
_MAX_PATHS_KEPT = 200


class DeletedRounds(Record):
    last: int = 0
    """The journals of the rounds up to this one have been deleted for their age."""


def deleted_rounds_key(execution: Execution) -> Key:
    return Key(execution.partition, "deleted-rounds")


def last_deleted_round(store: Store, execution: Execution) -> int:
    return (store.read(deleted_rounds_key(execution), DeletedRounds) or DeletedRounds()).last


def haste_after(execution: Execution) -> float:
    """Each fresh start adds one to this count. Time spent parked lowers it; busy time does not."""
    earned = execution.round.parked_seconds / _EARNED_EVERY_SECONDS
    return max(execution.round.haste + 1 - earned, 0)


def refusal(execution: Execution, limits: Limits) -> ItxError | None:
    if haste_after(execution) <= limits.max_quick_rounds:
        return None
    return ItxError(
        "LIMIT_EXCEEDED",
        f"The script started afresh over {limits.max_quick_rounds} times with hardly a wait "
        f"({limits.variable('max_quick_rounds')}). Do more in each round, or wait for "
        f"{_EARNED_EVERY_SECONDS} s or more in it.",
        {"limit": limits.max_quick_rounds},
    )


def in_next_round(execution: Execution, now: float, calls: list[str]) -> Execution:
    """`calls` are the paths that the ending round has called."""
    last, cause = execution.round, execution.cause
    renewed_at = last.renewed_at or execution.started_at or now
    if now - renewed_at >= _ALLOWANCE_RENEWED_SECONDS:
        renewed_at, cause = now, renewed(cause, digest(execution.round_id))
    following = Round(
        number=last.number + 1,
        started_at=now,
        taint=execution.taint,
        haste=haste_after(execution),
        renewed_at=renewed_at,
        earlier_calls=list(dict.fromkeys([*last.earlier_calls, *calls]))[:_MAX_PATHS_KEPT],
    )
    return execution.replace(
        round=following, cause=cause, seed=secrets.token_hex(32), crashes=0, journal_length=0
    )
