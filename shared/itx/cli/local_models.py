"""Finding an Ollama or a llama.cpp that is serving on this machine."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import ClassVar, Self
from urllib.parse import urlencode

import httpx

from itx.platform.errors import ItxError
from itx.platform.jsontext import Json

_LOOK_SECONDS = 2
_LOAD_SECONDS = 120
_OLLAMA_PORT, _LLAMA_PORT = 11434, 8080
_FAILURES = (httpx.HTTPError, httpx.InvalidURL, ValueError, LookupError, TypeError, AttributeError)
"""Another program may be listening on the port, and answer anything."""


@dataclass(frozen=True)
class Ollama:
    name: ClassVar = "Ollama"
    way_to_widen: ClassVar = "OLLAMA_CONTEXT_LENGTH=32768"
    without_models: ClassVar = "has no chat model on this machine. Try `ollama pull qwen3:8b`."

    origin: str
    models: list[str]

    @classmethod
    def at(cls, origin: str) -> Self:
        listed = _ask(f"{origin}/api/tags")["models"]
        return cls(origin, [str(each["name"]) for each in listed if _is_local_chat_model(each)])

    def window(self, model: str) -> int | None:
        """Ollama reports the context window only of a loaded model. An empty request loads it."""
        with suppress(*_FAILURES):
            try:
                _ask(f"{self.origin}/api/generate", {"model": model}, _LOAD_SECONDS)
            except httpx.HTTPStatusError as refusal:
                reason = refusal.response.json()["error"]
                raise ItxError("UPSTREAM", f"Ollama cannot run {model}: {reason}") from None
            for loaded in _ask(f"{self.origin}/api/ps")["models"]:
                if loaded["name"] in (model, f"{model}:latest"):
                    return int(loaded["context_length"])
        return None


@dataclass(frozen=True)
class LlamaCpp:
    name: ClassVar = "llama.cpp"
    way_to_widen: ClassVar = "--ctx-size 32768"
    without_models: ClassVar = "has not loaded a model yet. Run `itx init` again once it has."

    origin: str
    models: list[str]

    @classmethod
    def at(cls, origin: str) -> Self:
        try:
            _context_size(f"{origin}/props")
        except httpx.HTTPStatusError as refusal:
            if refusal.response.json()["error"]["type"] == "unavailable_error":
                return cls(origin, [])
            raise
        return cls(origin, [str(each["id"]) for each in _ask(f"{origin}/v1/models")["data"]])

    def window(self, model: str) -> int | None:
        """A llama.cpp that serves several models reports a size of 0 unless one is named."""
        with suppress(*_FAILURES):
            query = urlencode({"model": model})
            return _context_size(f"{self.origin}/props?{query}", _LOAD_SECONDS)
        return None


ModelServer = Ollama | LlamaCpp


def find_model_servers(env: Mapping[str, str]) -> Iterator[ModelServer]:
    """Each is looked for where its own environment variable would have it listen."""
    origins = [
        _ollama_origin(env.get("OLLAMA_HOST", "").strip()),
        f"http://127.0.0.1:{env.get('LLAMA_ARG_PORT') or _LLAMA_PORT}",
    ]
    return filter(None, map(server_at, dict.fromkeys(origins)))


def server_at(base_url: str) -> ModelServer | None:
    origin = base_url.rstrip("/").removesuffix("/v1")
    for kind in (LlamaCpp, Ollama):
        with suppress(*_FAILURES):
            return kind.at(origin)
    return None


def _is_local_chat_model(listed: Json) -> bool:
    """Ollama also lists embedding models, and cloud models, whose prompts leave the machine."""
    if listed.get("remote_host"):
        return False
    if capabilities := listed.get("capabilities"):
        return "completion" in capabilities
    family = (listed.get("details") or {}).get("family") or ""
    return "embed" not in listed["name"] and "bert" not in family


def _context_size(url: str, seconds: float = _LOOK_SECONDS) -> int:
    return int(_ask(url, seconds=seconds)["default_generation_settings"]["n_ctx"])


def _ollama_origin(host: str) -> str:
    if "://" not in host:
        has_port = ":" in host.rpartition("]")[2]
        host = f"http://{host}" if has_port else f"http://{host}:{_OLLAMA_PORT}"
    # A server that listens on every address is reached on the loopback one.
    for everywhere in ("//0.0.0.0:", "//[::]:", "//:"):
        host = host.replace(everywhere, "//127.0.0.1:")
    return host


def _ask(url: str, body: Json = None, seconds: float = _LOOK_SECONDS) -> Json:
    method = "POST" if body else "GET"
    response = httpx.request(method, url, json=body, timeout=seconds, trust_env=False)
    return response.raise_for_status().json()
