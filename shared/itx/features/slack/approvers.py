"""Who may decide an approval in Slack, and where they can be reached."""

import logging
from collections.abc import Iterable, Sequence
from itertools import islice

from itx.approvals.approvals import Approval
from itx.features.slack.cards import is_group
from itx.features.slack.faults import USER
from itx.features.slack.lookups import User, is_shared_outside
from itx.features.slack.records import SLACK
from itx.features.slack.web_api import SlackApi, SlackError
from itx.features.slack.workspaces import Workspace
from itx.platform.jsontext import Json

logger = logging.getLogger(__name__)

_MAX_MEMBER_PAGES = 10


class Approvers:
    """Slack is asked each thing once. If it refuses for good, the cautious answer is taken."""

    def __init__(self, workspace: Workspace, api: SlackApi) -> None:
        self._audience, self._api = workspace.audience, api
        self._answers: dict[tuple[str, str], list[dict[str, Json]]] = {}

    def named(self, approval: Approval) -> list[str]:
        """The users and groups that its rule names, or else the operators."""
        if approval.approvers is None:
            return self._audience.operators
        return [each.removeprefix(f"{SLACK}:") for each in approval.approvers]

    def approving_askers(self, approval: Approval) -> list[str]:
        """Those who asked, if they may approve it. A guest or a bot never may."""
        askers = (each.name for each in approval.asked_by if each.kind == SLACK)
        return [*filter(self._is_member, askers)] if approval.asker_may_approve else []

    def users(self, ids: Iterable[str]) -> list[str]:
        found: list[str] = []
        for id in ids:
            if is_group(id):
                pages = self._ask("usergroups.users.list", usergroup=id)
                found += (user for page in pages for user in page.get("users") or [])
            else:
                found.append(id)
        return list(dict.fromkeys(found))

    def may_approve(self, user: str | None, approval: Approval) -> bool:
        named = self.named(approval)
        return user in named or user in self.users(named) or user in self.approving_askers(approval)

    def may_refuse(self, user: str | None, approval: Approval) -> bool:
        return f"{SLACK}:{user}" in approval.asked_by or self.may_approve(user, approval)

    def may_stop(self, user: str | None, approval: Approval) -> bool:
        return user in self._audience.operators or self.may_refuse(user, approval)

    def among(self, channel: str, users: Sequence[str]) -> list[str]:
        """Those who are in a channel. A mention there would not notify the others."""
        pages = self._ask("conversations.members", channel=channel, limit=1_000) if users else []
        members = {member for page in pages for member in page.get("members") or []}
        return [user for user in users if user in members]

    def is_shared_outside(self, channel: str, *, if_unknown: bool = True) -> bool:
        if channel.startswith("D"):
            return False
        pages = self._ask("conversations.info", channel=channel)
        return is_shared_outside(pages[0]) if pages else if_unknown

    def _is_member(self, id: str) -> bool:
        if id in self._audience.operators:
            return True
        if USER.problem_with(id) or id in self._audience.guests:
            return False
        found = next((page.get("user") for page in self._ask("users.info", user=id)), None)
        if not found or found.get("is_bot"):
            return False
        team = next((page.get("team_id") for page in self._ask("auth.test")), None)
        return not User.model_validate(found).is_outside(team or "")

    def _ask(self, method: str, **args: Json) -> list[dict[str, Json]]:
        key = method, str(args)
        if key not in self._answers:
            try:
                self._answers[key] = [*islice(self._api.pages(method, **args), _MAX_MEMBER_PAGES)]
            except SlackError as error:
                if error.is_temporary:
                    raise
                logger.warning("Could not look up approvers. %s", error.message)
                self._answers[key] = []
        return self._answers[key]
