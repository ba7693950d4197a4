"""Item classes, pipelines and middlewares for crawls of the board."""

import json
import os
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from pathlib import Path

from scrapy.exceptions import IgnoreRequest

from scrapy_dedup import GoneItem


@dataclass
class Offer:
    id: int
    price: int = 0
    status: str | None = None


@dataclass
class Advert:
    id: int
    price: int = 0
    status: str | None = None


class Typing:
    """An earlier pipeline, which could not take an item twice."""

    def process_item(self, item):
        item["price"] = Decimal(item["price"]) / 10
        item["posted"] = date(2026, 1, 1 + item["id"])
        return item


class GoneLog:
    def process_item(self, item):
        if isinstance(item, GoneItem):
            Path("gone.txt").write_text(repr(sorted(item.items())))
        return item


class Choke:
    """Raises on the item whose id is in $CHOKE."""

    def process_item(self, item):
        if str(item["id"]) == os.environ.get("CHOKE"):
            raise RuntimeError("cannot store this")
        return item


class Journal:
    """Stores each item at once, which a feed does not."""

    def process_item(self, item):
        with Path("journal.jl").open("a") as file:
            file.write(json.dumps(item) + "\n")
        return item


class BanDetector:
    def process_response(self, request, response):
        if b"robot" in response.body:
            raise IgnoreRequest("banned")
        return response
