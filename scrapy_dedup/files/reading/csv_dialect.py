"""How the cells of a CSV file are written, and how to split and join them."""

import csv
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from scrapy_dedup.files.records import InputError

Row = Sequence[str]
_LONGEST_CELL = 2**31 - 1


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
        reader = csv.reader(
            map(bytes.decode, lines),
            delimiter=self.delimiter,
            quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
            skipinitialspace=self.spaced,
            strict=strict,
        )
        rows: list[Row] = []
        ends = []
        try:
            with _long_cells():
                for row in reader:
                    rows.append(tuple(row))  # the garbage collector soon ignores a tuple
                    ends.append(reader.line_num)
        except csv.Error as error:
            return Split(rows, ends, str(error))
        return Split(rows, ends, None)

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


@contextmanager
def _long_cells() -> Iterator[None]:
    """Lift the csv module's limit of 128 KB a cell, which no single reader can set, for a while."""
    before = csv.field_size_limit(_LONGEST_CELL)
    try:
        yield
    finally:
        csv.field_size_limit(before)
