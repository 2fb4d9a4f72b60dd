"""A turn's progress as one message's content. Pure."""

from itx.agents.channel import Progress, ScriptProgress
from itx.features.slack.markup import escaped, inert
from itx.features.slack.posting import Part
from itx.platform.jsontext import Json

_TITLE_CHARS = 150
_TASK_STATUS = {"queued": "pending", "done": "complete", "failed": "error", "stopped": "error"}
_WORDS = {
    "queued": "Waiting to start",
    "running": "Running",
    "sleeping": "Sleeping",
    "held": "Waiting for approval",
    "connecting": "Waiting for an account to be connected",
    "asking": "Waiting for an answer",
    "done": "Done",
    "failed": "Failed",
    "stopped": "Stopped",
}


def progress_card(progress: Progress, *, outsiders_can_read: bool) -> Part:
    """Its `text` says all that its blocks do. Outsiders see nothing that the model chose."""
    heading = "Finished" if progress.is_over else "Working…"
    lines, tasks = [heading], []
    for number, script in enumerate(progress.scripts, 1):
        shown = script.replace(purpose=None, calls=[]) if outsiders_can_read else script
        title, doing = _line(shown.purpose or f"Script {number}"), _line(_doing(shown))
        lines.append(f"• {title}: {doing}")
        tasks.append(
            {
                "type": "task_card",
                "task_id": script.execution_id,
                "title": title,
                "status": _TASK_STATUS.get(script.status, "in_progress"),
                "details": _rich_text(doing),
            }
        )
    plan = {"type": "plan", "title": heading, "tasks": tasks}
    return {"text": escaped("\n".join(lines)), "blocks": [plan]}


def _doing(script: ScriptProgress) -> str:
    calls = ", ".join(f"ctx.{each}" for each in script.calls)
    return f"{_WORDS[script.status]} ({calls})" if calls else _WORDS[script.status]


def _line(text: str) -> str:
    return inert(text if len(text) <= _TITLE_CHARS else f"{text[: _TITLE_CHARS - 1]}…")


def _rich_text(text: str) -> Json:
    section = {"type": "rich_text_section", "elements": [{"type": "text", "text": text}]}
    return {"type": "rich_text", "elements": [section]}
