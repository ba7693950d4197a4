"""The rows under one header, fitted to the columns of the table."""

from functools import lru_cache, partial
from typing import NamedTuple

from scrapy_dedup.files.reading.blocks import BOM, Block
from scrapy_dedup.files.reading.csv_cells import could_be_header, filled, fold
from scrapy_dedup.files.reading.csv_columns import pick_columns
from scrapy_dedup.files.reading.csv_dialect import Dialect, Row
from scrapy_dedup.files.reading.csv_table import Columns, Table, items_of
from scrapy_dedup.files.records import Batch, InputError, Item, Names, Records, error_at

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
        self._texts: list[bytes] = []
        self._rows: list[Row] = []

    def regular_batch(self, block: Block) -> Batch | None:
        """A whole block as a batch, if each line is a plain record that needs no closer look."""
        columns = self.state.columns
        if not self._in_place or self.width != len(columns):
            return None
        probed = range(min(self.width, _CELLS_PROBED))
        asked_for = [columns.index(name) for name in self._table.asked_for if name in columns]
        picked = pick_columns(block, self._dialect, self.width, [*probed, *asked_for])
        if picked is None:
            return None
        if any(self._has_name(picked[position]) for position in probed):
            return None
        if not any(all(map(str.strip, cells)) for cells in picked.values()):
            return None  # a row may be blank
        lines = range(block.line, block.line + len(block.lines))
        records = Records(self._name, lines, block.lines, self.width)
        return Batch(records, partial(self._regular_items, block, picked))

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
        self._rows.append(row)

    def batch(self) -> Batch:
        """The records that were added."""
        columns = self.state.columns
        records = Records(self._name, self._lines, self._texts, len(columns))
        return Batch(records, lambda names: items_of(columns, self._rows))

    def _has_name(self, cells: list[str]) -> bool:
        if min(map(len, cells)) > max(map(len, self._spellings), default=0):
            return False
        return not self._spellings.isdisjoint(map(str.casefold, cells))

    def _regular_items(
        self, block: Block, picked: dict[int, list[str]], names: Names
    ) -> list[Item]:
        columns = self.state.columns
        positions = [columns.index(name) for name in names or () if name in columns]
        if names is None or not picked.keys() >= set(positions):
            return items_of(columns, self._dialect.split(block.lines).rows)
        if len(positions) == 1:
            name = columns[positions[0]]
            return [{name: cell} for cell in picked[positions[0]]]
        if not positions:
            return [{} for _ in block.lines]
        rows = zip(*(picked[position] for position in positions), strict=True)
        return items_of([columns[position] for position in positions], rows)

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
