"""Items as feeds give them back, checked against Scrapy's own exporters."""

import copy
import csv
import dataclasses
import datetime as dt
import enum
import io
import json
from decimal import Decimal
from uuid import UUID

import attrs
import pydantic
import pytest
import scrapy
from scrapy.exporters import CsvItemExporter, JsonLinesItemExporter

from scrapy_dedup import ItemError, Rule
from scrapy_dedup.identity.exported import FORMS, Record, Reviver, as_exported


def through_feed(item, form):
    file = io.BytesIO()
    exporter = {"json": JsonLinesItemExporter, "csv": CsvItemExporter}[form](file)
    exporter.export_item(item)
    exporter.finish_exporting()
    text = file.getvalue().decode()
    if form == "json":
        return json.loads(text)
    return next(csv.DictReader(io.StringIO(text, newline="")))


def dollars(amount):
    return f"${amount}"


class Product(scrapy.Item):
    name = scrapy.Field()
    price = scrapy.Field(serializer=dollars)
    tags = scrapy.Field(serializer=sorted)
    note = scrapy.Field()


@dataclasses.dataclass
class DataProduct:
    name: object
    price: object = dataclasses.field(metadata={"serializer": dollars})


@attrs.define
class AttrsProduct:
    name: object
    price: object = attrs.field(metadata={"serializer": dollars})


class ModelProduct(pydantic.BaseModel, extra="allow"):
    name: object
    price: object = pydantic.Field(json_schema_extra={"serializer": dollars})


NOON = dt.datetime(2024, 5, 1, 12)
ITEMS = [
    Product(tags={"b", "a"}, price=Decimal("1.50"), name="Tea"),
    DataProduct(NOON, 5),
    AttrsProduct(None, 5),
    ModelProduct(name=["a", "b"], price=5, extra=1),
]
VALUES = [
    *(None, True, 7, 2**70, 1.0, 1e23, float("nan"), "", ' a,"b"\r\né'),
    *(Decimal("19.90"), Decimal("1E+3"), NOON, NOON.date(), NOON.time()),
    NOON.replace(microsecond=5, tzinfo=dt.UTC),
    *([], ["a"], ["a", "b"], ("a", "b"), (1, 2), ["a", None], {"a"}, {3, 1}, [Decimal("1.0")]),
    {"a": {"day": NOON.date(), "tags": ["a", "b"], "none": None}, 1: (2,), None: [["a", "b"]]},
    enum.StrEnum("Shade", "RED").RED,
    enum.IntEnum("Level", "LOW").LOW,
    *ITEMS,
    ITEMS,
]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("item", ITEMS + [{"id": 1, "v": value} for value in VALUES])
def test_the_record_is_the_one_that_the_feed_gives(item, form):
    before = repr(item)
    assert Rule().identify(as_exported(item, form)) == Rule().identify(through_feed(item, form))
    assert repr(item) == before


@pytest.mark.parametrize("value", [b"caf\xc3\xa9", UUID(int=1), dt.timedelta(days=1), 1j])
def test_a_value_that_only_csv_can_hold_is_left_as_it_is_for_json(value):
    item = {"price": Decimal("1.5"), "v": value}
    assert as_exported(item, "csv") == through_feed(item, "csv")
    assert as_exported(item, "json") == {"price": "1.5", "v": value}


@pytest.mark.parametrize("form", FORMS)
def test_an_iterator_is_not_used_up(form):
    numbers = iter([1, 2])
    as_exported({"v": numbers}, form)
    assert list(numbers) == [1, 2]


def test_bad_arguments_are_refused():
    with pytest.raises(ValueError, match="'xml' is not a valid form"):
        as_exported({}, "xml")
    with pytest.raises(ItemError, match="int is not an item"):
        as_exported(5, "json")


def test_a_record_has_attributes_at_any_depth():
    record = Record(seller={"id": 7}, offers=[{"price": 5}])
    assert (record.seller.id, record.offers[0].price, record.absent) == (7, 5, None)
    assert copy.deepcopy(record) == record


LISTING = {
    "id": 7,
    "zip": "10115",
    "sku": "007",
    "title": "Tea, green",
    "price": Decimal("19.90"),
    "weight": 0.25,
    "day": NOON.date(),
    "updated": NOON.replace(tzinfo=dt.UTC),
    "sold": False,
    "note": None,
    "tags": ["a", "b c"],
    "sizes": [1, 2],
}
REVIVABLE = [
    *({"id": "a", "v": value} for value in (7, -1.5, 1e23, Decimal("1E+3"), True, None, [])),
    *({"id": "a", "v": value} for value in (NOON, NOON.time(), ("a", "b"), {"a": [1]})),
    {"id": Decimal(5), "v": "5"},
    {"id": None, "v": 5},
    LISTING,
    LISTING | {"day": "2024-05-01"},
    LISTING | {"note": "", "id": "7"},
    {"id": "1", "price": Decimal("1.5"), **{f"code{n}": str(n) for n in range(30)}},
]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("item", REVIVABLE)
@pytest.mark.parametrize(
    "rule", [Rule(), Rule(fields=["id"], watch=["v", "price", "day"])], ids=str
)
def test_the_item_is_among_the_guesses(rule, item, form):
    record = through_feed(item, form)
    before = copy.deepcopy(record)
    guesses = list(Reviver(rule).candidates(record))
    assert rule.identify(item) in map(rule.identify, [record, *guesses])
    assert len(set(map(repr, guesses))) == len(guesses) <= 64
    assert record not in guesses
    assert record == before


def test_the_first_guess_turns_everything_back_and_serves_a_key_function():
    item = {"offers": [{"price": Decimal(f"{n}.50"), "day": NOON.date()} for n in range(99)]}
    rule = Rule(key=lambda item: item.offers[0].day.year)
    guess = next(Reviver(rule).candidates(through_feed(item, "json")))
    assert guess == item
    assert rule.compared(guess) == (2024, None)


@pytest.mark.parametrize(
    ("rule", "record"),
    [
        (Rule(), {"title": "Tea, green", "sku": "007", "day": "2024-13-45", "state": "[sold]"}),
        (Rule(), {"count": "(12)", "folder": r"['C:\data']"}),
        (Rule(), {"id": 1, "note": "", "tags": "a,b"}),
        (Rule(fields=["url"]), {"url": "/tea", "price": "1.50"}),
        (Rule(exclude=["seen"]), {"url": "/tea", "seen": "2024-05-01"}),
    ],
)
def test_there_is_no_guess_without_compared_text_that_spells_a_value(rule, record):
    assert list(Reviver(rule).candidates(record)) == []
