"""The engine: one run against one history. Claim, then confirm or release, then record."""

import os
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from scrapy_dedup.errors import StoreError
from scrapy_dedup.history.base import BATCH, RUN_SIZE, History, State, Status, logger
from scrapy_dedup.history.trim import microseconds, trim
from scrapy_dedup.identity.fingerprints import FingerprintSet
from scrapy_dedup.identity.rule import FINGERPRINT_SIZE
from scrapy_dedup.options import Bounds

_TICK = 0.5
_TIDY_EVERY = 5.0
_EPOCH = 60.0
_EPOCH_ITEMS = 100_000


@dataclass(frozen=True, kw_only=True)
class Policy:
    bounds: Bounds
    lease: float = 30.0
    dry: bool = False
    """Read the history, and write nothing."""
    eager: bool = False
    """Record and apply the bounds all along, not only at the end."""

    @property
    def patience(self) -> float:
        """How long a started run waits for its store: enough for a failover."""
        return max(self.lease, 20.0)


class Run:
    """Tracks identities from first sight to the history, or within the run if there is none.

    `admit`, `confirm` and `release` touch only memory, and belong to one thread. The other
    methods wait on the store, raise StoreError, and may be called from any thread.
    """

    def __init__(self, history: History | None, policy: Policy) -> None:
        self.history = history
        self.policy = policy
        self.counts: Counter[str] = Counter()
        """Entries `claimed`, `recorded` and `evicted`."""
        self.outage: StoreError | None = None
        """The store's last failure, until it answers again."""
        self._id = os.urandom(RUN_SIZE)
        self._store = None if policy.dry else history
        self._admitted = FingerprintSet()
        self._unrecorded: set[bytes] = set()
        self._epoch = self._tidied = time.monotonic()
        self._tidied_count = 0
        # Packed end to end, by first byte: SQLite records sorted batches many times faster.
        self._confirmed = [bytearray() for _ in range(256)]
        self._width = FINGERPRINT_SIZE
        self._due: list[bytes] = []
        self._released: deque[bytes] = deque()
        self._memory, self._claiming = threading.Lock(), threading.Lock()
        self._recording, self._tidying = threading.Lock(), threading.Lock()
        self._over = threading.Event()
        self._threads: list[threading.Thread] = []

    def start(self) -> State | None:
        """Take a lease, learn which other runs are alive, and return the history as it was."""
        if self.history is None:
            return None
        self._repeat(self._pulse)
        if self._store:
            self._repeat(self._catch_up)
            if self.policy.eager:
                self._repeat(self._tidy_if_due)
        state = self.history.state()
        self._pulse()
        return state

    def await_others(self, state: State) -> None:
        """Wait until each run in `state` has renewed its lease, ended or lapsed.

        A run that was just killed still has its lease, and its claims would hide items.
        """
        silent, began, told = set(state.runs.items()), time.monotonic(), False
        while self.history and silent and (silent := silent & self.history.state().runs.items()):
            if not told and time.monotonic() - began > 4 * _TICK:
                logger.info("An earlier run went silent. Waiting for its lease to end.")
                told = True
            if self._over.wait(0.05):
                return

    def admit(self, identity: bytes) -> bool:
        """Whether this is the first item with its fingerprint in the run."""
        if self.policy.eager and self._store:
            return self._admit_eagerly(identity)
        return self._admitted.add(identity)

    def claim(self, identities: Sequence[bytes]) -> list[Status]:
        """The status of admitted identities. Confirm or release each new or changed one."""
        with self._claiming:
            self._send_releases()  # or one could arrive after the same item's next claim
            statuses = self._check(identities, claim=True)
            if self._store:
                self.counts["claimed"] += len(statuses) - statuses.count(Status.SEEN)
        if self._unrecorded:
            pairs = zip(identities, statuses, strict=True)
            self._unrecorded.difference_update([i for i, s in pairs if s is Status.SEEN])
        return statuses

    def look_up(self, identities: Sequence[bytes]) -> list[Status]:
        """The status of identities, claiming none. Those that are seen count as seen again."""
        return self._check(identities, claim=False)

    def confirm(self, identity: bytes) -> None:
        """Note that a claimed item was delivered."""
        if self._store:
            with self._memory:
                self._width = len(identity)
                self._confirmed[identity[0]] += identity

    def release(self, identity: bytes) -> None:
        """Give up a claimed item: a later copy, in this run or another, may take its place."""
        self._admitted.discard(identity)
        self._unrecorded.discard(identity)
        if self._store:
            self._released.append(identity)

    def finish(self, *, record: bool) -> None:
        """End the run, and all its claims. With `record`, remember what was confirmed."""
        try:
            if self._store and record:
                with self._claiming:
                    self._send_releases()
                self._record()
                self._tidy(exact=True)
        finally:
            self._over.set()
            for thread in self._threads:
                thread.join()
            if self._store and self._threads:
                with suppress(StoreError):  # the lease runs out by itself
                    self._store.retire(self._id)

    def _check(self, identities: Sequence[bytes], claim: bool) -> list[Status]:
        if self.history is None:
            return [Status.NEW] * len(identities)
        bounds, writes = self.policy.bounds, not self.policy.dry
        statuses: list[Status] = []
        with self._noting_outage():
            for start in range(0, len(identities), BATCH):
                statuses += self.history.check(
                    identities[start : start + BATCH],
                    self._id,
                    ttl=microseconds(bounds.ttl),
                    claim=claim and writes,
                    refresh=bounds.refresh and writes,
                )
        return statuses

    def _admit_eagerly(self, identity: bytes) -> bool:
        # An endless run cannot hold all it saw. What it recorded, the history answers for.
        now, span = time.monotonic(), min(_EPOCH, self.policy.bounds.ttl)
        if now - self._epoch > span or len(self._admitted) > _EPOCH_ITEMS + len(self._unrecorded):
            self._epoch, self._admitted = now, FingerprintSet()
            for pending in self._unrecorded.copy():
                self._admitted.add(pending)
        if first := self._admitted.add(identity):
            self._unrecorded.add(identity)
        return first

    def _record(self) -> None:
        with self._recording:
            for packed in filter(None, self._confirmed):
                with self._memory:
                    data, width = bytes(packed), self._width
                    packed.clear()
                self._due += sorted(data[at : at + width] for at in range(0, len(data), width))
                self._record_due(at_least=BATCH)
            self._record_due(at_least=1)

    def _record_due(self, at_least: int) -> None:
        while self._store and len(self._due) >= at_least:
            identities = self._due[:BATCH]
            self._store.record(identities, self._id)
            del self._due[:BATCH]
            self._unrecorded.difference_update(identities)
            self.counts["recorded"] += len(identities)

    def _send_releases(self) -> None:
        # If one is lost, its claim merely lasts until the run ends.
        while self._store and (count := min(len(self._released), BATCH)):
            with self._noting_outage():
                self._store.release([self._released.popleft() for _ in range(count)], self._id)

    def _tidy(self, exact: bool) -> None:
        assert self._store
        with self._tidying:
            recorded = self.counts["recorded"]
            added = recorded - self._tidied_count
            self.counts["evicted"] += trim(self._store, self.policy.bounds, added, exact=exact)
            self._tidied, self._tidied_count = time.monotonic(), recorded

    def _tidy_if_due(self) -> None:
        added, limit = self.counts["recorded"] - self._tidied_count, self.policy.bounds.max_items
        if time.monotonic() - self._tidied > _TIDY_EVERY or (limit and added > limit // 20):
            self._tidy(exact=False)

    def _pulse(self) -> None:
        assert self.history
        if self._store:
            self._store.pulse(self._id, microseconds(self.policy.lease))
        elif self.outage:
            self.history.state()
        self.outage = None

    def _catch_up(self) -> None:
        with self._claiming:
            self._send_releases()
        if self.policy.eager:
            self._record()

    def _repeat(self, task: Callable[[], None]) -> None:
        """Run `task` on a thread of its own, so that no busy event loop or long trim delays it."""

        def loop() -> None:
            while not self._over.wait(min(_TICK, self.policy.lease / 4)):
                with suppress(StoreError), self._noting_outage():
                    task()

        thread = threading.Thread(target=loop, name="scrapy-dedup", daemon=True)
        thread.start()
        self._threads.append(thread)

    @contextmanager
    def _noting_outage(self) -> Iterator[None]:
        try:
            yield
        except StoreError as error:
            self.outage = error
            raise
