"""Tables as people really save them."""

import zipfile
from dataclasses import replace
from datetime import date, datetime, time
from io import BytesIO
from types import SimpleNamespace

import pytest
import xlsxwriter

from itx import ItxError
from itx.parsers.tasks import BLOCK_ROWS, ParserLimits, TableOptions
from tests.support.sample_files import ods, xls, xlsx, zipped

SALES = [
    {"Name": "Müller", "Id": "007", "Amount": 1234.5, "Day": "2026-03-24"},
    {"Name": "Œuvre €", "Id": "12", "Amount": -2, "Day": "2026-04-03"},
]
CELLS = [["Müller", "007", 1234.5, date(2026, 3, 24)], ["Œuvre €", "12", -2, date(2026, 4, 3)]]
HEADER, DAY = list(SALES[0]), "2026-03-04"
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
    "a Markdown fence": f"```csv\n{PLAIN}```\n",
    "a fence within a chat's answer": f"The sales:\r\n```\r\n{GERMAN}```\r\nThat is all of them.",
    "a title": f"Sales, in euros, 2026\r\n{GERMAN}",
    "a padded title and facts": f"Sales;;;\r\nExported:;01.05.2026;;\r\n;;;\r\n{GERMAN}",
    "empty rows": f"\r\n{HEAD}\r\n{FIRST};;;\r\n{SECOND}\r\n\r\n",
    "empty columns": "".join(f";{line};;\n" for line in GERMAN.splitlines()),
    "a repeated header": f"{HEAD}{FIRST}\ufeff{HEAD}{SECOND}",
    "a remark below": f"{GERMAN}\r\nExported by the shop\r\n",
    "a total": f"{GERMAN}Summe;;1.232,50;\r\n",
    "a named total with a remark below": f"{GERMAN}Summe netto;;1.232,50;\r\nSource: the shop",
    "a total with no label": f"{GERMAN};;1.232,50;\r\n",
    "a fact below, then many empty rows": f"{GERMAN}\r\nExported:;01.05.2026\r\n" + ";;;\n" * 5000,
    "a repeated header with padding": f"{HEAD}{FIRST}{HEAD.replace(';', ' ;')}{SECOND}",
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
        (
            ["", "", "-€1.000,5", "", "", "", "0,25 €", ""],
            [None, None, -1000.5, *[None] * 3, 0.25, None],
        ),
        (["1.234", "12.5"], [1.234, 12.5]),
        (["1,234", "1,234,567"], [1234, 1234567]),
        (["0.125", "1.234"], [0.125, 1.234]),
        (["1\u202f234,5", "1 000", "−3"], [1234.5, 1000, -3]),
        (["1'234.50", "12,34,567.00", "5.00-"], [1234.5, 1234567, -5]),
        (["1.5E+3", "1e-05", ".5"], [1500, 0.00001, 0.5]),
        (["12,5 %", "7%"], [0.125, 0.07]),
        (["3", "n/a", "#DIV/0!", "-"], [3, None, None, None]),
        (['" $1,234.00 "', " $ -   ", " $(5.00)"], [1234, None, -5]),
        (["1.234,-", "3,50 €", "-   €"], [1234, 3.5, None]),
        (["Fr. 1'200.–", "Fr. 7.--"], [1200, 7]),
        (["TRUE", "false"], [True, False]),
        (["1/13/2026", "04.05.2026"], ["2026-01-13", "2026-05-04"]),
        (["2026-01-13", "04.05.2026"], ["2026-01-13", "2026-05-04"]),
        (["2026-03-04 12:10 AM", "2026-03-04 13:00 PM"], [f"{DAY}T00:10:00", f"{DAY}T13:00:00"]),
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
        (["26-03-24", "26-03-25"], {"dates": "ymd"}, ["2026-03-24", "2026-03-25"]),
        (["192.168.100.200"], {"decimal": ","}, [192168100200]),
        (["10.100.200.254", "192.168.100.200"], {"decimal": ","}, [10100200254, 192168100200]),
        (["03/04/2026", "13.01.2026"], {"dates": "mdy"}, ["2026-03-04", "2026-01-13"]),
        (["03/04/2026", "05.01.2026"], {"dates": "mdy"}, ["2026-03-04", "2026-01-05"]),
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


@pytest.mark.parametrize("cell", ["26/03/24", "26.03.24", "26/3/24"])
def test_a_script_can_say_that_a_short_year_comes_first(column, cell):
    assert column([cell])[0] == ["2024-03-26"]
    assert column([cell], dates="ymd")[0] == ["2026-03-24"]


@pytest.mark.parametrize(
    ("cells", "words"),
    [([date(2026, 3, 4), "13/04/2026"], "swapped the day"), ([1234, "12.5"], "decimal mark")],
)
def test_a_column_that_a_foreign_spreadsheet_half_converted_says_so(read, cells, words):
    assert words in read(xlsx([["k", "v"], *(["x", cell] for cell in cells)])).said


def test_xml_that_is_named_as_a_workbook_is_not_read_as_rows(read):
    with pytest.raises(ItxError, match=r"a\.xls is XML, not a CSV.* Read it as text"):
        read('<?xml version="1.0"?>\n<Workbook>\n<Row>1,5</Row>\n</Workbook>', "a.xls")


@pytest.mark.parametrize("rows_above", [0, 2 * BLOCK_ROWS])
def test_a_row_that_is_wider_than_any_sheet_is_refused(read, rows_above):
    with pytest.raises(ItxError, match="20,001 cells, over a table's limit of 16,384"):
        read("a,b\n" + "1,2\n" * rows_above + "," * 20_000 + "x\n")


def test_a_lone_column_that_was_written_with_semicolons_in_it_reads_back(parsers, read):
    written = parsers.write_table("a.csv", [["to"], ["a;b"], ["c;d"]], "csv")
    assert read(written).rows == [{"to": "a;b"}, {"to": "c;d"}]


def test_an_option_does_not_overrule_a_column_that_is_clear(column):
    assert column(["12.5"], decimal=",")[0] == [12.5]
    assert column(["1.10", "1.9"], text=["v"])[0] == ["1.10", "1.9"]


@pytest.mark.parametrize(
    ("cells", "values", "words"),
    [
        (["1", "2", "soon"], [1, 2, "soon"], "not numbers, and stay text: 'soon'"),
        (["31.02.2026", "01.03.2026"], ["31.02.2026", "2026-03-01"], "not dates"),
        (["1", "n/a"], [1, None], "null: 'n/a'"),
        (["12%", "15", "0"], [0.12, 15, 0], "with no %, such as 15"),
        ([DAY, f"{DAY} 13:00 AM"], [DAY, f"{DAY} 13:00 AM"], "not dates"),
        (["1.23457E+15"], [1.23457e15], "If they are ids"),
        (["3/24/55"], ["2055-03-24"], "'3/24/55' is read as 2055-03-24"),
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
        ("Amount\n-1,5\nn/a\n€ 2,5", [{"Amount": each} for each in (-1.5, None, 2.5)]),
        ("Name\nDoe, Jo\nRoe, Al", [{"Name": "Doe, Jo"}, {"Name": "Roe, Al"}]),
        ("Note\nfine\nyes; but", [{"Note": "fine"}, {"Note": "yes; but"}]),
        ("n,2025,2026\nA,2000,1999", [{"n": "A", "2025": 2000, "2026": 1999}]),
        ("n,NA,EU\nA,1,2", [{"n": "A", "NA": 1, "EU": 2}]),
        ("A,n/a\nB,2", [{"column1": "A", "column2": None}, {"column1": "B", "column2": 2}]),
        ("n,v\nA,1\n\nNew York,", [{"n": "A", "v": 1}, {"n": "New York", "v": None}]),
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


@pytest.mark.parametrize(
    ("text", "columns", "total"),
    [
        ("n,city,\nA,Rome,\nB,Oslo,x\nC,Bern,y", ["n", "city", "column3"], 3),
        ("n,city,age\n\nA,Rome,unknown\nB,Oslo,4", ["n", "city", "age"], 2),
        ("n,v,sites\nBP,10,1\nEni,20,1\nTotal,95,2", ["n", "v", "sites"], 3),
        ("n,kind,v\nA,part,1\nB,part,2\nC,total,3", ["n", "kind", "v"], 3),
        ("n,v,mean\nA,1,10\nB,2,20\nTotal,3,15", ["n", "v", "mean"], 2),
    ],
)
def test_data_is_not_taken_for_a_header_or_a_total(read, text, columns, total):
    found = read(text)
    assert (found.columns, found.total) == (columns, total)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("1,5\n2,25", "decimal marks"),
        ("Amount, EUR\n1,5\n2,25", "decimal marks"),
        ("A,1999\nB,1500", "{ header: 0 }"),
        ("id,n,v\n1,A,1\n2,B,2\n,Total,9", "labelled 'Total'"),
    ],
)
def test_a_layout_that_has_another_reading_says_so(read, text, words):
    assert words in read(text).said


def test_plain_ascii_is_not_said_to_be_windows_1252(read):
    assert read("Name\nSmith\nDoe").notes == []


def drawn(draw, **options):
    output = BytesIO()
    settings = {"in_memory": True, "default_date_format": "yyyy-mm-dd", **options}
    with xlsxwriter.Workbook(output, settings) as book:
        draw(book.add_worksheet())
    return output.getvalue()


def test_a_merged_label_is_in_each_of_its_rows_and_a_merged_number_in_one(read):
    def draw(sheet):
        sheet.write_row("C3", ["region", "city", "budget"])
        sheet.merge_range("C4:C5", "North")
        sheet.merge_range("E4:E5", 100)
        sheet.write_column("D4", ["Oslo", "Bergen", "Rome"])

    rows = [["North", "Oslo", 100], ["North", "Bergen", None], [None, "Rome", None]]
    for found in (read(drawn(draw)), read(drawn(draw), header=3)):
        assert [list(row.values()) for row in found.rows] == rows


def test_dates_count_from_1904_in_a_workbook_that_says_so(read):
    cells = ["d", date(2026, 3, 4), "n/a", date(2026, 3, 5)]
    found = read(drawn(lambda sheet: sheet.write_column("A1", cells), date_1904=True))
    assert [row["d"] for row in found.rows] == ["2026-03-04", None, "2026-03-05"]


def test_a_workbook_says_when_its_values_cannot_be_trusted(read):
    assert "both dates and numbers" in read(xlsx([["d"], [date(2026, 1, 1)], [46_000]])).said
    assert "never computed" in read(drawn(lambda it: it.write_column("A1", ["v", 2, "=A2"]))).said


@pytest.mark.parametrize("count", [BLOCK_ROWS - 1, BLOCK_ROWS, 2 * BLOCK_ROWS + 1])
def test_the_last_rows_of_a_long_table_count_as_much_as_the_first(read, count):
    rows = "A;1.000;03/04/2026;1\n" * (count - 1)
    found = read(f"n;v;d;id\n{rows}B;0,5;24/04/2026;007;x\nTotal;{count - 1}000,5")
    first = {"n": "A", "v": 1000, "d": "2026-04-03", "id": "1", "column5": None}
    last = {"n": "B", "v": 0.5, "d": "2026-04-24", "id": "007", "column5": "x"}
    assert found.rows == [first] * (count - 1) + [last]


def test_a_table_of_many_short_rows_fits_in_little_memory(parsers):
    small = replace(parsers, limits=ParserLimits(max_parser_memory_mb=200))
    table = small.table("a.csv", b"a,b,c\n" + b"10,xy,2.5\n" * 600_000, TableOptions())
    assert table.rows(["a", "c"], 599_999, 600_000) == [{"a": 10, "c": 2.5}]


def test_a_preview_reads_only_the_first_rows(parsers):
    data = b"a,b\n" + b"1,2\n" * 9_999 + b'"3,4'
    assert parsers.preview("a.csv", data).startswith('About 10,000 rows:\n["a","b"]\n[1,2]')


def test_a_preview_reads_only_the_start_of_a_long_sheet(parsers):
    with zipfile.ZipFile(BytesIO(xlsx([["n"], [1]]))) as book:
        parts = {name: book.read(name).decode() for name in book.namelist()}
    sheet = "xl/worksheets/sheet1.xml"
    parts[sheet] = parts[sheet].replace("</sheetData>", " " * 11_000_000 + "<row><damaged")
    assert parsers.preview("a.xlsx", zipped(parts)) == 'At least 1 rows:\n["n"]\n[1]'


def test_only_a_fence_around_the_table_is_left_out(read):
    assert read("```\nPrice\n1,5\n2,25\n```").rows == [{"Price": 1.5}, {"Price": 2.25}]
    assert read("```\n1;2\n3;4\n```", header=2).rows == [{"1": 3, "2": 4}]
    assert read('Id,Body\n1,"Run\n```\nls\n```\nfirst"').rows == [
        {"Id": 1, "Body": "Run\n```\nls\n```\nfirst"}
    ]
