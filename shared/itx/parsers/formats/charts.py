"""Vega-Lite to PNG. Nothing is loaded from a URL or a file, since egress would not see it."""

import re

import vl_convert

from itx.parsers.formats.chart_fields import check_fields
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json

# vl-convert carries this font itself, and Lambda has none.
_FONT = "Liberation Sans"
_FONT_LIST = re.compile(r'<text [^>]*?font-family="[^"]*')
_INLINE_DATA = ("values", "datasets")
_SIZE = re.compile(r'<svg[^>]*? width="([\d.e+]+)" height="([\d.e+]+)"')
_SCALE = 2
_MAX_SIDE = 5_000
_NO_URLS = (
    "A chart cannot load a url or an image. Give its data inline: { data: { values: rows } }."
)


def chart_png(spec: dict[str, Json]) -> bytes:
    if _names_a_url(spec):
        raise ItxError("BAD_REQUEST", _NO_URLS)
    check_fields(spec)
    try:
        svg = vl_convert.vegalite_to_svg(spec, config={"font": _FONT}, allowed_base_urls=[])
    except ValueError as error:
        why = " ".join(re.split(r"\n\s+at ", str(error))[0].split())[:500]
        raise ItxError("BAD_REQUEST", f"This is not a valid Vega-Lite chart. {why}") from None
    # The rasteriser would load an image's address itself, however the chart came by it.
    if "<image" in svg:
        raise ItxError("BAD_REQUEST", _NO_URLS)
    width, height = map(float, size.groups()) if (size := _SIZE.match(svg)) else (0, 0)
    if max(width, height) > _MAX_SIDE:
        raise ItxError(
            "TOO_LARGE",
            f"The chart would be {width:,.0f} by {height:,.0f} points, over the limit of "
            f"{_MAX_SIDE:,} a side. Give it a width and a height, or fewer categories.",
        )
    # Text in a font that is not installed would be left out.
    svg = _FONT_LIST.sub(rf"\g<0>, {_FONT}", svg)
    return vl_convert.svg_to_png(svg, scale=_SCALE)


def _names_a_url(value: Json) -> bool:
    if isinstance(value, dict):
        inner = (each for key, each in value.items() if key not in _INLINE_DATA)
        return "url" in value or any(map(_names_a_url, inner))
    return isinstance(value, list) and any(map(_names_a_url, value))
