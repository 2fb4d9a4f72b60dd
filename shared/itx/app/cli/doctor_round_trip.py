"""The checks of `itx doctor` that cross the queues: a turn, an approval and a tick.

They use the public API as a person would, in an agent of their own that is deleted afterwards.
"""

import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from itx.app.cli.findings import Finding, finding
from itx.cli.output import note
from itx.client.asking import Answer, OwnTurn, follow_message
from itx.client.following import Deadline
from itx.client.json_client import JsonClient
from itx.platform.errors import ItxError

_PREFIX = "itx-doctor-"
_STALE_SECONDS = 3600
_POLL_SECONDS = 1
_LOOK_AT = "Look at the log of the {} function, or of `itx serve`"
_RUNNER = f"{_LOOK_AT.format('runner')}, and that the executions queue triggers it."


def round_trip(client: JsonClient, timeout: float, has_model: bool) -> Iterator[Finding]:
    trip = _Trip(client, f"{_PREFIX}{int(time.time())}-{secrets.token_hex(3)}", timeout)
    try:
        try:
            client.call("agents.setSettings", agent=trip.agent, capabilities=["sleep", "state"])
        except ItxError as error:
            yield finding("turn", "failed", f"No agent could be made. {error.message}")
            return
        no_model = finding("turn", "skipped", "It needs the model.")
        yield _step("turn", trip.turn) if has_model else no_model
        yield _step("approval", trip.approval)
        yield _step("tick", trip.tick)
    finally:
        cleanup = _step("cleanup", trip.clean_up)
    yield cleanup


def _step(name: str, check: Callable[[], str]) -> Finding:
    try:
        return finding(name, "ok", check())
    except ItxError as error:
        return finding(name, "failed", error.message)


@dataclass(frozen=True)
class _Trip:
    client: JsonClient
    agent: str
    timeout: float

    def turn(self) -> str:
        began, text = time.monotonic(), "This is a health check. Run no script, and say OK."
        sent = self.client.call("agents.sendMessage", agent=self.agent, text=text)
        turn, deadline = OwnTurn(sent["offset"], agent=self.agent), Deadline(self.timeout)
        try:
            for update in follow_message(self.client, self.agent, turn, deadline, drafts=False):
                if isinstance(update, Answer):
                    break
        except ItxError as error:
            # The turn must not go on beside the other checks.
            self.client.call("agents.stop", agent=self.agent)
            if error.code == "TIMEOUT" and turn.request_id is None:
                advice = f"{_LOOK_AT.format('agent')}, and that the turns queue triggers it."
                raise ItxError("TIMEOUT", f"No worker took the message. {advice}") from None
            advice = "Check the model of any preset that all agents get, and `itx budget`."
            raise ItxError(error.code, f"The turn failed. {error.message} {advice}") from None
        return f"An agent answered a message in {time.monotonic() - began:.1f} s."

    def approval(self) -> str:
        probe = self.client.call("probes.start", agent=self.agent, kind="approval")
        held = self._awaited(probe, self.timeout, lambda found: found["approvals"])
        if not held["approvals"]:
            raise _failure(held, f"No approval was asked for. {_RUNNER}")
        approval_id = held["approvals"][0]["approvalId"]
        self.client.call("approvals.decide", approval_id=approval_id, decision="approve")
        if not (done := self._awaited(probe, self.timeout))["ok"]:
            raise _failure(done, f"The call was approved, and its script did not go on. {_RUNNER}")
        return "A call was held, was approved, and went on."

    def tick(self) -> str:
        probe = self.client.call("probes.start", agent=self.agent, kind="tick")
        if (seconds := probe["seconds"]) > 30:
            note(f"Waiting up to {seconds:.0f} s for the tick. --quick leaves this out.")
        done = self._awaited(probe, seconds + self.timeout)
        if done["status"] == "waiting":
            raise ItxError(
                "TIMEOUT",
                "A sleeping script was not woken, so schedules and retries will not run either. "
                f"{_LOOK_AT.format('tick')}, and that its schedule in EventBridge is enabled.",
            )
        if not done["ok"]:
            raise _failure(done, f"The script did not finish. {_RUNNER}")
        return "A script slept, and the tick woke it."

    def clean_up(self) -> str:
        """A run that was killed left its agent, which the next run deletes."""
        try:
            for each in self.client.items("agents.list", prefix=_PREFIX, archived="all"):
                made = each["name"].removeprefix(_PREFIX).partition("-")[0]
                is_stale = made.isdecimal() and 10**9 < int(made) < time.time() - _STALE_SECONDS
                if is_stale:
                    with suppress(ItxError):
                        self.client.call("agents.delete", agent=each["name"])
            self.client.call("agents.delete", agent=self.agent)
        except ItxError as error:
            advice = f"Run `itx agents delete {self.agent}`."
            raise ItxError(error.code, f"{error.message} {advice}") from None
        return f"Deleted the agent {self.agent}, with its scripts."

    def _awaited(
        self, probe: Any, seconds: float, is_enough: Callable[[Any], object] = lambda _: False
    ) -> Any:
        """Poll the probe's execution until it completes, `is_enough` holds or the time is up."""
        deadline = time.monotonic() + seconds
        while True:
            found = self.client.call(
                "executions.get", execution_id=probe["executionId"], wait=_POLL_SECONDS
            )
            if found["status"] == "completed" or is_enough(found) or time.monotonic() > deadline:
                return found


def _failure(execution: Any, otherwise: str) -> ItxError:
    error = execution["error"]
    return ItxError("INTERNAL", f"The script failed. {error['message']}" if error else otherwise)
