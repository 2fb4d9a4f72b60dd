"""A model behind a provider's API, with the one policy for deadlines, retries and cancelling."""

import logging
import math
import random
import re
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from itertools import groupby

from itx.models.concessions import Concessions
from itx.models.failures import diagnose, seconds_asked
from itx.models.families import starts_in_thought
from itx.models.growing_reply import GrowingReply
from itx.models.model import (
    Cancelled,
    Message,
    ModelBusy,
    ModelError,
    ModelReply,
    ModelRequest,
    Part,
    TextPart,
    Tried,
    Usage,
    estimate_tokens,
)
from itx.models.provider import (
    AttemptFailed,
    AttemptSockets,
    BrokenOff,
    Provider,
    Rejected,
    Stalled,
    TimedOut,
    Unreachable,
)
from itx.models.settings import MAX_SECONDS, Endpoint
from itx.models.spans import record_request
from itx.platform.clock import Clock
from itx.platform.errors import ItxError
from itx.platform.metrics import Metric, measure
from itx.platform.texts import encodable

logger = logging.getLogger(__name__)


_MAX_RETRY_AFTER_SECONDS = 120
_SHORT_WAIT_SECONDS = 3
_MAX_UNREACHABLE_SECONDS = 6
_KEPT_CONCESSIONS = 64
_CANCEL_CHECK_SECONDS = 0.05

_OPENING = "(The conversation so far follows.)"
_CLOSING = "(Continue.)"
_UNOPENED_THOUGHT_END = re.compile(r"(?<![` ])</think>")


class RemoteModel:
    def __init__(
        self, endpoint: Endpoint, clock: Clock, connect: Callable[[Endpoint], Provider]
    ) -> None:
        self._connect = connect
        self._endpoint = endpoint
        self._clock = clock
        self._lock = threading.Lock()
        self._provider: Provider | None = None
        self._concessions: dict[tuple[str | None, float | None], Concessions] = {}
        self._starts_in_thought = starts_in_thought(endpoint.model_id)

    @property
    def name(self) -> str:
        return self._endpoint.name

    def complete(
        self,
        request: ModelRequest,
        cancelled: threading.Event,
        on_waste: Callable[[Usage], None] | None = None,
    ) -> ModelReply:
        return self.stream(request, cancelled, lambda _: None, on_waste)

    def stream(
        self,
        request: ModelRequest,
        cancelled: threading.Event,
        on_text: Callable[[str], None],
        on_waste: Callable[[Usage], None] | None = None,
    ) -> ModelReply:
        measure(Metric.MODEL_REQUESTS)
        start = self._clock.now()
        try:
            reply = self._with_retries(request, cancelled, on_text, on_waste)
        except ItxError as error:
            has_failed = error.code != "CANCELLED" and not isinstance(error, ModelBusy)
            measure(Metric.MODEL_FAILURES, int(has_failed))
            record_request(self._endpoint, request, error, start, self._clock.now())
            raise
        measure(Metric.TOKENS, reply.usage.total_tokens)
        record_request(self._endpoint, request, reply, start, self._clock.now())
        if "<think>" not in reply.text and _UNOPENED_THOUGHT_END.search(reply.text):
            self._starts_in_thought = True
        return reply

    def underlying_id(self) -> str:
        return self._connected().underlying_id()

    def _connected(self) -> Provider:
        with self._lock:
            self._provider = self._provider or self._connect(self._endpoint)
            return self._provider

    def _with_retries(
        self,
        request: ModelRequest,
        cancelled: threading.Event,
        on_text: Callable[[str], None],
        on_waste: Callable[[Usage], None] | None,
    ) -> ModelReply:
        # A model may refuse one effort and take another, or a temperature only while it reasons.
        options = (request.reasoning_effort, request.temperature)
        concessions = self._concessions.get(options, Concessions()).starting(request)
        attempt, spent, unreachable = request.tried.attempts, request.tried.seconds, 0.0
        while True:
            # A socket waits in real time, whatever the clock port says.
            started = time.monotonic()
            timeout = min(self._endpoint.timeout_seconds, MAX_SECONDS - spent)
            sent, growing = _normalised(concessions.applied_to(request)), GrowingReply()
            try:
                reply = self._attempt(sent, concessions, growing, timeout, cancelled, on_text)
            except AttemptFailed as failure:
                took = time.monotonic() - started
                spent += took
                on_text("")
                if growing.has_begun and on_waste:
                    on_waste(_counted_or_estimated(sent, growing))
                if isinstance(failure, Rejected) and (
                    fewer := concessions.after(failure, sent, attempt)
                ):
                    logger.warning("Model %s refused an option. Going on: %s", self.name, fewer)
                    concessions = fewer
                    continue
                attempt += 1
                if isinstance(failure, Unreachable) and not growing.has_begun:
                    unreachable += took
                seconds_left = 0 if unreachable > _MAX_UNREACHABLE_SECONDS else MAX_SECONDS - spent
                error, delay = self._retry_or_raise(failure, request, attempt, took, seconds_left)
                spent += delay
                if request.may_put_off and delay > _SHORT_WAIT_SECONDS:
                    raise ModelBusy(error, delay, Tried(attempts=attempt, seconds=spent)) from None
                self._sleep(delay, cancelled)
            else:
                # Scripts choose temperatures too, so what is kept must be bounded.
                if len(self._concessions) >= _KEPT_CONCESSIONS:
                    self._concessions = {}
                self._concessions[options] = concessions.kept_after(request)
                return reply

    def _attempt(
        self,
        request: ModelRequest,
        concessions: Concessions,
        reply: GrowingReply,
        timeout: float,
        cancelled: threading.Event,
        on_text: Callable[[str], None],
    ) -> ModelReply:
        """Send on a thread: no SDK can be interrupted, and its timeouts restart with every byte."""
        provider, sockets = self._connected(), AttemptSockets()
        _raise_if_cancelled(cancelled)
        outcome: Future[None] = Future()

        def send() -> None:
            try:
                provider.send(request, concessions.streaming, reply, sockets)
                outcome.set_result(None)
            except Exception as error:
                outcome.set_exception(error)

        deadline = time.monotonic() + timeout
        # A daemon, unlike a pool's thread, does not keep the process alive once it is abandoned.
        threading.Thread(target=send, name="model-request", daemon=True).start()
        try:
            while not wait([outcome], _CANCEL_CHECK_SECONDS).done:
                now = time.monotonic()
                if cancelled.is_set():
                    raise Cancelled(_counted_or_estimated(request, reply))
                if now > deadline:
                    raise TimedOut
                if reply.grew_at and now > reply.grew_at + self._endpoint.stall_seconds:
                    raise Stalled
                on_text(self._text_so_far(reply))
            outcome.result()
        except (Unreachable, Stalled, TimedOut):
            if not reply.has_ended:  # After its end, only the counts of tokens can be lost.
                raise
        finally:
            sockets.hang_up()
        if reply.stop_reason is None:
            raise BrokenOff(reply.reason)
        usage = _counted_or_estimated(request, reply)
        return ModelReply(text=encodable(reply.text), stop_reason=reply.stop_reason, usage=usage)

    def _text_so_far(self, reply: GrowingReply) -> str:
        """Where a chat template has put `<think>` in the prompt, it is put back before the text."""
        text = encodable(reply.text)
        is_unopened = self._starts_in_thought and not reply.reasoned and "<think>" not in text
        return f"<think>{text}" if text and is_unopened else text

    def _retry_or_raise(
        self,
        failure: AttemptFailed,
        request: ModelRequest,
        attempt: int,
        took: float,
        seconds_left: float,
    ) -> tuple[ItxError, float]:
        """What the failure means, and how long to wait before the next attempt."""
        error, waits = diagnose(failure, self._endpoint)
        logger.warning("Attempt %d on model %s failed: %s", attempt, self.name, error.code)
        if attempt > len(waits):
            raise error from None
        asked = seconds_asked(failure, self._clock.now()) if isinstance(failure, Rejected) else 0
        if asked > _MAX_RETRY_AFTER_SECONDS:
            message = f"{error.message} The server asks to wait {math.ceil(asked):,} s."
            raise ModelError(error.code, message, error.details) from None
        delay = max(asked, waits[attempt - 1] * random.uniform(0.75, 1.25))
        if request.has_fallback and (
            delay > _SHORT_WAIT_SECONDS or isinstance(failure, TimedOut | Stalled)
        ):
            raise error from None
        # A retry is pointless unless it has as long as the attempt that it repeats.
        if delay + took >= seconds_left:
            raise error from None
        return error, delay

    def _sleep(self, seconds: float, cancelled: threading.Event) -> None:
        for _ in range(math.ceil(seconds / _CANCEL_CHECK_SECONDS)):
            _raise_if_cancelled(cancelled)
            self._clock.sleep(_CANCEL_CHECK_SECONDS)


def _raise_if_cancelled(cancelled: threading.Event) -> None:
    if cancelled.is_set():
        raise Cancelled


def _counted_or_estimated(request: ModelRequest, reply: GrowingReply) -> Usage:
    """Budgets rest on usage, so what a server does not count is estimated."""
    usage = reply.usage
    if usage.input_tokens <= 0:
        messages = sum(message.estimated_tokens for message in request.messages)
        usage = usage.replace(input_tokens=estimate_tokens(request.system) + messages)
    # A count from before the end covers only the first token or two.
    if usage.output_tokens <= 0 or not reply.has_ended:
        written = estimate_tokens(reply.text) + reply.reasoning_chars // 3
        usage = usage.replace(output_tokens=max(written, usage.output_tokens))
    return usage


def _normalised(request: ModelRequest) -> ModelRequest:
    """Put a request into the one shape that every provider and chat template accepts.

    No message is blank, the roles alternate, and the user speaks first and last.
    """
    spoken = (
        (message.role, part)
        for message in request.messages
        for part in message.content
        if part.kind != "text" or part.text.strip()
    )
    messages = [
        Message(role=role, content=_joined([part for _, part in run]))
        for role, run in groupby(spoken, key=lambda each: each[0])
    ]
    if not messages:
        raise ModelError("BAD_REQUEST", "A model needs at least one message that is not empty.")
    if messages[0].role == "assistant":
        messages.insert(0, Message.of("user", _OPENING))
    if messages[-1].role == "assistant":
        messages.append(Message.of("user", _CLOSING))
    system = encodable(request.system) if request.system.strip() else ""
    return request.replace(system=system, messages=messages)


def _joined(parts: list[Part]) -> list[Part]:
    """Texts that follow each other become one."""
    joined: list[Part] = []
    for kind, run in groupby(parts, key=lambda part: part.kind):
        if kind == "text":
            text = "\n\n".join(part.text for part in run if part.kind == "text")
            joined.append(TextPart(text=encodable(text)))
        else:
            joined.extend(run)
    return joined
