"""Where a thread lives, which decides the other threads that it may learn from."""

from dataclasses import dataclass
from typing import Self

from itx.agents.settings import ProjectSettings
from itx.agents.thread import Thread


@dataclass(frozen=True)
class Home:
    project: str
    place: str
    """One of `channel:KIND:ID`, `direct:ACCOUNT`, `preset:NAME` and `agent:NAME`."""
    channel: str | None
    has_heard_outsiders: bool

    @classmethod
    def of(cls, root: Thread, settings: ProjectSettings) -> Self:
        """`root` is the top of a family, whose sub-agents all live where it does."""
        route = root.state.route
        channel = route.channel if route else None
        place = _place(root, channel, settings)
        return cls(root.project, place, channel, root.state.outsiders_can_read)


def _place(root: Thread, channel: str | None, settings: ProjectSettings) -> str:
    """Threads have one place only if they have the same readers.

    So a thread that has moved, or was imported from a chat, is a place of its own.
    """
    readership = root.state.readership
    if readership.owner:
        return f"agent:{root.name}" if readership.places else f"direct:{readership.owner}"
    if readership.places:
        return f"channel:{channel}" if readership.places == [channel] else f"agent:{root.name}"
    named = root.state.created.preset
    preset = named or settings.closest_preset(root.name, None)
    return f"preset:{preset}" if preset else f"agent:{root.name}"
