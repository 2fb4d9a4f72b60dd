"""A script that sums a spreadsheet's column, beside the parsing library alone."""

import csv
from collections.abc import Callable
from datetime import date, timedelta
from functools import partial
from io import BytesIO, StringIO
from pathlib import Path
from statistics import median
from typing import Any

from python_calamine import CalamineWorkbook

from benchmarks.product import product
from benchmarks.sampling import side_by_side, timed
from benchmarks.table import Row, expect
from itx.features.workspace.files import REGULAR, File
from itx.features.workspace.storage import Storages
from itx.platform.local.backend import open_local_backend
from tests.support.sample_files import xlsx

FEW, MANY = 20_000, 200_000
HEADER = ["order", "customer", "region", "day", "quantity", "amount"]
SUMMING = """async (ctx, { path, columns }) => {
  let sum = 0;
  for (let offset = 0, total = 1; offset < total; offset += 20_000) {
    const page = await ctx.files.table(path, { columns, offset, limit: 20_000 });
    for (const row of page.rows) sum += row.amount;
    total = page.total;
  }
  return sum;
}"""


def measure(folder: Path) -> list[Row]:
    few, many = orders(FEW), orders(MANY)
    book, large, text = xlsx([HEADER, *few]), xlsx([HEADER, *many]), as_csv([HEADER, *few])
    with open_local_backend(folder / "itx", {}) as backend, product(backend) as world:
        whole = partial(summed, world, "a.xlsx", book, total_of(few))
        calamine = alone(calamine_sum, book, total_of(few))
        small = side_by_side(whole, calamine, 9)
        narrow = side_by_side(partial(whole, ["amount"]), calamine, 9)
        plain = side_by_side(
            partial(summed, world, "a.csv", text, total_of(few)),
            alone(csv_sum, text, total_of(few)),
            5,
        )
        seconds = median(summed(world, "a.xlsx", large, total_of(many)) for _ in range(3))
    each, each_of_few = seconds / MANY * 1e6, small.ours / FEW * 1e6
    return [
        small.row(f"Summing a column of an XLSX of {FEW:,} rows of 6", "calamine alone", most=3),
        narrow.row("The same, asking only for that column", "calamine alone", most=3),
        plain.row("The whole rows, from a CSV", "Python's `csv` alone", most=3),
        Row(
            work=f"A row of an XLSX of {MANY:,}, read in pages, against one of {FEW:,}",
            result=f"{each:.1f} µs against {each_of_few:.1f} µs: {each / each_of_few:.2f}× (n = 3)",
            target="≤ 1.0×",
            met=each <= each_of_few,
        ),
    ]


def orders(count: int) -> list[list[Any]]:
    regions, first = ("North", "South", "East", "West"), date(2026, 1, 1)
    return [
        [n, f"Customer {n % 997}", regions[n % 4], first + timedelta(n % 365), n % 9, n % 4001 / 4]
        for n in range(count)
    ]


def total_of(rows: list[list[Any]]) -> float:
    return float(sum(row[-1] for row in rows))


def as_csv(rows: list[list[Any]]) -> bytes:
    output = StringIO()
    csv.writer(output).writerows(rows)
    return output.getvalue().encode()


def summed(
    world: Any, path: str, data: bytes, total: float, columns: list[str] | None = None
) -> float:
    """Seconds from the HTTP request to the recorded result, for a file that was never read."""
    backend = world.backend
    context = world.kernel.registry.scope("default").context
    storage = Storages(backend.store, backend.blobs, backend.env).of(context)
    storage.change(lambda old: old.with_file(path, File.of(data, storage.keep(data), REGULAR)))
    started: list[str] = []

    def work() -> None:
        started.append(world.start(SUMMING, vars={"path": path, "columns": columns}))
        world.settle()

    world.kernel.sandboxes.warm()
    seconds = timed(work)
    world.kernel.sandboxes.warm()
    expect("itx's sum", world.execution(started[0]).get("result"), total)
    return seconds


def alone(add_up: Callable[[bytes], float], data: bytes, total: float) -> Callable[[], float]:
    return partial(timed, lambda: expect("The library's sum", add_up(data), total))


def calamine_sum(data: bytes) -> float:
    # By default calamine reads the sheet again for its merged cells, which a sum does not need.
    book = CalamineWorkbook.from_filelike(BytesIO(data))
    return total_of(book.get_sheet_by_index(0, load_merged_cells=False).to_python()[1:])


def csv_sum(data: bytes) -> float:
    _, *rows = csv.reader(StringIO(data.decode(), newline=""))
    return sum(float(row[-1]) for row in rows)
