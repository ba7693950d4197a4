"""Normalisers: opt-in changes to a value before it is compared."""

import re
import unicodedata
from collections.abc import Callable
from decimal import MAX_PREC, Context, Decimal
from typing import Any

from scrapy_dedup.errors import ConfigError, ItemError
from scrapy_dedup.identity import functions
from scrapy_dedup.identity.canonical import MAX_DEPTH, TOO_DEEP, encode
from scrapy_dedup.identity.items import COLLECTIONS, SEQUENCES, SETS, as_dict
from scrapy_dedup.identity.numbers import exact, read_price

Normalizer = Callable[[Any], Any]

# Part of the stored format. Names that some sites use for content (ref, source) stay out.
TRACKING = re.compile(
    r"(utm_\w+|gclid|gclsrc|dclid|gbraid|wbraid|gad_source|srsltid|fbclid|msclkid|yclid|twclid"
    r"|ttclid|igshid|li_fat_id|mc_cid|mc_eid|mkt_tok|_hsenc|_hsmi|_ga|_gl)(=|$)",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)\s*")
_NUMBERS = (int, float, Decimal)
_SINGLE = (str, *_NUMBERS)
_EXACT = Context(prec=MAX_PREC)


def _url(value: str) -> str:
    from w3lib.url import canonicalize_url  # slow to import, and most rules never need it

    if not value.strip():
        return value  # w3lib would make it "/", which looks like a complete key
    address, _, fragment = value.strip().partition("#")
    page, _, query = address.partition("?")
    if not page:
        return value.strip()  # a bare query or fragment: nothing in it can be spared
    query = "&".join(pair for pair in query.split("&") if not TRACKING.match(pair))
    try:
        address = canonicalize_url(f"{page}?{query}" if query else page)
    except ValueError:
        return value
    return f"{address}#{fragment}" if fragment.startswith("!") or "/" in fragment else address


def _price(text: str) -> Any:
    amount = read_price(text)
    if amount is None:
        return text
    return amount


def _text(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value)
    if (number := exact(value)) is None:
        return value
    return f"{number.normalize(_EXACT):f}" if number else "0"


def _round(digits: int) -> Normalizer:
    unit = Decimal(1).scaleb(-digits)

    def rounded(value: Any) -> Any:
        if isinstance(value, str) and _NUMBER.fullmatch(value):
            return _text(Decimal(value).quantize(unit, context=_EXACT))
        number = exact(value)
        return value if number is None else number.quantize(unit, context=_EXACT)

    return rounded


def _on_text(change: Normalizer) -> Normalizer:
    return lambda value: change(value) if isinstance(value, str) else value


def _unordered(value: Any) -> Any:
    return sorted(value, key=encode) if isinstance(value, SEQUENCES) else value


_BUILT_IN: dict[str, Normalizer] = {
    "strip": _on_text(str.strip),
    "spaces": _on_text(lambda value: " ".join(value.split())),
    "casefold": _on_text(str.casefold),
    "nfkc": _on_text(lambda value: unicodedata.normalize("NFKC", value)),
    "url": _on_text(_url),
    "price": _on_text(_price),
    "text": _text,
    "unordered": _unordered,
}


def built_in(name: str) -> Normalizer | None:
    """The built-in normaliser of that name, for a single value."""
    if match := re.fullmatch(r"slice:(-?\d+)?:(-?\d+)?", name):
        span = slice(*(bound and int(bound) for bound in match.groups()))
        return _on_text(lambda value: value[span])
    if match := re.fullmatch(r"round:(-?\d{1,3})", name):
        return _round(int(match[1]))
    return _BUILT_IN.get(name)


def build(path: str, step: Any) -> tuple[str, Normalizer]:
    """The lasting name of one normaliser, and the function to apply to the value at `path`."""
    if isinstance(step, str) and (change := built_in(step)):
        if change is _unordered and path != "*":
            return step, change
        return step, lambda value: _apply(value, change, mappings=True)
    if not callable(step) and not (isinstance(step, str) and re.fullmatch(r"\w+(\.\w+)+", step)):
        raise ConfigError(
            f"{step!r} is no normaliser. Use {', '.join(_BUILT_IN)}, slice:START:STOP, "
            "round:DIGITS or a function's import path."
        )
    name, function = functions.load(step, f"The normaliser of {path!r}")
    custom = _on_text(function) if path == "*" else function
    return name, lambda value: _apply(value, custom, mappings=path == "*")


def _apply(value: Any, change: Normalizer, mappings: bool, depth: int = 0) -> Any:
    """Apply `change` to every single value within lists, sets and, if asked, mappings."""
    if isinstance(value, _SINGLE):
        return change(value)
    if depth > MAX_DEPTH:
        raise ItemError(TOO_DEEP)
    if isinstance(value, COLLECTIONS):
        members = [_apply(member, change, mappings, depth + 1) for member in value]
        if isinstance(value, SETS):
            return frozenset(map(_hashable, members))
        return change(members) if change is _unordered else members
    if mappings and (fields := as_dict(value)) is not None:
        return {key: _apply(member, change, mappings, depth + 1) for key, member in fields.items()}
    return None if value is None else change(value)


def _hashable(member: Any) -> Any:
    """A set's member after `_apply`, which makes lists of tuples and dicts of frozen items."""
    if isinstance(member, dict):
        return _Fields(member)
    return tuple(map(_hashable, member)) if isinstance(member, list) else member


class _Fields(dict[Any, Any]):
    __hash__ = object.__hash__  # type: ignore[assignment]
