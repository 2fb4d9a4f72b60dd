"""Which of Slack's methods and channels a script may use. Pure.

Slack keeps adding methods, and many reach a channel without naming it. So a confined agent has
only the methods listed here.
"""

import re
from dataclasses import dataclass

from itx.features.slack.edits import has_runtimes_marks
from itx.features.slack.records import ThreadRoute
from itx.features.slack.structures import is_structured, with_structures_parsed
from itx.features.slack.web_api import File
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json, dump_json

UPLOAD = "files.uploadV2"

_BY_CHANNEL = re.compile(
    r"chat\.(postMessage|postEphemeral|meMessage|update|delete|getPermalink|scheduleMessage"
    r"|deleteScheduledMessage|scheduledMessages\.list|startStream|appendStream|stopStream)"
    r"|conversations\.(history|replies|info|members|mark|setTopic|setPurpose|join|leave|invite"
    r"|kick|rename|archive|unarchive)"
    r"|reactions\.(add|get|remove)|pins\.(add|list|remove)|files\.list"
)
_BY_CHANNEL_ID = re.compile(
    r"assistant\.threads\.(setStatus|setTitle|setSuggestedPrompts)"
    r"|bookmarks\.(add|edit|list|remove)|conversations\.canvases\.create"
    r"|files\.(uploadV2|completeUploadExternal)"
)
_ABOUT_NO_CHANNEL = re.compile(
    r"(api|auth)\.test|(bots|dnd|files|team|users)\.info|(emoji|usergroups|users)\.list"
    r"|users\.(lookupByEmail|getPresence|profile\.get)|usergroups\.users\.list"
    r"|files\.getUploadURLExternal"
)
_ABOUT_CREDENTIALS = re.compile(
    r"(oauth|openid|tooling|rtm)\..*|auth\.revoke|apps\.(uninstall|connections\..*|auth\..*)",
    re.IGNORECASE,
)
_ARGUMENT = re.compile(r"[a-z][a-z0-9_]{0,63}")
_CAMEL_CASE = re.compile(r"[a-z][A-Za-z0-9]{0,63}")
_POSTS = ("chat.postMessage", "chat.postEphemeral", "chat.scheduleMessage", UPLOAD)
_FILE_ARGUMENTS = ("file", "file_comment", "file_ids")


@dataclass(frozen=True)
class Permissions:
    route: ThreadRoute | None
    channels: frozenset[str] | None
    """None allows every channel of the workspace."""
    is_project: bool = False

    def checked(self, method: str, args: dict[str, Json]) -> dict[str, Json]:
        """The arguments to send, with the agent's own place filled in where none is named."""
        args = with_structures_parsed(args)
        _check_for_everyone(method, args)
        if method.lower().startswith("admin.") and not self.is_project:
            raise ItxError("FORBIDDEN", "No agent may call Slack's admin methods.")
        place = _channel_argument(method)
        if place and args.get(place) is None and self.route:
            args = {**args, place: self.route.channel}
            if method in _POSTS and args.get("thread_ts") is None:
                args["thread_ts"] = self.route.thread_ts
        if self.channels is None:
            return args
        if not (place or _ABOUT_NO_CHANNEL.fullmatch(method)):
            raise self._refusal(f"{method} can reach other channels")
        for name in filter(None, [place, *(arg for arg in args if "channel" in arg)]):
            if not isinstance(args.get(name), str) or args[name] not in self.channels:
                raise self._refusal(f"`{name}` is {dump_json(args.get(name))[:100]}")
        if place and any(args.get(name) is not None for name in _FILE_ARGUMENTS):
            raise self._refusal("a file may belong to another channel")
        return args

    def is_reply(self, method: str, args: dict[str, Json]) -> bool:
        """Whether a call with checked arguments posts for all to see in the agent's own place."""
        place = args.get(_channel_argument(method) or ""), args.get("thread_ts")
        is_own = self.route is not None and place == (self.route.channel, self.route.thread_ts)
        return is_own and method in ("chat.postMessage", UPLOAD)

    def is_in_own_channel(self, method: str, args: dict[str, Json]) -> bool:
        """Whether a call with checked arguments names the agent's own channel, and no other."""
        place = _channel_argument(method)
        if self.route is None or place is None or any(map(args.get, _FILE_ARGUMENTS)):
            return False
        names = [place, *(name for name in args if "channel" in name)]
        return all(args.get(name) == self.route.channel for name in names)

    def filtered(self, method: str, answer: dict[str, Json]) -> dict[str, Json]:
        """Only Slack's answer tells where a file is."""
        if method == "files.info" and self.channels is not None:
            file = File.model_validate(answer.get("file"))
            if self.channels.isdisjoint([*file.channels, *file.groups, *file.ims]):
                raise self._refusal("that file is shared elsewhere")
        return answer

    def _refusal(self, why: str) -> ItxError:
        own = ", ".join(sorted(self.channels or ()))
        may = f"may use only these Slack channels, by id: {own}" if own else "has no Slack channel"
        return ItxError(
            "FORBIDDEN",
            f"This agent {may}; but {why}. Its preset's grants.slackChannels can allow more.",
        )


def in_snake_case(args: dict[str, Json]) -> dict[str, Json]:
    """The rest of `ctx` is camelCase, and Slack would ignore `threadTs` and post elsewhere."""
    spelt: dict[str, Json] = {}
    for given, value in args.items():
        name = re.sub("[A-Z]+", r"_\g<0>", given).lower() if _CAMEL_CASE.fullmatch(given) else given
        if spelt.setdefault(name, value) != value:
            raise ItxError("BAD_REQUEST", f"`{name}` is given twice, with different values.")
    return spelt


def _channel_argument(method: str) -> str | None:
    """The argument that names the one channel in which a method acts, if it is such a method."""
    if _BY_CHANNEL.fullmatch(method):
        return "channel"
    return "channel_id" if _BY_CHANNEL_ID.fullmatch(method) else None


def _check_for_everyone(method: str, args: dict[str, Json]) -> None:
    if _ABOUT_CREDENTIALS.fullmatch(method) or "token" in args:
        raise ItxError("FORBIDDEN", "A script may not pass, obtain or revoke Slack's credentials.")
    for name in args:
        # Slack might read `Channel` or `channel[]` as `channel`, which nobody would have checked.
        if not _ARGUMENT.fullmatch(name):
            raise ItxError(
                "BAD_REQUEST",
                f"{name[:70]!r} is not one of Slack's arguments: they are snake_case.",
            )
    # A look-alike button could get a real call approved under a false description.
    if has_runtimes_marks([value for name, value in args.items() if is_structured(name)]):
        raise ItxError("FORBIDDEN", "Only the runtime may post approval buttons or receipts.")
