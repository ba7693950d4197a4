"""JSON text to Python values and back, with no digit of a number lost."""

import json
import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import cache
from typing import Any, TypedDict

from msgspec import DecodeError
from msgspec.json import Decoder

from scrapy_dedup.files.records import InputError, Item, Names, error_at

UNREADABLE = (ValueError, RecursionError, ArithmeticError)
"""What Python's parser raises for text that it cannot read."""
_SAFE_LENGTH = 16
"""A float holds any number of so few characters exactly, unless it has an exponent."""
_ENCODERS = {escape: json.JSONEncoder(ensure_ascii=escape) for escape in (True, False)}
_PLAIN_NAME = re.compile(r"[\w .-]+")


def _exact_number(text: str) -> float | Decimal:
    """A float, or a Decimal if a float would merge the number with its neighbours."""
    number = float(text)
    if len(text) <= _SAFE_LENGTH and "e" not in text and "E" not in text:
        return number
    shortest = repr(number)
    if shortest == text or Decimal(shortest) == Decimal(text):
        return number
    return Decimal(text)


PYTHON_DECODER = json.JSONDecoder(parse_float=_exact_number)
"""Slower than msgspec, but it reads the NaN and the lone surrogates that Python writes."""


def parse_records(
    source: str, lines: Sequence[int], texts: list[bytes], names: Names = None
) -> list[Item]:
    """The object in each text. With `names`, the other fields may be left out."""
    try:
        return list(map(_quick_decoder(names), texts))
    except (DecodeError, *UNREADABLE):
        pass
    items = []
    for line, data in zip(lines, texts, strict=True):
        text = data.decode()
        try:
            value = PYTHON_DECODER.decode(text)
        except UNREADABLE as error:
            raise broken_json(source, line, error) from None
        items.append(as_record(source, line, value, text))
    return items


@cache
def _quick_decoder(names: Names) -> Callable[[bytes], Item]:
    shape: Any = dict
    if names is not None and all(map(_PLAIN_NAME.fullmatch, names)):
        # A TypedDict makes msgspec check the other fields without building them.
        define: Any = TypedDict
        shape = define("Part", dict.fromkeys(names, Any), total=False)
    return Decoder(shape, float_hook=_exact_number).decode


def as_record(source: str, line: int, value: Any, text: str) -> Item:
    """`value`, which was read from `text`, if it is an object."""
    if not isinstance(value, dict):
        shown = text.strip()[:40]
        problem = f'{shown} is not a JSON object. A record looks like {{"id": 1}}.'
        raise error_at(source, line, problem)
    return value


def broken_json(source: str, line: int, error: Exception) -> InputError:
    """The error to show for one that the parser raised."""
    problem = str(error)
    if isinstance(error, json.JSONDecodeError):
        near = error.doc[max(error.pos - 20, 0) : error.pos + 20].strip()
        problem = f"{error.msg.removesuffix(' at')}, near {near!r}"
    elif isinstance(error, ArithmeticError):
        problem = "a number is too large"
    return error_at(source, line, f"broken JSON ({problem}). Fix or remove the record.")


def to_json(value: Any, *, ensure_ascii: bool = False) -> str:
    """Like `json.dumps`, but it writes a Decimal as the number that it was read from."""
    if isinstance(value, Decimal):
        return str(value)
    try:
        return _ENCODERS[ensure_ascii].encode(value)
    except TypeError:
        if not isinstance(value, dict | list):
            raise

    def write(member: Any) -> str:
        return to_json(member, ensure_ascii=ensure_ascii)

    if isinstance(value, list):
        return "[" + ", ".join(map(write, value)) + "]"
    members = (f"{write(name)}: {write(member)}" for name, member in value.items())
    return "{" + ", ".join(members) + "}"
