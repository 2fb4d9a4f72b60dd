"""An agent's model requests: starting one, and recording what came of it."""

import logging
import threading
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from itertools import takewhile

from itx.agents import events as e
from itx.agents import transcript
from itx.agents.agent_lease import AT_ONCE, NO_TIME, AgentLease, NextLook
from itx.agents.agents import Agents
from itx.agents.batches import Batch, inbox_has_room, read_backlog
from itx.agents.budgets import Budgets, Payer
from itx.agents.compaction import MAX_RETRIES, Compaction, conversation_room, retry_shorter
from itx.agents.decisions import request_time
from itx.agents.prompt import reply_request
from itx.agents.prompt_sources import PromptSources
from itx.agents.replies import Answer, Feedback, ParsedReply, Script, read_reply, summary_in
from itx.agents.seeding import Ready
from itx.agents.settings import DEFAULT_DEBOUNCE_MS
from itx.agents.state import AgentState, OpenRequest, PendingRequest
from itx.agents.thread import Thread
from itx.executions.events import ExecutionRequested
from itx.executions.executions import Executions, Prepared
from itx.executions.pausing import Pause, recheck_seconds
from itx.models.catalog import Models
from itx.models.model import ModelReply, ModelRequest
from itx.platform.actors import AGENT, RUNTIME, Actor
from itx.platform.backend import Backend
from itx.platform.errors import ItxError
from itx.platform.ids import new_id
from itx.platform.outcomes import Failure
from itx.streams.events import Draft
from itx.streams.wakes import send_wake

logger = logging.getLogger(__name__)

REQUEST_SECONDS = 420
"""The longest that a model can take, retries included."""
_MAX_CORRECTIONS = 3
"""A model that needs more in a row is unlikely to get it right, and its user is waiting."""
_MAX_REPLIES_WITHOUT_SUMMARY = 3
"""After this many, excerpts replace the older turns for good, so that the state stays bounded."""
_TRANSIENT_CODES = ("OFFLINE", "RATE_LIMITED", "UPSTREAM", "TIMEOUT")
_UNUSABLE = (
    "kept sending replies that could not be used, though it was told why ({}). Ask again, or use "
    "another model."
)
_PROJECT_PAUSED = "An operator has paused this project. I will go on when it is resumed."
_CUT_OFF = "(This answer was cut off by the model's output limit.)"


@dataclass(frozen=True)
class _InFlight:
    id: str
    ready: Ready
    payer: Payer
    sent: ModelRequest
    compaction: Compaction | None
    cancelled: threading.Event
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
    ) -> None:
        self._backend = backend
        self._thread = thread
        self._lease = lease
        self._models = models
        self._budgets = budgets
        self._executions = executions
        self._sources = sources
        self._agents = agents
        self._flight: _InFlight | None = None

    def start_if_due(self, pending: PendingRequest, ready: Ready) -> NextLook:
        debounce_ms = ready.settings.debounce_ms
        debounce = (DEFAULT_DEBOUNCE_MS if debounce_ms is None else debounce_ms) / 1000
        due_at, now = request_time(pending, debounce), self._backend.clock.now()
        if now < due_at:
            return due_at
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
        payer = Payer(
            thread.project,
            thread.name,
            ready.scope.root_agent,
            state.cause or thread.head.incarnation,
            ready.project.daily_tokens,
            settings.limits.daily_tokens,
        )
        if reason := self._reason_to_pause(ready) or self._budgets.refusal(payer):
            notice = f"I have paused. {reason} Send a message to try again."
            self._lease.commit([e.Paused(reason=reason).draft(), _notice(notice)])
            return
        model = settings.model or self._models.default_name
        system = self._sources.system(thread, ready)
        room = conversation_room(state, system, self._models.context_tokens(model))
        if state.backlog and inbox_has_room(state, room):
            self._lease.commit([read_backlog(state, thread.backlog(), room).draft()])
            return
        batch = Batch.next(state, room)
        state = transcript.with_inbox_read(state, batch.taken).replace(inbox=[])
        # Nothing is replaced on a guess until a shorter prompt has been answered.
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
            request = reply_request(state, system, room, settings.limits.output_tokens, waits, left)
        started = e.RequestStarted(
            request_id=new_id("req"),
            model=model,
            purpose="compaction" if compaction else "reply",
            taken=batch.taken,
            reply_follows=batch.reply_follows,
        )
        self._lease.commit([started.draft()], [self._budgets.draw(payer)], starting=True)
        cancelled = threading.Event()
        reply = self._lease.start(lambda: self._ask(model, request, payer, cancelled))
        self._flight = _InFlight(
            started.request_id, ready, payer, request, compaction, cancelled, reply
        )

    def settle(self, request: OpenRequest) -> NextLook:
        """Record the end of the open request, if it has come."""
        flight = self._flight if self._flight and self._flight.id == request.id else None
        if flight and not request.cancel_for and flight.reply.done():
            self._complete(request, flight, flight.reply.result())
        elif flight and not request.cancel_for and not self._lease.is_stopping:
            return NO_TIME
        else:
            # Unless it was cancelled, its worker is stopping or has let its lease expire.
            reason = request.cancel_for or "lost"
            gone = e.RequestCancelled(request_id=request.id, model=request.model, reason=reason)
            self.abandon()
            self._lease.commit([gone.draft()], ending=flight.reply if flight else None)
        self._flight = None
        return AT_ONCE

    def abandon(self) -> None:
        if self._flight:
            self._flight.cancelled.set()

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
        self, model: str | None, request: ModelRequest, payer: Payer, cancelled: threading.Event
    ) -> ModelReply | ItxError:
        write_off = partial(self._budgets.write_off, payer)
        try:
            reply = self._models.get(model).complete(request, cancelled, write_off)
        except ItxError as error:
            return error
        except Exception:
            logger.exception("A request to the model %s failed unexpectedly", model)
            return ItxError(
                "INTERNAL", "The request to the model failed. The server's log says why."
            )
        try:
            self._budgets.spend(payer, reply.usage)  # It is paid for even if never recorded.
        except Exception:  # Dropping the reply would have it paid for twice.
            logger.exception("Could not count a request against the budget of %s", payer.project)
        return reply

    def _complete(
        self, request: OpenRequest, flight: _InFlight, reply: ModelReply | ItxError
    ) -> None:
        done = e.RequestCompleted(request_id=request.id, model=request.model, ok=False)
        if isinstance(reply, ItxError):
            logger.warning("Model request %s failed with %s", request.id, reply.code)
            drafts = self._failure(request, done.replace(error=Failure.of(reply)), flight, reply)
            self._lease.commit(drafts, ending=flight.reply)
            return
        model = request.model or ""
        cost = self._models.cost_micros(model, reply.usage)
        done = done.replace(ok=True, usage=reply.usage, cost_micros=cost)
        actions = self._budgets.itemise(flight.payer, model, reply.usage, cost)
        if flight.compaction:
            drafts = self._summarised(done, flight.compaction, reply)
            self._lease.commit(drafts, actions, ending=flight.reply)
            return
        state = self._thread.state
        parsed = read_reply(reply.text, reply.stop_reason, state.capabilities)
        remembered = None if parsed.remembered == reply.text.strip() else parsed.remembered
        output = e.OutputAdded(content=reply.text, request_id=request.id, remembered=remembered)
        effect: list[Draft] | Prepared
        if isinstance(parsed, Feedback) and _corrections_in_a_row(state) >= _MAX_CORRECTIONS:
            error = ItxError("UPSTREAM", f"The model {model} {_UNUSABLE.format(parsed.mistake)}")
            done, effect = (
                done.replace(ok=False, error=Failure.of(error)),
                [_apology(error, request)],
            )
        else:
            effect = self._effect(parsed, flight)
        drafts = [done.draft(), output.draft()]
        if isinstance(effect, Prepared):
            self._lease.commit(
                [*drafts, effect.draft], actions + effect.actions, ending=flight.reply
            )
            send_wake(self._backend, effect.wake)
        else:
            self._lease.commit([*drafts, *effect], actions, ending=flight.reply)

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
        if flight.compaction is None:
            return [done.draft(), _apology(error, request)]
        return [
            done.draft(),
            *(
                []
                if error.code in _TRANSIENT_CODES
                else self._excerpts_as_last_resort(flight.compaction)
            ),
        ]

    def _asked_by(self, ready: Ready) -> list[Actor]:
        """A sub-agent works for whoever asked the agent at the top of its family."""
        thread, root = self._thread, ready.scope.root_agent
        if root and root != thread.name:
            thread = self._agents.thread(thread.project, root)
        return thread.state.asked_by

    def _effect(self, parsed: ParsedReply, flight: _InFlight) -> list[Draft] | Prepared:
        thread = self._thread
        match parsed:
            case Script(code, purpose):
                asked = ExecutionRequested(
                    execution_id=new_id("exe"),
                    code=code,
                    actor=Actor.of(AGENT, thread.name),
                    asked_by=self._asked_by(flight.ready),
                    purpose=purpose or None,
                    taint=thread.head.taint,
                )
                try:
                    thread.check_room_for_script()
                    return self._executions.prepare(
                        flight.ready.scope, asked, flight.payer.cause, thread.head.offset
                    )
                except ItxError as error:
                    return [_feedback(f"Your script was not run. {error.message}")]
            case Answer(text):
                return [e.MessageSent(text=text, kind="answer").draft()]
            case Feedback(text, partial) if partial and thread.state.transcript[-1].text == text:
                # A model that overruns again once it has been told would do so until it is paused.
                return [e.MessageSent(text=f"{partial}\n\n{_CUT_OFF}", kind="answer").draft()]
            case Feedback(text):
                return [_feedback(text)]
        return []


def _corrections_in_a_row(state: AgentState) -> int:
    latest = takewhile(lambda each: each.origin in ("model", "runtime"), reversed(state.transcript))
    return sum(each.origin == "runtime" for each in latest)


def _apology(error: ItxError, request: OpenRequest) -> Draft:
    rest = " More messages are waiting. Send one to have me go on." if request.reply_follows else ""
    return _notice(f"I could not answer. {error.message}{rest}")


def _notice(text: str) -> Draft:
    return e.MessageSent(text=text, kind="notice").draft()


def _feedback(text: str) -> Draft:
    return e.InputAdded(content=text, actor=RUNTIME, origin="runtime").draft()
