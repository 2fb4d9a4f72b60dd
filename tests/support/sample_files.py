"""Files of each kind, made as small as their format allows."""

import base64
import zipfile
from datetime import date, datetime
from io import BytesIO

import xlsxwriter
import xlwt
from PIL import Image

CHART = {
    "title": "Sales",
    "data": {"values": [{"name": "Müller", "n": 12}, {"name": "Ito", "n": 7}]},
    "mark": "bar",
    "encoding": {"x": {"field": "name"}, "y": {"field": "n", "type": "quantitative"}},
}


def put_file(world, path, data, **where):
    """Write a file in a workspace, as an operator's script."""
    code = "(ctx, { path, data }) => ctx.workspace.writeFile(path, data, 'base64')"
    world.result(code, vars={"path": path, "data": base64.b64encode(data).decode()}, **where)


def zipped(members):
    output = BytesIO()
    with zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return output.getvalue()


def xlsx(rows=(), **sheets):
    output = BytesIO()
    options = {"in_memory": True, "default_date_format": "dd/mm/yyyy", "nan_inf_to_errors": True}
    with xlsxwriter.Workbook(output, options) as book:
        for name, cells in (sheets or {"Sheet1": rows}).items():
            sheet = book.add_worksheet(name)
            for at, row in enumerate(cells):
                sheet.write_row(at, 0, row)
    return output.getvalue()


def xls(rows):
    book, output = xlwt.Workbook(), BytesIO()
    sheet, dated = book.add_sheet("Sheet1"), xlwt.easyxf(num_format_str="dd/mm/yyyy")
    for at, row in enumerate(rows):
        for column, cell in enumerate(row):
            sheet.write(at, column, cell, *([dated] if isinstance(cell, date) else []))
    book.save(output)
    return output.getvalue()


def ods(rows):
    def cell(value):
        if isinstance(value, str):
            typed = 'office:value-type="string"'
        elif isinstance(value, date | datetime):
            typed = f'office:value-type="date" office:date-value="{value.isoformat()}"'
        else:
            typed = f'office:value-type="float" office:value="{value}"'
        return f"<table:table-cell {typed}><text:p>{value}</text:p></table:table-cell>"

    empty = "<table:table-cell/>"
    body = "".join(
        f"<table:table-row>{''.join(map(cell, row)) or empty}</table:table-row>" for row in rows
    )
    spaces = " ".join(
        f'xmlns:{each}="urn:oasis:names:tc:opendocument:xmlns:{each}:1.0"'
        for each in ("office", "table", "text")
    )
    return zipped(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest/>",
            "content.xml": f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="Sheet1">{body}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        }
    )


def docx(body):
    space = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    document = f'<w:document xmlns:w="{space}"><w:body>{body}</w:body></w:document>'
    return zipped({"word/document.xml": document})


def pdf(*pages, trailer=""):
    """A page for each text. An empty one is as a scan is."""
    font = "<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>>>>>"
    kids = " ".join(f"{3 + 2 * at} 0 R" for at in range(len(pages)))
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>"]
    for at, text in enumerate(pages):
        drawn = f"BT /F 24 Tf 20 100 Td ({text}) Tj ET" if text else "20 20 50 50 re f"
        objects += [
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 400 200]/Resources{font}"
            f"/Contents {4 + 2 * at} 0 R>>",
            f"<</Length {len(drawn)}>>stream\n{drawn}\nendstream",
        ]
    body = "".join(f"{number} 0 obj\n{each}\nendobj\n" for number, each in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer<</Root 1 0 R{trailer}>>\n%%EOF".encode("cp1252")


def image(picture, format, **options):
    output = BytesIO()
    picture.save(output, format, **options)
    return output.getvalue()


def opened(data):
    return Image.open(BytesIO(data))


def attached(name, data):
    """A file as a message takes it."""
    return {"name": name, "base64": base64.b64encode(data).decode()}


def square(colour="red", side=8):
    return image(Image.new("RGB", (side, side), colour), "PNG")
