"""Asking the store from the event loop: many questions in one call, on a thread, in order."""

import asyncio
import gc
import sys
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, Generic, TypeVar

from scrapy.utils.asyncio import run_in_thread, sleep
from scrapy.utils.defer import deferred_from_coro
from twisted.internet.defer import Deferred

from scrapy_dedup.history.base import BATCH

_PAUSES = (0.002, 0.006, 0.012)
"""Seconds for which a small batch waits for company. A call costs as much as fifty items."""
_SWITCH_INTERVAL = 0.0001
_YOUNG_OBJECTS = 20_000
_Question = TypeVar("_Question")
_Answer = TypeVar("_Answer")

Waiter = asyncio.Future[Any] | Deferred[Any]


def waiter() -> Waiter:
    """Something to await until `wake`, under any reactor or none."""
    try:
        return asyncio.get_running_loop().create_future()
    except RuntimeError:
        return Deferred()


def wake(sleeper: Waiter, result: object = None) -> None:
    if isinstance(sleeper, Deferred):
        sleeper.callback(result)
    elif not sleeper.cancelled():
        sleeper.set_result(result)


class Batcher(Generic[_Question, _Answer]):
    """Gathers questions while one call of `answer` is in flight, and then makes the next."""

    def __init__(
        self, answer: Callable[[Sequence[_Question]], Sequence[_Answer]], *, enough: int
    ) -> None:
        self._answer = answer
        self._enough = enough
        self._questions: list[_Question] = []
        self._waiters: list[Waiter] = []
        self._draining: object = None

    def ask(self, question: _Question) -> Awaitable[_Answer | Exception]:
        """The answer, or what `answer` raised. Askers resume in the order in which they asked."""
        sleeper = waiter()
        self._questions.append(question)
        self._waiters.append(sleeper)
        if self._draining is None:
            self._draining = deferred_from_coro(self._drain())
        return sleeper

    async def _drain(self) -> None:
        while self._questions:
            with _making_way():
                for pause in _PAUSES:
                    if len(self._questions) < self._enough:
                        await sleep(pause)
                await self._answer_some()
                await sleep(0)  # the askers move on, and free what they held
        self._draining = None

    async def _answer_some(self) -> None:
        questions, waiters = self._questions[:BATCH], self._waiters[:BATCH]
        del self._questions[:BATCH], self._waiters[:BATCH]
        answers: Sequence[_Answer | Exception]
        try:
            answers = await run_in_thread(self._answer, questions)
        except Exception as error:
            answers = [error] * len(questions)
        for sleeper, answer in zip(waiters, answers, strict=True):
            wake(sleeper, answer)


@contextmanager
def _making_way() -> Iterator[None]:
    """Keep the interpreter from punishing a batch for waiting. Both changes end with the block.

    A busy event loop starves other threads of the GIL, so items would pile up by the thousand.
    And the collector would take waiting items for long-lived, and scan the whole heap for them.
    """
    interval, threshold = sys.getswitchinterval(), gc.get_threshold()[0]
    with ExitStack() as undo:
        if interval > _SWITCH_INTERVAL:
            sys.setswitchinterval(_SWITCH_INTERVAL)
            undo.callback(sys.setswitchinterval, interval)
        if 0 < threshold < _YOUNG_OBJECTS:
            gc.set_threshold(_YOUNG_OBJECTS)
            undo.callback(gc.set_threshold, threshold)
        yield
