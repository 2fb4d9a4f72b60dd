"""Which Slack workspace belongs to which project, its credentials, and who may use it."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from pydantic import Field

from itx.access.people import People, Person
from itx.access.projects import DEFAULT_PROJECT
from itx.access.vault import Vault
from itx.features.slack.records import SLACK, Audience
from itx.platform.actors import Actor
from itx.platform.errors import ItxError
from itx.platform.records import Record
from itx.platform.settings import Settings
from itx.platform.store import Store, put, retry_on_conflict, unchanged
from itx.platform.table import Action, ConditionFailed, Delete, Key, Row

_TEAMS = "slack-teams"
# A sealed value opens only under the label that it was sealed with.
_TOKEN_LABEL, _SECRET_LABEL = "Slack's bot token", "Slack's signing secret"


class SlackSettings(Settings):
    prefix = "ITX_SLACK_"
    signing_secret: str = Field("", repr=False)
    bot_token: str = Field("", repr=False)
    app_token: str = Field("", repr=False)
    api_url: str = Field("https://slack.com/api/", pattern=r"^https?://")
    operators: str = ""
    users: str = ""
    guests: str = ""
    channels: str = ""


@dataclass(frozen=True)
class Workspace:
    project: str
    team: str | None
    """It is None if the environment connects the workspace. Each event then names the team."""
    listed: Audience
    """The lists as they were given."""
    api_url: str
    bot_token: str = field(repr=False)
    signing_secret: str = field(repr=False)
    people: People = field(repr=False)

    @cached_property
    def audience(self) -> Audience:
        """The lists, with the project's admins among the operators."""
        identities = self.people.admins_identities(self.project)
        admins = (each.name for each in identities if each.kind == SLACK)
        return self.listed.replace(operators=[*dict.fromkeys([*self.listed.operators, *admins])])

    def person(self, user: str | None) -> Person | None:
        return self.people.of_actor(self.project, Actor.of(SLACK, user)) if user else None


class _Connection(Record):
    project: str
    team: str
    audience: Audience
    sealed_token: str
    sealed_secret: str


@dataclass(frozen=True)
class Workspaces:
    store: Store
    vault: Vault
    env: Mapping[str, str] = field(repr=False)
    people: People

    @property
    def settings(self) -> SlackSettings:
        """They are read each time, since on AWS they come from a secret that may be rotated."""
        return SlackSettings.from_env(self.env)

    def from_environment(self) -> Workspace | None:
        settings = self.settings
        if not (settings.bot_token or settings.signing_secret):
            return None
        lists = {name: _ids(settings, name) for name in Audience.model_fields}
        audience = Audience.model_construct(None, **lists)
        token, secret = settings.bot_token, settings.signing_secret
        return Workspace(
            DEFAULT_PROJECT, None, audience, settings.api_url, token, secret, self.people
        )

    def of_project(self, project: str) -> Workspace | None:
        if project == DEFAULT_PROJECT and (workspace := self.from_environment()):
            return workspace
        stored = self.store.get(_project_key(project), _Connection)
        return self._opened(stored.value) if stored else None

    def key_of(self, project: str) -> Key:
        return _project_key(project)

    def is_connected(self, project: str, just_read: Mapping[Key, Row | None]) -> bool:
        if project == DEFAULT_PROJECT and self.from_environment():
            return True
        return any(self.store.rows([_project_key(project)], just_read))

    def require(self, project: str) -> Workspace:
        if workspace := self.of_project(project):
            return workspace
        raise ItxError(
            "OFFLINE",
            f"No Slack workspace is connected to the project {project}. Create the app from "
            "`itx slack manifest`, then run `itx slack connect`.",
        )

    def possible_senders(self, team: str | None) -> Iterator[Workspace]:
        """The workspaces that may have signed a request. Slack's challenge names no team."""
        if team is None:
            found = list(self.store.query(_TEAMS, _Connection))
        else:
            found = self.store.get_many([Key(_TEAMS, team)], _Connection)
        yield from (self._opened(each.value) for each in found)
        if workspace := self.from_environment():
            yield workspace

    def connect(
        self, project: str, team: str, token: str, secret: str, audience: Audience, *, keep: bool
    ) -> Audience:
        """With `keep`, the same team keeps the lists that `audience` leaves out."""
        self._refuse_if_from_environment(project)
        connection = _Connection(
            project=project,
            team=team,
            audience=audience,
            sealed_token=self.vault.seal(project, _TOKEN_LABEL, token),
            sealed_secret=self.vault.seal(project, _SECRET_LABEL, secret),
        )
        races = retry_on_conflict("the Slack workspace")
        while True:
            next(races)
            own = self.store.get(_project_key(project), _Connection)
            claimed = self.store.get(Key(_TEAMS, team), _Connection)
            if claimed and claimed.value.project != project:
                raise ItxError(
                    "CONFLICT",
                    f"The workspace {team} is connected to another project. Disconnect it there.",
                )
            old = own.value.audience if keep and own and own.value.team == team else None
            connection = connection.replace(audience=audience.keeping(old))
            actions: list[Action] = [
                put(_project_key(project), connection, unchanged(own)),
                put(Key(_TEAMS, team), connection, unchanged(claimed)),
            ]
            if own and own.value.team != team:
                actions.append(Delete(Key(_TEAMS, own.value.team)))
            with suppress(ConditionFailed):
                self.store.write(*actions)
                return connection.audience

    def disconnect(self, project: str) -> None:
        self._refuse_if_from_environment(project)
        for _ in retry_on_conflict("the Slack workspace"):
            own = self.store.get(_project_key(project), _Connection)
            if own is None:
                raise ItxError("NOT_FOUND", "No Slack workspace is connected to this project.")
            with suppress(ConditionFailed):
                self.store.write(Delete(own.key, own.tag), Delete(Key(_TEAMS, own.value.team)))
                return

    def _refuse_if_from_environment(self, project: str) -> None:
        if project == DEFAULT_PROJECT and self.from_environment():
            raise ItxError(
                "CONFLICT",
                "The ITX_SLACK_ settings connect this project's workspace. Change or unset them.",
            )

    def _opened(self, stored: _Connection) -> Workspace:
        project = stored.project
        token = self.vault.open(project, _TOKEN_LABEL, stored.sealed_token)
        secret = self.vault.open(project, _SECRET_LABEL, stored.sealed_secret)
        url = self.settings.api_url
        return Workspace(project, stored.team, stored.audience, url, token, secret, self.people)


def _ids(settings: SlackSettings, name: str) -> list[str]:
    return [part for part in re.split(r"[\s,]+", getattr(settings, name)) if part]


def _project_key(project: str) -> Key:
    return Key(f"config#{project}", "slack-workspace")
