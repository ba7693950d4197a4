"""How a CSV file is written: its delimiter, and where its header is."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from scrapy_dedup.files.records import InputError
from scrapy_dedup.files.source import line_ending

_DELIMITERS = ",;\t|"
_SAMPLE = 200
_ADDRESS = re.compile(r"/|\w+://")
_NUMERIC = re.compile(r"[-+\d.,\s]*")


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    spaced: bool = False
    """Whether a space follows each delimiter, as in a file typed by hand."""
    above: int = 0
    """The rows before the header: titles, blank rows and Excel's `sep=` line."""

    def reader(self, lines: Iterable[str], strict: bool = True) -> Any:
        csv.field_size_limit(2**31 - 1)
        return csv.reader(
            lines, delimiter=self.delimiter, skipinitialspace=self.spaced, strict=strict
        )


@dataclass(frozen=True)
class Start:
    """The top of a file as one dialect reads it."""

    dialect: Dialect
    header: list[str]
    text: str
    """All of it up to and with the header, less the last line ending."""
    newline: str
    titled: bool
    score: tuple[float, int, int]
    """The share of rows that fit the header, then how high up and how wide the header is."""


def sniff(name: str, head: str, delimiter: str | None, prefer_tab: bool) -> Start:
    """The reading of `head` in which the rows fit the header best."""
    declared = re.match(r'(?i)"?sep=(.)"?[,;\t]*[\r\n]', head)
    lines = io.StringIO(head, newline="").readlines()
    candidates = delimiter or (declared[1] if declared else _DELIMITERS)
    starts = [_read(lines, Dialect(each), bool(declared)) for each in candidates]
    # A delimiter that the first line lacks is believed only if nearly all rows fit it.
    tables = [s for s in starts if len(s.header) > 1 and (not s.titled or s.score[0] >= 0.8)]
    tabbed = [start for start in tables or starts if start.dialect.delimiter == "\t"]
    if prefer_tab and tabbed:
        return tabbed[0]
    if not tables:
        return starts[0]
    best, *others = sorted(tables, key=lambda start: start.score, reverse=True)
    if others and others[0].score == best.score:
        raise InputError(
            f"{name}: both {best.dialect.delimiter!r} and {others[0].dialect.delimiter!r} could "
            "separate its columns. Say which with --delimiter."
        )
    return best


def filled(row: list[str]) -> int:
    return sum(1 for cell in row if cell.strip())


def _read(lines: list[str], dialect: Dialect, declared: bool) -> Start:
    reader = dialect.reader(lines, strict=False)
    sample = [(row, reader.line_num) for row in islice(reader, _SAMPLE)]
    numbered = [(at, row) for at, (row, _) in enumerate(sample) if at >= declared and filled(row)]
    if not numbered:
        return Start(replace(dialect, above=len(sample)), [], "", "\n", False, (0, 0, 0))
    rows = [row for _, row in numbered]
    titles = _titles(rows)
    above, header = numbered[titles]
    if not dialect.spaced and header[1:] and header[1].startswith(" "):
        return _read(lines, replace(dialect, spaced=True), declared)
    body = rows[titles + 1 :]
    fitting = sum(len(row) >= len(header) and not filled(row[len(header) :]) for row in body)
    end = sample[above][1]
    return Start(
        replace(dialect, above=above),
        header,
        "".join(lines[:end]).rstrip("\r\n"),
        line_ending(lines[end - 1]),
        titles > 0,
        (round(fitting / len(body), 1) if body else 1, -titles, len(header)),
    )


def _titles(rows: list[list[str]]) -> int:
    """How many of these rows, none of them blank, stand above the header."""
    if len(rows) < 2:
        return 0
    usual = Counter(map(filled, rows[1:])).most_common(1)[0][0]
    for count, row in enumerate(rows[:20]):
        # One cell, or a label and its value, over a table that is clearly wider. An unnamed
        # first column, as pandas writes it, makes no title.
        cells = filled(row)
        if cells < usual and (cells == 1 or cells == 2 < usual - 1) and (row[0] or usual > 2):
            continue
        # Under one name, "1,5", "Doe, Jane" or an address is a value and no header.
        numbers, phrase = all(map(_NUMERIC.fullmatch, row)), len(row) == 2 and row[1][:1] == " "
        return 0 if numbers or phrase or _ADDRESS.match(row[0]) else count
    return 0
