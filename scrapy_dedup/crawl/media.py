"""Scrapy's files and images pipelines: they pass an item on, though its download failed."""

from collections.abc import Callable
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import DownloadCancelledError, IgnoreRequest
from scrapy.http import Response
from scrapy.pipelines.media import FileException
from scrapy.utils.misc import arg_to_iter

from scrapy_dedup.crawl import journey
from scrapy_dedup.crawl.internals import wrap
from scrapy_dedup.identity import paths
from scrapy_dedup.identity.items import as_dict

_MAY_PASS = {401, 403, 407, 408, 423, 425, 429}
"""Statuses below 500 that say nothing final about a file."""
_RESULT_FIELDS = ("files_result_field", "images_result_field")


class MediaWatcher:
    """Marks an item's journey as failed if one of its files may come on another try."""

    def __init__(self, crawler: Crawler, pipeline: Any) -> None:
        self._crawler = crawler
        self._refusals: dict[str, int] = {}
        self._is_final: dict[str, bool] = {}
        wrap(pipeline, "get_media_requests", self._get_media_requests)
        wrap(pipeline, "media_downloaded", self._media_downloaded)
        wrap(pipeline, "media_failed", self._media_failed)
        wrap(pipeline, "item_completed", self._item_completed)

    def _get_media_requests(self, get: Callable[..., Any], *args: Any) -> list[Request]:
        requests = list(arg_to_iter(get(*args)))
        trip = journey.under_way()
        if trip:
            trip.media_requests = requests
        return requests

    def _media_downloaded(
        self, store: Callable[..., Any], response: Response, request: Request, *args: Any, **kw: Any
    ) -> Any:
        self._is_final.pop(request.url, None)
        if response.status >= 300:
            self._refusals[request.url] = response.status
        return store(response, request, *args, **kw)

    def _media_failed(
        self, fail: Callable[..., Any], failure: Any, request: Request, *args: Any
    ) -> Any:
        status = self._refusals.pop(request.url, None)
        if status is None:
            self._is_final[request.url] = self._is_final_error(failure.value)
        else:
            self._is_final[request.url] = status < 500 and status not in _MAY_PASS
        return fail(failure, request, *args)

    def _item_completed(self, complete: Callable[..., Any], results: Any, *args: Any) -> Any:
        trip = journey.under_way()
        if trip:
            for request, (is_stored, _) in zip(trip.media_requests or (), results, strict=False):
                # A download that was cancelled has no verdict at all.
                if not self._is_final.get(request.url, is_stored):
                    trip.fault = "one of their files could not be fetched or stored"
        return complete(results, *args)

    def _is_final_error(self, error: BaseException) -> bool:
        if isinstance(error, DownloadCancelledError):  # too large, unless the crawl is stopping
            return bool(self._crawler.engine.running)
        if isinstance(error, FileException):
            # The pipeline turned the file down, unless this only wraps an error of its store.
            cause = error.__cause__ or error.__context__
            return cause is None or _is_unreadable_image(cause)
        return isinstance(error, IgnoreRequest)


def _is_unreadable_image(error: BaseException) -> bool:
    return type(error).__module__.startswith("PIL")


def result_fields(pipelines: list[Any]) -> list[str]:
    """The fields in which these pipelines report their downloads."""
    found = (getattr(pipeline, name, None) for pipeline in pipelines for name in _RESULT_FIELDS)
    return list(dict.fromkeys(filter(None, found)))


def as_first_downloaded(item: Any, fields: list[str]) -> Any:
    """The item as it was on the run that fetched its files, whose status now says "uptodate"."""
    values = as_dict(item) or {}
    for field in fields:
        if values.get(field):
            item = paths.edit(item, f"{field}.*.status", lambda _: "downloaded")
    return item
