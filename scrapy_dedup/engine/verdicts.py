"""Verdicts on an event loop: at once where possible, and else after the shortest wait."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from scrapy_dedup.engine.batcher import Batcher, EventLoop
from scrapy_dedup.engine.pending import PendingItem
from scrapy_dedup.engine.rule_run import RuleRun
from scrapy_dedup.engine.session import Session
from scrapy_dedup.engine.snapshots import Snapshots


class Verdicts:
    """Serves one session on one loop. `ask` is how the session's thread asks the store.

    A copy of an item in flight waits for its turn, and takes its place if it is not delivered.
    """

    def __init__(
        self,
        session: Session,
        loop: EventLoop,
        ask: Callable[[list[PendingItem]], None],
        *,
        may_block: bool,
    ) -> None:
        self.batcher = Batcher(ask, session.executor, loop, may_block=may_block)
        self._loop = loop
        self._snapshots = Snapshots()
        self._queues: dict[tuple[RuleRun, bytes], deque[Any]] = {}
        for run in session.runs:
            run.on_settled = partial(self._pass_turn, run)

    def decide_now(self, pending: PendingItem, *, copies_wait: bool = True) -> bool:
        """Return whether the item may move on at once. If not, await `decide`.

        With `copies_wait`, only new and changed items move on, so only those keep their order.
        """
        if copies_wait and self._must_queue(pending):
            return False
        pending.run.offer(pending)
        if pending.status is None:
            return False
        return not self.batcher.waiting or (copies_wait and not pending.passes)

    async def decide(self, pending: PendingItem) -> None:
        """Wait for the verdict and the items ahead. `pending.item` is then as it was yielded."""
        run = pending.run
        item = pending.item
        pending.item = self._snapshots.take(item)
        try:
            if pending.status is None and run.in_flight.get(pending.fingerprint) is not pending:
                await self._await_turn(pending)
            if pending.status is None:
                await self.batcher.ask(pending)
                run.judge(pending)
            elif self.batcher.waiting:
                await self.batcher.ask(None)
        except BaseException:
            run.release(pending)
            raise
        pending.item = self._snapshots.restore(item, pending.item)

    async def keep_place(self, item: Any) -> Any:
        """An item that needs no verdict, once the items ahead of it have theirs."""
        if not self.batcher.waiting:
            return item
        snapshot = self._snapshots.take(item)
        await self.batcher.ask(None)
        return self._snapshots.restore(item, snapshot)

    async def answer(self, question: PendingItem) -> None:
        """Wait for the verdict on the result of `RuleRun.question`."""
        if not question.answer:
            await self.batcher.ask(question)
        question.run.judge(question)

    def _must_queue(self, pending: PendingItem) -> bool:
        if pending.fingerprint in pending.run.in_flight:
            return True
        return bool(self._queues) and (pending.run, pending.fingerprint) in self._queues

    async def _await_turn(self, pending: PendingItem) -> None:
        run = pending.run
        sleeper = self._loop.sleeper()
        self._queues.setdefault((run, pending.fingerprint), deque()).append(sleeper)
        try:
            await sleeper
            run.offer(pending)
        finally:
            queue = self._queues[run, pending.fingerprint]
            queue.remove(sleeper)
            if not queue:
                del self._queues[run, pending.fingerprint]
            self._pass_turn(run, pending.fingerprint)

    def _pass_turn(self, run: RuleRun, fingerprint: bytes) -> None:
        """Wake only the next copy. Waking all would take quadratic time if each is rejected."""
        if self._queues and (run, fingerprint) in self._queues:
            self._loop.call_soon(partial(self._wake_first, run, fingerprint))

    def _wake_first(self, run: RuleRun, fingerprint: bytes) -> None:
        queue = self._queues.get((run, fingerprint))
        if queue and fingerprint not in run.in_flight:
            self._loop.wake(queue[0])
