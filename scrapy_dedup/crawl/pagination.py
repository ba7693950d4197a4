"""Following or dropping the requests for next pages, once it is known what their page brought."""

from typing import NamedTuple

from scrapy import signals
from scrapy.crawler import Crawler

from scrapy_dedup.crawl.failures import Failures
from scrapy_dedup.crawl.marks import mark_of
from scrapy_dedup.crawl.pages import Page, Pages
from scrapy_dedup.engine.session import Session
from scrapy_dedup.log import logger


class _Undecided(NamedTuple):
    """A page whose requests may yet bring news, and the crawl's tally when it arrived."""

    page: Page
    with_news: int
    with_known: int


class Pagination:
    def __init__(
        self, crawler: Crawler, session: Session, pages: Pages, failures: Failures
    ) -> None:
        self.stopped = 0
        """How many next pages were not followed."""
        self.filled = 0
        """How many next pages gave something."""
        self.has_met_empty_page = False
        """A block page looks like the end of a listing, and new items may lie behind it."""
        self._crawler = crawler
        self._session = session
        self._pages = pages
        self._failures = failures
        self._undecided: list[_Undecided] = []
        crawler.signals.connect(self._decide_the_rest, signals.spider_idle)

    def tally(self) -> tuple[int, int]:
        return self._pages.with_news, self._pages.with_known

    def page_done(self, page: Page, tally_before: tuple[int, int]) -> None:
        """All of the page's own output has been handled."""
        if mark_of(page.request).is_next_page:
            if page.is_empty:
                self.has_met_empty_page = True
            else:
                self.filled += 1
        if not page.next_pages:
            return
        if page.has_unknown_requests and not page.has_news and self._crawler.engine.running:
            self._undecided.append(_Undecided(page, *tally_before))
        elif page.has_unknown_requests:
            self._follow(page)
        else:
            self._follow_or_stop(page)

    def schedule_the_rest(self) -> None:
        """The crawl is being cut off. Leave the waiting next pages to a JOBDIR."""
        while self._undecided:
            self._follow(self._undecided.pop().page)

    def _decide_the_rest(self) -> None:
        """All requests have been answered. A page had news if any page since then has."""
        while self._undecided:
            page, with_news, with_known = self._undecided.pop()
            if self._pages.with_news > with_news or self._failures:
                page.has_news = True
            if self._pages.with_known > with_known:
                page.known += 1
            self._follow_or_stop(page)

    def _follow_or_stop(self, page: Page) -> None:
        if page.has_news or not page.known or not page.is_settled:
            self._follow(page)
            return
        logger.debug("Not following the next page of %s: it brought nothing new.", page.request)
        self.stopped += len(page.next_pages)
        self._crawler.stats.inc_value("dedup/pages_stopped", len(page.next_pages))
        for tracker in self._session.trackers():
            tracker.recorder.suspend_last_n()

    def _follow(self, page: Page) -> None:
        for request in page.next_pages:
            self._crawler.engine.crawl(request)
