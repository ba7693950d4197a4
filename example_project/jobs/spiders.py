import scrapy


class BoardSpider(scrapy.Spider):
    async def start(self):
        yield scrapy.Request(f"{self.settings['BOARD_URL']}/jobs?page=1")

    def parse(self, response):
        for listing in response.css("li.job"):
            yield self.parse_listing(response, listing)
        yield from response.follow_all(css="a.next")


class JobsSpider(BoardSpider):
    """Yields each listing once, although its link and its timestamp differ on every visit."""

    name = "jobs"
    custom_settings = {"DEDUP_FIELDS": ["url"], "DEDUP_NORMALIZE": {"url": "url"}}

    def parse_listing(self, response, listing):
        return {
            "url": response.urljoin(listing.css("a::attr(href)").get()),
            "title": listing.css("a::text").get(),
            "company": listing.css(".company::text").get(),
            "fetched_at": response.css("time::text").get(),
        }


class SalariesSpider(BoardSpider):
    """Reports new jobs, changed salaries and withdrawn jobs. Other jobs' pages are skipped."""

    name = "salaries"
    custom_settings = {
        "DEDUP_FIELDS": ["id"],
        "DEDUP_WATCH": ["salary"],
        "DEDUP_KEEP": ["title", "company"],
        "DEDUP_GONE_AFTER": 1,
        "DEDUP_STATUS_FIELD": "status",
        "DEDUP_CHANGES_FIELD": "changes",
    }

    def parse_listing(self, response, listing):
        known = {
            "id": listing.attrib["id"],
            "company": listing.css(".company::text").get(),
            "salary": int(listing.css(".salary::text").get()),
        }
        return response.follow(listing.css("a")[0], self.parse_job, meta={"dedup_item": known})

    def parse_job(self, response):
        yield {
            **response.meta["dedup_item"],
            "title": response.css("h1::text").get(),
            "description": response.css("p::text").get(),
        }
