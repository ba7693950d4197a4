"""One program behind `scrapy dedup` and `scrapy-dedup`."""
