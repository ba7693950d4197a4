"""The end of a crawl: was it complete, was everything delivered, and what gets recorded."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from scrapy_dedup.crawl import internals, summary
from scrapy_dedup.crawl.gaps import Gaps
from scrapy_dedup.engine.page_history import PageRecord
from scrapy_dedup.engine.part import Outcome
from scrapy_dedup.engine.pending import Status
from scrapy_dedup.errors import StoreError

if TYPE_CHECKING:
    from scrapy_dedup.crawl.crawl import Crawl

_MET = (*Status, "requests_skipped", "known_to_spider")
_IN_DOUBT = "a page that may hold the missing items gave nothing"


def mark_as_failed(crawl: "Crawl") -> None:
    """Have the command exit with status 1, and let a script see it in the stats."""
    crawl.stats.set_value("finish_reason_error", True)
    command = internals.running_command()
    if command:
        command.exitcode = 1


class Closing:
    def __init__(self, crawl: "Crawl") -> None:
        self.has_begun = False
        """Whether the engine has been told to close."""
        self._crawl = crawl
        self._gaps = Gaps(crawl)
        self._ran_out_of_work = False
        self._is_shared = False
        self._incomplete: str | None = None
        crawl.scrapy.hook(close_spider=self._close_spider)

    async def finish(self, reason: str) -> None:
        """Record and report. This comes after the pipelines and feeds have closed."""
        crawl = self._crawl
        if not crawl.is_open:
            await crawl.in_thread(crawl.session.end, reason, "it did not start")
            if crawl.is_stopping:
                mark_as_failed(crawl)
            return
        if not self._ran_out_of_work:
            self._incomplete = f"it was cut off ({reason})"
        problems = await self._delivery_problems()
        faults = summary.log_undelivered(crawl, problems)
        pages = crawl.pages.take_records()
        failure = await crawl.in_thread(self._write, reason, problems, faults, pages)
        if failure:
            crawl.store_failed(failure)
        if problems or faults or crawl.is_stopping or crawl.gone_items.is_over_limit:
            mark_as_failed(crawl)
        summary.log_end(crawl, self._incomplete)

    async def _close_spider(
        self, close: Callable[..., Any], *, reason: str = "cancelled", **options: Any
    ) -> None:
        """Gone items are sent first, while the later pipelines can still download."""
        crawl = self._crawl
        if reason == "finished" and crawl.is_open and not self.has_begun:
            if self._ran_out_of_work:
                return  # the engine is idle again, between two gone items
            if crawl.crawler.engine.spider_is_idle():
                self._ran_out_of_work = True
                await self._review()
                if self.has_begun:
                    return
        self.has_begun = True
        crawl.requests.pagination.schedule_the_rest()
        await close(reason=reason, **options)

    async def _review(self) -> None:
        crawl = self._crawl
        self._incomplete = "it was stopped"
        try:
            if crawl.session.store and crawl.session.peers():
                self._is_shared = await crawl.in_thread(crawl.part.is_shared)
            if crawl.config.finds_gone:
                await self._gaps.review()
            incomplete = self._why_incomplete()
            if crawl.config.finds_gone and incomplete is None:
                await crawl.gone_items.deliver(
                    lambda: self.has_begun, is_in_doubt=self._gaps.is_in_doubt
                )
            if crawl.gone_items.is_over_limit:
                incomplete = "too many items would have been gone"
            self._incomplete = incomplete
        except StoreError as error:
            crawl.store_failed(error)
        except Exception as error:  # the engine must still be closed
            crawl.stop(error)

    def _why_incomplete(self) -> str | None:
        crawl = self._crawl
        failed = len(crawl.failures.requests)
        reasons = {
            "the store failed": crawl.stats.get_value("dedup/store_errors"),
            "a callback raised": crawl.failures.callbacks,
            f"{summary.some(failed, 'request')} failed": failed > crawl.config.max_failures,
            "a page of a listing failed": self._gaps.has_failed_listing,
            "it met no item": not self._has_met_items(),
            "an item could not be fingerprinted": crawl.stats.get_value("dedup/unidentified"),
            "pagination stopped at known items": crawl.requests.pages_stopped,
            "DEPTH_LIMIT left out requests": crawl.stats.get_value("depth/request_ignored_count"),
            "the spider asked for last_clean_run": crawl.has_asked_for_news_only,
            "it was resumed from a JOBDIR": crawl.is_resumed,
            "another run shared the work": self._is_shared or crawl.has_shared_queue,
            "an item failed before it was compared": crawl.delivery.failed_before_verdict,
            _IN_DOUBT: self._gaps.is_in_doubt and not crawl.part.has_waited_enough(),
        }
        return next((reason for reason, holds in reasons.items() if holds), None)

    def _has_met_items(self) -> bool:
        counts = self._crawl.session.counts()
        return any(counts[name] for name in _MET)

    async def _delivery_problems(self) -> list[str]:
        """What puts all of the run's deliveries in doubt."""
        crawl = self._crawl
        counts = crawl.session.counts()
        has_deliveries = counts[Status.NEW] or counts[Status.CHANGED] or counts[Status.GONE]
        if not crawl.config.records or not has_deliveries or crawl.config.mode == "baseline":
            return []
        problems = crawl.delivery.problems + crawl.feeds.problems()
        return problems or await crawl.in_thread(crawl.feeds.sync)

    def _write(
        self, reason: str, problems: list[str], faults: bool, pages: dict[bytes, PageRecord]
    ) -> StoreError | None:
        """Write all that is due, and end the session whatever happens. Blocks."""
        crawl = self._crawl
        session = crawl.session
        outcome = "failed"
        try:
            if crawl.config.records:
                session.commit(everything=not problems)
                self._write_notes(has_failed=bool(problems or faults))
                if crawl.page_history:
                    crawl.page_history.save({} if problems else pages)
            if not (problems or faults or crawl.is_stopping or crawl.gone_items.is_over_limit):
                outcome = reason
        except StoreError as error:
            return error
        finally:
            session.end(outcome, self._incomplete)
        return None

    def _write_notes(self, *, has_failed: bool) -> None:
        crawl = self._crawl
        ledger = crawl.session.ledger
        assert ledger
        crawl.part.save(self._outcome(has_failed=has_failed))
        crawl.holders.save()
        if crawl.session.counts()["recorded"]:
            crawl.classes.save(ledger)
        if crawl.remote_feeds:
            crawl.remote_feeds.save(ledger)

    def _outcome(self, *, has_failed: bool) -> Outcome:
        crawl = self._crawl
        pagination = crawl.requests.pagination
        has_met_items = self._has_met_items()
        may_have_missed_items = (
            has_failed
            or crawl.failures
            or crawl.delivery.went_nowhere
            or crawl.delivery.failed_before_verdict
            or crawl.session.counts()["held"]
            or crawl.stats.get_value("dedup/store_errors")
            or self._is_shared
            or crawl.is_resumed
        )
        # Some listings end with an empty page. One that comes sooner than before may be a block.
        has_ended_early = (
            pagination.has_met_empty_page and pagination.filled < crawl.part.next_pages()
        )
        is_complete = self._incomplete is None
        return Outcome(
            is_clean=self._ran_out_of_work and not may_have_missed_items,
            has_seen_all_news=has_met_items and not has_ended_early,
            is_full=has_met_items and not pagination.stopped and not crawl.has_asked_for_news_only,
            next_pages=pagination.filled,
            is_complete=is_complete,
            is_in_doubt=self._incomplete == _IN_DOUBT or (is_complete and self._gaps.is_in_doubt),
        )
