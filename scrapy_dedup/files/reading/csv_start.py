"""The top of a CSV file: its delimiter, and which row is its header.

A row that is taken for a title or a header drops out of every comparison. So this module decides
only where the signs are clear, and otherwise asks for --header.
"""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from scrapy_dedup.files.reading import csv_cells, csv_quotes
from scrapy_dedup.files.reading.blocks import line_ending
from scrapy_dedup.files.reading.csv_cells import filled, fold
from scrapy_dedup.files.reading.csv_dialect import Dialect, Row
from scrapy_dedup.files.records import InputError, error_at

logger = logging.getLogger(__name__)

_DELIMITERS = ",;\t|"
_EXCEL_LINE = re.compile(r'(?i)"?sep=(.)"?[,;\t]*[\r\n]')
_SAMPLE_LINES = 200
_MOST_TITLES = 20
_GOOD_FIT = 0.8


@dataclass(frozen=True)
class CsvOptions:
    """What the user has said about the CSV inputs."""

    delimiter: str | None = None
    quoting: str | None = None
    """One of "standard" and "none", or None if they have not said."""
    header_lines: Sequence[int] | None = None
    """The lines that are headers, in order; empty if no line is."""
    columns: Sequence[str] = ()
    """The names that the command asks for."""


@dataclass(frozen=True)
class Start:
    """What stands above the first record of a file."""

    dialect: Dialect
    header: Row
    """Empty cells, if the file has no header."""
    lines: list[bytes]
    """The header's lines, and all before it."""
    newline: str
    has_header: bool


class _Line(NamedTuple):
    first: int
    last: int
    cells: Row


@dataclass(frozen=True)
class _Reading:
    """The top of a file as one dialect reads it."""

    dialect: Dialect
    rows: list[_Line]
    """The rows that are not blank."""
    titles: int
    """How many of them stand above the one that is most like a header."""

    @property
    def header(self) -> _Line:
        return self.rows[self.titles]

    @property
    def body(self) -> list[Row]:
        return [row.cells for row in self.rows[self.titles + 1 :]]

    @property
    def fit(self) -> float:
        """The share of the body that has the header's width."""
        width = len(self.header.cells)
        fits = [len(row) >= width and not filled(row[width:]) for row in self.body]
        return sum(fits) / len(fits) if fits else 1

    @property
    def score(self) -> tuple[float, int, int]:
        return self.fit, -self.titles, len(self.header.cells)


def find_start(name: str, head: bytes, options: CsvOptions, prefer_tab: bool) -> Start | None:
    """How the file that begins with `head` is laid out, or None if it has only blank rows."""
    lines = head.splitlines(keepends=True)
    declared = _EXCEL_LINE.match(lines[0].decode())
    skipped = 1 if declared else 0
    if options.header_lines:
        skipped = options.header_lines[0] - 1
    delimiters = _DELIMITERS
    if options.delimiter:
        delimiters = options.delimiter
    elif declared:
        delimiters = declared[1]
    readings = [
        _read(lines, skipped, Dialect(delimiter, quoted=options.quoting != "none"), options)
        for delimiter in delimiters
    ]
    found = [reading for reading in readings if reading]
    if options.header_lines and not all(_starts_at(each, skipped + 1) for each in readings):
        raise error_at(name, skipped + 1, "there is no header on this line. Check --header.")
    if len(found) < len(readings):  # under one delimiter, all rows are blank
        return None

    reading = _choose(name, found, prefer_tab)
    header = reading.header
    newline = line_ending(lines[header.last - 1])
    if options.header_lines is not None and not options.header_lines:
        width = max(len(row.cells) for row in reading.rows)
        return Start(reading.dialect, ("",) * width, lines[:skipped], newline, has_header=False)
    record = lines[header.first - 1 : header.last]
    csv_quotes.check_header(name, header.first, record, reading.dialect, options.quoting)
    if options.header_lines is None:
        _check_header(name, reading, options)
    return Start(reading.dialect, header.cells, lines[: header.last], newline, has_header=True)


def _read(
    lines: list[bytes], skipped: int, dialect: Dialect, options: CsvOptions
) -> _Reading | None:
    while skipped < len(lines) and not lines[skipped].strip(f" \r\n{dialect.delimiter}".encode()):
        skipped += 1
    split = dialect.split(lines[skipped : skipped + _SAMPLE_LINES], strict=False)
    rows = [
        _Line(skipped + start + 1, skipped + end, cells)
        for start, end, cells in zip([0, *split.ends], split.ends, split.rows, strict=False)
        if filled(cells)
    ]
    if not rows:
        return None
    titles = 0
    if options.header_lines is None and not _is_asked_for(rows[0].cells, options):
        titles = _count_titles(rows)
    header = rows[titles].cells
    if not dialect.spaced and len(header) > 1 and header[1].startswith(" "):
        return _read(lines, skipped, replace(dialect, spaced=True), options)
    return _Reading(dialect, rows, titles)


def _starts_at(reading: _Reading | None, line: int) -> bool:
    return reading is not None and reading.header.first == line


def _count_titles(rows: list[_Line]) -> int:
    """How many rows stand above the one that is most like a header."""
    if len(rows) < 2:
        return 0
    first, second = rows[:2]
    counts = Counter(filled(row.cells) for row in rows[1:])
    usual = max(counts.most_common(1)[0][0], filled(second.cells))
    unnamed_index = not first.cells[0].strip()  # as pandas writes it
    if filled(first.cells) + unnamed_index >= usual:
        apart = second.first > first.last + 1
        below = [row.cells for row in rows[2:]]
        is_other = set(map(fold, first.cells)).isdisjoint(map(fold, second.cells))
        return int(apart and is_other and csv_cells.stands_out(second.cells, below))
    for count, row in enumerate(rows[:_MOST_TITLES]):
        if filled(row.cells) < usual:
            continue
        is_phrase = len(row.cells) == 2 and row.cells[1].startswith(" ")  # "Doe, Jane"
        if csv_cells.could_be_header(row.cells) and not is_phrase:
            return count
        break
    return 0


def _choose(name: str, readings: list[_Reading], prefer_tab: bool) -> _Reading:
    """The reading in which the rows fit the header best."""
    # A delimiter that the first row lacks is believed only if nearly all rows fit it.
    tables = [
        reading
        for reading in readings
        if len(reading.header.cells) > 1 and (not reading.titles or reading.fit >= _GOOD_FIT)
    ]
    for reading in tables or readings:
        if prefer_tab and reading.dialect.delimiter == "\t":
            return reading
    if not tables:
        return readings[0]
    best, *others = sorted(tables, key=lambda reading: reading.score, reverse=True)
    if others and others[0].score == best.score:
        raise InputError(
            f"{name}: both {best.dialect.delimiter!r} and {others[0].dialect.delimiter!r} could "
            "separate its columns. Say which with --delimiter."
        )
    return best


def _check_header(name: str, reading: _Reading, options: CsvOptions) -> None:
    """Refuse a header that may be a record, and name the rows that are taken for titles."""
    first = reading.rows[0].first
    line = reading.header.first
    shown = reading.dialect.delimiter.join(reading.header.cells)[:60]
    if reading.titles and not _are_clearly_titles(reading, options):
        raise InputError(
            f"{name}: the header could be line {first} or line {line} ({shown!r}). Say which with "
            f"--header {first} or --header {line}. If line {line} starts an appended run with "
            f"other columns, give both: --header {first},{line}."
        )
    if reading.titles:
        logger.info(
            "%s: line %d is the header (%r), and what stands above it is a title, not a record. "
            "If that is wrong, give the header's line with --header.",
            *(name, line, shown),
        )
        return
    cell = csv_cells.record_cell(reading.header.cells, reading.body)
    if cell is not None and not _is_asked_for(reading.header.cells, options):
        raise error_at(
            name,
            line,
            f"this should be the header, but {cell!r:.60} looks like a value. If the file has no "
            f"header, add --header 0. Otherwise give the header's line, as in --header {line}.",
        )


def _are_clearly_titles(reading: _Reading, options: CsvOptions) -> bool:
    titles = reading.rows[: reading.titles]
    header = reading.header
    if not all(_is_one_text(title.cells) for title in titles):
        return False
    if len(titles) == 1 and _is_asked_for(header.cells, options):
        return True
    if len(titles) == 1 and csv_cells.stands_out(header.cells, reading.body):
        return True
    # A lone word could be a column's name or value. A phrase above a blank row is a title.
    apart = header.first > titles[-1].last + 1
    body = reading.rows[reading.titles + 1 :]
    double_spaced = bool(body) and body[0].first > header.last + 1
    phrases = all(len(title.cells) > 1 or " " in title.cells[0].strip() for title in titles)
    return apart and phrases and not double_spaced


def _is_one_text(row: Row) -> bool:
    """Whether a row is one cell, or one sentence that its commas have split."""
    return filled(row) == 1 or all(cell.startswith(" ") for cell in row[1:] if cell)


def _is_asked_for(row: Row, options: CsvOptions) -> bool:
    """Whether the command names one of these cells as a column."""
    return not set(map(fold, options.columns)).isdisjoint(map(fold, row))
