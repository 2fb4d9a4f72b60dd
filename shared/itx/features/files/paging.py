"""The part of a table or a text that a script asked for: all of that part, or an error."""

from itx.features.files.arguments import TableQuery, TextQuery
from itx.parsers.parsers import Table
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json, dump_json
from itx.platform.settings import Limits, readable_size
from itx.platform.spelling import suggestion

_LOW_SURROGATES = range(0xDC, 0xE0)


def page_of_table(path: str, table: Table, query: TableQuery, limits: Limits) -> dict[str, Json]:
    outline = table.outline
    columns = list(dict.fromkeys(query.columns or outline.columns))
    if unknown := set(columns) - set(outline.columns):
        name = min(unknown)
        raise ItxError(
            "BAD_REQUEST",
            f"{path} has no column {name!r}.{suggestion(name, outline.columns)} Its columns are "
            f"{dump_json(outline.columns)[:2_000]}.",
        )
    start, stop = _range(query, outline.total)
    size = table.size_of(columns, start, stop)
    _check(f"rows of {path}", stop - start, outline.total, size, limits, ", or name { columns }")
    about = outline.model_dump(
        mode="json", exclude={"sheet", "sheets"} if not outline.sheets else None
    )
    # The rows come last, so that a result which is cut short for a model keeps the rest.
    return {**about, "columns": columns, "rows": table.rows(columns, start, stop)}


def page_of_text(path: str, utf_16: bytes, query: TextQuery, limits: Limits) -> str:
    """Offsets count UTF-16 units, as in JavaScript. A surrogate pair is never split."""

    def whole(at: int) -> int:
        is_inside = 2 * at < len(utf_16) and utf_16[2 * at] in _LOW_SURROGATES
        return 2 * (at + is_inside)

    total = len(utf_16) // 2
    start, stop = _range(query, total)
    text = utf_16[whole(start) : whole(stop)].decode("utf-16-be")
    _check(f"characters of {path}", stop - start, total, len(dump_json(text).encode()), limits)
    return text


def _range(query: TableQuery | TextQuery, total: int) -> tuple[int, int]:
    start = min(query.offset, total)
    return start, total if query.limit is None else min(start + query.limit, total)


def _check(what: str, count: int, total: int, size: int, limits: Limits, also: str = "") -> None:
    most = limits.max_value_bytes
    if size > most:
        fitting = max(count * most // size * 3 // 4, 1)
        raise ItxError(
            "TOO_LARGE",
            f"{count:,} {what} are over the limit of {readable_size(most)} for one result "
            f"({limits.variable('max_value_bytes')}). There are {total:,} in all. Read them in "
            f"pages, as in {{ offset: 0, limit: {fitting} }}{also}.",
            {"limit": most, "total": total},
        )
