"""The worker that tells people of an execution's approvals: once, again, and when they expire."""

import logging
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

from itx.approvals.approvals import Approval, Approvals
from itx.approvals.messenger import Messenger, OpenMessenger
from itx.approvals.notices import Notice, NoticeKind, notices_partition
from itx.platform.backend import Backend
from itx.platform.clock import epoch_seconds
from itx.platform.errors import ItxError
from itx.platform.ids import new_id
from itx.platform.records import Record
from itx.platform.store import put, unchanged
from itx.platform.table import Action, Check, ConditionFailed, Delete, Key
from itx.streams.announcements import Announcement, Listeners, listeners_key
from itx.streams.leases import Lease
from itx.streams.wakes import (
    LONGEST_HOLD_SECONDS,
    Wake,
    WorkDeadline,
    longest_delay,
    send_wake,
    send_wake_at,
)

logger = logging.getLogger(__name__)

_LATEST_REMINDER_SECONDS = 3600
_GROUPING_SECONDS = 60
"""Approvals that were asked for together share a reminder, and a report of their expiry."""
_TEMPORARY = ("RATE_LIMITED", "OFFLINE", "OUTCOME_UNKNOWN", "CONFLICT")
_SETTLE_SECONDS = 3
"""A post that got no answer may still land. Looking for it too soon would miss it."""
_LONGEST_PUNCTUAL_SECONDS = 30
"""A wait up to this long gets its own wake-up. A longer one is left to the tick."""
_LONGEST_BACK_OFF_SECONDS = 120
_TRIES_IN_A_ROW = 3
_NOTICE_SECONDS = 120
_GIVE_UP_SECONDS = 24 * 3600
_GIVE_UP_ON_BUG_SECONDS = 600


class _Hold(Record):
    lease: Lease | None = None
    not_before: float = 0
    """The service has asked to be left alone until then."""


class _LeaseLost(Exception):
    pass


def later_notices(project: str, approval: Approval) -> list[Notice]:
    """The reminder comes after an hour, or half-way to the expiry if that is sooner."""
    created_at, expires_at = epoch_seconds(approval.created_at), epoch_seconds(approval.expires_at)
    life = round(expires_at - created_at)
    step = max(min(_GROUPING_SECONDS, life // 10), 1)
    times: dict[NoticeKind, float] = {
        "reminder": created_at + min(life / 2, _LATEST_REMINDER_SECONDS),
        "expiry": expires_at,
    }
    return [
        Notice(
            project=project,
            execution_id=approval.execution_id,
            kind=kind,
            due_at=math.ceil(at / step) * step,
        )
        for kind, at in times.items()
    ]


def _back_off(late_seconds: float) -> float:
    return min(max(late_seconds / 2, _SETTLE_SECONDS), _LONGEST_BACK_OFF_SECONDS)


@dataclass(frozen=True)
class Notifier:
    backend: Backend
    approvals: Approvals
    messengers: Mapping[str, Callable[[], OpenMessenger]]
    """By kind. Each is loaded when it is first needed."""

    def work(self, wake: Wake, deadline: WorkDeadline) -> None:
        # A wake-up that finds the lease held does nothing, so the holder looks again after it.
        with suppress(_LeaseLost):
            while _Pass(self, wake, deadline).run():
                pass


class _Pass:
    """One pass over an execution's notices, oldest first, under a lease."""

    def __init__(self, notifier: Notifier, wake: Wake, deadline: WorkDeadline) -> None:
        self._backend, self._approvals = notifier.backend, notifier.approvals
        self._store, self._clock = notifier.backend.store, notifier.backend.clock
        self._wake, self._deadline = wake, deadline
        self._key = Key(notices_partition(wake.project, wake.target), "hold")
        hold, listeners = self._store.table.get([self._key, listeners_key(wake.project)])
        self._listeners = Listeners.in_row(self._store, listeners)
        stored = self._store.decode(hold, _Hold) if hold else None
        self._hold, self._tag = stored.value if stored else _Hold(), unchanged(stored)
        self._is_mine = False
        opened = {
            kind: load()(wake.project, wake.target, self._keep_lease)
            for kind, load in notifier.messengers.items()
        }
        self._messengers = {kind: each for kind, each in opened.items() if each}

    def run(self) -> bool:
        """True if some notices were due and all of them were dealt with."""
        if self._hold.lease and self._hold.lease.is_live(self._backend):
            return False
        failures = 0
        while failures < _TRIES_IN_A_ROW and (notice := self._next()):
            now = self._clock.now()
            if not self._deadline.may_start(self._clock, _NOTICE_SECONDS):
                self._release()
                send_wake(self._backend, self._wake)
                return False
            # A decision is not kept waiting by a service that is too busy to take posts.
            wait = self._hold.not_before - now if failures or notice.kind != "answer" else 0
            if wait > _GIVE_UP_SECONDS:  # It was set by a clock that was ahead.
                wait = 0
            if wait > LONGEST_HOLD_SECONDS:
                self._release()
                if wait <= _LONGEST_PUNCTUAL_SECONDS:
                    at = now + min(wait, longest_delay(self._backend))
                    send_wake_at(self._backend, self._wake, at)
                return False
            self._keep_lease()
            if wait > 0:
                self._clock.sleep(min(wait + 0.001, self._backend.timing.poll_seconds))
            else:
                failures = 0 if self._try(notice) else failures + 1
        else:
            return self._release() and not failures
        self._release()
        return False

    def _next(self) -> Notice | None:
        for kind in ("answer", "change"):
            if notice := next(self._notices(kind, limit=1), None):
                return notice
        later = [*self._notices("expiry"), *self._notices("reminder")]
        groups = self._groups() if later else {}
        for notice in later:
            is_settled = all(each.status != "pending" for each in groups.get(notice.key, []))
            if is_settled or notice.due_at <= self._clock.now():
                return notice
        return None

    def _notices(self, kind: str, limit: int | None = None) -> Iterator[Notice]:
        rows = self._store.query(self._key.partition, Notice, prefix=f"{kind}#", limit=limit)
        return (row.value for row in rows)

    def _groups(self) -> dict[Key, list[Approval]]:
        """The approvals that each reminder, and each report of expiry, is about."""
        groups: dict[Key, list[Approval]] = {}
        project = self._wake.project
        held = self._approvals.of_execution(project, self._wake.target)
        for approval in sorted(held, key=lambda each: each.order or each.created_at):
            for notice in later_notices(project, approval):
                groups.setdefault(notice.key, []).append(approval)
        return groups

    def _try(self, notice: Notice) -> bool:
        """False if the notice is still owed. Its timer brings a worker back to it."""
        age = self._clock.now() - notice.due_at
        following: list[Notice] = []
        self._announce(notice)
        try:
            following = self._deal_with(notice)
        except ItxError as error:
            if error.code in _TEMPORARY and age < _GIVE_UP_SECONDS:
                details = error.details if isinstance(error.details, dict) else {}
                return self._postpone(details.get("retryAfter") or _back_off(age))
            logger.error("Gave up on a notice about %s: %s", notice.execution_id, error.code)
        except _LeaseLost:
            raise
        except Exception:
            # Storage may have had a bad moment. If it is a bug, later notices must get past it.
            logger.exception("A notice about %s failed", notice.execution_id)
            if age < _GIVE_UP_ON_BUG_SECONDS:
                return self._postpone(_back_off(age))
        added = (action for each in following for action in each.added())
        self._write(Check(self._key, self._tag), *notice.removed(), *added)
        return True

    def _announce(self, notice: Notice) -> None:
        """The notice loses its topic in the same write, so a later try announces nothing."""
        if not (notice.topic and notice.topic in self._listeners.topics and notice.approval_id):
            return
        if approval := self._approvals.get(notice.project, notice.approval_id):
            news = Announcement.of(
                notice.project, notice.topic, notice.due_at, approval.to_json(), approval.agent
            )
            rest = put(notice.key, notice.replace(topic=None))
            self._write(Check(self._key, self._tag), rest, *news.added())
            send_wake(self._backend, news.wake)

    def _deal_with(self, notice: Notice) -> list[Notice]:
        """Returns the notices that follow from it."""
        project, occasion = notice.project, f"{notice.kind}:{notice.due_at:.0f}"
        match notice.kind:
            case "answer" if messenger := self._messengers.get(notice.messenger or ""):
                messenger.act_on(notice.answer)
            case "change" if notice.approval_id and self._messengers:
                approval_id = notice.approval_id
                if (approval := self._approvals.get(project, approval_id)) is None:
                    self._tell(lambda each: each.retract(approval_id))
                    return []
                self._tell(lambda each: each.show(approval))
                # Only the first notice sets the reminder, or a later one would set it again.
                return later_notices(project, approval) if notice.is_first else []
            case "reminder":
                group = self._groups().get(notice.key, [])
                pending = (each for each in group if each.status == "pending")
                if waiting := [each for each in pending if not self._approvals.is_overdue(each)]:
                    self._tell(lambda each: each.remind(waiting, occasion))
            case "expiry":
                # The runner would close them too, but it may be busy, or its project paused.
                group = [
                    self._approvals.close(project, each.approval_id, "expired")
                    for each in self._groups().get(notice.key, [])
                ]
                if expired := [each for each in group if each.status == "expired"]:
                    self._tell(lambda each: each.report_expiry(expired, occasion))
        return []

    def _tell(self, tell: Callable[[Messenger], None]) -> None:
        for messenger in self._messengers.values():
            tell(messenger)

    def _postpone(self, seconds: float) -> bool:
        self._set_hold(self._hold.replace(not_before=self._clock.now() + seconds))
        return False

    def _keep_lease(self) -> None:
        lease = self._hold.lease
        if not self._is_mine or lease is None or lease.needs_renewal(self._backend):
            self._set_hold(self._hold.replace(lease=Lease.grant(self._backend, new_id("worker"))))
            self._is_mine = True

    def _release(self) -> bool:
        """Whether there was a lease to give up."""
        if self._is_mine and self._hold.not_before > self._clock.now():
            self._set_hold(self._hold.replace(lease=None))
        elif self._is_mine or self._hold.lease:
            self._write(Delete(self._key, self._tag))
        return self._is_mine

    def _set_hold(self, hold: _Hold) -> None:
        row = put(self._key, hold, self._tag, self._clock.now() + _GIVE_UP_SECONDS)
        self._write(row)
        self._hold, self._tag = hold, row.tag

    def _write(self, *actions: Action) -> None:
        try:
            self._store.write(*actions)
        except ConditionFailed:
            raise _LeaseLost from None
