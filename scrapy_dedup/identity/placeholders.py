"""What sites and spiders write where they have no value: "N/A", "null", NaN."""

import datetime as dt
import math
from decimal import Decimal
from typing import Any

from scrapy_dedup.identity.canonical import MAX_DEPTH, plain
from scrapy_dedup.identity.items import COLLECTIONS, as_dict

# Part of the stored format.
WORDS = frozenset(
    {
        *("", "-", "--", "---", "\u2013", "\u2014", "?", "??", "???"),
        *("n/a", "n.a.", "n.a", "na", "#n/a", "<na>", "nan", "nat"),
        *("null", "(null)", "<null>", "\\n", "nil", "<nil>", "none", "(none)"),
        *("undefined", "[object object]", "unknown", "tba", "tbd"),
        *("not available", "not applicable", "not specified"),
    }
)
_LONGEST_WORD = max(map(len, WORDS))


def is_placeholder(value: Any, depth: int = 0) -> bool:
    """Whether `value` is blank, a placeholder, or a collection of nothing else."""
    if isinstance(value, str):
        return value.strip().lower() in WORDS
    if isinstance(value, int) or depth > MAX_DEPTH:
        return False
    if isinstance(value, float):
        return math.isnan(value)
    if value is None:
        return True
    if isinstance(value, COLLECTIONS):
        return all(is_placeholder(member, depth + 1) for member in value)
    fields = as_dict(value)
    if fields is not None:
        return is_placeholder(list(fields.values()), depth)
    if isinstance(value, Decimal):
        return value.is_nan()
    if isinstance(value, dt.datetime):
        return value != value  # pandas.NaT
    if isinstance(value, bytes):
        return is_placeholder(value.decode("latin-1"))
    built_in = plain(value)
    return type(built_in) is not type(value) and is_placeholder(built_in, depth + 1)


def has_placeholder(values: list[Any]) -> bool:
    """Whether any of `values` is one. It is quick for a column of text."""
    try:
        stripped = list(map(str.strip, values))
    except TypeError:
        return any(map(is_placeholder, values))
    if min(map(len, stripped), default=0) > _LONGEST_WORD:
        return False
    return not WORDS.isdisjoint(map(str.lower, stripped))
