"""One timed crawl of the shop in benchmarks.requests: `python -m benchmarks.shop_spiders JSON`."""

import json
import sys
import time
from pathlib import Path

import scrapy
from scrapy.crawler import AsyncCrawlerProcess
from scrapy.spiders import SitemapSpider


class DeltaFetch:
    """The method of scrapy-deltafetch, which does not start on current Scrapy.

    A request is dropped if its response once gave an item. The keys are held in memory, which is
    faster than the package's dbm file.
    """

    def __init__(self, crawler):
        self.fingerprint = crawler.request_fingerprinter.fingerprint
        self.file = Path(crawler.settings["DELTAFETCH_DIR"], "keys.txt")
        self.file.touch()
        self.keys = set(self.file.read_text().split())
        crawler.signals.connect(self.save, scrapy.signals.spider_closed)

    @classmethod
    def from_crawler(cls, crawler):
        return cls(crawler)

    async def process_spider_output(self, response, result):
        async for output in result:
            if not isinstance(output, scrapy.Request):
                self.keys.add(self.fingerprint(response.request).hex())
            elif self.fingerprint(output).hex() in self.keys:
                continue
            yield output

    def save(self):
        self.file.write_text("\n".join(self.keys))


def item_of(response):
    return {"url": response.url, "title": response.css("h1::text").get()}


class Listing(scrapy.Spider):
    name = "listing"

    def __init__(self, site):
        super().__init__(start_urls=[f"{site}/list/1"])

    def parse(self, response):
        yield from response.follow_all(css="li a", callback=self.parse_item)
        yield from response.follow_all(css="nav a", meta={"dedup_next_page": True})

    def parse_item(self, response):
        yield item_of(response)


class Sitemap(SitemapSpider):
    name = "sitemap"

    def __init__(self, site):
        super().__init__(sitemap_urls=[f"{site}/sitemap.xml"])

    def parse(self, response):
        yield item_of(response)


def main(spider, site, settings):
    quiet = {"LOG_LEVEL": "INFO", "TELNETCONSOLE_ENABLED": False, "REMOTE_CONTROL_ENABLED": False}
    process = AsyncCrawlerProcess(quiet | settings)
    began = time.perf_counter()
    process.crawl({"Listing": Listing, "Sitemap": Sitemap}[spider], site=site)
    process.start()
    print(time.perf_counter() - began)


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
