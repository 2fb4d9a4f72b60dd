"""`itx questions`."""

from typing import Annotated

import typer

from itx.cli import arguments as a
from itx.cli.connection import connect
from itx.cli.groups import listing_group
from itx.cli.output import as_text, note, say, show
from itx.cli.timeline import question_lines

questions = listing_group("What scripts have asked people.")


@questions.command("list")
def list_questions(
    agent: Annotated[str | None, typer.Option(help="Only those in this agent's thread.")] = None,
    as_json: a.AsJson = False,
) -> None:
    """The open questions, oldest first."""
    found = list(connect().items("questions.list", **a.given(agent=agent)))
    if as_json:
        say(as_text(found))
        return
    for each in found:
        say(f"{each['questionId']}  {each['thread'] or each['executionId']}", "bold")
        for line in question_lines(each):
            say(line)
    if not found:
        note("No question is open.")


@questions.command("get")
def get_question(question_id: str, as_json: a.AsJson = False) -> None:
    """A question, open or closed."""
    show(connect().call("questions.get", question_id=question_id), as_json)


@questions.command("answer")
def answer_question(
    question_id: str,
    answer: Annotated[str, typer.Argument(help="One of its options, or any text if it has none.")],
    person: a.Sender = None,
    untrusted: Annotated[
        bool, typer.Option("--untrusted", help="The text is from outside the project.")
    ] = False,
    as_json: a.AsJson = False,
) -> None:
    """Answer a question, so that its script goes on."""
    sender = a.given(person=person, untrusted=untrusted)
    answered = connect().call("questions.answer", question_id=question_id, answer=answer, **sender)
    if as_json:
        say(as_text(answered))
    else:
        note("Answered.")
