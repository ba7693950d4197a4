"""Waiting for the store from an event loop: many questions in one call, on a thread, in order."""

import asyncio
from collections.abc import Callable
from concurrent import futures
from contextlib import suppress
from typing import Any, Generic, Protocol, TypeVar

_BLOCKING_SECONDS = 0.003
_BLOCKING_SECONDS_EACH = 0.00003
_BATCHES_BEFORE_BLOCKING_AGAIN = 10
_CROWD = 500
"""With this many more askers behind a slow call, the loop lets that call catch up."""
_BLOCKING_SECONDS_FOR_A_CROWD = 0.05
_Question = TypeVar("_Question")


class EventLoop(Protocol):
    """The little that is needed of asyncio's loop, or of Twisted's."""

    def sleeper(self) -> Any:
        """Something to await until `wake`."""

    def wake(self, sleeper: Any, result: object = None) -> None:
        """End the wait, unless it has ended."""

    def call_soon(self, function: Callable[[], object]) -> None:
        """Call `function` on the loop. This may be asked for from any thread."""


class AsyncioLoop:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()

    def sleeper(self) -> asyncio.Future[Any]:
        return self._loop.create_future()

    def wake(self, sleeper: asyncio.Future[Any], result: object = None) -> None:
        if not sleeper.done():
            sleeper.set_result(result)

    def call_soon(self, function: Callable[[], object]) -> None:
        with suppress(RuntimeError):  # the loop has closed, so nobody waits
            self._loop.call_soon_threadsafe(function)


async def outcome(loop: EventLoop, job: futures.Future[_Question]) -> _Question:
    """The result of a job on another thread."""
    sleeper = loop.sleeper()
    job.add_done_callback(lambda _: loop.call_soon(lambda: loop.wake(sleeper)))
    await sleeper
    return job.result()


class Batcher(Generic[_Question]):
    """Gathers the questions of one turn of the loop, and has `work` answer them in place.

    With `may_block`, the loop waits a few milliseconds for a store that is near. That costs less
    than moving on: a busy loop starves the thread, and all that waits holds on to its page.
    """

    def __init__(
        self,
        work: Callable[[list[_Question]], None],
        executor: futures.Executor,
        loop: EventLoop,
        *,
        may_block: bool,
    ) -> None:
        self.waiting = 0
        """How many askers have not resumed yet."""
        self._work = work
        self._executor = executor
        self._loop = loop
        self._may_block = may_block
        self._batches_until_blocking = 0
        self._questions: list[_Question] = []
        self._sleepers: list[Any] = []
        self._is_busy = False
        self._job: futures.Future[None] | None = None

    async def ask(self, question: _Question | None) -> None:
        """Wait for the answer, or raise what `work` raised. Askers resume in their order.

        Without a question, this only keeps a place in the line.
        """
        sleeper = self._loop.sleeper()
        self._sleepers.append(sleeper)
        if question is not None:
            self._questions.append(question)
        if not self._is_busy:
            self._is_busy = True
            self._loop.call_soon(self._send)
        elif self._may_block and self._job and len(self._sleepers) % _CROWD == 0:
            futures.wait([self._job], _BLOCKING_SECONDS_FOR_A_CROWD)
        self.waiting += 1
        try:
            error = await sleeper
        finally:
            self.waiting -= 1
        if error and question is not None:
            raise error

    def _send(self) -> None:
        questions = self._questions
        sleepers = self._sleepers
        self._questions = []
        self._sleepers = []
        if not questions:
            self._wake(sleepers, None)
            return
        job = self._executor.submit(self._work, questions)
        self._job = job

        def finish() -> None:
            self._wake(sleepers, job.exception())

        if self._is_done_in_a_moment(job, len(questions)):
            finish()
        else:
            job.add_done_callback(lambda _: self._loop.call_soon(finish))

    def _is_done_in_a_moment(self, job: futures.Future[None], size: int) -> bool:
        self._batches_until_blocking -= 1
        if not self._may_block or self._batches_until_blocking > 0:
            return False
        futures.wait([job], _BLOCKING_SECONDS + _BLOCKING_SECONDS_EACH * size)
        if not job.done():
            self._batches_until_blocking = _BATCHES_BEFORE_BLOCKING_AGAIN
        return job.done()

    def _wake(self, sleepers: list[Any], error: BaseException | None) -> None:
        for sleeper in sleepers:
            self._loop.wake(sleeper, error)
        if self._sleepers:
            self._loop.call_soon(self._send)
        else:
            self._is_busy = False
