"""Any value as bytes that compare the way the values should."""

import datetime as dt
from decimal import Decimal
from typing import Any

from scrapy_dedup.identity.canonical import encode

LAST = b"\xff"
"""Sorts after every key, inverted or not."""
_INVERTED = bytes(range(255, -1, -1))


def sortable(value: Any) -> bytes:
    """Booleans, then numbers, text, dates, lists, mappings, and None last.

    No key is the start of another, so keys can be joined, and inverted to reverse the order.
    """
    if isinstance(value, str):
        return b"\x30" + _terminated(value.encode("utf-8", "surrogatepass"))
    if isinstance(value, Decimal):
        return _number(value)
    if value is None:
        return b"\xf0"
    if isinstance(value, bool):
        return b"\x11" if value else b"\x10"
    if isinstance(value, int | float):
        return _number(Decimal(str(value)))
    if isinstance(value, dt.datetime) and value.tzinfo:
        value = value.astimezone(dt.UTC).replace(tzinfo=None)
    if isinstance(value, dt.date | dt.time):
        return b"\x40" + sortable(value.isoformat())
    if isinstance(value, dt.timedelta):
        return sortable(value.total_seconds())
    if isinstance(value, list | tuple):
        return b"\x50" + b"".join(map(sortable, value)) + b"\x01"
    if isinstance(value, dict):
        pairs = [sortable(pair) for pair in value.items() if pair[1] is not None]
        return b"\x60" + b"".join(sorted(pairs)) + b"\x01"
    return b"\x70" + _terminated(encode(value))


def inverted(key: bytes) -> bytes:
    """The key that sorts the other way. A gap stays last: it must not pick the copy that wins."""
    return LAST if key == LAST else key.translate(_INVERTED)


def _terminated(data: bytes) -> bytes:
    return data.replace(b"\0", b"\0\xff") + b"\0\0"


def _number(value: Decimal) -> bytes:
    if value.is_nan():
        return b"\x25"
    if value.is_infinite():
        return b"\x24" if value > 0 else b"\x20"
    if not value:
        return b"\x22"
    mantissa = f"{value:e}".partition("e")[0]
    digits = mantissa.lstrip("-").replace(".", "").rstrip("0")
    size = (value.adjusted() + 2**63).to_bytes(8) + digits.encode() + b"\0"
    if value > 0:
        return b"\x23" + size
    return b"\x21" + size.translate(_INVERTED)
