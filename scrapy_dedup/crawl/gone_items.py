"""Sending the items that a complete crawl lacked through the later pipelines and the feeds."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from itemadapter import ItemAdapter
from scrapy.extensions.feedexport import ItemFilter

from scrapy_dedup.crawl import journey
from scrapy_dedup.crawl.internals import wrap
from scrapy_dedup.crawl.items import GoneItem
from scrapy_dedup.crawl.loop import next_turn
from scrapy_dedup.crawl.stamps import stamp
from scrapy_dedup.engine.gone import Gone
from scrapy_dedup.engine.pending import Status
from scrapy_dedup.engine.rule_run import RuleRun
from scrapy_dedup.history.base import batched
from scrapy_dedup.log import logger

if TYPE_CHECKING:
    from scrapy_dedup.crawl.crawl import Crawl

_ALWAYS_ALLOWED = 10


def pass_gone_items(process: Callable[..., Any], item: Any, *spider: Any) -> Any:
    """A hook for the earlier pipelines: a gone item has been through them when it was new."""
    if type(item) is GoneItem:
        return item
    return process(item, *spider)


class GoneItems:
    def __init__(self, crawl: "Crawl") -> None:
        self.is_over_limit = False
        self._crawl = crawl
        self._sending: tuple[RuleRun, Gone] | None = None

    async def deliver(self, should_stop: Callable[[], bool], *, is_in_doubt: bool) -> None:
        """Find and send the gone items of every rule. Raises StoreError."""
        crawl = self._crawl
        found = {}
        for run in crawl.session.runs:
            if run.presence and run.plan.gone_after:
                cutoff = crawl.part.gone_cutoff(run.plan.gone_after, is_in_doubt=is_in_doubt)
                found[run] = await crawl.in_thread(run.presence.find_gone, cutoff)
        for run, fingerprints in found.items():
            if self._are_too_many(run, len(fingerprints)):
                self.is_over_limit = True
                return
        for run, fingerprints in found.items():
            assert run.presence
            for batch in batched(fingerprints):
                for gone in await crawl.in_thread(run.presence.load, batch):
                    if should_stop():
                        return
                    await self._send(run, gone)

    def admit_to_feeds(self) -> None:
        """Have each feed that is limited to `item_classes` take the gone items of those classes."""
        exporter = self._crawl.scrapy.exporter
        for item_filter in exporter.filters.values() if exporter else ():
            if type(item_filter) is ItemFilter and item_filter.item_classes:
                wrap(item_filter, "accepts", partial(self._accepts, item_filter.item_classes))

    def set_out(self, item: GoneItem) -> None:
        """Note that a gone item has reached the pipeline."""
        trip = journey.under_way()
        if trip and self._sending:
            run, gone = self._sending
            trip.gone_from = run.presence
            trip.fingerprint = gone.fingerprint
            trip.doubts_before = self._crawl.holders.doubts

    def _accepts(
        self, classes: tuple[type, ...], accepts: Callable[[Any], bool], item: Any
    ) -> bool:
        if type(item) is not GoneItem or self._sending is None:
            return accepts(item)
        run, gone = self._sending
        return accepts(item) or any(self._may_have_been(kind, run, gone) for kind in classes)

    def _may_have_been(self, kind: type, run: RuleRun, gone: Gone) -> bool:
        if self._crawl.session.run_for(kind) is not run:
            return False
        fields = ItemAdapter.is_item_class(kind) and ItemAdapter.get_field_names_from_class(kind)
        return not fields or gone.values.keys() <= set(fields)

    async def _send(self, run: RuleRun, gone: Gone) -> None:
        crawl = self._crawl
        assert run.presence
        run.counts[Status.GONE] += 1
        crawl.stats.inc_value("dedup/gone")
        if crawl.config.mode == "baseline":
            run.presence.confirm(gone.fingerprint)
            return
        item = GoneItem(gone.values)
        item.class_name = run.plan.spec.get("class")
        stamp(item, crawl.config, run.plan, Status.GONE, gone.fingerprint)
        self._sending = (run, gone)
        await crawl.scrapy.carry(item)
        self._sending = None
        await next_turn(crawl.loop)

    def _are_too_many(self, run: RuleRun, count: int) -> bool:
        assert run.presence
        if self._crawl.config.mode == "baseline":
            return False
        listed = min(run.presence.listed, run.known)
        limit = self._crawl.config.gone_limit
        if count <= max(_ALWAYS_ALLOWED, listed * limit):
            return False
        logger.error(
            "%s of %s items would be gone at once, which is above DEDUP_GONE_LIMIT (%g%%), so none "
            "is. Check that the spider still finds everything. If they really are gone, run once "
            "with -s DEDUP_GONE_LIMIT=100%%.",
            f"{count:,}",
            f"{listed:,}",
            limit * 100,
        )
        return True
