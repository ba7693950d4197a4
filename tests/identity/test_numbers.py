"""Numbers and prices in text."""

import subprocess
import sys
from decimal import Decimal

import pytest

from scrapy_dedup import Rule
from scrapy_dedup.identity.normalizers import built_in
from scrapy_dedup.identity.numbers import read_number

price = built_in("price")

AMOUNTS = {
    "12.50": ["$12.50", "12,50", "12,50 €", " EUR\xa012.5\n", "from £12.50 each", "12€50", "+12.5"],
    "1200": ["1,200.00", "1.200,00 €", "1 200", "CHF 1'200.-", "1.200 €", "1200,- Kč", "1.2e3"],
    "120000": ["₹1,20,000", "Rs.120,000", "120\u202f000 kr"],
    "-4.20": ["-4.20", "-$4.20", "$-4.20", "\u22124,20 €", "($4.20)", "4.20- EUR", "Due: -$4.20"],
    "4.20": ["Tea - $4.20", "$4.20 - in stock"],
    "0.125": ["0.125", "$0.125", "0,125 €", "$.125"],
    "1234.567": ["1234.567", "$1,234.567", "1.234,567"],
    "12345678901234567890123456789012.5": ["$12345678901234567890123456789012.50"],
}
NOT_ONE_NUMBER = [
    *("", " ", "call us", "Free", "$", "-", "NaN", "inf", "1e99999", "1_000"),
    *("2026-03-01", "1/2/2026", "31.12.2025", "12:30", "1.2.3", "3 of 5", "12 34", "1,2,3"),
    *("$10 - $20", "was $20, now $15", "$1.2M", "$50k", "€5 million"),
]


@pytest.mark.parametrize("read", [price, read_number], ids=["price", "read_number"])
@pytest.mark.parametrize(
    ("text", "amount"), [(text, amount) for amount in AMOUNTS for text in AMOUNTS[amount]]
)
def test_an_amount_is_read_with_its_sign(read, text, amount):
    assert read(text) == Decimal(amount)


@pytest.mark.parametrize("text", NOT_ONE_NUMBER)
def test_text_that_is_not_one_number_is_not_read(text):
    assert price(text) == text
    assert read_number(text) is None


@pytest.mark.parametrize(
    ("value", "number"),
    [
        (5, "5"),
        (19.99, "19.99"),
        (Decimal("1.50"), "1.5"),
        ("37%", "37"),
        ("-2,5 %", "-2.5"),
        ("1.125%", "1.125"),
        ("1.299", "1.299"),
    ],
)
def test_numbers_and_percentages_are_numbers(value, number):
    assert read_number(value) == Decimal(number)


@pytest.mark.parametrize(
    "value",
    [
        True,
        None,
        float("nan"),
        float("inf"),
        Decimal("sNaN"),
        [1, 2],
        "May 2026",
        "Level 5",
        "2 kg",
    ],
)
def test_other_values_and_units_are_not_numbers(value):
    assert read_number(value) is None


def test_a_price_may_have_a_label_and_a_dot_for_thousands_but_is_no_percentage():
    assert price("Price: 12.50") == Decimal("12.5")
    assert price("1.299") == 1299
    assert price("50% off") == "50% off"


def test_a_price_in_text_equals_the_number():
    rule = Rule(normalize={"price": "price"})
    assert rule.fingerprint({"price": "$12.50"}) == rule.fingerprint({"price": 12.5})


def test_price_parser_is_imported_only_when_a_price_needs_it():
    program = (
        "import sys; from scrapy_dedup import Rule;"
        "Rule(normalize={'a': 'price'}); print('price_parser' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "False"
