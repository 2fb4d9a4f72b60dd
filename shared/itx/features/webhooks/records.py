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

KIND: Final = "webhook"
"""The kind of the actor of a webhook's runs."""

Scheme = Literal["github", "standard"]


class WebhookLimits(Settings):
    max_webhooks: PositiveInt = 1_000
    max_webhook_streams: PositiveInt = 50_000


class WebhookSpec(Destination):
    name: str = Field(pattern=NAME.pattern)
    verify: Scheme = Field(description="How deliveries are signed: GitHub or Standard Webhooks.")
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


def webhooks_partition(project: str) -> str:
    return f"webhooks#{project}"


def webhook_key(project: str, name: str) -> Key:
    return Key(webhooks_partition(project), name)


def webhook_claims(store: Store, project: str) -> Iterator[Claim]:
    """Only operators set webhooks up, so each counts, whether or not it was applied."""
    for stored in store.query(webhooks_partition(project), Webhook):
        yield Claim(f"the webhook {stored.value.spec.name}", stored.value.spec.agent)


def secret_label(name: str) -> str:
    return f"the secret of the webhook {name}"
