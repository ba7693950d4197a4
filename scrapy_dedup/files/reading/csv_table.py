"""The columns of all CSV inputs together, laid out as in the first."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import repeat

from scrapy_dedup.files.reading.csv_cells import clean, fold
from scrapy_dedup.files.reading.csv_dialect import Row
from scrapy_dedup.files.reading.csv_start import Start
from scrapy_dedup.files.records import Item

Columns = tuple[str, ...]


class Table:
    """The layout of the output. Columns are only ever added, at the end."""

    def __init__(self, start: Start, asked_for: Sequence[str]) -> None:
        self.dialect = start.dialect
        self.newline = start.newline
        self.has_header = start.has_header
        self._start = start
        self.asked_for = asked_for
        self.columns, _ = self.place(start.header, ())

    def place(self, header: Sequence[str], columns: Columns) -> tuple[Columns, list[int]]:
        """`columns` with those that `header` adds, and the position of each of its cells.

        A name is matched in any letter case, unless it has an exact match.
        """
        names = self._respell(_distinct_names(header))
        positions = {name: position for position, name in enumerate(columns)}
        exact = set(names)
        others = {fold(name): positions[name] for name in columns if name not in exact}
        added: list[str] = []
        places = []
        for name in names:
            if name in positions:
                places.append(positions[name])
            elif fold(name) in others:
                places.append(others.pop(fold(name)))
            else:
                places.append(len(columns) + len(added))
                added.append(name)
        return (*columns, *added), places

    def top(self, extra: Sequence[str]) -> bytes:
        """The first input's titles and header, with the columns that came since and `extra`."""
        text = b"".join(self._start.lines)
        if not self.has_header:
            return text
        added = [*self.columns[len(self._start.header) :], *extra]
        if added:
            return text.rstrip(b"\r\n") + self.render(["", *added])
        return text.rstrip(b"\r\n") + self.newline.encode()

    def render(self, cells: Sequence[str]) -> bytes:
        """One row, with its line ending."""
        return (self.dialect.join(cells) + self.newline).encode()

    def _respell(self, names: list[str]) -> list[str]:
        """Give a column the name that was asked for, if it alone has that in another case."""
        copies = Counter(map(fold, names))
        spellings = {fold(name): name for name in self.asked_for if copies[fold(name)] == 1}
        return [spellings.get(fold(name), name) for name in names]


def items_of(columns: Sequence[str], rows: Iterable[Row]) -> list[Item]:
    """Each row as a dict."""
    return list(map(dict, map(zip, repeat(columns), rows)))


def _distinct_names(header: Sequence[str]) -> list[str]:
    """A name of its own for each column: `price`, `price_2`, and `column_3` for an unnamed one."""
    cells = list(map(clean, header))
    given = set(cells)
    names: dict[str, None] = {}
    for position, cell in enumerate(cells, 1):
        base = cell or f"column_{position}"
        name = base
        copy = 1
        while name in names or (name != cell and name in given):
            copy += 1
            name = f"{base}_{copy}"
        names[name] = None
    return list(names)
