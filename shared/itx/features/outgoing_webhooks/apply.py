"""The `outgoingWebhooks` section of a set-up."""

from collections.abc import Iterator

from pydantic import Field

from itx.apply.documents import Place
from itx.apply.kinds import Fields, Kind, Stage
from itx.apply.sections import Section, SetupEntry
from itx.features.outgoing_webhooks.records import OutgoingWebhookSpec


class OutgoingWebhookEntry(OutgoingWebhookSpec):
    secret_name: str = Field(
        max_length=128, description="The project's secret whose value signs deliveries."
    )


class _OutgoingWebhooks(Kind):
    def to_check(self, fields: Fields, secrets: set[str]) -> Fields:
        checked = super().to_check(fields, secrets)
        if checked["secretName"] not in secrets:
            del checked["secretName"]  # A missing secret is reported separately.
        return checked


def _signing_secret(entry: SetupEntry) -> Iterator[tuple[str, Place]]:
    yield entry.fields["secretName"], entry.node.at("secretName").place


SECTION = Section(
    "outgoingWebhooks",
    "Where answers, approvals and failures are sent.",
    _OutgoingWebhooks(
        "outgoing webhook",
        "outgoingWebhooks",
        OutgoingWebhookSpec,
        "name",
        Stage.ACCESS,
        "outgoingWebhook",
    ),
    OutgoingWebhookEntry,
    secrets=_signing_secret,
)
