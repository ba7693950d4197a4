"""How the cells of a CSV file are written, and the one place that splits and joins them."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from scrapy_dedup.files.reading.blocks import Block
from scrapy_dedup.files.records import InputError

Row = Sequence[str]
_MARKER = "\x1e"
_LINES_PROBED = 20
_LONGEST_CELL = 2**31 - 1


@dataclass(frozen=True)
class Grid:
    """Rows of one width, end to end in one list."""

    cells: list[str]
    stride: int
    """The distance from one row to the next, which may be more than their width."""

    def __len__(self) -> int:
        return len(self.cells) // self.stride

    def column(self, position: int) -> list[str]:
        """The cell at `position` in each row."""
        return self.cells[position :: self.stride]

    def rows(self) -> Iterator[Row]:
        """Each row, with whatever stands between it and the next."""
        return zip(*[iter(self.cells)] * self.stride, strict=True)


@dataclass(frozen=True)
class Split:
    """The rows in some lines."""

    rows: list[Row]
    ends: list[int]
    """For each row, the number of lines up to and with its last one."""
    problem: str | None
    """Why the rows end before the lines do."""

    @property
    def in_quotes(self) -> bool:
        """Whether the only problem is that the lines end within a quoted cell."""
        return self.problem == "unexpected end of data"


@dataclass(frozen=True)
class Dialect:
    """A delimiter, and what else tells one cell from the next."""

    delimiter: str
    quoted: bool = True
    """Whether double quotes may enclose a cell. If not, they are text like any other."""
    spaced: bool = False
    """Whether a space follows each delimiter, as in a file typed by hand."""

    def split(self, lines: Sequence[bytes], *, strict: bool = True) -> Split:
        """The rows in `lines`, up to a broken one."""
        reader = self._reader(map(bytes.decode, lines), strict)
        rows: list[Row] = []
        ends = []
        try:
            with _long_cells():
                for row in reader:
                    rows.append(tuple(row))
                    ends.append(reader.line_num)
        except csv.Error as error:
            return Split(rows, ends, str(error))
        return Split(rows, ends, None)

    def split_regular(self, block: Block, width: int) -> Grid | None:
        """The cells of a block in which each line is a row of `width` cells; else None.

        The block is parsed as one long row, with a marker for each line ending. That spares
        making a list for each row, which is a third of the work.
        """
        count = len(block.lines)
        if _MARKER.encode() in block.data or not block.data.endswith(b"\n"):
            return None
        if self.quoted and any(line.count(b'"') % 2 for line in block.lines[:_LINES_PROBED]):
            return None  # cells seem to span lines, so the attempt would be wasted
        ending = f"{self.delimiter}{_MARKER}{self.delimiter}".encode()
        text = block.data.replace(b"\r", b"").replace(b"\n", ending).decode()
        try:
            with _long_cells():
                cells = next(self._reader([text], strict=True))
        except csv.Error:
            return None
        cells.pop()  # the empty one after the last marker
        grid = Grid(cells, width + 1)
        if len(cells) != count * grid.stride or grid.column(width).count(_MARKER) != count:
            return None
        return grid

    def join(self, cells: Sequence[str]) -> str:
        """One row as text, with no line ending."""
        if not self.quoted:
            for cell in cells:
                if self.delimiter in cell:
                    raise InputError(
                        f"the cell {cell!r:.60} holds {self.delimiter!r}, which separates the "
                        "output's columns. With --quoting none, give files with one delimiter."
                    )
            return self.delimiter.join(cells)
        text = io.StringIO()
        # With CRLF as the ending, a cell that holds either character gets its quotes.
        csv.writer(text, delimiter=self.delimiter, lineterminator="\r\n").writerow(cells)
        return text.getvalue().removesuffix("\r\n")

    def _reader(self, lines: Iterable[str], strict: bool) -> Any:
        return csv.reader(
            lines,
            delimiter=self.delimiter,
            quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
            skipinitialspace=self.spaced,
            strict=strict,
        )


@contextmanager
def _long_cells() -> Iterator[None]:
    """Lift the csv module's limit of 128 KB a cell, which no single reader can set, for a while."""
    before = csv.field_size_limit(_LONGEST_CELL)
    try:
        yield
    finally:
        csv.field_size_limit(before)
