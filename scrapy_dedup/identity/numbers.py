"""Reading numbers and prices, also from text such as "$1,299.00"."""

import re
import sys
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

from scrapy_dedup.identity.canonical import MAX_EXPONENT, plain

_LONGEST_TEXT = 200
_MINUS = r"[-\u2212\u2013]"

_PLAIN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,5})?")
_PLAIN_PRICE = re.compile(r"[-+]?\d+(\.\d\d?)?|[-+]?\d+(\.\d+)?[eE][-+]?\d{1,5}")
_ONE_NUMBER = re.compile(
    r"""
    (?P<before>\D*?)
    (?P<digits>
        (?:
            [1-9]\d{0,2} (?P<group>[.,' ]) (?:\d{2,3}(?P=group))* \d{3}  # 1,200 or 1,20,000
            | \d+
            | (?<![\w.])(?=\.)  # .75, but not Rs.75
        )
        (?: (?!(?P=group)) (?P<point>[.,]) \d+ | €\ ?\d\d )?  # 35€99 is a French price
    )
    (?<=\d)
    (?P<after>\D*)
    """,
    re.VERBOSE,
)
_MULTIPLIER = re.compile(
    r" ?(k|m|b|t|mn|bn|mm|mio|mrd|mil|cr|(thousand|[mb]illion|trillion|lakh|crore)\w*)\b"
    r"| ?[万萬億亿千]",
    re.IGNORECASE,
)
_MINUS_BEFORE = re.compile(rf"^ ?{_MINUS}|(?<!\w){_MINUS}[^\w ]*$")
_MINUS_AFTER = re.compile(rf"{_MINUS} ?")
_BARE_BEFORE = re.compile(rf"(\+|{_MINUS})? ?")


class _Reading(NamedTuple):
    """The one number in a text, and the text around it."""

    amount: Decimal
    currency: str | None
    before: str
    after: str


def exact(value: Any) -> Decimal | None:
    """A finite int, float or Decimal as the decimal that it prints as. None for other values."""
    if isinstance(value, bool) or not isinstance(value, (int, float, Decimal)):
        return None
    if isinstance(value, float) and not value.is_integer():
        value = float.__repr__(value)
    number = Decimal(value)
    if not number.is_finite() or abs(number.adjusted()) > MAX_EXPONENT:
        return None
    return number


def is_price(value: Any) -> bool:
    """Whether `value` is a `price_parser.Price`, without importing that library."""
    return isinstance(value, getattr(sys.modules.get("price_parser"), "Price", ()))


def read_number(value: Any) -> Decimal | None:
    """The number that `value` is or spells, or None.

    Text may be a plain number ("-5", "1e3", "1,200"), a percentage ("37%") or an amount of money
    ("$1,299.00", "from 12,50 €"). Text with another unit is not read, because "900 g" is less than
    "2 kg". Booleans, NaN and infinities are not numbers.
    """
    if is_price(value):
        value = value.amount
    value = plain(value)
    if isinstance(value, Fraction):
        return exact(Decimal(value.numerator) / value.denominator)
    if not isinstance(value, str):
        return exact(value)
    text = value.strip()
    unsuffixed = text.removesuffix("%").rstrip()
    if _PLAIN.fullmatch(unsuffixed):
        return exact(Decimal(unsuffixed))
    reading = _read(text)
    if reading is None:
        return None
    is_bare = _BARE_BEFORE.fullmatch(reading.before) and reading.after.strip() in ("", "%")
    if is_bare or reading.currency:
        return reading.amount
    return None


def read_price(text: str) -> Decimal | None:
    """The amount in a text with exactly one number, such as "Price: 1.299,00". Else None.

    Unlike `read_number`, it takes "1.299" for 1299, as prices seldom have three decimals.
    """
    text = text.strip()
    if _PLAIN_PRICE.fullmatch(text):
        return exact(Decimal(text))
    reading = _read(text)
    if reading is None or reading.after.lstrip().startswith("%"):
        return None
    return reading.amount


def _read(text: str) -> _Reading | None:
    """Read text that has exactly one number.

    On its own, price-parser drops the sign, takes the first of several numbers, and reads "0.125"
    as 125. Each of these would make different prices equal.
    """
    if len(text) > _LONGEST_TEXT:
        return None
    text = " ".join(text.replace("\u2019", "'").split())
    match = _ONE_NUMBER.fullmatch(text)
    if match is None or _MULTIPLIER.match(match["after"]):
        return None

    from price_parser import Price  # slow to import, and most rules never need it

    before = match["before"]
    after = match["after"]
    price = Price.fromstring(match["digits"], f"{before} {after}", match["point"])
    if price.amount is None:
        return None
    amount = price.amount
    currency = _whole_currency(price.currency, text)
    if _is_negative(match, currency or ""):
        amount = amount.copy_negate()
    return _Reading(amount, currency, before, after)


def _whole_currency(currency: str | None, text: str) -> str | None:
    """The currency, unless price-parser found it inside a word, as "Le" in "Level 5"."""
    if currency and currency.isalpha() and currency not in re.findall(r"[^\W\d]+", text):
        return None
    return currency


def _is_negative(match: re.Match[str], currency: str) -> bool:
    before = match["before"].replace(currency, "")
    after = match["after"].replace(currency, "")
    if _MINUS_BEFORE.search(before) or _MINUS_AFTER.fullmatch(after):
        return True
    # Accountants write (4.20) for -4.20, but (12) is usually a count.
    return bool(match["point"]) and before.strip() == "(" and after.strip() == ")"
