"""The store interface. A store keeps entries and applies batches atomically; policy is in Run.

Times are whole microseconds since 1970 on the store's clock. Every operation is safe to repeat.
"""

import json
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import StrEnum
from hashlib import blake2b
from typing import Any, NamedTuple, TypeVar

from scrapy_dedup.errors import StoreError

FORMAT = 1
BATCH = 1_000
"""The most entries in one operation: it keeps calls short, and within hosts' argument limits."""
RUN_SIZE = 6
SECOND = 1_000_000
NEVER = 2**53
"""Later than every time, and still exact in Lua."""

logger = logging.getLogger("scrapy_dedup")
_T = TypeVar("_T")


class Status(StrEnum):
    NEW = "new"
    CHANGED = "changed"
    SEEN = "seen"
    REPEAT = "repeat"


STATUSES = {ord(status[0]): status for status in Status}
"""Stores give a status as its first letter."""


class Entry(NamedTuple):
    """A delivered item. `seen` is unique in its history, so it also orders the entries."""

    fingerprint: bytes
    seen: int
    delivered: int
    digest: bytes


class State(NamedTuple):
    now: int
    items: int
    last_run: int | None
    runs: dict[bytes, int]
    """When each live run last renewed its lease."""


class Sweep(NamedTuple):
    """Which delivered entries a sweep removes: those that meet any of these."""

    expired_by: int = 0
    """Neither seen nor delivered after this time."""
    seen_before: int = 0
    delivered_since: int = NEVER


class History(ABC):
    """The entries of one namespace and rule. Creating the object touches nothing.

    An identity is a fingerprint followed by its digest, if the rule has one. The identities in
    one call are at least one, at most BATCH, and of one length.
    """

    def __init__(self, namespace: str, spec: Mapping[str, Any]) -> None:
        self.namespace = namespace
        self.spec = spec
        self.label = json.dumps({"namespace": namespace, "rule": spec}, sort_keys=True)
        self.id = blake2b(self.label.encode()).hexdigest()[:16]

    @abstractmethod
    def state(self) -> State: ...

    @abstractmethod
    def pulse(self, run: bytes, lease: int) -> None:
        """Keep `run` alive, and so its claims in force, for `lease` from now."""

    @abstractmethod
    def retire(self, run: bytes) -> None:
        """End `run`, voiding its claims. A history with no entry and no live run is removed."""

    @abstractmethod
    def check(
        self, identities: Sequence[bytes], run: bytes, *, ttl: int, claim: bool, refresh: bool
    ) -> list[Status]:
        """The status of each identity, ignoring entries older than `ttl` and dead runs' claims.

        With `claim`, new and changed ones are claimed for `run`, which gets the same answer
        until it records or releases them. With `refresh`, seen ones count as seen now.
        """

    @abstractmethod
    def record(self, identities: Sequence[bytes], run: bytes) -> None:
        """Remember these as delivered now, claimed by `run` or not."""

    @abstractmethod
    def release(self, identities: Sequence[bytes], run: bytes) -> None:
        """Drop the claims of `run` on these. The last delivered version stays in force."""

    @abstractmethod
    def forget(self, identities: Sequence[bytes]) -> int:
        """Forget that these were delivered, and return how many had been."""

    @abstractmethod
    def get(self, identities: Sequence[bytes]) -> list[Entry]:
        """The delivered entries among these."""

    @abstractmethod
    def put(self, entries: Sequence[Entry]) -> None:
        """Merge in entries with their own times. The later delivery and sighting win."""

    @abstractmethod
    def scan(self) -> Iterator[Entry]:
        """All delivered entries, in an order that has nothing to do with their times."""

    @abstractmethod
    def sweep(self, what: Sweep, start: float = 0) -> Iterator[tuple[int, int]]:
        """Forget `what`, and drop dead runs' claims, from the fraction `start` to the end.

        Each step is one short operation. It yields about how many entries it looked at, and how
        many it forgot. Live claims stay.
        """


class Store(ABC):
    """A place for histories, usable from any thread. It connects on first use."""

    patience = 5.0
    """Seconds for which a fault that may pass is retried."""

    def __init__(self, name: str) -> None:
        self.name = name
        """The URL, without credentials."""
        self._failing_since: float | None = None

    @abstractmethod
    def history(self, namespace: str, spec: Mapping[str, Any]) -> History: ...

    def histories(self) -> list[History]:
        """Every history in the store, by namespace."""
        labels = map(json.loads, sorted(self._labels()))
        return [self.history(label["namespace"], label["rule"]) for label in labels]

    def warnings(self) -> list[str]:
        """What in the store's set-up can make it forget."""
        return []

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _labels(self) -> list[str]: ...

    @abstractmethod
    def _diagnose(self, error: Exception) -> tuple[str, float | None] | None:
        """A store fault in words, and the pause before a retry if it may pass. None for a bug."""

    def attempt(self, operation: Callable[[], _T]) -> _T:
        """Run `operation`, retrying while patience lasts. Raises StoreError.

        Patience is shared: once an outage has used it up, each operation gets one try.
        """
        began, warned = time.monotonic(), False
        while True:
            try:
                result = operation()
            except Exception as error:
                if (diagnosis := self._diagnose(error)) is None:
                    raise
            else:
                self._failing_since = None
                return result
            # Outside the handler, so that no traceback shows the client's error or its secrets.
            problem, pause = diagnosis
            since = self._failing_since = min(began, self._failing_since or began)
            waited = time.monotonic() - since
            if pause is None or waited >= self.patience:
                raise StoreError(f"Cannot use the history in {self.name}: {problem}")
            if waited > 1 and since == began and not warned:
                logger.warning("Retrying %s for up to %gs: %s", self.name, self.patience, problem)
                warned = True
            time.sleep(pause)

    def _check_format(self, found: object) -> None:
        if found != str(FORMAT):
            raise StoreError(
                f"{self.name} holds histories in format {found!r}, and this version of "
                f"scrapy-dedup knows format {FORMAT}. Upgrade scrapy-dedup, or use another store."
            )
