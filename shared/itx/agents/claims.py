"""The agents and contexts that an operator's set-up depends on, which scripts must leave alone."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from itx.agents.thread import Thread
from itx.contexts.contexts import Context
from itx.platform.errors import ItxError


@dataclass(frozen=True)
class Claim:
    """Something that no script may change, and where it runs."""

    what: str
    """Words for it, such as "the schedule digest"."""
    agent: str | None
    """The agent that it goes to, which need not exist yet."""
    contexts: Sequence[str] = ()
    """The context that it lives in, and that one's ancestors."""


@dataclass(frozen=True)
class Claims:
    sources: Sequence[Callable[[str], Iterable[Claim]]]
    """Each gives the claims of one feature in a project."""
    reserved_names: Sequence[re.Pattern[str]]
    """The forms of the names that the runtime gives to agents."""
    prefixes: Callable[[str], Iterable[str]]
    """Gives the name prefixes of a project's agents that get a feature's credential."""
    has_token: Callable[[str, str], bool]
    """Whether a project has minted a token for an agent, which need not exist yet."""

    def keeps_name(self, project: str, name: str) -> bool:
        return (
            any(each.fullmatch(name) for each in self.reserved_names)
            or any(claim.agent == name for claim in self._of(project))
            or self.has_token(project, name)
        )

    def check_name(self, project: str, name: str) -> None:
        """Whoever makes an agent writes its instructions, and can read all that it is sent."""
        if self.keeps_name(project, name):
            raise ItxError(
                "CONFLICT",
                f"The name {name} is kept for an agent that takes input from outside. Choose "
                "another name, or none.",
            )

    def check_archive(self, thread: Thread) -> None:
        for claim in self._of(thread.project):
            if claim.agent == thread.name or thread.state.context_id in claim.contexts:
                raise ItxError(
                    "FORBIDDEN",
                    f"Archiving this thread would stop {claim.what}, which an operator set up. "
                    "An operator can archive it.",
                )

    def check_deletion(self, contexts: Sequence[Context]) -> None:
        """`contexts` is a fork, followed by all those below it."""
        fork = contexts[0]
        defined = (each for context in contexts for each in context.definitions.values())
        held = [f"the capability {each.name}" for each in defined if each.managed]
        held += [claim.what for claim in self._of(fork.project) if fork.id in claim.contexts]
        if held:
            raise ItxError(
                "FORBIDDEN",
                f"Deleting this fork would delete {held[0]}, which is managed. An operator can "
                "delete it.",
            )

    def _of(self, project: str) -> Iterator[Claim]:
        for source in self.sources:
            yield from source(project)
