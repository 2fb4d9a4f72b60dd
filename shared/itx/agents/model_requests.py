"""An agent's model requests: starting one, and recording what came of it."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass
from functools import partial
from itertools import takewhile

from itx.agents import acting, failover, transcript, typed_answers
from itx.agents import events as e
from itx.agents.agent_lease import AT_ONCE, NO_TIME, AgentLease, NextLook
from itx.agents.agents import Agents
from itx.agents.batches import Batch, inbox_has_room, read_backlog
from itx.agents.budgets import Budgets, Payer, counting
from itx.agents.channel_jobs import Channels, draft_shower
from itx.agents.compaction import MAX_RETRIES, Compaction, conversation_room, retry_shorter
from itx.agents.decisions import request_time
from itx.agents.prompt import reply_request
from itx.agents.prompt_sources import PromptSources
from itx.agents.replies import Answer, Feedback, ParsedReply, Script, read_reply, summary_in
from itx.agents.reply_drafts import DraftWriter
from itx.agents.reply_schema import ParseSchema
from itx.agents.seeding import Ready
from itx.agents.settings import DEFAULT_DEBOUNCE_MS
from itx.agents.state import AgentState, OpenRequest, PendingRequest
from itx.agents.thread import Thread
from itx.executions.events import ExecutionRequested
from itx.executions.executions import Executions, Prepared
from itx.executions.pausing import Pause, recheck_seconds
from itx.models.catalog import Models
from itx.models.model import Cancelled, ModelBusy, ModelReply, ModelRequest, Tried, Usage
from itx.models.settings import MAX_SECONDS
from itx.platform.actors import AGENT, RUNTIME, Actor, PersonRef
from itx.platform.backend import Backend
from itx.platform.clock import epoch_seconds, is_ahead, iso_time
from itx.platform.errors import ItxError
from itx.platform.ids import new_id
from itx.platform.outcomes import Failure
from itx.platform.table import Action
from itx.platform.tracing import within
from itx.streams.events import Draft
from itx.streams.wakes import send_wake

logger = logging.getLogger(__name__)

REQUEST_SECONDS = 420
"""The longest that a model can take, retries included."""
_MAX_CORRECTIONS = 3
"""A model that needs more in a row is unlikely to get it right, and its user is waiting."""
_MAX_REPLIES_WITHOUT_SUMMARY = 3
"""After this many, excerpts replace the older turns for good, so that the state stays bounded."""
_HANG_UP_SECONDS = 1
"""How long a cancelled request has to say what it used."""
_UNUSABLE = (
    "kept sending replies that could not be used, though it was told why ({}). Ask again, or use "
    "another model."
)
_PROJECT_PAUSED = "An operator has paused this project. I will go on when it is resumed."
_WILL_RETRY = "I will try again by myself, for up to six hours."
_CUT_OFF = "(This answer was cut off by the model's output limit.)"


@dataclass(frozen=True)
class _InFlight:
    id: str
    ready: Ready
    payer: Payer
    sent: ModelRequest
    compaction: Compaction | None
    cancelled: threading.Event
    draft: DraftWriter
    reply: Future[ModelReply | ItxError]


class ModelRequests:
    def __init__(
        self,
        backend: Backend,
        thread: Thread,
        lease: AgentLease,
        models: Models,
        budgets: Budgets,
        executions: Executions,
        sources: PromptSources,
        agents: Agents,
        channels: Channels,
        parse_schema: ParseSchema,
    ) -> None:
        self._backend = backend
        self._thread = thread
        self._lease = lease
        self._models = models
        self._budgets = budgets
        self._executions = executions
        self._sources = sources
        self._agents = agents
        self._channels = channels
        self._parse_schema = parse_schema
        self._flight: _InFlight | None = None

    def start_if_due(self, pending: PendingRequest, ready: Ready) -> NextLook:
        debounce_ms = ready.settings.debounce_ms
        debounce = (DEFAULT_DEBOUNCE_MS if debounce_ms is None else debounce_ms) / 1000
        due_at, now = request_time(pending, debounce), self._backend.clock.now()
        if now < due_at and not is_ahead(due_at - debounce, now):
            return due_at
        if put_off := self._thread.state.put_off:
            until = epoch_seconds(put_off.until)
            if now < until and not is_ahead(until - MAX_SECONDS, now):
                return until
        if not self._lease.has_room(REQUEST_SECONDS):
            return now + REQUEST_SECONDS
        if ready.pause.paused:
            return self._wait_out(ready.pause)
        self._start(ready)
        return AT_ONCE

    def _wait_out(self, pause: Pause) -> NextLook:
        """A conversation in a channel is told once why no answer comes."""
        thread, key = self._thread, f"project-paused:{pause.at}"
        if thread.state.route and not self._agents.has_appended(thread, key):
            self._lease.commit([e.MessageSent(text=_PROJECT_PAUSED, kind="notice").draft(key)])
            return AT_ONCE
        return self._backend.clock.now() + recheck_seconds(self._backend)

    def _start(self, ready: Ready) -> None:
        thread, settings = self._thread, ready.settings
        state = thread.state
        cause = state.cause or thread.head.incarnation
        if reason := self._reason_to_pause(ready):
            self._pause(e.Paused(reason=reason))
            return
        person, reason = self._who_pays(ready, cause, None)
        if reason:
            nobody = Payer.of_agent(ready, cause, None)
            is_personal = self._budgets.refusal(nobody, ready.rows) is None
            self._pause(e.Paused(reason=reason, is_personal=is_personal))
            return
        in_order = self._models.in_order(settings.model, settings.fallback_models)
        untried = failover.untried(state, in_order) or in_order[:1]
        model = untried[0] if untried else None
        prompt = self._sources.system(thread, ready)
        system = prompt.text
        room = conversation_room(state, system, self._models.context_tokens(model))
        if state.backlog and inbox_has_room(state, room):
            self._lease.commit([read_backlog(state, thread.backlog(), room).draft()])
            return
        batch = Batch.next(state, room)
        if batch.taken is not None:
            cause = state.cause_of(batch.taken) or cause
            person, _ = self._who_pays(ready, cause, batch.taken)
        payer = Payer.of_agent(ready, cause, person)
        state = transcript.with_inbox_read(state, batch.taken).replace(inbox=[])
        # A refusal that may not be about length causes no summary until a shorter prompt works.
        may_summarise = not (state.compaction_failed or (state.ceiling_is_guess and state.retries))
        compaction = Compaction.needed(state, room)
        if batch.is_background and may_summarise:
            compaction = Compaction.of_background(state, room)
        if compaction and not may_summarise:
            state, compaction = compaction.with_excerpts(state), None
        if compaction:
            request = compaction.request()
        else:
            waits = self._sources.waits(thread)
            left = batch.left if batch.reply_follows else 0
            load = partial(self._sources.attachments.picture, thread.head)
            output_tokens = settings.limits.output_tokens
            request = reply_request(state, system, room, output_tokens, waits, left, load)
        request = self._models.tuned(request, settings.reasoning_effort, settings.temperature)
        put_off = state.put_off
        request = request.replace(
            has_fallback=len(untried) > 1,
            may_put_off=self._models.keep_time_by(self._backend.clock),
            tried=put_off.tried if put_off and put_off.request.model == model else Tried(),
        )
        started = e.RequestStarted(
            request_id=new_id("req"),
            model=model,
            purpose="compaction" if compaction else "reply",
            taken=batch.taken,
            reply_follows=batch.reply_follows,
            payer=person,
            recalled=None
            if state.speakers.joined(prompt.speakers) == state.speakers
            else prompt.speakers,
        )
        self._lease.commit([started.draft()], [self._budgets.draw(payer)], starting=True)
        cancelled, draft = threading.Event(), self._draft_writer(started.request_id)
        # Neither a summary nor JSON that has yet to be checked is for people to read.
        on_text = (lambda _: None) if compaction or state.typed else draft.update
        in_turn = within(self._lease.turn_span)
        reply = self._lease.start(
            in_turn(lambda: self._ask(model, request, payer, cancelled, on_text))
        )
        self._flight = _InFlight(
            started.request_id, ready, payer, request, compaction, cancelled, draft, reply
        )

    def _who_pays(
        self, ready: Ready, cause: str, taken: list[int] | None
    ) -> tuple[PersonRef | None, str | None]:
        """The latest sender who is within budget. Failing that, the latest, and why not."""
        refused = []
        for person in acting.payers(self._thread.state, taken):
            reason = self._budgets.refusal(Payer.of_agent(ready, cause, person), ready.rows)
            if reason is None:
                return person, None
            refused.append((person, reason))
        return refused[0]

    def _pause(self, paused: e.Paused) -> None:
        notice = f"I have paused. {paused.reason} Send a message to try again."
        failure = Failure(code="LIMIT_EXCEEDED", message=paused.reason)
        said = typed_answers.notice(self._thread.state, notice, failure)
        self._lease.commit([paused.draft(), said.draft()])

    def _draft_writer(self, request_id: str, *, inherited: bool = False) -> DraftWriter:
        thread = self._thread
        return DraftWriter(
            self._backend,
            thread.cursor.stream,
            request_id,
            draft_shower(thread, self._channels),
            thread.state.capabilities,
            inherited=inherited,
        )

    def settle(self, request: OpenRequest) -> NextLook:
        """Record the end of the open request, if it has come."""
        flight = self._flight if self._flight and self._flight.id == request.id else None
        if flight and not request.cancel_for and flight.reply.done():
            self._complete(request, flight, flight.reply.result())
        elif flight and not request.cancel_for and not self._lease.is_stopping:
            return NO_TIME
        else:
            self._cancel(request, flight)
        self._flight = None
        return AT_ONCE

    def abandon(self) -> None:
        """The worker is leaving. Unless the agent is gone, the next one withdraws the draft."""
        if self._flight:
            self._flight.cancelled.set()
            self._flight.draft.discard(withdraw=not self._thread.cursor.exists)

    def _cancel(self, request: OpenRequest, flight: _InFlight | None) -> None:
        # If nobody cancelled the request, its worker is stopping or has let its lease expire.
        reason = request.cancel_for or "lost"
        gone = e.RequestCancelled(request_id=request.id, model=request.model, reason=reason)
        if flight is None:
            actions = self._draft_writer(request.id, inherited=True).end(withdraw=True)
            self._lease.commit([gone.draft()], actions)
            return
        flight.cancelled.set()
        actions = flight.draft.end(withdraw=True)
        has_ended = wait([flight.reply], _HANG_UP_SECONDS).done
        if has_ended and (usage := _usage_of(flight.reply.result())):
            cost, items = self._bill(request, flight, usage)
            gone, actions = gone.replace(usage=usage, cost_micros=cost), actions + items
        self._lease.commit([gone.draft()], actions, ending=flight.reply)

    def _bill(
        self, request: OpenRequest, flight: _InFlight, usage: Usage
    ) -> tuple[int | None, list[Action]]:
        model = request.model or ""
        cost = self._models.cost_micros(model, usage)
        return cost, self._budgets.itemise(flight.payer, model, usage, cost)

    def _reason_to_pause(self, ready: Ready) -> str | None:
        state, limits = self._thread.state, self._backend.limits
        preset = state.created.preset
        if preset and all(each.name != preset for each in ready.project.presets):
            # Going on would shed the limits that it set.
            return f"My preset {preset} has been deleted. An operator can create it again."
        limit = ready.settings.limits.requests_in_a_row or limits.max_requests_in_a_row
        if state.requests_in_a_row >= limit:
            return f"I made {limit} model requests in a row with no new input, which is the limit."
        if state.retries > MAX_RETRIES:
            return f"{state.retries} model requests in a row were lost with their worker."
        return None

    def _ask(
        self,
        model: str | None,
        request: ModelRequest,
        payer: Payer,
        cancelled: threading.Event,
        on_text: Callable[[str], None],
    ) -> ModelReply | ItxError:
        write_off = partial(self._count_broken_reply, model or "", payer)
        reply: ModelReply | ItxError
        try:
            reply = self._models.get(model).stream(request, cancelled, on_text, write_off)
        except ItxError as error:
            reply = error
        except Exception:
            logger.exception("A request to the model %s failed unexpectedly", model)
            return ItxError(
                "INTERNAL", "The request to the model failed. The server's log says why."
            )
        if usage := _usage_of(reply):
            with counting(payer):
                self._budgets.spend(payer, usage)  # It is paid for even if never recorded.
        return reply

    def _count_broken_reply(self, model: str, payer: Payer, usage: Usage) -> None:
        """A reply that broke off is billed too. This runs on the request's thread."""
        cost = self._models.cost_micros(model, usage)
        used = e.UsageRecorded(source="broken-reply", model=model, usage=usage, cost_micros=cost)
        self._budgets.write_off(payer, used)

    def _complete(
        self, request: OpenRequest, flight: _InFlight, reply: ModelReply | ItxError
    ) -> None:
        if isinstance(reply, ModelBusy):
            self._put_off(request, flight, reply)
            return
        done = e.RequestCompleted(request_id=request.id, model=request.model, ok=False)
        if isinstance(reply, ItxError):
            logger.warning("Model request %s failed with %s", request.id, reply.code)
            drafts = self._failure(request, done.replace(error=Failure.of(reply)), flight, reply)
            self._lease.commit(drafts, flight.draft.end(withdraw=True), ending=flight.reply)
            return
        cost, actions = self._bill(request, flight, reply.usage)
        done = done.replace(ok=True, usage=reply.usage, cost_micros=cost)
        if flight.compaction:
            drafts = self._summarised(done, flight.compaction, reply)
            self._lease.commit(drafts, actions, ending=flight.reply)
            return
        parsed = read_reply(reply.text, reply.stop_reason, self._thread.state.capabilities)
        effect: e.MessageSent | list[Draft] | Prepared
        try:
            parsed = self._usable(parsed, request, reply)
        except ItxError as error:
            done = done.replace(ok=False, error=Failure.of(error))
            effect = [self._apology(error, request)]
        else:
            with within(self._lease.turn_span):
                effect = self._effect(parsed, request, flight)
        remembered = None if parsed.remembered == reply.text.strip() else parsed.remembered
        output = e.OutputAdded(content=reply.text, request_id=request.id, remembered=remembered)
        drafts = [done.draft(), output.draft()]
        actions += flight.draft.end(withdraw=not isinstance(effect, e.MessageSent))
        if isinstance(effect, Prepared):
            self._lease.commit(
                [*drafts, effect.draft], actions + effect.actions, ending=flight.reply
            )
            send_wake(self._backend, effect.wake)
        else:
            drafts += [effect.draft()] if isinstance(effect, e.MessageSent) else effect
            self._lease.commit(drafts, actions, ending=flight.reply)

    def _put_off(self, request: OpenRequest, flight: _InFlight, busy: ModelBusy) -> None:
        """The next try draws on the allowance again, so this one's draw is given back."""
        until = iso_time(self._backend.clock.now() + busy.seconds)
        gone = e.RequestCancelled(
            request_id=request.id,
            model=request.model,
            reason="put-off",
            put_off=e.PutOff(until=until, tried=busy.tried),
        )
        actions = [*flight.draft.end(withdraw=True), self._budgets.draw(flight.payer, -1)]
        self._lease.commit([gone.draft()], actions, ending=flight.reply)

    def _usable(self, parsed: ParsedReply, request: OpenRequest, reply: ModelReply) -> ParsedReply:
        """Check the reply against its schema, if any. Raise after too many corrections."""
        state = self._thread.state
        if state.typed and not request.reply_follows:
            schema = self._parse_schema(state.typed.json_schema)
            parsed = typed_answers.read_typed(parsed, reply, schema)
        if isinstance(parsed, Feedback) and _corrections_in_a_row(state) >= _MAX_CORRECTIONS:
            why = _UNUSABLE.format(parsed.mistake)
            raise ItxError("UPSTREAM", f"The model {request.model} {why}")
        return parsed

    def _summarised(
        self, done: e.RequestCompleted, compaction: Compaction, reply: ModelReply
    ) -> list[Draft]:
        if summary := summary_in(reply.text, reply.stop_reason):
            return [done.draft(), compaction.result(summary).draft()]
        error = Failure(
            code="UPSTREAM",
            message=f"The model wrote no whole summary (stop reason: {reply.stop_reason}).",
        )
        return [
            done.replace(ok=False, error=error).draft(),
            *self._excerpts_as_last_resort(compaction),
        ]

    def _excerpts_as_last_resort(self, compaction: Compaction) -> list[Draft]:
        """Excerpts cannot be undone, so they are only for a model that will not summarise."""
        is_time = self._thread.state.replies_without_summary >= _MAX_REPLIES_WITHOUT_SUMMARY
        return [compaction.excerpts().draft()] if is_time else []

    def _failure(
        self, request: OpenRequest, done: e.RequestCompleted, flight: _InFlight, error: ItxError
    ) -> list[Draft]:
        state = self._thread.state
        if retry := retry_shorter(state, flight.sent, error, is_summary=bool(flight.compaction)):
            return [
                done.replace(retry_below_tokens=retry.below_tokens, is_guess=retry.is_guess).draft()
            ]
        if flight.sent.has_fallback:
            return [done.replace(falls_back=True).draft()]
        if flight.compaction is None:
            return self._all_failed(request, done, error)
        return [
            done.draft(),
            *(
                []
                if error.code in failover.TRANSIENT_CODES
                else self._excerpts_as_last_resort(flight.compaction)
            ),
        ]

    def _all_failed(
        self, request: OpenRequest, done: e.RequestCompleted, error: ItxError
    ) -> list[Draft]:
        """If the request is retried later, the user hears only of the first and last failures."""
        state = self._thread.state
        if earlier := ", ".join(state.failed_models):
            error = ItxError(error.code, f"{error.message} Before it, {earlier} failed too.")
        seconds = failover.retry_seconds(state, error.code)
        if seconds is None:
            return [done.draft(), self._apology(error, request)]
        done = done.replace(retry_at=iso_time(self._backend.clock.now() + seconds))
        text = f"I could not answer. {error.message} {_WILL_RETRY}"
        said = typed_answers.notice(state, text, Failure.of(error))
        return [done.draft()] if state.later_tries else [done.draft(), said.draft()]

    def _apology(self, error: ItxError, request: OpenRequest) -> Draft:
        text = f"I could not answer. {error.message}"
        if request.reply_follows:
            text += " More messages are waiting. Send one to have me go on."
        return typed_answers.notice(self._thread.state, text, Failure.of(error)).draft()

    def _effect(
        self, parsed: ParsedReply, request: OpenRequest, flight: _InFlight
    ) -> e.MessageSent | list[Draft] | Prepared:
        thread, ready = self._thread, flight.ready
        answer = partial(e.MessageSent, kind="answer", request_id=request.id)
        match parsed:
            case Script(code, purpose):
                turn = thread.turn_here(thread.state.turn, ready.scope.lineage)
                asked = ExecutionRequested(
                    execution_id=new_id("exe"),
                    code=code,
                    actor=Actor.of(AGENT, thread.name),
                    person=turn.person,
                    turn=turn,
                    purpose=purpose or None,
                    taint=thread.head.taint,
                )
                try:
                    thread.check_room_for_script()
                    return self._executions.prepare(
                        ready.scope,
                        asked,
                        flight.payer.cause,
                        thread.head.offset,
                        ready.settings_tag,
                    )
                except ItxError as error:
                    return [_feedback(f"Your script was not run. {error.message}")]
            case Answer(text, data) if thread.state.typed and not request.reply_follows:
                return answer(text=text, data=data, in_reply_to=thread.state.typed.offset)
            case Answer(text):
                return answer(text=text)
            case Feedback(text, cut) if cut and thread.state.transcript[-1].text == text:
                # The model was told to be shorter and was cut off again, so more tries won't help.
                return answer(text=f"{cut}\n\n{_CUT_OFF}")
            case Feedback(text):
                return [_feedback(text)]
        return []


def _corrections_in_a_row(state: AgentState) -> int:
    latest = takewhile(lambda each: each.origin in ("model", "runtime"), reversed(state.transcript))
    return sum(each.origin == "runtime" for each in latest)


def _usage_of(reply: ModelReply | ItxError) -> Usage | None:
    return reply.usage if isinstance(reply, ModelReply | Cancelled) else None


def _feedback(text: str) -> Draft:
    return e.InputAdded(content=text, actor=RUNTIME, origin="runtime").draft()
