"""The item pipeline: fingerprint, ask the history, and pass or drop."""

import asyncio
from contextlib import suppress
from datetime import datetime
from typing import Any, NoReturn, Self

from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider, DropItem

from scrapy_dedup.crawl import internals, journey, media, pages, settings
from scrapy_dedup.crawl.crawl import Crawl
from scrapy_dedup.crawl.delivery import Withheld
from scrapy_dedup.crawl.items import DuplicateItem, GoneItem
from scrapy_dedup.crawl.stamps import stamp
from scrapy_dedup.engine.pending import PendingItem, Status
from scrapy_dedup.engine.rule_run import RuleRun
from scrapy_dedup.errors import ConfigError, DedupError, IncompleteKeyError, ItemError
from scrapy_dedup.log import logger

_STATS = {status: f"dedup/{status}" for status in Status}


class DedupPipeline:
    """Passes on only the items that no earlier run delivered, and records them once they arrive.

    The add-on places it, or list it in ITEM_PIPELINES yourself. The DEDUP_* settings control it.
    A spider gets it with `self.crawler.get_item_pipeline(DedupPipeline)`.

    Raises:
        ConfigError: A setting is not valid. `scrapy crawl` logs the message and exits instead.
    """

    def __init__(self, crawler: Crawler) -> None:
        self._crawl: Crawl | None = None
        try:
            if not settings.is_enabled(crawler.settings):
                return
            command = internals.debugging_command()
            if command:
                settings.read_config(crawler.settings)
                logger.info("`scrapy %s` leaves the history alone, and drops nothing.", command)
            else:
                self._crawl = Crawl(crawler)
        except ConfigError as error:
            _refuse(error)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        """Build the pipeline, as Scrapy does."""
        return cls(crawler)

    @property
    def last_clean_run(self) -> datetime | None:
        """When the last run without a failure started, or None. It suits an API's `?since=`.

        Only runs of this spider with the same arguments count. A crawl that gets a time here is
        taken to ask for less than everything, so it finds nothing gone.
        """
        if self._crawl is None:
            return None
        started = self._crawl.part.last_clean_run()
        self._crawl.has_asked_for_news_only |= started is not None
        return started

    async def status(self, item: Any) -> Status:
        """What the pipeline would call this item: "new", "changed", "seen" or "repeat".

        A part of an item will do, if it holds the key and the watched fields. Nothing is claimed,
        but a known item counts as seen again. In doubt, the answer is "new" or "changed".
        """
        crawl = self._crawl
        run = crawl.session.run_for(type(item)) if crawl else None
        if crawl is None or run is None:
            return Status.NEW
        try:
            identity, _ = run.rule.identify(item)
        except ItemError:
            return Status.NEW
        if run.has_admitted(identity):
            return Status.REPEAT
        question = run.question(item, identity)
        await crawl.verdicts.answer(question)
        if question.status is Status.SEEN:
            run.counts["known_to_spider"] += 1
            pages.note_known_to_spider()
        return question.status or Status.NEW

    async def open_spider(self) -> None:
        """Start the run. Scrapy calls this."""
        crawl = self._crawl
        if crawl is None:
            return
        try:
            stores_items = type(self).process_item is not DedupPipeline.process_item
            crawl.connect(self, stores_items=stores_items)
            reason = None if await crawl.open() else "shutdown"
        except DedupError as error:
            if not _fail_command(error):
                raise
            crawl.is_stopping = True
            reason = "dedup_error"
        if reason:
            internals.discard_feeds(crawl.crawler)
            raise CloseSpider(reason)

    async def process_item(self, item: Any) -> Any:
        """Pass the item on, or raise DuplicateItem. Scrapy calls this."""
        crawl = self._crawl
        if crawl is None:
            return item
        if type(item) is GoneItem:
            crawl.gone_items.set_out(item)
            return item
        run = crawl.session.run_for(type(item))
        if crawl.session.outage:
            crawl.store_failed(crawl.session.outage)
        if run is None:
            return await crawl.verdicts.keep_place(item)
        if crawl.is_stopping:
            return _pass_or_withhold(crawl, run, item)
        try:
            pending = _identify(crawl, run, item)
        except IncompleteKeyError:
            crawl.delivery.faults["DEDUP_ON_MISSING calls an incomplete key an error"] += 1
            raise
        except ItemError as error:
            return _pass_unidentified(crawl, run, await crawl.verdicts.keep_place(item), error)
        except ConfigError as error:
            crawl.stop(error)
            return _pass_or_withhold(crawl, run, item)

        if not crawl.verdicts.decide_now(pending, copies_wait=crawl.config.mode != "tag"):
            is_compared_as_it_is = pending.item is item
            await crawl.verdicts.decide(pending)
            if is_compared_as_it_is:
                item = pending.item
            if pending.passes and not pending.answer and crawl.store_error:
                crawl.store_failed(crawl.store_error)
                if crawl.is_stopping:
                    run.withdraw(pending)
                    return _pass_or_withhold(crawl, run, item)
        return _follow_verdict(crawl, pending, item)


def _identify(crawl: Crawl, run: RuleRun, item: Any) -> PendingItem:
    compared = item
    if crawl.media_fields and "key" not in run.plan.spec:
        compared = media.as_first_downloaded(item, crawl.media_fields)
    pending = run.identify(compared, soon=crawl.config.commit_per_item)
    if not pending.has_full_key:
        crawl.stats.inc_value("dedup/incomplete_key")
    if type(item) is not dict and run is crawl.classes.run:
        crawl.classes.check(item, pending)
    return pending


def _follow_verdict(crawl: Crawl, pending: PendingItem, item: Any) -> Any:
    status = pending.status
    assert status
    run = pending.run
    crawl.stats.inc_value(_STATS[status])
    crawl.stats.inc_value("dedup/total")
    if status is Status.REPEAT and run.counts["conflicts"]:
        crawl.stats.set_value("dedup/conflicts", crawl.session.counts()["conflicts"])

    trip = journey.under_way()
    if trip is None:  # someone else called the pipeline, so nothing will tell of a delivery
        run.leave_unrecorded(pending)
    else:
        trip.fingerprint = pending.fingerprint
        trip.doubts_before = crawl.holders.doubts
        if pending.passes:
            trip.pending = pending
        if trip.page:
            trip.page.count(pending)

    mode = crawl.config.mode
    if mode == "baseline" or (mode != "tag" and not pending.passes):
        raise DuplicateItem(status, pending.fingerprint)
    if run.plan.stamps:
        try:
            stamp(item, crawl.config, run.plan, status, pending.fingerprint, pending.changes)
        except ConfigError as error:
            crawl.stop(error)
            return _pass_or_withhold(crawl, run, item)
    return item


def _pass_unidentified(crawl: Crawl, run: RuleRun, item: Any, error: ItemError) -> Any:
    if not crawl.stats.get_value("dedup/unidentified"):
        logger.error("%s Such items pass on every run, and are not recorded.", error)
    crawl.stats.inc_value("dedup/unidentified")
    crawl.stats.inc_value("dedup/total")
    return _pass_unrecorded(crawl, run, item)


def _pass_or_withhold(crawl: Crawl, run: RuleRun, item: Any) -> Any:
    """An item of a crawl that is being stopped is left to the next run, if that will meet it."""
    if crawl.has_lasting_queue or journey.under_way() is None:
        return _pass_unrecorded(crawl, run, item)
    raise Withheld


def _pass_unrecorded(crawl: Crawl, run: RuleRun, item: Any) -> Any:
    trip = journey.under_way()
    if trip and trip.page:
        trip.page.is_settled = False
    if crawl.config.mode == "baseline":
        raise DropItem("Not kept for the baseline", "DEBUG")
    with suppress(ConfigError):
        stamp(item, crawl.config, run.plan, Status.NEW)
    return item


def _refuse(error: ConfigError) -> NoReturn:
    """End a crawl that is still being built. Scrapy prints a traceback unless it is cancelled."""
    try:
        is_in_a_task = asyncio.current_task() is not None
    except RuntimeError:
        is_in_a_task = False
    if is_in_a_task and _fail_command(error):
        raise asyncio.CancelledError from None
    raise error


def _fail_command(error: DedupError) -> bool:
    """Under a `scrapy` command, log the message alone and set the exit status."""
    command = internals.running_command()
    if command:
        logger.error("%s", error)
        command.exitcode = 1
    return command is not None
