"""One item under its own `with` block."""

import asyncio
from types import TracebackType
from typing import Any, Self

from scrapy_dedup.api.block import Block
from scrapy_dedup.engine.changes import Changes
from scrapy_dedup.engine.pending import Status
from scrapy_dedup.errors import DedupError


class Claim:
    """The verdict on one item, which `Deduplicator.claim` gives. It is true if the item passes.

    Under `async with`, a copy of an item that another task is still delivering waits for that
    task, and takes its place if it fails.
    """

    def __init__(self, block: Block, item: Any) -> None:
        self._block = block
        self._pending = block.run.identify(item, soon=True)

    def __bool__(self) -> bool:
        return self.status in (Status.NEW, Status.CHANGED)

    @property
    def status(self) -> Status:
        """One of the texts "new", "changed", "seen" and "repeat"."""
        if self._pending.status is None:
            raise DedupError("Enter the claim first: `with dedup.claim(item) as claim`.")
        return self._pending.status

    @property
    def changes(self) -> Changes:
        """{path: {"old": ..., "new": ...}} for a changed item. "old" needs kept values."""
        return self._pending.changes or {}

    def __enter__(self) -> Self:
        self._block.check_open()
        self._block.run.offer(self._pending)
        self._block.decide([self._pending])
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if not self._pending.passes:
            return
        if kind is None:
            self._block.check_open()
            self._block.run.confirm(self._pending)
        else:
            self._block.run.release(self._pending)

    async def __aenter__(self) -> Self:
        block = self._block
        pending = self._pending
        verdicts = block.verdicts()
        task = asyncio.current_task()
        # Waiting for an item that this very task holds, or that a loop does, might never end.
        first = block.run.in_flight.get(pending.fingerprint)
        copies_wait = first is None or block.holders.get(first, task) is not task
        block.holders[pending] = task
        if not verdicts.decide_now(pending, copies_wait=copies_wait):
            await verdicts.decide(pending)
        return self

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.__exit__(kind, error, traceback)
