"""One unambiguous encoding for every value that counts as the same.

The encoding is MessagePack with sorted keys. What MessagePack cannot hold goes into extension
types. These bytes are part of the stored format: see docs/format.md.
"""

import datetime as dt
import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from decimal import Decimal
from enum import Enum, IntEnum
from functools import lru_cache
from itertools import chain
from pathlib import PurePath
from typing import Any
from uuid import UUID

from msgspec.msgpack import Encoder, Ext

from scrapy_dedup.errors import ItemError
from scrapy_dedup.identity.items import SEQUENCES, SETS, reader

MAX_DEPTH = 100
MAX_EXPONENT = 10_000
TOO_DEEP = f"it contains itself or is nested more than {MAX_DEPTH} levels deep"

_pack = Encoder(order="sorted").encode
_PLAIN = frozenset({str, int, bool, bytes})
_EPOCH = dt.datetime(1970, 1, 1)


class _Tag(IntEnum):
    INTEGER = 1
    DECIMAL = 2
    NAN = 3
    TEXT = 4
    SET = 5
    MAPPING = 6
    INSTANT = 7
    DATETIME = 8
    DATE = 9
    TIME = 10
    DURATION = 11
    UUID = 12
    PATH = 13


class _UnfitError(Exception):
    def __init__(self, problem: str) -> None:
        self.problem = problem
        self.path: list[Any] = []


def encode(value: Any) -> bytes:
    """The canonical bytes of `value`. Raises ItemError, with the path, where it has none."""
    try:
        return _pack(_form(value, 0, _PLAIN))
    except (_UnfitError, OverflowError, TypeError, UnicodeEncodeError):
        pass
    # Rare: a huge integer, a lone surrogate, a key that is not text, or an error to locate.
    # The second walk trusts no type, and gives the same bytes wherever the first one succeeds.
    try:
        return _pack(_form(value, 0, frozenset()))
    except _UnfitError as unfit:
        path = ".".join(map(str, unfit.path[:8])) + ("..." if len(unfit.path) > 8 else "")
        raise ItemError(
            f"Cannot fingerprint {repr(path) if path else 'the key'}: {unfit.problem}. "
            "Exclude that path, or convert it with a normaliser."
        ) from None


def encode_flat(records: list[dict[str, Any]]) -> list[bytes] | None:
    """`encode` for each record, in bulk. None unless all values are ordinary text and integers."""
    if {str, int}.issuperset(map(type, chain.from_iterable(map(dict.values, records)))):
        with suppress(OverflowError, TypeError, UnicodeEncodeError):
            return list(map(_pack, records))
    return None


def _form(value: Any, depth: int, trusted: frozenset[type]) -> Any:
    """`value` as MessagePack's own types. Values of a `trusted` type are taken unchecked."""
    kind: type = type(value)
    if kind is not dict and kind is not list:
        kind, convert = _converter(kind)
        value = convert(value)
        if kind is object:
            return value
    if depth == MAX_DEPTH:
        raise _UnfitError(TOO_DEEP)
    depth += 1
    if kind is dict:
        if not trusted:
            return _mapping(value, depth)
        form = value.copy()
        for key, member in value.items():
            kind = type(member)
            if kind in trusted or (kind is float and member % 1 > 0):
                continue
            if member is None:
                del form[key]
            else:
                form[key] = _form(member, depth, trusted)
        return form
    if kind is list:
        if not trusted:
            return [_member(index, member, depth) for index, member in enumerate(value)]
        if trusted.issuperset(map(type, value)):
            return value
        return [_form(member, depth, trusted) for member in value]
    if kind is set:
        return _unordered(_Tag.SET, [_member("*", member, depth) for member in value])
    return _form(value, depth, trusted)


@lru_cache(maxsize=1024)
def _converter(kind: Any) -> tuple[type, Callable[[Any], Any]]:
    """What a type counts as, and how its values become that. `object` is a finished form."""
    for base in kind.__mro__:
        if base in _SCALARS:
            return object, _SCALARS[base]
    if issubclass(kind, Enum):
        return Enum, lambda member: member.value
    if issubclass(kind, SEQUENCES + SETS):
        return (set if issubclass(kind, SETS) else list), list
    if read := reader(kind):
        return dict, read
    raise _UnfitError(f"a value of type {kind.__qualname__} has no stable form")


def _member(key: Any, value: Any, depth: int) -> Any:
    try:
        return _form(value, depth, frozenset())
    except _UnfitError as unfit:
        unfit.path.insert(0, key)
        raise


def _mapping(value: dict[Any, Any], depth: int) -> Any:
    pairs = [
        (_member(key, key, depth), _member(key, member, depth))
        for key, member in value.items()
        if member is not None
    ]
    fields = {key: member for key, member in pairs if type(key) is str}
    return fields if len(fields) == len(pairs) else _unordered(_Tag.MAPPING, pairs)


def _unordered(tag: _Tag, forms: Iterable[Any]) -> Ext:
    return Ext(tag.value, b"".join(sorted(set(map(_pack, forms)))))


def _tagged(tag: _Tag, text: object) -> Ext:
    return Ext(tag.value, str(text).encode("utf-8", "surrogatepass"))


def _text(value: str) -> Any:
    value = str.__str__(value)
    try:
        value.encode()
    except UnicodeEncodeError:
        return _tagged(_Tag.TEXT, value)
    return value


def _integer(value: int) -> Any:
    value = int.__int__(value)
    return value if -(2**63) <= value < 2**64 else _tagged(_Tag.INTEGER, f"{value:x}")


def _float(value: float) -> Any:
    value = float.__float__(value)
    if value.is_integer():
        return _integer(int(value))
    return _tagged(_Tag.NAN, "") if math.isnan(value) else value


def _decimal(value: Decimal) -> Any:
    if not value.is_finite():
        return _float(math.nan if value.is_nan() else float(value))
    if value and abs(value.adjusted()) > MAX_EXPONENT:
        raise _UnfitError(f"its decimal exponent is beyond {MAX_EXPONENT}")
    if value == value.to_integral_value():
        return _integer(int(value))
    if Decimal(repr(nearest := float(value))) == value:
        return nearest
    return _tagged(_Tag.DECIMAL, f"{value:f}".rstrip("0"))


def _microseconds(span: dt.timedelta) -> int:
    return dt.timedelta.__floordiv__(span, dt.timedelta.resolution)


def _datetime(value: dt.datetime) -> Ext:
    # The base class's own methods, as subclasses bring arithmetic of their own.
    since = dt.datetime.combine(value, dt.datetime.time(value)) - _EPOCH
    if (offset := dt.datetime.utcoffset(value)) is None:
        return _tagged(_Tag.DATETIME, _microseconds(since))
    return _tagged(_Tag.INSTANT, _microseconds(since) - _microseconds(offset))


_SCALARS: dict[type, Callable[[Any], Any]] = {
    type(None): lambda value: None,
    bool: bool,
    str: _text,
    int: _integer,
    float: _float,
    Decimal: _decimal,
    bytes: lambda value: bytes(memoryview(value)),
    bytearray: bytes,
    memoryview: bytes,
    dt.datetime: _datetime,
    dt.date: lambda value: _tagged(_Tag.DATE, dt.date.isoformat(value)),
    dt.time: lambda value: _tagged(_Tag.TIME, dt.time.isoformat(value)),
    dt.timedelta: lambda value: _tagged(_Tag.DURATION, _microseconds(value)),
    UUID: lambda value: _tagged(_Tag.UUID, value.hex),
    PurePath: lambda value: _tagged(_Tag.PATH, value.as_posix()),
}
