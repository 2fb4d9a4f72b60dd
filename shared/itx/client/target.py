"""Which server a client talks to, and with what token.

The `itx serve` processes of this machine are found by the files that they leave.
"""

import fcntl
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from itx.platform.errors import ItxError
from itx.platform.ids import digest

SERVER_FILE = "server.json"
_DATA_FOLDER = ".itx"


@dataclass(frozen=True)
class LocalServer:
    url: str
    token: str = field(repr=False)
    pid: int
    started_in: str = field(default_factory=os.getcwd)


def find_local_servers(env: Mapping[str, str]) -> dict[Path, LocalServer]:
    """The running servers, by their data folders."""
    files = [folder / _DATA_FOLDER / SERVER_FILE for folder in _here_and_above()]
    for pointer in pointers_folder(env).glob("*"):
        with suppress(OSError, ValueError):
            files.append(Path(pointer.read_text(encoding="utf-8")))
    found = {}
    for file in files:
        with suppress(OSError, ValueError, TypeError):
            if server := read_if_running(file):
                found[file.parent.resolve()] = server
    return found


def choose_local_server(env: Mapping[str, str]) -> LocalServer:
    """The server of this folder or the nearest above it, or else the only one that is running."""
    running = find_local_servers(env)
    for folder in _here_and_above():
        data = _data_folders(folder, env)
        own = [running[each] for each in data if each in running]
        own += [server for server in running.values() if Path(server.started_in) == folder]
        if own:
            return own[0]
        if data:
            raise _none_chosen(f"The server of {folder} is not running. Start it there", running)
    if len(running) == 1:
        return next(iter(running.values()))
    if running:
        raise _none_chosen("No running server is this folder's. Start one", running)
    raise _none_chosen("No server is running on this machine. Start one", running)


def find_data_folder(env: Mapping[str, str]) -> Path:
    """The data folder of the server that a command here would use, even if it is stopped."""
    running, url = find_local_servers(env), env.get("ITX_URL", "").strip().rstrip("/")
    if url:
        found = [data for data, server in running.items() if _place(server.url) == _place(url)]
        why = f"ITX_URL names {url}, which is no running server of this machine"
    else:
        found = list(running) if len(running) == 1 else []
        for folder in _here_and_above():
            stored = _data_folders(folder, env)
            own = [data for data, server in running.items() if Path(server.started_in) == folder]
            if nearest := [*(each for each in stored if each in running), *own, *stored]:
                return nearest[0]
        why = "No server has kept its data here"
    if not found:
        raise ItxError("NOT_FOUND", f"{why}. Name a data folder with --data.")
    return found[0]


def read_if_running(file: Path) -> LocalServer | None:
    """A server holds a lock on its file. A pid would not do: a killed server's is given out again.

    Another user's file, in a shared folder above this one, must not decide where secrets are sent.
    """
    with file.open("rb") as opened:
        if not _is_own(os.fstat(opened.fileno())):
            return None
        try:
            fcntl.flock(opened, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return LocalServer(**json.load(opened))
    return None


def pointers_folder(env: Mapping[str, str]) -> Path:
    """Holds the path of each server's file, for commands that are run in other folders."""
    state = env.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return Path(state) / "itx" / "servers"


def last_data_file(started_in: Path, env: Mapping[str, str]) -> Path:
    """Holds the `--data` of the last server that was started in a folder, and outlasts it."""
    return pointers_folder(env).parent / "folders" / digest(ascii(str(started_in)))


def _data_folders(folder: Path, env: Mapping[str, str]) -> list[Path]:
    """Where servers that were started in a folder have stored their data."""
    candidates, found = [folder / _DATA_FOLDER], []
    with suppress(OSError, ValueError):
        candidates.append(Path(last_data_file(folder, env).read_text(encoding="utf-8")))
    for each in candidates:
        with suppress(OSError):
            if each.is_dir() and _is_own(each.stat()):
                found.append(each.resolve())
    return found


def _here_and_above() -> list[Path]:
    return [Path.cwd(), *Path.cwd().parents]


def _is_own(status: os.stat_result) -> bool:
    return os.geteuid() in (0, status.st_uid)


def _none_chosen(start: str, running: Mapping[Path, LocalServer]) -> ItxError:
    others = ", ".join(f"{each.url} (in {each.started_in})" for each in running.values())
    instead = f"to one that is running: {others}" if others else "and ITX_TOKEN to reach another"
    return ItxError("OFFLINE", f"{start} with `itx serve`, or set ITX_URL {instead}.")


_LOOPBACK = ("localhost", "127.0.0.1", "::1")


@dataclass(frozen=True)
class Target:
    url: str
    token: str = field(repr=False)
    is_admin: bool = False
    """The token is known to be the admin's, since a local server gave it."""

    @property
    def is_loopback(self) -> bool:
        return urlsplit(self.url).hostname in _LOOPBACK


def find_target(url: str | None, token: str | None, env: Mapping[str, str]) -> Target:
    """Use the arguments, or else ITX_URL and ITX_TOKEN, or else a server on this machine."""
    url = (url or env.get("ITX_URL", "")).strip().rstrip("/")
    token = (token or env.get("ITX_TOKEN", "")).strip()
    if not (token.isascii() and token.isprintable()):
        raise ItxError("BAD_REQUEST", "The token has characters that no token has. Copy it again.")
    if not url:
        server = choose_local_server(env)
        return Target(server.url, token or server.token, is_admin=not token)
    place = _place(url)
    if token:
        return Target(url, token)
    # A local server's token goes to that server's own address and to no other.
    for server in find_local_servers(env).values():
        if place == _place(server.url):
            return Target(server.url, server.token, is_admin=True)
    raise ItxError("UNAUTHORIZED", f"There is no token for {url}. Set ITX_TOKEN.")


def _place(url: str) -> tuple[str, str, int | None, str]:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and url.isprintable():
            host = "localhost" if parts.hostname in _LOOPBACK else parts.hostname
            return parts.scheme, host, parts.port, parts.path
    except ValueError:
        pass
    raise ItxError(
        "BAD_REQUEST",
        f"ITX_URL: {url[:200]!r} is not a server's address. Write one like http://127.0.0.1:8787.",
    )
