"""Bearer tokens: the admin's, and hashed, expiring, revocable ones for a project or an agent."""

import hashlib
import hmac
import re
import secrets
from collections.abc import Iterator, Sequence
from typing import Literal

from pydantic import Field

from itx.access.people import People, Person
from itx.access.projects import PROJECT_ID, Projects
from itx.access.sessions import TOKEN_PREFIX, Session, SessionKind, Sessions
from itx.access.vault import Vault
from itx.platform.actors import ADMINISTRATOR, TOKEN, Actor, PersonRef
from itx.platform.backend import Backend
from itx.platform.clock import epoch_seconds, iso_time
from itx.platform.errors import ItxError
from itx.platform.ids import new_id
from itx.platform.quota import Quota
from itx.platform.records import Record
from itx.platform.rider import tell_rider
from itx.platform.settings import Settings
from itx.platform.store import Stored, put
from itx.platform.table import ConditionFailed, Delete, Key

_DAY = 24 * 3600
DEFAULT_TTL_SECONDS = 90 * _DAY
MAX_TTL_SECONDS = 3650 * _DAY
MAX_LABEL_CHARS = 200
# An expired token's row stays this long, so that its holder is told why it stopped working.
_KEPT_AFTER_EXPIRY_SECONDS = 30 * _DAY
# A token names its own row, so checking it takes one read and no index.
_TOKEN_ID = re.compile(r"tok_[0-9a-f]{24}")
_TOKEN = re.compile(rf"itx_({PROJECT_ID.pattern})_({_TOKEN_ID.pattern})_[0-9a-f]{{48}}")
_ADMIN_PREFIX = "itx_admin_"
# No project's id starts with an underscore.
_ADMIN_CREDENTIAL = ("_system", "admin-token")


class Principal(Record):
    """Who a request comes from."""

    kind: Literal["admin", "project", "agent"]
    project: str | None = None
    """It is None for the admin, who may use every project."""
    agent: str | None = None
    capabilities: list[str] | None = None
    """None means that the token is not narrowed; an empty list allows none."""
    token_id: str | None = None
    person: Person | None = None
    """A person's token has their role, as it is now. One with no person has all its power."""
    session: Session | None = None

    @property
    def actor(self) -> Actor:
        """How events and the audit trail name this principal."""
        if self.person:
            return self.person.actor
        return ADMINISTRATOR if self.kind == "admin" else Actor.of(TOKEN, self.token_id or "")


ADMIN = Principal(kind="admin")


class AdminSettings(Settings):
    admin_token: str | None = Field(default=None, repr=False)


class MintedToken(Record):
    token_id: str
    token: str = Field(repr=False)
    expires_at: str


class TokenInfo(Record):
    token_id: str
    agent: str | None = None
    capabilities: list[str] | None = None
    label: str | None = None
    person: PersonRef | None = None
    created_at: str
    expires_at: str


class _StoredToken(Record):
    info: TokenInfo
    sha256: str


class _Label(Record):
    text: str


class Tokens:
    def __init__(self, backend: Backend, projects: Projects, vault: Vault, people: People) -> None:
        self._backend = backend
        self._store, self._clock = backend.store, backend.clock
        self._projects, self._vault, self._people = projects, vault, people
        self._admin_token = AdminSettings.from_env(backend.env).admin_token
        self.sessions = Sessions(backend, people, self._works)

    def mint(
        self,
        project: str,
        agent: str | None = None,
        capabilities: Sequence[str] | None = None,
        ttl_seconds: float | None = None,
        label: str | None = None,
        person: PersonRef | None = None,
    ) -> MintedToken:
        """The answer is the only place where the token itself ever appears."""
        ttl_seconds = DEFAULT_TTL_SECONDS if ttl_seconds is None else ttl_seconds
        _check_request(agent, ttl_seconds, label)
        self._projects.require(project)
        Quota(self._backend, _partition(project)).admit(
            {"rows": 1},
            lambda: {"rows": len(self.list(project))},
            lambda total: self._backend.limits.check_count(
                "The project", total["rows"], "tokens", "max_tokens", "Revoke one first."
            ),
        )
        now = self._clock.now()
        info = TokenInfo(
            token_id=new_id("tok"),
            agent=agent,
            capabilities=None if capabilities is None else list(dict.fromkeys(capabilities)),
            label=label,
            person=person,
            created_at=iso_time(now),
            expires_at=iso_time(now + ttl_seconds),
        )
        token = f"itx_{project}_{info.token_id}_{secrets.token_hex(24)}"
        tell_rider(tokenId=info.token_id)
        self._store.write(
            put(
                Key(_partition(project), info.token_id),
                _StoredToken(info=info, sha256=_hash(token)),
                expires_at=now + ttl_seconds + _KEPT_AFTER_EXPIRY_SECONDS,
            ),
            # The audit trail outlives a token, and still needs its label.
            *([put(_label_key(project, info.token_id), _Label(text=label))] if label else []),
        )
        return MintedToken(token_id=info.token_id, token=token, expires_at=info.expires_at)

    def authenticate(self, token: str, sessions: SessionKind = "console") -> Principal:
        """`sessions` is the kind that this endpoint takes. Minted tokens work at every one."""
        if token.startswith(TOKEN_PREFIX):
            return self._of_session(token, sessions)
        parts = _TOKEN.fullmatch(token)
        if self._admin_token is None and not parts and token.startswith(_ADMIN_PREFIX):
            self._admin_token = self._vault.get(*_ADMIN_CREDENTIAL)
        if self._admin_token and hmac.compare_digest(_hash(token), _hash(self._admin_token)):
            return ADMIN
        if not parts:
            raise _not_valid()
        project, token_id = parts.groups()
        stored = self._store.get(Key(_partition(project), token_id), _StoredToken)
        if not stored or not hmac.compare_digest(_hash(token), stored.value.sha256):
            raise _not_valid()
        info = stored.value.info
        if self._has_expired(info):
            raise ItxError(
                "UNAUTHORIZED", f"This token expired at {info.expires_at}. Mint a new one."
            )
        person = self._people.of_account(project, info.person.account) if info.person else None
        if info.person and not (person and person.role):
            raise _not_valid()
        return Principal(
            kind="project" if info.agent is None else "agent",
            project=project,
            agent=info.agent,
            capabilities=info.capabilities,
            token_id=token_id,
            person=person,
        )

    def list(self, project: str) -> list[TokenInfo]:
        """The tokens that still work, oldest first."""
        infos = (stored.value.info for stored in self._stored(project))
        valid = (info for info in infos if not self._has_expired(info))
        return sorted(valid, key=lambda info: info.created_at)

    def exists_for_agent(self, project: str, agent: str) -> bool:
        return any(info.agent == agent for info in self.list(project))

    def label(self, project: str, token_id: str) -> str | None:
        if not _TOKEN_ID.fullmatch(token_id):
            return None
        if kept := self._store.read(_label_key(project, token_id), _Label):
            return kept.text
        # Format 1 has a label only in its token's row.
        stored = self._store.read(Key(_partition(project), token_id), _StoredToken)
        return stored.info.label if stored else None

    def revoke(self, project: str, token_id: str) -> None:
        missing = ItxError(
            "NOT_FOUND",
            f"Project {project!r} has no token with that id. Give the tokenId, not the token.",
        )
        if not _TOKEN_ID.fullmatch(token_id):
            raise missing
        self._store.delete_existing(Key(_partition(project), token_id), missing)

    def revoke_agent(self, project: str, agent: str) -> None:
        """Revoke every token of one agent. It can be repeated after a crash."""
        keys = [stored.key for stored in self._stored(project) if stored.value.info.agent == agent]
        for key in keys:
            self._store.write(Delete(key))

    def forget_person(self, project: str, person: PersonRef) -> None:
        self.sessions.forget_person(project, person)
        for stored in list(self._stored(project)):
            holder = stored.value.info.person
            if holder and holder.account == person.account:
                self._store.write(Delete(stored.key))

    def forget_admin_token(self) -> None:
        """Drop the generated one, so that the next start generates another."""
        self._vault.delete(*_ADMIN_CREDENTIAL)

    def ensure_admin_token(self) -> tuple[str, bool]:
        """The admin's token, and whether this call generated it.

        ITX_ADMIN_TOKEN displaces a generated token, which is how one that leaked is replaced.
        """
        while not self._admin_token:
            self._admin_token = self._vault.get(*_ADMIN_CREDENTIAL)
            if not self._admin_token:
                token = _ADMIN_PREFIX + secrets.token_hex(24)
                try:
                    self._vault.put(*_ADMIN_CREDENTIAL, token, replace=False)
                except ConditionFailed:
                    continue  # Another process started at the same moment: use its token.
                self._admin_token = token
                return token, True
        return self._admin_token, False

    def _of_session(self, token: str, kind: SessionKind) -> Principal:
        project, session, person = self.sessions.authenticate(token)
        if session.kind != kind:
            place = "at the MCP endpoint" if session.editor else "in the console"
            raise ItxError("UNAUTHORIZED", f"This session's token works only {place}.")
        return Principal(kind="project", project=project, person=person, session=session)

    def _works(self, project: str, token_id: str) -> bool:
        stored = self._store.read(Key(_partition(project), token_id), _StoredToken)
        return stored is not None and not self._has_expired(stored.info)

    def _stored(self, project: str) -> Iterator[Stored[_StoredToken]]:
        return self._store.query(_partition(project), _StoredToken)

    def _has_expired(self, info: TokenInfo) -> bool:
        return self._clock.now() >= epoch_seconds(info.expires_at)


def _check_request(agent: str | None, ttl_seconds: float, label: str | None) -> None:
    if agent == "":
        raise ItxError("BAD_REQUEST", "agent is empty. Name one, or omit it for a project's token.")
    if not 0 < ttl_seconds <= MAX_TTL_SECONDS:
        raise ItxError(
            "BAD_REQUEST",
            f"ttlSeconds must be above 0 and within the limit of {MAX_TTL_SECONDS:,} (ten years).",
        )
    if label and len(label) > MAX_LABEL_CHARS:
        raise ItxError("BAD_REQUEST", f"label is over the limit of {MAX_LABEL_CHARS} characters.")


def _partition(project: str) -> str:
    return f"tokens#{project}"


def _label_key(project: str, token_id: str) -> Key:
    return Key(f"token-labels#{project}", token_id)


def _hash(token: str) -> str:
    # A minted token holds 192 random bits, so a slow password hash would add nothing.
    return hashlib.sha256(token.encode(errors="surrogatepass")).hexdigest()


def _not_valid() -> ItxError:
    return ItxError(
        "UNAUTHORIZED", "This token is not valid: it is mistyped, revoked or from another server."
    )
