"""Screening the requests that a spider yields: skipping item pages, and stopping pagination."""

from collections.abc import AsyncIterator, Callable
from typing import Any, NamedTuple

from scrapy import Request, signals
from scrapy.crawler import Crawler

from scrapy_dedup.crawl.failures import Failures
from scrapy_dedup.crawl.internals import Internals
from scrapy_dedup.crawl.loop import next_turn
from scrapy_dedup.crawl.pages import Mark, Page, Pages, callback_of, mark_of, set_mark
from scrapy_dedup.crawl.settings import Config
from scrapy_dedup.crawl.skipping import PART, Finding, Skipper
from scrapy_dedup.engine.batcher import EventLoop
from scrapy_dedup.engine.session import Session
from scrapy_dedup.log import logger

NEXT_PAGE = "dedup_next_page"
_SKIPS_PER_TURN = 100


class _Undecided(NamedTuple):
    """A page whose requests may yet bring news, and the crawl's tally when it arrived."""

    page: Page
    with_news: int
    with_known: int


class RequestScreen:
    """A request that is awaited, and not yielded, never comes through here."""

    def __init__(
        self,
        crawler: Crawler,
        config: Config,
        session: Session,
        scrapy: Internals,
        loop: EventLoop,
        *,
        pages: Pages,
        skipper: Skipper,
        failures: Failures,
    ) -> None:
        self.why_go_on: str | None = "nothing is known of earlier crawls"
        """Why every next page is followed, or None if pagination may stop."""
        self.pages_stopped = 0
        self.has_met_empty_next_page = False
        self._crawler = crawler
        self._config = config
        self._session = session
        self._loop = loop
        self._pages = pages
        self._skipper = skipper
        self._failures = failures
        self._has_told = False
        self._undecided: list[_Undecided] = []
        scrapy.hook(handle_page=self._handle_page, handle_output=self._handle_output)
        crawler.signals.connect(self._callback_raised, signals.spider_error)
        crawler.signals.connect(self._decide_the_rest, signals.spider_idle)
        if config.holds_items_back:
            scrapy.hook_start(self._screen_start)

    def schedule_the_rest(self) -> None:
        """The crawl is being cut off. Leave the waiting next pages to a JOBDIR."""
        while self._undecided:
            for request in self._undecided.pop().page.next_pages:
                self._crawler.engine.crawl(request)

    async def _handle_page(
        self, handle: Callable[..., Any], result: Any, request: Request, response: Any
    ) -> None:
        page = self._pages.open(request, response)
        tally = (self._pages.with_news, self._pages.with_known)
        try:
            await handle(result, request, response)
        finally:
            self._pages.close(page, response)
        if page.next_pages and page.has_unknown_requests and self._may_wait(page):
            self._undecided.append(_Undecided(page, *tally))
        elif page.next_pages:
            self._follow_or_stop(page)
        elif not page.items and not page.requests and self.why_go_on is None:
            # A block page looks like this, and new items may lie behind it.
            mark = mark_of(request)
            self.has_met_empty_next_page |= bool(mark and mark.is_next_page)

    def _handle_output(self, handle: Callable[..., Any], output: Any, response: Any) -> Any:
        page = isinstance(output, Request) and self._pages.page_of(response)
        if page:
            return self._handle_request(handle, output, response, page)
        return handle(output, response)

    async def _handle_request(
        self, handle: Callable[..., Any], request: Request, response: Any, page: Page
    ) -> None:
        page.requests += 1
        # Taken out, so that `meta=response.meta` does not hand it on to item requests.
        is_next_page = bool(request.meta.pop(NEXT_PAGE, False))
        key = b""
        if self._pages.remembers:
            key = self._pages.key(request)
            page.links.append((key, callback_of(request)))
        mark = Mark(key, is_next_page, self._skipper.lastmod(request))
        set_mark(request, mark)
        if self._config.holds_items_back and is_next_page and self._may_stop():
            page.next_pages.append(request)
            return
        if self._config.holds_items_back and not is_next_page:
            finding = await self._skipper.screen(request, mark, _own_part(request, page))
            page.has_news |= finding is Finding.NEWS
            page.has_unknown_requests |= finding is Finding.UNKNOWN
            page.known += finding in (Finding.KNOWN, Finding.SKIPPED)
            if finding in (Finding.SKIPPED, Finding.SKIPPED_AGAIN):
                return
        await handle(request, response)

    async def _screen_start(self, start: AsyncIterator[Any]) -> AsyncIterator[Any]:
        skips = 0
        async for output in start:
            if isinstance(output, Request) and output.meta.get(PART) is not None:
                finding = await self._skipper.screen(output, Mark(), output.meta[PART])
                if finding in (Finding.SKIPPED, Finding.SKIPPED_AGAIN):
                    skips += 1
                    if skips % _SKIPS_PER_TURN == 0:
                        await next_turn(self._loop)
                    continue
            yield output

    def _may_wait(self, page: Page) -> bool:
        return not page.has_news and self._crawler.engine.running

    def _may_stop(self) -> bool:
        if self.why_go_on and not self._has_told:
            self._has_told = True
            logger.info("Following every next page, since %s.", self.why_go_on)
        return self.why_go_on is None

    def _decide_the_rest(self) -> None:
        """All requests have been answered. A page had news if any page since then has."""
        while self._undecided:
            page, with_news, with_known = self._undecided.pop()
            page.has_news = self._pages.with_news > with_news or bool(self._failures)
            page.known += self._pages.with_known > with_known
            self._follow_or_stop(page)

    def _follow_or_stop(self, page: Page) -> None:
        if page.has_news or not page.known or not page.is_settled:
            for request in page.next_pages:
                self._crawler.engine.crawl(request)
            return
        logger.debug("Not following the next page of %s: it brought nothing new.", page.request)
        self.pages_stopped += len(page.next_pages)
        self._crawler.stats.inc_value("dedup/pages_stopped", len(page.next_pages))
        for tracker in self._session.trackers():
            tracker.recorder.suspend_last_n()

    def _callback_raised(self, response: Any) -> None:
        page = self._pages.page_of(response)
        if page:
            page.is_settled = False


def _own_part(request: Request, page: Page) -> Any:
    """The request's part of an item, unless it is only a copy from the request for this page."""
    part = request.meta.get(PART)
    inherited = page.request.meta.get(PART)
    if inherited is not None and (part is inherited or part == inherited):
        return None
    return part
