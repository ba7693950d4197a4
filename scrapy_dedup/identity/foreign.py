"""Values that stand for a built-in one: URL objects, NumPy scalars, deques and the like.

A library's types are known by name, so that no library is imported. Only the types listed here
are converted. The text of an unknown object may leave out what tells two of them apart.
"""

import sys
from collections.abc import Callable
from decimal import MAX_PREC, Context, Decimal
from functools import lru_cache
from operator import attrgetter, methodcaller
from typing import Any

from scrapy_dedup.identity.items import reader

EXACT = Context(prec=MAX_PREC)
"""Decimal arithmetic that never rounds, whatever the context of the thread."""

_LONGEST_RANGE = 1_000_000
_LONGEST_DENOMINATOR_BITS = 2_000

_Converter = Callable[[Any], Any]


def convert(value: Any) -> Any:
    """The built-in value that `value` stands for, or else `value` itself."""
    kind: type = type(value)
    to_built_in = converter(kind)
    if to_built_in is None:
        return value
    return to_built_in(value)


@lru_cache(maxsize=1024)
def converter(kind: type) -> _Converter | None:
    """What `convert` does for values of one type, or None if it does nothing."""
    if reader(kind):
        return None
    for name in _names(kind):
        if name in _CONVERTERS:
            return _CONVERTERS[name]
    return None


def is_secret(kind: type) -> bool:
    """Whether this is one of pydantic's types that print as stars."""
    return not {"pydantic._SecretBase", "pydantic.SecretField"}.isdisjoint(_names(kind))


def _names(kind: type) -> list[str]:
    """A type and its bases as `package.Name`. Libraries move classes between their modules."""
    return [f"{str(base.__module__).partition('.')[0]}.{base.__name__}" for base in kind.__mro__]


def _nothing(value: Any) -> None:
    return None


def _range(value: range) -> Any:
    if value[_LONGEST_RANGE:]:
        return value
    return list(value)


def _complex(value: complex) -> Any:
    number = complex(value)
    if number.imag:
        return number
    return number.real


def _fraction(value: Any) -> Any:
    """An int or a Decimal if one is equal to the fraction. For 1/3, none is."""
    numerator = int(value.numerator)
    denominator = int(value.denominator)
    if denominator == 1:
        return numerator
    places = denominator.bit_length()
    if places > _LONGEST_DENOMINATOR_BITS:
        return value
    digits, remainder = divmod(numerator * 10**places, denominator)
    if remainder:
        return value
    return Decimal(digits).scaleb(-places, EXACT).normalize(EXACT)


def _ipv6_address(address: Any) -> str:
    # Python versions differ in how they print an IPv4 address that is mapped into IPv6.
    if address.ipv4_mapped is None:
        return str(address)
    if address.scope_id:
        return f"::ffff:{address.ipv4_mapped}%{address.scope_id}"
    return f"::ffff:{address.ipv4_mapped}"


def _ipv6_interface(interface: Any) -> str:
    if interface.ipv4_mapped is None:
        return str(interface)
    return f"{_ipv6_address(interface)}/{interface.network.prefixlen}"


def _ipv6_network(network: Any) -> str:
    return f"{_ipv6_address(network.network_address)}/{network.prefixlen}"


def _numpy_float(value: Any) -> Any:
    """The number that it prints as: a 32-bit 19.99 is 19.99, and not 19.98999977."""
    text = sys.modules["numpy"].format_float_scientific(value)
    if value.itemsize > 8:
        return Decimal(text)
    return float(text)


def _numpy_time(value: Any) -> Any:
    """A date, datetime or timedelta; None for NaT; text for what Python's types cannot hold."""
    native = value.item()
    if not isinstance(native, int):
        return native
    if value.dtype.name.endswith("[ns]"):
        coarse = value.astype(value.dtype.name.replace("[ns]", "[us]"))
        if coarse == value:
            return coarse.item()
    return str(value)


def _numpy_record(value: Any) -> Any:
    if value.dtype.names is None:
        return value.tobytes()
    return {name: convert(value[name]) for name in value.dtype.names}


def _numpy_array(array: Any) -> Any:
    if array.dtype.kind in "biuSUO" or array.dtype.name == "float64":
        return array.tolist()
    # `tolist` would turn some times into bare integers, and add digits to narrow floats.
    if array.ndim == 0:
        return convert(array[()])
    return [convert(member) for member in array]


_CONVERTERS: dict[str, _Converter] = {
    # The standard library
    "array.array": list,
    "builtins.complex": _complex,
    "builtins.dict_items": list,
    "builtins.dict_keys": list,
    "builtins.dict_values": list,
    "builtins.range": _range,
    "collections.MappingView": list,
    "collections.UserList": list,
    "collections.UserString": attrgetter("data"),
    "collections.deque": list,
    "fractions.Fraction": _fraction,
    "ipaddress.IPv4Address": str,
    "ipaddress.IPv4Network": str,
    "ipaddress.IPv6Address": _ipv6_address,
    "ipaddress.IPv6Interface": _ipv6_interface,
    "ipaddress.IPv6Network": _ipv6_network,
    "zoneinfo.ZoneInfo": lambda zone: zone.key or zone,
    # URLs
    "furl.furl": str,
    "httpx.URL": str,
    "pydantic._BaseMultiHostUrl": str,
    "pydantic._BaseUrl": str,
    "pydantic_core.MultiHostUrl": str,
    "pydantic_core.Url": str,
    "web_poet.RequestUrl": str,
    "web_poet.ResponseUrl": str,
    "yarl.URL": str,
    # NumPy, in which `bool` was `bool_` before version 2
    "numpy.MaskedConstant": _nothing,
    "numpy.bool": bool,
    "numpy.bool_": bool,
    "numpy.complexfloating": _complex,
    "numpy.datetime64": _numpy_time,
    "numpy.float64": float,
    "numpy.floating": _numpy_float,
    "numpy.integer": int,
    "numpy.matrix": lambda matrix: _numpy_array(matrix.A),
    "numpy.ndarray": _numpy_array,
    "numpy.timedelta64": _numpy_time,
    "numpy.void": _numpy_record,
    # Other libraries
    "arrow.Arrow": attrgetter("datetime"),
    "bson.Decimal128": methodcaller("to_decimal"),
    "bson.ObjectId": str,
    "msgspec.UnsetType": _nothing,
    "pandas.NAType": _nothing,
    "pydantic.Color": methodcaller("as_rgb_tuple"),
    "pydantic.NameEmail": str,
    "pydantic_extra_types.Color": methodcaller("as_rgb_tuple"),
}
