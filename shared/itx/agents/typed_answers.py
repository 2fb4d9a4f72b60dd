"""Messages that ask for an answer which fits a schema. Pure.

Such a message shares no model request with another, so that one reply never has to serve two
askers. While its script is parked, other messages take their turns.
"""

from dataclasses import replace

from itx.agents.events import MessageSent
from itx.agents.replies import Answer, Feedback, ParsedReply, Script
from itx.agents.reply_markdown import after_leading_thoughts
from itx.agents.reply_schema import Mismatch, ReplySchema
from itx.agents.state import AgentState, TypedQuestion
from itx.models.model import ModelReply
from itx.platform.errors import ItxError
from itx.platform.jsontext import dump_json, parse_json
from itx.platform.outcomes import Failure


def read_typed(parsed: ParsedReply, reply: ModelReply, schema: ReplySchema) -> ParsedReply:
    """What a reply amounts to when its answer must fit `schema`. Raise if it never will."""
    if reply.stop_reason == "refused":
        raise ItxError("UPSTREAM", "The model declined to answer.")
    text = after_leading_thoughts(reply.text).strip()
    # JSON may well look like a tool call, or hold a think tag in a string.
    if reply.stop_reason == "end" and _is_json(text):
        parsed = Answer(text, remembered=text)
    if isinstance(parsed, Script):
        return parsed
    if isinstance(parsed, Feedback):
        return replace(parsed, partial_answer=None)
    found = schema.read(text)
    if isinstance(found, Mismatch):
        mistake = f"none fitted the schema. {' '.join(found.problems).rstrip('.')}"
        return Feedback(found.correction, mistake=mistake, remembered=parsed.remembered)
    return Answer(dump_json(found), found, remembered=parsed.remembered)


def notice(state: AgentState, text: str, error: Failure) -> MessageSent:
    """Word that ends a turn, and so also fails the typed answer that was owed, if one was."""
    sent = MessageSent(text=text, kind="notice")
    return sent.replace(error=error, in_reply_to=state.typed.offset) if state.typed else sent


def unanswered_notice(state: AgentState, question: TypedQuestion) -> MessageSent:
    error = _why_unanswered(state)
    text = f"I could not answer. {error.message}"
    return MessageSent(text=text, kind="notice", error=error, in_reply_to=question.offset)


def _why_unanswered(state: AgentState) -> Failure:
    if state.archived:
        return Failure(code="CANCELLED", message="The thread is archived.")
    if state.ending == "stopped":
        return Failure(code="CANCELLED", message="The agent was stopped.")
    if state.paused:
        return Failure(code="LIMIT_EXCEEDED", message=state.paused)
    return Failure(code="CANCELLED", message="The turn was interrupted.")


def _is_json(text: str) -> bool:
    try:
        parse_json(text)
    except ItxError:
        return False
    return True
