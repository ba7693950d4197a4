"""What sitemaps say about when their pages last changed."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any

from scrapy import Request, Spider
from scrapy.spiders import SitemapSpider
from w3lib.url import safe_url_string

from scrapy_dedup.crawl.internals import wrap


class Lastmods:
    def __init__(self) -> None:
        self._by_url: dict[str, str] = {}

    def watch(self, spider: Spider | None) -> None:
        if isinstance(spider, SitemapSpider):
            wrap(spider, "sitemap_filter", self._note_entries)

    def take(self, request: Request) -> str:
        """What a sitemap said about the request's page, or nothing."""
        return self._by_url.pop(request.url, "")

    def _note_entries(self, sitemap_filter: Callable[[Any], Any], entries: Any) -> Iterator[Any]:
        for entry in sitemap_filter(entries):
            if entry.get("lastmod"):
                for url in (entry["loc"], *entry.get("alternate", ())):
                    self._note(safe_url_string(url), str(entry["lastmod"]))
            yield entry

    def _note(self, url: str, lastmod: str) -> None:
        if is_newer(lastmod, self._by_url.get(url, "")):
            self._by_url[url] = lastmod


def is_newer(lastmod: str, before: str) -> bool:
    """If either cannot be read, any difference counts."""
    if not lastmod or lastmod == before:
        return False
    try:
        return _instant(lastmod) > _instant(before)
    except ValueError:
        return True


def _instant(text: str) -> datetime:
    moment = datetime.fromisoformat(text)
    return moment.replace(tzinfo=moment.tzinfo or UTC)
