"""How each event changes an agent's state. Pure: the same stream always gives the same state."""

import logging
from collections.abc import Sequence
from functools import partial
from typing import get_args

from pydantic import ValidationError

from itx.agents import acting, transcript
from itx.agents import events as e
from itx.agents.state import (
    AgentState,
    Child,
    Delivery,
    Note,
    OpenExecution,
    OpenQuestion,
    OpenRequest,
    PendingRequest,
    PendingResult,
    PutOffRequest,
    Route,
    TypedQuestion,
)
from itx.contexts.threads import MAX_TYPED_URLS
from itx.contexts.turns import Speakers
from itx.executions.events import (
    ApprovalDecided,
    ApprovalRequested,
    ConnectionAwaited,
    ExecutionCompleted,
    ExecutionRequested,
    QuestionAsked,
    QuestionClosed,
)
from itx.models.model import MAX_IMAGES
from itx.platform.actors import RUNTIME, Actor
from itx.platform.clock import epoch_seconds
from itx.platform.texts import clip
from itx.streams.cursor import Fold
from itx.streams.events import Event, system_type_prefixes
from itx.streams.retired import Skipped

logger = logging.getLogger(__name__)

PAYLOADS: dict[str, type[e.AgentPayload]] = {each.type: each for each in get_args(e.AgentPayload)}

_EXCERPT_CHARS = 400
_REMEMBERED_CHILDREN = 256
_REMEMBERED_ASKERS = 10
_STOPPED = (
    "{} stopped you here, and your open scripts were cancelled. Do not take that work up again "
    "unless you are asked to."
)
_STOPPED_UNREAD = (
    "You were stopped before you came to the message above. Do not act on it unless you are asked "
    "to again."
)
_INTERRUPTED = "You were interrupted here, and that turn has ended. Answer only what follows."


def agent_fold(channel_kinds: Sequence[str]) -> Fold[AgentState]:
    return Fold(AgentState, partial(fold, channel_kinds=channel_kinds), version=10)


def fold(state: AgentState, event: Event, channel_kinds: Sequence[str] = ()) -> AgentState:
    if (readership := state.readership.after(event, channel_kinds)) is not state.readership:
        state = state.replace(readership=readership)
    if event.type in PAYLOADS:
        try:
            payload = PAYLOADS[event.type].model_validate(event.payload or {})
        except ValidationError:
            logger.warning("Skipping the malformed %s at offset %s", event.type, event.offset)
            return state
        return _apply(state, payload, event)
    if not event.type.startswith(system_type_prefixes(channel_kinds)):
        logger.warning("Skipping the unknown event type at offset %s", event.offset)
    elif event.type.endswith(e.ROUTE_SUFFIX):
        if event.payload is None:
            return state.replace(route=None, outbox=[each for each in state.outbox if each.started])
        kind = event.type.removesuffix(e.ROUTE_SUFFIX)
        return state.replace(route=Route(kind=kind, address=event.payload))
    elif event.type.endswith(e.RECEIVED_SUFFIX):
        return _follow_up(state, event)
    else:
        logger.warning("Skipping the unknown event type %s", event.type)
    return state


def _apply(state: AgentState, payload: e.AgentPayload, event: Event) -> AgentState:
    """Each type of event has one rule here, and mypy fails if one is missing."""
    match payload:
        # Setting up
        case e.AgentCreated():
            return state.replace(created=payload, created_at=event.created_at)
        case e.AgentImported():
            return _imported(state, payload, event)
        case e.AgentConfigured(settings=settings):
            return state.replace(settings=settings, prompt_ceiling=None)
        case e.PresetChosen(preset=preset):
            return state.replace(created=state.created.replace(preset=preset), prompt_ceiling=None)
        case e.AgentSeeded():
            version = max(state.seed_version, payload.version)
            return state.replace(context_id=payload.context_id, seed_version=version)
        case e.CapabilityNoted():
            return _noted(state, payload)

        # A turn
        case e.InputAdded():
            return (_input_waits if payload.waits else _input_added)(state, payload, event)
        case e.InputTaken():
            return _input_taken(state, event)
        case e.BacklogRead(entries=entries):
            return transcript.with_backlog_read(state, entries)
        case e.RequestStarted():
            return _request_started(state, payload)
        case e.RequestCompleted():
            return _request_completed(state, payload, event)
        case e.RetryDue():
            return _await_request(state, event).replace(retry_at=None, ending=None)
        case e.RequestCancelled():
            return _request_cancelled(state, payload, event)
        case e.OutputAdded():
            return _output_added(state, payload, event)
        case e.Compacted():
            return _compacted(state, payload)
        case e.Paused(reason=reason, is_personal=is_personal):
            state = state.replace(pending_request=None, put_off=None)
            return state.replace(paused=reason, pause_is_personal=is_personal)
        case e.Stopped():
            return _stopped(state, payload, event)
        case e.AsksAnswered(call_ids=answered):
            return state.replace(asks=[ask for ask in state.asks if ask.call_id not in answered])

        # Scripts, and what they do
        case ExecutionRequested():
            return _execution_requested(state, payload, event)
        case ExecutionCompleted():
            return _execution_completed(state, payload, event)
        case e.ScriptSpoke(execution_id=execution_id):
            return _has_spoken(state, execution_id)
        case e.FileViewed():
            return _file_viewed(state, payload)
        case e.UsageRecorded():
            return state.replace(spend=state.spend.plus(payload.usage, payload.cost_micros))
        case e.ChildCreated():
            children = [*state.children, Child(name=payload.name, cause=payload.cause)]
            return state.replace(children=children[-_REMEMBERED_CHILDREN:])

        # The channel
        case e.MessageSent():
            return _message_sent(state, payload, event)
        case ApprovalRequested() | ApprovalDecided():
            return _deliver(state, event)
        case QuestionAsked(question_id=question_id):
            asked = OpenQuestion(id=question_id, offset=event.offset)
            return _deliver(state.replace(questions=[*state.questions, asked]), event)
        case QuestionClosed(question_id=question_id):
            rest = [each for each in state.questions if each.id != question_id]
            return _deliver(state.replace(questions=rest), event)
        case e.DeliveryStarted():
            return _delivery_started(state, payload)
        case e.Postponed(offset=offset, until=until):
            return state.replace(postponed={**state.postponed, offset: epoch_seconds(until)})
        case e.FollowedUp():
            return _followed_up(state, payload)

        # Archiving
        case e.ArchiveScheduled(expires_at=expires_at):
            return state.replace(archive_by=epoch_seconds(expires_at))
        case e.ArchiveCancelled():
            return state.replace(archive_by=None)
        case e.Archived():
            state = _cancel_request(state, "archived")
            state = state.replace(archived=True, archive_by=None, retry_at=None, put_off=None)
            may_have_asked = state.questions or (state.created.parent and state.executions)
            return _deliver(_follow_up(state, event) if may_have_asked else state, event)
        case e.Unarchived():
            return _follow_up(state.replace(archived=False), event)

        case ConnectionAwaited() | Skipped():
            return state


def _input_added(state: AgentState, added: e.InputAdded, event: Event) -> AgentState:
    state = acting.with_input(transcript.with_input(state, added, event), added)
    state = state.replace(own_turn=_own_turn_after(state, added, event))
    if added.typed_urls:
        earlier = [url for url in state.typed_urls if url not in added.typed_urls]
        state = state.replace(typed_urls=[*earlier, *added.typed_urls][-MAX_TYPED_URLS:])
    if added.outsiders_can_read:
        state = state.replace(outsiders_can_read=True)
    if added.execution_id:
        rest = [each for each in state.pending_results if each.execution.id != added.execution_id]
        state = state.replace(pending_results=rest)
    if added.is_outside:
        opening = added.content.strip() or ", ".join(file.name for file in added.files)
        title = state.title or " ".join(opening[:400].split())[:80]
        state = state.replace(
            title=title, last_input_offset=event.offset, last_input_at=event.created_at
        )
    if added.answers:  # A model that keeps asking is not running away while a person answers.
        state = state.replace(answered_at=event.offset, requests_in_a_row=0)
    if added.policy == "dont-trigger-request":
        return state
    if added.json_schema is not None:
        typed = TypedQuestion(offset=event.offset, json_schema=added.json_schema)
        state = state.replace(typed_questions=[*state.typed_questions, typed])
    if added.is_outside:
        state = _with_failover_for(state, added).replace(
            cause=added.cause or state.cause,
            asked_by=_askers(state, added),
            requests_in_a_row=0,
            retries=0,
            compaction_failed=False,
            paused=None,
            answer=state.answer if state.asks else None,
            ending=None,
            asks=[*state.asks, added.ask] if added.ask else state.asks,
        )
    if added.execution_id and state.pause_is_personal:
        state = state.replace(paused=None)
    if added.policy == "interrupt-current-request":
        state = _interrupted(state)
    return _await_request(state, event, debounced=added.is_outside)


def _own_turn_after(state: AgentState, added: e.InputAdded, event: Event) -> int | None:
    if added.policy == "dont-trigger-request":
        return state.own_turn
    if added.own_turn or added.json_schema is not None:
        return event.offset
    for each in state.pending_results:
        if each.execution.id == added.execution_id:
            return each.execution.own_turn
    return None if added.is_outside and not state.model_is_asked else state.own_turn


def _with_failover_for(state: AgentState, added: e.InputAdded) -> AgentState:
    goes_on = state.model_is_busy or state.retry_at is not None
    unattended = added.is_unattended or (state.unattended and goes_on)
    state = state.replace(unattended=unattended, later_tries=0)
    # If input started the models afresh in mid-turn, a trickle would never reach a fallback.
    return state if state.model_is_busy else state.replace(failed_models={}, fallback=None)


def _input_waits(state: AgentState, added: e.InputAdded, event: Event) -> AgentState:
    if added.policy == "interrupt-current-request" and (state.request or state.put_off):
        state = _interrupted(state).replace(pending_request=None)
    # Input that awaits a later try has it now, or this message's turn would carry it unanswered.
    retry_at = state.retry_at and min(state.retry_at, event.at)
    return state.replace(waiting=[*state.waiting, event], retry_at=retry_at)


def _input_taken(state: AgentState, taken: Event) -> AgentState:
    if not state.waiting:
        return state
    event, *rest = state.waiting
    added = e.InputAdded.model_validate(event.payload).replace(policy="after-current-request")
    state = _input_added(state.replace(waiting=rest), added, event)
    if event.offset < state.stopped_at:
        return _told(state, _STOPPED_UNREAD, taken).replace(pending_request=None, ending="stopped")
    return _await_request(state, taken)


def _told(state: AgentState, notice: str, event: Event) -> AgentState:
    """The model is shown the notice with its next request."""
    added = e.InputAdded(
        content=notice, actor=RUNTIME, origin="runtime", policy="dont-trigger-request"
    )
    return transcript.with_input(state, added, event)


def _askers(state: AgentState, added: e.InputAdded) -> list[Actor]:
    earlier = [each for each in state.asked_by if state.model_is_busy and each != added.actor]
    return [*earlier, added.actor][-_REMEMBERED_ASKERS:]


def _request_started(state: AgentState, started: e.RequestStarted) -> AgentState:
    request = OpenRequest(
        id=started.request_id,
        model=started.model,
        purpose=started.purpose,
        reply_follows=started.reply_follows,
    )
    ceiling = state.prompt_ceiling if started.model == state.model else None
    # Each batch of messages is new input, however long ago it arrived.
    taken = {each.offset for each in state.inbox} if started.taken is None else {*started.taken}
    if any(it.offset in taken and not (it.is_inside or it.quiet) for it in state.inbox):
        state = state.replace(requests_in_a_row=0)
    if started.recalled:
        state = state.replace(speakers=state.speakers.joined(started.recalled))
    state = transcript.with_inbox_read(state, started.taken).replace(
        cause=state.cause_of(started.taken),
        turn=acting.next_turn(state, started.taken).replace(payer=started.payer),
        turn_goes_on=True,
        request=request,
        put_off=None,
        retry_at=None,
        model=started.model,
        prompt_ceiling=ceiling,
        ceiling_is_guess=state.ceiling_is_guess and ceiling is not None,
    )
    if started.purpose == "compaction":
        return state
    return state.replace(pending_request=None, requests_in_a_row=state.requests_in_a_row + 1)


def _request_completed(state: AgentState, done: e.RequestCompleted, event: Event) -> AgentState:
    request, state = state.request, state.replace(request=None)
    if done.usage:
        state = state.replace(spend=state.spend.plus(done.usage, done.cost_micros))
    if done.retry_below_tokens:
        return _retry_request(state, request, event).replace(
            prompt_ceiling=done.retry_below_tokens, ceiling_is_guess=done.is_guess
        )
    if done.falls_back:
        failed = {**state.failed_models, done.model or "": done.error.code if done.error else None}
        return _retry_request(state, request, event).replace(failed_models=failed, retries=0)
    if done.ok and state.failed_models:
        state = state.replace(failed_models={}, fallback=done.model)
    if request and request.purpose == "compaction":
        return state.replace(compaction_failed=not done.ok)
    if not done.ok:
        state = state.replace(failed_models={}, fallback=None)
    if done.retry_at:
        state = state.replace(
            retry_at=epoch_seconds(done.retry_at), later_tries=state.later_tries + 1
        )
    if not done.ok and state.retries:
        state = state.replace(prompt_ceiling=None)  # The prompt's length was not the cause.
    if done.ok and state.compaction_failed:
        state = state.replace(replies_without_summary=state.replies_without_summary + 1)
    if done.ok and request and request.reply_follows and not request.cancel_for:
        state = _await_request(state, event)
    return state.replace(retries=0, ending=None if done.ok else "failed")


def _request_cancelled(state: AgentState, gone: e.RequestCancelled, event: Event) -> AgentState:
    request, state = state.request, state.replace(request=None)
    if gone.usage:
        state = state.replace(spend=state.spend.plus(gone.usage, gone.cost_micros))
    if gone.put_off and request:
        put_off = PutOffRequest(until=gone.put_off.until, tried=gone.put_off.tried, request=request)
        return _retry_request(state, request, event).replace(put_off=put_off, retries=state.retries)
    if gone.reason == "lost":
        return _retry_request(state, request, event)
    if gone.reason == "interrupted" and not state.pending_request:
        return _told(state, _INTERRUPTED, event)  # The next request is for another message.
    return _await_request(state, event) if gone.reason == "archived" else state


def _output_added(state: AgentState, output: e.OutputAdded, event: Event) -> AgentState:
    # An imported history may have replies with no record of their requests.
    unrequested = state.request is None and output.request_id is None
    content = output.content if output.remembered is None else output.remembered
    return transcript.with_output(state, content, event, answers_inbox=unrequested)


def _compacted(state: AgentState, compacted: e.Compacted) -> AgentState:
    state = transcript.compacted(state, compacted.summary, compacted.through)
    # A guessed ceiling may be wrong. If it was right, one more refusal will set it again.
    ceiling = None if state.ceiling_is_guess else state.prompt_ceiling
    return state.replace(compaction_failed=False, replies_without_summary=0, prompt_ceiling=ceiling)


def _stopped(state: AgentState, stopped: e.Stopped, event: Event) -> AgentState:
    was_busy = state.pending_request or state.request or state.executions or state.pending_results
    if was_busy and state.ending != "stopped":
        told = e.InputAdded(content=_STOPPED.format(stopped.actor), actor=RUNTIME, origin="runtime")
        state = transcript.with_input(state, told, event)
    state = _cancel_request(state, "stopped").replace(
        pending_request=None,
        put_off=None,
        retry_at=None,
        ending="stopped",
        stopped_at=event.offset,
        turn_goes_on=False,
        executions=[each.replace(stopped=True) for each in state.executions],
        pending_results=[
            each.replace(execution=each.execution.replace(stopped=True))
            for each in state.pending_results
        ],
    )
    return _follow_up(state, event)


def _execution_requested(state: AgentState, asked: ExecutionRequested, event: Event) -> AgentState:
    execution = OpenExecution(
        id=asked.execution_id,
        offset=event.offset,
        at=event.at,
        excerpt=clip(asked.code, _EXCERPT_CHARS),
        enqueued=asked.enqueued,
        announce=asked.announce,
        actor=asked.actor,
        own_turn=state.own_turn,
        turn=asked.its_turn if asked.enqueued else asked.turn or state.turn,
    )
    return acting.with_script(state, asked).replace(executions=[*state.executions, execution])


def _execution_completed(state: AgentState, done: ExecutionCompleted, event: Event) -> AgentState:
    """The search starts with the newest, since the old ones are mostly parked."""
    scripts = state.executions
    for index in reversed(range(len(scripts))):
        if scripts[index].id == done.execution_id:
            result = PendingResult(
                execution=scripts[index], completion=done, offset=event.offset, at=event.created_at
            )
            return state.replace(
                executions=scripts[:index] + scripts[index + 1 :],
                pending_results=[*state.pending_results, result],
            )
    return state


def _message_sent(state: AgentState, sent: e.MessageSent, event: Event) -> AgentState:
    if sent.kind != "result" and state.asks and not _is_of_own_turn(state, sent):
        state = state.replace(answer=sent.text)
    if sent.in_reply_to is not None:
        rest = [each for each in state.typed_questions if each.offset != sent.in_reply_to]
        state = state.replace(typed_questions=rest)
    if sent.kind == "message":
        state = _has_spoken(state, sent.execution_id)
    return _deliver(state, event)


def _is_of_own_turn(state: AgentState, sent: e.MessageSent) -> bool:
    """Whether it was said in a turn that one message has to itself."""
    scripts = (each.own_turn for each in state.executions if each.id == sent.execution_id)
    return sent.in_reply_to is not None or next(scripts, state.own_turn) is not None


def _has_spoken(state: AgentState, execution_id: str | None) -> AgentState:
    """An older event does not name its script, and so counts for every open one."""
    executions = [
        each.replace(spoke=True) if execution_id in (each.id, None) else each
        for each in state.executions
    ]
    return state.replace(executions=executions)


def _file_viewed(state: AgentState, viewed: e.FileViewed) -> AgentState:
    executions = [
        each.replace(viewed=[*each.viewed, viewed.file][-MAX_IMAGES:])
        if each.id == viewed.execution_id
        else each
        for each in state.executions
    ]
    return state.replace(executions=executions)


def _imported(state: AgentState, imported: e.AgentImported, event: Event) -> AgentState:
    """An import keeps the conversation only. No setting, grant or person comes from a file."""
    conversation = AgentState(
        created=e.AgentCreated(source=imported.source),
        created_at=state.created_at or event.created_at,
        title=state.title,
        readership=state.readership,
        notes=state.notes,
        spend=state.spend,
        speakers=Speakers(has_others=True),
        summary=state.summary,
        transcript=transcript.conversation_with_results(state),
        last_input_offset=event.offset,
        last_input_at=event.created_at,
    )
    return transcript.settled(conversation)


def _noted(state: AgentState, noted: e.CapabilityNoted) -> AgentState:
    revision = state.notes[noted.name].revision + 1 if noted.name in state.notes else 1
    note = Note(instructions=noted.instructions, revision=revision)
    return state.replace(notes={**state.notes, noted.name: note})


def _delivery_started(state: AgentState, started: e.DeliveryStarted) -> AgentState:
    outbox = [
        each.replace(started=True) if each.event.offset == started.offset else each
        for each in state.outbox
    ]
    return state.replace(outbox=outbox)


def _followed_up(state: AgentState, done: e.FollowedUp) -> AgentState:
    return state.replace(
        follow_ups=[each for each in state.follow_ups if each.offset != done.offset],
        outbox=[each for each in state.outbox if each.event.offset != done.offset],
        postponed={offset: at for offset, at in state.postponed.items() if offset != done.offset},
    )


def _await_request(state: AgentState, event: Event, debounced: bool = False) -> AgentState:
    first_at = state.pending_request.first_at if state.pending_request else event.at
    return state.replace(
        pending_request=PendingRequest(first_at=first_at, last_at=event.at, debounced=debounced)
    )


def _retry_request(state: AgentState, request: OpenRequest | None, event: Event) -> AgentState:
    """The request gave no reply, so it is made again and does not count towards the limit."""
    was_counted = not (request and request.purpose == "compaction")
    in_a_row = max(state.requests_in_a_row - was_counted, 0)
    return _await_request(state, event).replace(
        retries=state.retries + 1, requests_in_a_row=in_a_row
    )


def _interrupted(state: AgentState) -> AgentState:
    """A request that was put off is opened again, so that its askers hear how it has ended."""
    if state.put_off:
        state = state.replace(request=state.put_off.request, put_off=None)
    return _cancel_request(state, "interrupted")


def _cancel_request(state: AgentState, reason: str) -> AgentState:
    if state.request is None or state.request.cancel_for == "stopped":
        return state
    return state.replace(request=state.request.replace(cancel_for=reason))


def _follow_up(state: AgentState, event: Event) -> AgentState:
    return state.replace(follow_ups=[*state.follow_ups, event])


def _deliver(state: AgentState, event: Event) -> AgentState:
    return state.replace(outbox=[*state.outbox, Delivery(event=event)]) if state.route else state
