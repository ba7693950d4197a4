"""Histories in Redis: many small hashes, and one script call a batch. See docs/format.md."""

import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from hashlib import sha1
from importlib.resources import files
from typing import Any, TypeVar

from redis import exceptions

from scrapy_dedup.history.base import (
    FORMAT,
    STATUSES,
    Entry,
    History,
    State,
    Status,
    Store,
    Sweep,
)
from scrapy_dedup.history.redis_address import Address
from scrapy_dedup.identity.rule import FINGERPRINT_SIZE

SCRIPT = "\n".join(
    (files(__package__) / "lua" / f"{name}.lua").read_text(encoding="utf-8")
    for name in ("prelude", "runs", "entries", "buckets", "dispatch")
)
_PREFIX = "scrapy-dedup:"
_FORMAT_KEY = f"{_PREFIX}format"
_REGISTRY = f"{_PREFIX}histories"
_STEP = 64
"""Buckets that one scan, sweep or split call handles."""
_T = TypeVar("_T")


class RedisStore(Store):
    def __init__(self, address: Address) -> None:
        super().__init__(address.name)
        self._address = address
        self._sha = sha1(SCRIPT.encode(), usedforsecurity=False).hexdigest()
        self._client: Any = None
        self._connecting = threading.Lock()

    def history(self, namespace: str, spec: Mapping[str, Any]) -> History:
        return RedisHistory(self, namespace, spec)

    def warnings(self) -> list[str]:
        def memory(client: Any) -> Any:
            try:
                return client.info("memory")
            except exceptions.ResponseError:  # INFO is not allowed for this user
                return {}

        info = self.call(memory)
        # No key has a TTL, so the volatile-* policies leave them alone.
        if not (policy := info.get("maxmemory_policy", "")).startswith("allkeys"):
            return []
        return [
            f"{self.name} has maxmemory-policy {policy}: when full, it silently deletes parts of "
            "the history, and those items come again. Set the policy to noeviction."
        ]

    def close(self) -> None:
        if self._client is not None:
            self._client.close()

    def call(self, command: Callable[[Any], _T]) -> _T:
        """Give `command` the client, with retries."""
        return self.attempt(lambda: command(self._connected()))

    def script(self, keys: Sequence[bytes], args: Sequence[Any]) -> Any:
        def evaluate(client: Any) -> Any:
            try:
                return client.evalsha(self._sha, len(keys), *keys, *args)
            except exceptions.NoScriptError:
                # Unlike SCRIPT LOAD, this works while another primary of a cluster is down.
                return client.eval(SCRIPT, len(keys), *keys, *args)

        return self.call(evaluate)

    def _connected(self) -> Any:
        with self._connecting:
            client = self._client or self._address.connect()
            if self._client is None:
                found = client.get(_FORMAT_KEY) or b"%d" % FORMAT
                self._check_format(found.decode(errors="replace"))
                self._client = client
            return client

    def _labels(self) -> list[str]:
        return [label.decode() for label in self.call(lambda client: client.hvals(_REGISTRY))]

    def _diagnose(self, error: Exception) -> tuple[str, float | None] | None:
        if not isinstance(
            error, exceptions.RedisError | exceptions.RedisClusterException | OSError
        ):
            return None
        problem = self._address.scrub(str(error) or type(error).__name__).rstrip(".")
        if isinstance(error, exceptions.AuthenticationError):
            return f"{problem}. Check the user and password in the URL.", None
        if isinstance(error, exceptions.OutOfMemoryError) or "OOM " in problem:
            return "Redis is out of memory. Raise its maxmemory, or lower the bounds.", None
        if isinstance(error, exceptions.MovedError) and self._address.kind != "cluster":
            return "it is a node of a cluster. Start the URL with redis+cluster://.", None
        failover = exceptions.ReadOnlyError | exceptions.ClusterDownError | exceptions.TryAgainError
        refused = isinstance(error, exceptions.ResponseError) and not isinstance(error, failover)
        if refused and not re.search(r"\b(BUSY|NOREPLICAS|READONLY|UNBLOCKED) ", problem):
            return f"{problem}.", None
        return f"{problem}. Check that Redis runs and can be reached.", 0.2


class RedisHistory(History):
    def __init__(self, store: RedisStore, namespace: str, spec: Mapping[str, Any]) -> None:
        super().__init__(namespace, spec)
        self._store = store
        self._prefix = f"{_PREFIX}{{{self.id}}}:".encode()
        self._buckets = 1  # a guess: the script turns down a call that was planned on a wrong one

    def state(self) -> State:
        now, items, last_run, runs = self._call("state")
        return State(now, items, last_run or None, dict(runs))

    def pulse(self, run: bytes, lease: int) -> None:
        self._register()
        self._call("pulse", run, lease)

    def retire(self, run: bytes) -> None:
        if self._call("retire", run):
            self._store.call(lambda client: client.hdel(_REGISTRY, self.id))
        elif run:
            self._register()

    def check(
        self, identities: Sequence[bytes], run: bytes, *, ttl: int, claim: bool, refresh: bool
    ) -> list[Status]:
        reply = self._batch("check", identities, run, ttl, int(refresh), adds=claim)
        return [STATUSES[letter] for letter in reply]

    def record(self, identities: Sequence[bytes], run: bytes) -> None:
        self._batch("record", identities, run, adds=True)

    def release(self, identities: Sequence[bytes], run: bytes) -> None:
        self._batch("release", identities, run)

    def forget(self, identities: Sequence[bytes]) -> int:
        return int(self._batch("forget", identities))

    def get(self, identities: Sequence[bytes]) -> list[Entry]:
        return list(map(_unpack, self._batch("get", identities)))

    def put(self, entries: Sequence[Entry]) -> None:
        self._register()
        self._batch("put", list(map(_pack, entries)), adds=True)

    def scan(self) -> Iterator[Entry]:
        for page in self._walk("scan", 0):
            yield from map(_unpack, page)

    def sweep(self, what: Sweep, start: float = 0) -> Iterator[tuple[int, int]]:
        return map(tuple, self._walk("sweep", start, *what))

    def _register(self) -> None:
        """List the history. These keys lie in other cluster slots, so no script can do it."""

        def register(client: Any) -> None:
            if not client.hexists(_REGISTRY, self.id):
                client.set(_FORMAT_KEY, FORMAT, nx=True)
                client.hset(_REGISTRY, self.id, self.label)

        self._store.call(register)

    def _call(self, operation: str, *args: Any, keys: Sequence[bytes] = ()) -> Any:
        fixed = [self._prefix + b"meta", self._prefix + b"runs"]
        self._buckets, reply = self._store.script([*fixed, *keys], [operation, *args])
        return reply

    def _batch(self, operation: str, rows: Sequence[bytes], *args: Any, adds: bool = False) -> Any:
        """Run an operation on rows that each start with a fingerprint."""
        prefix, data = self._prefix + b"%d", b"".join(rows)
        while True:
            # Linear hashing: the buckets below `count - half` have already been split.
            count = self._buckets
            half = 1 << count.bit_length() - 1
            mask = 2 * half - 1
            places = [int.from_bytes(row[:4]) & mask for row in rows]
            keys = [prefix % (place if place < count else place - half) for place in places]
            verdict, reply = self._call(operation, count, data, int(adds), *args, keys=keys)
            if verdict == b"done":
                return reply
            if verdict == b"full":
                self._grow(reply)

    def _grow(self, wanted: int) -> None:
        while (count := self._buckets) < wanted:
            half = 1 << count.bit_length() - 1
            # A large history grows by a whole step, so that workers seldom have to plan again.
            end = min(max(wanted, count + count // 16), count + _STEP, 2 * half)
            keys = [
                self._prefix + b"%d" % bucket
                for new in range(count, end)
                for bucket in (new - half, new)
            ]
            self._call("split", count, half, keys=keys)
            if self._buckets < count:
                return  # Redis was flushed

    def _walk(self, operation: str, start: float, *args: Any) -> Iterator[Any]:
        """Visit the buckets in order. A split moves entries only upwards, so none is missed."""
        self.state()
        first = int(start * self._buckets)
        while first < self._buckets:
            end = min(first + _STEP, self._buckets)
            keys = [self._prefix + b"%d" % bucket for bucket in range(first, end)]
            yield self._call(operation, *args, keys=keys)
            first = end


def _pack(entry: Entry) -> bytes:
    times = entry.seen.to_bytes(7) + (entry.delivered // 10_000).to_bytes(5)
    return entry.fingerprint + times + entry.digest


def _unpack(row: bytes) -> Entry:
    seen, delivered = int.from_bytes(row[16:23]), int.from_bytes(row[23:28]) * 10_000
    return Entry(row[:FINGERPRINT_SIZE], seen, delivered, row[28:])
