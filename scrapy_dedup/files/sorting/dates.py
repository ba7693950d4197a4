"""Dates in text, as sort keys. Whether 1/2/2026 is in January is settled by its whole column."""

import datetime as dt
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import lru_cache
from typing import Any, NamedTuple

from scrapy_dedup.files.records import InputError, Records
from scrapy_dedup.files.sorting.keys import LAST, sortable
from scrapy_dedup.identity import paths
from scrapy_dedup.identity.placeholders import is_placeholder

_LONGEST = 64
_MONTH = r"""(
    jan(uary)? | feb(ruary)? | mar(ch)? | apr(il)? | may | june? | july? | aug(ust)?
    | sep(t|tember)? | oct(ober)? | nov(ember)? | dec(ember)?
) \.?"""
_TIME = r"(\d{1,2}(:\d\d){1,2} (\ ?[ap]m)? ,?\ )?"
_DAY = r"\d{1,2}(st|nd|rd|th|\.)?"
_WEEKDAY = r"([a-z]{3,9}\.?,?\ )?"
_DAY_AND_MONTH = r"(?P<a>\d{1,2}) (?P<mark>[-/.])\ ? (?P<b>\d{1,2}) (?P=mark)\ ? (\d{4}|\d\d)"
_DATE = re.compile(
    rf"""
    {_TIME} {_WEEKDAY} (
        {_DAY_AND_MONTH}
        | \d{{4}} [-/.年]\ ? \d{{1,2}} ([-/.月]\ ? \d{{1,2}} 日?)
        | \d{{1,2}} / \d{{4}}
        | {_DAY} (\ of|\ de)? [-/\ ] [^\W\d]{{3,10}} \.?,? (\ de)? [-/\ ] \d{{4}}  # any language
        | (\d{{4}} [-/\ ])? ({_DAY} [-/\ ]?)? {_MONTH} [-/,\ ]* \d{{1,4}} (st|nd|rd|th)?
    )
    ($ | [T,\ ] | \.(?!\d))
    """,
    re.VERBOSE | re.IGNORECASE,
)
"""Text that is meant as a date. dateutil alone would also read "12" and "1.5" as dates."""
_CLOCK = re.compile(r" (?P<time>\d{1,2}(:\d\d){1,2}( ?[AaPp][Mm])?( [A-Z]+| ?[-+][\d:]+)?)$")
_CJK_MARKS = str.maketrans("年月", "--", "日")
_NO_YEAR = dt.datetime(4, 1, 1)
_ZONE_HOURS = {
    "EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7,
    "CET": 1, "CEST": 2,
}  # fmt: skip


class Kind(Enum):
    """What a value says about its column."""

    BLANK = auto()
    OTHER = auto()
    UNREADABLE = auto()
    """It has the form of a date."""
    CLEAR = auto()
    DAY_FIRST = auto()
    MONTH_FIRST = auto()
    AMBIGUOUS = auto()


class _Reading(NamedTuple):
    kind: Kind
    day_first: bytes = LAST
    month_first: bytes = LAST


_BLANK = _Reading(Kind.BLANK)
_OTHER = _Reading(Kind.OTHER)


@dataclass
class Evidence:
    """How many values of each kind a column has, and the first of each."""

    counts: Counter[Kind] = field(default_factory=Counter)
    examples: dict[Kind, str] = field(default_factory=dict)

    def add(self, later: "Evidence") -> None:
        """Take in what a later part of the column shows."""
        self.counts += later.counts
        self.examples = later.examples | self.examples

    @property
    def mostly_dates(self) -> bool:
        """Whether at least half of the values that are there have the form of a date."""
        present = self.counts.total() - self.counts[Kind.BLANK]
        return present > 0 and 2 * self.counts[Kind.OTHER] <= present

    def choose(self, path: str, told: str | None) -> str:
        """Whether the column is "dmy" or "mdy". Raises InputError unless one fits all of it."""
        as_text = f"sort it as text with --sort-by {path}:text"
        for kind in (Kind.UNREADABLE, Kind.OTHER):
            if kind in self.examples:
                raise InputError(
                    f"{path!r} holds dates, but {self.examples[kind]} cannot be read as one. "
                    f"Fix it, convert it with --normalize {path}=module.function, or {as_text}."
                )
        day_first = self.examples.get(Kind.DAY_FIRST)
        month_first = self.examples.get(Kind.MONTH_FIRST)
        if day_first and month_first:
            raise InputError(
                f"{path!r} has the day first in {day_first} and the month first in {month_first}. "
                f"Fix one of them, or {as_text}."
            )
        misfit = {"dmy": month_first, "mdy": day_first, None: None}[told]
        if misfit:
            raise InputError(f"{misfit} does not fit {path}:{told}. Fix it, or drop :{told}.")
        if not (told or day_first or month_first) and Kind.AMBIGUOUS in self.examples:
            raise InputError(
                f"{self.examples[Kind.AMBIGUOUS]} could have the day or the month first. Say "
                f"which with --sort-by {path}:dmy or --sort-by {path}:mdy, or {as_text}."
            )
        return told or ("dmy" if day_first else "mdy")


def read_column(values: list[Any], records: Records) -> tuple[dict[str, list[bytes]], Evidence]:
    """The keys of `values` as "dmy" and as "mdy" dates, and what they say about their column."""
    readings = list(map(_read_value, values))
    kinds = [reading.kind for reading in readings]
    evidence = Evidence(Counter(kinds))
    for kind in evidence.counts:
        index = kinds.index(kind)
        evidence.examples[kind] = f"{values[index]!r:.70} ({records.place(index)})"
    keys = {
        "dmy": [reading.day_first for reading in readings],
        "mdy": [reading.month_first for reading in readings],
    }
    return keys, evidence


def _read_value(value: Any) -> _Reading:
    if isinstance(value, str) and len(value) <= _LONGEST:
        return _read_text(value)
    return _BLANK if paths.is_blank(value) else _OTHER


@lru_cache(maxsize=1 << 14)
def _read_text(text: str) -> _Reading:
    if is_placeholder(text):
        return _BLANK
    text = " ".join(text.split())
    match = _DATE.match(text)
    if match is None:
        return _OTHER
    try:
        moment = _parse(text)
        key = sortable(moment)
        if not match["a"] or int(match["a"]) == int(match["b"]):
            return _Reading(Kind.CLEAR, key, key)
        if {moment.day, moment.month} != {int(match["a"]), int(match["b"])}:
            return _Reading(Kind.UNREADABLE)
        if int(match["a"]) > 12:
            return _Reading(Kind.DAY_FIRST, day_first=key)
        if int(match["b"]) > 12:
            return _Reading(Kind.MONTH_FIRST, month_first=key)
        swapped = moment.replace(month=moment.day, day=moment.month)
        return _Reading(Kind.AMBIGUOUS, sortable(swapped), key)
    except (ValueError, OverflowError):
        return _Reading(Kind.UNREADABLE)


def _parse(text: str) -> dt.datetime:
    """The moment in `text`, with the month first where that is possible."""
    with suppress(ValueError):
        return dt.datetime.fromisoformat(text)

    # dateutil is slow, and a feed has far fewer days and times than moments.
    clock = _CLOCK.search(text)
    if clock:
        moment = _parse_part(text[: clock.start()])
        moment = dt.datetime.combine(moment, _parse_part(clock["time"]).timetz())
    else:
        moment = _parse_part(text)
    if moment.year == _NO_YEAR.year:
        raise ValueError("the year is missing")
    return moment


@lru_cache(maxsize=1 << 17)
def _parse_part(text: str) -> dt.datetime:
    from dateutil import parser  # slow to import, and most feeds have ISO dates

    return parser.parse(text.translate(_CJK_MARKS), default=_NO_YEAR, tzinfos=_zone)


def _zone(name: str | None, offset: int | None) -> int | None:
    """The seconds east of UTC. On its own, dateutil ignores a zone that it does not know."""
    if name is None or offset is not None:
        return offset
    if name not in _ZONE_HOURS:
        raise ValueError(f"the time zone {name} is unknown")
    return _ZONE_HOURS[name] * 3600
