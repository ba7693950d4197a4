"""Every undocumented part of Scrapy that the package relies on.

Scrapy only logs a failed signal handler, and closes as `finished` when a feed or a pipeline's
`close_spider` fails. So its signals cannot tell whether an item was delivered, and these hooks
can. Each is set on one crawler's own objects.
"""

import functools
import inspect
import logging
import sys
import threading
import traceback
from collections.abc import AsyncIterator, Callable, Iterator
from operator import attrgetter
from types import FrameType
from typing import Any

from pydispatch import dispatcher, robustapply  # type: ignore[import-untyped]
from scrapy.commands import ScrapyCommand
from scrapy.crawler import Crawler
from scrapy.extensions.corestats import CoreStats
from scrapy.extensions.feedexport import FeedExporter, FileFeedStorage
from scrapy.utils.defer import ensure_awaitable

from scrapy_dedup.errors import ConfigError, DedupError

Hook = Callable[..., Any]
"""Takes the original method, and then that method's arguments."""

# For each hook: the method that it wraps, and the parameters with which that must start.
_METHODS = {
    "carry_item": ("engine.scraper.start_itemproc_async", ["item", "response"]),
    "close_pipelines": ("engine.scraper.close_spider_async", []),
    "receive_download": ("engine.scraper.enqueue_scrape", ["result", "request"]),
    "handle_page": ("engine.scraper.handle_spider_output_async", ["result", "request", "response"]),
    "handle_output": ("engine.scraper._process_spidermw_output_async", ["output", "response"]),
    "close_spider": ("engine.close_spider_async", ["reason"]),
    "await_download": ("engine.download_async", ["request"]),
    "send_signal": ("signals.send_catch_log_async", ["signal"]),
}
_FEED_METHODS = {
    "_start_new_batch": ["batch_id", "uri", "feed_options", "spider", "uri_template"],
    "_get_storage": ["uri", "feed_options"],
}
_ATTRIBUTES = (
    "engine._start",
    "engine._slot.nextcall.schedule",
    "engine.scraper.slot.itemproc_size",
)
_SIGNAL_LOG = logging.getLogger("scrapy.utils.signal")
_DEBUGGING_COMMANDS = ("parse", "check", "fetch", "shell")

HAS_FEED_MODES = hasattr(FileFeedStorage, "supported_modes")
"""Whether feeds have the option `mode`, as they do from Scrapy 2.20."""


def debugging_command() -> str | None:
    """The name of the running `scrapy` command, if its items go nowhere that lasts."""
    modules = {frame.f_globals.get("__name__") for frame in _main_frames()}
    return next(
        (name for name in _DEBUGGING_COMMANDS if f"scrapy.commands.{name}" in modules), None
    )


def running_command() -> ScrapyCommand | None:
    """The `scrapy` command that this process is, or None in a script."""
    for frame in _main_frames():
        if frame.f_globals.get("__name__") == "scrapy.cmdline":
            command = frame.f_locals.get("cmd")
            if isinstance(command, ScrapyCommand):
                return command
    return None


def spider_arguments(crawler: Crawler) -> dict[str, Any]:
    """What the spider was built from. Only the call that is building the pipelines has this."""
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        if frame.f_code.co_name in ("crawl", "crawl_async"):
            local = frame.f_locals
            if local.get("self") is crawler and "kwargs" in local:
                positional = {str(place): value for place, value in enumerate(local["args"])}
                return {**positional, **local["kwargs"]}
    return {name: value for name, value in vars(crawler.spider).items() if isinstance(value, str)}


def _main_frames() -> Iterator[FrameType]:
    top = sys._current_frames()[threading.main_thread().ident or 0]
    return (frame for frame, _ in traceback.walk_stack(top))


def wrap(owner: Any, name: str, hook: Hook) -> None:
    """Send the calls of one object's method through `hook`."""
    setattr(owner, name, functools.partial(hook, getattr(owner, name)))


class Internals:
    """One crawler's insides. Raises DedupError if they are not as expected."""

    def __init__(self, crawler: Crawler) -> None:
        self.exporter: Any = crawler.get_extension(FeedExporter)
        self._crawler = crawler
        self._engine: Any = crawler.engine
        try:
            attrgetter(*_ATTRIBUTES)(crawler)
            for path, parameters in _METHODS.values():
                _check_signature(crawler, path, parameters)
            if self.exporter:
                for name, parameters in _FEED_METHODS.items():
                    _check_signature(self.exporter, name, parameters)
        except (AttributeError, TypeError) as error:
            raise DedupError(
                f"This version of Scrapy hides how items are delivered ({error}). "
                "Upgrade scrapy-dedup."
            ) from None
        self._processor: Any = self._engine.scraper.itemproc
        if not hasattr(self._processor, "_mw_methods_requiring_spider"):
            raise ConfigError(
                f"ITEM_PROCESSOR is {type(self._processor).__name__}, which hides what becomes of "
                "an item. Make it a subclass of scrapy.pipelines.ItemPipelineManager."
            )

    def hook(self, **hooks: Hook) -> None:
        """Set hooks by their names in _METHODS."""
        for name, hook in hooks.items():
            owner, _, method = _METHODS[name][0].rpartition(".")
            wrap(attrgetter(owner)(self._crawler), method, hook)

    def hook_start(self, screen: Callable[[AsyncIterator[Any]], AsyncIterator[Any]]) -> None:
        """Pass the output of the spider's `start` through `screen`."""
        self._engine._start = screen(self._engine._start)

    def pipelines(self) -> list[Any]:
        """The pipelines that take items, in their order."""
        return [each for each in self._processor.middlewares if hasattr(each, "process_item")]

    def hook_pipeline(self, pipeline: Any, hook: Hook) -> None:
        """Send the calls of one pipeline's `process_item` through `hook`."""
        methods = self._processor.methods["process_item"]
        place = next(n for n, each in enumerate(self.pipelines()) if each is pipeline)
        original = methods[place]

        @functools.wraps(original)
        def hooked(*args: Any) -> Any:
            return hook(original, *args)

        methods[place] = hooked
        if original in self._processor._mw_methods_requiring_spider:
            self._processor._mw_methods_requiring_spider.add(hooked)

    def hook_feeds(self, *, new_slot: Hook, new_storage: Hook) -> None:
        wrap(self.exporter, "_start_new_batch", new_slot)
        wrap(self.exporter, "_get_storage", new_storage)

    def receivers(self, signal: object) -> list[Any]:
        found = dispatcher.getAllReceivers(self._crawler.signals.sender, signal)
        return list(dispatcher.liveReceivers(found))

    def send_item_signal(self, send: Hook, signal: object, named: dict[str, Any]) -> Any:
        """Send a signal as `send` would. If only the stats and the feeds listen, do it in place.

        Scrapy starts a task for each handler and suspends the item, so that a busy crawl has
        thousands in flight. Whatever is attached to those, the garbage collector scans again and
        again. These two handlers have no need of that.
        """
        receivers = self.receivers(signal)
        for receiver in receivers:
            if type(getattr(receiver, "__self__", None)) not in (CoreStats, FeedExporter):
                return send(signal, **named)
        return self._call_in_turn(receivers, signal, named)

    def call_receiver(self, receiver: Any, signal: object, named: dict[str, Any]) -> Any:
        sender = self._crawler.signals.sender
        return robustapply.robustApply(receiver, **{"signal": signal, "sender": sender, **named})

    async def carry(self, item: Any) -> None:
        """Send an item that belongs to no response through the pipelines."""
        await self._engine.scraper.start_itemproc_async(item, response=None)

    def nudge(self) -> None:
        """Or the engine would notice the last item from `start` only at its next heartbeat."""
        if self._engine._slot and not self._engine.scraper.slot.itemproc_size:
            self._engine._slot.nextcall.schedule()

    async def _call_in_turn(
        self, receivers: list[Any], signal: object, named: dict[str, Any]
    ) -> list[tuple[Any, Any]]:
        results = []
        for receiver in receivers:
            try:
                result = self.call_receiver(receiver, signal, named)
                if result is not None:
                    result = await ensure_awaitable(result)
            except Exception as error:
                _SIGNAL_LOG.exception(
                    "Error caught on signal handler: %(receiver)s",
                    {"receiver": receiver},
                    extra={"spider": named["spider"]},
                )
                result = error
            results.append((receiver, result))
        return results


def discard_feeds(crawler: Crawler) -> None:
    """Keep a crawl that never began from replacing its feeds with empty ones."""
    exporter = crawler.get_extension(FeedExporter)
    if exporter:
        exporter.feeds.clear()


def failed_receivers(results: list[Any]) -> list[tuple[Any, BaseException]]:
    """The handlers of a signal that raised. A cancelled one comes as a bare exception."""
    failures = []
    for result in results:
        if type(result) is not tuple:
            failures.append((None, result))
        elif isinstance(result[1], BaseException):
            failures.append(result)
    return failures


def overwrites(storage: FileFeedStorage) -> bool:
    return storage.write_mode == "wb"


def appends(storage: FileFeedStorage) -> bool:
    return storage.write_mode == "ab"


def _check_signature(root: Any, path: str, expected: list[str]) -> None:
    method = attrgetter(path)(root)
    # What is not a plain method is the work of another add-on, which has checked it.
    if inspect.ismethod(method) and not _starts_with(method.__func__, tuple(expected)):
        raise TypeError(f"{path} takes {inspect.signature(method)}")


@functools.lru_cache(maxsize=64)
def _starts_with(function: Callable[..., Any], expected: tuple[str, ...]) -> bool:
    """Whether a method takes these parameters first, and needs no others."""
    _, *parameters = inspect.signature(function).parameters.values()
    if any(each.kind is each.VAR_POSITIONAL for each in parameters):
        return True
    names = tuple(each.name for each in parameters[: len(expected)])
    others = parameters[len(expected) :]
    return names == expected and all(
        each.default is not each.empty or each.kind is each.VAR_KEYWORD for each in others
    )
