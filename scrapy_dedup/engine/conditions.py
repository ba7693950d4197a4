"""Conditions: which differences in a watched value count as a change."""

import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from enum import Enum, auto
from typing import Any

from scrapy_dedup.errors import ConfigError, closest
from scrapy_dedup.identity import functions, paths
from scrapy_dedup.identity.numbers import read_number
from scrapy_dedup.identity.rule import Rule
from scrapy_dedup.log import logger

_THRESHOLD = re.compile(r"(?P<sign>[-+]?) ?(?P<amount>\d+\.?\d*|\.\d+) ?(?P<percent>%?)")
_IMPORT_PATH = re.compile(r"[^\W\d]\w*([.:]\w+)+")
_WORDS = {"up": "+0", "down": "-0"}
_DIRECTIONS = {"+": 1, "-": -1, "": 0}


class Effect(Enum):
    """What a difference from the reference means."""

    COUNTS = auto()
    TOO_SMALL = auto()
    """The reference stays, so drifts add up."""
    OTHER_WAY = auto()
    """The new value becomes the reference, in silence."""
    BLANK = auto()
    """As if the value had not been seen."""


Condition = Callable[[Any, Any], Effect]
"""Gets the reference and a value that differs from it."""


def parse_conditions(given: Any, rule: Rule) -> dict[str, Condition]:
    """The conditions in a mapping of watched paths. Raises ConfigError."""
    if not isinstance(given, Mapping):
        raise ConfigError("map watched paths to conditions, as {'price': '-2%'}.")
    for path in given:
        if not isinstance(path, str) or not _is_watched(path, rule):
            raise ConfigError(
                f"{path!r} is not a watched path, so it never changes an item. "
                f"The watched paths are: {closest(str(path), rule.watch)}."
            )
    return {path: _parse(path, condition) for path, condition in given.items()}


def _is_watched(path: str, rule: Rule) -> bool:
    if "*" in rule.watch:
        return path != "*"
    return paths.is_within(path, rule.watch)


def _parse(path: str, given: Any) -> Condition:
    text = str(given).strip()
    if callable(given) or _IMPORT_PATH.fullmatch(text):
        return _UserFunction(path, functions.resolve(given))
    if text.lower() == "present":
        return _present
    match = _THRESHOLD.fullmatch(_WORDS.get(text.lower(), text))
    if match is None:
        raise ConfigError(
            f"{given!r} is not a valid condition. Use one such as '2%', '-2%', '+5', 'up', "
            "'down' or 'present', or a function."
        )
    return _Threshold(_DIRECTIONS[match["sign"]], Decimal(match["amount"]), bool(match["percent"]))


def _present(old: Any, new: Any) -> Effect:
    if paths.is_blank(new) or new != new:  # NaN is how a table library writes a blank
        return Effect.BLANK
    return Effect.COUNTS


class _Threshold:
    def __init__(self, direction: int, amount: Decimal, is_percent: bool) -> None:
        self._direction = direction
        self._amount = amount
        self._is_percent = is_percent

    def __call__(self, old: Any, new: Any) -> Effect:
        before = read_number(old)
        after = read_number(new)
        if before is None or after is None:
            return _present(old, new)
        move = after - before
        if move * self._direction < 0:
            return Effect.OTHER_WAY
        needed = self._amount
        if self._is_percent:
            needed = abs(before) * self._amount / 100
        if move and abs(move) >= needed:
            return Effect.COUNTS
        return Effect.TOO_SMALL


class _UserFunction:
    def __init__(self, path: str, function: Any) -> None:
        if not callable(function):
            raise ConfigError(f"{function!r} is not a function of the old and the new value.")
        self._path = path
        self._function = function
        self._has_failed = False

    def __call__(self, old: Any, new: Any) -> Effect:
        try:
            return Effect.COUNTS if self._function(old, new) else Effect.TOO_SMALL
        except Exception:
            if not self._has_failed:
                self._has_failed = True
                logger.exception("The condition on %r raised, so the change counts.", self._path)
            return Effect.COUNTS
