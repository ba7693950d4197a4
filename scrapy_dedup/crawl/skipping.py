"""Deciding whether a page need not be downloaded. In doubt, it is."""

from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from enum import Enum, auto
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.spiders import SitemapSpider
from w3lib.url import safe_url_string

from scrapy_dedup.crawl.internals import wrap
from scrapy_dedup.crawl.pages import Mark, Pages
from scrapy_dedup.crawl.settings import Config
from scrapy_dedup.engine.batcher import Batcher
from scrapy_dedup.engine.memory import Fingerprints
from scrapy_dedup.engine.page_history import PageKind, PageQuestion
from scrapy_dedup.engine.pending import PendingItem
from scrapy_dedup.engine.rule_run import RuleRun
from scrapy_dedup.engine.session import Session
from scrapy_dedup.engine.verdicts import Verdicts
from scrapy_dedup.history.base import Answer, microseconds
from scrapy_dedup.log import logger

PART = "dedup_item"
EXEMPTION = "dedup_skip"


class Finding(Enum):
    """What is known about the page behind a request."""

    NEWS = auto()
    """It may bring something new."""
    UNKNOWN = auto()
    """Only its download can tell."""
    KNOWN = auto()
    """It was downloaded before, but is not an item page that can be skipped."""
    SKIPPED = auto()
    SKIPPED_AGAIN = auto()
    DOWNLOADED_AGAIN = auto()
    """An earlier request of this run was for the same page."""


class Skipper:
    """`look_up` answers questions about pages. It is None while no page is remembered."""

    def __init__(
        self, crawler: Crawler, config: Config, session: Session, verdicts: Verdicts, pages: Pages
    ) -> None:
        self.look_up: Batcher[PageQuestion] | None = None
        self._stats = crawler.stats
        self._config = config
        self._session = session
        self._verdicts = verdicts
        self._pages = pages
        self._skipped = Fingerprints()
        self._downloaded = Fingerprints()
        self._lastmods: dict[str, str] = {}
        self._has_warned = False
        if config.skip_pages and isinstance(crawler.spider, SitemapSpider):
            wrap(crawler.spider, "sitemap_filter", self._note_lastmods)

    def lastmod(self, request: Request) -> str:
        """What a sitemap said about the request's page."""
        return self._lastmods.pop(request.url, "")

    async def screen(self, request: Request, mark: Mark, part: Any) -> Finding:
        """Decide by the `part` of an item that the request carries, or else by its page."""
        question = self._question_about(part, request)
        if question:
            return await self._screen_by_part(request, mark, question)
        if self._config.skip_pages and mark.key:
            return await self._screen_by_page(request, mark)
        return Finding.UNKNOWN

    def _question_about(self, part: Any, request: Request) -> PendingItem | None:
        run = None if part is None else self._session.run_for(type(part))
        if run is None:
            return None
        identity = run.rule.identify_part(part)
        if identity:
            return run.question(part, identity)
        if not self._config.skip_pages and not self._has_warned:
            self._has_warned = True
            logger.warning(
                "%s is downloaded, since its dedup_item does not settle the rule [%s]. To skip a "
                "page, the rule must select a key, and dedup_item must hold that key and all "
                "watched fields. Under DEDUP_RULES it must be an instance of the item's class.",
                request,
                run.rule,
            )
        return None

    async def _screen_by_part(self, request: Request, mark: Mark, question: PendingItem) -> Finding:
        await self._verdicts.answer(question)
        if question.answer not in (Answer.SEEN, Answer.HELD):
            return Finding.NEWS
        if self._config.recheck and question.answer == Answer.SEEN:
            assert self.look_up
            item = question.stored_identity[: len(question.fingerprint)]
            page = PageQuestion(mark.key or self._pages.key(request), run=question.run, item=item)
            await self.look_up.ask(page)
            delivered = page.entry.delivered if page.entry else 0
            if self._is_due(question.run, max(page.downloaded, delivered)):
                return Finding.NEWS
        return self._skip(request, question.run, mark.key or question.fingerprint)

    async def _screen_by_page(self, request: Request, mark: Mark) -> Finding:
        if mark.key in self._downloaded:
            return Finding.DOWNLOADED_AGAIN
        if mark.key in self._skipped and request.meta.get(EXEMPTION, True):
            return Finding.SKIPPED_AGAIN
        page = PageQuestion(mark.key)
        if self.look_up:
            await self.look_up.ask(page)
        if page.record and page.record.kind is not PageKind.ITEM_PAGE:
            self._downloaded.add(mark.key)
            return Finding.KNOWN
        if page.run and await self._is_unchanged(page, page.run, mark):
            return self._skip(request, page.run, mark.key)
        self._downloaded.add(mark.key)
        return Finding.NEWS

    async def _is_unchanged(self, page: PageQuestion, run: RuleRun, mark: Mark) -> bool:
        if page.record is None or page.entry is None:
            return False
        if self._is_due(run, page.downloaded) or _is_newer(mark.lastmod, page.record.lastmod):
            return False
        question = run.question(None, page.entry.fingerprint + page.entry.digest)
        await self._verdicts.answer(question)  # which counts as seeing the item
        return question.answer == Answer.SEEN

    def _is_due(self, run: RuleRun, downloaded: int) -> bool:
        assert run.tracker
        age = run.tracker.claims.lease.now() - downloaded
        return bool(self._config.recheck and age >= microseconds(self._config.recheck))

    def _skip(self, request: Request, run: RuleRun, key: bytes) -> Finding:
        if not request.meta.get(EXEMPTION, True):
            return Finding.KNOWN
        if not self._skipped.add(key):
            return Finding.SKIPPED_AGAIN
        self._pages.note_skip(request)
        run.counts["requests_skipped"] += 1
        self._stats.inc_value("dedup/requests_skipped")
        self._stats.inc_value("dedup/total")
        logger.debug("Skipped %s: its item was seen before.", request)
        return Finding.SKIPPED

    def _note_lastmods(self, sitemap_filter: Callable[[Any], Any], entries: Any) -> Iterator[Any]:
        for entry in sitemap_filter(entries):
            if entry.get("lastmod"):
                urls: Iterable[str] = [entry["loc"], *entry.get("alternate", ())]
                for url in urls:
                    self._lastmods[safe_url_string(url)] = str(entry["lastmod"])
            yield entry


def _is_newer(lastmod: str, before: str) -> bool:
    if not lastmod or lastmod == before:
        return False
    try:
        return _instant(lastmod) > _instant(before)
    except ValueError:
        return True


def _instant(text: str) -> datetime:
    moment = datetime.fromisoformat(text)
    return moment.replace(tzinfo=moment.tzinfo or UTC)
