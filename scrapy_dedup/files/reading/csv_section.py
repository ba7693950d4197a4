"""The rows under one header, fitted to the columns of the table."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from scrapy_dedup.files.reading.blocks import BOM, Block
from scrapy_dedup.files.reading.csv_cells import could_be_header, filled, fold
from scrapy_dedup.files.reading.csv_dialect import Dialect, Grid, Row
from scrapy_dedup.files.reading.csv_table import Columns, Table, items_of
from scrapy_dedup.files.records import Batch, InputError, Records, error_at

_CELLS_PROBED = 2
"""A row of the usual width can be a header only if one of its first cells is a known name."""
_NAME_FORMS = ("{}", " {}", "{} ", " {} ", BOM + "{}", BOM + '"{}"')


class State(NamedTuple):
    """What the rows so far mean for the next one."""

    header: Row
    """The header in force in this file."""
    columns: Columns
    """Those of the whole table."""


class Section:
    """Collects the records under one header, and fits them to the table's columns."""

    def __init__(self, name: str, dialect: Dialect, table: Table, state: State) -> None:
        columns, self._places = table.place(state.header, state.columns)
        self.state = State(state.header, columns)
        self.width = len(state.header)
        self._name = name
        self._dialect = dialect
        self._table = table
        self._in_place = dialect == table.dialect and self._places == list(range(self.width))
        self._names = set(map(fold, [*state.header, *columns])) - {""}
        self._spellings = _spellings(state.header, columns)
        self._lines: list[int] = []
        self._line_range: Sequence[int] = ()
        self._texts: list[bytes] = []
        self._grid = Grid([], len(columns))

    def add_regular(self, block: Block) -> bool:
        """Take a whole block if each line is a plain record, and say whether that was so."""
        if not self._in_place or self.width != len(self.state.columns):
            return False
        grid = self._dialect.split_regular(block, self.width)
        if grid is None:
            return False
        for position in range(min(self.width, _CELLS_PROBED)):
            if not self._spellings.isdisjoint(map(str.casefold, grid.column(position))):
                return False
        if not all(map(str.strip, grid.column(0))):
            rows = (row[: self.width] for row in grid.rows())
            if not all(any(map(str.strip, row)) for row in rows):
                return False
        self._line_range = range(block.line, block.line + len(grid))
        self._texts = block.lines
        self._grid = grid
        return True

    def has_known_name(self, row: Row) -> bool:
        """A quick test that a header passes, and few records do."""
        if len(row) == self.width:
            row = row[:_CELLS_PROBED]
        return not self._spellings.isdisjoint(map(str.casefold, row))

    def repeats_header(self, row: Row) -> bool:
        """Whether `row` is this header again, though its columns may have moved, come or gone."""
        names = list(map(fold, self.state.header))
        cells = list(map(fold, row))
        if sorted(cells) == sorted(names):
            return True
        known = len(self._names.intersection(cells))
        if set(names) <= set(cells) and (known > 1 or could_be_header(row)):
            return True
        return known == len(row) > 1 or (known > 2 and 2 * known > len(row))

    def resembles_header(self, row: Row) -> bool:
        """Whether `row` holds only names, and half of them are those of columns."""
        known = len(self._names.intersection(map(fold, row)))
        return 2 * known >= len(row) == filled(row) and could_be_header(row)

    def add(self, line: int, text: bytes, row: Row) -> None:
        """Take one record. Its text is changed no more than the table's columns need."""
        if len(row) > self.width and filled(row[self.width :]):
            raise self._too_many_cells(line, row)
        missing = len(self.state.columns) - len(row)
        if not self._in_place or len(row) > self.width:
            cells = [""] * len(self.state.columns)
            for place, cell in zip(self._places, row, strict=False):
                cells[place] = cell
            row = cells
            text = self._table.render(row)
        elif missing:
            row = [*row, *[""] * missing]
            body = text.rstrip(b"\r\n")
            text = body + self._dialect.delimiter.encode() * missing + text[len(body) :]
        self._lines.append(line)
        self._texts.append(text)
        self._grid.cells.extend(row)

    def batch(self) -> Batch:
        columns = self.state.columns
        records = Records(self._name, self._line_range or self._lines, self._texts, len(columns))
        return Batch(records, partial(items_of, columns, self._grid))

    def _too_many_cells(self, line: int, row: Row) -> InputError:
        problem = f"{len(row)} cells under a header of {self.width}. "
        quoting = f"quotes around a cell that holds {self._dialect.delimiter!r}"
        if could_be_header(row):
            problem += (
                "If an appended run with other columns starts here, give the lines of all "
                f"headers, as in --header 1,{line}. If the rows above are titles, add "
                f"--header {line}. Otherwise put {quoting}, or name the right --delimiter."
            )
        else:
            problem += f"Put {quoting}, or name the right --delimiter or --header."
        return error_at(self._name, line, problem)


@lru_cache(maxsize=16)
def _spellings(header: Row, columns: Columns) -> frozenset[str]:
    """The case-folded cells that a later header may have for these columns."""
    names = filter(None, map(fold, [*header, *columns]))
    forms = [form.format(name) for name in names for form in _NAME_FORMS]
    return frozenset([*forms, *(cell.casefold() for cell in header if cell.strip())])
