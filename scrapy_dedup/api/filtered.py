"""The iterator that `Deduplicator.filter` gives."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator
from typing import Any, Generic, Self, TypeVar

from scrapy_dedup.api.block import Block
from scrapy_dedup.engine.pending import PendingItem
from scrapy_dedup.engine.snapshots import Snapshots
from scrapy_dedup.errors import ConfigError
from scrapy_dedup.history.base import BATCH

_READ_AHEAD = 0.05
"""Seconds for which a slow source is read before the store is asked."""
_LONG = 25_000
_LONGEST_TURN = 0.005
"""Seconds for which an async filter drops items before other tasks get a turn."""
_T = TypeVar("_T")


class Filtered(Generic[_T]):
    """The new and changed items of a source.

    It reads ahead only where answers come from the store, so that one call serves many items.
    """

    def __init__(self, block: Block, items: Iterable[_T] | AsyncIterable[_T]) -> None:
        self._block = block
        self._run = block.run
        self._items = items  # so that no other source gets its id
        self._handed_out: PendingItem | None = None
        self._ready: deque[PendingItem] = deque()
        self._batch: list[PendingItem] = []
        self._originals: list[Any] = []
        self._deadline = 0.0
        self._turn_ends = 0.0
        self._snapshots = Snapshots()
        self._failure: Exception | None = None
        self._is_exhausted = False
        self._source: Iterator[_T] | AsyncIterator[_T]
        self._source = aiter(items) if isinstance(items, AsyncIterable) else iter(items)
        self._read = 0
        self._may_batch = isinstance(self._source, Iterator) and self._run.known > _LONG

    def __iter__(self) -> Self:
        if not isinstance(self._source, Iterator):
            raise ConfigError("this source is async. Loop over the filter with `async for`.")
        return self

    def __aiter__(self) -> Self:
        self._block.verdicts()
        return self

    def __next__(self) -> _T:
        self._come_back()
        while not self._ready and not self._is_exhausted:
            try:
                is_due = self._add(next(self._source))  # type: ignore[arg-type]
            except Exception as error:
                is_due = self._stop_reading(error)
            if is_due:
                self._ask()
        return self._hand_out(StopIteration)

    async def __anext__(self) -> _T:
        self._come_back()
        while not self._ready and not self._is_exhausted:
            await self._share_the_loop()
            try:
                if isinstance(self._source, Iterator):
                    is_due = self._add(next(self._source))
                else:
                    # An async source may go quiet for long, so no item waits for the next one.
                    self._add(await anext(self._source))
                    is_due = True
            except Exception as error:
                is_due = self._stop_reading(error)
            if is_due and self._batch:
                await self._ask_on_the_loop()
        return self._hand_out(StopAsyncIteration)

    def close(self) -> None:
        """Stop, and give up the items that the loop did not come back from or never got."""
        self._is_exhausted = True
        if self._block.is_open:
            self._block.release([*filter(None, [self._handed_out]), *self._ready, *self._batch])
        self._handed_out = None
        self._ready.clear()
        self._batch = []

    async def aclose(self) -> None:
        """The same as `close`."""
        self.close()

    def __del__(self) -> None:
        # A loop that ends by an exception or a `break` drops its iterator.
        self.close()

    def _come_back(self) -> None:
        self._block.check_open()
        if self._handed_out:
            self._run.confirm(self._handed_out)
            self._handed_out = None

    def _add(self, item: Any) -> bool:
        """Offer an item, and return whether it is time to ask the store."""
        pending = self._run.identify(item)
        self._read += 1
        # Once a source has proved long, batches are quicker than looking each item up.
        self._run.offer(pending, is_in_batch=self._read > _LONG and self._may_batch)
        if pending.status is not None and not self._batch:
            if pending.passes:
                self._ready.append(pending)
            return False
        if not self._batch:
            self._deadline = time.monotonic() + _READ_AHEAD
        if pending.status is None or pending.passes:
            pending.item = self._snapshots.take(item)
            self._batch.append(pending)
            self._originals.append(item)
        return len(self._batch) == BATCH or time.monotonic() > self._deadline

    def _stop_reading(self, error: Exception) -> bool:
        """What was read before the end, or before a failure, is still handed out."""
        self._is_exhausted = True
        if not isinstance(error, StopIteration | StopAsyncIteration):
            self._failure = error
        return True

    def _ask(self) -> None:
        try:
            self._block.decide(self._batch)
        except BaseException:
            self.close()
            raise
        self._make_ready()

    async def _ask_on_the_loop(self) -> None:
        undecided = [pending for pending in self._batch if pending.status is None]
        session = self._block.session
        try:
            await asyncio.wrap_future(session.executor.submit(session.ask, undecided))
        except BaseException:
            self.close()
            raise
        self._block.judge(undecided)
        self._make_ready()

    def _make_ready(self) -> None:
        for pending, original in zip(self._batch, self._originals, strict=True):
            if pending.passes:
                pending.item = self._snapshots.restore(original, pending.item)
                self._ready.append(pending)
        self._batch = []
        self._originals = []

    def _hand_out(self, end: type[Exception]) -> _T:
        if not self._ready:
            failure = self._failure or end()
            self._failure = None
            raise failure
        self._handed_out = self._ready.popleft()
        return self._handed_out.item  # type: ignore[no-any-return]

    async def _share_the_loop(self) -> None:
        if time.monotonic() > self._turn_ends:
            await asyncio.sleep(0)
            self._turn_ends = time.monotonic() + _LONGEST_TURN
