"""`itx serve`."""

import asyncio
import fcntl
import json
import logging
import os
import signal
import socket
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Literal

import uvicorn

from itx.api.cors import Cors
from itx.app import agent, runner
from itx.app.features import slack_workspaces
from itx.app.local.connections import ConnectionSettings, bounded_protocol
from itx.app.local.front_door import FrontDoor
from itx.app.local.gateway import Gateway
from itx.app.local.interpreter import give_back_large_values, keep_pauses_short
from itx.app.local.metrics import MetricsPage, MetricsSettings
from itx.app.local.model_env import ModelEnv
from itx.app.local.queue_poller import QueuePoller
from itx.app.tracing import traced
from itx.app.wiring import wire
from itx.client.env_file import ENV_FILE
from itx.client.target import SERVER_FILE, LocalServer, last_data_file, pointers_folder
from itx.features.slack.ingress import Ingress
from itx.features.slack.socket_mode import socket_mode
from itx.platform.backend import Backend
from itx.platform.errors import ItxError
from itx.platform.gitignore import add_to_gitignore
from itx.platform.local.backend import open_local_backend, unusable
from itx.platform.metrics import Metric, measure
from itx.platform.room import StorageUnavailable, making_room
from itx.sandbox.project_pools import ProjectPools
from itx.streams.timers import tick
from itx.streams.wakes import WorkDeadline

logger = logging.getLogger(__name__)


_HANDOVER_SECONDS = 20
# This much of the handover is left for noticing the signal, and for the process to end.
_EXIT_SECONDS = 1
_LAST_ANSWER_SECONDS = 2

# Looking at SQLite costs next to nothing, so one machine can look far more often than Lambda.
_LOCAL_DEFAULTS = {"ITX_TICK_SECONDS": "1", "ITX_POLL_SECONDS": "0.25"}
_AWS_DEFAULTS = {"ITX_TICK_SECONDS": "3"}


@dataclass(frozen=True)
class ServeOptions:
    host: str
    port: int
    data: Path
    backend: Literal["local", "aws"]
    create_resources: bool


@dataclass(frozen=True)
class Serving:
    url: str
    token: str
    token_is_new: bool
    model: str | None


def serve(
    options: ServeOptions, env: Mapping[str, str], on_ready: Callable[[Serving], None]
) -> None:
    """Returns after SIGINT or SIGTERM, once the workers have handed their work over."""
    keep_pauses_short()
    give_back_large_values()
    stopping = threading.Event()
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(options.host, options.port))
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(options.host, options.host)
        url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        backend = stack.enter_context(_open(options, {"ITX_PUBLIC_URL": url, **env}))
        backend = replace(backend, model_env=ModelEnv(backend.env, ENV_FILE))
        backend = traced(backend)
        if backend.tracer:
            stack.callback(backend.tracer.close)
        kernel = wire(backend)
        try:
            token, token_is_new = kernel.tokens.ensure_admin_token()
        except StorageUnavailable as error:
            raise ItxError("OFFLINE", str(error)) from error
        gateway = Gateway(backend)
        gateway.handler("api")
        settings = ConnectionSettings.from_env(backend.env)
        cors = Cors.from_env(backend.env)
        metrics = MetricsPage(MetricsSettings.from_env(backend.env), kernel.tokens)
        stack.enter_context(metrics.counting())
        door = FrontDoor(
            metrics.before(gateway.answer),
            kernel.tokens.authenticate,
            backend.limits,
            settings,
            cors,
            gateway.uploads.awaited_at,
        )
        protocol = bounded_protocol(settings)
        stack.enter_context(workers(backend, stopping))
        workspaces = slack_workspaces(kernel)
        slack = Ingress(backend, kernel.streams, workspaces, lambda: kernel.approvals)
        stack.enter_context(socket_mode(slack, workspaces))
        server = LocalServer(url=url, token=token, pid=os.getpid())
        try:
            stack.enter_context(announced(options.data, server, env))
        except OSError as error:
            raise unusable(options.data, error) from error
        config = uvicorn.Config(
            door,
            http=protocol,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_keep_alive=75,
        )
        # uvicorn raises the signal again once it has stopped, and the workers must stop after it.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            on_ready(Serving(url, token, token_is_new, kernel.models.default_name))
            _Server(config, door, stopping).run([listener])


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, door: FrontDoor, stopping: threading.Event) -> None:
        super().__init__(config)
        self._door, self._stopping = door, stopping

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Requests and workers wind down together, and the storage stays open until both have."""
        limit = threading.Timer(_HANDOVER_SECONDS - _EXIT_SECONDS, _exit_now)
        limit.daemon = True
        limit.start()
        self._stopping.set()
        self._door.close()
        hanging_up = asyncio.create_task(self._hang_up_once_answered())
        await super().shutdown(sockets)
        hanging_up.cancel()

    async def _hang_up_once_answered(self) -> None:
        """uvicorn would wait for ever for a caller who does not read an answer."""
        while tasks := self.server_state.tasks:
            await asyncio.wait(tasks)
        await asyncio.sleep(_LAST_ANSWER_SECONDS)
        for connection in list(self.server_state.connections):
            connection.transport.abort()


def _exit_now() -> None:
    """A thread that is stuck in a call cannot be stopped, and would keep the process alive."""
    logger.warning(
        "Some work did not end within %d s. The next start resumes it.", _HANDOVER_SECONDS
    )
    os._exit(0)


@contextmanager
def workers(backend: Backend, stopping: threading.Event | None = None) -> Iterator[None]:
    """Run the `agent`, `runner` and `tick` functions on threads, until `stopping` or the end."""
    stopping = stopping or threading.Event()
    at_once, clock = backend.concurrency, backend.clock
    sandboxes = ProjectPools(backend.limits, clock)
    agents, scripts = agent.build(backend, stopping), runner.build(backend, stopping, sandboxes)
    pollers = [
        QueuePoller(
            backend.turns, agents, at_once.agent_concurrency, stopping, clock, start_seconds=0.05
        ),
        QueuePoller(
            backend.executions,
            scripts,
            at_once.runner_concurrency,
            stopping,
            clock,
            start_seconds=0.25,
        ),
    ]
    tick(backend, restarted=backend.sole_owner)

    def keep_ticking() -> None:
        while not stopping.wait(backend.timing.tick_seconds):
            try:
                with making_room():  # On a full disk it must still reach a deletion's timer.
                    woken = tick(backend, deadline=WorkDeadline(stopping=stopping))
                measure(Metric.TIMERS_FIRED, woken)
            except Exception:
                logger.exception("A tick failed")

    threads = [
        threading.Thread(target=f, daemon=True) for f in (keep_ticking, *(p.run for p in pollers))
    ]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stopping.set()
        until = clock.monotonic() + _HANDOVER_SECONDS
        for thread in threads:
            thread.join()
        if busy := sum(poller.drain(until) for poller in pollers):
            logger.warning("Stopping with %d workers busy. The next start resumes their work", busy)
        sandboxes.close()


@contextmanager
def _open(options: ServeOptions, env: Mapping[str, str]) -> Iterator[Backend]:
    if options.backend == "local":
        settings = {**_LOCAL_DEFAULTS, **env}
        with open_local_backend(options.data, settings, keep_reserve=True) as backend:
            yield backend
        return
    # botocore is slow to import, and the local backend does without it.
    from itx.platform.aws.backend import aws_backend
    from itx.platform.aws.resources import create_resources

    if options.create_resources:
        create_resources(env)
    yield aws_backend({**_AWS_DEFAULTS, **env})


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except (OSError, OverflowError) as error:
        raise ItxError(
            "CONFLICT", f"Cannot listen on {host}:{port} ({error}). Choose another with --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@contextmanager
def announced(data: Path, server: LocalServer, env: Mapping[str, str]) -> Iterator[None]:
    """Tell this machine's clients where the server is, so that they need no settings.

    The address goes in the data folder, with a pointer to it for commands that run elsewhere.
    """
    file = data / SERVER_FILE
    data.mkdir(mode=0o700, parents=True, exist_ok=True)
    add_to_gitignore(data, [f"/{SERVER_FILE}*"])
    descriptor, draft = tempfile.mkstemp(dir=data, prefix=SERVER_FILE)
    with open(descriptor, "w") as out:
        fcntl.flock(out, fcntl.LOCK_EX)  # Held until this process ends, however it ends.
        json.dump(asdict(server), out)
        out.flush()
        os.replace(draft, file)
        pointer = pointers_folder(env) / str(server.pid)
        with suppress(OSError):  # There may be no home folder to write to.
            pointer.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            pointer.write_text(str(file.resolve()), encoding="utf-8")
            last_data = last_data_file(Path(server.started_in), env)
            last_data.parent.mkdir(mode=0o700, exist_ok=True)
            last_data.write_text(str(data.resolve()), encoding="utf-8")
        try:
            yield
        finally:
            for each in (file, pointer):
                with suppress(OSError):
                    each.unlink()
