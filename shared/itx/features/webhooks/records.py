"""A webhook as it is given and as it is stored."""

from collections.abc import Iterator
from typing import Annotated, Final, Literal

from pydantic import Field, PositiveInt

from itx.agents.claims import Claim
from itx.platform.ids import NAME
from itx.platform.records import Record
from itx.platform.settings import Settings
from itx.platform.store import Store
from itx.platform.table import Key
from itx.triggers.records import Destination
from itx.triggers.trigger import Trigger

KIND: Final = "webhook"
"""The kind of the actor of a webhook's runs."""

Scheme = Literal["github", "standard", "stripe", "linear", "sentry", "pagerduty", "bearer", "hmac"]
HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,100}$")]

_OF_BEARER = ("header", "id_header", "event_header")
SCHEME_FIELDS: dict[Scheme, tuple[str, ...]] = {
    "bearer": _OF_BEARER,
    "hmac": (*_OF_BEARER, "encoding", "algorithm", "timestamp_header", "signed"),
}
"""The fields that only some schemes take. `hmac` takes them all."""

REPEAT_SECONDS = 30 * 24 * 3600
"""For how long a delivery is remembered, so that its repeats are dropped."""


class WebhookLimits(Settings):
    max_webhooks: PositiveInt = 1_000
    max_webhook_streams: PositiveInt = 50_000


class WebhookSpec(Destination):
    name: str = Field(pattern=NAME.pattern)
    verify: Scheme = Field(description="The sender, or how it proves its deliveries.")
    header: HeaderName | None = Field(
        None, description="The header with the `hmac`, or with a token that is not `Authorization`."
    )
    encoding: Literal["hex", "base64"] | None = Field(
        None, description="How the `hmac` is written. `hex` by default."
    )
    algorithm: Literal["sha1", "sha256", "sha512"] | None = Field(
        None, description="The hash of the `hmac`. `sha256` by default."
    )
    signed: str | None = Field(
        None,
        max_length=200,
        description="What the `hmac` covers, as in `{timestamp}.{body}`. `{body}` by default.",
    )
    timestamp_header: HeaderName | None = Field(
        None, description="The header with the `{timestamp}`, which must be within five minutes."
    )
    id_header: HeaderName | None = Field(
        None, description="For `hmac` and `bearer`: the header that is the same in a repeat."
    )
    event_header: HeaderName | None = Field(
        None, description="For `hmac` and `bearer`: the header that names the event."
    )
    secret_name: str | None = Field(
        None, max_length=128, description="The project's secret whose value signs deliveries."
    )
    agent: str | None = Field(None, description="Deliver to this agent, or run `code` in it.")
    code: str | None = Field(None, description="A script, which gets the delivery as `vars`.")
    message: str | None = Field(
        None, max_length=50_000, description="Instructions that are put before the payload."
    )
    stream: str | None = Field(
        None, max_length=200, description="Append to this stream of the project's, or under it."
    )
    stream_key: str | None = Field(
        None,
        max_length=200,
        pattern=r"^[^.\s]+(\.[^.\s]+)*$",
        description="The payload's field, such as `data.id`, that names a stream under `stream`.",
    )
    events: list[Annotated[str, Field(pattern=r"^[^\s*]{1,200}$")]] | None = Field(
        None,
        min_length=1,
        max_length=100,
        description="Take only these. `issues` includes `issues.opened`.",
    )
    deduplicate_by: Literal["id", "body"] = Field(
        "id", description="`body` also drops a delivery that is replayed under another id."
    )
    managed: bool = Field(False, description="It came from `itx apply`.")

    def takes(self, event: str | None) -> bool:
        return self.events is None or any(f"{event}.".startswith(f"{e}.") for e in self.events)


class Webhook(Record):
    spec: WebhookSpec
    sealed_secret: str | None
    """None if the spec names one of the project's secrets."""
    incarnation: str = ""
    """It keeps a webhook from showing the deliveries of a deleted one of the same name."""


def webhooks_partition(project: str) -> str:
    return f"webhooks#{project}"


def webhook_key(project: str, name: str) -> Key:
    return Key(webhooks_partition(project), name)


def webhook_claims(store: Store, project: str) -> Iterator[Claim]:
    """Only operators set webhooks up, so each counts, whether or not it was applied."""
    for stored in store.query(webhooks_partition(project), Webhook):
        yield Claim(f"the webhook {stored.value.spec.name}", stored.value.spec.agent)


def webhook_agents(store: Store, project: str) -> Iterator[str | None]:
    """The agent that each webhook names, or in which its scripts keep their state."""
    for stored in store.query(webhooks_partition(project), Webhook):
        spec = stored.value.spec
        yield Trigger(project, KIND, spec.name, spec, "", "", spec.agent).script_agent


def secret_label(name: str) -> str:
    return f"the secret of the webhook {name}"
