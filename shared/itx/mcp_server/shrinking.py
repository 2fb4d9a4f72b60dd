"""An execution cut to the size of a result that an agent's own model is shown."""

from pydantic import Field

from itx.agents.truncation import shrunk_json
from itx.api.executions import ExecutionInfo
from itx.platform.jsontext import Json, dump_json
from itx.platform.texts import clip

_CUT = (
    "This was cut to fit. A script can read all of it, and return a smaller part: "
    'await ctx.os.executions.get({{ executionId: "{}" }})'
)


class ShownExecution(ExecutionInfo):
    cut: str | None = Field(None, description="If it was cut to fit: how to read the rest.")


def shrunk(execution: ExecutionInfo, max_chars: int) -> ShownExecution:
    """The writes are left whole, since they say what must not be repeated, and are bounded."""
    whole, error = ShownExecution(**dict(execution)), execution.error
    outcome_chars = _size(error.to_json() if error else execution.result)
    if outcome_chars + _size(execution.logs) <= max_chars:
        return whole
    lines = shrunk_json(execution.logs, max(max_chars - outcome_chars, max_chars // 4))
    logs = [str(line) for line in lines] if isinstance(lines, list) else [str(lines)]
    room = max_chars - _size(logs)
    if error and outcome_chars > room:
        error = error.replace(
            name=error.name and clip(error.name, 100),
            code=error.code and clip(error.code, 100),
            message=clip(error.message, room // 3),
            stack=error.stack and clip(error.stack, room // 4),
            details=shrunk_json(error.details, room // 3),
        )
    result = shrunk_json(execution.result, room)
    return whole.replace(
        result=result, error=error, logs=logs, cut=_CUT.format(execution.execution_id)
    )


def _size(value: Json) -> int:
    return len(dump_json(value))
