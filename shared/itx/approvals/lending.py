"""Whose own credentials a call would use, and whether they have agreed to that in this turn."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from itx.access.loans import Loan
from itx.access.secrets import Requester, Secrets
from itx.access.urls import Url
from itx.platform.actors import PersonRef
from itx.platform.errors import ItxError


@dataclass(frozen=True)
class Lenders:
    loans: list[Loan]
    """One for each person who could lend. They all have the same keys."""
    settled: Loan | None = None
    """The loan that needs no further confirmation."""

    @property
    def keys(self) -> list[str]:
        return self.loans[0].keys


@dataclass(frozen=True)
class Lending:
    secrets: Secrets
    requester: Requester
    url: Url | None
    own_connection: str | None
    """As in `Plan`. Anyone can lend this, since they are asked to connect it if need be."""

    def lenders(
        self,
        askers: list[PersonRef],
        keys: list[str],
        is_agreed: Callable[[Loan], bool],
    ) -> Lenders | None:
        """None if every key is the project's. Raises if no own value may be sent to the URL."""
        loans, refusals = [], []
        for person in askers:
            try:
                loans.append(Loan(person=person, keys=self._own(person, keys)))
            except ItxError as error:
                refusals += [error] if error.code != "NOT_FOUND" else []
        most = max((each.keys for each in loans), key=len, default=[])
        if most:
            loans = [each for each in loans if each.keys == most]
            agreed = next(filter(is_agreed, loans), None)
            return Lenders([agreed] if agreed else loans, agreed)
        if refusals:  # The project's value must not stand in for an own one that was refused.
            raise refusals[0]
        return None

    def _own(self, person: PersonRef, keys: list[str]) -> list[str]:
        theirs = replace(self.requester, person=person)
        own = [key for key in keys if self.secrets.check(theirs, key, self.url).per == "person"]
        return [*own, self.own_connection] if self.own_connection else own
