import random

import pytest
from PIL import Image

from itx import ItxError
from tests.support.sample_files import CHART, image, opened, pdf


def test_a_photo_is_turned_upright_and_scaled_and_loses_its_metadata(parsers):
    photo, exif = Image.new("RGB", (400, 200), "white"), Image.Exif()
    photo.paste("red", (0, 0, 200, 200))
    exif[0x0112] = 6
    (picture,), pages = parsers.pictures("a.jpg", image(photo, "JPEG", exif=exif), max_side=100)
    assert (*picture[:3], pages) == ("image/jpeg", 50, 100, 1)
    shown = opened(picture.data)
    assert shown.getpixel((25, 10))[1] < 50 < shown.getpixel((25, 90))[1]
    assert not shown.getexif()


def test_what_is_transparent_becomes_white(parsers):
    (picture,), _ = parsers.pictures("a.png", image(Image.new("RGBA", (9, 9)), "PNG"))
    assert picture.media_type == "image/png"
    assert opened(picture.data).getpixel((0, 0)) == (255, 255, 255)


def test_an_image_shrinks_until_it_fits(parsers):
    noise = Image.frombytes("RGB", (300, 300), random.Random(1).randbytes(270_000))
    (picture,), _ = parsers.pictures("a.png", image(noise, "PNG"), max_bytes=20_000)
    assert len(picture.data) <= 20_000 and opened(picture.data).width == picture.width < 300


def test_some_pages_of_a_pdf_are_drawn(parsers):
    data = pdf("One", "Two", "", "Four")
    pictures, pages = parsers.pictures("a.pdf", data, first_page=2, max_pages=2, max_side=200)
    assert (pages, [each[1:3] for each in pictures]) == (4, [(200, 100)] * 2)
    assert all(opened(each.data).convert("L").getextrema()[0] < 100 for each in pictures)
    with pytest.raises(ItxError, match="only 4 page"):
        parsers.pictures("a.pdf", data, first_page=5)


@pytest.mark.parametrize("font", [{}, {"font": "No Such Font"}])
def test_a_chart_draws_its_text_whatever_fonts_are_installed(parsers, font):
    words = {"data": {"values": [{"url": "Müller"}]}, "mark": {"type": "text", **font}}
    drawn = parsers.chart("a.png", words | {"encoding": {"text": {"field": "url"}}})
    assert opened(drawn).convert("L").getextrema()[0] < 100


def test_a_chart_loads_nothing(parsers, web):
    address = web.url("/a")
    for spec in (
        CHART | {"data": {"url": address}},
        CHART | {"mark": "image", "encoding": {"url": {"value": address}}},
    ):
        with pytest.raises(ItxError, match="cannot load a url"):
            parsers.chart("a.png", spec)
    assert web.requests == []


@pytest.mark.parametrize(
    ("change", "words"),
    [({"mark": "nonsense"}, "not a valid"), ({"width": 10**5}, "over the limit")],
)
def test_a_wrong_chart_says_why(parsers, change, words):
    with pytest.raises(ItxError, match=words):
        parsers.chart("a.png", CHART | change)


BAR = (76, 120, 168)


def bars(field, **more):
    rows = [{"Amount": 1, "Price [EUR]": 2, "Qty.": 3, "cost": {"net": 4}}]
    view = {"mark": "bar", "encoding": {"y": {"field": field, "type": "quantitative"}}}
    return {"data": {"values": rows}, "layer": [view], **more}


@pytest.mark.parametrize(
    ("field", "words"),
    [
        ("Amont", "no field 'Amont'. Did you mean"),
        ("Qty.", r'Write it as "Qty\\."'),
        ("Price [EUR]", r'Write it as "Price \\[EUR\\]"'),
    ],
)
def test_a_field_that_would_leave_a_chart_empty_is_named(parsers, field, words):
    with pytest.raises(ItxError) as caught:
        parsers.chart("a.png", bars(field))
    assert words in caught.value.message


def test_an_escaped_a_nested_and_a_calculated_field_are_drawn(parsers):
    views = [
        bars(r"Price \[EUR\]"),
        bars("cost.net"),
        bars("twice", transform=[{"calculate": "2 * datum.Amount", "as": "twice"}]),
    ]
    drawn = opened(parsers.chart("a.png", {"hconcat": views})).convert("RGB")
    across = "".join("b" if drawn.getpixel((x, 300)) == BAR else " " for x in range(drawn.width))
    assert len(across.split()) == len(views)
