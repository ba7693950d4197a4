"""Normalisers: opt-in changes to a value before it is compared."""

import re
import unicodedata
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from functools import partial
from typing import Any

from scrapy_dedup.errors import ConfigError, ItemError
from scrapy_dedup.identity import foreign, functions, urls
from scrapy_dedup.identity.canonical import MAX_DEPTH, TOO_DEEP, encode
from scrapy_dedup.identity.foreign import EXACT
from scrapy_dedup.identity.items import COLLECTIONS, SEQUENCES, SETS, as_dict
from scrapy_dedup.identity.numbers import exact, is_price, read_price
from scrapy_dedup.identity.urls import TRACKING as TRACKING

Normalizer = Callable[[Any], Any]

_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)\s*")
_IMPORT_PATH = re.compile(r"\w+(\.\w+)+")
_TEXT_AND_NUMBERS = (str, int, float, Decimal)


def built_in(name: str) -> Normalizer | None:
    """The built-in normaliser of that name, for a single value. None if there is none."""
    if name in _WITHOUT_ARGUMENTS:
        return _WITHOUT_ARGUMENTS[name]
    for pattern, make in _WITH_ARGUMENTS.values():
        match = re.fullmatch(pattern, name)
        if match:
            return make(*match.groups())
    return None


def build(path: str, step: Any) -> tuple[str, Normalizer]:
    """The lasting name of one normaliser, and the function to apply to the value at `path`.

    Raises ConfigError unless `step` is a built-in name, a function or a function's import path.
    """
    if isinstance(step, str):
        change = built_in(step)
        if change is _unordered and path != "*":
            return step, _unordered
        if change:
            return step, partial(_change_all, change)
    is_import_path = isinstance(step, str) and _IMPORT_PATH.fullmatch(step)
    if not callable(step) and not is_import_path:
        known = ", ".join([*_WITHOUT_ARGUMENTS, *_WITH_ARGUMENTS])
        raise ConfigError(
            f"{step!r} is not a valid normaliser. Use {known} or a function's import path."
        )
    name, function = functions.load(step, f"The normaliser of {path!r}")
    if path == "*":
        return name, partial(_change_all, _on_text(function))
    return name, partial(_change_members, function)


def _change_all(change: Normalizer, value: Any, depth: int = 0) -> Any:
    """Apply `change` to every single value within collections, mappings and items."""
    if isinstance(value, _TEXT_AND_NUMBERS):
        return change(value)
    if value is None:
        return None
    if depth > MAX_DEPTH:
        raise ItemError(TOO_DEEP)
    if isinstance(value, COLLECTIONS):
        members = [_change_all(change, member, depth + 1) for member in value]
        if isinstance(value, SETS):
            return _as_set(members)
        if change is _unordered:
            return _unordered(members)
        return members
    fields = as_dict(value)
    if fields is None:
        return _change_foreign(change, value, depth)
    if change is _price and is_price(value) and value.amount is not None:
        return value.amount
    return {key: _change_all(change, member, depth + 1) for key, member in fields.items()}


def _change_foreign(change: Normalizer, value: Any, depth: int) -> Any:
    """Change a value such as a URL object as the built-in value that it stands for.

    If that makes no difference it keeps its type, which a later function may rely on.
    """
    before = foreign.convert(value)
    if type(before) is type(value):
        return change(value)
    after = _change_all(change, before, depth + 1)
    try:
        if encode(after) == encode(before):
            return value
    except ItemError:
        pass  # a later step may still convert the member that has no encoding
    return after


def _change_members(function: Normalizer, value: Any, depth: int = 0) -> Any:
    """Apply a user's function to a value, or to each member of a list or set."""
    if value is None:
        return None
    if not isinstance(value, COLLECTIONS):
        return _call(function, value, depth)
    if depth > MAX_DEPTH:
        raise ItemError(TOO_DEEP)
    members = [_change_members(function, member, depth + 1) for member in value]
    if isinstance(value, SETS):
        return _as_set(members)
    return members


def _call(function: Normalizer, value: Any, depth: int) -> Any:
    """The function may be written for a URL object, say, or for its text. Offer it both."""
    try:
        return function(value)
    except ItemError:
        converted = foreign.convert(value)
        if type(converted) is type(value):
            raise
    return _change_members(function, converted, depth + 1)


def _as_set(members: list[Any]) -> frozenset[Any]:
    return frozenset(map(_hashable, members))


def _hashable(member: Any) -> Any:
    """A set's member after a change, which makes lists of tuples and dicts of frozen items."""
    if isinstance(member, dict):
        return _HashableDict(member)
    if isinstance(member, list):
        return tuple(map(_hashable, member))
    return member


class _HashableDict(dict[Any, Any]):
    __hash__ = object.__hash__  # type: ignore[assignment]


def _on_text(change: Normalizer) -> Normalizer:
    def change_text(value: Any) -> Any:
        if isinstance(value, str):
            return change(value)
        return value

    return change_text


def _price(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    amount = read_price(value)
    if amount is None:
        return value
    return amount


def _text(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value)
    number = exact(value)
    if number is None:
        return value
    if not number:
        return "0"  # also for -0
    return f"{number.normalize(EXACT):f}"


def _unordered(value: Any) -> Any:
    members = foreign.convert(value)
    if isinstance(members, SEQUENCES):
        return sorted(members, key=encode)
    return value


def _round(digits: str) -> Normalizer:
    places = int(digits)
    unit = Decimal(1).scaleb(-places)

    def round_number(value: Any) -> Any:
        if isinstance(value, str):
            if not _NUMBER.fullmatch(value):
                return value
            return _text(Decimal(value).quantize(unit, context=EXACT))
        number = exact(value)
        if number is not None:
            return number.quantize(unit, context=EXACT)
        if isinstance(value, Fraction):
            return round(value, places)
        return value

    return round_number


def _slice(start: str | None, stop: str | None) -> Normalizer:
    span = slice(start and int(start), stop and int(stop))
    return _on_text(lambda text: text[span])


def _drop_parameter(name: str) -> Normalizer:
    return _on_text(partial(urls.drop_parameter, name))


_WITHOUT_ARGUMENTS: dict[str, Normalizer] = {
    "strip": _on_text(str.strip),
    "spaces": _on_text(lambda text: " ".join(text.split())),
    "casefold": _on_text(str.casefold),
    "nfkc": _on_text(partial(unicodedata.normalize, "NFKC")),
    "url": _on_text(urls.normalize),
    "no-fragment": _on_text(urls.drop_fragment),
    "price": _price,
    "text": _text,
    "unordered": _unordered,
}
_WITH_ARGUMENTS: dict[str, tuple[str, Callable[..., Normalizer]]] = {
    "drop-param:NAME": (r"drop-param:([^\s&=#*]+\*?)", _drop_parameter),
    "slice:START:STOP": (r"slice:(-?\d+)?:(-?\d+)?", _slice),
    "round:DIGITS": (r"round:(-?\d{1,3})", _round),
}
