"""A context with its ancestors: everything that decides what a script may do."""

from dataclasses import dataclass
from itertools import takewhile

from itx.access.hosts import host_matches
from itx.contexts.contexts import Context, Grants

ALWAYS_AVAILABLE = ("describe", "search", "sleep", "withdrawApproval")
"""These give no authority, so a narrowed context keeps them."""


@dataclass(frozen=True)
class Scope:
    chain: tuple[Context, ...]
    """It starts with the context itself, and ends with the project's root."""
    by_member: bool = False
    """The code is a member's own, rather than a model's or an operator's."""

    def for_member(self, by_member: bool = True) -> "Scope":
        return Scope(self.chain, by_member=True) if by_member else self

    @property
    def withholds(self) -> bool:
        """Whether the code is a member's own, and so lacks the agent's grants and credentials."""
        return self.by_member and not self._granted.member_scripts

    @property
    def _granted(self) -> Grants:
        return next((c.grants for c in reversed(self.chain) if c.agent), Grants())

    @property
    def context(self) -> Context:
        return self.chain[0]

    @property
    def project(self) -> str:
        return self.context.project

    @property
    def lineage(self) -> list[str]:
        """The agent that this context belongs to, then its parent, and so on."""
        return [context.agent for context in self.chain if context.agent]

    @property
    def agent(self) -> str | None:
        return next(iter(self.lineage), None)

    @property
    def root_agent(self) -> str | None:
        """The topmost agent. Its secrets, grants and budgets apply to every context below it."""
        return next(reversed(self.lineage), None)

    @property
    def grants(self) -> Grants:
        grants = Grants() if self.withholds else self._granted
        # Below a narrowed fork, messaging a wider agent would be a way to borrow its authority.
        is_narrowed = any(c.agent is None and c.only is not None for c in self.chain)
        return grants.replace(agents=[]) if is_narrowed else grants

    @property
    def guard(self) -> bool:
        """Whether the guard is on. Sub-agents and forks have their root agent's setting."""
        return self.withholds or next((c.guard for c in reversed(self.chain) if c.agent), True)

    @property
    def trusted(self) -> list[str]:
        """The capabilities, hosts and bots whose content does not taint."""
        return next((c.trusted for c in reversed(self.chain) if c.agent), [])

    def trusts(self, name: str) -> bool:
        """Whether a capability is trusted. The name must not mean guarded code's definition."""
        defined = (context.definitions.get(name) for context in self.chain)
        return name in self.trusted and not any(each and each.guarded for each in defined)

    def trusts_url(self, url: str) -> bool:
        """A bare word names a capability or a bot, so a host needs a dot or a port."""
        hosts = (each for each in self.trusted if "." in each or ":" in each)
        return any(host_matches(host, url) for host in hosts)

    @property
    def is_project(self) -> bool:
        """True for the project's own context, and for none of its forks or agents."""
        return len(self.chain) == 1

    @property
    def is_narrowed_fork(self) -> bool:
        """Whether a fork has left it fewer capabilities than its agent, or else its project."""
        forks = takewhile(lambda context: context.agent is None, self.chain)
        return any(fork.only is not None for fork in forks)

    def above(self, context_id: str) -> "Scope | None":
        """The scope of this context or of one of its ancestors."""
        for index, context in enumerate(self.chain):
            if context.id == context_id:
                return Scope(self.chain[index:], self.by_member)
        return None

    def names(self, name: str) -> bool:
        """Whether the topmost agent's settings list or grant a capability by its name.

        A sub-agent's own settings do not count: a script picks its name, and so its presets.
        """
        top = next((context for context in reversed(self.chain) if context.agent), None)
        if top is None or self.withholds:
            return False
        return name in (*(top.only or ()), *top.grants.capabilities)

    def admits(self, name: str, owner: str | None = None) -> bool:
        """Whether every narrowed context between here and the owner allows a name."""
        for context in self.chain:
            if context.id == owner or name in ALWAYS_AVAILABLE:
                break
            if context.only is not None and name not in context.only:
                return False
        return True
