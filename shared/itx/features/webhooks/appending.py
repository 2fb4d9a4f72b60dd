"""Appending a delivery to the stream that a key in its payload chooses."""

import re
from dataclasses import dataclass

from itx.api.streams import clean_path, is_reserved
from itx.features.webhooks.appended import Appended, appended_row
from itx.features.webhooks.records import Webhook, WebhookLimits, WebhookSpec, webhooks_partition
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json, dump_json
from itx.platform.quota import Quota
from itx.platform.store import Store
from itx.platform.table import Put
from itx.platform.taint import Taint
from itx.streams.events import Draft
from itx.streams.heads import StreamId
from itx.streams.room import admit_event
from itx.streams.streams import Streams

_UNSAFE = re.compile(r"[^A-Za-z0-9_.:@+=-]|^\.")
_UNTYPED = "delivery"
_MAX_TYPE_CHARS = 200


def check_stream(spec: WebhookSpec) -> None:
    if spec.stream is None:
        if spec.stream_key is not None:
            raise ItxError("BAD_REQUEST", "streamKey needs stream, such as /payments.")
    elif spec.agent or spec.code or spec.message or spec.needs_agent:
        raise ItxError(
            "BAD_REQUEST",
            "With a stream, leave out agent, code, message, preset and channel.",
        )
    elif is_reserved(clean_path(spec.stream)):
        raise ItxError(
            "BAD_REQUEST", f"{spec.stream} is itx's own. Choose a plain path, such as /payments."
        )


def path_for(spec: WebhookSpec, payload: Json) -> str:
    prefix = clean_path(spec.stream or "")
    if spec.stream_key is None:
        return prefix
    key = payload
    for name in spec.stream_key.split("."):
        fields = {str(n): it for n, it in enumerate(key)} if isinstance(key, list) else key
        key = fields.get(name) if isinstance(fields, dict) else None
    if type(key) not in (str, int) or key == "":
        raise ItxError(
            "BAD_REQUEST",
            f"The payload has no text or whole number at {spec.stream_key}, by which this webhook "
            "chooses a stream. Nothing was stored.",
        )
    return clean_path(f"{prefix}/{_escaped(str(key))}")


def is_fed_by_webhook(store: Store, project: str, path: str) -> bool:
    """Whether a delivery could be appended to the project's stream of this path."""
    specs = (each.value.spec for each in store.query(webhooks_partition(project), Webhook))
    return any(
        clean_path(spec.stream) == (path.rpartition("/")[0] if spec.stream_key else path)
        for spec in specs
        if spec.stream
    )


def _escaped(text: str) -> str:
    """One segment of a path. The escape character is escaped too, so no two keys share one."""
    return _UNSAFE.sub(
        lambda found: "".join(f"~{byte:02X}" for byte in found[0].encode(errors="surrogatepass")),
        text,
    )


@dataclass(frozen=True)
class DeliveryStreams:
    streams: Streams
    limits: WebhookLimits

    def append(
        self,
        project: str,
        spec: WebhookSpec,
        event: str | None,
        payload: Json,
        identity: str,
        taint: Taint,
        receipt: Put,
    ) -> None:
        """Append once for each identity. The receipt knows a repeat after the event is deleted."""
        backend, stream = self.streams.backend, StreamId(project, path_for(spec, payload))
        backend.limits.check_size("The payload", dump_json(payload), "max_message_bytes")
        if spec.stream_key and self.streams.head(stream) is None:
            prefix = stream.path.rpartition("/")[0] + "/"
            Quota(backend, stream.head_key.partition, prefix).admit_row(
                f"The prefix {prefix}",
                "streams",
                "max_webhook_streams",
                "An operator can raise the limit, or give the webhook another prefix.",
                self.limits,
            )
        key = f"webhook:{identity}"
        admit_event(self.streams, stream, key)
        # Each of the system's own types has a slash, so an escaped one is never among them.
        type = _escaped(event or _UNTYPED)[:_MAX_TYPE_CHARS]
        appended = Appended(path=stream.path, key=key, is_keyed=spec.stream_key is not None)
        listed = appended_row(project, appended, backend.clock.now())
        self.streams.append(stream, [Draft(type, payload, key, taint)], [receipt, listed])
