"""The part of the fold that knows who has spoken, and whom each request acts for. Pure."""

from collections.abc import Collection

from itx.agents.events import InputAdded, TranscriptEntry
from itx.agents.state import AgentState
from itx.contexts.turns import Turn, turn_id
from itx.executions.events import ExecutionRequested
from itx.platform.actors import AGENT, PersonRef
from itx.streams.events import Event


def as_received(added: InputAdded, agent: str, state: AgentState) -> InputAdded:
    """A turn goes on into a sub-agent. In any other thread its person must consent afresh."""
    if added.turn is None or _is_from_parent(state, added):
        return added
    return added.replace(turn=added.turn.replace(id=turn_id(added.turn.id, agent)))


def turn_of_input(added: InputAdded, event: Event) -> Turn | None:
    """What input from outside adds to the turn that carries it."""
    if not added.is_outside:
        return None
    own_id = turn_id(added.cause or "", str(event.offset), event.created_at)
    if added.is_history:
        return _background(own_id)
    turn = added.turn or Turn.of(added.person, own_id)
    if added.policy == "dont-trigger-request":
        return turn.replace(payer=None, senders=[])
    return turn.sent_by(added.actor)


def turn_of_result(state: AgentState, added: InputAdded, event: Event) -> Turn | None:
    """A result that wakes the model takes up the turn of its script, however long ago that was."""
    scripts = (each.execution for each in state.pending_results)
    script = next((each for each in scripts if each.id == added.execution_id), None)
    if script and script.enqueued:
        return _background(script.turn.id)
    if script is None or added.policy == "dont-trigger-request":
        return None
    if script.turn.id == state.turn.id:
        return script.turn
    # The model has read other input since, which the person's earlier consent did not cover.
    return script.turn.replace(id=turn_id(script.turn.id, str(event.offset)))


def with_input(state: AgentState, added: InputAdded) -> AgentState:
    if added.is_outside or added.is_history:
        person = added.person if _is_in_own_words(state, added) else None
        return state.replace(speakers=state.speakers.with_words_of(person))
    is_correction = added.origin == "runtime" and added.policy != "dont-trigger-request"
    return state.replace(turn_goes_on=True) if is_correction else state


def with_script(state: AgentState, asked: ExecutionRequested) -> AgentState:
    """The model is shown the code and the outcome of a script that someone else runs here."""
    if not asked.enqueued:
        return state
    turn = asked.its_turn
    person = None if turn.others_spoke else turn.person
    return state.replace(speakers=state.speakers.with_words_of(person))


def next_turn(state: AgentState, taken: Collection[int] | None) -> Turn:
    """The turn of a request that takes these entries from the inbox, or with None all of them."""
    return Turn.joined(_carried(state, taken)).among(state.speakers)


def payers(state: AgentState, taken: Collection[int] | None) -> list[PersonRef | None]:
    """Whom that request could be counted to: those who asked for a reply, the latest first.

    None comes last, and stands for a sender who is no person.
    """
    found = [turn.payer for turn in reversed(_carried(state, taken)) if turn.senders]
    people = {each.account: each for each in found if each}
    return [*people.values()] if found and all(found) else [*people.values(), None]


def _carried(state: AgentState, taken: Collection[int] | None) -> list[Turn]:
    entries = [each for each in state.inbox if taken is None or each.offset in taken]
    turns = [turn for turn in map(_turn_of_entry, entries) if turn]
    return [state.turn, *turns] if state.turn_goes_on else turns


def _background(id: str) -> Turn:
    """Text that asks nothing. It changes the id of the turn that reads it, and not its person."""
    return Turn(id=id, has_strangers=False, others_spoke=False)


def _turn_of_entry(entry: TranscriptEntry) -> Turn | None:
    """A backlog that was read in format 1 has entries with no turn."""
    return entry.turn or (None if entry.is_inside else Turn(id=turn_id(str(entry.offset))))


def _is_in_own_words(state: AgentState, added: InputAdded) -> bool:
    """Whether it holds nothing but what its person wrote, or had this agent's parent write."""
    if added.turn is None:
        return added.taint is None  # A forward or a relayed message has its person's name on it.
    is_other_agent = added.actor.kind == AGENT and not _is_from_parent(state, added)
    return not (added.turn.others_spoke or is_other_agent)


def _is_from_parent(state: AgentState, added: InputAdded) -> bool:
    return (added.actor.kind, added.actor.name) == (AGENT, state.created.parent)
