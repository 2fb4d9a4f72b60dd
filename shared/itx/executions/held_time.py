"""How long a script's calls have waited for people, which its time-outs do not count."""

import threading
from collections import defaultdict
from dataclasses import dataclass

from itx.executions.journal import Journal, JournalEntry


@dataclass
class _Hold:
    scripts: list[str | None]
    """The call whose script made the held one, that call's parent, and so on up to None."""
    start: float
    end: float | None = None


class HeldTime:
    """A script is named by the call that runs it, and the execution's own by None."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._lock = threading.Lock()
        self._holds: dict[str, _Hold] = {}
        self._all_under: defaultdict[str | None, list[_Hold]] = defaultdict(list)
        self._open_under: defaultdict[str | None, set[str]] = defaultdict(set)
        for entry in journal.snapshot().latest.values():
            self.begin(entry)
            if entry.released_at or entry.outcome:
                self.end(entry.call_id, entry.released_at or entry.at)

    def begin(self, entry: JournalEntry) -> None:
        with self._lock:
            if entry.held_at is None or entry.call_id in self._holds:
                return
            hold = self._holds[entry.call_id] = _Hold(self._scripts(entry), entry.held_at)
            for script in hold.scripts:
                self._all_under[script].append(hold)
                self._open_under[script].add(entry.call_id)

    def end(self, call_id: str, now: float) -> None:
        """The call no longer waits, and nor does any that its script made."""
        with self._lock:
            for each in [call_id, *self._open_under.get(call_id, ())]:
                hold = self._holds.get(each)
                if hold and hold.end is None:
                    hold.end = now
                    for script in hold.scripts:
                        self._open_under[script].discard(each)

    def is_holding(self, script: str | None) -> bool:
        return bool(self._open_under.get(script))

    def postponed(self, script: str | None, start: float, due: float) -> float | None:
        """When a timer is due if held time is left out. None while a hold keeps it stopped."""
        with self._lock:
            holds = sorted(self._all_under.get(script, ()), key=lambda each: each.start)
        counted_to = start
        for hold in holds:
            if hold.start >= due:
                break
            if hold.end is None:
                return None
            due += max(0, hold.end - max(hold.start, counted_to))
            counted_to = max(counted_to, hold.end)
        return due

    def _scripts(self, entry: JournalEntry) -> list[str | None]:
        caller = self._journal.latest(entry.parent) if entry.parent else None
        return [entry.parent, *(self._scripts(caller) if caller else [])]
