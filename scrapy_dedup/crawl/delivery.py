"""Following each item to its end, and telling the engine whether it was delivered."""

from collections import Counter
from collections.abc import Awaitable, Callable
from typing import Any

from scrapy import signals
from scrapy.crawler import Crawler

from scrapy_dedup.crawl import internals, journey
from scrapy_dedup.crawl.feeds import FeedAudit
from scrapy_dedup.crawl.holders import Holders
from scrapy_dedup.crawl.internals import Internals
from scrapy_dedup.crawl.items import DropAndRemember, DuplicateItem
from scrapy_dedup.crawl.journey import Journey
from scrapy_dedup.crawl.pages import Pages

_CLOSING_SIGNALS = {
    signals.feed_slot_closed: "feed_slot_closed",
    signals.feed_exporter_closed: "feed_exporter_closed",
    signals.spider_closed: "spider_closed",
}
_ONLY_COUNTING = ("scrapy.", "spidermon.")
"""Packages whose item_scraped handlers, the feed exporter aside, deliver nothing."""


class Withheld(BaseException):
    """Ends the journey of an item that came while the crawl was being stopped.

    It is not an Exception, so that Scrapy counts it neither as dropped nor as failed.
    """


class DeliveryTracker:
    """`on_closed` is awaited after everything else of the crawl has closed."""

    def __init__(
        self,
        crawler: Crawler,
        scrapy: Internals,
        *,
        feeds: FeedAudit,
        holders: Holders,
        pages: Pages,
        on_closed: Callable[[str], Awaitable[None]],
    ) -> None:
        self.problems: list[str] = []
        """What puts all of the run's deliveries in doubt."""
        self.faults: Counter[str] = Counter()
        """Why single items were not delivered."""
        self.rejected = 0
        self.went_nowhere = 0
        self.failed_before_verdict = 0
        """Items on which an earlier pipeline raised: the crawl met them, but cannot tell which."""
        self.has_storage = False
        """Whether a later pipeline takes the items."""
        self._stats = crawler.stats
        self._scrapy = scrapy
        self._feeds = feeds
        self._holders = holders
        self._pages = pages
        self._on_closed = on_closed
        scrapy.hook(
            carry_item=self._carry,
            send_signal=self._send_signal,
            close_pipelines=self._close_pipelines,
        )

    def _confirm(self, trip: Journey) -> None:
        trip.is_over = True
        if trip.pending:
            trip.pending.run.confirm(trip.pending)
        elif trip.gone_from:
            trip.gone_from.confirm(trip.fingerprint)

    async def _carry(self, carry: Callable[..., Any], item: Any, *, response: Any) -> None:
        trip = Journey()
        trip.page = self._pages.page_of_item(response)
        journey.current.set(trip)
        try:
            await carry(item, response=response)
        except Withheld:
            pass
        finally:
            if not trip.is_over:
                self._give_up(trip)
            if response is None:
                self._scrapy.nudge()

    def _send_signal(self, send: Callable[..., Any], signal: object, **named: Any) -> Any:
        if signal in _CLOSING_SIGNALS:
            return self._send_closing_signal(send, signal, named)
        trip = journey.under_way()
        if trip and signal is signals.item_scraped:
            return self._send_item_scraped(send, trip, named)
        if trip and signal is signals.item_dropped:
            self._dropped(trip, named["exception"])
            return self._scrapy.send_item_signal(send, signal, named)
        if trip and signal is signals.item_error:
            self._failed(trip, "a pipeline raised")
        return send(signal, **named)

    async def _send_item_scraped(
        self, send: Callable[..., Any], trip: Journey, named: dict[str, Any]
    ) -> Any:
        results = await self._scrapy.send_item_signal(send, signals.item_scraped, named)
        for receiver, error in internals.failed_receivers(results):
            if self._feeds.is_exporter(receiver):
                self._feeds.export_failed(error)
                trip.fault = "a feed could not take them"
            else:
                await self._holders.handler_failed(receiver, named, trip)
                trip.fault = "an item_scraped handler raised"
        if trip.fault:
            self._failed(trip, trip.fault)
        elif self._holders.is_in_doubt(trip):
            self._leave_unrecorded(trip)
        elif self._has_arrived(trip, results):
            self._confirm(trip)
        else:
            self.went_nowhere += bool(trip.pending or trip.gone_from)
            self._leave_unrecorded(trip)
        return results

    async def _send_closing_signal(
        self, send: Callable[..., Any], signal: object, named: dict[str, Any]
    ) -> Any:
        results = await send(signal, **named)
        for _, error in internals.failed_receivers(results):
            name = _CLOSING_SIGNALS[signal]
            self.problems.append(f"a {name} handler raised {type(error).__name__}")
        if signal is signals.spider_closed:
            await self._on_closed(named["reason"])
        return results

    async def _close_pipelines(self, close: Callable[[], Awaitable[None]]) -> None:
        try:
            await close()
        except BaseException:
            self.problems.append("a pipeline's close_spider failed")
            raise

    def _has_arrived(self, trip: Journey, results: list[Any]) -> bool:
        if self.has_storage or self._feeds.takes_everything or trip.is_in_a_feed:
            return True
        return any(self._is_the_users(receiver) for receiver, _ in results)

    def _is_the_users(self, receiver: Any) -> bool:
        module = getattr(receiver, "__module__", None) or ""
        return not module.startswith(_ONLY_COUNTING) and not self._feeds.is_exporter(receiver)

    def _dropped(self, trip: Journey, drop: Exception) -> None:
        if isinstance(drop, DuplicateItem):
            # Its traceback would keep the item and its whole response until a full collection.
            drop.__traceback__ = None
            self._confirm(trip)  # there is something to record only in baseline mode
        elif trip.fault:
            self._failed(trip, trip.fault)
        elif not trip.pending and not trip.gone_from:
            trip.is_over = True
        else:
            self._reject(trip, drop)

    def _reject(self, trip: Journey, drop: Exception) -> None:
        self._stats.inc_value("dedup/rejected")
        if isinstance(drop, DropAndRemember):
            self._confirm(trip)
        else:
            self.rejected += 1
            self._give_up(trip)

    def _failed(self, trip: Journey, fault: str) -> None:
        if trip.pending or trip.gone_from:
            self.faults[fault] += 1
        elif not trip.fingerprint:
            self.failed_before_verdict += 1
        self._give_up(trip)

    def _give_up(self, trip: Journey) -> None:
        trip.is_over = True
        if trip.page:
            trip.page.is_settled = False
        if trip.pending:
            trip.pending.run.release(trip.pending)

    def _leave_unrecorded(self, trip: Journey) -> None:
        trip.is_over = True
        if trip.pending:
            trip.pending.run.leave_unrecorded(trip.pending)
            if trip.page:
                trip.page.is_settled = False
