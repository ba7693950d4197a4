"""Which items count as the same."""

import dataclasses
import datetime as dt
import enum
import functools
import subprocess
import sys
from collections import OrderedDict, defaultdict, namedtuple
from copy import deepcopy
from decimal import Decimal
from pathlib import PurePosixPath, PureWindowsPath
from types import MappingProxyType
from uuid import UUID

import attrs
import pydantic
import pydantic.v1
import pytest
import scrapy
from itemadapter import ItemAdapter
from itemadapter.adapter import DictAdapter

from scrapy_dedup import Deduplicator, ItemError, Rule
from scrapy_dedup.identity.canonical import MAX_DEPTH

fingerprint = Rule().fingerprint


def urls(*paths):
    return [{"url": f"https://shop.example{path}"} for path in paths]


URL = {"fields": ["url"], "normalize": {"url": "url"}}
TABLE = {
    "key order": ([{"g": {"x": 1, "y": 2}}, {"g": {"y": 2, "x": 1}}], {}, 1),
    "list order": ([{"t": [4, 5]}, {"t": [4, 5]}, {"t": [5, 4]}], {}, 2),
    "joined text": (
        [{"a": "m-", "b": "n"}, {"a": "m", "b": "-n"}, {"a": "mn", "b": "-"}],
        {"fields": ["a", "b"]},
        3,
    ),
    "swapped values": ([{"a": 1, "b": 2}, {"a": 2, "b": 1}], {"fields": ["a", "b"]}, 2),
    "falsy values": ([{"v": v} for v in (0, False, "0", 0.0)], {"fields": ["v"]}, 3),
    "large ids": ([{"id": n} for n in (2**63 + 1, 2**63 + 2, 10**30)], {"fields": ["id"]}, 3),
    "mistyped field": ([{"sku": n} for n in "abc"], {"fields": ["skuu"]}, 3),
    "empty id": ([{"id": None, "text": text} for text in "aba"], {"fields": ["id"]}, 2),
    "half a key": ([{"day": 1, "text": text} for text in "ab"], {"fields": ["id", "day"]}, 2),
    "different URLs": (urls("/p/aB", "/p/Ab", "/lot%231", "/lot%232"), URL, 4),
    "equal URLs": (urls("/p?b=2&a=1", "/p?a=1&b=2&utm_source=x#top"), URL, 1),
    "excluded path": (
        [{"id": 1, "meta": {"fetched": n, "site": "a"}} for n in (1, 2)],
        {"exclude": ["meta.fetched"]},
        1,
    ),
}


@pytest.mark.parametrize(("items", "rule", "count"), TABLE.values(), ids=TABLE)
def test_the_distinct_items_pass_unchanged(items, rule, count):
    before = deepcopy(items)
    with Deduplicator(Rule(**rule)) as dedup:
        assert len(list(dedup.filter(items))) == count
    assert repr(items) == repr(before)


class Scraped(scrapy.Item):
    a = scrapy.Field()
    b = scrapy.Field()
    optional = scrapy.Field()


class Model(pydantic.BaseModel, extra="allow"):
    a: object
    optional: object = None

    @functools.cached_property
    def computed(self):
        return 1


class OldModel(pydantic.v1.BaseModel, extra="allow"):
    a: object


FIELDS = ["a", "b", ("optional", object, None)]
ITEM_TYPES = {
    "scrapy": Scraped,
    "dataclass": dataclasses.make_dataclass("Data", FIELDS),
    "slots": dataclasses.make_dataclass("Slots", FIELDS, slots=True, frozen=True),
    "attrs": attrs.make_class("Attrs", ["a", "b"], slots=True),
    "pydantic": Model,
    "pydantic 1": OldModel,
    "OrderedDict": OrderedDict,
    "defaultdict": functools.partial(defaultdict, list),
    "mapping": lambda **fields: MappingProxyType(fields),
}
RULES = [
    Rule(),
    Rule(fields=["a", "b.*.b"]),
    Rule(fields=["absent"]),
    Rule(exclude=["b.0.a"], normalize={"*": "strip"}),
    Rule(fields=["a"], watch=["b.0.b"]),
]


@pytest.mark.parametrize("make", ITEM_TYPES.values(), ids=ITEM_TYPES)
@pytest.mark.parametrize("rule", RULES, ids=str)
def test_every_item_type_equals_a_dict_of_its_data(make, rule):
    item = make(a=" x", b=[make(a=1, b=2)])
    before = repr(item)
    assert rule.identify(item) == rule.identify({"a": " x", "b": [{"a": 1, "b": 2}]})
    assert rule.identify(item) != rule.identify(make(a=" x", b=[make(a=1, b=3)]))
    assert repr(item) == before


def test_a_cached_property_is_no_field():
    item = Model(a=1)
    assert item.computed == 1
    assert fingerprint(item) == fingerprint({"a": 1})


def test_an_item_class_with_its_own_getitem_is_read_through_it():
    class Doubled(Scraped):
        def __getitem__(self, name):
            return 2 * super().__getitem__(name)

    assert fingerprint(Doubled(a=1)) == fingerprint({"a": 2})


def test_a_registered_item_adapter_is_used(monkeypatch):
    class Box:
        data = {"a": 1}

    class BoxAdapter(DictAdapter):
        is_item_class = classmethod(lambda cls, kind: kind is Box)
        is_item = classmethod(lambda cls, item: type(item) is Box)

        def __init__(self, item):
            super().__init__(item.data)

    monkeypatch.setattr(ItemAdapter, "ADAPTER_CLASSES", [BoxAdapter, *ItemAdapter.ADAPTER_CLASSES])
    assert fingerprint(Box()) == fingerprint({"a": 1})


class Text(str):
    def __str__(self):
        return "something else"


class Moment(dt.datetime):
    pass


Colour = enum.Enum("Colour", {"RED": "red", "PAIR": (4, 5)})
NOON = dt.datetime(2024, 5, 1, 12)
EAST = dt.timezone(dt.timedelta(hours=2))
# Values within a row are the same. Values in different rows are not.
CLASSES = [
    [None],
    [True],
    [False],
    [1, 1.0, Decimal("1.00"), enum.IntEnum("Level", "LOW").LOW, type("Int", (int,), {})(1)],
    ["1", Text("1")],
    [b"1", bytearray(b"1"), memoryview(b"1")],
    [0, -0.0, Decimal("-0.0"), Decimal("0E+99999")],
    [19.99, Decimal("19.990"), type("Float", (float,), {})(19.99)],
    [-1e-20, Decimal("-1e-20")],
    [Decimal("19.9900000000000000001"), Decimal("19.99000000000000000010")],
    [Decimal("1e-400")],
    [2**53 + 1],
    [2**53, float(2**53)],
    [2**64, float(2**64), Decimal(2**64)],
    [2**64 + 1],
    [-(2**64)],
    [10**5000, Decimal("1e5000")],
    [float("nan"), -float("nan"), Decimal("NaN"), Decimal("sNaN")],
    [float("inf"), Decimal("Infinity")],
    [float("-inf")],
    [""],
    [[], ()],
    [{}, {"a": None}, {1: None}],
    [set(), frozenset()],
    [[None]],
    [[4, 5], (4, 5), namedtuple("Pair", "a b")(4, 5), Colour.PAIR],
    [{4, 5}, frozenset([5.0, 4])],
    [[[4], 5]],
    ["red", Colour.RED, enum.StrEnum("Shade", "RED").RED],
    [{"red": 1}, {Colour.RED: 1}, {Text("red"): 1.0}],
    [{1: "a", "b": 2}, {"b": 2, 1.0: "a"}],
    [{"1": "a", "b": 2}],
    [{(1, 2): "a"}],
    ["\ud800"],
    ["\ud801"],
    ["?"],
    [{"\ud800": 1}],
    ["\u00e9"],
    ["e\u0301"],
    [NOON, Moment(2024, 5, 1, 12)],
    [NOON.replace(microsecond=1)],
    [NOON.replace(tzinfo=dt.UTC), NOON.replace(hour=14, tzinfo=EAST)],
    [dt.datetime.min.replace(tzinfo=EAST)],
    [NOON.date()],
    ["2024-05-01"],
    [NOON.time()],
    [dt.timedelta(days=1), dt.timedelta(hours=24)],
    [UUID(int=1)],
    [str(UUID(int=1))],
    [PurePosixPath("a/b"), PureWindowsPath("a\\b")],
    ["a/b"],
]


@pytest.mark.parametrize(
    "wrap",
    [lambda v: {"v": v}, lambda v: [v], lambda v: {"v": [v, "x"], "rare": {1: 10**30}}],
    ids=["in a mapping", "in a list", "beside rare values"],
)
def test_values_are_the_same_only_within_their_class(wrap):
    found = [{fingerprint(wrap(value)) for value in values} for values in CLASSES]
    assert [number for number, prints in enumerate(found) if len(prints) > 1] == []
    assert len(set().union(*found)) == len(CLASSES)


def nest(depth, core, wrap):
    return functools.reduce(lambda inner, _: wrap(inner), range(depth), core)


@pytest.mark.parametrize("wrap", [lambda v: [v], lambda v: {"a": v}, lambda v: Scraped(a=v)])
@pytest.mark.parametrize("core", ["text", 1.0, 10**30])
@pytest.mark.parametrize("rule", [Rule(), Rule(normalize={"*": "strip"})], ids=str)
def test_nesting_works_up_to_the_limit(rule, core, wrap):
    assert len(rule.fingerprint(nest(MAX_DEPTH, core, wrap))) == 16
    for depth in (MAX_DEPTH + 1, 2_000):
        with pytest.raises(ItemError, match="more than 100 levels"):
            rule.fingerprint(nest(depth, core, wrap))


@pytest.mark.parametrize(
    "rule", [Rule(), Rule(fields=["loop"]), Rule(normalize={"loop": "strip"})], ids=str
)
def test_a_circular_reference_is_an_error_that_names_the_path(rule):
    item = {"loop": []}
    item["loop"] += [item, item]
    with pytest.raises(ItemError, match=r"'loop.*contains itself"):
        rule.fingerprint(item)


@pytest.mark.parametrize("value", [object(), iter([1]), range(10**30), len, Scraped, {object(): 1}])
def test_an_unknown_type_is_an_error_with_the_path_and_the_way_out(value):
    item = Scraped(a=1, b=[{"x": 1}, {"x": value}])
    with pytest.raises(ItemError, match=r"'b\.1\.x.*no stable form.*Exclude"):
        fingerprint(item)
    for rule in Rule(fields=["a"]), Rule(exclude=["b.*.x"]):
        assert len(rule.fingerprint(item)) == 16


def test_an_absurd_exponent_is_an_error_and_no_long_wait():
    with pytest.raises(ItemError, match=r"'v'.*exponent"):
        fingerprint({"v": Decimal("1e999999999")})


def test_fingerprints_are_the_same_in_another_process_and_need_no_scrapy():
    item = "{'tags': {'a', 'b', 'c', 1}, 'day': datetime.date(2024, 5, 1)}"
    program = (
        "import datetime, sys; from scrapy_dedup import Deduplicator, Rule;"
        f"print(Rule(fields=['tags', 'day']).fingerprint({item}).hex(), 'scrapy' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    here = fingerprint({"tags": {1, "c", "b", "a"}, "day": dt.date(2024, 5, 1)})
    assert output.split() == [here.hex(), "False"]
