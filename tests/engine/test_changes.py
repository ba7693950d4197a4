"""Kept values, and conditions on changes."""

import datetime as dt
import enum
import os
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from uuid import UUID

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scrapy_dedup import ConfigError, Deduplicator, Rule
from scrapy_dedup.engine import kept
from scrapy_dedup.history.urls import open_store
from tests.engine.support import deliver

PRICES = Rule(fields=["sku"], watch=["price", "stock"])


@pytest.fixture(params=["sqlite", "redis"])
def url(request):
    return request.getfixturevalue(f"{request.param}_url")


def changes(url, item, rule=PRICES, **options):
    """The changes in a run of one item, or None if it does not pass."""
    with Deduplicator(rule, store=url, **options) as dedup, dedup.claim(item) as claim:
        return claim.changes if claim else None


def moves(url, condition, prices):
    """The (old, new) of each price that passes after the first."""
    found = [changes(url, {"sku": 1, "price": p}, change_if={"price": condition}) for p in prices]
    return [tuple(each["price"].values()) for each in found[1:] if each is not None]


def stored(url):
    (history,) = open_store(url).histories()
    details = history.details([entry.fingerprint for entry in history.scan()])
    return [kept.unpack(each).values if each else None for each in details]


def doubled(old, new):
    return new >= 2 * old


@pytest.mark.parametrize(
    ("condition", "prices", "expected"),
    [
        ("2%", [100, 101, 99, 102, 100, 99.9], [(100, 102), (102, 99.9)]),
        ("5", [100, 103, 105, 101, 100], [(100, 105), (105, 100)]),
        (5, [100, 96, 95], [(100, 95)]),
        ("-2%", [100, 150, 120], [(150, 120)]),
        ("-2%", [100, 150, 150, 100, 100], [(150, 100)]),
        ("-2%", [100, 99, 98], [(100, 98)]),
        ("-5", [100, 96, 101, 97, 96], [(101, 96)]),
        ("down", [100, 100.01, 100], [(100.01, 100)]),
        ("+10%", [100, 50, 54, 55], [(50, 55)]),
        ("up", [1, 2, 1, 2], [(1, 2), (1, 2)]),
        ("2%", [0, 0.01], [(0, 0.01)]),
        ("2%", ["$1,299.00", "$1,290", "1299 USD", "$999"], [("$1,299.00", "$999")]),
        ("10", ["12%", "20%", "37%"], [("12%", "37%")]),
        ("down", [5, "call us", "call us", 6], [(5, "call us"), ("call us", 6)]),
        ("2%", [100, None, "", " ", 100, None, 90], [(100, 90)]),
        ("down", [None, "", 5], [(None, 5)]),
        ("present", ["a", None, "a", "b"], [("a", "b")]),
        (doubled, [1, 1.5, 2, 3], [(1, 2)]),
        (f"{__name__}.doubled", [1, 2, None], [(1, 2), (2, None)]),
    ],
)
def test_a_condition_decides_which_moves_count(url, condition, prices, expected):
    assert moves(url, condition, prices) == expected


def test_a_blank_that_is_delivered_with_another_change_leaves_the_reference(url):
    versions = [(100, 1), (None, 2), (100, 2), (90, 2)]
    found = [
        changes(url, {"sku": 1, "price": price, "stock": stock}, change_if={"price": "2%"})
        for price, stock in versions
    ]
    assert found[1:] == [{"stock": {"old": 1, "new": 2}}, None, {"price": {"old": 100, "new": 90}}]


def test_a_reference_moves_only_if_its_run_ends_well(url):
    options = {"store": url, "change_if": {"price": "down"}}
    deliver(url, [{"sku": 1, "price": 100}], PRICES, change_if={"price": "down"})
    with suppress(ConnectionError), Deduplicator(PRICES, **options) as dedup:
        assert list(dedup.filter([{"sku": 1, "price": 150}])) == []
        raise ConnectionError
    assert moves(url, "down", [100, 99]) == [(100, 99)]


def test_old_values_are_those_of_the_last_delivery(url):
    changes(url, {"sku": 1, "price": Decimal("5.10")}, keep=["price"])
    dedup = Deduplicator(PRICES, store=url, keep=["price"])
    with dedup, suppress(ConnectionError), dedup.claim({"sku": 1, "price": 7}):
        raise ConnectionError
    found = changes(url, {"sku": 1, "price": 9}, keep=["price"])
    assert repr(found) == "{'price': {'old': Decimal('5.10'), 'new': 9}}"


def test_values_that_were_not_kept_for_a_while_are_not_taken_for_the_old_ones(url):
    changes(url, {"sku": 1, "price": 1}, keep=["*"])
    changes(url, {"sku": 1, "price": 2})
    assert changes(url, {"sku": 1, "price": 3}, keep=["*"])["price"] == {"new": 3}


def test_watching_everything_names_the_inner_paths_and_heeds_normalisers(url):
    rule = Rule(fields=["id"], watch=["*"], exclude=["at"], normalize={"name": "casefold"})
    options = {"rule": rule, "change_if": {"offer.price": "10%"}}
    old = {"id": 1, "at": 1, "name": "Tea", "offer": {"price": 100, "tags": ["a"]}}
    changes(url, old, **options)
    assert changes(url, {**old, "offer": {"price": 99, "tags": ["a"]}}, **options) is None
    new = {"id": 1, "at": 2, "name": "TEA", "offer": {"price": 100, "tags": ["b"]}}
    assert changes(url, new, **options) == {"offer.tags": {"old": ["a"], "new": ["b"]}}


def test_only_the_named_paths_are_kept_and_more_come_when_the_item_is_next_seen(url):
    seller = {"id": 7, "mail": "secret"}
    item = {"sku": 1, "price": 2, "html": "...", "seller": seller, "offers": [{"a": 1, "b": 2}]}
    deliver(url, [item], PRICES, keep=["seller.id", "offers.*.a"])
    assert stored(url) == [{"sku": 1, "price": 2, "seller": {"id": 7}, "offers": [{"a": 1}]}]
    assert deliver(url, [item], PRICES, keep=["*"]) == []
    assert stored(url) == [item]


def test_an_item_over_the_limit_passes_and_keeps_only_its_key_and_watched_values(url, caplog):
    item = {"sku": 1, "price": 2, "file": os.urandom(kept.MAX_SIZE)}
    assert deliver(url, [item], PRICES, keep=["*"]) == [item]
    assert stored(url) == [{"sku": 1, "price": 2}]
    assert "1,000,000 bytes" in caplog.text


def test_many_kept_values_pass_through_a_temporary_file(url, monkeypatch):
    monkeypatch.setattr("scrapy_dedup.engine.outbox._IN_MEMORY", 1)
    items = [{"sku": number, "text": os.urandom(500)} for number in range(2_500)]
    deliver(url, items, PRICES, keep=["*"])
    assert sorted(stored(url), key=lambda item: item["sku"]) == items


scalars = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.integers(min_value=2**64),
    st.floats(allow_nan=False),
    st.text(st.characters(exclude_categories=())),
    st.binary(),
    st.decimals(allow_nan=False),
    st.fractions(),
    st.dates(),
    st.times(),
    st.datetimes(timezones=st.sampled_from([None, dt.UTC, dt.timezone(dt.timedelta(hours=2))])),
    st.timedeltas(),
    st.uuids(),
)
values = st.recursive(
    scalars,
    lambda inner: (
        st.lists(inner, max_size=3) | st.tuples(inner) | st.dictionaries(scalars, inner, max_size=3)
    ),
    max_leaves=8,
)


@given(values)
@settings(derandomize=True, database=None, deadline=None, max_examples=200)
def test_a_kept_value_comes_back_as_it_was(value):
    def without_fold(text):
        return text.replace(", fold=1", "")

    found = kept.unpack(kept.pack(b"s1", kept.Kept(value))).values
    assert without_fold(repr(found)) == without_fold(repr(value))


def test_a_large_value_is_kept_compressed():
    value = {"text": "Some text. " * 1_000}
    details = kept.pack(b"s1", kept.Kept(value))
    assert len(details) < 500
    assert kept.unpack(details).values == value


def test_other_values_come_back_as_what_they_count_as():
    @dataclass(frozen=True)
    class Seller:
        id: UUID

    colour = enum.Enum("Colour", {"RED": "red"}).RED
    item = {"seller": Seller(UUID(int=1)), "colour": colour, "sizes": {Fraction(1, 3)}}
    assert kept.unpack(kept.pack(b"s1", kept.Kept(item))).values == {
        "seller": {"id": UUID(int=1)},
        "colour": "red",
        "sizes": {Fraction(1, 3)},
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"change_if": {"prize": "2%"}}, "not a watched path.*'price'"),
        ({"change_if": {"price": "lower"}}, "not a valid condition"),
        ({"change_if": {"price": "no.such"}}, "cannot import"),
        ({"change_if": ["price"]}, "map watched paths"),
        ({"keep": ["*"], "store": None}, "need a history"),
    ],
)
def test_what_cannot_work_is_refused(options, message):
    with pytest.raises(ConfigError, match=message):
        Deduplicator(PRICES, **{"store": "sqlite:///unused.db", **options})
