"""Telling whether every feed of a crawl was written and stored."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.extensions.feedexport import FeedExporter, FeedSlot, FileFeedStorage, StdoutFeedStorage

from scrapy_dedup.history.urls import redact

_FAILURE_STATS = {
    "feedexport/failed_count/": "a feed could not be stored",
    "feedexport/conflicts/": "a feed's target already exists",
}


class FeedAudit:
    """Keeps account of the feed slots (one for each file or upload) from opening to storing."""

    def __init__(self, exporter: FeedExporter | None, crawler: Crawler) -> None:
        self.wanted = bool(crawler.settings.getdict("FEEDS") or crawler.settings["FEED_URI"])
        self._exporter = exporter
        self._stats = crawler.stats
        self._unopened = set(exporter.feeds if exporter else ())
        self._unstored: set[FeedSlot] = set()
        self._files: set[Path] = set()
        self._stdout = False
        self._write_error: OSError | None = None
        crawler.signals.connect(self._stored, signals.feed_slot_closed)

    def opened(self, slot: FeedSlot) -> FeedSlot:
        self._unopened.discard(slot.uri_template)
        self._unstored.add(slot)
        return slot

    def handler_failed(self, receiver: Any, error: BaseException) -> None:
        """Note a failed `item_scraped` handler. A failed write may lose earlier items too."""
        ours = self._exporter and getattr(receiver, "__self__", None) is self._exporter
        if ours and isinstance(error, OSError):
            self._write_error = error

    def problems(self) -> list[str]:
        """Once the feeds are closed: what puts them in doubt."""
        if self._exporter is None:
            return ["FEEDS is set, but Scrapy's feed exporter is off"] if self.wanted else []
        problems = [f"the feed {redact(uri)} was not opened" for uri in self._unopened]
        if self._write_error:
            problems.append(f"a feed could not be written ({self._write_error})")
        for slot in self._unstored:
            due = slot.itemcount or (slot.store_empty and slot.batch_id == 1)
            # A batch that the exporter lost track of means that items went to a closed one.
            if due or slot not in self._exporter.slots:
                problems.append(f"the feed {redact(slot.uri)} was not stored")
        stats = self._stats.get_stats()
        for prefix, problem in _FAILURE_STATS.items():
            if any(name.startswith(prefix) for name in stats):
                problems.append(problem)
        return problems

    def sync(self) -> list[str]:
        """Push local feeds out of every buffer, and return what failed. Blocks."""
        try:
            if self._stdout:
                sys.stdout.flush()
            for path in filter(Path.is_file, self._files):
                with suppress(FileNotFoundError, PermissionError), path.open("r+b") as file:
                    os.fsync(file)
        except OSError as error:
            return [f"a feed could not be flushed ({error})"]
        return []

    def _stored(self, slot: FeedSlot) -> None:
        self._unstored.discard(slot)
        self._stdout |= isinstance(slot.storage, StdoutFeedStorage)
        if isinstance(slot.storage, FileFeedStorage):
            self._files.add(Path(slot.storage.path))
