"""Pages that failed or gave nothing, and the items that may still be listed behind them."""

from typing import TYPE_CHECKING, Any

from scrapy_dedup.crawl.failures import FailedRequest
from scrapy_dedup.crawl.marks import Mark
from scrapy_dedup.engine.page_history import PageKind, PageQuestion
from scrapy_dedup.errors import ItemError
from scrapy_dedup.identity.rule import FINGERPRINT_SIZE

if TYPE_CHECKING:
    from scrapy_dedup.crawl.crawl import Crawl


class Gaps:
    """The item of such a page counts as present. A page of a listing may hide any item."""

    def __init__(self, crawl: "Crawl") -> None:
        self.has_failed_listing = False
        self.is_in_doubt = False
        """Whether items are missing, and a page that may hold them gave nothing."""
        self._crawl = crawl

    async def review(self) -> None:
        """Call it once all requests have been answered. Raises StoreError."""
        crawl = self._crawl
        failed = crawl.failures.requests
        keys = {*failed, *crawl.pages.empty, *crawl.pages.not_found}
        if not keys or crawl.page_history is None:
            return
        pages = {key: PageQuestion(key) for key in keys}
        await crawl.in_thread(crawl.page_history.look_up, list(pages.values()))
        for key, request in failed.items():
            self._review_failed(pages[key], request)
        for key, mark in crawl.pages.empty.items():
            self._review_empty(pages[key], mark)
        for key in crawl.pages.not_found:
            self._review_not_found(pages[key])
        if self.is_in_doubt:
            self.is_in_doubt = await crawl.in_thread(self._lacks_items)

    def _review_failed(self, page: PageQuestion, request: FailedRequest) -> None:
        _spare_item(page)
        if self._spare_part(request.part) and not request.mark.is_next_page:
            return
        if request.mark.is_next_page or _led_to_items(page):
            self.has_failed_listing = True
        elif self._may_be_listing(page, request.mark):
            self.is_in_doubt = True

    def _review_empty(self, page: PageQuestion, mark: Mark) -> None:
        """It may be a block page. If it is still empty in the next crawl, that is believed."""
        if page.record:
            self._crawl.pages.carry_over_item(page.key, page.record)
        if _was(page, PageKind.EMPTY):
            return
        _spare_item(page)
        if _led_to_items(page) or self._may_be_listing(page, mark):
            self.is_in_doubt = True

    def _review_not_found(self, page: PageQuestion) -> None:
        if not _was(page, PageKind.EMPTY) and self._may_be_listing(page, Mark()):
            self.is_in_doubt = True

    def _may_be_listing(self, page: PageQuestion, mark: Mark) -> bool:
        if _was(page, PageKind.ITEM_PAGE):
            return False
        if mark.is_start:
            return not page.item
        return mark.is_next_page or self._crawl.pages.listings.may_be_next_page(page.key)

    def _spare_part(self, part: Any) -> bool:
        """Returns whether the part names an item."""
        if part is None:
            return False
        run = self._crawl.session.run_for(type(part))
        if run is None or run.presence is None:
            return False
        try:
            identity, missing = run.rule.identify(part)
        except ItemError:
            return False
        run.presence.add(identity[:FINGERPRINT_SIZE])
        return not missing

    def _lacks_items(self) -> bool:
        session = self._crawl.session
        presences = [run.presence for run in session.runs if run.presence]
        return any(presence.lacks_any(session.report.started) for presence in presences)


def _spare_item(page: PageQuestion) -> None:
    if page.run and page.run.presence:
        page.run.presence.add(page.item)


def _was(page: PageQuestion, kind: PageKind) -> bool:
    return page.record is not None and page.record.kind is kind


def _led_to_items(page: PageQuestion) -> bool:
    """Whether it gave requests or several items when it was last downloaded."""
    return _was(page, PageKind.OTHER) and not page.item
