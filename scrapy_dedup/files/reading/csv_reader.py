"""CSV and TSV, as Scrapy appends them and as spreadsheets save them."""

import logging

from scrapy_dedup.files.reading import csv_quotes
from scrapy_dedup.files.reading.blocks import Block, Ending, Reader, last_line_start
from scrapy_dedup.files.reading.csv_dialect import Row, Split
from scrapy_dedup.files.reading.csv_section import Section, State
from scrapy_dedup.files.reading.csv_start import CsvOptions, Start
from scrapy_dedup.files.reading.csv_table import Table
from scrapy_dedup.files.records import Batch, error_at

logger = logging.getLogger(__name__)

_LINES_TO_BACK_UP = 500
_LINES_LISTED = 10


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
    def state(self) -> State:
        return State(self._header, self._table.columns)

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

    def parse(self, block: Block, state: State) -> tuple[list[Batch], Ending]:
        block = block.ended(self.newline)
        top = len(self._start.lines) - block.line + 1
        if top > 0:
            block = block.after(top)
        section = self._section(state)
        told = self._options.header_lines or ()
        has_told_header = any(0 <= line - block.line < len(block.lines) for line in told)
        batch = None if has_told_header else section.regular_batch(block)
        if batch:
            return [batch], Ending(section.state, Block(b"", block.line))

        split = self._start.dialect.split(block.lines)
        header_lines: list[int] = []
        sections = self._row_by_row(block, split, section, header_lines)
        rest = block.after(split.ends[-1] if split.ends else 0)
        if split.problem and (block.last or not split.in_quotes):
            raise csv_quotes.broken_quotes(self.name, rest.line, split.problem)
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

    def _section(self, state: State) -> Section:
        return Section(self.name, self._start.dialect, self._table, state)

    def _row_by_row(
        self, block: Block, split: Split, section: Section, header_lines: list[int]
    ) -> list[Section]:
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
                section = self._section(State(row, section.state.columns))
                sections.append(section)
        return sections

    def _check_quotes(self, line: int, lines: list[bytes], block: Block, width: int) -> None:
        if self._options.quoting:
            return
        if csv_quotes.swallows_rows(lines, block.lines, self._start.dialect, width):
            raise csv_quotes.stray_quotes(self.name, line, lines)

    def _is_header(self, line: int, row: Row, section: Section, found: list[int]) -> bool:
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
