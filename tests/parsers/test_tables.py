"""Tables as people really save them."""

from datetime import date, datetime, time
from types import SimpleNamespace

import pytest

from itx import ItxError
from itx.parsers.tasks import TableOptions
from tests.support.sample_files import ods, xls, xlsx

SALES = [
    {"Name": "Müller", "Id": "007", "Amount": 1234.5, "Day": "2026-03-24"},
    {"Name": "Œuvre €", "Id": "12", "Amount": -2, "Day": "2026-04-03"},
]
CELLS = [["Müller", "007", 1234.5, date(2026, 3, 24)], ["Œuvre €", "12", -2, date(2026, 4, 3)]]
HEADER = list(SALES[0])
PLAIN = "Name,Id,Amount,Day\nMüller,007,1234.5,2026-03-24\nŒuvre €,12,-2,2026-04-03\n"
GERMAN = "Name;Id;Amount;Day\r\nMüller;007;1.234,50;24.03.2026\r\nŒuvre €;12;-2,00;03.04.2026\r\n"
HEAD, FIRST, SECOND = GERMAN.splitlines(keepends=True)
UNTIDY = [["Sales in 2026"], [], HEADER, CELLS[0], [], HEADER, CELLS[1]]
SAVED = {
    "UTF-8": PLAIN.encode(),
    "a byte order mark": PLAIN.encode("utf-8-sig"),
    "Windows-1252 with semicolons and decimal commas": GERMAN.encode("cp1252"),
    "UTF-16 with tabs": PLAIN.replace(",", "\t").encode("utf-16"),
    "UTF-16 with no mark": PLAIN.encode("utf-16-le"),
    "old Mac line ends": PLAIN.replace("\n", "\r"),
    "bars and padding": PLAIN.replace(",", " | "),
    "a declared separator": f"sep=;\r\n{GERMAN}",
    "a title": f"Sales, in euros, 2026\r\n{GERMAN}",
    "a padded title and facts": f"Sales;;;\r\nExported:;01.05.2026;;\r\n;;;\r\n{GERMAN}",
    "empty rows": f"\r\n{HEAD}\r\n{FIRST};;;\r\n{SECOND}\r\n\r\n",
    "empty columns": "".join(f";{line};;\n" for line in GERMAN.splitlines()),
    "a repeated header": f"{HEAD}{FIRST}\ufeff{HEAD}{SECOND}",
    "a remark below": f"{GERMAN}\r\nExported by the shop\r\n",
    "a total": f"{GERMAN}Summe;;1.232,50;\r\n",
    "American": 'Name,Id,Amount,Day\nMüller,="007","$1,234.50",3/24/26\nŒuvre €,12,($2.00),4/3/26',
    "XLSX": xlsx([HEADER, *CELLS]),
    "XLSX with a title, empty rows and a repeated header": xlsx(UNTIDY),
    "XLS": xls(UNTIDY),
    "ODS": ods(UNTIDY),
}


@pytest.fixture
def read(parsers):
    def read(data, name="t", **options):
        data = data.encode() if isinstance(data, str) else data
        table = parsers.table(name, data, TableOptions(**options))
        outline = table.outline
        rows = table.rows(outline.columns, 0, outline.total)
        return SimpleNamespace(**dict(outline), rows=rows, said=" ".join(outline.notes))

    return read


@pytest.fixture
def column(read):
    """Reads some cells as one column of a CSV, and gives their values and the result."""

    def column(cells, **options):
        found = read("\n".join(["k;v", *(f"x;{cell}" for cell in cells)]), **options)
        return [row["v"] for row in found.rows], found

    return column


@pytest.mark.parametrize("form", SAVED)
def test_a_table_reads_alike_however_it_was_saved(read, form):
    found = read(SAVED[form])
    assert (found.columns, found.rows, found.total) == (HEADER, SALES, 2)
    assert found.ambiguous == []


@pytest.mark.parametrize(
    ("form", "words"),
    [
        ("a title", "Sales, in euros, 2026"),
        ("a repeated header", "repeated 1 time"),
        ("a remark below", "Exported by the shop"),
        ("a total", "Summe | 1.232,50"),
        ("Windows-1252 with semicolons and decimal commas", "Windows-1252"),
    ],
)
def test_what_is_left_out_or_assumed_is_said(read, form, words):
    assert words in read(SAVED[form]).said
    assert read(PLAIN).notes == []


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", "-2.5", ""], [1, -2.5, None]),
        (["1.234", "12,5"], [1234, 12.5]),
        (["1.234", "12.5"], [1.234, 12.5]),
        (["1,234", "1,234,567"], [1234, 1234567]),
        (["0.125", "1.234"], [0.125, 1.234]),
        (["1\u202f234,5", "1 000", "−3"], [1234.5, 1000, -3]),
        (["1'234.50", "12,34,567.00", "5.00-"], [1234.5, 1234567, -5]),
        (["1.5E+3", "1e-05", ".5"], [1500, 0.00001, 0.5]),
        (["12,5 %", "7%"], [0.125, 0.07]),
        (["3", "n/a", "#DIV/0!", "-"], [3, None, None, None]),
        (["TRUE", "false"], [True, False]),
        (["24/03/2026", "03/04/2026"], ["2026-03-24", "2026-04-03"]),
        (["03/24/2026 1:05 PM", "03/04/2026"], ["2026-03-24T13:05:00", "2026-03-04"]),
        (["03.04.2026", "3. 5. 2026"], ["2026-04-03", "2026-05-03"]),
        (["4-Mar-26", "March 5, 2026", "2026/3/6"], ["2026-03-04", "2026-03-05", "2026-03-06"]),
    ],
)
def test_numbers_and_dates_are_read_in_the_one_way_that_fits_the_column(column, cells, values):
    found, result = column(cells)
    assert (found, result.ambiguous) == (values, [])


@pytest.mark.parametrize(
    "cells",
    [
        ["007", "12"],
        ["12345678901234567890", "1"],
        ["+4915112345678", "+15551234567"],
        ["12E3", "45E6"],
        ["10.0.0.1", "1.2.10"],
        ["NA", "DE", "FR"],
        ["12 €", "$5"],
        ["2026-03-04T10:00:00+02:00"],
    ],
)
def test_what_a_number_would_damage_stays_text(column, cells):
    assert column(cells)[0] == cells


@pytest.mark.parametrize(
    ("cells", "option", "values"),
    [
        (["1.234", "12"], {"decimal": ","}, [1234, 12]),
        (["1.234", "12"], {"decimal": "."}, [1.234, 12]),
        (["1,234 €"], {"decimal": "."}, [1234]),
        (["1,5", "2.5"], {"decimal": ","}, [1.5, "2.5"]),
        (["03/04/2026", "05/05/2026"], {"dates": "dmy"}, ["2026-04-03", "2026-05-05"]),
        (["03/04/2026"], {"dates": "mdy"}, ["2026-03-04"]),
        (["24/03/2026", "03/24/2026"], {"dates": "mdy"}, ["24/03/2026", "2026-03-24"]),
    ],
)
def test_an_ambiguous_column_is_named_and_stays_text_until_settled(column, cells, option, values):
    found, result = column(cells)
    (doubt,) = result.ambiguous
    assert (found, doubt.column, doubt.example) == (cells, "v", cells[0])
    assert next(iter(option)) in doubt.settle
    found, result = column(cells, **option)
    assert (found, result.ambiguous) == (values, [])


def test_an_option_does_not_overrule_a_column_that_is_clear(column):
    assert column(["12.5"], decimal=",")[0] == [12.5]
    assert column(["1.10", "1.9"], text=["v"])[0] == ["1.10", "1.9"]


@pytest.mark.parametrize(
    ("cells", "values", "words"),
    [
        (["1", "2", "soon"], [1, 2, "soon"], "not numbers, and stay text: 'soon'"),
        (["31.02.2026", "01.03.2026"], ["31.02.2026", "2026-03-01"], "not dates"),
        (["1", "n/a"], [1, None], "null: 'n/a'"),
    ],
)
def test_a_cell_that_does_not_fit_its_column_is_named(column, cells, values, words):
    found, result = column(cells)
    assert found == values and words in result.said


def test_one_line_from_excel_keeps_its_letters_and_its_currency(read):
    found = read("Müller;12 €".encode("cp1252"))
    assert (found.rows, found.units) == ([{"column1": "Müller", "column2": 12}], {"column2": "€"})
    assert "{ header: 1 }" in found.said


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("a,a,,a_2\n1,2,3,4", [{"a": 1, "a_3": 2, "column3": 3, "a_2": 4}]),
        (",v\n0,5\n1,6\n2,7", [{"column1": n, "v": n + 5} for n in range(3)]),
        (",a,b\nx,y,z\nu,v,w", [{"column1": c, "a": a, "b": b} for c, a, b in ("xyz", "uvw")]),
        ("Amount\n12,5\n3\n1,25", [{"Amount": 12.5}, {"Amount": 3}, {"Amount": 1.25}]),
        ("Note\nfine\nyes, but", [{"Note": "fine"}, {"Note": "yes, but"}]),
        ("Region,2025,2026\nNorth,1,2", [{"Region": "North", "2025": 1, "2026": 2}]),
        ("a,b,c\n1\n2,,", [{"a": n, "b": None, "c": None} for n in (1, 2)]),
        ('a,b\n"x\r\ny ""z""","p;q"', [{"a": 'x\r\ny "z"', "b": "p;q"}]),
        ('a\tb\n"5 inch\t1', [{"a": '"5 inch', "b": 1}]),
        (
            "n,v\nBP,1\nEni,2\nTotal,9",
            [{"n": n, "v": v} for n, v in (("BP", 1), ("Eni", 2), ("Total", 9))],
        ),
        ("Sales, 2026\nn,v\nA,1", [{"n": "A", "v": 1}]),
        ("Account;Savings\nFrom;01.02.2026\n\nn;v\nA;1", [{"n": "A", "v": 1}]),
        ("n,v\nA,n/a\nB,2", [{"n": "A", "v": None}, {"n": "B", "v": 2}]),
        ("n,v\n\nA,n/a\nB,2", [{"n": "A", "v": None}, {"n": "B", "v": 2}]),
        ("a,b\n", []),
        ("", []),
    ],
)
def test_no_row_or_column_is_lost_to_an_odd_layout(read, text, rows):
    assert read(text).rows == rows


def test_a_row_that_is_longer_than_the_header_is_named(read):
    found = read("name,amount\nA,5\nB,1,234\nC,7")
    assert found.total == 3 and "B | 1 | 234" in found.said


def test_a_script_can_say_what_could_not_be_told(read):
    data = "x:y\nИмя:Сумма\nИванов:5".encode("cp1251")
    found = read(data, encoding="windows-1251", delimiter=":", header=2)
    assert found.rows == [{"Имя": "Иванов", "Сумма": 5}]
    assert read("a,b\nc,d", header=0).total == 2


def test_a_workbooks_cells_keep_their_types(read):
    at, error = datetime(2026, 3, 4, 9, 30), float("inf")
    found = read(xlsx([[*"abcde"], [1.234, at, True, "12345", error], [2, at, False, "6", 5]]))
    assert found.rows[0] == {"a": 1.234, "b": at.isoformat(), "c": True, "d": "12345", "e": None}
    assert "#DIV/0!" in found.said and [each.column for each in found.ambiguous] == ["d"]
    assert read(xlsx([["d", "t"], ["1,5", time(9, 30)]]), decimal=",").rows == [
        {"d": 1.5, "t": "09:30:00"}
    ]


def test_a_workbook_that_has_rounded_a_long_id_says_so(read):
    assert "over 15 digits" in read(xlsx([["id"], [12345678901234567890]])).said


def test_a_sheet_is_chosen_by_name_or_index_and_all_are_listed(read):
    book = xlsx(Cover=[], Q1=[["n"], [1]], Q2=[["n"], [2]])
    first = read(book)
    assert (first.sheet, first.sheets, first.rows) == ("Q1", ["Cover", "Q1", "Q2"], [{"n": 1}])
    assert read(book, sheet="q2").rows == read(book, sheet=2).rows == [{"n": 2}]
    with pytest.raises(ItxError, match=r"no sheet 'Q3'\. It has: Cover, Q1, Q2"):
        read(book, sheet="Q3")


def test_the_content_decides_before_the_name(read):
    assert read(xlsx([HEADER, *CELLS]), "a.csv").rows == read(GERMAN, "a.xls").rows == SALES


def test_a_quote_that_never_closes_is_an_error_and_not_one_long_cell(read):
    with pytest.raises(ItxError, match="quote in row 3"):
        read('a,b\n1,2\n"3,4\n5,6')
