"""A project's people: their roles, and the identities by which they are known."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Literal, Protocol

from itx.platform.actors import PERSON, Actor, PersonRef
from itx.platform.backend import Backend
from itx.platform.errors import ItxError
from itx.platform.ids import NAME, digest, new_id
from itx.platform.quota import Quota
from itx.platform.records import Record
from itx.platform.store import Stored, put, retry_on_conflict, unchanged
from itx.platform.table import Action, ConditionFailed, Delete, Key

Role = Literal["viewer", "member", "admin"]
"""Each role may do all that those before it may."""

_ACCOUNT = "account"


class Person(Record):
    id: str
    account: str
    """As in `PersonRef`."""
    name: str
    email: str | None = None
    timezone: str | None = None
    role: Role | None = None
    """None for someone who has only spoken in a chat."""
    identities: list[Actor] = []
    """Who they are elsewhere, such as the actor of their chat messages."""
    former_accounts: list[str] = []
    """The accounts of those who were merged into them, whose threads and work are now theirs."""

    @property
    def ref(self) -> PersonRef:
        return PersonRef(id=self.id, name=self.name, account=self.account)

    @property
    def accounts(self) -> list[str]:
        return [self.account, *self.former_accounts]

    @property
    def actor(self) -> Actor:
        return Actor.of(PERSON, self.id)


class Belongings(Protocol):
    """Something that a person can own, which ends when they are deleted."""

    def forget_person(self, project: str, person: PersonRef) -> None:
        """Remove all that is kept under the person's account. It is repeated after a crash."""


class _Link(Record):
    person: str


class _Admin(Record):
    identities: list[Actor]


class People:
    def __init__(self, backend: Backend) -> None:
        self._backend, self._store = backend, backend.store

    def get(self, project: str, person_id: str) -> Person | None:
        stored = self._stored(project, person_id)
        return stored.value if stored else None

    def require(self, project: str, person_id: str) -> Person:
        if person := self.get(project, person_id):
            return person
        raise _no_such_person(person_id)

    def all(self, project: str, after: str | None = None) -> Iterator[Person]:
        """In the order of their ids."""
        return (row.value for row in self._store.query(_partition(project), Person, after=after))

    def admins(self, project: str) -> list[str]:
        return [row.key.sort for row in self._store.table.query(_admins_partition(project))]

    def admins_identities(self, project: str) -> list[Actor]:
        """One query, however many other people there are."""
        rows = self._store.query(_admins_partition(project), _Admin)
        return [identity for row in rows for identity in row.value.identities]

    def of_account(self, project: str, account: str) -> Person | None:
        """The person as they are now, or None if they have been deleted."""
        return self.of_actor(project, Actor.of(_ACCOUNT, account))

    def of_actor(self, project: str, actor: Actor) -> Person | None:
        if actor.kind == PERSON:
            return self.get(project, actor.name)
        link = self._store.read(_link_key(project, actor), _Link)
        return self.get(project, link.person) if link else None

    def with_email(self, project: str, email: str) -> list[Person]:
        rows = self._store.query(_email_partition(email), _Link, prefix=f"{project}#")
        return [person for row in rows if (person := self.get(project, row.value.person))]

    def projects_with_email(self, email: str) -> list[str]:
        """Only signing in may ask this, and only for the owner of the address."""
        rows = self._store.table.query(_email_partition(email))
        return list(dict.fromkeys(row.key.sort.partition("#")[0] for row in rows))

    def meet(self, project: str, identity: Actor, name: str, timezone: str | None = None) -> Person:
        """The person who has this identity. A stranger becomes a person with no role."""
        if known := self.of_actor(project, identity):
            return known
        plain = f"{identity.kind}-{identity.name}".lower()
        is_free = NAME.fullmatch(plain) and not self.get(project, plain)
        person_id = plain if is_free else f"{identity.kind}-{digest(identity, new_id('try'))}"
        stranger = Person(
            id=person_id,
            account=new_id("acc"),
            name=name,
            timezone=timezone,
            identities=[identity],
        )
        self._admit(project)
        try:
            self._store.write(*self._changes(project, None, stranger))
        except ConditionFailed:
            return self.meet(project, identity, name, timezone)  # Another worker met them first.
        return stranger

    def save(
        self,
        project: str,
        person_id: str,
        change: Callable[[Person], Person],
        on_merger: Callable[[Person], Sequence[Action]] = lambda _: (),
    ) -> Person:
        """Change a person. For a new one, `change` gets a person with nothing but their id.

        Someone with no role who has one of the identities is merged into this person.
        `on_merger` then gives what to write in the same transaction.
        """
        if not NAME.fullmatch(person_id):
            raise ItxError(
                "BAD_REQUEST",
                "A person's id has up to 100 lower-case letters, digits, '.', '_' and '-'.",
            )
        races = retry_on_conflict(f"the person {person_id}")
        while True:
            next(races)
            old = self._stored(project, person_id)
            if old is None:
                self._admit(project)
            blank = Person(id=person_id, account=new_id("acc"), name=person_id)
            person = change(old.value if old else blank)
            merged = self._holders(project, person)
            also = on_merger(person) if old and merged else ()
            with suppress(ConditionFailed):
                self._store.write(*self._changes(project, old, person, merged), *also)
                return self.require(project, person_id)

    def revise(self, project: str, person: Person, change: Callable[[Person], Person]) -> Person:
        """Bring a person's details up to date, unless they are deleted or changed meanwhile."""
        stored = self._stored(project, person.id)
        if stored is None or stored.value.account != person.account:
            return person
        revised = change(stored.value)
        with suppress(ConditionFailed):
            self._store.write(*self._changes(project, stored, revised))
        return revised

    def delete(
        self,
        project: str,
        person_id: str,
        along: Callable[[Person], Sequence[Action]] = lambda _: (),
    ) -> Person:
        """`along` gives what to write in the same transaction. `Departures` removes belongings."""
        races = retry_on_conflict(f"the person {person_id}")
        while True:
            next(races)
            if (stored := self._stored(project, person_id)) is None:
                raise _no_such_person(person_id)
            with suppress(ConditionFailed):
                self._store.write(*_removal(project, stored, keep=()), *along(stored.value))
                return stored.value

    def _changes(
        self,
        project: str,
        old: Stored[Person] | None,
        person: Person,
        merged: Sequence[Stored[Person]] = (),
    ) -> list[Action]:
        if merged and old is None:
            # A new person takes over the account, so nothing has to be moved.
            person = person.replace(account=merged[0].value.account)
        gained = [it for each in merged for it in each.value.accounts if it != person.account]
        person = person.replace(former_accounts=[*person.former_accounts, *gained])
        links, had = _links(person), _links(old.value) if old else []
        moved = [link for each in merged for link in _links(each.value)]
        return [
            put(Key(_partition(project), person.id), person, unchanged(old)),
            *(
                put(
                    _link_key(project, each),
                    _Link(person=person.id),
                    None if each in moved else unchanged(None),
                )
                for each in links
                if each not in had
            ),
            *_admin_index(project, old.value if old else None, person),
            *(Delete(_link_key(project, each)) for each in had if each not in links),
            *_email_index(project, old.value if old else None, person),
            *(action for each in merged for action in _removal(project, each, keep=links)),
        ]

    def _holders(self, project: str, person: Person) -> list[Stored[Person]]:
        """The others who have one of a person's identities. None of them may have a role."""
        holders = {}
        for identity in person.identities:
            link = self._store.read(_link_key(project, identity), _Link)
            other = self._stored(project, link.person) if link else None
            if other is None or other.value.id == person.id:
                continue
            if other.value.role:
                raise ItxError(
                    "CONFLICT",
                    f"{identity} already belongs to the person {other.value.id}. Take it from "
                    "them first.",
                )
            holders[other.value.id] = other
        return list(holders.values())

    def _admit(self, project: str) -> None:
        Quota(self._backend, _partition(project)).admit_row(
            "The project", "people", "max_people", "Delete someone first."
        )

    def _stored(self, project: str, person_id: str) -> Stored[Person] | None:
        if not NAME.fullmatch(person_id):
            return None
        return self._store.get(Key(_partition(project), person_id), Person)


def _no_such_person(person_id: str) -> ItxError:
    return ItxError("NOT_FOUND", f"There is no person {person_id[:100]!r}.")


def _removal(project: str, stored: Stored[Person], keep: Sequence[Actor]) -> list[Action]:
    links = (each for each in _links(stored.value) if each not in keep)
    return [
        Delete(stored.key, stored.tag),
        *_admin_index(project, stored.value, None),
        *_email_index(project, stored.value, None),
        *(Delete(_link_key(project, each)) for each in links),
    ]


def _email_index(project: str, old: Person | None, new: Person | None) -> Iterator[Action]:
    before, after = (
        Key(_email_partition(each.email), f"{project}#{each.id}") if each and each.email else None
        for each in (old, new)
    )
    if before and before != after:
        yield Delete(before)
    if new and after and before != after:
        yield put(after, _Link(person=new.id))


def _email_partition(email: str) -> str:
    """Only ASCII's case is ignored: Unicode's would make the Kelvin sign a `k`."""
    return f"emails#{digest(email.strip().encode().lower().decode())}"


def _admin_index(project: str, old: Person | None, new: Person | None) -> list[Action]:
    if new and new.role == "admin":
        return [put(Key(_admins_partition(project), new.id), _Admin(identities=new.identities))]
    return [Delete(Key(_admins_partition(project), old.id))] if old and old.role == "admin" else []


def _links(person: Person) -> list[Actor]:
    accounts = (Actor.of(_ACCOUNT, each) for each in person.accounts)
    return [*accounts, *dict.fromkeys(person.identities)]


def _partition(project: str) -> str:
    return f"people#{project}"


def _admins_partition(project: str) -> str:
    return f"admins#{project}"


def _link_key(project: str, identity: Actor) -> Key:
    """An identity from outside may be longer than a key can be."""
    return Key(f"identities#{project}", digest(identity))
