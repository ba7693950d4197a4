"""What each response gave, and which of the pages are item pages."""

import re
from collections import Counter
from hashlib import blake2b
from typing import Any, NamedTuple

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response

from scrapy_dedup.engine.page_history import PageKind, PageRecord
from scrapy_dedup.engine.pending import PendingItem, Status
from scrapy_dedup.history.base import Answer
from scrapy_dedup.identity.rule import FINGERPRINT_SIZE

GONE_FOR_GOOD = (404, 410)
_MARK = "_dedup_page"
_PAGINATED = re.compile(r"(?i)[?&](page|paged|page_?num(ber)?|offset|start)=\d")


class Mark(NamedTuple):
    """What is noted in a followed request's meta, so that it outlasts redirects and retries."""

    key: bytes = b""
    is_next_page: bool = False
    lastmod: str = ""


def mark_of(request: Request) -> Mark | None:
    found = request.meta.get(_MARK)
    return None if found is None else Mark(*found)


def set_mark(request: Request, mark: Mark) -> None:
    """Also needed without a key: the meta may be a copy of another request's."""
    if any(mark) or _MARK in request.meta or "is_start_request" in request.meta:
        request.meta[_MARK] = tuple(mark)


def is_start_request(request: Request) -> bool:
    return bool(request.meta.get("is_start_request")) and _MARK not in request.meta


class Page:
    """One response, while its callback's output is handled."""

    items = 0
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
        self.links: list[tuple[bytes, object]] = []
        """The key and the callback of each request that it yielded, if pages are remembered."""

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


class Pages:
    """The pages of one crawl. If it `remembers`, it collects a record of each."""

    def __init__(self, crawler: Crawler, *, remembers: bool, is_resumed: bool) -> None:
        self.remembers = remembers
        self.with_news = 0
        """How many pages brought something new."""
        self.with_known = 0
        self.emptied: list[bytes] = []
        """The keys of the pages that were answered as if all were well, and gave nothing."""
        self._fingerprinter = crawler.request_fingerprinter
        self._is_resumed = is_resumed
        self._open: dict[int, Page] = {}
        self._records: dict[bytes, tuple[PageRecord, object]] = {}
        self._listings: set[bytes] = set()
        self._lead_of_item_pages: Counter[object] = Counter()

    def __len__(self) -> int:
        return len(self._records)

    def key(self, request: Request) -> bytes:
        """The request's fingerprint, in the length of ours."""
        fingerprint = self._fingerprinter.fingerprint(request)
        if len(fingerprint) == 20:  # Scrapy's own is a hash already
            return fingerprint[:FINGERPRINT_SIZE]
        return blake2b(fingerprint, digest_size=FINGERPRINT_SIZE).digest()

    def key_before_redirects(self, request: Request) -> bytes:
        mark = mark_of(request)
        return (mark and mark.key) or self.key(request)

    def open(self, request: Request, response: Any) -> Page:
        page = self._open[id(response)] = Page(request)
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
        self.with_news += page.has_news or not page.is_settled
        self.with_known += page.known > 0
        if not self.remembers or not isinstance(response, Response):
            return
        self._find_next_pages(page)
        if page.is_settled and (response.status < 300 or response.status in GONE_FOR_GOOD):
            self._remember(page, response)

    def note_skip(self, request: Request) -> None:
        self._lead_of_item_pages[callback_of(request)] += 1

    def forget_all(self) -> None:
        """Their items are in doubt, so the pages must be downloaded again."""
        self._records.clear()
        for page in self._open.values():
            page.is_settled = False

    def take_records(self) -> dict[bytes, PageRecord]:
        """The records so far. A lone item on a page of a listing does not make an item page."""
        records = {}
        for key, (record, callback) in self._records.items():
            is_listing = key in self._listings or self._lead_of_item_pages[callback] <= 0
            if record.kind is PageKind.ITEM_PAGE and is_listing:
                record = record._replace(kind=PageKind.OTHER)
            records[key] = record
        self._records = {}
        self._listings.difference_update(records)
        return records

    def _remember(self, page: Page, response: Response) -> None:
        request = page.request
        key = self.key_before_redirects(request)
        callback = callback_of(request)
        record = self._describe(page)
        if page.items > 1:
            self._lead_of_item_pages[callback] -= 1
        elif record.kind is PageKind.ITEM_PAGE:
            self._lead_of_item_pages[callback] += 1
        elif record.kind is PageKind.EMPTY and response.status < 300:
            self.emptied.append(key)
        if key in self._records and self._records[key][0] != record:
            self._listings.add(key)  # one request gives different things, as with two callbacks
        self._records[key] = (record, callback)

    def _describe(self, page: Page) -> PageRecord:
        pending = page.last_item
        if not page.items and not page.requests:
            return PageRecord(PageKind.EMPTY)
        if page.items != 1 or pending is None or pending.run.tracker is None:
            return PageRecord(PageKind.OTHER)
        mark = mark_of(page.request)
        may_be_skipped = (
            mark is not None
            and not mark.is_next_page
            and not page.requests
            and not self._is_resumed  # what linked to it is not known
            and not _PAGINATED.search(page.request.url)
        )
        return PageRecord(
            PageKind.ITEM_PAGE if may_be_skipped else PageKind.OTHER,
            pending.run.tracker.history.id,
            pending.stored_identity[:FINGERPRINT_SIZE],
            mark.lastmod if mark else "",
        )

    def _find_next_pages(self, page: Page) -> None:
        """From a page that holds items, a link to its own callback or a lone one leads on."""
        if not page.items:
            return
        own_callback = callback_of(page.request)
        links = Counter(callback for _, callback in set(page.links))
        for key, callback in page.links:
            if callback == own_callback or links[callback] == 1:
                self._listings.add(key)


def callback_of(request: Request) -> object:
    """What handles a request. A CrawlSpider has one callback, and tells its rules by number."""
    callback = request.callback
    name = getattr(callback, "__name__", "parse")
    return name, request.meta.get("rule")
