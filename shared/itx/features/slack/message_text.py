"""A Slack message as plain text for a model: names, links, blocks, attachments and files."""

from collections.abc import Iterable

from itx.features.slack.events import Lenient
from itx.features.slack.lookups import Lookups
from itx.features.slack.markup import decoded, typed_link
from itx.features.slack.records import Message, Press
from itx.features.slack.web_api import File
from itx.platform.jsontext import Json, dump_json

_BLOCK_PARTS = ("title", "label", "text", "description", "fields", "elements", "accessory")
_INLINE_CONTAINERS = ("rich_text_section", "rich_text_quote", "rich_text_preformatted")


class _AttachmentField(Lenient):
    title: str | None = None
    value: Json = None


class _Blocks(Lenient):
    blocks: Json = None
    files: list[Json] = []


class _Forwarded(Lenient):
    message: _Blocks | None = None


class _Attachment(Lenient):
    pretext: str | None = None
    author_name: str | None = None
    title: str | None = None
    title_link: str | None = None
    text: str | None = None
    fields: list[_AttachmentField] = []
    blocks: Json = None
    message_blocks: list[_Forwarded] = []
    files: list[Json] = []
    footer: str | None = None
    fallback: str | None = None


class MessageText:
    def __init__(self, lookups: Lookups, bot_user: str | None, team: str) -> None:
        self._lookups, self._bot_user, self._team = lookups, bot_user, team

    def message(self, message: Message) -> str:
        text = self._mrkdwn(message.text)
        # What a person types comes twice: as `text`, and as a rich text block.
        is_typed = bool(text) and not message.is_from_bot
        shown = [each for each in message.blocks or [] if not (is_typed and _is_rich_text(each))]
        blocks = self._block(shown)
        body = _lines(
            [
                "" if text in blocks else text,
                blocks,
                *map(self._attachment, message.attachments or []),
                *map(_file, files_in(message)),
            ]
        )
        return f"{self._sender(message)}: {body}"

    def press(self, user: str, press: Press) -> str:
        details = {"action_id": press.action_id, "value": press.value, "inputs": press.inputs}
        given = {name: value for name, value in details.items() if value is not None}
        label = dump_json(press.label or press.action_id)
        return f"{self._name(user)} pressed {label}: {dump_json(given)}"

    def _sender(self, message: Message) -> str:
        if message.user and (message.user == self._bot_user or not message.is_from_bot):
            return self._name(message.user)
        name = message.username or (message.bot_profile and message.bot_profile.name)
        if message.user and self._lookups.is_through_app(message):
            return f"{self._name(message.user)} (through {name or 'an app'})"
        return f"{name or message.bot_id or message.user} (a bot)"

    def _name(self, user: str) -> str:
        return "you" if user == self._bot_user else self._lookups.user(user).shown_name or user

    def _mrkdwn(self, text: Json) -> str:
        return decoded(text, self._reference) if isinstance(text, str) else ""

    def _reference(self, target: str, label: str | None) -> str:
        kind, id = target[:1], target[1:]
        if kind == "@":
            # Outsiders choose their own names, which would enter a member's message as trusted.
            is_outsider = id != self._bot_user and self._lookups.user(id).is_outside(self._team)
            name = id if is_outsider else self._name(id)
            return f"@{name}" if name in (id, "you") else f"@{name} ({id})"
        if kind == "#":
            return f"#{label} ({id})" if label else f"#{id}"
        if kind == "!":
            return label or f"@{id}"
        typed = typed_link(target, label)
        return typed if label in (None, typed) else f"[{label}]({target})"

    def _block(self, node: Json) -> str:
        """Block Kit keeps growing, so an unknown kind is read through the fields that most have."""
        if isinstance(node, list):
            return _lines(map(self._block, node))
        if not isinstance(node, dict):
            return node if isinstance(node, str) else ""
        match node.get("type"):
            case "mrkdwn":
                return self._mrkdwn(node.get("text"))
            case "link":
                return self._reference(str(node.get("url")), str(node.get("text") or "") or None)
            case "user":
                return self._reference(f"@{node.get('user_id')}", None)
            case "channel":
                return f"#{node.get('channel_id')}"
            case "usergroup" | "broadcast":
                return f"@{node.get('usergroup_id') or node.get('range')}"
            case "emoji":
                return f":{node.get('name')}:"
            case "image":
                return f"[image: {node.get('alt_text') or ''} {node.get('image_url') or ''}]"
            case "button":
                link = f"({node['url']})" if node.get("url") else ""
                return f"[button: {self._block(node.get('text'))}]{link}"
            case "table":
                rows = _items(node.get("rows"))
                return _lines(" | ".join(map(self._block, _items(row))) for row in rows)
            case "rich_text_list":
                return _lines(f"- {self._block(item)}" for item in _items(node.get("elements")))
            case kind if kind in _INLINE_CONTAINERS:
                return "".join(map(self._block, _items(node.get("elements"))))
        return _lines(self._block(node.get(part)) for part in _BLOCK_PARTS)

    def _attachment(self, given: Json) -> str:
        it = _Attachment.model_validate(given)
        forwarded = self._block([each.message.blocks for each in it.message_blocks if each.message])
        said = None if self._mrkdwn(it.text) in forwarded else it.text
        parts = map(self._mrkdwn, (it.pretext, it.author_name, it.title, it.title_link, said))
        fields = (
            f"{self._mrkdwn(field.title)}: {self._mrkdwn(str(field.value or ''))}"
            for field in it.fields
        )
        body = _lines([*parts, *fields, self._block(it.blocks), forwarded])
        text = _lines([body or self._mrkdwn(it.fallback), self._mrkdwn(it.footer)])
        return _lines(f"> {line}" for line in text.splitlines())


def files_in(message: Message) -> list[Json]:
    """Its own files, and those of the messages that it forwards.

    An app writes its own attachments, and could name in them any file that the bot can read.
    """
    files = list(message.files or [])
    for given in [] if message.is_from_app else message.attachments or []:
        attachment = _Attachment.model_validate(given)
        files += attachment.files
        files += (
            it for each in attachment.message_blocks if each.message for it in each.message.files
        )
    return files


def _file(given: Json) -> str:
    """The id is for Slack's API. The input's `files` say where the content is."""
    file = File.model_validate(given)
    return f"[file: {', '.join(filter(None, (file.name, file.mimetype, file.id)))}]"


def _is_rich_text(block: Json) -> bool:
    return isinstance(block, dict) and block.get("type") == "rich_text"


def _items(value: Json) -> list[Json]:
    return value if isinstance(value, list) else []


def _lines(texts: Iterable[str]) -> str:
    return "\n".join(text for text in texts if text)
