"""The numbers that `:num` and `--within` work on."""

import re
from decimal import Decimal
from typing import Any

from scrapy_dedup.errors import ItemError

_PLAIN = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,4})?\s*")


def plain_number(value: Any) -> Decimal | None:
    """The exact number that a value is, or that its text spells with nothing to guess."""
    if isinstance(value, str):
        return Decimal(value) if _PLAIN.fullmatch(value) else None
    if type(value) not in (int, float, Decimal):
        return None
    number = Decimal(str(value))
    return number if number.is_finite() else None


def number_at(path: str, value: Any) -> Decimal:
    """Like `plain_number`, but it raises ItemError, with the remedy, where that gives None."""
    number = plain_number(value)
    if number is None:
        raise ItemError(
            f"{path!r} is {value!r:.60}, which is not a plain number such as -1234.5. To read "
            f"amounts such as $12.50, 1,200.00 or 12,50, add --normalize {path}=price. To leave "
            "out records that have no amount, use `unique --where`."
        )
    return number
