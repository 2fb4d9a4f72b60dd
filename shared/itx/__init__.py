"""A runtime for LLM agents that act by writing code."""

from typing import TYPE_CHECKING

from itx.platform.errors import ItxError

if TYPE_CHECKING:
    from itx.client.asking import Answer, Draft, Progress, Question
    from itx.client.async_client import AsyncClient
    from itx.client.client import Client

__all__ = ["Answer", "AsyncClient", "Client", "Draft", "ItxError", "Progress", "Question"]


def __getattr__(name: str) -> object:
    # Every function imports this package at its cold start, and none of them needs the client.
    if name == "Client":
        from itx.client.client import Client

        return Client
    if name == "AsyncClient":
        from itx.client.async_client import AsyncClient

        return AsyncClient
    if name in ("Answer", "Draft", "Progress", "Question"):
        from itx.client import asking

        return getattr(asking, name)
    raise AttributeError(f"module 'itx' has no attribute {name!r}")
