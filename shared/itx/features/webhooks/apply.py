"""The `webhooks` section of a set-up."""

from pydantic import Field

from itx.apply.kinds import Stage
from itx.apply.sections import Section
from itx.apply.signed import SignedKind, signing_secret
from itx.features.webhooks.records import WebhookSpec


class WebhookEntry(WebhookSpec):
    secret_name: str = Field(
        max_length=128, description="The project's secret whose value signs deliveries."
    )


SECTION = Section(
    "webhooks",
    "Where signed deliveries go.",
    SignedKind("webhook", "webhooks", WebhookSpec, "name", Stage.TRIGGERS, "webhook"),
    WebhookEntry,
    secrets=signing_secret,
)
