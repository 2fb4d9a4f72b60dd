"""Reading what a prompt needs and the agent's stream does not hold."""

from collections.abc import Sequence
from dataclasses import dataclass

from itx.access.secrets import Secrets
from itx.agents.acting import next_turn
from itx.agents.attachments import Attachments
from itx.agents.channel_jobs import Channels, briefing_of
from itx.agents.home import Home
from itx.agents.prompt import system_prompt
from itx.agents.prompt_parts import PromptPart, PromptText
from itx.agents.seeding import Ready
from itx.agents.settings import ProjectSettings
from itx.agents.thread import Thread
from itx.approvals.approvals import Approval, Approvals, approval_id_of
from itx.contexts.registry import Registry
from itx.contexts.resolution import is_shipped
from itx.contexts.turns import Speakers
from itx.executions.executions import Executions
from itx.executions.journal import History, JournalEntry, read_journal
from itx.executions.records import Execution
from itx.executions.writes import call_text
from itx.platform.clock import iso_time
from itx.platform.store import Store
from itx.platform.table import Key

_SHOWN_SCRIPTS = 10


@dataclass(frozen=True)
class PromptSources:
    store: Store
    secrets: Secrets
    executions: Executions
    approvals: Approvals
    channels: Channels
    attachments: Attachments
    registry: Registry
    parts: Sequence[PromptPart]
    """Those that change most often come last, so that the most stays cached."""

    def likely_keys(self, thread: Thread) -> list[Key]:
        """The rows that the parts will read, unless a parent or a preset changes the home."""
        home = Home.of(thread, ProjectSettings())
        return [key for part in self.parts for key in part.keys(home)]

    def system(self, thread: Thread, ready: Ready) -> PromptText:
        parts = [it for it in self.parts if is_shipped(self.registry, ready.scope, it.capability)]
        keys = [key for part in parts for key in part.keys(ready.home)]
        rows = dict(zip(keys, self.store.rows(keys, ready.rows), strict=True))
        added = [part.render(ready.home, ready.settings, rows) for part in parts]
        texts = [self._opening(thread, ready), *(each.text for each in added if each.text)]
        speakers = Speakers().joined(*(each.speakers for each in added))
        return PromptText("\n\n".join(texts), speakers)

    def _opening(self, thread: Thread, ready: Ready) -> str:
        can_send = bool(thread.state.capabilities & ready.secret_senders)
        project, stamp = thread.project, ready.secrets_stamp
        listed = {each.key: each for each in self.secrets.list_at(project, stamp)}
        for person in next_turn(thread.state, None).askers if can_send else ():
            listed |= {each.key: each for each in self.secrets.list_at(project, stamp, person)}
        # A secret that is bound to a capability works only inside that capability.
        usable = [
            each
            for each in listed.values()
            if can_send and each.serves(ready.scope.root_agent) and not each.capabilities
        ]
        briefing = briefing_of(thread, self.channels)
        return system_prompt(thread.state, ready.settings.instructions, usable, briefing)

    def waits(self, thread: Thread) -> dict[str, list[str]]:
        """What the model's latest open scripts wait for. With none open, nothing is read."""
        ids = [each.id for each in thread.state.executions if not each.enqueued][-_SHOWN_SCRIPTS:]
        records = self.executions.get_many(thread.project, ids) if ids else []
        return {
            stored.value.id: _waits_of(
                stored.value,
                read_journal(self.store, stored.value),
                self.approvals.of_execution(thread.project, stored.value.id),
            )
            for stored in records
        }


_MAX_LISTED = 5


def _waits_of(execution: Execution, history: History, approvals: Sequence[Approval]) -> list[str]:
    """What an execution waits for, in words. The journal shows no computing and no open read."""
    if execution.attempt == 0:
        return ["its turn to start"]
    pending = {each.approval_id: each for each in approvals if each.status == "pending"}
    held, others = [], []
    for entry in history.latest.values():
        if entry.outcome:
            continue
        if approval := pending.get(approval_id_of(execution.id, entry.call_id)):
            # The arguments of a call inside a capability are for operators to see.
            call = f"ctx.{'.'.join(entry.path)}" if entry.parent else call_text(entry)
            held.append(
                f"a person's approval of {call}, until {approval.expires_at[:16]}Z. If it is no "
                f'longer wanted, run `await ctx.withdrawApproval("{approval.approval_id}")`'
            )
        elif entry.awaited:
            held.append(
                f"someone to connect an account to {entry.awaited.key}, with the link that they "
                f"were sent privately, until {iso_time(entry.awaited.until)[:16]}Z"
            )
        elif entry.parent is None:
            others.append(_wait(entry))
    waits = held + others
    more = [f"and {len(waits) - _MAX_LISTED} more"] if len(waits) > _MAX_LISTED else []
    way_out = f'If the script is no longer wanted, run `await ctx.cancelScript("{execution.id}")`'
    return waits[:_MAX_LISTED] + more + ([way_out] if others else [])


def _wait(entry: JournalEntry) -> str:
    match entry.args:
        case [int(ms) | float(ms), *_] if entry.is_sleep:
            return f"the end of a sleep, at {iso_time(entry.issued_at + max(ms, 0) / 1000)[:19]}Z"
    return f"the outcome of {call_text(entry)}"
