"""`itx explain`."""

import time
from typing import Annotated

import typer

from itx.cli import arguments as a
from itx.cli.connection import connect
from itx.cli.output import as_text, note, say
from itx.cli.timeline import lenders_text
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json

_PATIENCE_SECONDS = 120
_VERDICTS = {
    "goes": ("would go", "green"),
    "asks": ("would wait for approval", "yellow"),
    "refused": ("would be refused", "red"),
}


def explain(
    call: Annotated[str, typer.Argument(help="Such as 'ctx.ops.restart(\"checkout\")'.")],
    agent: Annotated[str, typer.Option(help="Whose call it is. The agent need not exist.")],
    tainted: Annotated[
        bool, typer.Option("--tainted", help="Suppose that it has read untrusted text.")
    ] = False,
    preset: Annotated[str | None, typer.Option(help="For an agent that does not exist.")] = None,
    person: Annotated[str | None, typer.Option(help="Whom it acts for.")] = None,
    others_spoke: Annotated[
        bool, typer.Option("--others-spoke", help="Suppose that others have spoken in the thread.")
    ] = False,
    as_json: a.AsJson = False,
) -> None:
    """Say whether an agent's call would go, wait or be refused, and why, without making it."""
    client, deadline = connect(), time.monotonic() + _PATIENCE_SECONDS
    question = a.given(agent=agent, call=call, tainted=tainted, preset=preset)
    question |= a.given(person=person, others_spoke=others_spoke)
    answer = client.call("explanations.ask", **question, wait=5)
    while answer["status"] == "pending":
        if time.monotonic() > deadline:
            raise ItxError("TIMEOUT", "No runner has answered. `itx doctor` checks the runner.")
        answer = client.call("explanations.get", explanation_id=answer["explanationId"], wait=10)
    if as_json:
        say(as_text(answer))
    if answer["error"]:
        raise ItxError("BAD_REQUEST", answer["error"]["message"])
    if not as_json:
        _show(answer)


def _show(answer: Json) -> None:
    if answer["isNew"]:
        note(f"There is no agent {answer['agent']}, so this is for a new one.")
    words, colour = _VERDICTS[answer["outcome"]]
    say(f"It {words}{', as far as can be told' if _may_yet_ask(answer) else ''}.", colour)
    if taint := answer["tainted"]:
        say(f"The thread is tainted. What it read: {taint['kind']}, from {taint['source']}.")
    if answer["paused"]:
        say("The project is paused, so nothing runs until `itx resume`.", "yellow")
    say("")
    for each in answer["calls"]:
        indent = "  " * each["depth"]
        where = " ".join(filter(None, [each["method"], each["host"]]))
        name = f"ctx.{'.'.join(each['path'])}{f' ({where})' if where else ''}"
        say(f"{indent}{name} {_VERDICTS[each['outcome']][0]}", "bold")
        for reason in each["reasons"]:
            say(f"{indent}  {reason['text']}")
            if reason["remedy"]:
                say(f"{indent}    To change that: {reason['remedy']}")
        if each["outcome"] == "asks":
            if each["lenders"]:
                say(f"{indent}  Who must confirm: {lenders_text(each)}")
            if each["needsApprover"]:
                say(f"{indent}  Who may approve: {_approvers(each)}")
    if answer["partial"]:
        say("\nAny call that follows a result is not shown, and is judged when it is made.")


def _may_yet_ask(answer: Json) -> bool:
    return bool(answer["partial"] and answer["outcome"] == "goes")


def _approvers(call: Json) -> str:
    who = ", ".join(call["approverNames"] or ["an operator"])
    who += "" if call["selfApproval"] else ", but not whoever asked"
    if call["askerMayApprove"]:
        return f"{who}, or whoever asked"
    return f"{who} ({call['quorum']} must agree)" if call["quorum"] > 1 else who
