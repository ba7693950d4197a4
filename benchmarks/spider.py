"""One timed crawl, in a process of its own: `python -m benchmarks.spider OPTIONS_AS_JSON`.

Without a `site`, pages are data: URLs, so nothing hides what a pipeline costs.
"""

import asyncio
import json
import sys
import time
from pathlib import Path

import scrapy
from redis import Redis
from scrapy.crawler import AsyncCrawlerProcess
from scrapy.exceptions import DropItem

from benchmarks.engine import nested_item, recipe_hash


class Listener:
    """An extension that hears of each item, as a project's own may."""

    @classmethod
    def from_crawler(cls, crawler):
        listener = cls()
        crawler.signals.connect(listener.item_scraped, scrapy.signals.item_scraped)
        return listener

    def item_scraped(self, item):
        self.last = item


class Recipe:
    """What people write today, in its best form: hiredis, and drops logged at DEBUG."""

    @classmethod
    def from_crawler(cls, crawler):
        pipeline = cls()
        pipeline.client = Redis.from_url(crawler.settings["DEDUP_STORE"])
        return pipeline

    def process_item(self, item):
        if not self.client.sadd("recipe", recipe_hash(item)):
            raise DropItem("seen", log_level="DEBUG")
        return item


class Listings(scrapy.Spider):
    name = "listings"
    stall = 0.0

    async def start(self):
        self.watcher = asyncio.create_task(self.watch_the_loop())
        for first in range(0, self.items, self.per_page or 1):
            if not self.per_page:
                yield nested_item(first)
            else:
                url = self.site or "data:,"
                yield scrapy.Request(url, dont_filter=True, cb_kwargs={"first": first})

    def parse(self, response, first):
        if self.site:
            assert response.css("li a::text").get()
        return map(nested_item, range(first, first + self.per_page))

    async def watch_the_loop(self):
        while True:
            began = time.perf_counter()
            await asyncio.sleep(0.02)
            self.stall = max(self.stall, time.perf_counter() - began - 0.02)


def peak_megabytes():
    """Of this process alone. getrusage would count the parent's too."""
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def main(settings, crawlers, **arguments):
    quiet = {"LOG_LEVEL": "INFO", "TELNETCONSOLE_ENABLED": False, "REMOTE_CONTROL_ENABLED": False}
    process = AsyncCrawlerProcess(quiet | settings)
    started = []
    # From the engine's first component to the end: opening the store and the commit count.
    began = time.perf_counter()
    for number in range(crawlers):
        started.append(process.create_crawler(Listings))
        process.crawl(started[-1], name=f"listings{number}", **arguments)
    process.start()
    seconds = time.perf_counter() - began
    print(json.dumps([seconds, started[0].spider.stall * 1000, peak_megabytes()]))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
