"""Which of the project's people a Slack user is."""

import logging
from dataclasses import dataclass

from itx.access.people import Person
from itx.features.slack.lookups import Lookups, User
from itx.features.slack.records import SLACK
from itx.features.slack.trust import Trust
from itx.features.slack.workspaces import Workspace
from itx.platform.actors import Actor
from itx.platform.errors import ItxError

logger = logging.getLogger(__name__)

_MAX_NAME_CHARS = 200
_MAX_EMAIL_CHARS = 320


@dataclass(frozen=True)
class Senders:
    workspace: Workspace
    lookups: Lookups
    trust: Trust

    def meet(self, user: str, known: Person | None) -> Person | None:
        """Someone of the workspace becomes a person by speaking. A guest must be added."""
        described = self.lookups.user(user)
        if described.is_bot:
            return None
        if known is None and self.trust.standing(user) not in ("member", "bystander"):
            return None
        people, project = self.workspace.people, self.workspace.project
        name = (described.shown_name or user)[:_MAX_NAME_CHARS]
        try:
            person = known or people.meet(project, Actor.of(SLACK, user), name, described.time_zone)
        except ItxError as error:
            if error.code != "LIMIT_EXCEEDED":
                raise
            logger.warning("A message of %s acts for nobody. %s", user, error.message)
            return None
        if _updated(person, described) == person:
            return person
        return people.revise(project, person, lambda now: _updated(now, described))


def _updated(person: Person, described: User) -> Person:
    """Once someone has a role, their name and address are an admin's to give."""
    person = person.replace(timezone=described.time_zone or person.timezone)
    if person.role or described.shown_name is None:
        return person
    email = described.profile.email
    return person.replace(
        name=described.shown_name[:_MAX_NAME_CHARS],
        email=email if email and len(email) <= _MAX_EMAIL_CHARS else None,
    )
