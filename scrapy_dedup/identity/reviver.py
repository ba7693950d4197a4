"""Guessing the item that a feed's record was written from."""

import ast
import datetime as dt
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from itertools import combinations, islice
from typing import Any, NamedTuple
from uuid import UUID

from scrapy_dedup.identity import paths
from scrapy_dedup.identity.canonical import MAX_DEPTH
from scrapy_dedup.identity.record import Record
from scrapy_dedup.identity.rule import Rule

MAX_CANDIDATES = 64
_MAX_ATTEMPTS = 1_000
_LONGEST_TEXT = 10_000

_Place = tuple[Any, ...]
"""The keys and list positions that lead to a value."""
_Choices = dict[int, int]
"""For some cells, by number, which of their readings to take."""


class _Spelling(NamedTuple):
    """One way in which exporters write a value as text."""

    pattern: str
    read: Callable[[str], list[Any]]
    """The values that the text may stand for, the likeliest first."""
    in_json: bool = False
    """Whether JSON feeds have it too. Otherwise only CSV does."""


def _read_literal(text: str) -> list[Any]:
    """CSV holds a nested item, or a list that is not all text, as Python prints it."""
    if re.search(r"\\[^\\'nrtxuU]", text):
        raise ValueError("Python would not print this, and warns when it reads it")
    value = ast.literal_eval(text)
    if not isinstance(value, (list, tuple, set, dict)):
        raise ValueError("not a collection")  # such as "(12)"
    return [value]


_CLOCK = r"\d\d:\d\d:\d\d(?:\.\d{6})?(?:[-+]\d\d:\d\d)?"
_WHOLE = r"-?(?:0|[1-9]\d{0,99})"
_SPELLINGS = {
    "decimal": _Spelling(
        rf"{_WHOLE}(?:\.\d+|(?:\.\d+)?E[-+]\d{{1,3}})|NaN|-?Infinity",
        lambda text: [Decimal(text)],
        in_json=True,
    ),
    "integer": _Spelling(_WHOLE, lambda text: [int(text)], in_json=True),
    "datetime": _Spelling(
        rf"\d{{4}}-\d\d-\d\d[T ]{_CLOCK}",
        lambda text: [dt.datetime.fromisoformat(text)],
        in_json=True,
    ),
    "date": _Spelling(r"\d{4}-\d\d-\d\d", lambda text: [dt.date.fromisoformat(text)], in_json=True),
    "time": _Spelling(_CLOCK, lambda text: [dt.time.fromisoformat(text)], in_json=True),
    "float": _Spelling(rf"{_WHOLE}(?:\.\d+)?e[-+]\d+|nan|-?inf", lambda text: [float(text)]),
    "boolean": _Spelling("True|False", lambda text: [text == "True"]),
    "empty": _Spelling("", lambda text: [None, []]),
    "uuid": _Spelling(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", lambda text: [UUID(text)]),
    "literal": _Spelling(r"[\[{(].*[\]})]", _read_literal),
    # Prose has a space after each comma. A joined list has at least one comma without.
    "list": _Spelling(r".*?,\S.*", lambda text: [text.split(","), set(text.split(","))]),
}
_ANY_SPELLING = re.compile(
    "|".join(f"(?P<{name}>{spelling.pattern})" for name, spelling in _SPELLINGS.items()),
    re.ASCII | re.DOTALL,
)


class _Cell(NamedTuple):
    """A text of the record that may have been another value."""

    place: _Place
    spelling: str
    readings: list[Any]
    """The likeliest value, then the text as it is, then any other values."""


_AS_TEXT = 1


class Reviver:
    """Guesses the items behind feed records, to find the entries that a crawl made for them.

    Only text that `rule` compares or watches is turned back.
    """

    def __init__(self, rule: Rule) -> None:
        self._rule = rule
        self._selected: tuple[str, ...] = ()
        if rule.fields and "*" not in rule.watch:
            self._selected = (*rule.fields, *rule.watch)

    def candidates(self, record: Mapping[str, Any]) -> Iterator[Record]:
        """At most 64 different guesses, the likeliest first. `record` itself is not one of them.

        Text that spells a number, a date or a time is turned back. If the record is all text, as
        one from CSV is, so are booleans, empty cells and lists. `record` is not changed.
        """
        cells = self._cells(record)
        if not cells:
            return
        tried = {(_AS_TEXT,) * len(cells)}
        for choices in islice(_choices(cells), _MAX_ATTEMPTS):
            picks = tuple(choices.get(number, 0) for number in range(len(cells)))
            if picks in tried:
                continue
            tried.add(picks)
            yield _revive(record, cells, picks)
            if len(tried) > MAX_CANDIDATES:
                return

    def _cells(self, record: Mapping[str, Any]) -> list[_Cell]:
        may_be_csv = all(isinstance(value, str) for value in record.values())
        selected = self._selected
        if any(paths.is_blank(paths.get(record, path)) for path in self._rule.fields):
            selected = ()  # an item with an incomplete key may be compared on all its fields
        cells = []
        for place, text in _texts(record, ()):
            match = _ANY_SPELLING.fullmatch(text)
            if match is None or not self._counts(place, selected):
                continue
            name = str(match.lastgroup)
            spelling = _SPELLINGS[name]
            if not spelling.in_json and not may_be_csv:
                continue
            try:
                likeliest, *others = spelling.read(text)
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                continue  # such as 2026-13-45, or "[sold]"
            cells.append(_Cell(place, name, [likeliest, text, *others]))
        return cells

    def _counts(self, place: _Place, selected: tuple[str, ...]) -> bool:
        """Whether the rule may look at the value in this place."""
        path = ".".join(map(str, place))
        if selected:
            return any(paths.overlap(path, chosen) for chosen in selected)
        if "key" in self._rule.spec or paths.is_within(path, self._rule.watch):
            return True
        return not paths.is_within(path, self._rule.exclude)


def _texts(value: Any, place: _Place) -> Iterator[tuple[_Place, str]]:
    if isinstance(value, Mapping):
        members: Any = value.items()
    else:
        members = enumerate(value)
    for key, member in members:
        if isinstance(member, str):
            if len(member) <= _LONGEST_TEXT:
                yield (*place, key), member
        elif isinstance(member, (dict, list)) and len(place) < MAX_DEPTH:
            yield from _texts(member, (*place, key))


def _choices(cells: list[_Cell]) -> Iterator[_Choices]:
    """Departures from the likeliest reading of every cell: none, then one, then two, ..."""
    departures = _departures(cells)
    for count in range(len(departures) + 1):
        for combination in combinations(departures, count):
            choices: _Choices = {}
            for departure in combination:
                choices.update(departure)
            yield choices


def _departures(cells: list[_Cell]) -> list[_Choices]:
    """Other readings for all cells of one spelling, then for all cells of one field.

    A spider tends to treat all its dates alike, and all the members of one list.
    """
    by_spelling = defaultdict(list)
    by_field = defaultdict(list)
    for number, cell in enumerate(cells):
        field = tuple(key for key in cell.place if not isinstance(key, int))
        by_spelling[cell.spelling].append(number)
        by_field[field, cell.spelling].append(number)
    groups = dict.fromkeys(map(tuple, [*by_spelling.values(), *by_field.values()]))
    departures = []
    for group in groups:
        for reading in range(_AS_TEXT, len(cells[group[0]].readings)):
            departures.append(dict.fromkeys(group, reading))
    return departures


def _revive(record: Mapping[str, Any], cells: list[_Cell], picks: tuple[int, ...]) -> Record:
    item = _copy(dict(record), 0)
    for cell, pick in zip(cells, picks, strict=True):
        *way, last = cell.place
        container = item
        for key in way:
            container = container[key]
        container[last] = cell.readings[pick]
    return Record(item)


def _copy(value: Any, depth: int) -> Any:
    if depth > MAX_DEPTH:
        return value
    if isinstance(value, dict):
        return {key: _copy(member, depth + 1) for key, member in value.items()}
    if isinstance(value, list):
        return [_copy(member, depth + 1) for member in value]
    return value
