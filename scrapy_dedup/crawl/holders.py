"""Errors in pipelines and handlers that may be holding earlier items, as for a bulk insert.

Such an error takes back the run's deliveries so far. But an item that fails on every run must not
make the others repeat for ever. So when an item fails for the second run in a row, it is tried
once more. If that fails too, the fault lies with the item. If not, it was a flush that failed.
"""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from scrapy import signals
from scrapy.exceptions import DropItem
from scrapy.pipelines.media import MediaPipeline
from scrapy.utils.defer import ensure_awaitable

from scrapy_dedup.crawl import journey
from scrapy_dedup.crawl.internals import Internals
from scrapy_dedup.crawl.journey import Journey
from scrapy_dedup.engine.session import Session

_MAX_SUSPECTS = 10_000
_MAX_BUFFER = 100_000
_CLOSING_METHODS = ("close_spider", "closed")


class Holders:
    """`on_doubt` is called whenever deliveries are taken back."""

    def __init__(self, session: Session, scrapy: Internals, on_doubt: Callable[[], None]) -> None:
        self.doubts = 0
        self.culprits: set[str] = set()
        """The names of the classes whose errors took deliveries back."""
        self._session = session
        self._scrapy = scrapy
        self._on_doubt = on_doubt
        self.note_name = "suspects"
        self._suspects: set[str] = set()
        self._failed: set[str] = set()
        self._cleared: set[str] = set()

    def watch(self, pipeline: Any) -> None:
        passed: deque[bytes] = deque(maxlen=_MAX_BUFFER)
        self._scrapy.hook_pipeline(pipeline, partial(self._process_item, pipeline, passed))

    def is_in_doubt(self, trip: Journey) -> bool:
        return trip.doubts_before < self.doubts

    def load(self) -> None:
        """Learn which items failed when they were last offered. Blocks."""
        assert self._session.ledger
        self._suspects = set(self._session.ledger.note(self.note_name, list))

    def save(self) -> None:
        """Note which items failed in this run, and which no longer do. Blocks."""
        suspects = [*self._failed, *(self._suspects - self._failed - self._cleared)]
        if self._session.ledger and set(suspects) != self._suspects:
            self._session.ledger.write_note(self.note_name, suspects[:_MAX_SUSPECTS])

    async def handler_failed(self, receiver: Any, named: dict[str, Any], trip: Journey) -> None:
        owner = getattr(receiver, "__self__", None)
        if owner is None or not self._may_hold_items(owner):
            return
        name = _name(trip, named["item"])
        self._failed.add(name)
        if name in self._suspects:
            try:
                again = self._scrapy.call_receiver(receiver, signals.item_scraped, named)
                await ensure_awaitable(again)
            except Exception:
                return
        self._take_back_all(owner)

    async def _process_item(
        self, pipeline: Any, passed: deque[bytes], process: Callable[..., Any], *args: Any
    ) -> Any:
        trip = journey.under_way()
        is_suspect = bool(self._suspects) and _name(trip, args[0]) in self._suspects
        buffers = _buffer_sizes(pipeline) if is_suspect else {}
        try:
            result = await ensure_awaitable(process(*args))
        except DropItem:
            raise
        except Exception:
            if trip is None or not self._may_hold_items(pipeline):
                raise
            self._failed.add(_name(trip, args[0]))
            if not is_suspect:
                self._take_back_all(pipeline)
                raise
            if self._take_back_buffer(pipeline, buffers, passed):
                raise
            result = await ensure_awaitable(process(*args))
            self._take_back_all(pipeline)
            trip.doubts_before = self.doubts
        if is_suspect:
            self._cleared.add(_name(trip, args[0]))
        if self._suspects and trip:
            passed.append(trip.fingerprint)
        return result

    def _may_hold_items(self, owner: Any) -> bool:
        if isinstance(owner, MediaPipeline):
            return False
        if any(hasattr(owner, name) for name in _CLOSING_METHODS):
            return True
        closers = self._scrapy.receivers(signals.spider_closed)
        return any(getattr(closer, "__self__", None) is owner for closer in closers)

    def _take_back_all(self, owner: Any) -> None:
        self.doubts += 1
        self._session.retract_deliveries()
        self._blame(owner)

    def _take_back_buffer(
        self, pipeline: Any, before: dict[str, int], passed: deque[bytes]
    ) -> bool:
        """If the error visibly emptied a buffer, take back only the items that were in it.

        So one bad row in a bulk insert makes its own batch repeat, and no other.
        """
        after = _buffer_sizes(pipeline)
        lost = max((size for name, size in before.items() if after.get(name, 0) < size), default=0)
        if not lost:
            return False
        if lost >= len(passed):
            self._take_back_all(pipeline)
            return True
        self._session.retract_deliveries(list(passed)[-lost:])
        self._blame(pipeline)
        return True

    def _blame(self, owner: Any) -> None:
        self.culprits.add(type(owner).__name__)
        self._on_doubt()


def _name(trip: Journey | None, item: Any) -> str:
    """What an item is known by from run to run."""
    if trip and trip.fingerprint:
        return trip.fingerprint.hex()
    return type(item).__name__


def _buffer_sizes(pipeline: Any) -> dict[str, int]:
    attributes = getattr(pipeline, "__dict__", {})
    return {name: len(value) for name, value in attributes.items() if type(value) in (list, deque)}
