"""The Python API: the engine behind a `with` block."""

import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from itertools import compress
from types import TracebackType
from typing import Self, TypeVar

from scrapy_dedup import advice
from scrapy_dedup.errors import ConfigError, DedupError
from scrapy_dedup.history.base import BATCH, Status, logger
from scrapy_dedup.history.urls import open_store
from scrapy_dedup.identity.rule import Rule
from scrapy_dedup.options import Bounds, parse_lease
from scrapy_dedup.run import Policy, Run

_READ_AHEAD = 0.05
"""Seconds for which a slow source is read before its items are handed on."""
_T = TypeVar("_T")


class Deduplicator:
    """Passes on only new items, and remembers them when its block ends without an exception.

    Without a `store` it drops repeats within the block. See docs/python.md.
    """

    def __init__(
        self,
        rule: Rule | None = None,
        *,
        store: str | None = None,
        namespace: str = "default",
        ttl: str | timedelta | None = None,
        max_items: int | None = None,
        refresh: bool = True,
        lease: str | timedelta = "30s",
    ) -> None:
        if not isinstance(namespace, str) or not namespace:
            raise ConfigError(f"{namespace!r} is no namespace. Give a name, such as 'jobs'.")
        if not (rule is None or isinstance(rule, Rule)):
            raise ConfigError(f"a {type(rule).__name__} is no Rule. Write Rule(fields=['url']).")
        self.rule = rule or Rule()
        self._namespace = namespace
        self._policy = Policy(
            bounds=Bounds.parse(ttl, max_items, refresh), lease=parse_lease(lease)
        )
        self._store = None if store is None else open_store(store)
        self._run: Run | None = None
        self._distinct = 0
        self._warned = False

    def __enter__(self) -> Self:
        if self._run:
            raise DedupError("This Deduplicator is already in a `with` block.")
        history = self._store.history(self._namespace, self.rule.spec) if self._store else None
        run = self._run = Run(history, self._policy)
        self._distinct = 0
        try:
            if self._store and (state := run.start()):
                self._store.patience = self._policy.patience
                for warning in [*self._store.warnings(), *advice.at_start(self._store, run, state)]:
                    logger.warning("%s", warning)
                run.await_others(state)
        except BaseException as error:
            self.__exit__(type(error), error, None)
            raise
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        run, self._run = self._active(), None
        try:
            run.finish(record=kind is None)
        finally:
            if self._store:
                self._store.close()
        if warning := advice.over_limit(run, self._distinct, "the maximum number of items"):
            logger.warning("%s", warning)

    def filter(self, items: Iterable[_T]) -> Iterator[_T]:
        """Yield the new and changed items, in order. Reads up to 1,000 items ahead."""
        return self._filter(iter(items), self._active())

    def take(self, identities: Sequence[bytes]) -> list[bool]:
        """Which of these identities are new or changed. Those count as handed out.

        The file commands, which fingerprint whole batches themselves, come in here.
        """
        run = self._active()
        wanted = self._claim(identities, run)
        for identity in compress(identities, wanted) if self._store else ():
            run.confirm(identity)
        return wanted

    def _active(self, expected: Run | None = None) -> Run:
        if self._run is None or expected not in (None, self._run):
            raise DedupError("Use a Deduplicator, and what it filters, within its `with` block.")
        return self._run

    def _filter(self, items: Iterator[_T], run: Run) -> Iterator[_T]:
        for batch, identities in self._batches(items, run):
            wanted = self._claim(identities, self._active(run))
            claimed = deque(compress(zip(batch, identities, strict=True), wanted))
            try:
                while claimed:
                    item, identity = claimed.popleft()
                    self._active(run).confirm(identity)
                    yield item
            finally:
                for _, identity in claimed:
                    run.release(identity)

    def _claim(self, identities: Sequence[bytes], run: Run) -> list[bool]:
        first = list(map(run.admit, identities))
        if run.history is None:
            return first
        admitted = list(compress(identities, first))
        try:
            statuses = iter(run.claim(admitted))
        except BaseException:
            for identity in admitted:  # or a second try would take them for repeats
                run.release(identity)
            raise
        self._distinct += len(admitted)
        return [is_first and next(statuses) is not Status.SEEN for is_first in first]

    def _batches(self, items: Iterator[_T], run: Run) -> Iterator[tuple[list[_T], list[bytes]]]:
        batch: list[_T] = []
        identities: list[bytes] = []
        previous: object = None
        deadline = 0.0
        try:
            for item in items:
                identity, missing = self.rule.identify(item)
                if missing and not self._warned:
                    logger.warning("%s", advice.incomplete_key(self.rule, item, missing))
                    self._warned = True
                batch.append(item)
                identities.append(identity)
                # A source that refills one object must not be read ahead.
                alone = item is previous or run.history is None
                previous = item
                if alone or len(batch) == BATCH or time.monotonic() > deadline:
                    yield batch, identities
                    batch, identities, deadline = [], [], time.monotonic() + _READ_AHEAD
        except Exception:
            yield batch, identities  # what came before the failure is still handed out
            raise
        yield batch, identities
