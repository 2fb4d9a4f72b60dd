"""What the calls of `ctx.files` take."""

from typing import ClassVar

from pydantic import Field, NonNegativeInt, PositiveInt

from itx.contexts.arguments import Arguments
from itx.models.model import MAX_IMAGES
from itx.parsers.tasks import TableOptions
from itx.platform.records import Record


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


class Pages(Arguments):
    synonyms: ClassVar = {"firstPage": "page", "limit": "count"}
    page: PositiveInt = Field(1, description="The first to show, from 1.")
    count: int = Field(5, ge=1, le=MAX_IMAGES)


class Viewed(Record):
    path: str
    pages: int
    shown: list[int]
