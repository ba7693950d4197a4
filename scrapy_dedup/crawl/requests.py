"""Screening the requests that a spider yields: skipping item pages, and holding next pages back."""

from collections.abc import AsyncIterator, Callable
from typing import Any

from scrapy import Request, signals
from scrapy.crawler import Crawler

from scrapy_dedup.crawl.failures import Failures
from scrapy_dedup.crawl.internals import Internals
from scrapy_dedup.crawl.listings import Link
from scrapy_dedup.crawl.loop import next_turn
from scrapy_dedup.crawl.marks import NEXT_PAGE, PART, Mark, mark_of, set_mark
from scrapy_dedup.crawl.page_keys import callback_of
from scrapy_dedup.crawl.pages import Page, Pages, current
from scrapy_dedup.crawl.pagination import Pagination
from scrapy_dedup.crawl.settings import Config
from scrapy_dedup.crawl.sitemaps import Lastmods
from scrapy_dedup.crawl.skipping import Finding, Skipper
from scrapy_dedup.engine.batcher import EventLoop
from scrapy_dedup.engine.session import Session
from scrapy_dedup.log import logger

_SKIPS_PER_TURN = 100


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
        self.pagination = Pagination(crawler, session, pages, failures)
        self._config = config
        self._session = session
        self._loop = loop
        self._pages = pages
        self._skipper = skipper
        self._lastmods = Lastmods()
        self._has_items_without_rule = None in config.plans.values()
        self._has_told = False
        scrapy.hook(handle_page=self._handle_page, handle_output=self._handle_output)
        scrapy.hook_start(self._screen_start)
        crawler.signals.connect(self._callback_raised, signals.spider_error)
        if config.skip_pages:
            self._lastmods.watch(crawler.spider)

    @property
    def pages_stopped(self) -> int:
        return self.pagination.stopped

    async def _handle_page(
        self, handle: Callable[..., Any], result: Any, request: Request, response: Any
    ) -> None:
        page = self._pages.open(request, response)
        tally = self.pagination.tally()
        token = current.set(page)
        try:
            await handle(result, request, response)
        finally:
            current.reset(token)
            self._pages.close(page, response)
        self.pagination.page_done(page, tally)

    def _handle_output(self, handle: Callable[..., Any], output: Any, response: Any) -> Any:
        if isinstance(output, Request):
            page = self._pages.page_of(response)
            if page:
                return self._handle_request(handle, output, response, page)
        elif self._has_items_without_rule:
            self._note_if_without_rule(output, response)
        return handle(output, response)

    def _note_if_without_rule(self, item: Any, response: Any) -> None:
        """Such an item is never known, so its page has news."""
        page = self._pages.page_of(response)
        if page and self._session.run_for(type(item)) is None:
            page.has_news = True

    async def _handle_request(
        self, handle: Callable[..., Any], request: Request, response: Any, page: Page
    ) -> None:
        page.requests += 1
        # Taken out, so that `meta=response.meta` does not hand it on to item requests.
        is_next_page = bool(request.meta.pop(NEXT_PAGE, False))
        if not is_next_page and self._pages.keys.is_retry(request, page.request):
            set_mark(request, mark_of(page.request))
            page.has_unknown_requests = True
            await handle(request, response)
            return
        mark = self._mark_link(request, page, is_next_page)
        if not self._config.holds_items_back:
            await handle(request, response)
        elif is_next_page and self._may_stop():
            page.next_pages.append(request)
        elif is_next_page or await self._is_needed(request, mark, page):
            await handle(request, response)

    def _mark_link(self, request: Request, page: Page, is_next_page: bool) -> Mark:
        mark = Mark(is_next_page=is_next_page)
        if self._pages.remembers:
            link = Link(self._pages.keys.of_link(request), callback_of(request))
            page.links.append(link)
            has_same_callback = link.callback == callback_of(page.request)
            mark = Mark(
                link.key,
                is_next_page=is_next_page,
                continues_listing=has_same_callback and page.listed_items > 0,
                lastmod=self._lastmods.take(request),
            )
        set_mark(request, mark)
        return mark

    async def _is_needed(self, request: Request, mark: Mark, page: Page) -> bool:
        finding = await self._skipper.screen(request, mark, _own_part(request, page))
        if finding is Finding.NEWS:
            page.has_news = True
        elif finding is Finding.UNKNOWN:
            page.has_unknown_requests = True
        elif finding is Finding.SKIPPED:
            page.known += 1
        return not finding.is_skip

    async def _screen_start(self, start: AsyncIterator[Any]) -> AsyncIterator[Any]:
        skips = 0
        async for output in start:
            if not isinstance(output, Request) or await self._is_start_needed(output):
                yield output
                continue
            skips += 1
            if skips % _SKIPS_PER_TURN == 0:
                await next_turn(self._loop)

    async def _is_start_needed(self, request: Request) -> bool:
        """Only its own `dedup_item` can make a start request unnecessary."""
        request.meta.pop(NEXT_PAGE, None)
        mark = Mark(is_start=True)
        if self._pages.remembers:
            mark = Mark(self._pages.keys.before_redirects(request), is_start=True)
        set_mark(request, mark)
        if not self._config.holds_items_back:
            return True
        finding = await self._skipper.screen(request, mark, request.meta.get(PART))
        return not finding.is_skip

    def _may_stop(self) -> bool:
        if self.why_go_on and not self._has_told:
            self._has_told = True
            logger.info("Following every next page, since %s.", self.why_go_on)
        return self.why_go_on is None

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
