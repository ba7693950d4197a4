"""One history in Redis: many small hashes, and one script call a batch. See docs/format.md."""

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any

from scrapy_dedup.history.base import (
    EVERYTHING,
    SHAPE_SIZE,
    TICK,
    Amendment,
    Entry,
    History,
    LiveRun,
    Records,
    Selection,
    State,
    View,
    ViewUnavailable,
    batched,
)
from scrapy_dedup.identity.rule import FINGERPRINT_SIZE

if TYPE_CHECKING:
    from scrapy_dedup.history.redis.store import RedisStore

PREFIX = "scrapy-dedup:"
_STEP = 64
"""Buckets that one scan, sweep or split call handles."""
_STEPS_AT_ONCE = 10
_ENTRIES_PER_QUESTION = 50
"""Waiting for one answer costs a crawl as much as fetching this many entries."""
_ALWAYS_FETCHED = 25_000
_NEVER_FETCHED = 2_000_000


class RedisHistory(History):
    def __init__(self, store: "RedisStore", namespace: str, spec: Mapping[str, Any]) -> None:
        super().__init__(namespace, spec)
        self._store = store
        self._prefix = f"{PREFIX}{{{self.id}}}:".encode()
        self._fixed_keys = [self._prefix + name for name in (b"meta", b"runs", b"details")]
        self._buckets = 1  # a guess: the script turns down a call that was planned on a wrong one
        self._registered = False

    def state(self) -> State:
        return _state(self._call("state"))

    def renew_lease(self, run: bytes, lease: int, *, sole: bool = False) -> State:
        self._register()
        return _state(self._call("renew_lease", run, lease, int(sole)))

    def end_run(self, run: bytes) -> None:
        is_empty = self._call("end_run", run, keys=[self._bell(run)])
        if is_empty:
            self._store.unregister(self)
            self._registered = False
        elif self._registered:
            self._store.register(self)  # Redis may have been flushed meanwhile

    def ring(self, runs: Sequence[bytes]) -> None:
        self._call("ring", keys=[self._bell(run) for run in runs])

    def await_ring(self, run: bytes, seconds: float, stop: threading.Event) -> None:
        if not self._store.await_push(self._bell(run), seconds):
            stop.wait(min(seconds, 0.5))

    def check(
        self,
        identities: Sequence[bytes],
        run: bytes,
        *,
        ttl: int,
        claim: bool,
        refresh: bool,
        shape: bytes = b"",
    ) -> str:
        answers: bytes = self._batch("check", identities, run, ttl, int(refresh), shape, adds=claim)
        return answers.decode()

    def next_delivery_time(self) -> int:
        self._register()
        return int(self._call("next_delivery_time"))

    def record(
        self, identities: Sequence[bytes], run: bytes, at: int, details: Sequence[bytes] = ()
    ) -> None:
        self._register()
        self._batch("record", identities, run, at, *details, adds=True)

    def record_all(self, batches: Sequence[Records], run: bytes, at: int) -> None:
        self._register()
        # These entries exist, as claims. If Redis was flushed since, the plan is stale anyway.
        calls = [
            self._batch_call("record", identities, run, at, *details, adds=False)
            for identities, details in batches
        ]
        for batch, (_, (outcome, _)) in zip(batches, self._store.scripts(calls), strict=True):
            if outcome != b"done":
                self.record(batch.identities, run, at, batch.details)

    def amend(self, amendments: Sequence[Amendment], run: bytes) -> None:
        rows = [each.identity + each.digest for each in amendments]
        self._batch("amend", rows, run, *(each.details for each in amendments))

    def release(self, identities: Sequence[bytes], run: bytes) -> None:
        self._batch("release", identities, run)

    def forget(self, identities: Sequence[bytes]) -> int:
        return int(self._batch("forget", identities))

    def get(self, identities: Sequence[bytes]) -> list[Entry]:
        return [_unpack(row) for row in self._batch("get", identities)]

    def details(self, fingerprints: Sequence[bytes]) -> list[bytes]:
        key = self._prefix + b"details"
        found = self._store.call(lambda client: client.hmget(key, fingerprints))
        return [data or b"" for data in found]

    def put(self, entries: Sequence[Entry], details: Sequence[bytes] = ()) -> None:
        self._register()
        self._batch("put", [_pack(entry) for entry in entries], *details, adds=True)

    def scan(self, what: Selection = EVERYTHING) -> Iterator[Entry]:
        for page in self._walk("scan", 0, *what):
            yield from map(_unpack, page)

    def sweep(self, what: Selection, start: float = 0) -> Iterator[tuple[int, int]]:
        return map(tuple, self._walk("sweep", start, *what))

    def open_view(self, items: int, asked: int, *, shapes: bool) -> View | None:
        affordable = max(asked * _ENTRIES_PER_QUESTION, _ALWAYS_FETCHED)
        if items > min(affordable, _NEVER_FETCHED):
            return None
        self.state()
        count = self._buckets
        buckets: list[bytes] = []
        for steps in batched(batched(range(count), _STEP), _STEPS_AT_ONCE):
            calls = [(self._fixed_keys + self._keys(step), ["dump", int(shapes)]) for step in steps]
            for count_now, dumps in self._store.scripts(calls):
                if count_now != count:
                    return None  # another client has made it grow
                buckets += dumps
        return _FetchedView(buckets)

    def _register(self) -> None:
        if not self._registered:
            self._store.register(self)
            self._registered = True

    def _bell(self, run: bytes) -> bytes:
        return self._prefix + b"bell:" + run.hex().encode()

    def _keys(self, buckets: Iterable[int]) -> list[bytes]:
        template = self._prefix + b"%d"
        return [template % bucket for bucket in buckets]

    def _call(self, operation: str, *args: Any, keys: Sequence[bytes] = ()) -> Any:
        self._buckets, reply = self._store.script([*self._fixed_keys, *keys], [operation, *args])
        return reply

    def _batch(self, operation: str, rows: Sequence[bytes], *args: Any, adds: bool = False) -> Any:
        """Run an operation on rows that each start with a fingerprint."""
        while True:
            call = self._batch_call(operation, rows, *args, adds=adds)
            self._buckets, (outcome, reply) = self._store.script(*call)
            if outcome == b"done":
                return reply
            if outcome == b"full":
                self._grow(reply)

    def _batch_call(
        self, operation: str, rows: Sequence[bytes], *args: Any, adds: bool
    ) -> tuple[list[bytes], list[Any]]:
        count = self._buckets
        keys = self._keys(_buckets_of(rows, count))
        return self._fixed_keys + keys, [operation, count, b"".join(rows), int(adds), *args]

    def _grow(self, wanted: int) -> None:
        """Split buckets, and some more than needed, so that workers seldom have to plan again."""
        count = self._buckets
        goal = max(wanted, count + min(count // 4, 2 * _STEP))
        calls = []
        while count < goal:
            half = _half(count)
            end = min(goal, count + _STEP, 2 * half)
            pairs = [(new - half, new) for new in range(count, end)]
            keys = self._keys(chain.from_iterable(pairs))
            calls.append((self._fixed_keys + keys, ["split", count, half]))
            count = end
        self._buckets, _ = self._store.scripts(calls[:_STEPS_AT_ONCE])[-1]

    def _walk(self, operation: str, start: float, *args: Any) -> Iterator[Any]:
        """Visit the buckets in order. A split moves entries only upwards, so none is missed."""
        self.state()
        first = int(start * self._buckets)
        while first < self._buckets:
            end = min(first + _STEP, self._buckets)
            yield self._call(operation, *args, keys=self._keys(range(first, end)))
            first = end


class _FetchedView:
    """A copy of the buckets, each one string that is searched as it came."""

    def __init__(self, buckets: list[bytes]) -> None:
        self._buckets = buckets

    def find(self, fingerprint: bytes) -> tuple[Entry, bytes] | None:
        bucket = self._buckets[_buckets_of([fingerprint], len(self._buckets))[0]]
        place = bucket.find(fingerprint)
        if place < 0:
            return None
        start = place + FINGERPRINT_SIZE + 1
        end = start + bucket[start - 1]
        return _unpack(fingerprint + bucket[start:end]), bucket[end : end + SHAPE_SIZE]

    def details(self, fingerprint: bytes) -> bytes:
        raise ViewUnavailable


def _half(count: int) -> int:
    """The largest power of two up to `count`."""
    return 1 << (count.bit_length() - 1)


def _buckets_of(rows: Iterable[bytes], count: int) -> list[int]:
    """Linear hashing: a bucket that does not exist yet is still part of its lower twin."""
    half = _half(count)
    mask = 2 * half - 1
    buckets = [int.from_bytes(row[:4]) & mask for row in rows]
    return [bucket if bucket < count else bucket - half for bucket in buckets]


def _state(reply: list[Any]) -> State:
    now, items, last_run, runs = reply
    live = {run: LiveRun(renewed, expires, bool(sole)) for run, renewed, expires, sole in runs}
    return State(now, items, last_run or None, live)


def _pack(entry: Entry) -> bytes:
    times = entry.seen.to_bytes(7) + (entry.delivered // TICK).to_bytes(5)
    return entry.fingerprint + times + entry.digest


def _unpack(row: bytes) -> Entry:
    seen = int.from_bytes(row[16:23])
    delivered = int.from_bytes(row[23:28]) * TICK
    return Entry(row[:FINGERPRINT_SIZE], seen, delivered, row[28:])
