"""The `apis` section of a set-up."""

from collections.abc import Iterator
from typing import Self

from pydantic import Field, model_validator

from itx.access.placeholders import secret_keys
from itx.api.definitions import ApiAccess, Define, OpenApi
from itx.apply.documents import Place
from itx.apply.kinds import CAPABILITY
from itx.apply.sections import Section, SetupEntry
from itx.features.openapi.document import digest_of
from itx.features.openapi.files import read_file
from itx.platform.jsontext import Json


class ApiEntry(ApiAccess):
    name: str
    document: dict[str, Json] | None = None
    instructions: str = Field("", description="How to use it. Goes into every prompt.")
    private: bool = Field(False, description="Only for agents whose presets name it.")

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.url is None) == (self.document is None):
            raise ValueError("Give either url or documentFile")
        return self

    def definition(self) -> Define:
        api = OpenApi(
            **{name: getattr(self, name) for name in ApiAccess.model_fields},
            document=self.document,
            digest=digest_of(self.document) if self.document else None,
        )
        return Define(
            name=self.name, instructions=self.instructions, openapi=api, private=self.private
        )


def _secrets(entry: SetupEntry) -> Iterator[tuple[str, Place]]:
    api = OpenApi.model_validate(entry.fields["openapi"])
    for name, text in api.headers.items():
        for key in secret_keys(text):
            yield key, entry.node.at("headers", name).place
    for key in [api.auth] if isinstance(api.auth, str) else api.auth.values():
        yield key, entry.node.at("auth").place


SECTION = Section(
    "apis",
    "OpenAPI documents. Scripts call their operations as ctx.NAME.",
    CAPABILITY,
    ApiEntry,
    to_api=ApiEntry.definition,
    secrets=_secrets,
    read_document=read_file,
)
