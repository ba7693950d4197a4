"""Recording what a run delivered, and holding its history to the bounds."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import replace

from scrapy_dedup.engine.outbox import Outbox
from scrapy_dedup.history.base import Amendment, History
from scrapy_dedup.history.trim import trim
from scrapy_dedup.options import Bounds

_TRIM_EVERY = 5.0


class Recorder:
    """Records at the end of the run, or soon where that is asked for.

    `on_delivery_time` learns each time under which records are about to be written.
    """

    def __init__(
        self,
        history: History,
        run: bytes,
        bounds: Bounds,
        on_delivery_time: Callable[[History, int], None],
    ) -> None:
        self.recorded = 0
        self.evicted = 0
        self._history = history
        self._run = run
        self._bounds = bounds
        self._on_delivery_time = on_delivery_time
        self._at_the_end = Outbox()
        self._soon = Outbox()
        self._unwritten: deque[Outbox] = deque()
        self._trimmed_at = time.monotonic()
        self._recorded_at_trim = 0
        self._memory = threading.Lock()
        self._writing = threading.Lock()
        self._trimming = threading.Lock()

    def deliver(self, identity: bytes, details: bytes, *, soon: bool) -> None:
        if not soon:
            self._at_the_end.deliver(identity, details)
            return
        with self._memory:
            self._soon.deliver(identity, details)

    def amend(self, amendment: Amendment, *, soon: bool) -> None:
        with self._memory:
            outbox = self._soon if soon else self._at_the_end
            outbox.amend(amendment)

    def retract(self, fingerprints: Iterable[bytes] | None) -> None:
        """Take back these deliveries, or with None all that are not recorded yet."""
        with self._memory:
            if fingerprints is None:
                self._at_the_end = Outbox()
                self._soon = Outbox()
                return
            for fingerprint in fingerprints:
                self._at_the_end.retracted.add(fingerprint)
                self._soon.retracted.add(fingerprint)

    def flush(self, write_claims: Callable[[], None], *, everything: bool = False) -> None:
        """Record what is due. The claims go first, since they carry the order of the items."""
        with self._writing:
            with self._memory:
                if self._soon:
                    self._unwritten.append(self._soon)
                    self._soon = Outbox()
                if everything and self._at_the_end:
                    self._unwritten.append(self._at_the_end)
                    self._at_the_end = Outbox()
            write_claims()
            while self._unwritten:
                self._write(self._unwritten[0])
                self._unwritten.popleft()

    def has_records_due(self) -> bool:
        return bool(self._soon or self._unwritten)

    def suspend_last_n(self) -> None:
        """Evict nothing by count: the run did not see all that is still listed."""
        self._bounds = replace(self._bounds, max_items=None)

    def trim(self, *, exact: bool = True) -> int:
        """Evict what lies beyond the bounds, and return how many entries that was."""
        with self._trimming:
            recorded = self.recorded
            added = recorded - self._recorded_at_trim
            evicted = trim(self._history, self._bounds, added, exact=exact)
            self.evicted += evicted
            self._trimmed_at = time.monotonic()
            self._recorded_at_trim = recorded
            return evicted

    def is_trim_due(self) -> bool:
        added = self.recorded - self._recorded_at_trim
        limit = self._bounds.max_items
        if limit and added > limit // 20:
            return True
        return added > 0 and time.monotonic() - self._trimmed_at > _TRIM_EVERY

    def _write(self, outbox: Outbox) -> None:
        at = 0
        if outbox.deliveries:
            at = self._history.next_delivery_time()
            self._on_delivery_time(self._history, at)
        self.recorded += outbox.write(self._history, self._run, at)
