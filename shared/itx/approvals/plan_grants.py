"""What people have granted of an execution's plans. One row holds it all."""

from collections.abc import Callable

from itx.approvals.deciders import Decider
from itx.contexts.calls import execution_partition
from itx.platform.records import Record
from itx.platform.store import Store, put, unchanged
from itx.platform.table import Key, Put


class PlanGrant(Record):
    """One person's approval of a plan. It counts for each call as their approval of it would."""

    plan_id: str
    decider: Decider
    calls: list[int]
    struck: list[int] = []
    """Both lists hold the numbers of planned calls. A struck call is denied."""
    until: str


class _Granted(Record):
    grants: list[PlanGrant] = []


def read_grants(store: Store, project: str, execution_id: str) -> list[PlanGrant]:
    return (store.read(grants_key(project, execution_id), _Granted) or _Granted()).grants


def is_struck(store: Store, project: str, execution_id: str, grant: PlanGrant) -> bool:
    """Whether all that this grant would strike out has been, by it or by another."""
    stored = (it for it in read_grants(store, project, execution_id) if it.plan_id == grant.plan_id)
    return {*grant.struck} <= {number for each in stored for number in each.struck}


def with_grant(store: Store, project: str, execution_id: str, grant: PlanGrant) -> list[Put]:
    return _changed(store, grants_key(project, execution_id), lambda grants: [*grants, grant])


def with_grants_ended(store: Store, project: str, execution_id: str) -> list[Put]:
    """A denial ends every grant, but the struck calls stay refused."""
    return _changed(
        store,
        grants_key(project, execution_id),
        lambda grants: [each.replace(calls=[]) for each in grants if each.struck],
    )


def _changed(
    store: Store, key: Key, change: Callable[[list[PlanGrant]], list[PlanGrant]]
) -> list[Put]:
    """The write that belongs in the transaction of a decision, which is retried if it fails."""
    stored = store.get(key, _Granted)
    old = stored.value.grants if stored else []
    new = change(old)
    return [put(key, _Granted(grants=new), unchanged(stored))] if new != old else []


def grants_key(project: str, execution_id: str) -> Key:
    return Key(execution_partition(project, execution_id), "plan-grants")
