"""`ctx.slack`: any method of Slack's Web API, as the project's bot."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated, Self

from pydantic import AliasChoices, Base64Bytes, Field, field_validator, model_validator

from itx.agents.agents import Agents
from itx.agents.events import ScriptSpoke
from itx.api.setting_checks import FieldProblem
from itx.capabilities.whole_lists import Page
from itx.contexts.calls import Call, Effect, Plan, TryLater
from itx.contexts.capability import Capability, Declaration, Holdable
from itx.contexts.contexts import Grants
from itx.contexts.reach import WITHIN, Reach
from itx.contexts.scope import Scope
from itx.features.slack.answers import Answer
from itx.features.slack.edits import Edited, check_is_no_card, edited_by
from itx.features.slack.faults import APPROVER, CONVERSATION, id_faults
from itx.features.slack.lookups import Lookups
from itx.features.slack.markup import arguments_without_mentions
from itx.features.slack.paging import asks_for_a_page, whole_list
from itx.features.slack.permissions import UPLOAD, Permissions, in_snake_case
from itx.features.slack.posts import Post, Posts
from itx.features.slack.previews import without_previews
from itx.features.slack.reach import reach_of_write, with_apps_token
from itx.features.slack.records import SLACK, ThreadRoute
from itx.features.slack.trust import Trust
from itx.features.slack.web_api import (
    SlackApi,
    SlackError,
    known_methods,
    send_bytes,
)
from itx.features.slack.workspaces import Workspace, Workspaces
from itx.platform.actors import Actor
from itx.platform.clock import Clock
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json, dump_json
from itx.platform.records import Input
from itx.platform.settings import Limits
from itx.platform.table import Key, Row
from itx.platform.texts import packaged_text
from itx.streams.heads import StreamId
from itx.streams.streams import Streams

_THREAD_INFO = "agent.threadInfo"
_UPLOAD_ALIASES = ("files.upload", "filesUploadV2", UPLOAD)
_METHOD = re.compile(r"[a-z][A-Za-z0-9]{0,49}(\.[A-Za-z0-9]{1,50}){1,6}")
_READ = re.compile(
    r"search\..*|.*\.(info|list|history|replies|members|test|conversations|identity|teamInfo"
    r"|(get|list|lookup)(?!UploadURL)([A-Z]\w*)?)"
)
_NEW_POSTS = ("chat.postMessage", "chat.postEphemeral", "chat.meMessage", "chat.startStream")
_LOOKUP_SECONDS = 3
_REQUEST_SECONDS = 20
_RATE_LIMIT_WAIT_SECONDS = 65
"""Slack counts its rate limits by the minute, so a call that is told to wait longer fails."""
_HOLD_SECONDS = 3
"""For a longer wait the script parks, and frees its runner."""
_PATIENCE_SECONDS = 600
"""A script that makes many calls at once may meet one limit after another."""


class Upload(Input):
    filename: str = Field("file", min_length=1, max_length=255)
    content: str | list[Annotated[int, Field(ge=0, le=255)]] | None = Field(
        None, validation_alias=AliasChoices("content", "file")
    )
    """Text, or the bytes of a Uint8Array."""
    base64: Base64Bytes | None = None
    title: str | None = None
    channel_id: str | None = Field(
        None, validation_alias=AliasChoices("channel_id", "channel", "channels")
    )
    thread_ts: str | None = None
    initial_comment: str | None = None
    snippet_type: str | None = Field(
        None, validation_alias=AliasChoices("snippet_type", "filetype")
    )
    alt_txt: str | None = Field(None, validation_alias=AliasChoices("alt_txt", "alt_text"))
    team: str | None = None
    """It is ignored, and is allowed because a script may spread `threadInfo()` into the call."""

    @field_validator("channel_id", mode="before")
    @classmethod
    def _only_channel(cls, given: Json) -> Json:
        return given[0] if isinstance(given, list) and len(given) == 1 else given

    @model_validator(mode="after")
    def _has_bytes(self) -> Self:
        if bool(self.content) == bool(self.base64):
            raise ValueError("give either content or base64, and not an empty file")
        return self

    @property
    def data(self) -> bytes:
        content = self.base64 or self.content or ""
        return content.encode() if isinstance(content, str) else bytes(content)

    @property
    def sharing(self) -> dict[str, Json]:
        """Where the file appears, and with what message."""
        shared = {"channel_id", "thread_ts", "initial_comment"}
        return self.model_dump(by_alias=False, include=shared)


@dataclass(eq=False)
class Slack(Capability):
    name = "slack"
    placement = "project"

    workspaces: Workspaces
    agents: Agents
    streams: Streams
    clock: Clock
    limits: Limits
    _limited_until: dict[tuple[str, str], float] = field(default_factory=dict, init=False)

    def instructions(self, scope: Scope) -> str:
        return self.note(scope, {})

    def note_keys(self, project: str) -> list[Key]:
        return [self.workspaces.key_of(project)]

    def note(self, scope: Scope, rows: Mapping[Key, Row | None]) -> str:
        if not self.workspaces.is_connected(scope.project, rows):
            return packaged_text("itx.features.slack", "texts/unconnected.md")
        permissions = self._permissions(scope)
        lines = [packaged_text("itx.features.slack", "notes/slack.md")]
        if permissions.channels is not None:
            lines.append(
                f"Channels that you may use: {', '.join(sorted(permissions.channels)) or 'none'}."
            )
        return "\n".join(lines)

    def declarations(self, scope: Scope) -> list[Declaration]:
        lines = packaged_text("itx.features.slack", "texts/declarations.txt").splitlines()
        return [
            Declaration(path=[self.name, *path.split(".")], signature=signature, summary=summary)
            for path, signature, summary in (line.split(" :: ") for line in lines)
        ]

    def holdable(self, scope: Scope, below: list[str]) -> list[Holdable]:
        """Rules see every way to upload a file under one name."""
        methods = [each for each in known_methods() if each.split(".")[:2] != ["files", "upload"]]
        paths = ([self.name, *each.split(".")] for each in (*methods, UPLOAD, _THREAD_INFO))
        return [Holdable(path, may_send=False) for path in paths]

    def grant_problems(self, grants: Grants) -> Iterable[FieldProblem]:
        channels = (each for each in grants.slack_channels if each != "*")
        return id_faults("grants.slackChannels", channels, CONVERSATION)

    def approver_problem(self, approver: str) -> str | None:
        return APPROVER.problem_with(approver.removeprefix("slack:"))

    def operators(self, project: str) -> list[Actor]:
        workspace = self.workspaces.of_project(project)
        return [Actor.of(SLACK, id) for id in workspace.audience.operators] if workspace else []

    def plan(self, call: Call) -> Plan:
        method = ".".join(call.path[1:])
        method = UPLOAD if method in _UPLOAD_ALIASES else method
        if not _METHOD.fullmatch(method):
            raise ItxError(
                "NOT_FOUND",
                f"There is no call ctx.{'.'.join(call.path)[:200]}. Call a Web API method by its "
                "dotted name, as in ctx.slack.chat.postMessage({ channel, text }).",
            )
        path, permissions = [self.name, *method.split(".")], self._permissions(call.scope)
        if method == _THREAD_INFO:
            return Plan(
                Effect.READ,
                lambda: permissions.route and _thread_info(permissions.route),
                path,
                reach=WITHIN,
            )
        args = call.args[0] if call.args and call.args[0] is not None else {}
        if len(call.args) > 1 or not isinstance(args, dict):
            raise ItxError("BAD_REQUEST", f"ctx.slack.{method} takes one object of arguments.")
        workspace = self.workspaces.require(call.project)
        api = SlackApi.of(workspace, _REQUEST_SECONDS)
        args, upload = in_snake_case(args), None
        if method == UPLOAD:
            upload = Upload.parse(args)
            args = upload.sharing
        args = permissions.checked(method, args)
        args = without_previews(method, args, unless_asked=permissions.is_project)
        effect = Effect.READ if _READ.fullmatch(method) else Effect.UNSAFE
        # An agent relays text that anyone may have written, so only the project can ping a crowd.
        if effect is Effect.UNSAFE and not permissions.is_project:
            args = arguments_without_mentions(args)
        wants_all = effect is Effect.READ and not asks_for_a_page(args)
        send = self._read_whole if wants_all else self._send
        edited = edited_by(method, args) if effect is Effect.UNSAFE else None
        post = self._posts(call).get(*edited) if edited else None

        def run() -> Json:
            if edited:
                self._before_edit(
                    call, api, edited, is_recorded=bool(post and not post.is_progress)
                )
            sent = (
                self._upload(call, api, upload, args) if upload else send(call, api, method, args)
            )
            if method in _NEW_POSTS:
                self._record_post(call, args, sent)
            if permissions.is_reply(method, args):
                self._note_reply(call)
            sent = permissions.filtered(method, sent)
            if not (call.taint or call.scope.trusts(self.name)):
                call.take_in(Answer(self._trust(call, workspace), method, args).taint(sent))
            return sent

        reach: Reach = WITHIN
        if effect is not Effect.READ:
            is_own = post is not None and post.agent == call.scope.root_agent
            reach = reach_of_write(method, args, permissions, is_own)
        # A reply in its own thread does no more than `ctx.chat` would.
        if call.scope.withholds and not (reach == WITHIN and permissions.is_reply(method, args)):
            reach = with_apps_token(reach, writes=effect is not Effect.READ)
        return Plan(effect, run, path, reach=reach)

    def _before_edit(self, call: Call, api: SlackApi, edited: Edited, is_recorded: bool) -> None:
        """A message with no record may be a card, even a brand-new one, so Slack is asked."""
        if not is_recorded:
            just_it = {"oldest": edited.ts, "latest": edited.ts, "inclusive": True}
            asked = {**edited._asdict(), **just_it, "include_all_metadata": True}
            check_is_no_card(edited, self._send(call, api, "conversations.replies", asked))
        if call.taint:
            self._posts(call).mark(*edited, call.taint)

    def _record_post(self, call: Call, args: dict[str, Json], sent: dict[str, Json]) -> None:
        channel = sent.get("channel") or args.get("channel")
        if ts := sent.get("ts") or sent.get("message_ts"):
            post = Post(agent=call.scope.root_agent, taint=call.taint)
            with suppress(ItxError):  # The post was made, so its call must not fail.
                self._posts(call).add(str(channel), ts, post)

    def _posts(self, call: Call) -> Posts:
        return Posts(call.store, self.clock, call.project)

    def _trust(self, call: Call, workspace: Workspace) -> Trust:
        lookups, posts = Lookups(SlackApi.of(workspace, _LOOKUP_SECONDS)), self._posts(call)
        return Trust(workspace.audience, lookups, posts, call.scope.trusted, workspace.team)

    def _note_reply(self, call: Call) -> None:
        """Without this, the model would be asked to answer a second time."""
        stream = StreamId.of_agent(call.project, call.scope.root_agent or "")
        spoke = ScriptSpoke(execution_id=call.execution_id)
        with suppress(ItxError):  # The post was made, so its call must not fail.
            self.streams.append(stream, [spoke.draft(call.id)])

    def _permissions(self, scope: Scope) -> Permissions:
        if scope.root_agent is None:
            return Permissions(None, None, is_project=True)
        attached = self.agents.thread(scope.project, scope.root_agent).state.route
        route = ThreadRoute.parse(attached.address) if attached and attached.kind == SLACK else None
        granted = scope.grants.slack_channels
        own = [route.channel] if route else []
        return Permissions(route, None if "*" in granted else frozenset([*own, *granted]))

    def _upload(self, call: Call, api: SlackApi, upload: Upload, sharing: dict[str, Json]) -> Json:
        about = upload.model_dump(by_alias=False, include={"filename", "snippet_type", "alt_txt"})
        data = upload.data
        slot = self._send(call, api, "files.getUploadURLExternal", {**about, "length": len(data)})
        send_bytes(slot["upload_url"], data)
        files = [{"id": slot["file_id"], "title": upload.title or upload.filename}]
        return self._send(call, api, "files.completeUploadExternal", {**sharing, "files": files})

    def _read_whole(self, call: Call, api: SlackApi, method: str, args: Page) -> Page:
        with call.resumable() as ask_once:

            def fetch(which: Page) -> Json:
                return ask_once(
                    dump_json(which), lambda: self._send(call, api, method, args | which)
                )

            return whole_list(method, fetch, self.limits)

    def _send(
        self, call: Call, api: SlackApi, method: str, args: dict[str, Json]
    ) -> dict[str, Json]:
        """Only a rate limit is tried again, since it alone proves that Slack did nothing."""
        clock, limit = self.clock, (call.project, method)
        began = clock.monotonic()
        while True:
            while (wait := self._limited_until.get(limit, 0) - clock.monotonic()) > 0:
                limited = SlackError("RATE_LIMITED", method, "ratelimited", round(wait + 0.5))
                in_all = clock.monotonic() + wait - began
                if in_all > _RATE_LIMIT_WAIT_SECONDS or call.abandoned.is_set():
                    raise limited
                if in_all > _HOLD_SECONDS:
                    raise TryLater(limited, wait, _PATIENCE_SECONDS)
                clock.sleep(min(wait, 1))
            try:
                return api.call(method, **args)
            except SlackError as error:
                if error.code == "OUTCOME_UNKNOWN" and _READ.fullmatch(method):
                    raise SlackError("UPSTREAM", method, error.reason) from None
                if error.code != "RATE_LIMITED":
                    raise
                self._limited_until[limit] = clock.monotonic() + max(error.retry_after, 1)


def _thread_info(route: ThreadRoute) -> Json:
    """It has `thread_ts` too, so that a script can spread it into a method's arguments."""
    return {**route.to_json(), "thread_ts": route.thread_ts}
