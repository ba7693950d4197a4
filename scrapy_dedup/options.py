"""Durations, counts and bounds, as users write them."""

import math
import re
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from scrapy_dedup.errors import ConfigError

DAY = 86_400
DEFAULT_TTL = 365 * DAY
_UNITS = {"w": 7 * DAY, "d": DAY, "h": 3_600, "m": 60, "s": 1}
# A capital M could mean months, and reading it as minutes would forget everything.
_DURATION = re.compile(r"(\d+(?:\.\d+)?) ?([wdhmsWDHS])")


def parse_duration(value: Any) -> float:
    """Seconds in a timedelta or in text such as "30d"; infinity for "forever"."""
    seconds = 0.0
    if isinstance(value, timedelta):
        seconds = value.total_seconds()
    elif isinstance(value, str):
        seconds = _seconds_in(value.strip())
    if seconds <= 0:
        raise ConfigError(
            f"{value!r} is not a valid duration. Give a number above zero with its unit, "
            "such as '90s', '15m', '12h', '30d' or '2w'."
        )
    return seconds


def _seconds_in(text: str) -> float:
    if text.lower() == "forever":
        return math.inf
    match = _DURATION.fullmatch(text)
    if match is None:
        return 0
    number, unit = match.groups()
    return float(number) * _UNITS[unit.lower()]


def format_duration(seconds: float) -> str:
    """The shortest exact spelling, such as "30d"."""
    for unit in "dhm":
        if seconds % _UNITS[unit] == 0:
            return f"{seconds / _UNITS[unit]:g}{unit}"
    return f"{seconds:g}s"


def parse_count(value: Any, minimum: int = 1) -> int:
    """A whole number, from an int or from text."""
    if isinstance(value, str) and re.fullmatch(r"\d+(_\d+)*", value.strip()):
        value = int(value)
    if type(value) is not int or value < minimum:
        raise ConfigError(f"{value!r} is not a valid count. Give a whole number from {minimum} up.")
    return value


def parse_share(value: Any) -> float:
    """A fraction from 0 to 1, from text such as "50%"."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?%", str(value).strip())
    if match is None or float(match[1]) > 100:
        raise ConfigError(f"{value!r} is not a valid share. Give '0%' to '100%'.")
    return float(match[1]) / 100


def parse_lease(value: Any) -> float:
    """A finite duration."""
    seconds = parse_duration(value)
    if math.isinf(seconds):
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
        if max_items is not None:
            max_items = parse_count(max_items)
        if ttl is not None:
            return cls(parse_duration(ttl), max_items, refresh)
        if max_items:
            return cls(math.inf, max_items, refresh)
        return cls(DEFAULT_TTL, None, refresh)

    def __str__(self) -> str:
        what = "items"
        if self.max_items:
            what = f"the last {self.max_items:,} items"
        if math.isinf(self.ttl):
            return what if self.max_items else "items forever"
        since = "they were last seen" if self.refresh else "their delivery"
        return f"{what} for {format_duration(self.ttl)} after {since}"
