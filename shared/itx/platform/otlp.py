"""The tracing port on OpenTelemetry's SDK, which sends protobuf over HTTP from its own thread."""

import logging
import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import Decision

from itx.platform.clock import Clock
from itx.platform.tracing import Span, SpanRef

logger = logging.getLogger(__name__)

FLUSH_SECONDS = 0.5
WAIT_WINDOW_SECONDS = 60
"""Within each such window, slow flushes may delay the process by `FLUSH_SECONDS` in all."""
_QUICK_SECONDS = 0.1

_DEFAULTS = {
    # A crash loses what is queued, and the SDK would let it gather for five seconds.
    "OTEL_BSP_SCHEDULE_DELAY": "200",
    # A script may end 10,000 calls faster than they can be sent.
    "OTEL_BSP_MAX_QUEUE_SIZE": "16384",
}


class OtlpTracer:
    """Its provider is not the global one, so no library adds spans or sends trace headers."""

    def __init__(self, settings: Mapping[str, str], clock: Clock) -> None:
        self._clock = clock
        self._ids = _GivenIds()
        self._flusher: threading.Thread | None = None
        self._has_unflushed = False
        self._wait_left, self._wait_resets_at = 0.0, 0.0
        logging.getLogger("opentelemetry.util.re").addFilter(_without_the_header)
        logging.getLogger(OTLPSpanExporter.__module__).filters = [_OnceAMinute(clock)]
        release = version("itx-agents")
        with _in_environment({**_DEFAULTS, **settings}):
            own = Resource.create({"service.name": "itx", "service.version": release})
            self._provider = TracerProvider(
                resource=own.merge(OTELResourceDetector().detect()),
                id_generator=self._ids,
                shutdown_on_exit=False,
            )
            self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
            self._tracer = self._provider.get_tracer("itx", release)

    def record(self, span: Span) -> None:
        try:
            self._record(span)
        except Exception:
            logger.warning("Could not record the span %s", span.ref.span_id, exc_info=True)

    def flush(self) -> None:
        """The SDK's flush ignores its timeout, so it gets a thread that can be left behind."""
        if not self._has_unflushed:
            return
        self._has_unflushed = False
        if not (self._flusher and self._flusher.is_alive()):
            self._flusher = threading.Thread(target=self._provider.force_flush, daemon=True)
            self._flusher.start()
        began = self._clock.monotonic()
        if began >= self._wait_resets_at:
            self._wait_left, self._wait_resets_at = FLUSH_SECONDS, began + WAIT_WINDOW_SECONDS
        if self._wait_left <= 0:
            return
        self._flusher.join(max(self._wait_left, _QUICK_SECONDS))
        if self._flusher.is_alive():
            self._wait_left = 0
        elif (waited := self._clock.monotonic() - began) > _QUICK_SECONDS:
            self._wait_left -= waited
        if self._wait_left <= 0:
            logger.warning("The trace collector is slow or down, so spans may be late or lost")

    def close(self) -> None:
        closer = threading.Thread(target=self._provider.shutdown, daemon=True)
        closer.start()
        closer.join(2 * FLUSH_SECONDS)

    def _record(self, span: Span) -> None:
        # The root's decision is not stored. A sampler makes it from the trace's id, so every
        # process can make the same one again.
        trace_id = int(span.ref.trace_id, 16)
        decision = self._provider.sampler.should_sample(Context(), trace_id, "").decision
        if decision is not Decision.RECORD_AND_SAMPLE:
            return
        attributes = {**span.attributes, "error.type": span.error}
        self._ids.ref = span.ref
        started = self._tracer.start_span(
            span.name,
            _context_of(span.parent),
            trace.SpanKind.CLIENT if span.is_client else trace.SpanKind.INTERNAL,
            {name: value for name, value in attributes.items() if value is not None},
            start_time=_nanoseconds(span.start),
        )
        if span.error:
            started.set_status(trace.StatusCode.ERROR)
        started.end(_nanoseconds(max(span.start, span.end)))
        self._has_unflushed = True


class _GivenIds(threading.local, IdGenerator):
    ref: SpanRef

    def generate_trace_id(self) -> int:
        return int(self.ref.trace_id, 16)

    def generate_span_id(self) -> int:
        return int(self.ref.span_id, 16)


class _OnceAMinute(logging.Filter):
    """A collector that is down would otherwise have a line logged for every retry."""

    def __init__(self, clock: Clock) -> None:
        super().__init__()
        self._clock, self._quiet_until = clock, 0.0

    def filter(self, record: logging.LogRecord) -> bool:
        if (now := self._clock.monotonic()) < self._quiet_until:
            return False
        self._quiet_until = now + 60
        return True


def _context_of(parent: SpanRef | None) -> Context:
    if parent is None:
        return Context()
    sampled = trace.TraceFlags(trace.TraceFlags.SAMPLED)
    ids = trace.SpanContext(int(parent.trace_id, 16), int(parent.span_id, 16), False, sampled)
    return trace.set_span_in_context(trace.NonRecordingSpan(ids), Context())


def _nanoseconds(moment: float) -> int:
    return round(moment * 1e6) * 1000


@contextmanager
def _in_environment(settings: Mapping[str, str]) -> Iterator[None]:
    """The SDK reads only the process's environment, and on Lambda the settings are in a secret."""
    before = {name: os.environ[name] for name in settings if name in os.environ}
    os.environ.update(settings)
    try:
        yield
    finally:
        for name in settings:
            del os.environ[name]
        os.environ.update(before)


def _without_the_header(record: logging.LogRecord) -> bool:
    """The SDK would quote a header that it cannot read, and that is usually a key."""
    record.msg, record.args = "OTEL_EXPORTER_OTLP_HEADERS must be name=value,name=value", None
    return True
