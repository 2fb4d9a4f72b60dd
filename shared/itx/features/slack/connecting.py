"""A connection's link in Slack: the direct message that carries it, and the answer."""

import logging
from contextlib import suppress
from dataclasses import dataclass

from itx.agents.agents import Agents
from itx.connections.code_flow import CodeFlow
from itx.connections.invitations import KEPT_SECONDS, Invitation, Invitations
from itx.connections.records import PROJECT
from itx.features.slack.codes import CODE_FIELD, CONFIRM, DECLINE, Answer
from itx.features.slack.markup import escaped
from itx.features.slack.posting import Owed, Posting
from itx.features.slack.records import SLACK, ThreadRoute
from itx.features.slack.web_api import SlackApi, SlackError
from itx.features.slack.workspaces import Workspace, Workspaces
from itx.platform.actors import Actor
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json
from itx.platform.records import Record
from itx.platform.store import Store, put
from itx.platform.table import Key
from itx.streams.wakes import Wake, WorkDeadline

logger = logging.getLogger(__name__)

_MAX_OPERATORS = 20


class _Sending(Record):
    channel: str
    since: float
    is_done: bool = False


@dataclass(frozen=True)
class SlackConnecting:
    store: Store
    workspaces: Workspaces
    agents: Agents
    invitations: Invitations
    flow: CodeFlow

    def deliver(self, invitation: Invitation, link: str) -> None:
        """An ephemeral message would not do, since Slack drops it when a phone changes apps."""
        workspace = self.workspaces.of_project(invitation.project)
        if workspace is None:
            return
        api = SlackApi.of(workspace)
        for user in self._invited(workspace, invitation):
            try:
                is_new = self._send_once(api, invitation, link, user)
            except SlackError as error:
                if error.is_temporary:
                    raise
                logger.error("Could not send the link %s. %s", invitation.id, error.message)
                continue
            if is_new:
                self._point_to_it(api, invitation, user)

    def _send_once(self, api: SlackApi, invitation: Invitation, link: str, user: str) -> bool:
        """False if it was sent before. A row is written first, so that a later try looks first."""
        key = Key(f"slack-links#{invitation.project}", f"{invitation.id}#{user}")
        earlier, kept_until = self.store.read(key, _Sending), invitation.expires_at + KEPT_SECONDS
        if earlier and earlier.is_done:
            return False
        now = self.invitations.backend.clock.now()
        sending = earlier or _Sending(channel=api.conversation_with(user), since=now)
        self.store.write(put(key, sending, expires_at=kept_until))
        route, owed = ThreadRoute(channel=sending.channel), Owed(key.sort, 0, sending.since)
        posting = Posting(api, self.store, route, owed, earlier is not None, check=lambda: None)
        posting.post([_card(invitation, link)])
        self.store.write(put(key, sending.replace(is_done=True), expires_at=kept_until))
        return True

    def work(self, wake: Wake, deadline: WorkDeadline) -> None:
        """Act on a code or a press of Cancel, and say what came of it."""
        answer = self.store.read(Answer.key_of(wake), Answer)
        if answer is None:
            return
        if workspace := self.workspaces.of_project(wake.project):
            try:
                text, is_settled = self._act_on(workspace, answer), True
            except ItxError as error:
                text, is_settled = error.message, False
            with suppress(SlackError):
                api = SlackApi.of(workspace)
                said = {"text": escaped(text), "channel": answer.channel}
                if is_settled and answer.card_ts:
                    api.call("chat.update", ts=answer.card_ts, blocks=[], **said)
                else:
                    api.call("chat.postMessage", **said)
        self.store.write(*answer.removed(wake))

    def _act_on(self, workspace: Workspace, answer: Answer) -> str:
        project, identity = workspace.project, Actor.of(SLACK, answer.user)
        person = workspace.person(answer.user)
        holders = [person.account] if person and person.role != "viewer" else []
        if answer.user in workspace.audience.operators:
            holders.append(PROJECT)
        theirs = [
            each
            for holder in holders
            for each in self.invitations.open_ones(project, holder)
            if answer.invitation_id in (None, each.id)
        ]
        if not theirs:
            raise ItxError("NOT_FOUND", "That link has been used or has expired, or is not yours.")
        if answer.code is None:
            self.invitations.close(theirs[0], "declined")
            return f"Cancelled. Nothing was connected to {theirs[0].key}."
        slot = self.flow.confirm(theirs, answer.code, identity)
        return f"Connected {slot.key}. Whatever was waiting for it goes on."

    def _invited(self, workspace: Workspace, invitation: Invitation) -> list[str]:
        if invitation.person is None:
            return workspace.audience.operators[:_MAX_OPERATORS]
        person = workspace.people.of_account(invitation.project, invitation.person.account)
        return [each.name for each in person.identities if each.kind == SLACK] if person else []

    def _point_to_it(self, api: SlackApi, invitation: Invitation, user: str) -> None:
        """Whoever asked in a channel is looking there, and not at their direct messages."""
        if not (invitation.thread and invitation.person):
            return
        route = self.agents.thread(invitation.project, invitation.thread).state.route
        place = ThreadRoute.parse(route.address) if route and route.kind == SLACK else None
        if place and not place.channel.startswith("D"):
            with suppress(SlackError):
                api.call(
                    "chat.postEphemeral",
                    channel=place.channel,
                    thread_ts=place.thread_ts,
                    user=user,
                    text=f"I need your {escaped(invitation.key)} account for this. The link to "
                    "connect it is in my direct message to you.",
                )


def _card(invitation: Invitation, link: str) -> dict[str, Json]:
    def plain(text: str) -> Json:
        return {"type": "plain_text", "text": text}

    def button(label: str, action: str, **fields: Json) -> Json:
        return {"type": "button", "text": plain(label), "action_id": action, **fields}

    whose = "your own" if invitation.person else "the project's"
    text = f"A script is waiting for you to connect {whose} account to {invitation.key}."
    until = f"<!date^{invitation.expires_at:.0f}^{{time}}|it expires>"
    steps = f"Sign in, then enter the code that you are shown. The link works until {until}."
    code = {"type": "plain_text_input", "action_id": CODE_FIELD, "max_length": 100}
    return {
        "text": escaped(text),
        "blocks": [
            {"type": "section", "text": plain(text)},
            {"type": "context", "elements": [{"type": "mrkdwn", "text": steps}]},
            {"type": "actions", "elements": [button("Sign in", f"{CODE_FIELD}_link", url=link)]},
            {"type": "input", "block_id": CODE_FIELD, "label": plain("Code"), "element": code},
            {
                "type": "actions",
                "elements": [
                    button("Connect", CONFIRM, value=invitation.id, style="primary"),
                    button("Cancel", DECLINE, value=invitation.id),
                ],
            },
        ],
    }
