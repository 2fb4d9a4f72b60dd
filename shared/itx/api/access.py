"""Projects, tokens and secrets."""

from dataclasses import dataclass

from pydantic import Field

from itx.access.people import People, Role
from itx.access.projects import Project, Projects
from itx.access.secrets import Binding, SecretInfo, SecretInput, Secrets
from itx.access.tokens import MintedToken, TokenInfo, Tokens
from itx.agents.thread import check_agent_name
from itx.api.caller import Caller
from itx.api.paging import Paged, page, sorted_page
from itx.api.procedure import GROUPS, Done, Nothing, check_token_capabilities, procedure
from itx.api.setting_checks import CapabilityNames, refuse_new, secret_problems
from itx.contexts.registry import Registry
from itx.platform.actors import PersonRef
from itx.platform.errors import ItxError
from itx.platform.expectations import Expected
from itx.platform.records import Input, Record


class CreateProject(Input):
    id: str


class ProjectPage(Record):
    projects: list[Project]
    next: str | None


class MintToken(Input):
    agent: str | None = Field(None, description="Reach only this agent and its executions.")
    capabilities: list[str] | None = Field(
        None,
        max_length=100,
        description=f"Narrow it to MCP tools, or to some of: {', '.join(GROUPS)}.",
    )
    ttl_seconds: float | None = Field(None, description="90 days by default.")
    label: str | None = None
    person: str | None = Field(None, description="The token is this person, with their role.")


class TokenPage(Record):
    tokens: list[TokenInfo]
    next: str | None


class OneToken(Input):
    token_id: str


class Identity(Record):
    kind: str
    project: str | None
    agent: str | None
    capabilities: list[str] | None
    person: str | None
    role: Role | None
    """`person` and `role` are set if the token is a person's."""


class OneSecret(Input):
    key: str


class Owned(Input):
    person: str | None = Field(None, description="This person's own, and not the project's.")


class ListSecrets(Owned, Paged):
    pass


class DeleteSecret(Owned, OneSecret):
    pass


class PutSecret(Owned, OneSecret, SecretInput):
    pass


class BindSecret(OneSecret, Binding):
    pass


class ChangeBinding(Owned, BindSecret):
    expected: Expected = None


class SecretPage(Record):
    secrets: list[SecretInfo]
    next: str | None


@dataclass(frozen=True)
class AccessProcedures:
    projects: Projects
    tokens: Tokens
    secrets: Secrets
    registry: Registry
    people: People

    @procedure("projects.create", "POST /projects", access="admin", status=201, audit="id")
    def create_project(self, caller: Caller, args: CreateProject) -> Project:
        """Create a project. Nothing crosses from one project to another."""
        return self.projects.create(args.id)

    @procedure("projects.list", "GET /projects", access="admin")
    def list_projects(self, caller: Caller, args: Paged) -> ProjectPage:
        """List the projects."""
        found = self.projects.list(args.after, args.limit + 1)
        projects, following = page(((each.id, each) for each in found), args.limit)
        return ProjectPage(projects=projects, next=following)

    @procedure("tokens.create", "POST /tokens", sessions=False, audit="tokenId")
    def mint_token(self, caller: Caller, args: MintToken) -> MintedToken:
        """Mint a token for the project or for one agent. It is shown only this once."""
        agent = None if args.agent is None else check_agent_name(args.agent)
        check_token_capabilities(args.capabilities or [])
        person = None if args.person is None else self.people.require(caller.project, args.person)
        if person and person.role is None:
            raise ItxError("BAD_REQUEST", f"{person.id} has no role. Give them one first.")
        return self.tokens.mint(
            caller.project,
            agent,
            args.capabilities,
            args.ttl_seconds,
            args.label,
            person.ref if person else None,
        )

    @procedure("tokens.list", "GET /tokens")
    def list_tokens(self, caller: Caller, args: Paged) -> TokenPage:
        """The tokens that still work, without their secrets."""
        found = self.tokens.list(caller.project)
        tokens, following = sorted_page(found, lambda t: f"{t.created_at}#{t.token_id}", args)
        return TokenPage(tokens=tokens, next=following)

    @procedure("tokens.revoke", "DELETE /tokens/{tokenId}", audit="tokenId")
    def revoke_token(self, caller: Caller, args: OneToken) -> Done:
        """Revoke a token, at once."""
        self.tokens.revoke(caller.project, args.token_id)
        return Done()

    @procedure("whoami", "GET /whoami", role="viewer", access="anyone")
    def whoami(self, caller: Caller, _: Nothing) -> Identity:
        """What this token is for."""
        assert caller.principal, "no script is offered this"
        person = caller.principal.person
        return Identity(
            **caller.principal.model_dump(include={"kind", "project", "agent", "capabilities"}),
            person=person.id if person else None,
            role=person.role if person else None,
        )

    @procedure("secrets.put", "PUT /secrets/{key}", audit="key", role="member")
    def put_secret(self, caller: Caller, args: PutSecret) -> SecretInfo:
        """Store a secret for some hosts. Its value is never shown again."""
        owner = self._owner(caller, args)
        self._check_capabilities(caller, args.key, args.capabilities, owner)
        return self.secrets.put(caller.project, args.key, args, owner)

    @procedure("secrets.bind", "PATCH /secrets/{key}/binding", audit="key", role="member")
    def bind_secret(self, caller: Caller, args: ChangeBinding) -> SecretInfo:
        """Change which capabilities and agents may use a secret. Null lifts a limit."""
        owner = self._owner(caller, args)
        self._check_capabilities(caller, args.key, args.capabilities, owner)
        return self.secrets.bind(caller.project, args.key, args, args.expected, owner)

    @procedure("secrets.list", "GET /secrets", role="member", scripts=True)
    def list_secrets(self, caller: Caller, args: ListSecrets) -> SecretPage:
        """The names of the secrets and where each may be sent. Never their values.

        A member gets their own.
        """
        owner = None if args.person is None else self._owner(caller, args)
        found = self._visible_secrets(caller, owner)
        if agent := caller.scope and caller.scope.root_agent:
            found = [each for each in found if each.serves(agent)]
        secrets, following = sorted_page(found, lambda secret: secret.key, args)
        return SecretPage(secrets=secrets, next=following)

    @procedure("secrets.delete", "DELETE /secrets/{key}", audit="key", role="member")
    def delete_secret(self, caller: Caller, args: DeleteSecret) -> Done:
        """Delete a secret."""
        self.secrets.delete(caller.project, args.key, self._owner(caller, args))
        return Done()

    def _visible_secrets(self, caller: Caller, owner: PersonRef | None) -> list[SecretInfo]:
        call = caller.call
        if not (call and call.scope.withholds):
            return self.secrets.list(caller.project, owner or _member(caller))
        # Anyone may call what a member has defined, so it must not see its caller's secrets.
        if call.person is None or (call.within and call.within.definition.by_member):
            return []
        return self.secrets.list(caller.project, call.person)

    def _owner(self, caller: Caller, args: Owned) -> PersonRef | None:
        """Whose secrets are meant. A member may name only themselves, and a script its person."""
        is_limited = _member(caller) or (caller.scope and args.person is not None)
        if is_limited and not (caller.person and args.person == caller.person.id):
            own = f" Give `person: {caller.person.id}`." if caller.person else ""
            raise ItxError("FORBIDDEN", f"Only an admin may manage others' secrets.{own}")
        return None if args.person is None else self.people.require(caller.project, args.person).ref

    def _check_capabilities(
        self, caller: Caller, key: str, capabilities: list[str] | None, owner: PersonRef | None
    ) -> None:
        if capabilities:
            names = CapabilityNames.of(self.registry, caller.project)
            listed = self.secrets.list(caller.project, owner)
            scopes = {each.key: each.capabilities for each in listed}
            stored = secret_problems(scopes.get(key), names)
            refuse_new(secret_problems(capabilities, names), stored)


def _member(caller: Caller) -> PersonRef | None:
    """The holder of the token, if that is a person who is no admin."""
    person = caller.principal and caller.principal.person
    return person.ref if person and person.role != "admin" else None
