"""A thread's events, as a person reads them."""

import sys
import textwrap
from typing import Any

from itx.cli.output import as_text, has_colour, name_of, one_line, plain, say
from itx.platform.jsontext import arguments_text

_RESULT_LINES = 30
_RESULT_CHARS = 3_000
_REMARKS = {
    "agent/compacted": "Older turns were summarised.",
    "agent/imported": "The history above was imported.",
    "agent/stopped": "Stopped by {actor}.",
    "approval/requested": "Waiting for approval: {approvalId}",
    "itx/connection-awaited": "Waiting for an account to be connected to {key}.",
    "approval/decided": "The call was {verdict}.",
    "itx/question-closed": "The question was {status}.",
    "thread/archived": "Archived.",
    "thread/unarchived": "Unarchived.",
}


class _Fields(dict[str, Any]):
    """An imported event may lack any field."""

    def __missing__(self, _: str) -> str:
        return ""


def show_event(event: Any) -> None:
    """Prints nothing for the runtime's book-keeping."""
    payload = _Fields(event["payload"] if isinstance(event["payload"], dict) else {})
    payload["actor"] = name_of(event, payload["actor"])
    match event["type"]:
        case "agent/input-added" if payload["origin"] not in ("script", "runtime"):
            say(f"{payload['actor'] or 'user'}> {payload['content']}", "bold")
            _show_files(payload["files"])
        case "agent/message-sent":
            say(as_text(payload["text"]), "yellow" if payload["kind"] == "notice" else None)
            _show_files(payload["files"])
        case "agent/output-added" if not payload["requestId"]:
            _show_imported_reply(as_text(payload["content"]))
        case "itx/question-asked":
            say("\n".join(question_lines(payload)), "yellow")
        case "itx/execution-requested":
            _show_script(as_text(payload["code"]))
        case "itx/execution-completed":
            _show_outcome(payload)
        case kind if kind in _REMARKS:
            say(f"  {_REMARKS[kind].format_map(payload)}", "dim")


def question_lines(question: Any) -> list[str]:
    """Each line of the script's words is marked, so that none can pass for the command's own."""
    options, named = (
        each if isinstance(each, list) else [] for each in (question["options"], question["from"])
    )
    return [
        *(f"  ? {line}" for line in plain(as_text(question["question"])).splitlines()),
        *(f"    - {one_line(option, 200)}" for option in options),
        *([f"    For {' or '.join(map(one_line, named))}."] if named else []),
    ]


def _show_files(files: Any) -> None:
    for file in map(_Fields, (each for each in files or [] if isinstance(each, dict))):
        about = file["problem"] or f"{file['size']} bytes"
        say(f"  File: {one_line(file['path'] or file['name'])} ({one_line(about)})", "dim")


def event_line(event: Any) -> str:
    return "  ".join(one_line(event[name]) for name in ("offset", "createdAt", "type", "payload"))


def call_text(call: Any) -> str:
    """Never shortened: whoever approves a call must see all of it."""
    return f"ctx.{'.'.join(call['path'])}({arguments_text(call['args'])})"


def approval_facts(approval: Any) -> list[str]:
    """What an approver needs to know besides the call, a line for each fact."""
    approvers = ", ".join(approval["approverNames"] or approval["approvers"] or ["operators"])
    if not approval["selfApproval"]:
        approvers += ", but not whoever asked"
    if approval["askerMayApprove"]:
        approvers += ", or whoever asked"
    if approval["quorum"] > 1:
        approvers += f" ({len(approval['approvedBy'])} of {approval['quorum']} have approved)"
    askers = approval["askerNames"] or [name_of(approval, each) for each in approval["askedBy"]]
    facts = [
        *call_facts(approval),
        ("Asked by", ", ".join(askers)),
        ("The agent claims", approval["claim"]),
    ]
    until = f", until {approval['expiresAt']}"
    if approval["lenders"] and approval["confirmedBy"]:
        facts.append(("Confirmed by", approval["loan"]["person"]["name"]))
    elif approval["lenders"]:
        facts.append(("Who must confirm", lenders_text(approval) + until))
    if approval["needsApprover"]:
        facts.append(("Who may approve", approvers + until))
    return fact_lines(facts)


def call_facts(call: Any) -> list[tuple[str, str]]:
    """The labelled facts of an approval, or of a group of planned calls."""
    credentials = [f"{each['name']} ({each['kind']})" for each in call["credentials"]]
    return [
        *(("Why it waits", each["text"]) for each in call["reasons"]),
        ("Goes to", " ".join(filter(None, [call["method"], call["host"]]))),
        ("With", ", ".join(credentials)),
        *((label.capitalize(), value) for label, value in call["pinned"].items()),
    ]


def fact_lines(facts: list[tuple[str, str]]) -> list[str]:
    return [f"{label}: {' '.join(value.split())}" for label, value in facts if value]


def lenders_text(call: Any) -> str:
    names = " or ".join(each["person"]["name"] for each in call["lenders"])
    return f"{names}, whose own credential it would use"


def error_text(error: Any) -> str:
    """An error's code and message, followed by the first five frames of its stack."""
    fields = _Fields(error if isinstance(error, dict) else {"message": error})
    frames = [line for line in str(fields["stack"]).split("\n") if line.startswith("    at ")]
    return "\n".join([f"{fields['code'] or fields['name']}: {fields['message']}", *frames[:5]])


def writes_text(writes: Any) -> str:
    """Describes what a failed script had already changed, if it changed anything."""
    fields = _Fields(writes if isinstance(writes, dict) else {})
    calls = fields["calls"] if isinstance(fields["calls"], list) else []
    lines = [
        f"  {call['state']}: {call['call']}" + (f" ({call['detail']})" if call["detail"] else "")
        for call in (_Fields(each) for each in calls if isinstance(each, dict))
    ]
    if fields["incomplete"]:
        lines.append(f"  {fields['incomplete']}")
    return "\n".join(["Its writes before it ended:", *lines]) if lines else ""


def _show_imported_reply(reply: str) -> None:
    """An old history may have no other record of an answer. A script has events of its own."""
    from itx.agents.replies import Answer, read_reply

    if isinstance(reading := read_reply(reply), Answer):
        say(reading.text)


def _show_script(code: str) -> None:
    text = plain(code).strip("\n")
    if has_colour(sys.stdout):
        from pygments import highlight
        from pygments.formatters.terminal import TerminalFormatter
        from pygments.lexers.javascript import TypeScriptLexer

        text = highlight(text, TypeScriptLexer(), TerminalFormatter()).rstrip("\n")
    print("\n".join(f"  │ {line}" for line in text.split("\n")), flush=True)


def _show_outcome(done: _Fields) -> None:
    for line in done["logs"] if isinstance(done["logs"], list) else []:
        say(f"  · {one_line(line, 200)}", "dim")
    if not done["ok"]:
        say(_shortened("✗", error_text(done["error"])), "red")
        if writes := writes_text(done["writes"]):
            say(_shortened(" ", writes), "yellow")
    else:
        say(_shortened("✓", "" if done["result"] is None else as_text(done["result"])), "green")


def _shortened(mark: str, text: str) -> str:
    shown = "\n".join(text[:_RESULT_CHARS].split("\n")[:_RESULT_LINES])
    if len(shown) < len(text):
        shown += f"\n… {len(text) - len(shown):,} more characters"
    return f"  {mark} {textwrap.indent(shown, '    ').lstrip()}".rstrip()
