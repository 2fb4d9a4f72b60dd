"""`itx init`."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from itx.cli.arguments import secret_input
from itx.cli.output import note, say
from itx.platform.errors import ItxError

if TYPE_CHECKING:
    from itx.cli.local_models import ModelServer

_LEAST_USEFUL_WINDOW = 8_000
_ASSUMED_WINDOW = 4_096
"""This is Ollama's smallest default."""
_NO_KEY = "no-key"
"""With no ITX_MODEL_API_KEY at all, a server would be sent the user's OPENAI_API_KEY."""


class _Choice(NamedTuple):
    label: str
    provider: str
    model_id: str
    base_url: str | None = None
    is_found: bool = False


_CHOICES = (
    _Choice("Anthropic", "anthropic", "claude-sonnet-5-6"),
    _Choice("OpenAI", "openai", "gpt-6.2-sol"),
    _Choice("Amazon Bedrock", "bedrock", "global.anthropic.claude-sonnet-5-5"),
    _Choice(
        "Ollama, llama.cpp or another OpenAI-compatible server",
        "openai",
        "qwen3:8b",
        "http://localhost:11434/v1",
    ),
)


def init(
    model: Annotated[
        str | None, typer.Option(help="Such as openai:gpt-6.2-sol. With it, nothing is asked.")
    ] = None,
    base_url: Annotated[
        str | None, typer.Option(help="Of a compatible server. '' is the provider's own.")
    ] = None,
    region: Annotated[str | None, typer.Option(help="For Bedrock.")] = None,
    key: Annotated[
        bool, typer.Option("--api-key-stdin", help="Read the API key from stdin.")
    ] = False,
) -> None:
    """Choose a model, and write it to .env. What else is in that file stays."""
    from itx.client.env_file import ENV_FILE, read_env_file, update_env_file
    from itx.models.settings import Endpoint, ModelSettings

    api_key = secret_input("API key") if key else None
    saved = read_env_file(ENV_FILE, os.environ)
    is_interactive = model is None
    if model is None:
        model, base_url, region, api_key = _interview(base_url, region, api_key, saved)
    was = (saved.get("ITX_MODEL", model).partition(":")[0], saved.get("ITX_MODEL_BASE_URL") or None)
    provider = model.partition(":")[0]
    if base_url is None and provider == was[0]:
        base_url = was[1]
    base_url = base_url or None
    changes = {"ITX_MODEL": model, "ITX_MODEL_BASE_URL": base_url}
    # A key that was given for one server must never be sent to another.
    if api_key or was != (provider, base_url):
        changes["ITX_MODEL_API_KEY"] = api_key and api_key.strip()
    if was[1] and was[1] != base_url:
        changes["ITX_MODEL_CONTEXT_TOKENS"] = None  # It was the window of the last server.
    # A server that takes a key is a hosted service, so it is not asked what it is.
    if base_url and (saved | changes).get("ITX_MODEL_API_KEY") in (None, "", _NO_KEY):
        changes |= _for_a_keyless_server(base_url, model.partition(":")[2], is_interactive)
    if region:
        changes["AWS_REGION"] = region
    settings = {name: value for name, value in changes.items() if value}
    Endpoint.resolve(model, ModelSettings.from_env(settings), settings)
    update_env_file(changes)
    say(f"Wrote {', '.join(settings)} to .env, which only you can read.")
    if _is_tracked(ENV_FILE):
        note("git already tracks .env, so it would commit this. Run `git rm --cached .env`.", "red")
    for name, value in changes.items():
        if os.environ.get(name) not in (None, "", value, saved.get(name)):
            note(f"{name} is also set in this shell, which wins over .env.", "yellow")
    if folder := _folder_of_another_server():
        note(
            f"The server that `itx` reaches from here reads the .env of {folder}. To change that "
            "server's model, run `itx init` there.",
            "yellow",
        )
    else:
        say("An `itx serve` in this folder needs no restart. Try `itx chat`, or `itx doctor`.")


def _for_a_keyless_server(base_url: str, model_id: str, key_was_declined: bool) -> dict[str, str]:
    from itx.cli.local_models import server_at

    server = server_at(base_url)
    settings = {"ITX_MODEL_API_KEY": _NO_KEY} if server or key_was_declined else {}
    if server:
        settings["ITX_MODEL_CONTEXT_TOKENS"] = str(_window(server, model_id))
    return settings


def _window(server: "ModelServer", model_id: str) -> int:
    """itx must know the context window, since Ollama silently cuts a prompt that is longer."""
    say(f"Asking {server.name} for the context window of {model_id}. It may have to load it.")
    window = server.window(model_id)
    if not window:
        note(
            f"{server.name} did not say, so itx assumes {_ASSUMED_WINDOW:,} tokens. If the window "
            "is larger, raise ITX_MODEL_CONTEXT_TOKENS in .env.",
            "yellow",
        )
    elif window < _LEAST_USEFUL_WINDOW:
        note(
            f"The window is only {window:,} tokens, which leaves an agent little room. "
            f"Start {server.name} with {server.way_to_widen}, and run `itx init` again.",
            "yellow",
        )
    return window or _ASSUMED_WINDOW


def _folder_of_another_server() -> str | None:
    """Commands find a server that was started elsewhere, but it reads only its own .env."""
    from itx.client.target import choose_local_server

    with suppress(ItxError):
        folder = choose_local_server(os.environ).started_in
        return None if Path(folder) == Path.cwd() else folder
    return None


def _is_tracked(file: Path) -> bool:
    """A .gitignore has no effect on a file that was added before."""
    try:
        return bool(subprocess.run(["git", "ls-files", "--", file], capture_output=True).stdout)
    except OSError:
        return False


def _interview(
    base_url: str | None, region: str | None, api_key: str | None, saved: dict[str, str]
) -> tuple[str, str | None, str | None, str | None]:
    from itx.models.settings import SDK_VARIABLES

    choices = [*_CHOICES, *_found_here()]
    numbers = {str(number): each for number, each in enumerate(choices, 1)}
    for number, each in numbers.items():
        say(f"  {number}  {each.label}")
    default = next((number for number, each in numbers.items() if each.is_found), "1")
    while not (choice := numbers.get(_ask("Where does the model run?", default))):
        note(f"Type a number from 1 to {len(choices)}.")
    if choice.is_found:
        return f"{choice.provider}:{choice.model_id}", choice.base_url, region, api_key
    if choice.base_url:
        base_url = _ask(
            "The server's URL", base_url or saved.get("ITX_MODEL_BASE_URL") or choice.base_url
        )
    model_id = _ask("The model's id", choice.model_id).removeprefix(f"{choice.provider}:")
    if choice.provider == "bedrock":
        region = _ask("AWS region", region or os.environ.get("AWS_REGION") or "us-east-1")
    if api_key is None:
        variable = SDK_VARIABLES[choice.provider].api_key
        otherwise = "your AWS credentials" if choice.provider == "bedrock" else variable
        api_key = typer.prompt(
            f"API key (Enter for {'none' if choice.base_url else otherwise})",
            default="",
            show_default=False,
            hide_input=sys.stdin.isatty(),
        )
    return f"{choice.provider}:{model_id}", base_url or "", region, api_key or None


def _found_here() -> list[_Choice]:
    from itx.cli.local_models import find_model_servers

    choices = []
    for server in find_model_servers(os.environ):
        if not server.models:
            note(f"{server.name} is running, but {server.without_models}", "yellow")
        for each in server.models:
            label = f"{each}, which {server.name} is serving on this machine (no key needed)"
            choices.append(_Choice(label, "openai", each, f"{server.origin}/v1", is_found=True))
    return choices


def _ask(question: str, default: str) -> str:
    return str(typer.prompt(question, default=default)).strip()
