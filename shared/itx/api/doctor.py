"""Checking each part of an installation. This runs on the server, with its settings."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from pydantic import Field

from itx.api.caller import Caller
from itx.api.executions import ExecutionInfo, ExecutionProcedures, GetExecution, RunScript
from itx.api.polling import Wait
from itx.api.procedure import procedure
from itx.executions.cancelling import Canceller
from itx.executions.pausing import read_pause
from itx.platform.actors import DOCTOR
from itx.platform.backend import Backend
from itx.platform.errors import ItxError
from itx.platform.ids import digest, new_id
from itx.platform.records import Input, Record
from itx.platform.table import Delete, Key, Put
from itx.streams.wakes import longest_delay

logger = logging.getLogger(__name__)

Status = Literal["ok", "failed", "pending", "skipped"]

_PROBE_KEPT_SECONDS = 3600
# On Lambda, only the runner runs scripts, and has the models' SDKs and the right to call Bedrock.
_SCRIPTS = {
    "sandbox": "async (ctx) => (await ctx.describe()).project",
    # A small maxTokens would fail on a model that reasons before it answers.
    "model": '(ctx) => ctx.ai.run(null, { prompt: "Say OK." })',
}
_HELD = """// This is `itx doctor` trying an approval. It approves the call itself.
await ctx.state.get("doctor")"""


class Examine(Input):
    only: str | None = Field(None, description="One check, by its name.")
    wait: Wait = Field(20, description="Seconds for the sandbox and the model, at most 25.")
    execution_id: str | None = Field(None, description="With `only`: that of a pending check.")


class Finding(Record):
    name: str
    status: Status
    detail: str
    """If the status is not ok, this also says what to do."""
    execution_id: str | None = None


class Findings(Record):
    ok: bool
    checks: list[Finding]


class StartProbe(Input):
    agent: str
    kind: Literal["approval", "tick"]


class Probe(Record):
    execution_id: str
    seconds: float = Field(description="How long it may sleep and wait for the tick.")


@dataclass(frozen=True)
class DoctorProcedures:
    backend: Backend
    executions: ExecutionProcedures
    canceller: Canceller
    feature_checks: Mapping[str, Callable[[Caller], Finding]]

    @procedure("doctor", "GET /doctor")
    def doctor(self, caller: Caller, args: Examine) -> Findings:
        """Check storage, the sandbox, the model (with one tiny request) and connected services."""
        parts = ("storage", *self.feature_checks, *_SCRIPTS)
        if args.only not in (None, *parts):
            raise ItxError("BAD_REQUEST", f"only: give one of {', '.join(parts)}.")
        deadline = self.backend.clock.monotonic() + args.wait
        checks = []
        if args.only in (None, "storage"):
            checks.append(self._storage(caller))
        for part, check in self.feature_checks.items():
            if args.only in (None, part):
                checks.append(check(caller))
        started = {
            part: (args.only and args.execution_id) or self._start(caller, part)
            for part in _SCRIPTS
            if args.only in (None, part)
        }
        for part, execution_id in started.items():
            wait = min(max(deadline - self.backend.clock.monotonic(), 0), args.wait)
            if read_pause(self.backend.store, caller.project).paused:
                wait = 0
            execution = self.executions.get_execution(
                caller, GetExecution(execution_id=execution_id, wait=wait)
            )
            status, detail = self._interpret(caller, part, execution)
            checks.append(
                Finding(name=part, status=status, detail=detail, execution_id=execution_id)
            )
        return Findings(ok=all(each.status in ("ok", "skipped") for each in checks), checks=checks)

    @procedure("probes.start", "POST /probes", keyed=True)
    def probe(self, caller: Caller, args: StartProbe) -> Probe:
        """Start a harmless script that waits for an approval, or that only the tick can wake."""
        code, seconds = _HELD, 0.0
        if args.kind == "tick":
            # A sleep that ends within the longest delay is woken by the queue instead.
            sleep = longest_delay(self.backend) * 1.1 + 2
            code = f"await ctx.sleep({sleep * 1000:.0f})"
            seconds = sleep + self.backend.timing.tick_seconds
        script = RunScript(code=code, agent=args.agent)
        started = self.executions.run_script(replace(caller, actor=DOCTOR), script)
        return Probe(execution_id=started.execution_id, seconds=seconds)

    def _storage(self, caller: Caller) -> Finding:
        backend, probe = self.backend, new_id("probe")
        key, blob = Key(f"doctor#{caller.project}", probe), f"doctor/{digest(probe)}"
        step = "table"
        try:
            backend.table.write(
                [Put(key, probe, expires_at=backend.clock.now() + _PROBE_KEPT_SECONDS)]
            )
            (row,) = backend.table.get([key])
            backend.table.write([Delete(key)])
            step = "store of large values"
            backend.blobs.put(blob, probe.encode())
            data = backend.blobs.get(blob)
            backend.blobs.delete(blob)
        except Exception as error:  # Whatever the adapter raises is the finding.
            logger.exception("The check of storage failed")
            detail = (
                f"The {step} failed with {type(error).__name__}. Check the disk's space and the "
                "folder's permissions, or on AWS the function's role. The server's log has more."
            )
            return Finding(name="storage", status="failed", detail=detail)
        if row is None or (row.data, data) != (probe, probe.encode()):
            detail = (
                "What was written did not come back. Check that nothing else clears the storage."
            )
            return Finding(name="storage", status="failed", detail=detail)
        return Finding(
            name="storage", status="ok", detail="Wrote, read and deleted a row and a blob."
        )

    def _start(self, caller: Caller, part: str) -> str:
        return self.executions.run_script(caller, RunScript(code=_SCRIPTS[part])).execution_id

    def _interpret(self, caller: Caller, part: str, execution: ExecutionInfo) -> tuple[Status, str]:
        if execution.paused:
            self.canceller.cancel(caller.project, execution.execution_id, caller.actor)
            return "skipped", "The project is paused, so no script runs. `itx resume` ends that."
        match execution.status:
            case "queued":
                return "pending", "No runner has taken the script. Check its log and its queue."
            case "running":
                return "pending", "No answer yet. Check that it is reachable and not overloaded."
            case "waiting":
                self.canceller.cancel(caller.project, execution.execution_id, caller.actor)
                if part == "model" and not execution.approvals:
                    return "failed", "It asks for a wait, as at a rate limit. Try again in a while."
                return "skipped", "An approval rule holds the call that this check makes."
        if execution.error:
            return "failed", execution.error.message
        if part == "model" and isinstance(execution.result, dict):
            return (
                "ok",
                f"{execution.result.get('model')} answered in {execution.duration_ms:,} ms.",
            )
        if execution.result != caller.project:
            return "failed", "The script ran and gave the wrong result. Reinstall itx."
        return "ok", f"Ran a script in {execution.duration_ms:,} ms."
