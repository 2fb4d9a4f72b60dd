"""The `parser` function: hostile bytes, with a role that allows nothing and so no backend."""

from typing import Any

# The build follows imports, and this is the program that the child processes run.
import itx.parsers.child  # noqa: F401
from itx.parsers.processes import ChildProcesses
from itx.platform.aws.function import Event, reply_to

_CHILDREN = ChildProcesses()


def handle(event: dict[str, Any], context: object) -> dict[str, Any]:
    return reply_to(Event.model_validate(event), _CHILDREN).to_json()
