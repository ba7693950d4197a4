"""Values of the standard library's rarer types and of other libraries."""

import array
import datetime as dt
import enum
import subprocess
import sys
from collections import UserList, UserString, deque
from decimal import Decimal
from fractions import Fraction
from ipaddress import ip_address, ip_interface, ip_network
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import arrow
import bson
import furl
import httpx
import msgspec
import numpy as np
import pandas as pd
import pydantic
import pydantic.v1
import pydantic_core
import pytest
import scrapy
import web_poet
import yarl
from price_parser import Price
from pydantic_extra_types.color import Color

from scrapy_dedup import ItemError, Rule
from scrapy_dedup.identity.canonical import encode, plain
from scrapy_dedup.identity.numbers import read_number

URL = "https://shop.example/p?a=1"
URL_TYPES = [
    *(pydantic.HttpUrl, pydantic.AnyUrl, pydantic_core.Url, pydantic_core.MultiHostUrl),
    *(web_poet.ResponseUrl, web_poet.RequestUrl, yarl.URL, furl.furl, httpx.URL),
]
NOON = dt.datetime(2024, 5, 1, 12)
BUILT_IN = [
    *((make(URL), URL) for make in URL_TYPES),
    (pydantic.PostgresDsn("postgres://u:p@db.example/a"), "postgres://u:p@db.example/a"),
    (httpx.URL("https://u:secret@shop.example/"), "https://u:secret@shop.example/"),
    (pydantic.NameEmail("Ann", "ann@shop.example"), "Ann <ann@shop.example>"),
    (Color("red"), (255, 0, 0)),
    (UserString("tea"), "tea"),
    (np.str_("tea"), "tea"),
    (enum.Enum("Drink", {"TEA": "tea"}).TEA, "tea"),
    (ip_address("192.0.2.1"), "192.0.2.1"),
    (ip_network("192.0.2.0/24"), "192.0.2.0/24"),
    (ip_interface("192.0.2.1/24"), "192.0.2.1/24"),
    (ip_address("2001:DB8:0::1"), "2001:db8::1"),
    (ip_network("2001:db8::/32"), "2001:db8::/32"),
    (ip_interface("2001:db8::1/32"), "2001:db8::1/32"),
    (ip_address("::ffff:c000:201"), "::ffff:192.0.2.1"),
    (ip_interface("::ffff:c000:201/120"), "::ffff:192.0.2.1/120"),
    (ZoneInfo("UTC"), "UTC"),
    (bson.ObjectId("65f0" * 6), "65f0" * 6),
    (bson.Decimal128("19.99"), Decimal("19.99")),
    (np.int8(-5), -5),
    (np.uint64(2**64 - 1), 2**64 - 1),
    (np.bool_(True), True),
    (np.float32(19.99), 19.99),
    (np.float64(19.99), 19.99),
    (np.complex64(1 + 2j), 1 + 2j),
    (complex(0.5, 0), 0.5),
    (Fraction(6, 2), 3),
    (Fraction(-1999, 100), Decimal("-19.99")),
    (np.datetime64("2024-05-01"), NOON.date()),
    (np.datetime64("2024-05-01T12", "ns"), NOON),
    (np.timedelta64(5_000, "ns"), dt.timedelta(microseconds=5)),
    (pd.Timestamp(NOON), NOON),
    (pd.Timedelta(days=1), dt.timedelta(days=1)),
    (arrow.get(NOON), NOON.replace(tzinfo=dt.UTC)),
    *((nothing, None) for nothing in (pd.NA, np.datetime64("NaT", "s"), msgspec.UNSET)),
    *((make([1, 2]), [1, 2]) for make in (deque, UserList, np.array)),
    (array.array("i", [1, 2]), [1, 2]),
    (range(1, 3), [1, 2]),
    (np.array(7), 7),
    (np.array([[0.1], [2]], dtype="float32"), [[0.1], [2.0]]),
    (np.ma.array([1, 2], mask=[0, 1], dtype="float32"), [1.0, None]),
    (np.array(["2024-05-01T12"], dtype="datetime64[ns]"), [NOON]),
    (np.array([(1, "a")], dtype=[("id", "i4"), ("name", "U1")]), [{"id": 1, "name": "a"}]),
    ({"a": 1}.keys(), ["a"]),
    ({"a": 1}.values(), [1]),
    ({"a": [1]}.items(), [("a", [1])]),
    (scrapy.Item().keys(), []),
]


@pytest.mark.parametrize(("value", "built_in"), BUILT_IN, ids=lambda value: type(value).__name__)
def test_a_value_counts_as_the_built_in_one_that_it_stands_for(value, built_in):
    assert type(plain(value)) is type(built_in)
    assert plain(value) == built_in
    rules = [Rule(), Rule(fields=["v"]), Rule(normalize={"*": ["casefold", "text"]})]
    for rule in rules:
        assert rule.identify({"v": value}) == rule.identify({"v": built_in})
    assert encode({"v": value, "rare": 2**70}) == encode({"v": built_in, "rare": 2**70})


@pytest.mark.parametrize("value", [object(), [np.int8(1)], Fraction(1, 3), pydantic.SecretStr("a")])
def test_plain_leaves_other_values_as_they_are(value):
    assert plain(value) is value


def test_a_missing_timestamp_is_plainly_none():
    assert plain(pd.NaT) is None


def test_values_that_are_close_stay_apart():
    values = [
        *(Fraction(1, 3), Fraction(-1, 3), Fraction(2, 3), 1 / 3, "1/3", Fraction(1, 2**3000)),
        *(Fraction(0.1), 0.1, 1j, 1 + 2j, 2 + 1j, [1, 2], 1),
        *(np.datetime64(1, "ns"), np.datetime64(2, "ns"), np.timedelta64(1, "ns")),
        *(np.timedelta64(1, "M"), np.timedelta64(1, "Y")),
        *(np.float32(1.0000001), np.float32(1.0000002), np.bool_(True)),
        *(np.arange(2_000), np.where(np.arange(2_000) == 999, 0, np.arange(2_000))),
        *(np.zeros((2, 3)), np.zeros((3, 2))),
        *(pydantic.SecretStr("a"), pydantic.SecretStr("b"), pydantic.v1.SecretStr("c")),
        *(Price.fromstring("$5"), Price.fromstring("€5"), Price.fromstring("$6")),
    ]
    assert len(set(map(encode, values))) == len(values)


def test_an_object_is_not_taken_for_its_text():
    class URL:
        def __str__(self):
            return "https://shop.example/"

    with pytest.raises(ItemError, match="no stable form"):
        Rule(normalize={"url": "url"}).fingerprint({"url": URL()})


class Offer(msgspec.Struct):
    name: str
    tags: object
    note: object = msgspec.UNSET


@pytest.mark.parametrize("make", [Offer, SimpleNamespace])
@pytest.mark.parametrize("collect", [deque, np.array])
@pytest.mark.parametrize(
    "rule",
    [Rule(), Rule(fields=["name", "tags.1"]), Rule(exclude=["tags.0"], normalize={"*": "strip"})],
    ids=str,
)
def test_paths_lead_into_structs_namespaces_and_arrays(rule, make, collect):
    item = make(name=" Tea", tags=collect(["a", "b "]))
    assert rule.identify(item) == rule.identify({"name": " Tea", "tags": ["a", "b "]})


@pytest.mark.parametrize(
    ("steps", "value", "equal"),
    [
        *(("url", make(f"{URL}&utm_source=mail"), URL) for make in URL_TYPES),
        ("round:1", np.float32(1.26), 1.3),
        ("round:2", Fraction(1, 3), 0.33),
        ("text", np.int64(15), "15"),
        ("unordered", deque([2, 1]), [1, 2]),
        ("price", Price.fromstring("$12.50"), 12.5),
        (str.upper, yarl.URL(URL), URL),
        (str.upper, deque(["a"]), ["A"]),
    ],
)
def test_normalisers_apply(steps, value, equal):
    rule = Rule(fields=["v"], normalize={"v": steps})
    assert rule.identify({"v": value}) == rule.identify({"v": equal})


def test_a_users_function_gets_the_object_that_the_spider_made():
    rule = Rule(normalize={"*": "strip", "url": lambda url: url.host, "queue": len})
    item = {"url": yarl.URL(URL), "queue": deque("ab")}
    assert rule.compared(item)[0] == {"url": "shop.example", "queue": 2}


@pytest.mark.parametrize("value", [np.int8(5), np.float32(5), Fraction(5), Price.fromstring("$5")])
def test_numbers_of_other_types_are_read(value):
    assert read_number(value) == 5


def test_no_library_is_imported_for_this():
    program = (
        "import collections, sys; from scrapy_dedup import Rule;"
        "import scrapy_dedup.identity.exported;"
        "Rule().fingerprint({'v': collections.deque([1j])});"
        "print(*{'numpy', 'pandas', 'pydantic', 'scrapy', 'w3lib', 'yarl'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == []
