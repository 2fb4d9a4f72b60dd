"""The `aws` section of a set-up."""

from collections.abc import Iterable, Iterator

from itx.apply.documents import Problem
from itx.apply.kinds import PRESET, Kind, Stage
from itx.apply.sections import HeldCalls, Section, SetupEntry
from itx.client.json_client import JsonClient
from itx.features.aws.procedures import AwsRole
from itx.platform.jsontext import Json


class _Aws(Kind):
    def _list(self, client: JsonClient) -> Iterable[Json]:
        role = client.call("aws.get")
        return [role] if role["roleArn"] else []


def _missing_grants(entries: Iterable[SetupEntry]) -> Iterator[Problem]:
    for preset in (each for each in entries if each.kind is PRESET):
        granted = {*preset.fields.get("grants", {}).get("capabilities", [])}
        if "aws" in preset.fields.get("capabilities", []) and not {"aws", "*"} & granted:
            advice = "An agent has ctx.aws only with `grants: {capabilities: [aws]}` as well."
            yield preset.problem(advice, "capabilities")


_ROLE = _Aws("AWS role", "aws", AwsRole, None, Stage.ACCESS)
SECTION = Section("aws", "The role that ctx.aws assumes.", _ROLE, AwsRole, warnings=_missing_grants)
HELD_CALLS = HeldCalls(
    "aws", "changing anything in AWS, or reading a secret there", by_default=True, needs_grant=True
)
