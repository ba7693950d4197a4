"""What each response gave."""

import re
from contextvars import ContextVar
from typing import Any

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.http import Response

from scrapy_dedup.crawl.listings import Link, Listings
from scrapy_dedup.crawl.marks import Mark, mark_of
from scrapy_dedup.crawl.page_keys import PageKeys, callback_of
from scrapy_dedup.engine.page_history import PageKind, PageRecord
from scrapy_dedup.engine.pending import PendingItem, Status
from scrapy_dedup.history.base import Answer
from scrapy_dedup.identity.rule import FINGERPRINT_SIZE

NOT_FOUND = (404, 410)
_PAGINATED = re.compile(r"(?i)[?&](page|paged|page_?num(ber)?|offset|start)=\d")


class Page:
    """One response, while its callback's output is handled."""

    items = 0
    items_left_out = 0
    """Known items that the callback asked about, and so may not have yielded."""
    requests = 0
    known = 0
    """Items and item requests that are known and unchanged."""
    has_news = False
    has_unknown_requests = False
    is_settled = True
    """False once its callback has raised, or one of its items was not delivered."""
    last_item: PendingItem | None = None

    def __init__(self, request: Request) -> None:
        self.request = request
        self.next_pages: list[Request] = []
        self.links: list[Link] = []
        """The requests that it yielded, if pages are remembered."""

    @property
    def listed_items(self) -> int:
        return self.items + self.items_left_out

    @property
    def is_empty(self) -> bool:
        return not self.listed_items and not self.requests

    def count(self, pending: PendingItem) -> None:
        """Note the verdict on one of its items."""
        self.last_item = pending
        if pending.answer == Answer.HELD:  # another run may yet fail to deliver it
            self.has_news = True
            self.is_settled = False
        elif pending.status is Status.SEEN:
            self.known += 1
        elif pending.passes:
            self.has_news = True


current: ContextVar[Page | None] = ContextVar("scrapy_dedup_page", default=None)
"""The page whose callback is running."""


def note_known_to_spider() -> None:
    """A callback has learnt that an item is known, and so may not yield it."""
    page = current.get()
    if page:
        page.known += 1
        page.items_left_out += 1


class Pages:
    """The pages of one crawl. If it `remembers`, it collects a record of each."""

    def __init__(self, crawler: Crawler, *, remembers: bool, is_resumed: bool) -> None:
        self.remembers = remembers
        self.keys = PageKeys(crawler)
        self.listings = Listings()
        self.with_news = 0
        """How many pages brought something new."""
        self.with_known = 0
        self.empty: dict[bytes, Mark] = {}
        """The pages that gave nothing, though they did not fail."""
        self.not_found: list[bytes] = []
        self._is_resumed = is_resumed
        self._open: dict[int, Page] = {}
        self._records: dict[bytes, PageRecord] = {}
        self._callbacks: dict[bytes, object] = {}
        if remembers:
            crawler.signals.connect(self._request_dropped, signals.request_dropped)

    def open(self, request: Request, response: Any) -> Page:
        page = Page(request)
        self._open[id(response)] = page
        return page

    def page_of(self, response: Any) -> Page | None:
        return self._open.get(id(response))

    def page_of_item(self, response: Any) -> Page | None:
        page = self._open.get(id(response))
        if page:
            page.items += 1
        return page

    def close(self, page: Page, response: Any) -> None:
        self._open.pop(id(response), None)
        if page.has_news or not page.is_settled:
            self.with_news += 1
        if page.known:
            self.with_known += 1
        if not self.remembers or not isinstance(response, Response):
            return
        self.listings.note_page(callback_of(page.request), page.listed_items, page.links)
        is_an_answer = response.status < 400 or response.status in NOT_FOUND
        if is_an_answer and page.is_settled:
            self._remember(page, response)

    def note_empty(self, request: Request) -> None:
        """Note a request that came to nothing, and did not fail."""
        if self.remembers:
            key = self.keys.before_redirects(request)
            self.empty[key] = mark_of(request)
            self._records.setdefault(key, PageRecord(PageKind.EMPTY))

    def carry_over_item(self, key: bytes, earlier: PageRecord) -> None:
        """Keep in mind whose page an empty page was."""
        record = self._records.get(key)
        if record and record.kind is PageKind.EMPTY:
            self._records[key] = PageRecord(PageKind.EMPTY, earlier.history, earlier.item)

    def forget_all(self) -> None:
        """Their items are in doubt, so the pages must be downloaded again."""
        self._records.clear()
        self._callbacks.clear()
        for page in self._open.values():
            page.is_settled = False

    def take_records(self) -> dict[bytes, PageRecord]:
        """What to remember. Call it once, at the end of the crawl."""
        for key, callback in self._callbacks.items():
            if not self.listings.is_item_page(key, callback):
                self._records[key] = self._records[key]._replace(kind=PageKind.OTHER)
        return self._records

    def _request_dropped(self, request: Request) -> None:
        # Of many redirects to one block page, the duplicate filter drops all but the first.
        if request.meta.get("redirect_urls") and mark_of(request).key:
            self.note_empty(request)

    def _remember(self, page: Page, response: Response) -> None:
        key = self.keys.before_redirects(page.request)
        if page.is_empty and response.status in NOT_FOUND:
            self.not_found.append(key)
            self._records.setdefault(key, PageRecord(PageKind.EMPTY))
            return
        if page.is_empty:
            self.note_empty(page.request)
            return
        record = self._describe(page, response)
        if record.kind is PageKind.ITEM_PAGE:
            self._callbacks[key] = callback_of(page.request)
            self.listings.note_item_page(self._callbacks[key])
        if self._records.get(key, record) != record:
            self.listings.note_listing_page(key)  # one request gave different things
        self._records[key] = record

    def _describe(self, page: Page, response: Response) -> PageRecord:
        pending = page.last_item
        if page.listed_items != 1 or pending is None or pending.run.tracker is None:
            return PageRecord(PageKind.OTHER)
        mark = mark_of(page.request)
        may_be_skipped = (
            mark.may_be_item_page
            and response.status < 300
            and not page.requests
            and not self._is_resumed  # what linked to it is not known
            and not _PAGINATED.search(page.request.url)
        )
        return PageRecord(
            PageKind.ITEM_PAGE if may_be_skipped else PageKind.OTHER,
            pending.run.tracker.history.id,
            pending.stored_identity[:FINGERPRINT_SIZE],
            mark.lastmod,
        )
