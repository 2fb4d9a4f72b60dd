"""Single sign-on: which person someone is, once an OpenID provider has vouched for them."""

from dataclasses import dataclass
from typing import Self

from pydantic import Field, field_validator, model_validator

from itx.access.people import People, Person
from itx.access.projects import DEFAULT_PROJECT
from itx.access.urls import is_secure
from itx.platform.actors import Actor
from itx.platform.errors import ItxError
from itx.platform.records import Record
from itx.platform.settings import Settings

_OPENID = "oidc"


class OpenIdSettings(Settings):
    oidc_issuer: str | None = None
    oidc_client_id: str | None = None
    oidc_client_secret: str | None = Field(default=None, repr=False)

    @field_validator("oidc_issuer")
    @classmethod
    def _is_secure(cls, issuer: str) -> str:
        if not is_secure(issuer) or " " in issuer:
            raise ValueError("give the provider's https:// address")
        return issuer

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if bool(self.oidc_issuer) != bool(self.oidc_client_id):
            raise ValueError("ITX_OIDC_ISSUER and ITX_OIDC_CLIENT_ID are only set together")
        return self

    def require_issuer(self) -> str:
        if self.oidc_issuer is None:
            raise ItxError("NOT_FOUND", "Single sign-on is not set up. Set ITX_OIDC_ISSUER.")
        return self.oidc_issuer


class Visitor(Record):
    """What a provider says about someone."""

    issuer: str
    subject: str
    email: str | None = None
    is_verified: bool = False

    @property
    def identity(self) -> Actor:
        return Actor.of(_OPENID, f"{self.issuer.rstrip('/')} {self.subject}")


@dataclass(frozen=True)
class SignOn:
    people: People

    def admit(self, visitor: Visitor, project: str | None) -> tuple[str, Person]:
        """The project that a visitor enters, and as whom. Their first visit links them."""
        project = project or self._choose_project(visitor)
        person = self._find(project, visitor)
        if visitor.identity in person.identities:
            return project, person

        def link(now: Person) -> Person:
            if now != person:
                raise ItxError("CONFLICT", "Your account was changed meanwhile. Sign in again.")
            return _with_identity(now, visitor.identity)

        return project, self.people.save(project, person.id, link)

    def link(self, project: str, person_id: str, visitor: Visitor | None) -> Person:
        """Set a person's OpenID identity, or take it away."""
        account = self.people.require(project, person_id).account

        def change(person: Person) -> Person:
            if person.account != account:
                raise ItxError("CONFLICT", f"The person {person_id} was deleted meanwhile.")
            return _with_identity(person, visitor.identity if visitor else None)

        return self.people.save(project, person_id, change)

    def _choose_project(self, visitor: Visitor) -> str:
        listed = self.people.projects_with_email(visitor.email or "") if visitor.is_verified else []
        projects = dict.fromkeys([DEFAULT_PROJECT, *listed])
        open_ones = [each for each in projects if self._admits(each, visitor)]
        if len(open_ones) > 1:
            message = "You have a role in several projects. Choose one."
            raise ItxError("CONFLICT", message, {"projects": open_ones})
        # With none, the likeliest project gets to say why not.
        return [*open_ones, *listed, DEFAULT_PROJECT][0]

    def _admits(self, project: str, visitor: Visitor) -> bool:
        try:
            self._find(project, visitor)
        except ItxError as error:
            if error.code != "FORBIDDEN":
                raise
            return False
        return True

    def _find(self, project: str, visitor: Visitor) -> Person:
        if known := self.people.of_actor(project, visitor.identity):
            if not known.role:
                raise _refusal(project, "You have no role", f"give {known.id} one")
            return known
        link = f"link you to the subject {visitor.subject}"
        if not (visitor.email and visitor.is_verified):
            raise _refusal(project, "Your provider gave no verified email to know you by", link)
        found = [each for each in self.people.with_email(project, visitor.email) if each.role]
        if not found:
            why = f"Nobody with the email {visitor.email} has a role"
            raise _refusal(project, why, "add you with that email")
        if len(found) > 1:
            raise _refusal(project, f"Several people have the email {visitor.email}", link)
        of_issuer = visitor.replace(subject="").identity
        if any(each.startswith(of_issuer) for each in found[0].identities):
            why = f"Another account of your provider already signs in as {visitor.email}"
            raise _refusal(project, why, link)
        return found[0]


def _with_identity(person: Person, identity: Actor | None) -> Person:
    others = [each for each in person.identities if each.kind != _OPENID]
    return person.replace(identities=[*others, identity] if identity else others)


def _refusal(project: str, why: str, remedy: str) -> ItxError:
    return ItxError("FORBIDDEN", f"{why} in the project {project}. Ask an admin to {remedy}.")
