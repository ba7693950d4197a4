import dataclasses

import attrs
import scrapy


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


def review_id(item):
    return item.id


def build(fields):
    """An item from JSON: "class" names its class, and "opaque" adds a value that has no JSON."""
    fields = dict(fields)
    if fields.pop("opaque", False):
        fields["opaque"] = object()
    return globals().get(fields.pop("class", None), dict)(**fields)
