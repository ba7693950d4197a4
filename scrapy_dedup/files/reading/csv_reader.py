"""CSV and TSV, as Scrapy appends them and as spreadsheets save them."""

import logging
from collections.abc import Sequence
from functools import partial
from operator import itemgetter
from typing import NamedTuple

from scrapy_dedup.files.reading import csv_quotes
from scrapy_dedup.files.reading.blocks import BOM, Block, Ending, Reader, last_line_start
from scrapy_dedup.files.reading.csv_cells import could_be_header, filled, fold
from scrapy_dedup.files.reading.csv_dialect import Dialect, Row, Split
from scrapy_dedup.files.reading.csv_start import CsvOptions, Start
from scrapy_dedup.files.reading.csv_table import Columns, Table, items_of
from scrapy_dedup.files.records import Batch, InputError, Records, error_at

logger = logging.getLogger(__name__)

_LINES_TO_BACK_UP = 500
_LINES_LISTED = 10


class _State(NamedTuple):
    header: Row
    """The header in force in this file."""
    columns: Columns
    """Those of the whole table."""


class CsvReader(Reader):
    """Turns the rows of one file into records of a table."""

    def __init__(self, name: str, start: Start, table: Table, options: CsvOptions) -> None:
        super().__init__(name, table.newline)
        self._start = start
        self._table = table
        self._options = options
        self._header = start.header
        self._header_lines: list[int] = []

    @property
    def state(self) -> _State:
        return _State(self._header, self._table.columns)

    def advance(self, ending: Ending) -> None:
        self._header, self._table.columns = ending.state
        self._header_lines += ending.header_lines

    def boundary(self, data: bytes) -> int:
        """The end of a line that has an even number of quotes before it, if one is near."""
        last = last_line_start(data, len(data))
        end = last
        quotes = data.count(b'"', 0, end)
        for _ in range(_LINES_TO_BACK_UP):
            if quotes % 2 == 0:
                return end or last
            start = data.rfind(b"\n", 0, end - 1) + 1
            quotes -= data.count(b'"', start, end)
            end = start
        return last

    def parse(self, block: Block, state: _State) -> tuple[list[Batch], Ending]:
        block = block.ended(self.newline)
        top = len(self._start.lines) - block.line + 1
        if top > 0:
            block = block.after(top)
        split = self._start.dialect.split(block.lines)
        section = self._section(state)
        told = self._options.header_lines or ()
        has_told_header = any(0 <= line - block.line < len(block.lines) for line in told)
        header_lines: list[int] = []
        if len(split.rows) == len(block.lines) and not has_told_header and section.fits(split.rows):
            section.add_all(block, split.rows)
            sections = [section]
        else:
            sections = self._row_by_row(block, split, section, header_lines)

        rest = block.after(split.ends[-1] if split.ends else 0)
        if split.problem and (block.last or not split.in_quotes):
            raise error_at(
                self.name,
                rest.line,
                f"broken CSV ({split.problem}). Close the quotes, and double any within a cell. "
                + csv_quotes.REMEDY,
            )
        batches = [section.batch() for section in sections]
        return batches, Ending(sections[-1].state, rest, header_lines)

    def finish(self) -> None:
        if not self._header_lines or not self._start.has_header:
            return
        lines = ", ".join(map(str, self._header_lines[:_LINES_LISTED]))
        if len(self._header_lines) > _LINES_LISTED:
            lines += f" and {len(self._header_lines) - _LINES_LISTED:,} more"
        if self._options.header_lines is None:
            message = (
                "%s: the header comes again on line %s. If that is a record, give only the lines "
                "of real headers with --header."
            )
        else:
            message = "%s: line %s looks like a header, but is a record, as --header leaves it out."
        logger.info(message, self.name, lines)

    def _section(self, state: _State) -> "_Section":
        return _Section(self.name, self._start.dialect, self._table, state)

    def _row_by_row(
        self, block: Block, split: Split, section: "_Section", header_lines: list[int]
    ) -> list["_Section"]:
        sections = [section]
        for start, end, row in zip([0, *split.ends], split.ends, split.rows, strict=False):
            if not any(map(str.strip, row)):
                continue
            line = block.line + start
            lines = block.lines[start:end]
            if len(lines) > 1 or len(row) < section.width:
                self._check_quotes(line, lines, block, section.width)
            if not self._is_header(line, row, section, header_lines):
                section.add(line, b"".join(lines), row)
            elif row != section.state.header:
                section = self._section(_State(row, section.state.columns))
                sections.append(section)
        return sections

    def _check_quotes(self, line: int, lines: list[bytes], block: Block, width: int) -> None:
        if self._options.quoting:
            return
        if csv_quotes.swallows_rows(lines, block.lines, self._start.dialect, width):
            raise error_at(
                self.name,
                line,
                f"a quote here is closed on line {line + len(lines) - 1}, which joins cells that "
                f"fit the header on their own. {csv_quotes.REMEDY} If it does, add "
                "--quoting standard.",
            )

    def _is_header(self, line: int, row: Row, section: "_Section", found: list[int]) -> bool:
        """Whether `row` starts an appended run. A row that looks like it is added to `found`."""
        told = self._options.header_lines
        if told is not None and line in told:
            return True
        if not section.has_known_name(row):
            return False
        if section.repeats_header(row):
            found.append(line)
            return told is None
        if told is None and section.resembles_header(row):
            first = len(self._start.lines)
            raise error_at(
                self.name,
                line,
                f"{self._start.dialect.join(row)!r:.60} could be a record, or the header of an "
                f"appended run. Give the lines of all headers: --header {first} if it is a "
                f"record, or --header {first},{line} if it is a header.",
            )
        return False


class _Section:
    """Collects the records under one header, and fits them to the table's columns."""

    def __init__(self, name: str, dialect: Dialect, table: Table, state: _State) -> None:
        columns, self._places = table.place(state.header, state.columns)
        self.state = _State(state.header, columns)
        self.width = len(state.header)
        self._name = name
        self._dialect = dialect
        self._table = table
        self._in_place = dialect == table.dialect and self._places == list(range(self.width))
        self._names = set(map(fold, [*state.header, *columns])) - {""}
        self._spellings = {
            spelling for name in self._names for spelling in (name, BOM + name, f'{BOM}"{name}"')
        }
        self._lines: list[int] = []
        self._line_range: Sequence[int] = ()
        self._texts: list[bytes] = []
        self._rows: list[Row] = []

    def fits(self, rows: list[Row]) -> bool:
        """Whether all rows are plain records, which need no look one by one."""
        if not self._in_place or self.width != len(self.state.columns):
            return False
        if set(map(len, rows)) != {self.width}:
            return False
        for position in range(min(self.width, 2)):
            cells = map(str.strip, map(itemgetter(position), rows))
            if not self._spellings.isdisjoint(map(str.casefold, cells)):
                return False
        return all(map(str.strip, map(itemgetter(0), rows))) or all(map(filled, rows))

    def has_known_name(self, row: Row) -> bool:
        """A quick test that every header passes."""
        if len(row) == self.width:
            row = row[:2]
        return any(cell.strip().casefold() in self._spellings for cell in row)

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

    def add_all(self, block: Block, rows: list[Row]) -> None:
        """Take a whole block that `fits`."""
        self._line_range = range(block.line, block.line + len(rows))
        self._texts = block.lines
        self._rows = rows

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
            row = row + [""] * missing
            body = text.rstrip(b"\r\n")
            text = body + self._dialect.delimiter.encode() * missing + text[len(body) :]
        self._lines.append(line)
        self._texts.append(text)
        self._rows.append(row)

    def batch(self) -> Batch:
        columns = self.state.columns
        records = Records(self._name, self._line_range or self._lines, self._texts, len(columns))
        return Batch(records, partial(items_of, columns, self._rows))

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
