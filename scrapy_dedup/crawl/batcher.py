"""Asking the store from the event loop: many questions in one call, on a thread, in order."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Generic, TypeVar

from scrapy.utils.asyncio import run_in_thread, sleep
from scrapy.utils.defer import deferred_from_coro
from twisted.internet.defer import Deferred

from scrapy_dedup.history.base import BATCH

_WINDOW = 0.005
"""Seconds for which a small batch waits for company. A call costs as much as twenty items."""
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
        await sleep(0)
        while self._questions:
            if len(self._questions) < self._enough:
                await sleep(_WINDOW)
            questions, waiters = self._questions[:BATCH], self._waiters[:BATCH]
            del self._questions[:BATCH], self._waiters[:BATCH]
            answers: Sequence[_Answer | Exception]
            try:
                answers = await run_in_thread(self._answer, questions)
            except Exception as error:
                answers = [error] * len(questions)
            for sleeper, answer in zip(waiters, answers, strict=True):
                wake(sleeper, answer)
        self._draining = None
