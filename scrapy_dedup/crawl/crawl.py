"""One crawl's use of the engine: putting the parts together, opening, and stopping on an error."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from hashlib import blake2b
from typing import Any, TypeVar

from scrapy.crawler import Crawler
from scrapy.extensions.feedexport import FeedSlot
from scrapy.pipelines.media import MediaPipeline
from scrapy.utils.defer import deferred_from_coro

from scrapy_dedup.crawl import internals, location, media, summary
from scrapy_dedup.crawl.classes import ClassGuard
from scrapy_dedup.crawl.closing import Closing
from scrapy_dedup.crawl.delivery import DeliveryTracker
from scrapy_dedup.crawl.failures import Failures, is_resumed
from scrapy_dedup.crawl.feeds import FeedAudit
from scrapy_dedup.crawl.gone_items import GoneItems, pass_gone_items
from scrapy_dedup.crawl.holders import Holders
from scrapy_dedup.crawl.local_feeds import LocalFeeds
from scrapy_dedup.crawl.loop import running_loop
from scrapy_dedup.crawl.pages import Pages
from scrapy_dedup.crawl.remote_feeds import RemoteFeeds
from scrapy_dedup.crawl.requests import RequestScreen
from scrapy_dedup.crawl.settings import read_config
from scrapy_dedup.crawl.skipping import Skipper
from scrapy_dedup.engine.batcher import Batcher, outcome
from scrapy_dedup.engine.ledger import EDITED
from scrapy_dedup.engine.page_history import PageHistory, PageQuestion
from scrapy_dedup.engine.part import Part
from scrapy_dedup.engine.pending import PendingItem
from scrapy_dedup.engine.session import Session
from scrapy_dedup.engine.verdicts import Verdicts
from scrapy_dedup.errors import ConfigError, DedupError, StoreError
from scrapy_dedup.log import logger

_T = TypeVar("_T")


class Crawl:
    """Creating it checks the settings, and touches nothing. Raises ConfigError."""

    def __init__(self, crawler: Crawler) -> None:
        assert crawler.spider
        settings = crawler.settings
        self.crawler = crawler
        self.stats = crawler.stats
        self.config = config = read_config(settings)
        part = _part_name(crawler.spider.name, internals.spider_arguments(crawler))
        if config.history:
            store = location.read_store(settings)
            namespace = location.read_namespace(settings, crawler.spider)
            self.session = Session(config.plans, config.policy, store, namespace, part)
        else:
            self.session = Session(config.plans, config.policy)
        self.part = Part(self.session)
        self.classes = ClassGuard(self.session.runs[0])
        self.is_resumed = is_resumed(settings)
        self.has_shared_queue = location.uses_scrapy_redis(settings)
        self.has_lasting_queue = self.has_shared_queue or bool(settings["JOBDIR"])
        """Whether a page that was downloaded in this run is not downloaded in the next."""
        self.protects_feeds = config.holds_items_back and config.protect_feeds
        self.remote_feeds = RemoteFeeds(settings) if self.protects_feeds else None
        self.page_history: PageHistory | None = None
        self.is_open = False
        self.is_stopping = False
        self.has_asked_for_news_only = False
        self.store_error: StoreError | None = None
        """The last failure of the store, which may have been on another thread."""
        self._reported_error: StoreError | None = None

    def connect(self, pipeline: Any, *, stores_items: bool) -> None:
        """Set all hooks around `pipeline`. Call it on the loop, as the spider opens."""
        crawler = self.crawler
        config = self.config
        session = self.session
        self.loop = running_loop()
        self.scrapy = scrapy = internals.Internals(crawler)
        self.verdicts = Verdicts(session, self.loop, self._ask, may_block=True)
        remembers_pages = bool(config.skip_pages or config.recheck or config.finds_gone)
        self.pages = Pages(crawler, remembers=remembers_pages, is_resumed=self.is_resumed)
        self.skipper = Skipper(crawler, config, session, self.verdicts, self.pages)
        self.failures = Failures(crawler, scrapy, self.pages)
        self.requests = RequestScreen(
            crawler,
            config,
            session,
            scrapy,
            self.loop,
            pages=self.pages,
            skipper=self.skipper,
            failures=self.failures,
        )
        self.gone_items = GoneItems(self)
        if config.finds_gone:
            self.gone_items.admit_to_feeds()
        local_feeds = LocalFeeds(sets_aside=self.protects_feeds) if config.history else None
        self.feeds = FeedAudit(crawler, scrapy, local_feeds, self._check_feed)
        self.holders = Holders(session, scrapy, self.pages.forget_all)
        self.closing = Closing(self)
        self.delivery = DeliveryTracker(
            crawler,
            scrapy,
            feeds=self.feeds,
            holders=self.holders,
            pages=self.pages,
            on_closed=self.closing.finish,
        )
        self._connect_pipelines(pipeline)
        self.delivery.has_storage |= stores_items

    async def open(self) -> bool:
        """Start the session. Returns False if the crawl was told to stop meanwhile."""
        if self.config.commit_per_item and self.config.history and self.feeds.is_wanted:
            logger.warning(
                "DEDUP_COMMIT = 'item' records items before FEEDS are stored, so a crash or a "
                "failed upload loses them. Remove the setting if the feeds matter."
            )
        was_crawling = self.crawler.crawling

        def is_told_to_stop() -> bool:
            return was_crawling and not self.crawler.crawling

        try:
            await self.in_thread(self._start, is_told_to_stop)
        except StoreError as error:
            if self.config.stop_on_store_error:
                self.stats.inc_value("dedup/store_errors")
                raise
            self.store_failed(error)
        self.is_open = not is_told_to_stop()
        return self.is_open

    async def in_thread(self, work: Callable[..., _T], *args: Any) -> _T:
        """Run what waits for the store on the session's thread."""
        return await outcome(self.loop, self.session.executor.submit(work, *args))

    def store_failed(self, error: StoreError) -> None:
        """Stop the crawl or say that items pass, as the settings have it."""
        if error is self._reported_error:
            return
        self.stats.inc_value("dedup/store_errors")
        if self.config.stop_on_store_error:
            self.stop(error)
        elif self._reported_error is None:
            logger.error("%s Until it answers, items pass unrecorded and will come again.", error)
        self._reported_error = error

    def stop(self, error: Exception) -> None:
        """Close the crawl as failed. What it has not delivered by now is left to the next run."""
        if self.is_stopping:
            return
        self.is_stopping = True
        logger.error(
            "Stopping the crawl. The next run offers what this one did not record. %s",
            error,
            exc_info=None if isinstance(error, DedupError) else error,
        )
        if not self.closing.has_begun:
            # Not awaited: the engine waits for the item that is being processed here.
            deferred_from_coro(self.crawler.engine.close_spider_async(reason="dedup_error"))

    def _connect_pipelines(self, pipeline: Any) -> None:
        pipelines = self.scrapy.pipelines()
        if sum(hasattr(each, "last_clean_run") for each in map(type, pipelines)) > 1:
            raise ConfigError("ITEM_PIPELINES lists DedupPipeline twice. Keep one entry.")
        place = next(n for n, each in enumerate(pipelines) if each is pipeline)
        earlier = pipelines[:place]
        later = pipelines[place + 1 :]
        self.media_fields = media.result_fields(earlier)
        self.delivery.has_storage = bool(later)
        if self.config.finds_gone:
            for each in earlier:
                self.scrapy.hook_pipeline(each, pass_gone_items)
        if self.config.records:
            for each in later:
                self.holders.watch(each)
            for each in pipelines:
                if isinstance(each, MediaPipeline):
                    media.MediaWatcher(self.crawler, each)

    def _start(self, should_stop: Callable[[], bool]) -> None:
        session = self.session
        try:
            warnings = session.start(should_stop)
        finally:
            if self.pages.remembers:
                self.page_history = PageHistory(session)
                self.skipper.history = self.page_history
                self.skipper.look_up = Batcher(
                    self._look_up_pages, session.executor, self.loop, may_block=True
                )
        summary.log_start(self.config, session, warnings)
        if session.ledger is None:
            return
        session.ledger.fetch_notes([EDITED, self.part.note_name(), self.holders.note_name])
        self.part.load()
        self.requests.why_go_on = self.part.why_go_to_the_end(self.config.full_crawl)
        self.holders.load()
        self.classes.load(session.ledger)
        if self.remote_feeds:
            self.remote_feeds.load(session.ledger)
        if self.page_history and not self.config.recheck and self.page_history.is_empty():
            self.skipper.look_up = None

    def _ask(self, items: list[PendingItem]) -> None:
        # In an outage the session's own thread probes the store, and no item waits for it.
        outage = self.session.outage
        if outage:
            self.store_error = outage
            return
        try:
            self.session.ask(items)
        except StoreError as error:
            self.store_error = error

    def _look_up_pages(self, questions: list[PageQuestion]) -> None:
        assert self.page_history
        if not self.session.outage:
            with suppress(StoreError):  # then the pages are downloaded
                self.page_history.look_up(questions)

    def _check_feed(self, slot: FeedSlot) -> None:
        if self.remote_feeds:
            try:
                self.remote_feeds.check(slot)
            except ConfigError as error:
                self.stop(error)
                raise


def _part_name(spider: str, arguments: Mapping[str, Any]) -> str:
    """Tells the crawls of one part of a site from the others, and gives no argument away.

    Schedulers add arguments of their own, such as scrapyd's `_job`.
    """
    named = sorted((name, repr(value)) for name, value in arguments.items() if name[0] != "_")
    text = re.sub(r" at 0x\w+", "", ascii([spider, named]))
    return blake2b(text.encode(), digest_size=6).hexdigest()
