"""The crawl's event loop, under any reactor or none."""

from collections.abc import Callable
from typing import Any

from twisted.internet.defer import Deferred

from scrapy_dedup.engine.batcher import AsyncioLoop, EventLoop


def running_loop() -> EventLoop:
    try:
        return AsyncioLoop()
    except RuntimeError:
        return _TwistedLoop()


async def next_turn(loop: EventLoop) -> None:
    """Let the loop do its other work."""
    sleeper = loop.sleeper()
    loop.call_soon(lambda: loop.wake(sleeper))
    await sleeper


class _TwistedLoop:
    def __init__(self) -> None:
        from twisted.internet import reactor  # importing it installs one

        self._reactor: Any = reactor

    def sleeper(self) -> Deferred[Any]:
        return Deferred()

    def wake(self, sleeper: Deferred[Any], result: object = None) -> None:
        if not sleeper.called:
            sleeper.callback(result)

    def call_soon(self, function: Callable[[], object]) -> None:
        self._reactor.callFromThread(function)
