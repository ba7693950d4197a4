"""Finding the items that a part of a site no longer lists.

Each part has a companion history of the fingerprints that its crawls have met, and when. So parts
that share a history never speak for each other's items.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from scrapy_dedup.engine import histories, kept
from scrapy_dedup.engine.memory import Fingerprints
from scrapy_dedup.engine.tracker import Tracker
from scrapy_dedup.history.base import (
    BATCH,
    RUN_SIZE,
    History,
    Selection,
    batched,
    microseconds,
)
from scrapy_dedup.history.store import Store
from scrapy_dedup.history.trim import trim
from scrapy_dedup.options import DAY, DEFAULT_TTL, Bounds

_ABANDONED_AFTER = 35 * DAY
"""A part that has not been crawled for this long no longer keeps an item from being gone."""
_NO_RUN = bytes(RUN_SIZE)


class Gone(NamedTuple):
    fingerprint: bytes
    values: Any


class Presence:
    """What one part lists of one history. Only `add` and `confirm` do not wait for the store."""

    def __init__(
        self,
        store: Store,
        tracker: Tracker,
        part: str,
        wake_writer: Callable[[], None],
        *,
        dry: bool,
    ) -> None:
        self.listed = 0
        """How many items the part had as the run began."""
        self._store = store
        self._items = tracker.history
        self._claims = tracker.claims
        self._history = histories.companion(
            store, self._items.namespace, "part", [self._items.id], part=part
        )
        self._wake_writer = wake_writer
        self._dry = dry
        self._met = Fingerprints()
        self._unwritten: deque[bytes] = deque()
        self._dropped: list[bytes] = []
        self._delivered: list[bytes] = []

    def start(self) -> None:
        self.listed = self._history.state().items
        if not self._dry:
            self._history.renew_lease(_NO_RUN, 0)  # this dates the part's last crawl

    def add(self, fingerprint: bytes) -> None:
        """Note that the crawl met an item."""
        if self._met.add(fingerprint) and not self._dry:
            self._unwritten.append(fingerprint)
            self._wake_writer()

    def flush(self) -> None:
        for _ in range(0, len(self._unwritten), BATCH):
            size = min(BATCH, len(self._unwritten))
            batch = [self._unwritten.popleft() for _ in range(size)]
            try:
                self._history.record(batch, _NO_RUN, self._claims.lease.now())
            except Exception:
                self._unwritten.extend(batch)
                raise

    def lacks_any(self, cutoff: int) -> bool:
        """Whether any item has not been met since `cutoff`."""
        return any(self._claims.known(batch) for batch in batched(self._absent(cutoff)))

    def find_gone(self, cutoff: int) -> list[bytes]:
        """The fingerprints of the delivered items that nobody has met since `cutoff`."""
        recent = microseconds(_ABANDONED_AFTER)
        other_parts = [part for part, age in self._other_parts() if age < recent]
        gone = []
        for batch in batched(self._absent(cutoff)):
            entries = self._claims.known(batch)
            elsewhere = {entry.fingerprint for part in other_parts for entry in part.get(batch)}
            for fingerprint in batch:
                entry = entries.get(fingerprint)
                if entry is None or fingerprint in elsewhere:
                    self._dropped.append(fingerprint)
                elif entry.seen < cutoff:
                    gone.append(fingerprint)
        return gone

    def load(self, fingerprints: Sequence[bytes]) -> list[Gone]:
        """These gone items with their kept values. One that has none cannot be told."""
        found = []
        all_details = self._items.details(fingerprints)
        for fingerprint, details in zip(fingerprints, all_details, strict=True):
            if details:
                found.append(Gone(fingerprint, kept.unpack(details).values))
            else:
                self._dropped.append(fingerprint)
        return found

    def confirm(self, fingerprint: bytes) -> None:
        """Note that a gone item was delivered."""
        self._delivered.append(fingerprint)

    def retract(self) -> None:
        self._delivered.clear()

    def commit(self, bounds: Bounds) -> int:
        """Forget the gone items that were delivered, and return how many they are."""
        for batch in batched(self._delivered):
            self._items.forget(batch)
        for batch in batched(self._delivered + self._dropped):
            self._history.forget(batch)
        lifetime = max(min(bounds.ttl, DEFAULT_TTL), _ABANDONED_AFTER)
        trim(self._history, Bounds(lifetime), 0)
        self._history.end_run(_NO_RUN)
        for part, age in self._other_parts():
            if age > microseconds(lifetime):
                deque(histories.forget(part), maxlen=0)
        return len(self._delivered)

    def _absent(self, cutoff: int) -> Iterator[bytes]:
        for entry in self._history.scan(Selection(seen_before=cutoff)):
            if entry.fingerprint not in self._met:
                yield entry.fingerprint

    def _other_parts(self) -> Iterator[tuple[History, int]]:
        """What each other part lists, and the time since its last crawl."""
        for part in histories.companions(self._store, self._items, "part"):
            if part.id != self._history.id:
                state = part.state()
                yield part, state.now - (state.last_run or state.now)
