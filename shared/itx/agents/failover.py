"""Which model to ask after one has failed, and when to try again once all have. Pure."""

from collections.abc import Sequence

from itx.agents.state import AgentState

TRANSIENT_CODES = ("OFFLINE", "RATE_LIMITED", "UPSTREAM", "TIMEOUT")

_RETRY_SECONDS = (30, 60, 120, 240, 480, 960, 1920, 3600, 3600, 3600, 3600, 3600)


def untried(state: AgentState, models: Sequence[str]) -> list[str]:
    """In order, but a fallback that has answered in this turn stays first for the rest of it."""
    left = (name for name in models if name not in state.failed_models)
    return sorted(left, key=lambda name: name != state.fallback)


def retry_seconds(state: AgentState, code: str) -> int | None:
    """The wait after the last model has failed with `code`. None leaves it to a new message."""
    may_pass = any(each in TRANSIENT_CODES for each in (code, *state.failed_models.values()))
    if state.unattended and may_pass and state.later_tries < len(_RETRY_SECONDS):
        return _RETRY_SECONDS[state.later_tries]
    return None
