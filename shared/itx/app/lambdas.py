"""A function's handler as Lambda runs it: on the AWS backend, observed, with current settings."""

import dataclasses
import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

from itx.platform.aws.backend import aws_backend
from itx.platform.backend import Backend
from itx.platform.gateway import Handler
from itx.platform.metrics import ErrorCounter, Measurements, Metric, collecting
from itx.platform.tracing import Tracer

if TYPE_CHECKING:
    from aws_lambda_powertools.logging.formatter import LambdaPowertoolsFormatter

_SERVICE = "itx"
_UNITS = {Metric.WAKE_DELAY: "Milliseconds"}


def lambda_handler(
    build: Callable[[Backend], Handler], traced: Callable[[Backend], Backend] | None = None
) -> Handler:
    """Only the functions that can end a span name `traced`, and so have OpenTelemetry bundled."""
    telemetry = Telemetry(function=build.__module__.rpartition(".")[2])
    current = Rebuilding(build, aws_backend(os.environ), traced)

    def handler(event: dict[str, Any], context: Any) -> Any:
        with telemetry.invocation(context):
            try:
                return current.handler()(event, context)
            finally:
                current.flush_spans()

    return handler


class Rebuilding:
    """Builds the handler again when a secret setting changes, since a process lives for hours."""

    def __init__(
        self,
        build: Callable[[Backend], Handler],
        backend: Backend,
        traced: Callable[[Backend], Backend] | None = None,
    ) -> None:
        self._build = build
        self._backend = backend
        self._traced = traced
        self._tracer: Tracer | None = None
        self._built_with = self._secret_settings()
        self._handler = self._built()

    def handler(self) -> Handler:
        if (settings := self._secret_settings()) != self._built_with:
            self._handler = self._built()
            self._built_with = settings
        return self._handler

    def flush_spans(self) -> None:
        """Lambda freezes the process as soon as the handler returns."""
        if self._tracer:
            self._tracer.flush()

    def _built(self) -> Handler:
        if self._tracer:
            self._tracer.close()
        # The copy keeps the clients, and forgets the limits that were read.
        backend = dataclasses.replace(self._backend)
        backend = self._traced(backend) if self._traced else backend
        self._tracer = backend.tracer
        return self._build(backend)

    def _secret_settings(self) -> dict[str, str]:
        env = self._backend.env
        return {name: env[name] for name in env if not os.environ.get(name)}


class Telemetry:
    """Logs and metrics are both lines of JSON, which CloudWatch reads from the output.

    Powertools writes them. It is imported for the first line, since many requests write none.
    """

    def __init__(self, function: str) -> None:
        self._formatter = _JsonFormatter(function)
        output = logging.StreamHandler()
        output.setFormatter(self._formatter)
        logger = logging.getLogger("itx")
        logger.handlers, logger.propagate = [output, ErrorCounter()], False
        logger.setLevel(os.environ.get("POWERTOOLS_LOG_LEVEL", "INFO"))

    @contextmanager
    def invocation(self, context: Any) -> Iterator[None]:
        self._formatter.request_id = context.aws_request_id
        with collecting() as measurements:
            try:
                yield
            finally:
                _publish(measurements)


class _JsonFormatter(logging.Formatter):
    def __init__(self, function: str) -> None:
        super().__init__()
        self._function = function
        self.request_id: str | None = None

    def format(self, record: logging.LogRecord) -> str:
        self._powertools.append_keys(function_request_id=self.request_id)
        return self._powertools.format(record)

    @cached_property
    def _powertools(self) -> "LambdaPowertoolsFormatter":
        from aws_lambda_powertools.logging.formatter import LambdaPowertoolsFormatter

        return LambdaPowertoolsFormatter(service=_SERVICE, function=self._function, utc=True)


def _publish(measurements: Measurements) -> None:
    if not measurements:
        return
    from aws_lambda_powertools.metrics import EphemeralMetrics

    namespace = os.environ.get("POWERTOOLS_METRICS_NAMESPACE", _SERVICE)
    metrics = EphemeralMetrics(service=_SERVICE, namespace=namespace)
    for metric, value in measurements:
        metrics.add_metric(metric.value, _UNITS.get(metric, "Count"), value)
    metrics.flush_metrics()
