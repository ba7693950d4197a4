"""One unambiguous encoding for every value that counts as the same.

The encoding is MessagePack with sorted keys. What MessagePack cannot hold goes into extension
types. These bytes are part of the stored format: see docs/format.md.

A value's *form* is that value in MessagePack's own types, ready to be packed.
"""

import datetime as dt
import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from decimal import Decimal
from enum import Enum, IntEnum
from fractions import Fraction
from functools import lru_cache
from itertools import chain
from pathlib import PurePath
from typing import Any
from uuid import UUID

from msgspec.msgpack import Encoder, Ext

from scrapy_dedup.errors import ItemError
from scrapy_dedup.identity import foreign
from scrapy_dedup.identity.items import SEQUENCES, SETS, reader

MAX_DEPTH = 100
MAX_EXPONENT = 10_000
TOO_DEEP = f"it contains itself or is nested more than {MAX_DEPTH} levels deep"

_pack = Encoder(order="sorted").encode
_PACKING_ERRORS = (OverflowError, TypeError, UnicodeEncodeError)
_USUALLY_PACKABLE = frozenset({str, int, bool, bytes})
_NO_TYPES: frozenset[type] = frozenset()
_EPOCH = dt.datetime(1970, 1, 1)
_PATH_PARTS_SHOWN = 8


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
    FRACTION = 14
    COMPLEX = 15


class _Wrapper:
    """Stands for a type whose values count as another value, as an enum member does."""


class _NoFormError(Exception):
    """A value cannot be encoded. The path to it is added as the error travels up."""

    def __init__(self, problem: str) -> None:
        self.problem = problem
        self.path: list[Any] = []

    def place(self) -> str:
        if not self.path:
            return "the key"
        path = ".".join(map(str, self.path[:_PATH_PARTS_SHOWN]))
        if len(self.path) > _PATH_PARTS_SHOWN:
            path += "..."
        return repr(path)


def encode(value: Any) -> bytes:
    """The canonical bytes of `value`. Raises ItemError, with the path, where it has none."""
    try:
        return _pack(_form(value, 0, _USUALLY_PACKABLE))
    except (_NoFormError, *_PACKING_ERRORS):
        pass
    # Rare: a huge integer, a lone surrogate, a key that is not text, or an error to locate.
    # The second walk trusts no type, and gives the same bytes wherever the first one succeeds.
    try:
        return _pack(_form(value, 0, _NO_TYPES))
    except _NoFormError as error:
        raise ItemError(
            f"Cannot fingerprint {error.place()}: {error.problem}. "
            "Exclude that path, or convert it with a normaliser."
        ) from None


def encode_simple(value: dict[str, Any]) -> bytes:
    """`encode`, but quicker, for a dict that is known to hold only text and integers."""
    try:
        return _pack(value)
    except _PACKING_ERRORS:
        return encode(value)


def encode_all(records: list[dict[str, Any]], values: Iterable[Iterable[Any]]) -> list[bytes]:
    """`encode` for each record. `values` has all that they hold, by row or by column.

    It is quicker if those are only text and integers.
    """
    if _USUALLY_PACKABLE.issuperset(map(type, chain.from_iterable(values))):
        with suppress(*_PACKING_ERRORS):
            return list(map(_pack, records))
    return list(map(encode, records))


def plain(value: Any) -> Any:
    """`value` as the built-in type that it counts as.

    A URL object or an IP address becomes a str, a NumPy scalar an int or a float, an array or a
    deque a list, an enum member its value, and a subclass of str, bytes, int, float or datetime
    its base. Anything else is returned as it is, also a secret and a fraction such as 1/3. The
    members of a collection are not converted.

    The result has the same fingerprint, except that pandas.NaT becomes None.
    """
    for base, to_base in _TO_BASE.items():
        if isinstance(value, base):
            return to_base(value)
    if isinstance(value, Enum):
        return plain(value.value)
    return foreign.convert(value)


def _form(value: Any, depth: int, trusted: frozenset[type]) -> Any:
    """The form of `value`. Members of a `trusted` type are taken unchecked."""
    kind: type = type(value)
    if kind is not dict and kind is not list:
        kind, convert = _converter(kind)
        value = convert(value)
        if kind is object:
            return value
    if depth == MAX_DEPTH:
        raise _NoFormError(TOO_DEEP)
    depth += 1
    # Every item passes through here, so the two usual cases are not calls of their own.
    if kind is dict:
        if not trusted:
            return _mapping(value, depth)
        form = value.copy()
        for key, member in value.items():
            kind = type(member)
            if kind in trusted:
                continue
            if kind is float and member % 1 > 0:  # finite, and not a whole number
                continue
            if member is None:
                del form[key]
                continue
            member_form = _form(member, depth, trusted)
            if member_form is None and _is_absent(member):
                del form[key]
            else:
                form[key] = member_form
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
        return _Wrapper, lambda member: member.value
    if issubclass(kind, SEQUENCES):
        return list, list
    if issubclass(kind, SETS):
        return set, list
    read = reader(kind)
    if read:
        return dict, read
    if foreign.is_secret(kind):
        return _Wrapper, lambda secret: secret.get_secret_value()
    return _Wrapper, _unwrap_foreign


def _unwrap_foreign(value: Any) -> Any:
    built_in = foreign.convert(value)
    if built_in is value:
        raise _NoFormError(f"a value of type {type(value).__qualname__} has no stable form")
    return built_in


def _is_absent(value: Any) -> bool:
    """Whether a mapping leaves this value out: None, or a library's own None such as pandas.NA."""
    return value is None or foreign.convert(value) is None


def _member(key: Any, value: Any, depth: int) -> Any:
    try:
        return _form(value, depth, _NO_TYPES)
    except _NoFormError as error:
        error.path.insert(0, key)
        raise


def _mapping(value: dict[Any, Any], depth: int) -> Any:
    pairs = [
        (_member(key, key, depth), _member(key, member, depth))
        for key, member in value.items()
        if not _is_absent(member)
    ]
    fields = {key: member for key, member in pairs if type(key) is str}
    if len(fields) == len(pairs):
        return fields
    return _unordered(_Tag.MAPPING, pairs)


def _unordered(tag: _Tag, forms: Iterable[Any]) -> Ext:
    distinct = set(map(_pack, forms))
    return Ext(tag.value, b"".join(sorted(distinct)))


def _tagged(tag: _Tag, text: object) -> Ext:
    return Ext(tag.value, str(text).encode("utf-8", "surrogatepass"))


def _text(value: str) -> Any:
    value = str.__str__(value)
    try:
        value.encode()
    except UnicodeEncodeError:
        return _tagged(_Tag.TEXT, value)
    return value


def _bytes(value: bytes) -> bytes:
    return bytes(memoryview(value))


def _integer(value: int) -> Any:
    value = int.__int__(value)
    if -(2**63) <= value < 2**64:
        return value
    return _tagged(_Tag.INTEGER, f"{value:x}")


def _float(value: float) -> Any:
    value = float.__float__(value)
    if value.is_integer():
        return _integer(int(value))
    if math.isnan(value):
        return _tagged(_Tag.NAN, "")
    return value


def _decimal(value: Decimal) -> Any:
    if value.is_nan():
        return _float(math.nan)
    if value.is_infinite():
        return float(value)
    if value and abs(value.adjusted()) > MAX_EXPONENT:
        raise _NoFormError(f"its decimal exponent is beyond {MAX_EXPONENT}")
    if value == value.to_integral_value():
        return _integer(int(value))
    nearest = float(value)
    if Decimal(repr(nearest)) == value:
        return nearest
    return _tagged(_Tag.DECIMAL, f"{value:f}".rstrip("0"))


def _fraction(value: Fraction) -> Any:
    number = foreign.convert(value)
    if number is value:
        return _tagged(_Tag.FRACTION, f"{value.numerator:x}/{value.denominator:x}")
    return _decimal(Decimal(number))


def _complex(value: complex) -> Any:
    if not value.imag:
        return _float(value.real)
    parts = _pack(_float(value.real)) + _pack(_float(value.imag))
    return Ext(_Tag.COMPLEX.value, parts)


def _microseconds(span: dt.timedelta) -> int:
    return dt.timedelta.__floordiv__(span, dt.timedelta.resolution)


def _datetime(value: dt.datetime) -> Ext:
    # The base class's own methods, as subclasses bring arithmetic of their own.
    since_epoch = dt.datetime.combine(value, dt.datetime.time(value)) - _EPOCH
    offset = dt.datetime.utcoffset(value)
    if offset is None:
        return _tagged(_Tag.DATETIME, _microseconds(since_epoch))
    return _tagged(_Tag.INSTANT, _microseconds(since_epoch) - _microseconds(offset))


def _base_datetime(value: dt.datetime) -> dt.datetime | None:
    if value != value:  # pandas.NaT, which would become the year 1
        return None
    return dt.datetime.combine(value, dt.datetime.timetz(value))


_SCALARS: dict[type, Callable[[Any], Any]] = {
    type(None): lambda value: None,
    bool: bool,
    str: _text,
    int: _integer,
    float: _float,
    Decimal: _decimal,
    Fraction: _fraction,
    complex: _complex,
    bytes: _bytes,
    bytearray: bytes,
    memoryview: bytes,
    dt.datetime: _datetime,
    dt.date: lambda value: _tagged(_Tag.DATE, dt.date.isoformat(value)),
    dt.time: lambda value: _tagged(_Tag.TIME, dt.time.isoformat(value)),
    dt.timedelta: lambda value: _tagged(_Tag.DURATION, _microseconds(value)),
    UUID: lambda value: _tagged(_Tag.UUID, value.hex),
    PurePath: lambda value: _tagged(_Tag.PATH, value.as_posix()),
}

_TO_BASE: dict[type, Callable[[Any], Any]] = {
    str: str.__str__,
    bool: bool,
    int: int.__int__,
    float: float.__float__,
    bytes: _bytes,
    dt.datetime: _base_datetime,
    dt.timedelta: lambda value: dt.timedelta(microseconds=_microseconds(value)),
}
