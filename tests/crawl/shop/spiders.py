import json
import os
import time
from pathlib import Path

import scrapy
from itemadapter import ItemAdapter
from scrapy.utils.asyncio import sleep

from tests.crawl.shop.items import build


class Pages(scrapy.Spider):
    """Yields the items in a JSON file, a page to a response.

    At the page `pause_at` it creates the file "paused", and goes on once that is removed.
    """

    name = "pages"
    source = "pages.json"
    pause_at = None
    blocking = False

    async def start(self):
        self.pages = json.loads(Path(self.source).read_text())
        yield scrapy.Request("data:,0", dont_filter=True)

    async def parse(self, response):
        number = int(response.text)
        if str(number) == self.pause_at:
            await self.pause()
        for fields in self.pages[number]:
            yield build(fields)
        if number + 1 < len(self.pages):
            yield scrapy.Request(f"data:,{number + 1}", dont_filter=True)

    async def pause(self):
        while self.crawler.engine.scraper.slot.itemproc_size:
            await sleep(0.01)
        flag = Path("paused")
        flag.touch()
        while flag.exists():
            time.sleep(0.01) if self.blocking else await sleep(0.01)


class Starter(Pages):
    """Yields its items from start()."""

    name = "starter"

    async def start(self):
        for page in json.loads(Path(self.source).read_text()):
            for fields in page:
                yield build(fields)


class Refiller(Pages):
    """Yields one object again and again, with the values of each item in turn."""

    name = "refiller"

    async def start(self):
        (page,) = json.loads(Path(self.source).read_text())
        item = build(page[0])
        fields = ItemAdapter(item)
        for each in page:
            fields["id"][0] = each["id"][0]
            if "name" in each:
                fields["name"] = each["name"]
            yield item
            await sleep(0.005)


class Resumable(Pages):
    """Starts with one request for each page, which JOBDIR can carry over."""

    name = "resumable"
    custom_settings = {"CONCURRENT_REQUESTS": 1}

    async def start(self):
        self.pages = json.loads(Path(self.source).read_text())
        for number in range(len(self.pages)):
            yield scrapy.Request(f"data:,{number}")

    def parse(self, response):
        """
        @url data:,0
        @returns items 1
        """
        yield from json.loads(Path(self.source).read_text())[int(response.text)]


class Linked(Pages):
    """Follows a link to each item of the first page."""

    name = "linked"

    def parse(self, response):
        for fields in self.pages[0]:
            yield scrapy.Request(
                f"data:,{fields['id']}", self.parse_item, cb_kwargs={"fields": fields}
            )

    def parse_item(self, response, fields):
        yield build(fields)


class Town(Pages):
    name = "town"
    custom_settings = {
        "DEDUP_NAMESPACE": "towns/%(town)s",
        "DEDUP_FIELDS": ["id"],
        "DEDUP_STORE": "sqlite:///towns.db",
    }


class FailingCloser(Pages):
    name = "failing_closer"

    def closed(self, reason):
        if os.environ.get("FAULT"):
            raise RuntimeError("the digest was not sent")


class Catalogue(scrapy.Spider):
    """Follows a JSON listing to its detail pages."""

    name = "catalogue"

    async def start(self):
        yield scrapy.Request(f"{self.site}/listing")

    def parse(self, response):
        for part in response.json():
            meta = {"dedup_item": part} if part.pop("hint", True) else {}
            url = f"{self.site}/detail/{part.pop('page')}"
            yield scrapy.Request(url, self.parse_detail, errback=self.failed, meta=meta)

    def parse_detail(self, response):
        yield response.json()

    def failed(self, failure):
        self.logger.error("Detail page failed: %s", failure.request.url)
