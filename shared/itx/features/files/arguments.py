"""What the calls of `ctx.files` take."""

from typing import ClassVar

from pydantic import Field, NonNegativeInt

from itx.contexts.arguments import Arguments
from itx.parsers.tasks import TableOptions


class TableQuery(Arguments, TableOptions):
    shorthand = "sheet"
    synonyms: ClassVar = {"sheetName": "sheet", "separator": "delimiter"}
    columns: list[str] | None = Field(None, min_length=1, description="Only these.")
    offset: NonNegativeInt = 0
    limit: NonNegativeInt | None = None

    @property
    def options(self) -> TableOptions:
        """The fields that decide how the file is read, which all its pages share."""
        return TableOptions(**{name: getattr(self, name) for name in TableOptions.model_fields})


class TextQuery(Arguments):
    shorthand = "encoding"
    encoding: str | None = None
    offset: NonNegativeInt = Field(0, description="In characters, as a string's length counts.")
    limit: NonNegativeInt | None = None
