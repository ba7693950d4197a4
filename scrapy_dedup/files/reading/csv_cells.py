"""What cells look like: the signs that tell a header from a record."""

import re
from collections.abc import Sequence

from scrapy_dedup.files.reading.blocks import BOM
from scrapy_dedup.files.reading.csv_dialect import Row

_VALUE = re.compile(
    r"""
    [\W_]* \d [\W\d_]*              # a number, a price, a date: digits and no letter
    | \d{4}-\d\d-\d\dT .*           # a timestamp
    | (\w+:// | www\. | /) \S+      # an address
    | [^\s@]+ @ [\w-]+ \. \S+       # an email address
    """,
    re.VERBOSE,
)
_DIGITS = re.compile(r"\d+")


def clean(cell: str) -> str:
    """A header's cell as a name."""
    if cell.startswith(BOM):  # files joined by `cat` keep their byte order marks
        cell = cell.removeprefix(BOM).strip('"')
    return cell.strip()


def fold(cell: str) -> str:
    """A header's cell in the form in which names are compared."""
    return clean(cell).casefold()


def filled(row: Row) -> int:
    """The number of cells that are not blank."""
    return sum(map(bool, map(str.strip, row)))


def is_value(cell: str) -> bool:
    """Whether a cell holds something that hardly ever names a column."""
    return bool(_VALUE.fullmatch(cell.strip()))


def could_be_header(row: Row) -> bool:
    """Whether a row holds only names, each of them once."""
    names = [fold(cell) for cell in row if cell.strip()]
    return len(set(names)) == len(names) and not any(map(is_value, names))


def stands_out(row: Row, below: Sequence[Row]) -> bool:
    """Whether `row` has a name above a column that holds nothing but values."""
    if not could_be_header(row):
        return False
    for name, cells in zip(row, _columns(row, below), strict=True):
        if name.strip() and cells and all(map(is_value, cells)):
            return True
    return False


def record_cell(row: Row, below: Sequence[Row]) -> str | None:
    """A cell that makes `row` look like a record, if it has one."""
    for cell, cells in zip(row, _columns(row, below), strict=True):
        if is_value(cell):
            return cell
        if _DIGITS.search(cell) and _shape(cell) in map(_shape, cells):
            return cell  # SKU-1 above SKU-2
        if cells.count(cell) > 1:
            return cell
    return None


def _columns(header: Row, below: Sequence[Row]) -> list[list[str]]:
    """The filled cells under each cell of `header`, less the rows that repeat it."""
    names = set(map(fold, header))
    columns: list[list[str]] = [[] for _ in header]
    for row in below:
        if all(fold(cell) in names for cell in row):
            continue
        for column, cell in zip(columns, row, strict=False):
            if cell.strip():
                column.append(cell)
    return columns


def _shape(cell: str) -> str:
    return _DIGITS.sub("0", cell.strip())
