"""The fields that a chart names. Vega-Lite draws empty axes for one that its data lacks."""

import re
from collections.abc import Iterator

from itx.platform.errors import ItxError
from itx.platform.jsontext import Json, dump_json
from itx.platform.spelling import suggestion

_PATH_MARK = re.compile(r"""[.\[\]'"]""")
_FIRST_STEP = re.compile(r"""(?:\\.|[^.\[\\])*""")
_ESCAPED = re.compile(r"\\(.)")


def check_fields(spec: Json, columns: set[str] | None = None) -> None:
    """`columns` are those of the view around this one, if they are known."""
    if isinstance(spec, list):
        for view in spec:
            check_fields(view, columns)
    if not isinstance(spec, dict):
        return
    if "data" in spec:
        columns = _columns_of(spec["data"])
    if spec.get("transform"):
        columns = None
    if columns:
        for field in _fields(spec.get("encoding")):
            _check(field, columns)
    for key in ("layer", "concat", "hconcat", "vconcat", "spec"):
        check_fields(spec.get(key), columns)


def _columns_of(data: Json) -> set[str] | None:
    rows = data.get("values") if isinstance(data, dict) else None
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        return None
    return set().union(*rows)


def _fields(encoding: Json) -> Iterator[str]:
    for name, channel in encoding.items() if isinstance(encoding, dict) else ():
        # A picture has no tooltips, and a count reads no field.
        is_read = isinstance(channel, dict) and channel.get("aggregate") != "count"
        if is_read and name != "tooltip" and isinstance(channel.get("field"), str):
            yield channel["field"]


def _check(field: str, columns: set[str]) -> None:
    step = _FIRST_STEP.match(field)
    if not step or not step[0] or _ESCAPED.sub(r"\1", step[0]) in columns:
        return
    if field in columns:
        escaped = dump_json(_PATH_MARK.sub(r"\\\g<0>", field))
        problem = f"Vega-Lite takes the field {field!r} for a path. Write it as {escaped}."
    else:
        problem = f"The chart's data has no field {field!r}.{suggestion(field, sorted(columns))}"
    raise ItxError("BAD_REQUEST", problem)
