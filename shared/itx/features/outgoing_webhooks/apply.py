"""The `outgoingWebhooks` section of a set-up."""

from pydantic import Field

from itx.apply.kinds import Stage
from itx.apply.sections import Section
from itx.apply.signed import SignedKind, signing_secret
from itx.features.outgoing_webhooks.records import OutgoingWebhookSpec


class OutgoingWebhookEntry(OutgoingWebhookSpec):
    secret_name: str = Field(
        max_length=128, description="The project's secret whose value signs deliveries."
    )


SECTION = Section(
    "outgoingWebhooks",
    "Where answers, approvals and failures are sent.",
    SignedKind(
        "outgoing webhook",
        "outgoingWebhooks",
        OutgoingWebhookSpec,
        "name",
        Stage.ACCESS,
        "outgoingWebhook",
    ),
    OutgoingWebhookEntry,
    secrets=signing_secret,
)
