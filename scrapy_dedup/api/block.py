"""The run behind one `with` block."""

from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

from scrapy_dedup.engine import diagnostics
from scrapy_dedup.engine.batcher import AsyncioLoop
from scrapy_dedup.engine.pending import PendingItem
from scrapy_dedup.engine.session import Session
from scrapy_dedup.engine.verdicts import Verdicts
from scrapy_dedup.errors import DedupError
from scrapy_dedup.log import logger


class Block:
    def __init__(self, session: Session) -> None:
        self.session = session
        (self.run,) = session.runs
        self.is_open = True
        self.holders: WeakKeyDictionary[PendingItem, object] = WeakKeyDictionary()
        """The task behind each async claim."""
        self.filters: WeakValueDictionary[int, Any] = WeakValueDictionary()
        """The filters that are still around, by the id of their source."""
        self._verdicts: Verdicts | None = None

    def use_event_loop(self) -> None:
        self._verdicts = Verdicts(self.session, AsyncioLoop(), self.session.ask, may_block=False)

    def check_open(self) -> None:
        if not self.is_open:
            raise DedupError("Use a Deduplicator, and what it gives you, within its `with` block.")

    def verdicts(self) -> Verdicts:
        self.check_open()
        if self._verdicts is None:
            raise DedupError("For `async with` and `async for`, enter with `async with` too.")
        return self._verdicts

    def decide(self, items: Sequence[PendingItem]) -> None:
        """Wait for the verdicts that these offered items still lack."""
        undecided = [pending for pending in items if pending.status is None]
        if not undecided:
            return
        try:
            self.session.ask(undecided)
        except BaseException:
            self.release(items)  # or a second try would take them for repeats
            raise
        self.judge(undecided)

    def judge(self, items: Sequence[PendingItem]) -> None:
        for pending in items:
            self.run.judge(pending)

    def release(self, items: Sequence[PendingItem]) -> None:
        for pending in items:
            self.run.release(pending)

    def start(self, should_stop: Callable[[], bool] = lambda: False) -> None:
        for warning in self.session.start(should_stop):
            logger.warning("%s", warning)

    def finish(self, *, failed: bool) -> None:
        outcome = "failed"
        try:
            if not failed:
                self.session.commit()
                outcome = "finished"
            elif self.run.tracker and self.run.tracker.recorder.has_records_due():
                self.session.commit(everything=False)
        finally:
            self.session.end(outcome)
        bounds = self.session.policy.bounds
        warning = diagnostics.over_limit(self.run, bounds, "the maximum number of items")
        if warning:
            logger.warning("%s", warning)
