"""Spiders for the board. Options come from the environment, as arguments would name a part."""

import json
import os
from pathlib import Path

import scrapy
from scrapy.linkextractors import LinkExtractor
from scrapy.spiders import CrawlSpider, Rule, SitemapSpider

from scrapy_dedup import DedupPipeline
from tests.site import parts


def url(path):
    return os.environ["BOARD"] + path


def option(name):
    return os.environ.get(name)


def items_in(selector):
    for text in selector.css("article::text").getall():
        fields = json.loads(text)
        if fields.pop("raises", False):
            raise RuntimeError("the layout has changed")
        kind = fields.pop("class", None)
        yield getattr(parts, kind)(**fields) if kind else fields


def next_page_meta():
    return {"dedup_next_page": True} if option("STOP") else {}


class Links(scrapy.Spider):
    """Follows each row of the listing to its item's page."""

    name = "links"
    first = "/list/1"

    async def start(self):
        for path in self.first.split(","):
            yield scrapy.Request(url(path), dont_filter=True, meta=next_page_meta())

    def parse(self, response):
        for row in response.css("li"):
            yield self.follow_row(response, row)
        yield from self.follow_next(response)

    def follow_row(self, response, row):
        link = row.css("a::attr(href)").get()
        meta = {"dedup_skip": False} if link == option("EXEMPT") else {}
        return response.follow(link, self.parse_item, meta=meta)

    def follow_next(self, response):
        yield from response.follow_all(css="nav a", meta=next_page_meta())

    def parse_item(self, response):
        yield from items_in(response)
        yield from response.follow_all(css="li a", callback=self.parse_item)


class Inline(Links):
    """Takes the items from the listing itself."""

    name = "inline"

    def parse(self, response):
        yield from items_in(response)
        yield from self.follow_next(response)


class Twin(Inline):
    name = "twin"


class Single(Links):
    """Has one callback for all pages."""

    name = "single"

    def parse(self, response):
        if response.css("li"):
            yield from response.follow_all(css="li a")
        else:
            yield from items_in(response)
        yield from self.follow_next(response)


class Categories(Links):
    """Goes from an index to listings that hold their items."""

    name = "categories"
    first = "/index"

    def parse_item(self, response):
        yield from items_in(response)
        yield from response.follow_all(css="nav a", callback=self.parse_item)


class Hinted(Links):
    """Tells what each row says about its item."""

    name = "hinted"

    def follow_row(self, response, row):
        request = super().follow_row(response, row)
        (item,) = items_in(row)
        request.meta["dedup_item"] = item
        return request


class HintedStart(Links):
    name = "hinted_start"

    async def start(self):
        for number in range(3):
            meta = {"dedup_item": {"id": number}}
            yield scrapy.Request(url(f"/item/{number}"), self.parse_item, meta=meta)


class MetaCopier(Links):
    name = "meta_copier"

    def follow_row(self, response, row):
        return response.follow(row.css("a")[0], self.parse_item, meta=response.meta)


class TwoSteps(Hinted):
    """Gets a second item from a second page, and hands the first request's meta on."""

    name = "two_steps"

    async def parse_item(self, response):
        (item,) = items_in(response)
        yield item
        pause = scrapy.Request(url("/captcha"))  # time for the item to be recorded
        await self.crawler.engine.download_async(pause)
        yield response.follow(f"/extra/{item['id']}", self.parse_extra, meta=response.meta)

    def parse_extra(self, response):
        (item,) = items_in(response)
        yield {"id": item["id"] + 1000}


class Awaiting(Hinted):
    name = "awaiting"

    async def parse(self, response):
        for row in response.css("li"):
            request = self.follow_row(response, row).replace(callback=None)
            if option("ENGINE"):
                page = await self.crawler.engine.download_async(request)
            else:
                page = await request
            for item in items_in(page):
                yield item


class Enriching(Links):
    """Completes every item from one page that they all share."""

    name = "enriching"

    def follow_row(self, response, row):
        (item,) = items_in(row)
        path = f"/seller/{item['seller']}"
        return response.follow(path, self.parse_seller, meta={"item": item}, dont_filter=True)

    def parse_seller(self, response):
        yield response.meta["item"]


class Retrying(Links):
    """Asks once more for a page that failed or is blocked."""

    name = "retrying"
    custom_settings = {"HTTPERROR_ALLOW_ALL": True}

    def parse_item(self, response):
        if response.css("article") or response.request.dont_filter:
            yield from items_in(response)
        else:
            yield response.request.replace(dont_filter=True)


class Asking(Links):
    """Asks the pipeline, and writes its answers to a file."""

    name = "asking"

    async def parse(self, response):
        dedup = self.crawler.get_item_pipeline(DedupPipeline)
        statuses = {}
        for item in items_in(response):
            statuses[item["id"]] = await dedup.status(item)
            if statuses[item["id"]] != "seen" and not option("ONLY_ASK"):
                yield item
        Path("answers.json").write_text(json.dumps(statuses))


class Since(Inline):
    name = "since"

    async def start(self):
        since = self.crawler.get_item_pipeline(DedupPipeline).last_clean_run
        Path("since.txt").write_text(since.isoformat() if since else "")
        yield scrapy.Request(url(self.first))


def mark_next_page(request, response):
    request.meta.update(next_page_meta())
    return request


class Rules(CrawlSpider):
    name = "rules"
    rules = [
        Rule(LinkExtractor(restrict_css="li"), callback="parse_item"),
        Rule(LinkExtractor(restrict_css="nav"), process_request=mark_next_page),
    ]

    async def start(self):
        yield scrapy.Request(url("/list/1"))

    def parse_item(self, response):
        return items_in(response)


class InlineRules(Rules):
    name = "inline_rules"
    rules = [Rule(LinkExtractor(restrict_css="nav"), callback="parse_item", follow=True)]

    def parse_start_url(self, response):
        return items_in(response)


class Sitemap(SitemapSpider):
    name = "sitemap"

    @property
    def sitemap_urls(self):
        return [url("/sitemap.xml")]

    def parse(self, response):
        return items_in(response)
