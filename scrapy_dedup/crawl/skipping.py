"""Deciding whether a page need not be downloaded. In doubt, it is."""

from enum import Enum, auto
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler

from scrapy_dedup.crawl.marks import EXEMPTION, Mark
from scrapy_dedup.crawl.page_keys import callback_of
from scrapy_dedup.crawl.pages import Pages
from scrapy_dedup.crawl.settings import Config
from scrapy_dedup.crawl.sitemaps import is_newer
from scrapy_dedup.engine.batcher import Batcher
from scrapy_dedup.engine.memory import Fingerprints
from scrapy_dedup.engine.page_history import PageHistory, PageKind, PageQuestion
from scrapy_dedup.engine.pending import PendingItem
from scrapy_dedup.engine.rule_run import RuleRun
from scrapy_dedup.engine.session import Session
from scrapy_dedup.engine.verdicts import Verdicts
from scrapy_dedup.history.base import Answer, microseconds
from scrapy_dedup.identity.rule import FINGERPRINT_SIZE
from scrapy_dedup.log import logger


class Finding(Enum):
    """What is known about the page behind a request."""

    NEWS = auto()
    """It should bring something new."""
    UNKNOWN = auto()
    """Only its download can tell."""
    DOWNLOADED_AGAIN = auto()
    """An earlier request of this run was for the same page."""
    SKIPPED = auto()
    SKIPPED_AGAIN = auto()

    @property
    def is_skip(self) -> bool:
        return self in (Finding.SKIPPED, Finding.SKIPPED_AGAIN)


class Skipper:
    """`look_up` has `history` answer on its thread. It is None while no page is remembered."""

    def __init__(
        self, crawler: Crawler, config: Config, session: Session, verdicts: Verdicts, pages: Pages
    ) -> None:
        self.history: PageHistory | None = None
        self.look_up: Batcher[PageQuestion] | None = None
        self._stats = crawler.stats
        self._config = config
        self._session = session
        self._verdicts = verdicts
        self._pages = pages
        self._skipped = Fingerprints()
        self._downloaded = Fingerprints()
        self._has_warned = False

    async def screen(self, request: Request, mark: Mark, part: Any) -> Finding:
        """Decide by the `part` of an item that the request carries, or else by its page."""
        question = self._question_about(part, request)
        if question:
            return await self._screen_by_part(request, mark, question)
        if self._config.skip_pages and mark.may_be_item_page:
            return await self._screen_by_page(request, mark)
        return Finding.UNKNOWN

    def _question_about(self, part: Any, request: Request) -> PendingItem | None:
        if part is None:
            return None
        run = self._session.run_for(type(part))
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
            item = question.stored_identity[:FINGERPRINT_SIZE]
            page = PageQuestion(mark.key, run=question.run, item=item)
            await self._answer(page)
            delivered = page.entry.delivered if page.entry else 0
            if self._is_due(question.run, max(page.downloaded, delivered)):
                return Finding.NEWS
        return self._skip(request, question.run, mark.key or question.fingerprint)

    async def _screen_by_page(self, request: Request, mark: Mark) -> Finding:
        if mark.key in self._downloaded:
            return Finding.DOWNLOADED_AGAIN
        if mark.key in self._skipped and not mark.lastmod and not _is_exempt(request):
            return Finding.SKIPPED_AGAIN
        page = PageQuestion(mark.key)
        await self._answer(page)
        if page.record and page.record.kind is not PageKind.ITEM_PAGE:
            self._downloaded.add(mark.key)
            return Finding.UNKNOWN
        if page.run and await self._is_unchanged(page, page.run, mark):
            if page.run.rule.watch and not self._config.recheck and not mark.lastmod:
                self._warn_of_hidden_changes()
            return self._skip(request, page.run, mark.key)
        self._downloaded.add(mark.key)
        return Finding.NEWS

    def _warn_of_hidden_changes(self) -> None:
        if not self._has_warned:
            self._has_warned = True
            logger.warning(
                "The rule watches for changes, but a skipped page is never downloaded again, so "
                "its changes cannot be seen. Set DEDUP_RECHECK, for instance to '1d'."
            )

    async def _answer(self, page: PageQuestion) -> None:
        if self.history is None or self.look_up is None:
            return
        if self.look_up.waiting or not self.history.answer_now(page):  # keep the requests in order
            await self.look_up.ask(page)

    async def _is_unchanged(self, page: PageQuestion, run: RuleRun, mark: Mark) -> bool:
        if page.record is None or page.entry is None:
            return False
        if self._is_due(run, page.downloaded) or is_newer(mark.lastmod, page.record.lastmod):
            return False
        question = run.question(None, page.entry.fingerprint + page.entry.digest)
        await self._verdicts.answer(question)  # which counts as seeing the item
        return question.answer == Answer.SEEN

    def _is_due(self, run: RuleRun, downloaded: int) -> bool:
        assert run.tracker
        if not self._config.recheck:
            return False
        age = run.tracker.claims.lease.now() - downloaded
        return age >= microseconds(self._config.recheck)

    def _skip(self, request: Request, run: RuleRun, key: bytes) -> Finding:
        if _is_exempt(request):
            return Finding.UNKNOWN
        if not self._skipped.add(key):
            return Finding.SKIPPED_AGAIN
        self._pages.listings.note_item_page(callback_of(request))
        run.counts["requests_skipped"] += 1
        self._stats.inc_value("dedup/requests_skipped")
        self._stats.inc_value("dedup/total")
        logger.debug("Skipped %s: its item was seen before.", request)
        return Finding.SKIPPED


def _is_exempt(request: Request) -> bool:
    return not request.meta.get(EXEMPTION, True)
