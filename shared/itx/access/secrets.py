"""Secrets: written once, never read back, and revealed only to egress.

A value is the project's or one person's own. What acts for a person gets their own value of a key
if they have one, and nothing else ever gets it.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal

from pydantic import ConfigDict, Field

from itx.access.hosts import HostPattern, check_host_pattern, parse_host_pattern
from itx.access.urls import Url
from itx.access.vault import Vault
from itx.platform.actors import PersonRef
from itx.platform.backend import Backend
from itx.platform.clock import iso_time
from itx.platform.decoding import without_bom
from itx.platform.errors import ItxError
from itx.platform.expectations import Expected, check_expected
from itx.platform.ids import NAME, new_id
from itx.platform.quota import Quota
from itx.platform.records import Input, Record
from itx.platform.settings import KB, readable_size
from itx.platform.store import put, unchanged
from itx.platform.table import Action, ConditionFailed, Delete, Expect, Key, Put

MAX_VALUE_BYTES = 16 * KB
MAX_LIST_ENTRIES = 100
_LISTS_KEPT = 256

_KEY = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}")
_CAPABILITY = re.compile(r"[\w$-]{1,100}")
_FIELD = re.compile(r"[\w$@:\[\].-]{1,100}")
_UNSENDABLE = re.compile("[\x00-\x1f\x7f\ud800-\udfff]")


@dataclass(frozen=True, slots=True)
class Requester:
    """On whose behalf a request goes out."""

    project: str
    agent: str | None = None
    capability: str | None = None
    """Only a project's own definition sets this, since an agent can give its own any name."""
    cause: str | None = None
    """The allowance of the script that sends it, if one does."""
    person: PersonRef | None = None
    """Whose own credentials it may use."""
    lent: frozenset[str] = frozenset()
    """The keys that the guard judged as that person's own. No other value may fill them."""
    only_lent: bool = False
    """Others have spoken, so none of the person's other values may be sent."""

    def check_lent(self, key: str) -> None:
        if self.only_lent and key not in self.lent:
            raise ItxError(
                "DENIED",
                f"{key!r} is a person's own, and they have not confirmed its use in this turn. "
                "They are asked by a call that names it, such as fetch. Nothing was sent.",
            )


class SecretInput(Input):
    model_config = ConfigDict(hide_input_in_errors=True)

    value: str = Field(repr=False)
    hosts: list[str] = Field([], kw_only=False, description="A new secret needs at least one.")
    capabilities: list[str] | None = Field(None, description="Null allows all.")
    agents: list[str] | None = Field(None, description="Null allows all.")
    fields: list[str] | None = Field(
        None, description="The query, form or JSON fields that it may fill. Null allows none."
    )
    if_absent: bool = Field(False, description="If the secret exists, the answer is a 409.")
    expected: Expected = None


class Binding(Input):
    """Who may use a secret."""

    capabilities: list[str] | None = Field(None, description="Only these, of the project's own.")
    agents: list[str] | None = Field(None, description="Only those whose names start so.")

    def cleaned(self) -> dict[str, list[str] | None]:
        return {
            "capabilities": _clean_names("capabilities", self.capabilities, _CAPABILITY),
            "agents": _clean_names("agents", self.agents, NAME),
        }


class SecretInfo(Record):
    key: str
    hosts: list[str]
    capabilities: list[str] | None = None
    agents: list[str] | None = None
    fields: list[str] | None = None
    per: Literal["project", "person"] = "project"
    """Whether the value is the project's, or that of the person whom a script acts for."""
    is_connection: bool = False
    """Its value is an access token that renews itself."""
    updated_at: str

    def serves(self, agent: str | None) -> bool:
        return not self.agents or (agent or "").startswith(tuple(self.agents))


@dataclass(frozen=True, slots=True)
class Revocable:
    """An access token, which its service may refuse at any time."""

    value: str = field(repr=False)
    note_refusal: Callable[[], bool]
    """Call this after a 401. True means that asking for the token again may give another."""


AccessTokens = Callable[[Requester, str, str], Revocable]
"""It gives the token of a connection, by its key and its generation."""


@dataclass(frozen=True, slots=True)
class RevealedSecret:
    key: str
    value: str = field(repr=False)
    hosts: tuple[HostPattern, ...]
    note_refusal: Callable[[], bool] = lambda: False
    """As in `Revocable`."""

    def belongs_at(self, url: Url) -> bool:
        return any(pattern.matches(url) for pattern in self.hosts)


class _StoredSecret(Record):
    info: SecretInfo
    sealed: str
    generation: str | None = None
    """The generation of the connection that this row stands for. Such a row has no value."""


class Secrets:
    def __init__(self, backend: Backend, vault: Vault, tokens: AccessTokens | None = None) -> None:
        self._backend, self._tokens = backend, tokens
        self._store, self._clock, self._vault = backend.store, backend.clock, vault
        self._list_at = lru_cache(_LISTS_KEPT)(self._read_list)

    def put(
        self, project: str, key: str, secret: SecretInput, owner: PersonRef | None = None
    ) -> SecretInfo:
        """Create or change a secret. Its value is required, so only its holder can add a host."""
        _check_key(key)
        sealed = self._vault.seal(project, _label(key, owner), _clean_value(secret.value))

        def change(old: _StoredSecret | None) -> _StoredSecret:
            _refuse_connection(old)
            if old and secret.if_absent:
                message = f"There is already a secret {key}. Replace it, or choose another name."
                raise ItxError("CONFLICT", message)
            _check_unchanged(key, secret.expected, old)
            if old is None:
                self._admit(project, owner)
            scope = secret.keeping(old.info if old else None)
            info = SecretInfo(
                key=key,
                hosts=clean_hosts(scope.hosts),
                capabilities=_clean_names("capabilities", scope.capabilities, _CAPABILITY),
                agents=_clean_names("agents", scope.agents, NAME),
                fields=_clean_fields(scope.fields),
                per="person" if owner else "project",
                updated_at=iso_time(self._clock.now()),
            )
            return _StoredSecret(info=info, sealed=sealed)

        row, stamp = Key(_partition(project, owner), key), _new_stamp(project)
        return self._store.update(row, _StoredSecret, change, "the secret", stamp).info

    def bind(
        self,
        project: str,
        key: str,
        binding: Binding,
        expected: Expected = None,
        owner: PersonRef | None = None,
    ) -> SecretInfo:
        """Change who may use a secret. Its value and its hosts stay."""

        def change(old: _StoredSecret | None) -> _StoredSecret:
            if old is None:
                raise _not_found(project, key, owner)
            _check_unchanged(key, expected, old)
            names = binding.keeping(old.info).cleaned()
            return old.replace(
                info=old.info.replace(**names, updated_at=iso_time(self._clock.now()))
            )

        row, stamp = _existing_key(project, key, owner), _new_stamp(project)
        return self._store.update(row, _StoredSecret, change, "the secret", stamp).info

    def list(self, project: str, owner: PersonRef | None = None) -> list[SecretInfo]:
        """The project's, or else one person's own."""
        found = self._store.query(_partition(project, owner), _StoredSecret)
        return [stored.value.info for stored in found]

    def list_at(
        self, project: str, stamp: str | None, owner: PersonRef | None = None
    ) -> Sequence[SecretInfo]:
        """The list, read again only if the tag at `stamp_key` has changed since the last time.

        Every prompt needs it, and the stamp can be fetched with a row that is read anyway.
        """
        return self._list_at(project, stamp, owner)

    def _read_list(
        self, project: str, stamp: str | None, owner: PersonRef | None
    ) -> Sequence[SecretInfo]:
        return self.list(project, owner)

    def delete(self, project: str, key: str, owner: PersonRef | None = None) -> None:
        _refuse_connection(self._store.read(_existing_key(project, key, owner), _StoredSecret))
        try:
            self._store.write(
                Delete(_existing_key(project, key, owner), Expect.PRESENT), _new_stamp(project)
            )
        except ConditionFailed:
            raise _not_found(project, key, owner) from None

    def info(self, project: str, key: str) -> SecretInfo | None:
        stored = self._store.read(_existing_key(project, key), _StoredSecret)
        return stored.info if stored else None

    def with_connection(
        self,
        project: str,
        key: str,
        hosts: Sequence[str],
        binding: Binding,
        per: Literal["project", "person"],
        generation: str,
    ) -> Sequence[Action]:
        """The writes that make `getSecret(key)` name a connection."""
        _check_key(key)
        old = self._store.get(Key(_partition(project), key), _StoredSecret)
        if old and not old.value.generation:
            message = f"There is a secret {key}. Delete it, or give the connection another key."
            raise ItxError("CONFLICT", message)
        info = SecretInfo(
            key=key,
            hosts=[*hosts],
            per=per,
            is_connection=True,
            updated_at=iso_time(self._clock.now()),
        ).replace(**binding.keeping(old.value.info if old else None).cleaned())
        row = _StoredSecret(info=info, sealed="", generation=generation)
        return [put(Key(_partition(project), key), row, unchanged(old)), _new_stamp(project)]

    def without_connection(self, project: str, key: str) -> Sequence[Action]:
        old = self._store.get(Key(_partition(project), key[:200]), _StoredSecret)
        return [Delete(old.key), _new_stamp(project)] if old and old.value.generation else []

    def client_secret(self, project: str, key: str, token_url: Url) -> str:
        """The value, only for an OAuth client to send to a token endpoint among its hosts."""
        hosts = self._require(project, key).info.hosts
        if not any(parse_host_pattern(host).matches(token_url) for host in hosts):
            raise _forbidden(key, f"may not be sent to {token_url.authority}, only to", hosts)
        return self.verification_key(project, key)

    def forget_person(self, project: str, person: PersonRef) -> None:
        self._store.purge(_partition(project, person))
        Quota(self._backend, _partition(project, person)).forget()

    def hand_over(self, project: str, former: PersonRef, heir: PersonRef) -> None:
        for old in list(self._store.query(_partition(project, former), _StoredSecret)):
            key = old.value.info.key
            value = self._vault.open(project, _label(key, former), old.value.sealed)
            moved = old.value.replace(sealed=self._vault.seal(project, _label(key, heir), value))
            row = put(Key(_partition(project, heir), key), moved, Expect.ABSENT)
            try:
                self._store.write(row, Delete(old.key, old.tag), _new_stamp(project))
            except ConditionFailed as failure:
                if row.key in failure.keys:
                    self._store.write(Delete(old.key), _new_stamp(project))
        Quota(self._backend, _partition(project, former)).forget()

    def verification_key(self, project: str, key: str) -> str:
        """The value, only for making or checking a signature. It must be sent nowhere."""
        stored = self._require(project, key)
        _refuse_connection(stored)
        return self._vault.open(project, _label(key), stored.sealed)

    def reveal(self, requester: Requester, key: str, url: Url) -> RevealedSecret:
        """The value, if this requester may send it to this URL. Only egress calls this."""
        stored = self._allowed(requester, key, url)
        hosts = tuple(map(parse_host_pattern, stored.info.hosts))
        if stored.generation and self._tokens:
            token = self._tokens(requester, key, stored.generation)
            return RevealedSecret(key, token.value, hosts, note_refusal=token.note_refusal)
        owner = requester.person if stored.info.per == "person" else None
        if owner:
            requester.check_lent(key)
        value = self._vault.open(requester.project, _label(key, owner), stored.sealed)
        return RevealedSecret(key, value, hosts)

    def check(self, requester: Requester, key: str, url: Url | None) -> SecretInfo:
        """Raise what `reveal` would, without opening the value. `per` says whose it is."""
        return self._allowed(requester, key, url).info

    def has_project_value(self, project: str, key: str) -> bool:
        """Whether the project has a value of this key, which a person's own would only hide."""
        stored = self._store.read(_existing_key(project, key), _StoredSecret)
        return stored is not None and stored.info.per == "project"

    def _allowed(self, requester: Requester, key: str, url: Url | None) -> _StoredSecret:
        stored = self._value_for(requester, key)
        info = stored.info
        hosts = tuple(parse_host_pattern(host) for host in info.hosts)
        if info.agents and not info.serves(requester.agent):
            raise _forbidden(key, "works only for agents whose names start with", info.agents)
        if info.capabilities and requester.capability not in info.capabilities:
            raise _forbidden(key, "works only inside the project's capability", info.capabilities)
        if url and not any(pattern.matches(url) for pattern in hosts):
            raise _forbidden(key, f"may not be sent to {url.authority}, only to", info.hosts)
        if url and requester.capability and info.per == "person":
            self._check_project_hosts(requester.project, key, url)
        return stored

    def _check_project_hosts(self, project: str, key: str, url: Url) -> None:
        """A capability may count on its secret's hosts, so an own value must not add to them."""
        stored = self._store.read(_existing_key(project, key), _StoredSecret)
        hosts = stored.info.hosts if stored else None
        if hosts and not any(parse_host_pattern(host).matches(url) for host in hosts):
            raise _forbidden(key, "goes from the project's capabilities only to", hosts)

    def _value_for(self, requester: Requester, key: str) -> _StoredSecret:
        """A person's own value hides the project's even where its limits refuse the request."""
        project, person = requester.project, requester.person
        for owner in (person, None) if person else (None,):
            stored = self._store.read(_existing_key(project, key, owner), _StoredSecret)
            if stored and (stored.info.per == "person" or key not in requester.lent):
                return stored
        if key in requester.lent:
            raise _not_found(project, key, person)
        why = (
            f"{person.id}, whom this acts for, has no value of their own either, and can set one "
            f"with `itx secrets set KEY --person {person.id}`."
            if person
            else "This acts for no person, so nobody's own value is used."
        )
        raise ItxError("NOT_FOUND", f"{_not_found(project, key).message} {why}")

    def _admit(self, project: str, owner: PersonRef | None) -> None:
        quota = Quota(self._backend, _partition(project, owner))
        if owner:
            quota.admit_row("A person", "secrets", "max_own_secrets", "Delete one first.")
        else:
            quota.admit_row("The project", "secrets", "max_secrets", "Delete one first.")

    def _require(self, project: str, key: str) -> _StoredSecret:
        stored = self._store.get(_existing_key(project, key), _StoredSecret)
        if not stored:
            raise _not_found(project, key)
        return stored.value


def _check_key(key: str) -> None:
    if not _KEY.fullmatch(key):
        raise ItxError(
            "BAD_REQUEST",
            "A secret's key has 1 to 128 letters, digits, '_', '.' and '-', like GITHUB_TOKEN.",
        )


def _refuse_connection(stored: _StoredSecret | None) -> None:
    if stored and stored.generation:
        message = f"{stored.info.key} is a connection, not a secret. See `itx connections`."
        raise ItxError("CONFLICT", message)


def _check_unchanged(key: str, expected: Expected, stored: _StoredSecret | None) -> None:
    if stored:
        check_expected(f"the secret {key}", expected, stored.info)
    elif expected is not None:
        message = f"Someone has deleted the secret {key} since you read it. Nothing was saved."
        raise ItxError("CONFLICT", message)


def _clean_value(value: str) -> str:
    # A value read from a file or a pipe often comes with a BOM or a final newline.
    value = without_bom(value).strip()
    if not value:
        raise ItxError("BAD_REQUEST", "The secret's value is empty.")
    if _UNSENDABLE.search(value):
        raise ItxError(
            "BAD_REQUEST",
            "The secret's value holds a line break or a control character, which an HTTP header "
            "cannot carry. Give it as one line of text.",
        )
    if len(value.encode()) > MAX_VALUE_BYTES:
        raise ItxError(
            "TOO_LARGE",
            f"The secret's value is over the limit of {readable_size(MAX_VALUE_BYTES)}.",
            {"limit": MAX_VALUE_BYTES},
        )
    return value


def clean_hosts(hosts: list[str]) -> list[str]:
    if not 0 < len(hosts) <= MAX_LIST_ENTRIES:
        raise ItxError(
            "BAD_REQUEST",
            f"hosts must name from 1 to {MAX_LIST_ENTRIES} hosts that the secret may be sent to, "
            'such as ["api.example.com"].',
        )
    return list(dict.fromkeys(check_host_pattern(host) for host in hosts))


def _clean_fields(fields: list[str] | None) -> list[str] | None:
    if fields and (len(fields) > MAX_LIST_ENTRIES or not all(map(_FIELD.fullmatch, fields))):
        raise ItxError(
            "BAD_REQUEST",
            f"fields takes up to {MAX_LIST_ENTRIES} exact names, such as api_key, or auth.token "
            "for a field inside a JSON object.",
        )
    return list(dict.fromkeys(fields)) if fields else None


def _clean_names(what: str, names: list[str] | None, form: re.Pattern[str]) -> list[str] | None:
    if names is None:
        return None
    if not 0 < len(names) <= MAX_LIST_ENTRIES:
        raise ItxError(
            "BAD_REQUEST",
            f"{what} must have from 1 to {MAX_LIST_ENTRIES} entries. Give null to allow all.",
        )
    for index, name in enumerate(names):
        if not form.fullmatch(name):
            raise ItxError(
                "BAD_REQUEST",
                f"{what}[{index}] could never match. Give a capability by its name alone (ops), "
                "and agents by the start of their names, in lower case with no '*' (support.).",
            )
    return list(dict.fromkeys(names))


def stamp_key(project: str) -> Key:
    return Key(f"config#{project}", "secrets-stamp")


def _new_stamp(project: str) -> Put:
    return Put(stamp_key(project), "{}", tag=new_id("stamp"))


def _partition(project: str, owner: PersonRef | None = None) -> str:
    return f"own-secrets#{project}#{owner.account}" if owner else f"secrets#{project}"


def _existing_key(project: str, key: str, owner: PersonRef | None = None) -> Key:
    if not _KEY.fullmatch(key):
        raise _not_found(project, key)
    return Key(_partition(project, owner), key)


def _label(key: str, owner: PersonRef | None = None) -> str:
    return f"secret {key} of {owner.account}" if owner else f"secret {key}"


def _not_found(project: str, key: str, owner: PersonRef | None = None) -> ItxError:
    if owner:
        return ItxError("NOT_FOUND", f"{owner.id} has no secret {key[:128]!r} of their own.")
    return ItxError(
        "NOT_FOUND",
        f"There is no secret {key[:128]!r}. Check the key (case matters), or have an operator "
        f"add it with PUT /v1/projects/{project}/secrets/KEY.",
    )


def _forbidden(key: str, rule: str, allowed: list[str]) -> ItxError:
    return ItxError(
        "FORBIDDEN",
        f"Secret {key!r} {rule} {' or '.join(map(repr, allowed))}. Use it that way, or have an "
        "operator set it again with a wider scope. Nothing was sent.",
    )
