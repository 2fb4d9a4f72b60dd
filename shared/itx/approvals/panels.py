"""Who is left to approve a call, once its rule has barred those who asked for it."""

from collections.abc import Sequence
from dataclasses import dataclass

from itx.access.people import People
from itx.approvals.deciders import Decider, names_a_person
from itx.approvals.rules import Rule
from itx.contexts.registry import Registry
from itx.platform.actors import Actor, PersonRef
from itx.platform.errors import ItxError


@dataclass(frozen=True)
class Panel:
    approvers: list[str] | None
    """Those of the rule's approvers who remain. None stands for the operators."""
    names: list[str]
    """Who remains, by name where that is known. It is empty if any operator may approve."""


@dataclass(frozen=True)
class Panels:
    people: People
    registry: Registry

    def for_call(
        self, project: str, rule: Rule, actors: Sequence[Actor], askers: Sequence[PersonRef]
    ) -> Panel:
        """Raises if the rule bars so many that the call could never be approved."""
        if rule.self_approval:
            names = [self._name(project, each) for each in rule.approvers or []]
            return Panel(rule.approvers, names)
        barred = [Decider(each, self.people.of_actor(project, each)) for each in actors]
        now = (self.people.of_account(project, each.account) for each in askers)
        barred += [Decider.of(each) for each in now if each]
        everyone = self._operators(project) if rule.approvers is None else rule.approvers
        left = [
            each
            for each in everyone
            if not any(asker.is_called(each) for asker in barred)
            and self._could_approve(project, each)
        ]
        # An id from a chat service may be that of a group, which could make a quorum by itself.
        is_short = len(left) < rule.quorum and all(map(names_a_person, left))
        # A project that lists no operator is run with tokens, and any other token may approve.
        if everyone and is_short:
            remain = f"only {', '.join(left)}, and it takes {rule.quorum}" if left else "nobody"
            raise ItxError(
                "DENIED",
                f"The approval rule on {rule.path} has `selfApproval: false`, which bars those who "
                f"asked for this call. That leaves {remain} to approve it, so it was not made. "
                "Have someone else ask, or have an operator add an approver.",
            )
        names = [self._name(project, each) for each in left]
        return Panel(None if rule.approvers is None else left, names)

    def able_to_confirm(self, project: str, askers: Sequence[PersonRef]) -> list[PersonRef]:
        """Those who could confirm a call, which a viewer or a deleted person cannot."""
        now = (self.people.of_account(project, each.account) for each in askers)
        return [each.ref for each in now if each and each.role != "viewer"]

    def names_of(
        self, project: str, actors: Sequence[Actor], askers: Sequence[PersonRef]
    ) -> list[str]:
        """The names of the people who asked, followed by any actors that are not people."""
        others = (each for each in actors if self.people.of_actor(project, each) is None)
        return [*(each.name for each in askers), *others] or [*actors]

    def _operators(self, project: str) -> list[str]:
        """The operators' ids: a person's id where there is one, and else the chat service's."""
        builtins = self.registry.catalogue.builtins.values()
        listed = [actor for each in builtins for actor in each.operators(project)]
        found = self.people.admins(project)
        for actor in listed:
            person = self.people.of_actor(project, actor)
            found.append(person.id if person else actor.name)
        return list(dict.fromkeys(found))

    def _could_approve(self, project: str, approver: str) -> bool:
        if not names_a_person(approver):
            return True
        person = self.people.get(project, approver)
        return person is not None and person.role != "viewer"

    def _name(self, project: str, approver: str) -> str:
        person = self.people.get(project, approver)
        return person.name if person else approver
