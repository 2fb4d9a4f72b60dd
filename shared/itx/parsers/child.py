"""The program of a child process. It loads the libraries once, and forks for each job.

So no file's bytes, and nothing that they do to a library, outlast the job.
"""

import gc
import os
import resource
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from itx.parsers.processes import LENGTH
from itx.parsers.tasks import DrawChart, Job, unpacked
from itx.platform.settings import MB

_SOCKET = 0
# V8 and its threads reserve this much that they never touch.
_CHART_MARGIN_MB = 600
_ALARM_MARGIN_SECONDS = 2


def main() -> None:
    from itx.parsers.formats.jobs import answer, warm_up

    warm_up()
    # A job makes millions of objects and then exits, so collecting them only costs time.
    gc.disable()
    os.write(_SOCKET, b"!")
    while True:
        if not (pid := os.fork()):
            _do_one_job(answer)
        if os.waitpid(pid, 0)[1]:
            # A message may be half read or half written, so the server must start another.
            sys.exit(1)


def _do_one_job(answer: Callable[[Job, bytes], bytes]) -> NoReturn:
    status = 1
    try:
        with open(_SOCKET, "rb") as incoming, open(_SOCKET, "wb", closefd=False) as outgoing:
            (size,) = LENGTH.unpack(incoming.read(LENGTH.size))
            head, data = unpacked(incoming.read(size))
            job = Job.model_validate_json(head)
            _confine(job)
            message = answer(job, data)
            # An alarm after the answer would end a process that the server takes to be idle.
            signal.alarm(0)
            outgoing.write(LENGTH.pack(len(message)))
            outgoing.write(message)
        status = 0
    finally:
        os._exit(status)


def _confine(job: Job) -> None:
    margin = _CHART_MARGIN_MB if isinstance(job.task, DrawChart) else 0
    ceilings = {
        resource.RLIMIT_DATA: (job.limits.max_parser_memory_mb + margin) * MB,
        resource.RLIMIT_FSIZE: 0,
        resource.RLIMIT_CORE: 0,
    }
    sys.dont_write_bytecode = True
    for kind, most in ceilings.items():
        # The system refuses where the inherited limit is already lower, and macOS for memory.
        with suppress(ValueError):
            resource.setrlimit(kind, (most, most))
    # The server keeps the time. This ends a job whose server has died.
    signal.alarm(int(job.limits.max_parser_seconds) + _ALARM_MARGIN_SECONDS)


if __name__ == "__main__":
    main()
