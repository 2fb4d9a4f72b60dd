"""Connecting a project to a Gmail account."""

from dataclasses import dataclass

from pydantic import ConfigDict, Field

from itx.access.egress import EgressRequest
from itx.api.caller import Caller
from itx.api.connections import OfferedConnection
from itx.api.procedure import Done, Nothing, procedure
from itx.api.setting_checks import AgentPrefix
from itx.connections.code_flow import CodeFlow
from itx.connections.records import Tokens
from itx.features.gmail.account import AccountDetails, Accounts, Consent, GoogleApp, body_of
from itx.platform.errors import ItxError
from itx.platform.records import Input, Record

_PROFILE_SECONDS = 8


class GmailInfo(Record):
    connected: bool
    email: str | None = None
    """Null too where each person connects their own account."""
    agents: list[str] = []
    read_only: bool | None = None
    """Null if whoever connected it did not say."""


class OfferGmail(GoogleApp):
    agents: list[AgentPrefix] = Field(
        max_length=100, description="Prefixes of the agents that may use it, or `*` for all."
    )
    read_only: bool | None = Field(None, description="The consent is only to read.")


class ConnectGmail(OfferGmail, Consent):
    pass


class UpdateGmail(Input):
    model_config = ConfigDict(hide_input_in_errors=True)

    client_id: str | None = None
    client_secret: str | None = Field(None, repr=False)
    refresh_token: str | None = Field(None, repr=False)
    agents: list[AgentPrefix] = Field([], max_length=100)
    read_only: bool | None = None


@dataclass(frozen=True)
class GmailProcedures:
    accounts: Accounts
    flow: CodeFlow

    @procedure("gmail.connect", "PUT /gmail", audit="email")
    def connect(self, caller: Caller, args: ConnectGmail) -> GmailInfo:
        """Connect an account, once Google has accepted its credentials. They are never shown."""
        consent = Consent(**args.model_dump(exclude={"agents", "read_only"}))
        tokens, email = self._proved(caller, consent)
        details = AccountDetails(agents=args.agents, email=email, read_only=args.read_only)
        self.accounts.connect(caller.project, consent, tokens, details)
        return self.get(caller, Nothing())

    @procedure("gmail.update", "PATCH /gmail", audit="email")
    def update(self, caller: Caller, args: UpdateGmail) -> GmailInfo:
        """Change the account's agents or credentials, connecting it if need be."""
        connection = self.accounts.connection(caller.project)
        old = self.accounts.consent(caller.project, connection) if connection else None
        given = args.model_dump(exclude={"agents", "read_only"}, exclude_unset=True)
        consent = Consent.parse({**(old.to_json() if old else {}), **given})
        tokens, email = self._proved(caller, consent)
        was = self.accounts.details(caller.project)
        args = args.keeping(was if was and was.email == email else None)
        details = AccountDetails(agents=args.agents, email=email, read_only=args.read_only)
        self.accounts.connect(caller.project, consent, tokens, details)
        return self.get(caller, Nothing())

    @procedure("gmail.offer", "PUT /gmail/personal", audit=True)
    def offer(self, caller: Caller, args: OfferGmail) -> OfferedConnection:
        """Have each person connect their own account, in place of any that the project has."""
        details = AccountDetails(agents=args.agents, read_only=args.read_only)
        return OfferedConnection.of(
            self.flow, caller, self.accounts.offer(caller.project, args, details)
        )

    def _proved(self, caller: Caller, consent: Consent) -> tuple[Tokens, str | None]:
        """Asking for the account's address proves that Google accepts the credentials."""
        tokens = self.accounts.try_consent(caller.project, consent)
        url = self.accounts.url("/gmail/v1/users/me/profile")
        request = EgressRequest("GET", url, redirect="manual", timeout_seconds=_PROFILE_SECONDS)
        response = self.accounts.send_with(caller.project, tokens.access_token, request)
        profile = body_of(response)
        if response.status != 200 or not isinstance(profile, dict):
            raise ItxError(
                "UPSTREAM",
                f"Gmail answered {response.status}, so nothing was connected. Check that the Gmail "
                "API is enabled in the client's Google Cloud project, and that access was granted.",
                profile,
            )
        return tokens, profile.get("emailAddress")

    @procedure("gmail.get", "GET /gmail")
    def get(self, caller: Caller, _: Nothing) -> GmailInfo:
        """Which account is connected, and which agents may use it."""
        details = self.accounts.details(caller.project)
        return GmailInfo(connected=True, **dict(details)) if details else GmailInfo(connected=False)

    @procedure("gmail.disconnect", "DELETE /gmail", audit=True)
    def disconnect(self, caller: Caller, _: Nothing) -> Done:
        """Forget the account's credentials."""
        self.accounts.disconnect(caller.project)
        return Done()
