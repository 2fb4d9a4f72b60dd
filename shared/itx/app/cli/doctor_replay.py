"""`itx doctor --replay`: fetching each open execution, and replaying it on this release."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from botocore.exceptions import BotoCoreError, ClientError
from pydantic import ValidationError

from itx.access.urls import LOOPBACK_HOSTS
from itx.app.cli.findings import Finding, finding
from itx.cli.connection import connect
from itx.client.json_client import JsonClient
from itx.client.target import find_data_folder, find_local_servers
from itx.executions.replay_case import ReplayCase, open_executions, read_case
from itx.features.source.capability import script_of
from itx.platform.errors import ItxError
from itx.platform.local.read_only import read_only_store
from itx.platform.settings import Limits
from itx.platform.store import Store
from itx.runner.replay_check import ReplayCheck, ReplayFault
from itx.sandbox.pool import SandboxPool

_NAME = "replay"
_MOST_READS = 5
_ADVICE = "Let each of the others finish before you upgrade, or cancel it."


@dataclass(frozen=True)
class _Source:
    name: str
    open: list[tuple[str, str]]
    """The project and id of each open execution."""
    read: Callable[[str, str], ReplayCase | None]


def replay_findings(data: Path | None, stage: str | None, timeout: float) -> Iterator[Finding]:
    try:
        with ExitStack() as stack:
            source, limits = _source(stack, data, stage), Limits.from_env(os.environ)
            sandboxes = stack.enter_context(closing(SandboxPool(limits)))
            yield from _replayed(source, ReplayCheck(limits, sandboxes, script_of, timeout))
    except ItxError as error:
        yield finding(_NAME, "failed", error.message)
    except (BotoCoreError, ClientError) as error:
        advice = "The credentials must be able to read the stack, its table and its bucket."
        yield finding(_NAME, "failed", f"{str(error).rstrip('.')}. {advice}")


def _replayed(source: _Source, check: ReplayCheck) -> Iterator[Finding]:
    tried = failed = 0
    for project, execution_id in source.open:
        owner = f"project {project}"
        try:
            if (case := source.read(project, execution_id)) is None:
                continue
            owner += f", agent {case.execution.agent}" if case.execution.agent else ""
            fault = check.fault(case)
        except ValidationError:
            fault = ReplayFault("This release cannot read what is stored of it.")
        except ItxError as error:
            fault = ReplayFault(f"It could not be checked. {error.message}")
        tried += 1
        if fault:
            failed += 1
            detail = f"{execution_id} ({owner}): {fault.problem}"
            yield finding(_NAME, "failed", detail, executionId=execution_id, callId=fault.call_id)
    summary = (
        f"{tried - failed} of {tried} open executions in {source.name} replay on this release."
    )
    if failed:
        yield finding(_NAME, "failed", f"{summary} {_ADVICE}")
    else:
        yield finding(_NAME, "ok", summary if tried else f"No execution is open in {source.name}.")


def _source(stack: ExitStack, data: Path | None, stage: str | None) -> _Source:
    if stage:
        return _of_stack(stage)
    data = data or _folder_of_stopped_server()
    if data is None:
        client = connect()
        kind = client.call("whoami")["kind"]
        if _serves_replays(client):
            return _of_api(client, is_admin=kind == "admin")
        data = _data_folder_of(client.url)
    return _of_store(str(data), stack.enter_context(read_only_store(data)))


def _folder_of_stopped_server() -> Path | None:
    """Starting that server to ask it would upgrade its data before anything was checked."""
    if os.environ.get("ITX_URL", "").strip():
        return None
    try:
        folder = find_data_folder(os.environ)
    except ItxError:
        return None
    return None if folder in find_local_servers(os.environ) else folder


def _serves_replays(client: JsonClient) -> bool:
    try:
        client.call("replays.list", limit=1)
    except ItxError as error:
        if error.code != "NOT_FOUND":
            raise
        client.call("approvalRules.get")  # This raises if it is the project that is not found.
        return False
    return True


def _data_folder_of(url: str) -> Path:
    for folder, server in find_local_servers(os.environ).items():
        if _address(server.url) == _address(url):
            return folder
    raise ItxError(
        "NOT_FOUND",
        f"Nothing was checked. The release at {url} does not give a script's seed, clock or order "
        "of results through its API. Run this on its machine with `--data FOLDER`, or for a stack "
        "on AWS with `--stage STAGE` and credentials that can read its table and bucket.",
    )


def _address(url: str) -> tuple[str | None, int | None]:
    parts = urlsplit(url)
    return "localhost" if parts.hostname in LOOPBACK_HOSTS else parts.hostname, parts.port


def _of_store(name: str, store: Store) -> _Source:
    return _Source(name, sorted(open_executions(store)), partial(read_case, store))


def _of_stack(stage: str) -> _Source:
    from itx.platform.aws.backend import aws_backend
    from itx.platform.aws.clients import Clients
    from itx.platform.aws.stack import DeployedStack

    env, stack = {**os.environ, "ITX_STAGE": stage}, DeployedStack(stage, Clients(os.environ))
    if not env.get("ITX_TABLE"):  # CloudFormation makes the names up.
        env |= {name: stack.environment[name] for name in ("ITX_TABLE", "ITX_BUCKET")}
    return _of_store(f"the table {env['ITX_TABLE']}", aws_backend(env).store)


def _of_api(client: JsonClient, is_admin: bool) -> _Source:
    projects = [each["id"] for each in client.items("projects.list")] if is_admin else []
    clients = {each: connect(each) for each in projects}
    clients = clients or {client.project: client}
    found = [
        (project, each["executionId"])
        for project, own in clients.items()
        for each in own.items("replays.list")
    ]
    name = client.url if is_admin else f"the project {client.project} at {client.url}"
    return _Source(name, found, lambda project, each: _fetched(clients[project], each))


def _fetched(client: JsonClient, execution_id: str) -> ReplayCase | None:
    """Read every page of the journal, and start again if the script made a call meanwhile."""
    read = partial(client.call, "replays.get", execution_id=execution_id)
    for _ in range(_MOST_READS):
        first = last = read()
        entries = first["entries"]
        while len(entries) < last["length"]:
            last = read(skip=len(entries))
            entries += last["entries"]
        if last["case"] is None:
            return None
        if (first["case"], first["length"]) == (last["case"], last["length"]):
            return ReplayCase.model_validate({**last["case"], "entries": entries})
    raise ItxError("CONFLICT", "It kept making calls. Try again, or after `itx pause`.")
