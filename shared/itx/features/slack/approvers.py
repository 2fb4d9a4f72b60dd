"""Who may decide an approval in Slack, and where they can be reached."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice

from itx.access.people import Person
from itx.approvals.approvals import Approval
from itx.approvals.deciders import Decider, names_a_person
from itx.features.slack.cards import is_group
from itx.features.slack.faults import USER
from itx.features.slack.lookups import User, is_shared_outside
from itx.features.slack.records import SLACK
from itx.features.slack.web_api import SlackApi, SlackError
from itx.features.slack.workspaces import Workspace
from itx.platform.actors import Actor
from itx.platform.jsontext import Json

logger = logging.getLogger(__name__)

_MAX_MEMBER_PAGES = 10


class Approvers:
    """Slack is asked each thing once. If it refuses for good, the cautious answer is taken."""

    def __init__(self, workspace: Workspace, api: SlackApi) -> None:
        self._workspace, self._audience, self._api = workspace, workspace.audience, api
        self._answers: dict[tuple[str, str], list[dict[str, Json]]] = {}

    def named(self, approval: Approval) -> list[str]:
        """The users and groups that its rule names, or else the operators, less any it bars."""
        if not approval.needs_approver:
            return []
        given = self._audience.operators if approval.approvers is None else approval.approvers
        return self._unbarred(approval, (id for each in given for id in self._ids_of(each)))

    def named_users(self, approval: Approval) -> list[str]:
        return self._unbarred(approval, self.users(self.named(approval)))

    def lenders(self, approval: Approval) -> list[str]:
        """Those of whom one must still confirm the use of their own credential."""
        people, project = self._workspace.people, self._workspace.project
        waiting = approval.lenders if approval.awaits_lender else []
        found = (people.of_account(project, each.person.account) for each in waiting)
        return [id for person in found for id in _ids_in(person)]

    def approving_askers(self, approval: Approval) -> list[str]:
        """Those who asked, if they may approve it. A guest or a bot never may."""
        if not approval.asker_may_approve:
            return []
        askers = (each.name for each in approval.asked_by if each.kind == SLACK)
        return self._unbarred(approval, filter(self._is_member, askers))

    def users(self, ids: Iterable[str]) -> list[str]:
        found: list[str] = []
        for id in ids:
            if is_group(id):
                pages = self._ask("usergroups.users.list", usergroup=id)
                found += (user for page in pages for user in page.get("users") or [])
            else:
                found.append(id)
        return list(dict.fromkeys(found))

    def decider(self, user: str, approval: Approval) -> Decider:
        """Slack is asked about them only where its answer could matter to this approval."""
        decider = self._known_as(user)
        is_asker = approval.asker_may_approve and approval.was_asked_by(decider)
        decider = replace(decider, is_outsider=is_asker and not self._is_member(user))
        if approval.has_approver(decider):
            return decider
        named = {each: each.removeprefix(f"{SLACK}:") for each in approval.approvers or []}
        groups = (each for each, id in named.items() if is_group(id) and user in self.users([id]))
        return replace(decider, groups=frozenset(groups))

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

    def _known_as(self, user: str) -> Decider:
        person = self._workspace.person(user)
        return Decider(Actor.of(SLACK, user), person, user in self._audience.operators)

    def _ids_of(self, approver: str) -> list[str]:
        if names_a_person(approver):
            return _ids_in(self._workspace.people.get(self._workspace.project, approver))
        return [approver.removeprefix(f"{SLACK}:")]

    def _unbarred(self, approval: Approval, ids: Iterable[str]) -> list[str]:
        return [id for id in ids if is_group(id) or not approval.bars(self._known_as(id))]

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


def _ids_in(person: Person | None) -> list[str]:
    return [each.name for each in person.identities if each.kind == SLACK] if person else []
