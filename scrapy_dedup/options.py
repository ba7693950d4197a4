"""How a run treats its history: durations, bounds and policies, checked once."""

import math
import re
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from scrapy_dedup.errors import ConfigError

_UNITS = {"w": 604_800, "d": 86_400, "h": 3_600, "m": 60, "s": 1}
DEFAULT_TTL = 365 * _UNITS["d"]


def parse_duration(value: Any) -> float:
    """Seconds in a timedelta or in text such as "30d"; infinity for "forever"."""
    text = value.strip().lower() if isinstance(value, str) else ""
    seconds = value.total_seconds() if isinstance(value, timedelta) else 0
    if text == "forever":
        return math.inf
    # "M" could be meant as months, and reading it as minutes would forget everything.
    if (match := re.fullmatch(r"(\d+(?:\.\d+)?) ?([wdhms])", text)) and "M" not in value:
        seconds = float(match[1]) * _UNITS[match[2]]
    if seconds <= 0:
        raise ConfigError(
            f"{value!r} is no duration. Give a number above zero with its unit, "
            "such as '90s', '15m', '12h', '30d' or '2w'."
        )
    return seconds


def format_duration(seconds: float) -> str:
    """The shortest exact spelling, such as "30d"."""
    unit = next((unit for unit in "dhm" if seconds % _UNITS[unit] == 0), "s")
    return f"{seconds / _UNITS[unit]:g}{unit}"


def parse_count(value: Any) -> int:
    """A whole number above zero, from an int or from text."""
    if isinstance(value, str) and re.fullmatch(r"\d+(_\d+)*", value.strip()):
        value = int(value)
    if type(value) is not int or value < 1:
        raise ConfigError(f"{value!r} is no count. Give a whole number above zero, such as 10000.")
    return value


def parse_lease(value: Any) -> float:
    """A finite duration."""
    if math.isinf(seconds := parse_duration(value)):
        raise ConfigError("a dead run would keep its claims for good. Give a duration, as '30s'.")
    return seconds


@dataclass(frozen=True)
class Bounds:
    """How much a history remembers."""

    ttl: float = math.inf
    max_items: int | None = None
    refresh: bool = True

    @classmethod
    def parse(cls, ttl: Any = None, max_items: Any = None, refresh: bool = True) -> "Bounds":
        """Bounds from users' values. With neither bound, items last a year."""
        count = None if max_items is None else parse_count(max_items)
        if ttl is None:
            return cls(math.inf if count else DEFAULT_TTL, count, refresh)
        return cls(parse_duration(ttl), count, refresh)

    def __str__(self) -> str:
        what = f"the last {self.max_items:,} items" if self.max_items else "items"
        if math.isinf(self.ttl):
            return what if self.max_items else "items forever"
        since = "they were last seen" if self.refresh else "their delivery"
        return f"{what} for {format_duration(self.ttl)} after {since}"
