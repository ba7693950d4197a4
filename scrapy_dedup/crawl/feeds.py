"""Telling whether every feed of a crawl was written and stored."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.extensions.feedexport import FeedSlot, FileFeedStorage, StdoutFeedStorage

from scrapy_dedup.crawl import journey
from scrapy_dedup.crawl.internals import Internals, wrap
from scrapy_dedup.crawl.local_feeds import LocalFeeds
from scrapy_dedup.disk import sync_folder
from scrapy_dedup.history.urls import redact

_FAILURE_STATS = {
    "feedexport/failed_count/": "a feed could not be stored",
    "feedexport/conflicts/": "a feed's target already exists",
}


class FeedAudit:
    """Keeps account of the feed slots (one for each file or upload) from opening to storing.

    `on_slot` sees each new slot, and may raise to keep it from being opened.
    """

    def __init__(
        self,
        crawler: Crawler,
        scrapy: Internals,
        local_feeds: LocalFeeds | None,
        on_slot: Callable[[FeedSlot], None],
    ) -> None:
        self.is_wanted = bool(crawler.settings.getdict("FEEDS") or crawler.settings["FEED_URI"])
        self.takes_everything = self.is_wanted
        """Whether some feed has no filter. That also goes for one that then fails."""
        self._exporter = scrapy.exporter
        self._stats = crawler.stats
        self._local_feeds = local_feeds
        self._on_slot = on_slot
        self._unopened: set[str] = set()
        self._unstored: set[FeedSlot] = set()
        self._files: set[Path] = set()
        self._has_stdout = False
        self._write_error: OSError | None = None
        if self._exporter:
            self._unopened.update(self._exporter.feeds)
            self._watch_filters()
            scrapy.hook_feeds(new_slot=self._new_slot, new_storage=self._new_storage)
            crawler.signals.connect(self._stored, signals.feed_slot_closed)

    def is_exporter(self, receiver: Any) -> bool:
        return self._exporter is not None and getattr(receiver, "__self__", None) is self._exporter

    def export_failed(self, error: BaseException) -> None:
        """Note that an item could not be exported. A failed write may lose earlier items too."""
        if isinstance(error, OSError):
            self._write_error = error

    def problems(self) -> list[str]:
        """Once the feeds are closed: what puts them in doubt."""
        if self._exporter is None:
            return ["FEEDS is set, but Scrapy's feed exporter is off"] if self.is_wanted else []
        problems = [f"the feed {redact(uri)} was not opened" for uri in self._unopened]
        if self._write_error:
            problems.append(f"a feed could not be written ({self._write_error})")
        for slot in self._unstored:
            is_due = slot.itemcount or (slot.store_empty and slot.batch_id == 1)
            # A batch that the exporter lost track of means that items went to a closed one.
            if is_due or slot not in self._exporter.slots:
                problems.append(f"the feed {redact(slot.uri)} was not stored")
        stats = self._stats.get_stats()
        for prefix, problem in _FAILURE_STATS.items():
            if any(name.startswith(prefix) for name in stats):
                problems.append(problem)
        return problems

    def sync(self) -> list[str]:
        """Push local feeds, and their names, out of every buffer. Returns what failed. Blocks."""
        try:
            if self._has_stdout:
                sys.stdout.flush()
            files = [path.resolve() for path in self._files if path.is_file()]
            for path in files:
                with suppress(FileNotFoundError, PermissionError), path.open("r+b") as file:
                    os.fsync(file.fileno())
        except OSError as error:
            return [f"a feed could not be flushed ({error})"]
        # Scrapy may have made any of the folders on the way.
        for folder in {folder for path in files for folder in path.parents}:
            sync_folder(folder)
        return []

    def _watch_filters(self) -> None:
        options = self._exporter.feeds.values()
        if all(each.get("item_classes") or each.get("item_filter") for each in options):
            self.takes_everything = False
            for item_filter in self._exporter.filters.values():
                wrap(item_filter, "accepts", _note_acceptance)

    def _new_slot(self, make: Callable[..., FeedSlot], *args: Any, **kwargs: Any) -> FeedSlot:
        slot = make(*args, **kwargs)
        self._on_slot(slot)
        self._unopened.discard(slot.uri_template)
        self._unstored.add(slot)
        return slot

    def _new_storage(self, make: Callable[..., Any], uri: str, feed_options: Any) -> Any:
        storage = make(uri, feed_options)
        if self._local_feeds and isinstance(storage, FileFeedStorage):
            self._local_feeds.protect(storage, feed_options)
        return storage

    def _stored(self, slot: FeedSlot) -> None:
        self._unstored.discard(slot)
        if isinstance(slot.storage, StdoutFeedStorage):
            self._has_stdout = True
        elif isinstance(slot.storage, FileFeedStorage):
            self._files.add(Path(slot.storage.path))


def _note_acceptance(accepts: Callable[[Any], bool], item: Any) -> bool:
    is_accepted = accepts(item)
    trip = journey.under_way()
    if is_accepted and trip:
        trip.is_in_a_feed = True
    return is_accepted
