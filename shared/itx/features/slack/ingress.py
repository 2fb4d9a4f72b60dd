"""`/slack/events` and `/slack/interactivity`: verify, store, wake, acknowledge.

Slack waits three seconds, a cold start included, so nothing here calls Slack or imports its SDK.
"""

import hmac
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING
from urllib.parse import parse_qs

from itx.agents.channel_access import Openness
from itx.features.slack.admission import Admission, pass_on_press
from itx.features.slack.codes import is_about_a_link, pass_on_answer
from itx.features.slack.events import Delivery, is_in_public_channel, received_in, shared_channel_in
from itx.features.slack.sharing import note_openness, note_shared
from itx.features.slack.workspaces import Workspace, Workspaces
from itx.platform.backend import Backend
from itx.platform.decoding import decode
from itx.platform.errors import ItxError
from itx.platform.gateway import Request, Response
from itx.platform.jsontext import Json, parse_json
from itx.streams.streams import Streams

if TYPE_CHECKING:
    from itx.approvals.approvals import Approvals

PATHS = ("/slack/events", "/slack/interactivity")


_SIGNATURE_SECONDS = 300


@dataclass(frozen=True)
class Ingress:
    backend: Backend
    streams: Streams
    workspaces: Workspaces
    approvals: Callable[[], "Approvals"]
    """Only a press on an approval needs them, so no message waits for their import."""

    def answer(self, request: Request) -> Response:
        """Whatever is validly signed gets 200, because Slack disables an app that keeps failing."""
        _check_fresh(request, self.backend.clock.now())
        body = self._parsed(request.body)
        delivery = Delivery.model_validate(body)
        senders = self.workspaces.possible_senders(delivery.home_team)
        workspace = next((w for w in senders if _is_signed_with(request, w.signing_secret)), None)
        if workspace is None:
            raise ItxError(
                "UNAUTHORIZED",
                "The signature fits no connected workspace. Check ITX_SLACK_SIGNING_SECRET.",
            )
        if delivery.type == "url_verification":
            return Response.json({"challenge": delivery.challenge})
        self.accept(workspace, body)
        return Response()

    def accept(self, workspace: Workspace, body: Json) -> None:
        """Store a delivery that is known to come from the workspace, if there is a use for it."""
        store, clock = self.backend.store, self.backend.clock
        if channel := shared_channel_in(body):
            note_shared(store, workspace.project, channel, clock.now())
        received, is_public = received_in(body), is_in_public_channel(body)
        if received and received.message and is_public is not None:
            seen = Openness(is_open=is_public, since=float(received.message.ts))
            note_openness(store, workspace.project, received.channel, seen)
        if received and received.press and received.press.is_for_approval:
            pass_on_press(self.approvals(), workspace.project, received)
        elif received and is_about_a_link(received):
            pass_on_answer(self.backend, workspace.project, received)
        elif received:
            Admission(self.streams, store, clock, workspace).admit(received)

    def _parsed(self, body: bytes) -> Json:
        """An event is JSON, and an interaction is a form with JSON in its field `payload`."""
        depth = self.backend.limits.max_json_depth
        try:
            text = decode(body)
            if text.lstrip().startswith("{"):
                return parse_json(text, depth)
            form = parse_qs(text, max_num_fields=100)
            return parse_json(form["payload"][0], depth)
        except (ItxError, KeyError, ValueError):
            return None


def _check_fresh(request: Request, now: float) -> None:
    stamp = request.headers.get("x-slack-request-timestamp", "")
    if not re.fullmatch(r"[0-9]{1,12}", stamp) or "x-slack-signature" not in request.headers:
        raise ItxError("UNAUTHORIZED", "The request is not signed by Slack.")
    if abs(now - int(stamp)) > _SIGNATURE_SECONDS:
        raise ItxError(
            "UNAUTHORIZED", "The request was signed over five minutes from this server's time."
        )


def _is_signed_with(request: Request, secret: str) -> bool:
    """slack-sdk can check a signature too, but importing it would slow a cold start."""
    signed = f"v0:{request.headers['x-slack-request-timestamp']}:".encode() + request.body
    expected = "v0=" + hmac.digest(secret.encode(), signed, "sha256").hex()
    given = request.headers["x-slack-signature"].encode(errors="replace")
    return bool(secret) and hmac.compare_digest(expected.encode(), given)
