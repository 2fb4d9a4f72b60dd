"""A loopback Slack with the real one's limits and errors, and the deliveries that it would send.

with SlackServer() as slack:
    slack.attach(world)  # Or start a server with `slack.env`, and set `slack.send`.
    ts = slack.say("<@UBOT> hello")
    world.settle()
    assert slack.texts(ts) == ["Hello."]
"""

import itertools
import json
import threading
import time
from collections import Counter, defaultdict, deque
from urllib.parse import parse_qsl, urlencode

from slack_sdk.signature import SignatureVerifier

from itx.features.slack.web_api import BOT_SCOPES
from tests.support.web_server import HangUp, Reply, WebServer

BOT, OPERATOR, CHANNEL = "UBOT", "UALICE", "C100"
_READ_ONLY_FORMS = ("conversations.replies", "conversations.history", "users.info", "files.")
_SCOPES = {"conversations.open": "im:write", "usergroups.users.list": "usergroups:read"}


class Refusal(Exception):
    """Slack's `{"ok": false, "error": …}`."""


def refusal(error, **fields):
    return Reply(json={"ok": False, "error": error, **fields})


def rate_limited(seconds):
    return Reply(429, json={"ok": False, "error": "ratelimited"}, headers={"Retry-After": seconds})


def lost_answer(usual):
    """Slack does as it was asked, and the connection drops before it says so."""
    usual()
    raise HangUp


class SlackServer:
    def __init__(self, team="T100", token="xoxb-test", secret="signing-secret"):
        self.team, self.token, self.secret = team, token, secret
        self.now, self.send = time.time, None
        self.scopes = list(BOT_SCOPES)
        self.channels = {CHANNEL: [], "C200": [], "D100": []}
        self.users = {
            OPERATOR: {"real_name": "Alice"},
            "UBOB": {"real_name": "Bob"},
            "UGUEST": {"real_name": "Guest", "is_restricted": True},
        }
        self.members = {CHANNEL: [OPERATOR, "UBOB"], "C200": [OPERATOR, "UBOB"], "D100": [OPERATOR]}
        self.groups, self.shared_outside = {}, set()
        self.files, self.calls = {}, []
        self.page_size = 200
        self.is_agent, self.sessions = True, {}
        self.web = WebServer()
        self.web.route("/api/*", self._answer)
        self.web.route("/files/*", self._file)
        self._planned = defaultdict(deque)
        self._serial = itertools.count(1)
        self._lock = threading.RLock()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.web.close()

    @property
    def env(self):
        return {
            "ITX_SLACK_API_URL": self.web.url("/api/"),
            "ITX_SLACK_BOT_TOKEN": self.token,
            "ITX_SLACK_SIGNING_SECRET": self.secret,
            "ITX_SLACK_OPERATORS": OPERATOR,
        }

    def attach(self, world):
        """Connect this workspace to a World's default project."""
        world.restart(**self.env)
        self.now = world.clock.now
        self.send = lambda path, body, headers: world.http("POST", f"/{path}", body, None, headers)
        return self

    def plan(self, method, *answers):
        """The next calls of a method get these: a Reply, or a function of the usual answer's."""
        self._planned[method].extend(answers)

    # What people do

    def write(self, text, user=OPERATOR, channel=CHANNEL, **fields):
        """Put a message in a channel without telling the app, and give its event."""
        message = {"type": "message", "user": user, "text": text, "ts": self._ts(), **fields}
        self.channels[channel].append({k: v for k, v in message.items() if v is not None})
        kind = "im" if channel.startswith("D") else "channel"
        return {**self.channels[channel][-1], "channel": channel, "channel_type": kind}

    def say(self, text, user=OPERATOR, channel=CHANNEL, **fields):
        """Post a message and deliver its events, both kinds for a mention. Gives its `ts`."""
        event = self.write(text, user, channel, **fields)
        self.deliver(event)
        if f"<@{BOT}>" in text and event["channel_type"] != "im":
            self.deliver({**event, "type": "app_mention"})
        return event["ts"]

    def press(self, message, label, user=OPERATOR, typed=None):
        """`typed` is what the message's text box holds."""
        body = self.press_body(message, label, user, typed)
        return self.post_signed("/slack/interactivity", body)

    def stop(self, thread_ts, user=OPERATOR, channel=CHANNEL):
        """Press Slack's own Stop button, which ends the thread's streams and not its status."""
        streams = [m for m in self.posts(thread_ts, channel) if _is_streaming(m)]
        for message in streams:
            message["streaming_state"] = "completed"
        event = {"type": "agent_session_stopped", "channel": channel, "thread_ts": thread_ts}
        event |= {"user": user, "streaming_message_ts": [m["ts"] for m in streams]}
        self.deliver({**event, "event_ts": self._ts()})
        return event

    def press_body(self, message, label, user=OPERATOR, typed=None):
        channel = next(name for name, held in self.channels.items() if message in held)
        boxes = (block for block in message["blocks"] if block["type"] == "input")
        value = {"type": "plain_text_input", "value": typed}
        payload = {
            "type": "block_actions",
            "team": {"id": self.team},
            "user": {"id": user, "team_id": self.team},
            "channel": {"id": channel},
            "container": {"type": "message", "channel_id": channel, "message_ts": message["ts"]},
            "message": message,
            "state": {"values": {b["block_id"]: {b["element"]["action_id"]: value} for b in boxes}},
            "actions": [{**buttons(message)[label], "action_ts": self._ts()}],
        }
        return urlencode({"payload": json.dumps(payload)}).encode()

    def envelope(self, event, **fields):
        channel = event.get("channel") if isinstance(event, dict) else None
        return {
            "type": "event_callback",
            "team_id": self.team,
            "api_app_id": "A100",
            "event_id": f"Ev{next(self._serial)}",
            "authorizations": [{"team_id": self.team, "user_id": BOT, "is_bot": True}],
            "is_ext_shared_channel": str(channel) in self.shared_outside,
            "event": event,
            **fields,
        }

    def deliver(self, event, **fields):
        return self.post_signed(
            "/slack/events", json.dumps(self.envelope(event, **fields)).encode()
        )

    def post_signed(self, path, body):
        return self.send(path, body, self.signed(body))

    def signed(self, body, age=0):
        stamp = str(int(self.now() - age))
        signature = SignatureVerifier(self.secret).generate_signature(timestamp=stamp, body=body)
        return {"x-slack-request-timestamp": stamp, "x-slack-signature": signature}

    def add_file(self, name, content, mimetype="text/plain", channel=CHANNEL):
        id = f"F{next(self._serial)}"
        url = self.web.url(f"/files/{id}")
        info = {"id": id, "name": name, "mimetype": mimetype, "url_private": url}
        self.files[id] = {**info, "channels": [channel], "content": content}
        return {**info, "size": len(content)}

    # What the app did

    def posts(self, thread_ts=None, channel=CHANNEL):
        """The app's messages in a thread, or at the channel's top level."""
        held = self.channels[channel]
        return [m for m in held if m.get("user") == BOT and m.get("thread_ts") == thread_ts]

    def texts(self, thread_ts=None, channel=CHANNEL):
        return [message["text"] for message in self.posts(thread_ts, channel)]

    def shared(self, thread_ts=None, channel=CHANNEL):
        """The name and content of each file that the app has shared in a thread."""
        here = (it for it in self.files.values() if it.get("channels") == [channel])
        return [(it["name"], it["content"]) for it in here if it.get("thread_ts", "") == thread_ts]

    def direct(self, user):
        """The id of the app's conversation with a user."""
        held = (id for id, members in self.members.items() if id[0] == "D" and members == [user])
        id = next(held, f"D{user}")
        self.members[id] = [user]
        self.channels.setdefault(id, [])
        return id

    def called(self, method):
        return [args for name, args in self.calls if name == method]

    # The Web API

    def _answer(self, request):
        method = request.path.removeprefix("/api/")
        is_json = request.headers.get("content-type", "").startswith("application/json")
        args = request.json() if is_json else dict(parse_qsl(request.body.decode()))
        if is_json and method.startswith(_READ_ONLY_FORMS):
            args = {}
        with self._lock:
            self.calls.append((method, args))
            planned = self._planned[method].popleft() if self._planned[method] else None

        def usual():
            if request.headers.get("authorization") != f"Bearer {self.token}":
                return refusal("invalid_auth")
            handler = getattr(self, "_api_" + method.replace(".", "_"), None)
            if handler is None:
                return refusal("unknown_method")
            if (needed := _SCOPES.get(method)) and needed not in self.scopes:
                return refusal("missing_scope", needed=needed)
            try:
                with self._lock:
                    body = {"ok": True, **(handler(args) or {})}
            except Refusal as refused:
                return refusal(str(refused))
            except KeyError:
                return refusal("invalid_arguments")
            return Reply(json=body, headers={"x-oauth-scopes": ",".join(self.scopes)})

        return planned(usual) if callable(planned) else planned or usual()

    def _api_auth_test(self, _):
        return {"team_id": self.team, "user_id": BOT, "bot_id": "BBOT"}

    def _api_users_info(self, args):
        if args["user"] not in self.users:
            raise Refusal("user_not_found")
        return {"user": {"id": args["user"], "team_id": self.team, **self.users[args["user"]]}}

    def _api_users_list(self, _):
        return {"members": [self._api_users_info({"user": id})["user"] for id in self.users]}

    def _api_usergroups_users_list(self, args):
        if args["usergroup"] not in self.groups:
            raise Refusal("no_such_subteam")
        return {"users": self.groups[args["usergroup"]]}

    def _api_conversations_open(self, args):
        if args["users"] not in self.users:
            raise Refusal("user_not_found")
        return {"channel": {"id": self.direct(args["users"])}}

    def _api_conversations_members(self, args):
        self._channel(args["channel"])
        members, start = [BOT, *self.members.get(args["channel"], [])], int(args.get("cursor", 0))
        end = start + min(int(args.get("limit", 100)), self.page_size)
        more = {"next_cursor": str(end) if end < len(members) else ""}
        return {"members": members[start:end], "response_metadata": more}

    def _api_conversations_info(self, args):
        self._channel(id := args["channel"])
        return {"channel": {"id": id, "is_ext_shared": id in self.shared_outside}}

    def _api_chat_postMessage(self, args):
        if args["channel"] in self.users:
            args = {**args, "channel": self.direct(args["channel"])}
        message = {"type": "message", "user": BOT, "bot_id": "BBOT", **_content(args)}
        message |= {name: args[name] for name in ("thread_ts", "metadata") if name in args}
        self._channel(args["channel"]).append({**message, "ts": (ts := self._ts())})
        return {"channel": args["channel"], "ts": ts, "message": message}

    def _api_chat_update(self, args):
        message = self._message(args["channel"], args["ts"])
        if _is_streaming(message):
            raise Refusal("streaming_state_conflict")
        message |= {"blocks": [], **_content(args)}
        message |= {name: args[name] for name in ("metadata",) if name in args}
        shown = {name: message[name] for name in ("user", "bot_id", "text", "blocks")}
        return {
            "channel": args["channel"],
            "ts": args["ts"],
            "text": shown["text"],
            "message": shown,
        }

    def _api_chat_startStream(self, args):
        if not self.is_agent:
            raise Refusal("not_authorized")
        for name in ("recipient_team_id", "recipient_user_id"):
            if not (args["channel"].startswith("D") or args.get(name)):
                raise Refusal(f"missing_{name}")
        message = {"type": "message", "user": BOT, "bot_id": "BBOT", "text": "", "ts": self._ts()}
        message |= {"thread_ts": args["thread_ts"], "streaming_state": "in_progress"}
        _stream_into(message, args)
        self._channel(args["channel"]).append(message)
        self.sessions[args["thread_ts"]] = "processing"
        return {"channel": args["channel"], "ts": message["ts"]}

    def _api_chat_appendStream(self, args):
        _stream_into(self._message(args["channel"], args["ts"]), args)

    def _api_chat_stopStream(self, args):
        _stream_into(message := self._message(args["channel"], args["ts"]), args)
        message["streaming_state"] = "completed"
        self.sessions[message["thread_ts"]] = args.get("session_status", "active")

    def _api_agents_sessions_setStatus(self, args):
        self._channel(args["channel_id"])
        if not self.is_agent:
            raise Refusal("not_authorized")
        if args["status"] not in ("active", "processing", "suspended", "closed"):
            raise Refusal("invalid_arguments")
        self.sessions[args["thread_ts"]] = args["status"]

    def _api_chat_delete(self, args):
        self._channel(args["channel"]).remove(self._message(args["channel"], args["ts"]))
        return {"channel": args["channel"], "ts": args["ts"]}

    def _api_chat_postEphemeral(self, args):
        self._channel(args["channel"])

    def _api_assistant_threads_setStatus(self, args):
        self._channel(args["channel_id"])

    def _api_reactions_add(self, args):
        reactions = self._message(args["channel"], args["timestamp"]).setdefault("reactions", [])
        if args["name"] in reactions:
            raise Refusal("already_reacted")
        reactions.append(args["name"])

    def _api_conversations_replies(self, args):
        held = self._channel(args["channel"])
        thread = [m for m in held if args["ts"] in (m["ts"], m.get("thread_ts"))]
        if not thread:
            raise Refusal("thread_not_found")
        page = self._page(thread, args)
        if args.get("cursor"):  # As in Slack, each page starts with the thread's first message.
            page["messages"][:0] = self._page(thread[:1], {**args, "cursor": 0})["messages"]
        return page

    def _api_conversations_history(self, args):
        held = self._channel(args["channel"])
        oldest, latest = float(args.get("oldest", 0)), float(args.get("latest", "inf"))
        ends = (oldest, latest) if args.get("inclusive") in ("true", "1") else ()
        posts = (m for m in reversed(held) if "thread_ts" not in m)
        posts = [m for m in posts if oldest < float(m["ts"]) < latest or float(m["ts"]) in ends]
        replies = Counter(m.get("thread_ts") for m in held)
        counted = ({**m, "reply_count": n} if (n := replies[m["ts"]]) else m for m in posts)
        return self._page(list(counted), args)

    def _api_files_info(self, args):
        if args["file"] not in self.files:
            raise Refusal("file_not_found")
        return {"file": {k: v for k, v in self.files[args["file"]].items() if k != "content"}}

    def _api_files_getUploadURLExternal(self, args):
        id = f"F{next(self._serial)}"
        self.files[id] = {"id": id, "name": args["filename"], "size": int(args["length"])}
        return {"file_id": id, "upload_url": self.web.url(f"/files/{id}")}

    def _api_files_completeUploadExternal(self, args):
        files = json.loads(args["files"])
        for each in files:
            file = self.files[each["id"]]
            if "channels" in file:  # Slack completes an upload only once.
                raise Refusal("file_not_found")
            if len(file["content"]) != file["size"]:
                raise Refusal("file_upload_size_mismatch")
            file |= {"channels": [args.get("channel_id")], "thread_ts": args.get("thread_ts")}
        return {"files": files}

    def _file(self, request):
        file = self.files[request.path.removeprefix("/files/")]
        if request.method == "POST":
            file["content"] = request.body
            return Reply(body="OK")
        if request.headers.get("authorization") != f"Bearer {self.token}":
            return Reply(302, headers={"location": "/signin"})
        return Reply(body=file["content"])

    def _page(self, messages, args):
        start = int(args.get("cursor", 0))
        end = start + min(int(args.get("limit", 100)), self.page_size)
        hidden = () if args.get("include_all_metadata") in ("true", "1") else ("metadata",)
        return {
            "messages": [{k: m[k] for k in m if k not in hidden} for m in messages[start:end]],
            "response_metadata": {"next_cursor": str(end) if end < len(messages) else ""},
        }

    def _channel(self, channel):
        if channel not in self.channels:
            raise Refusal("channel_not_found")
        return self.channels[channel]

    def _message(self, channel, ts):
        found = [message for message in self._channel(channel) if message["ts"] == ts]
        if not found:
            raise Refusal("message_not_found")
        return found[0]

    def _ts(self):
        return f"{int(self.now())}.{next(self._serial):06d}"


def buttons(message):
    """A message's buttons, by label."""
    rows = (block for block in message.get("blocks", []) if block["type"] == "actions")
    return {button["text"]["text"]: button for row in rows for button in row["elements"]}


def _is_streaming(message):
    return message.get("streaming_state") == "in_progress"


def _stream_into(message, args):
    if not _is_streaming(message):
        raise Refusal("message_not_in_streaming_state")
    if "markdown_text" in args and "chunks" in args:
        raise Refusal("cannot_provide_both_markdown_text_and_chunks")
    chunks = args.get("chunks", [])
    texts = [chunk["text"] for chunk in chunks if chunk["type"] == "markdown_text"]
    text = message["text"] + args.get("markdown_text", "".join(texts))
    if len(text) > 12_000:
        raise Refusal("msg_too_long")
    message["text"] = text
    for task in (chunk for chunk in chunks if chunk["type"] == "task_update"):
        message.setdefault("tasks", {})[task["id"]] = task


def _content(args):
    if "markdown_text" in args:
        if "text" in args or "blocks" in args:
            raise Refusal("markdown_text_conflict")
        if len(args["markdown_text"]) > 12_000:
            raise Refusal("msg_too_long")
    text, blocks = args.get("markdown_text") or args.get("text", ""), args.get("blocks", [])
    if not (text.strip() or blocks):
        raise Refusal("no_text")
    sections = (block["text"]["text"] for block in blocks if block["type"] == "section")
    if len(blocks) > 50 or any(not 0 < len(section) <= 3_000 for section in sections):
        raise Refusal("invalid_blocks")
    for plan in (block for block in blocks if block["type"] == "plan"):
        known = ("pending", "in_progress", "complete", "error")
        ids = {task["task_id"] for task in plan["tasks"] if task["status"] in known}
        if len(ids) < len(plan["tasks"]):
            raise Refusal("invalid_blocks")
    return {"text": text[:40_000], **({"blocks": blocks} if blocks else {})}
