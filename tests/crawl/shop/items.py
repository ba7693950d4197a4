import dataclasses
from datetime import date, datetime
from decimal import Decimal
from fractions import Fraction
from ipaddress import ip_address

import attrs
import pydantic
import scrapy
from itemadapter import ItemAdapter


class Product(scrapy.Item):
    id = scrapy.Field()
    name = scrapy.Field()


class Gadget(Product):
    volts = scrapy.Field()


@dataclasses.dataclass
class Review:
    id: int
    text: str = ""


@dataclasses.dataclass(frozen=True)
class Frozen:
    id: list


@attrs.define
class Stamped:
    id: int
    status: str = "unset"


@attrs.define
class Offer:
    id: int
    status: str = "unset"


class Follower(scrapy.Item):
    a = scrapy.Field()
    b = scrapy.Field()


class Following(scrapy.Item):
    a = scrapy.Field()
    b = scrapy.Field()


@dataclasses.dataclass
class Photo:
    id: int
    file_urls: list
    files: list | None = None


class PhotoItem(scrapy.Item):
    id = scrapy.Field()
    file_urls = scrapy.Field()
    files = scrapy.Field()


@attrs.define
class PhotoAttrs:
    id: int
    file_urls: list
    files: list | None = None


class PhotoModel(pydantic.BaseModel):
    id: int
    file_urls: list
    files: list | None = None
    page: pydantic.HttpUrl = pydantic.HttpUrl("https://shop.example/")


def item_id(item):
    return ItemAdapter(item)["id"]


def class_and_id(item):
    return type(item).__name__, item_id(item)


def review_id(item):
    return item.id


def build(fields):
    """An item from JSON: "class" names its class, and "opaque" adds a value that has no JSON."""
    fields = typed(fields)
    if fields.pop("opaque", False):
        fields["opaque"] = object()
    return globals().get(fields.pop("class", None), dict)(**fields)


def typed(fields):
    """Fields in which a list such as ["!Decimal", "1.50"] stands for a value of that type."""
    types = {
        "!Decimal": Decimal,
        "!date": date.fromisoformat,
        "!datetime": datetime.fromisoformat,
        "!url": pydantic.HttpUrl,
        "!ip": ip_address,
        "!Fraction": Fraction,
    }
    return {
        name: types[value[0]](value[1])
        if isinstance(value, list) and str(value[:1]).startswith("['!")
        else value
        for name, value in fields.items()
    }
