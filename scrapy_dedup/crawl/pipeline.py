"""The item pipeline: fingerprint, ask the history, pass or drop, and record once delivered."""

import logging
from typing import Any, NoReturn, Self

from itemadapter import ItemAdapter
from scrapy.crawler import Crawler
from scrapy.exceptions import DropItem, NotConfigured
from scrapy.utils.asyncio import run_in_thread
from scrapy.utils.defer import deferred_from_coro

from scrapy_dedup.crawl import hooks, settings
from scrapy_dedup.crawl.batcher import Batcher, waiter
from scrapy_dedup.crawl.lanes import Lane, Passage
from scrapy_dedup.crawl.session import Session
from scrapy_dedup.crawl.skipping import META_KEY, Skipper
from scrapy_dedup.crawl.snapshots import Snapshots
from scrapy_dedup.errors import ConfigError, DedupError, StoreError
from scrapy_dedup.history.base import Status, logger
from scrapy_dedup.identity.rule import FINGERPRINT_SIZE

CLOSING_STATS = ("recorded", "undelivered", "evicted")
_REASONS = {
    Status.SEEN: "Seen before",
    Status.REPEAT: "Repeated within this run",
    Status.NEW: "New, and kept for the baseline",
    Status.CHANGED: "Changed, and kept for the baseline",
}


class DuplicateItem(DropItem):
    """An item that the pipeline dropped, with its `status` and its 16-byte `fingerprint`."""

    def __init__(self, status: Status, fingerprint: bytes) -> None:
        super().__init__(f"{_REASONS[status]} (fingerprint {fingerprint.hex()})", "DEBUG")
        self.status = status
        self.fingerprint = fingerprint


class Withheld(DedupError):
    """An item that came while the crawl was being stopped. The next run offers it again."""


def _is_news(record: logging.LogRecord) -> bool:
    """One error says why a crawl stops. Spare the log a traceback for each item after it."""
    return not (record.exc_info and isinstance(record.exc_info[1], Withheld))


class DedupPipeline:
    """Passes on only the items that no earlier run delivered. See docs/settings.md."""

    def __init__(self, crawler: Crawler) -> None:
        if not settings.is_enabled(crawler.settings):
            raise NotConfigured
        self._crawler = crawler
        self._config = config = settings.read_config(crawler.settings)
        if command := hooks.debugging_command():
            logger.info("`scrapy %s` leaves the history alone, and drops nothing.", command)
            raise NotConfigured
        if config.history:
            assert crawler.spider
            namespace = settings.read_namespace(crawler.settings, crawler.spider)
            self._session = Session(config, settings.read_store(crawler.settings), namespace)
        else:
            self._session = Session(config, None, "")
        enough = min(50, crawler.settings.getint("CONCURRENT_ITEMS"))
        self._batcher = Batcher(self._session.claim, enough=enough)
        self._snapshots = Snapshots()
        self._opened = self._stopping = False
        self._store_error: StoreError | None = None

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    async def open_spider(self) -> None:
        self._hooks = hooks.Hooks(self._crawler, self._close)
        if sum(isinstance(each, DedupPipeline) for each in self._hooks.pipelines()) > 1:
            raise ConfigError("ITEM_PIPELINES lists DedupPipeline twice. Keep one entry.")
        if self._session.store and self._config.mode != "tag":
            self._hooks.screen_requests(META_KEY, Skipper(self._session, self._count).screen)
        if self._session.store and self._config.policy.eager and self._hooks.feeds.wanted:
            logger.warning(
                "DEDUP_COMMIT = 'item' records items before FEEDS are stored, so a crash or a "
                "failed upload loses them. Remove the setting if the feeds matter."
            )
        try:
            await run_in_thread(self._session.start)
        except StoreError as error:
            if self._config.stop_on_store_error:
                self._crawler.stats.inc_value("dedup/store_errors")
                raise
            self._store_failed(error)
        self._opened = True

    async def process_item(self, item: Any) -> Any:
        if self._stopping:
            raise Withheld
        if (lane := self._session.by_class[type(item)]) is None:
            snapshot = self._snapshots.take(item)
            await self._keep_place()
            return self._snapshots.restore(item, snapshot)
        try:
            identity, complete = lane.identify(item)
        except ConfigError as error:
            self._withhold(error)
        if not complete:
            self._count(lane, "incomplete_key")
        fingerprint, mode = identity[:FINGERPRINT_SIZE], self._config.mode
        may_wait = self._session.store or fingerprint in lane.in_flight
        snapshot = self._snapshots.take(item) if may_wait else {}

        while mode != "tag" and (first := lane.in_flight.get(fingerprint)):
            first.waiters.append(outcome := waiter())
            await outcome
        if fingerprint in lane.in_flight or not lane.run.admit(identity):
            status = Status.REPEAT
            if mode == "tag":
                await self._keep_place()
        else:
            status = await self._claim(Passage(lane, identity))
        self._count(lane, status)

        if mode == "baseline" or (mode != "tag" and status in (Status.SEEN, Status.REPEAT)):
            raise DuplicateItem(status, fingerprint)
        if may_wait:
            item = self._snapshots.restore(item, snapshot)
        if field := self._config.status_field:
            self._stamp(item, "DEDUP_STATUS_FIELD", field, status.value)
        if field := self._config.hash_field:
            self._stamp(item, "DEDUP_HASH_FIELD", field, fingerprint.hex())
        return item

    async def _claim(self, passage: Passage) -> Status:
        followed = hooks.follow(passage.settle)
        answer: Status | Exception = Status.NEW
        if self._session.store:
            answer = await self._batcher.ask((passage.lane, passage.identity))
        if isinstance(answer, Status):
            passage.status = answer if followed else None
        elif not isinstance(answer, StoreError):
            self._withhold(answer)
        else:
            self._store_failed(answer)
            if self._stopping:
                raise Withheld
        if self._config.mode == "baseline" or not followed:
            passage.settle(True)
        return answer if isinstance(answer, Status) else Status.NEW

    async def _keep_place(self) -> None:
        """Wait for the items ahead, which are waiting for the store."""
        if self._session.store:
            await self._batcher.ask((None, b""))

    def _count(self, lane: Lane, name: str) -> None:
        lane.counts[name] += 1
        self._crawler.stats.inc_value("dedup/" + name)

    def _stamp(self, item: Any, setting: str, field: str, value: str) -> None:
        try:
            (item if type(item) is dict else ItemAdapter(item))[field] = value
        except (KeyError, AttributeError, TypeError, ValueError):
            self._withhold(
                ConfigError(
                    f"{setting} = {field!r}: {type(item).__name__} has no such field that can be "
                    f"set. Declare it: `{field} = scrapy.Field()` in an Item, or "
                    f"`{field}: str | None = None` in any other class that is not frozen."
                )
            )

    def _store_failed(self, error: StoreError) -> None:
        if error is self._store_error:
            return
        self._crawler.stats.inc_value("dedup/store_errors")
        if self._config.stop_on_store_error:
            self._stop(error)
        elif self._store_error is None:
            logger.error("%s Until it answers, items pass unrecorded and will come again.", error)
        self._store_error = error

    def _withhold(self, error: Exception) -> NoReturn:
        self._stop(error)
        raise Withheld

    def _stop(self, error: Exception) -> None:
        """Close the crawl as failed. What it has not delivered by now is left to the next run."""
        if not self._stopping:
            self._stopping = True
            logger.error(
                "Stopping the crawl. The next run offers what this one did not record. %s",
                error,
                exc_info=None if isinstance(error, DedupError) else error,
            )
            logging.getLogger("scrapy.core.scraper").addFilter(_is_news)
            # Not awaited: the engine waits for the item that is being processed here.
            deferred_from_coro(self._crawler.engine.close_spider_async(reason="dedup_error"))

    async def _close(self, problems: list[str]) -> None:
        if not self._opened:
            await run_in_thread(self._session.finish, record=False)
            return
        if self._config.policy.eager or not self._session.counts()["claimed"]:
            problems = []  # nothing waits to be recorded
        else:
            problems += self._hooks.feeds.problems()
            problems = problems or await run_in_thread(self._hooks.feeds.sync)
        if problems:
            logger.error(
                "Delivery cannot be confirmed: %s. This run's items stay unrecorded, and the next "
                "run offers them again.",
                "; ".join(problems),
            )
        if failure := await run_in_thread(self._session.finish, record=not problems):
            self._store_failed(failure)
        if problems or self._stopping:
            self._crawler.stats.set_value("finish_reason_error", True)
        self._report()

    def _report(self) -> None:
        stats, counts = self._crawler.stats, self._session.counts()
        counts["undelivered"] = counts["claimed"] - counts["recorded"]
        for name in CLOSING_STATS:
            if counts[name]:
                stats.set_value(f"dedup/{name}", counts[name])
        for lane in self._session.lanes:
            counts.update(lane.counts)
        always = [*Status, *(["recorded"] if self._session.store else [])]
        others = ("undelivered", "evicted", "requests_skipped", "incomplete_key")
        names = [*always, *(name for name in others if counts[name])]
        logger.info("%s.", ", ".join(f"{counts[n]:,} {n.replace('_', ' ')}" for n in names))
        for lane in self._session.lanes:
            for warning in lane.advice():
                logger.warning("%s", warning)
