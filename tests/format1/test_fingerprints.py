"""Identities are the same in every version, on every platform."""

import datetime as dt
import json
from decimal import Decimal
from hashlib import blake2b
from pathlib import Path, PurePosixPath
from uuid import UUID

import pytest

from scrapy_dedup import Rule

PINNED = json.loads(Path(__file__).with_name("fingerprints.json").read_text(encoding="utf-8"))
NOON = dt.datetime(2024, 5, 1, 12, 0, 0, 250)
VALUES = {
    "none": None,
    "booleans": [True, False],
    "integers": [sign * (2**bits + d) for bits in range(64) for d in (-1, 0) for sign in (1, -1)],
    "huge integers": [2**64 - 1, 2**64, -(2**63), -(2**63) - 1, 10**30],
    "floats": [0.5, 19.99, -1e-300, 3.0, 1e300, -0.0],
    "not finite": [float("nan"), float("inf"), float("-inf")],
    "decimals": [Decimal("19.990"), Decimal("0.10000000000000000000010"), Decimal("1e2")],
    "text": ["", "é", "\U0001f600", *("x" * size for size in (31, 32, 255, 256, 65_536))],
    "lone surrogate": "a\ud800",
    "bytes": [b"", b"\x00\xff" * 200],
    "long lists": [list(range(size)) for size in (15, 16, 65_536)],
    "key order": dict.fromkeys(["b", "aa", "B", "", "é", "\U00010000", "\uffff", "a"], 1),
    "wide mapping": {str(number): number for number in range(20)},
    "other keys": {1: "a", (2, 3): "b", "c": "d", None: "e", 4: None},
    "sets": [set(), {1}, {1, 2}, {"a", 1, 2.5, frozenset([b"x"])}],
    "datetimes": [NOON, NOON.replace(tzinfo=dt.timezone(dt.timedelta(hours=2))), dt.datetime.min],
    "dates and times": [NOON.date(), NOON.time(), dt.time(9, tzinfo=dt.UTC)],
    "duration": dt.timedelta(days=-1, microseconds=5),
    "uuid": UUID(int=2**100),
    "path": PurePosixPath("/a/b.txt"),
}
ITEM = {
    "id": 7,
    "url": "HTTPS://Shop.example/caf%c3%a9/Tea Pot?b=2&utm_source=x&a=1+1&c&gclid=9#/reviews",
    "title": "  Große  \ufb01ne Teapot ",
    "price": 19.985,
    "tags": ["b", "a", 10],
    "seller": {"id": 3, "seen": "today"},
    "offers": [{"price": 5}, {"price": 6.5}, {}],
}


def shelf(item):
    return item["id"], item["seller"]["id"]


RULES = {
    "all fields": {},
    "fields": {"fields": ["id", "seller.id", "tags.0", "offers.*.price"]},
    "exclude": {"exclude": ["seller.seen", "tags.1", "offers.*.price"]},
    "incomplete key": {"fields": ["id", "sku"]},
    "empty key": {"fields": ["id", "sku"], "on_missing": "empty"},
    "key function": {"key": shelf},
    "lambda": {"key": lambda item: item["title"].lower()},
    "watch": {"fields": ["id"], "watch": ["price", "seller.id"]},
    "watch all": {"fields": ["id"], "watch": ["*"], "exclude": ["seller"]},
    "everywhere": {"normalize": {"*": ["strip", str.upper]}},
    **{
        step: {"fields": [path], "normalize": {path: step}}
        for path, steps in {
            "title": ["strip", "spaces", "casefold", "nfkc", "slice:2:7"],
            "price": ["round:2", "text"],
            "url": ["url"],
            "tags": ["unordered"],
        }.items()
        for step in steps
    },
}


@pytest.mark.parametrize("name", VALUES)
def test_a_value_keeps_its_fingerprint(name):
    assert Rule().fingerprint({"v": VALUES[name]}).hex() == PINNED["values"][name]


@pytest.mark.parametrize("name", RULES)
def test_a_rule_keeps_its_name_and_identities(name):
    rule = Rule(**RULES[name])
    assert {"spec": rule.spec, "identity": rule.identify(ITEM)[0].hex()} == PINNED["rules"][name]


def test_a_fingerprint_is_blake2b_of_sorted_messagepack():
    packed = b"\x82\xa1a\x92\x01\xa1x\xa1b\xc3"
    item = {"b": True, "c": None, "a": (1.0, "x")}
    assert Rule().fingerprint(item) == blake2b(packed).digest()[:16]
