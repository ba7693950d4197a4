"""Every undocumented part of Scrapy that the pipeline leans on.

Scrapy only logs a failed signal handler, and closes as `finished` when a feed or a pipeline's
`close_spider` fails. So its signals cannot tell whether an item was delivered, and these wrappers
can. Each is set on one crawler's own objects.
"""

import sys
import threading
import traceback
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from operator import attrgetter
from typing import Any

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.extensions.feedexport import FeedExporter

from scrapy_dedup.crawl.feeds import FeedAudit
from scrapy_dedup.errors import DedupError

Settle = Callable[[bool], None]

_NEEDED = (
    "engine.scraper.start_itemproc_async",
    "engine.scraper.slot.itemproc_size",
    "engine.scraper.itemproc.close_spider_async",
    "engine.downloader.middleware.download_async",
    "engine._slot.nextcall.schedule",
)
# Pipelines may copy an item, so it is followed by the task that carries it and not by its id.
_followers: ContextVar[list[Settle]] = ContextVar("scrapy_dedup_followers")


def debugging_command() -> str | None:
    """The name of the running `scrapy` command, if its items go nowhere that lasts."""
    stack = traceback.walk_stack(sys._current_frames()[threading.main_thread().ident or 0])
    modules = {frame.f_globals.get("__name__") for frame, _ in stack}
    commands = ("parse", "check", "fetch", "shell")
    return next((name for name in commands if f"scrapy.commands.{name}" in modules), None)


def follow(settle: Settle) -> bool:
    """Have `settle` told whether the current item was delivered. False if nothing can tell."""
    if (followers := _followers.get(None)) is None:
        return False
    followers.append(settle)
    return True


class Hooks:
    """Watches one crawl. `closed` is awaited last of all, with what puts delivery in doubt."""

    def __init__(self, crawler: Crawler, closed: Callable[[list[str]], Awaitable[None]]) -> None:
        exporter: Any = crawler.get_extension(FeedExporter)
        try:
            attrgetter(*_NEEDED)(crawler)
            start_batch = exporter and exporter._start_new_batch
        except AttributeError as error:
            raise DedupError(
                f"This version of Scrapy hides how items are delivered ({error}). "
                "Upgrade scrapy-dedup."
            ) from None
        self.feeds = FeedAudit(exporter, crawler)
        self._engine: Any = crawler.engine
        self._closed = closed
        self._pipelines_closed = False

        scraper: Any = self._engine.scraper
        bus: Any = crawler.signals
        self._carry, scraper.start_itemproc_async = scraper.start_itemproc_async, self._on_item
        self._close_pipelines = scraper.itemproc.close_spider_async
        scraper.itemproc.close_spider_async = self._on_close_pipelines
        self._send, bus.send_catch_log_async = bus.send_catch_log_async, self._on_signal
        if exporter:
            exporter._start_new_batch = lambda *a, **k: self.feeds.opened(start_batch(*a, **k))

    def pipelines(self) -> list[object]:
        return list(self._engine.scraper.itemproc.middlewares)

    def screen_requests(self, key: str, screen: Callable[[Request], Awaitable[None]]) -> None:
        """Await `screen` for each request with this meta key, ahead of all middlewares.

        So a skip takes no download slot, and is counted as no downloader exception.
        """
        middleware = self._engine.downloader.middleware
        download = middleware.download_async

        async def screened(fetch: Any, request: Request) -> Any:
            if key in request.meta:
                await screen(request)
            return await download(fetch, request)

        middleware.download_async = screened

    async def _on_item(self, item: Any, *, response: Any) -> None:
        followers: list[Settle] = []
        token = _followers.set(followers)
        try:
            await self._carry(item, response=response)
        finally:
            _followers.reset(token)
            while followers:
                followers.pop()(False)
            engine = self._engine
            if response is None and engine._slot and not engine.scraper.slot.itemproc_size:
                # Or the engine notices the last item from start() only at its next heartbeat.
                engine._slot.nextcall.schedule()

    async def _on_close_pipelines(self) -> None:
        await self._close_pipelines()
        self._pipelines_closed = True

    async def _on_signal(self, signal: object, **named: Any) -> Any:
        results = await self._send(signal, **named)
        if signal is signals.item_scraped:
            failures = _failures(results)
            for receiver, error in failures:
                self.feeds.handler_failed(receiver, error)
            followers = _followers.get(None)
            while followers:
                followers.pop()(not failures)
        elif signal is signals.spider_closed:
            problems = [
                f"a spider_closed handler raised {type(error).__name__}"
                for _, error in _failures(results)
            ]
            if not self._pipelines_closed:
                problems.append("a pipeline's close_spider failed")
            await self._closed(problems)
        return results


def _failures(results: list[Any]) -> list[tuple[Any, BaseException]]:
    """The handlers that raised. A cancelled one comes as a bare exception."""
    return [
        result if type(result) is tuple else (None, result)
        for result in results
        if type(result) is not tuple or isinstance(result[1], BaseException)
    ]
