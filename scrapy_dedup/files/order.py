"""Sort keys: any values as bytes that compare the way the values should."""

import datetime as dt
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from scrapy_dedup.errors import ConfigError, ItemError
from scrapy_dedup.files.feed import Feed
from scrapy_dedup.files.records import Item
from scrapy_dedup.identity import paths
from scrapy_dedup.identity.canonical import encode
from scrapy_dedup.identity.rule import Rule

_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,4})?\s*")
_REVERSED = bytes(range(255, -1, -1))
_LAST = b"\xff"


@dataclass(frozen=True)
class Column:
    path: str
    descending: bool = False
    numeric: bool = False

    @classmethod
    def parse(cls, text: str) -> "Column":
        """From PATH[:desc][:num]."""
        path, options = re.findall(r"(?s)^(.*?)((?::(?:asc|desc|num))*)$", text)[0]
        if not path:
            raise ConfigError(f"--sort-by {text!r} names no path. Write, say, price:desc:num.")
        return cls(path, ":desc" in options, ":num" in options)

    def key(self, item: Item) -> bytes:
        value = paths.get(item, self.path)
        if paths.is_blank(value):
            return _LAST  # in either direction: a gap should never pick the copy that wins
        key = sortable(number(value, self.path) if self.numeric else value)
        return key.translate(_REVERSED) if self.descending else key


def sort_key(
    feed: Feed, rule: Rule | None, columns: Sequence[Column], view: Rule
) -> Callable[[Item], bytes]:
    """Order by the values that `rule` compares, if given, then by `columns` as `view` has them."""
    selected = [Column(path) for path in rule.fields] if rule else []

    def compared(rule: Rule, item: Item) -> bytes:
        if selected:
            whole = rule.whole(item)
            return b"".join([column.key(whole) for column in selected])
        values, missing = rule.compared(item)
        if missing:
            return _LAST
        # A table's columns have an order. The fields of JSON objects have none but their names'.
        return sortable(list(values.values()) if feed.table and not rule.selective else values)

    def key(item: Item) -> bytes:
        seen = view.whole(item)
        by_columns = b"".join([column.key(seen) for column in columns])
        return compared(rule, item) + by_columns if rule else by_columns

    return key


def number(value: Any, path: str) -> Decimal:
    """The exact number that a value is, or that its text spells."""
    if isinstance(value, str):
        if _NUMBER.fullmatch(value):
            return Decimal(value)
    elif type(value) in (int, float, Decimal) and (exact := Decimal(str(value))).is_finite():
        return exact
    raise ItemError(
        f"{path!r} is {value!r:.60}, which is no number such as -1234.5. Mend it, or convert it "
        "with a function: --normalize PATH=module.function."
    )


def sortable(value: Any) -> bytes:
    """Booleans, then numbers, text, dates, lists, mappings, and None last.

    No key is the start of another, so keys can be joined, and inverted to reverse the order.
    """
    if isinstance(value, str):
        return b"\x30" + _terminated(value.encode("utf-8", "surrogatepass"))
    if value is None:
        return b"\xf0"
    if isinstance(value, bool):
        return b"\x11" if value else b"\x10"
    if isinstance(value, int | float | Decimal):
        return _number(value if isinstance(value, Decimal) else Decimal(str(value)))
    if isinstance(value, dt.datetime) and value.tzinfo:
        value = value.astimezone(dt.UTC)
    if isinstance(value, dt.date | dt.time):
        return b"\x40" + sortable(value.isoformat())
    if isinstance(value, dt.timedelta):
        return sortable(value.total_seconds())
    if isinstance(value, list | tuple):
        return b"\x50" + b"".join(map(sortable, value)) + b"\x01"
    if isinstance(value, dict):
        pairs = (sortable(pair) for pair in value.items() if pair[1] is not None)
        return b"\x60" + b"".join(sorted(pairs)) + b"\x01"
    return b"\x70" + _terminated(encode(value))


def _terminated(data: bytes) -> bytes:
    return data.replace(b"\0", b"\0\xff") + b"\0\0"


def _number(value: Decimal) -> bytes:
    if value.is_nan():
        return b"\x25"
    if value.is_infinite():
        return b"\x24" if value > 0 else b"\x20"
    if not value:
        return b"\x22"
    digits = f"{value:e}".partition("e")[0].lstrip("-").replace(".", "").rstrip("0")
    size = (value.adjusted() + 2**63).to_bytes(8) + digits.encode() + b"\0"
    return b"\x23" + size if value > 0 else b"\x21" + size.translate(_REVERSED)
