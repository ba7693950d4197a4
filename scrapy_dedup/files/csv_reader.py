"""CSV and TSV, as Scrapy appends them and as spreadsheets save them."""

import csv
import io
import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import chain, islice, pairwise, repeat
from operator import itemgetter

from scrapy_dedup.files.csv_dialect import Dialect, Start, filled
from scrapy_dedup.files.records import BATCH, Batch, Item, Names, broken
from scrapy_dedup.files.source import BOM, split_lines

logger = logging.getLogger(__name__)

_MARKED = ("{}", BOM + "{}", BOM + '"{}"')
_Rows = list[list[str]]
_Chunk = tuple[Sequence[int], list[str], _Rows]


class Table:
    """The columns of all inputs together, laid out as in the first. Columns are only added."""

    def __init__(self, start: Start) -> None:
        self.columns: list[str] = []
        self.delimiter = start.dialect.delimiter
        self.spaced = start.dialect.spaced
        self.newline = start.newline
        self._start = start
        self.place(start.header)

    def place(self, header: list[str]) -> list[int]:
        """The position in the table of each column in `header`."""
        names = _names(header)
        others = {_fold(name): name for name in self.columns if name not in names}
        names = [name if name in self.columns else others.pop(_fold(name), name) for name in names]
        self.columns += [name for name in names if name not in self.columns]
        return [self.columns.index(name) for name in names]

    def respell(self, wanted: Sequence[str]) -> None:
        """Give each of these names to the one column that has it in another letter case."""
        for name in wanted:
            alike = [column for column in self.columns if _fold(column) == _fold(name)]
            if len(alike) == 1 and alike[0] not in wanted:
                self.columns[self.columns.index(alike[0])] = name

    def top(self, extra: Sequence[str]) -> str:
        """The first input's titles and header, with the columns that came since."""
        added = [*self.columns[len(self._start.header) :], *extra]
        return self._start.text + (self.render(["", *added]) if added else self.newline)

    def render(self, cells: Sequence[str]) -> str:
        text = io.StringIO()
        # With CRLF as the ending, a cell that holds either character gets its quotes.
        csv.writer(text, delimiter=self.delimiter, lineterminator="\r\n").writerow(cells)
        return text.getvalue()[:-2] + self.newline


class Reader:
    """Turns the rows of one file into records of a table."""

    def __init__(self, name: str, dialect: Dialect, table: Table) -> None:
        self._name = name
        self._dialect = dialect
        self._table = table
        self._header: list[str] = []
        self._places: list[int] = []
        self._known: set[str] = set()
        self._as_is = False

    def read(self, blocks: Iterator[str]) -> Iterator[Batch]:
        above, repeats = self._dialect.above, []
        for lines, texts, rows in self._chunks(blocks):
            if self._regular(rows):
                yield self._batch(lines, texts, rows)
                continue
            done: tuple[list[int], list[str], _Rows] = [], [], []
            for line, text, row in zip(lines, texts, rows, strict=True):
                above -= 1
                if above >= 0 or not filled(row):
                    continue
                if not self._header:
                    self._adopt(row)
                elif self._is_header(row):
                    yield self._batch(*done)
                    done = [], [], []
                    self._adopt(row)
                    repeats.append(line)
                else:
                    text, row = self._fit(line, text, row)
                    done[0].append(line)
                    done[1].append(text)
                    done[2].append(row)
            yield self._batch(*done)
        if repeats:
            more = f" and {len(repeats) - 1:,} more" if repeats[1:] else ""
            logger.info("%s: the header comes again on line %d%s.", self._name, repeats[0], more)

    def _chunks(self, blocks: Iterator[str]) -> Iterator[_Chunk]:
        """Rows, each with its text and first line."""
        unused: list[str] = []

        def noted(lines: list[str]) -> list[str]:
            unused.extend(lines)
            return lines

        source = map(noted, split_lines(blocks, self._table.newline))
        reader = self._dialect.reader(chain.from_iterable(source))
        used = 0
        while True:
            try:
                # No more than has been read already, which keeps a batch of long rows small.
                rows = list(islice(reader, max(1, min(BATCH, len(unused)))))
            except csv.Error as error:
                raise broken(
                    self._name,
                    used + self._bounds(unused)[-1] + 1,
                    f"broken CSV ({error}). Close the quotes, and double any within a cell.",
                ) from None
            if not rows:
                return
            texts = unused[: reader.line_num - used]
            del unused[: len(texts)]
            if len(texts) == len(rows):
                yield range(used + 1, reader.line_num + 1), texts, rows
            else:
                spans = list(pairwise(self._bounds(texts)))
                texts = ["".join(texts[start:end]) for start, end in spans]
                yield [used + start + 1 for start, _ in spans], texts, rows
            used = reader.line_num

    def _bounds(self, lines: list[str]) -> list[int]:
        """Where the rows in `lines` start and end, up to a broken one."""
        reader, bounds = self._dialect.reader(lines), [0]
        with suppress(csv.Error):
            for _ in reader:
                bounds.append(reader.line_num)
        return bounds

    def _regular(self, rows: _Rows) -> bool:
        """Whether all are plain records, which need no look one by one."""
        width = len(self._table.columns)
        if not self._as_is or len(self._header) != width or set(map(len, rows)) != {width}:
            return False
        first = set(map(str.casefold, map(str.strip, map(itemgetter(0), rows))))
        return self._known.isdisjoint(first) and ("" not in first or all(map(filled, rows)))

    def _is_header(self, row: list[str]) -> bool:
        """Whether `row` starts an appended run, whose columns may have moved, come or gone."""
        width = len(self._header)
        if len(row) == width and row[0].strip().casefold() not in self._known:
            return False
        if width == len(row) == 1:
            return _names(row) == _names(self._header)
        cells, names = list(map(_fold, row)), list(map(_fold, self._header))
        if sorted(cells) == sorted(names):
            return True
        known = len(self._known.intersection(cells) - {""})
        whole = set(names) <= set(cells)
        return (known > 1 and (whole or known == len(row))) or (known > 2 and 2 * known > len(row))

    def _adopt(self, header: list[str]) -> None:
        table, dialect = self._table, self._dialect
        self._header, self._places = header, table.place(header)
        names = set(map(_fold, [*header, *table.columns]))
        # Files joined by `cat` keep their byte order marks.
        self._known = {mark.format(name) for name in names for mark in _MARKED}
        same_dialect = (dialect.delimiter, dialect.spaced) == (table.delimiter, table.spaced)
        self._as_is = same_dialect and self._places == list(range(len(header)))

    def _fit(self, line: int, text: str, row: list[str]) -> tuple[str, list[str]]:
        """The record with the table's columns, and its text, changed no more than that needs."""
        table, width = self._table, len(self._header)
        if filled(row[width:]):
            raise broken(
                self._name,
                line,
                f"{len(row)} cells under a header of {width}. Put quotes around a cell that holds "
                f"{self._dialect.delimiter!r}, or name the right --delimiter.",
            )
        if self._as_is and len(row) <= width:
            gap, body = len(table.columns) - len(row), text.rstrip("\r\n")
            return body + table.delimiter * gap + text[len(body) :], row + [""] * gap
        cells = [""] * len(table.columns)
        for place, cell in zip(self._places, row, strict=False):
            cells[place] = cell
        return table.render(cells), cells

    def _batch(self, lines: Sequence[int], texts: list[str], rows: _Rows) -> Batch:
        return Batch(self._name, lines, texts, cache(partial(_items, self._table.columns[:], rows)))


def _items(columns: list[str], rows: _Rows, names: Names) -> list[Item]:
    if not names or not {*names} <= {*columns}:
        return list(map(dict, map(zip, repeat(columns), rows)))
    pick = itemgetter(*map(columns.index, names))
    if len(names) == 1:
        return [{names[0]: cell} for cell in map(pick, rows)]
    return list(map(dict, map(zip, repeat(names), map(pick, rows))))


def _clean(cell: str) -> str:
    return (cell[1:].strip('"') if cell.startswith(BOM) else cell).strip()


def _fold(cell: str) -> str:
    return _clean(cell).casefold()


def _names(header: list[str]) -> list[str]:
    """A name of its own for each column: `price`, `price_2`, and `column_3` for an unnamed one."""
    given = list(map(_clean, header))
    names: dict[str, None] = {}
    for position, cell in enumerate(given, 1):
        name = base = cell or f"column_{position}"
        copy = 1
        while name in names or (name != cell and name in given):
            copy += 1
            name = f"{base}_{copy}"
        names[name] = None
    return list(names)
