"""Permits: what an approval allows beyond the one call that it was asked for."""

from collections.abc import Iterator, Sequence
from typing import Literal

from itx.access.loans import Loan
from itx.approvals.consent import Consent
from itx.contexts.calls import execution_partition
from itx.contexts.contexts import guard_partition
from itx.contexts.reach import Credential
from itx.platform.actors import Actor, Named
from itx.platform.backend import Backend
from itx.platform.errors import ItxError
from itx.platform.ids import digest
from itx.platform.jsontext import dump_json
from itx.platform.quota import Quota
from itx.platform.records import Record
from itx.platform.store import Store, put
from itx.platform.table import ConditionFailed, Delete, Expect, Key, Put

_PREFIX = "permit#"

HolderKind = Literal["script", "thread", "channel", "preset", "agent", "everyone"]


class Terms(Record):
    """The facts that a call must share with the approved one for a permit to cover it."""

    path: list[str] | None = None
    """None on a permit that only widens the audience of its credentials."""
    method: str | None = None
    host: str | None = None
    credentials: list[Credential] = []
    place: str | None = None
    """What the host alone does not pin, such as a repository and its branch."""
    via: str | None = None
    """The operator's capability whose script makes the call."""
    account: str | None = None
    """If a credential is a person's own, theirs. The permit then covers nobody else's calls."""


class Permit(Terms, Named):
    permit_id: str
    holder: HolderKind
    name: str
    """Which thread, channel, preset or agent holds it."""
    reasons: list[str]
    """The codes of the reasons that were accepted. A call with any other reason still asks."""
    by_operator: bool = True
    approval_id: str
    created_by: Actor
    created_at: str

    @property
    def terms(self) -> Terms:
        return Terms(**{name: getattr(self, name) for name in Terms.model_fields})


class Holders(Record):
    """Who a call is made for, in each of the ways in which a permit can be held."""

    script: str | None = None
    thread: str | None = None
    channel: str | None = None
    preset: str | None = None

    def of(self, choice: str) -> tuple[HolderKind, str]:
        """The holder that a scope or an audience means."""
        match choice:
            case "script":
                return "script", self.script or ""
            case "thread":
                return "thread", self.thread or ""
            case "channel":
                return "channel", self.channel or ""
            case "always":
                return ("preset", self.preset) if self.preset else ("agent", self.thread or "")
        return "everyone", "*"

    def hold(self, permit: Permit) -> bool:
        names = {**dict(self), "agent": self.thread, "everyone": self.thread and "*"}
        return bool(names[permit.holder] == permit.name)


class Offer(Record):
    """What an approval's wider scopes and audiences would allow, fixed when it is asked for."""

    terms: Terms
    holders: Holders
    unmeant: list[Credential] = []
    """The credentials that are outside their audience."""

    def rows(
        self,
        project: str,
        consent: Consent,
        codes: Sequence[str],
        approval_id: str,
        actor: Actor,
        now: str,
        loan: Loan | None = None,
    ) -> list[Put]:
        """The permits that a consent makes, to be written with its decision."""
        given: list[tuple[str, Terms, list[str]]] = []
        if consent.scope != "call":
            terms = self.terms.replace(account=loan.person.account) if loan else self.terms
            given.append((consent.scope, terms, sorted(codes)))
        if consent.audience:
            given += [
                (consent.audience, Terms(credentials=[c]), ["audience"]) for c in self.unmeant
            ]
        rows = []
        for choice, terms, reasons in given:
            holder, name = self.holders.of(choice)
            # Equal permits share an id, so that approving a fan-out leaves one to withdraw.
            content = dump_json([holder, name, terms.to_json(), reasons, consent.by_operator])
            permit = Permit(
                **dict(terms),
                permit_id=f"pmt_{digest(content)}",
                holder=holder,
                name=name,
                reasons=reasons,
                by_operator=consent.by_operator,
                approval_id=approval_id,
                created_by=actor,
                created_at=now,
            )
            key = Key(_partition(project, holder, name), _PREFIX + permit.permit_id)
            rows.append(put(key, permit))
        return rows


class Permits:
    """The permits of a script or a thread are stored with it, and so are deleted with it."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def held_by(self, project: str, holders: Holders) -> list[Permit]:
        partitions = [execution_partition(project, holders.script)] if holders.script else []
        if holders.thread:
            partitions += [_partition(project, "thread", holders.thread), _standing(project)]
        found = (permit for each in partitions for _, permit in self._in(each))
        return [permit for permit in found if holders.hold(permit)]

    def listed(
        self, project: str, thread: str | None = None, after: str | None = None
    ) -> Iterator[tuple[str, Permit]]:
        """One thread's, or else those that outlast a thread, each with its cursor."""
        return self._in(guard_partition(project, thread) if thread else _standing(project), after)

    def withdraw(self, project: str, permit_id: str, thread: str | None = None) -> None:
        partition = guard_partition(project, thread) if thread else _standing(project)
        try:
            self._store.write(Delete(Key(partition, _PREFIX + permit_id), Expect.PRESENT))
        except ConditionFailed:
            hint = "" if thread else " For a thread's own permit, give its agent."
            raise ItxError("NOT_FOUND", f"There is no permit {permit_id}.{hint}") from None

    def _in(self, partition: str, after: str | None = None) -> Iterator[tuple[str, Permit]]:
        rows = self._store.query(partition, Permit, prefix=_PREFIX, after=after)
        return ((row.key.sort, row.value) for row in rows)


def admit_permits(backend: Backend, project: str, rows: list[Put]) -> None:
    """Every guarded call reads the permits that outlast a thread, so those are limited."""
    standing = [row.key for row in rows if row.key.partition == _standing(project)]
    for existing in backend.store.table.get(standing) if standing else []:
        if existing is None:
            Quota(backend, _standing(project)).admit_row(
                "The project",
                "permits that outlast a thread",
                "max_permits",
                "Withdraw one, or approve this for its thread alone.",
            )


def offer_key(project: str, execution_id: str, approval_id: str) -> Key:
    return Key(execution_partition(project, execution_id), f"offer#{approval_id}")


def _partition(project: str, holder: HolderKind, name: str) -> str:
    if holder == "script":
        return execution_partition(project, name)
    return guard_partition(project, name) if holder == "thread" else _standing(project)


def _standing(project: str) -> str:
    return f"permits#{project}"
