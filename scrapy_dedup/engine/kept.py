"""Kept values as bytes and back, with their types. They are data: reading them runs no code."""

import datetime as dt
import zlib
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple
from uuid import UUID

from msgspec import msgpack

from scrapy_dedup.history.base import SHAPE_SIZE
from scrapy_dedup.identity.canonical import MAX_DEPTH, plain
from scrapy_dedup.identity.items import as_dict

MAX_SIZE = 1_000_000
"""Bytes of kept values for one item, before they are compressed."""

_WORTH_COMPRESSING = 512  # below this, deflate saves a seventh and triples the time to pack
_AS_IT_IS, _COMPRESSED = b"\x00", b"\x01"
_NO_HEADER = -12  # raw deflate, with a small window: it is quicker to set up
_USUAL: frozenset[type] = frozenset({str, int, float, bool, bytes, type(None)})
_ALWAYS_SAFE = _USUAL - {str, int}


class TooLargeError(ValueError):
    """The values are beyond MAX_SIZE or MAX_DEPTH."""


class Kept(NamedTuple):
    """What an entry holds of the last delivered version of its item."""

    values: Any
    run: bytes = b""
    """The run that delivered it, if that is known."""
    references: dict[str, Any] | None = None
    """{path: [value, normalised value]}, where a condition's reference is not in `values`."""


def pack(shape: bytes, kept: Kept) -> bytes:
    """The details of an entry. Raises TooLargeError."""
    try:
        data = _encode(_form(list(kept), 0, _USUAL))
    except (OverflowError, UnicodeEncodeError):  # a huge integer or a lone surrogate
        data = _encode(_form(list(kept), 0, _ALWAYS_SAFE))
    if len(data) > MAX_SIZE:
        raise TooLargeError
    if len(data) < _WORTH_COMPRESSING:
        return shape + _AS_IT_IS + data
    compressor = zlib.compressobj(1, wbits=_NO_HEADER, memLevel=4)
    return shape + _COMPRESSED + compressor.compress(data) + compressor.flush()


def with_references(details: bytes, references: dict[str, Any] | None) -> bytes:
    """`details` with other references. If those are too large, the old ones stay."""
    try:
        return pack(details[:SHAPE_SIZE], unpack(details)._replace(references=references))
    except TooLargeError:
        return details


def unpack(details: bytes) -> Kept:
    data = details[SHAPE_SIZE + 1 :]
    if details.startswith(_COMPRESSED, SHAPE_SIZE):
        data = zlib.decompress(data, _NO_HEADER)
    return Kept(*_decode(data))


class _Type(NamedTuple):
    """A type that MessagePack lacks. Its place in _TYPES is its code in the stored format."""

    kind: type
    write: Callable[[Any], Any]
    read: Callable[[Any], Any]


_TYPES = [
    _Type(tuple, list, tuple),
    _Type(set, list, set),
    _Type(frozenset, list, frozenset),
    _Type(Decimal, str, Decimal),
    _Type(Fraction, str, Fraction),
    _Type(dt.datetime, dt.datetime.isoformat, dt.datetime.fromisoformat),
    _Type(dt.date, dt.date.isoformat, dt.date.fromisoformat),
    _Type(dt.time, dt.time.isoformat, dt.time.fromisoformat),
    _Type(dt.timedelta, lambda v: [v.days, v.seconds, v.microseconds], lambda v: dt.timedelta(*v)),
    _Type(UUID, str, UUID),
    _Type(int, hex, lambda text: int(text, 16)),
    _Type(
        str,
        lambda text: text.encode("utf-8", "surrogatepass"),
        lambda data: data.decode("utf-8", "surrogatepass"),
    ),
]


def _form(value: Any, depth: int, trusted: frozenset[type]) -> Any:
    """`value` as MessagePack's own types. Values of a `trusted` type are taken unchecked."""
    if type(value) in trusted:
        return value
    if depth > MAX_DEPTH:
        raise TooLargeError
    depth += 1
    if isinstance(value, list):
        if trusted.issuperset(map(type, value)):
            return value
        return [_form(member, depth, trusted) for member in value]
    fields = as_dict(value)
    if fields is None:
        return _single(value, depth, trusted)
    if trusted.issuperset(map(type, fields)):
        form = dict(fields)
        for key, member in fields.items():
            if type(member) not in trusted:
                form[key] = _form(member, depth, trusted)
        return form
    pairs = [[_form(part, depth, trusted) for part in pair] for pair in fields.items()]
    return msgpack.Ext(len(_TYPES), _encode(pairs))


def _single(value: Any, depth: int, trusted: frozenset[type]) -> Any:
    simpler = plain(value)
    if type(simpler) is not type(value) and not isinstance(value, Fraction):
        return _form(simpler, depth, trusted)
    for code, (kind, write, _) in enumerate(_TYPES):
        if isinstance(value, kind):
            written = write(value)
            if type(written) is list:
                written = _form(written, depth, trusted)
            return msgpack.Ext(code, _encode(written))
    return _form(str(value), depth, trusted)  # any other type is kept as its text


def _read_extension(code: int, data: memoryview) -> Any:
    payload = _decode(data)
    if code == len(_TYPES):
        return {_hashable(key): member for key, member in payload}
    if _TYPES[code].kind in (set, frozenset):
        payload = map(_hashable, payload)
    return _TYPES[code].read(payload)


def _hashable(value: Any) -> Any:
    """A frozen item comes back as a dict, which cannot be a key or a member of a set."""
    if isinstance(value, dict):
        value = list(value.items())
    if isinstance(value, list | tuple):
        return tuple(map(_hashable, value))
    return value


_encode = msgpack.encode
_decode = msgpack.Decoder(ext_hook=_read_extension).decode
