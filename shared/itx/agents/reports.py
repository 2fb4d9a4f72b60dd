"""How the outcome of a script or a turn is put to the model, the user or the asker. Pure."""

from itx.agents.events import InputAdded, MessageSent
from itx.agents.quoting import fenced
from itx.agents.script_shape import does_nothing
from itx.agents.state import AgentState, OpenExecution, PendingResult
from itx.agents.truncation import shrunk_yaml
from itx.executions.events import ExecutionCompleted, Writes
from itx.platform.actors import EXECUTION, Actor
from itx.platform.errors import ErrorCode, ItxError
from itx.platform.jsontext import Json
from itx.platform.outcomes import Outcome
from itx.platform.texts import clip
from itx.streams.events import Draft

_ANNOUNCED_CHARS = 10_000
_FRAMING_CHARS = 400


def report(state: AgentState, result: PendingResult, max_chars: int) -> list[Draft]:
    execution, done = result.execution, result.completion
    about = {"startedBy": str(execution.actor)} if execution.enqueued else {}
    replies = (entry.offset for entry in reversed(state.transcript) if entry.origin == "model")
    if execution.enqueued or next(replies, execution.offset) >= execution.offset:
        about["script"] = execution.excerpt  # It is not the one in the model's last reply.
    wakes = _wakes(execution, done, owes_answer=state.owes_typed_answer(execution.own_turn))
    content = _for_the_model(state, about, done, max(max_chars - _FRAMING_CHARS, 200))
    if wakes and done.ok:
        content += "\nIf that is enough, answer the user now."
    added = InputAdded(
        content=content,
        policy="after-current-request" if wakes else "dont-trigger-request",
        actor=Actor.of(EXECUTION, execution.id),
        origin="script",
        execution_id=execution.id,
        files=execution.viewed,
    )
    announced = {
        "never": False,
        "failure": not done.ok,
        "news": not done.ok or done.result is not None,
        "always": True,
    }[execution.announce]
    return [added.draft(), *([_announcement(done, execution).draft()] if announced else [])]


def _wakes(execution: OpenExecution, done: ExecutionCompleted, owes_answer: bool) -> bool:
    """A turn may end on a script only if the script sent a message or was empty on purpose."""
    if execution.enqueued or execution.stopped:
        return False
    if owes_answer or not done.ok or done.result is not None or done.logs or execution.viewed:
        return True
    return not (execution.spoke or does_nothing(execution.excerpt))


def _for_the_model(
    state: AgentState, about: dict[str, str], done: ExecutionCompleted, room: int
) -> str:
    """The writes have half of the room to themselves, so that no long error can crowd them out."""
    writes, writes_cut = "", False
    if listed := _by_state(done.writes):
        writes, writes_cut = shrunk_yaml({"writes": listed}, room // 2)
    outcome, was_cut = shrunk_yaml({**about, **_outcome(done)}, room - len(writes))
    lines = [fenced(outcome + writes if outcome.endswith("\n") else f"{outcome}\n{writes}", "yaml")]
    if (was_cut or writes_cut) and "os" in state.capabilities:
        read = f'await ctx.os.executions.get({{ executionId: "{done.execution_id}" }})'
        read = read if done.result is None else f"({read}).result"
        lines.append(f"This was cut to fit. A script can read all of it: {read}")
    elif was_cut or writes_cut:
        lines.append("This was cut to fit. To see more, read it again and return a smaller part.")
    if done.error and listed:
        lines.append(
            "Nothing was undone. Do not repeat a write that was made, and check one "
            "that is unknown or partial first."
        )
    elif done.error and done.writes:
        lines.append("It had made no writes.")
    return "\n".join(lines)


def _by_state(writes: Writes | None) -> dict[str, Json]:
    """Each state has its own list, so that cutting a long one loses nothing from the others."""
    if writes is None:
        return {}
    listed: dict[str, Json] = {"counts": writes.counts} if writes.counts else {}
    if writes.incomplete:
        listed["incomplete"] = writes.incomplete
    for each in writes.calls:
        line = f"{each.call} ({each.detail})" if each.detail else each.call
        listed.setdefault(each.state, []).append(line)
    return listed


def _outcome(done: ExecutionCompleted) -> dict[str, Json]:
    outcome: dict[str, Json] = {"ok": done.ok}
    if done.error:
        outcome["error"] = done.error.model_dump(exclude_none=True)
    else:
        outcome["result"] = done.result
    return {**outcome, "console": done.logs} if done.logs else outcome


def _announcement(done: ExecutionCompleted, execution: OpenExecution) -> MessageSent:
    if done.error:
        label = done.error.code or done.error.name
        whose = "" if execution.announce == "always" else f" of `{execution.actor}`"
        text = f"The script{whose} failed:\n{fenced(clip(f'{label}: {done.error.message}', 3_000))}"
    elif isinstance(done.result, str) and done.result.strip():
        text = clip(done.result, _ANNOUNCED_CHARS)
    elif done.result is not None:
        text = fenced(shrunk_yaml(done.result, _ANNOUNCED_CHARS)[0], "yaml")
    else:
        text = "Done."
    if done.error and (writes := _by_state(done.writes)):
        # Arguments are shown only where somebody typed the command.
        if execution.announce != "always":
            writes = {key: writes[key] for key in ("counts", "incomplete") if key in writes}
        text += f"\nIts writes before it ended:\n{fenced(shrunk_yaml(writes, 3_000)[0], 'yaml')}"
    if done.logs and (done.error or execution.announce == "always"):
        text += "\n" + fenced(clip("\n".join(done.logs), 3_000))
    return MessageSent(text=text, kind="result")


def outcome_of_turn(name: str, state: AgentState) -> Outcome:
    """What a call that asked an agent gets: the answer, null for silence, or an error."""

    def failed(code: ErrorCode, what: str) -> Outcome:
        ran_scripts = (
            state.summary
            or state.executions
            or any(each.origin == "script" for each in state.transcript + state.inbox)
        )
        caution = " Its scripts may have taken effect: check before you repeat the work."
        return Outcome.failed(
            ItxError(code, f"The agent {name} {what}{caution if ran_scripts else ''}")
        )

    if state.archived:
        return failed("CONFLICT", "is archived.")
    if state.paused:
        return failed("LIMIT_EXCEEDED", f"paused. {state.paused}")
    if state.ending == "stopped":
        return failed("CANCELLED", "was stopped.")
    if state.ending == "failed":
        return failed("UPSTREAM", f"said: {state.answer}")
    return Outcome(value=state.answer)
