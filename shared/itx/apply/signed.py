"""Things whose `secretName` is the secret that signs their deliveries."""

from collections.abc import Iterator

from itx.apply.documents import Place
from itx.apply.kinds import Fields, Kind
from itx.apply.sections import SetupEntry


class SignedKind(Kind):
    def to_check(self, fields: Fields, secrets: set[str]) -> Fields:
        checked = super().to_check(fields, secrets)
        if checked["secretName"] not in secrets:
            del checked["secretName"]  # A missing secret is reported separately.
        return checked


def signing_secret(entry: SetupEntry) -> Iterator[tuple[str, Place]]:
    yield entry.fields["secretName"], entry.node.at("secretName").place
