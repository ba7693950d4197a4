"""What kept a crawl from seeing all of its site."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from scrapy.settings import BaseSettings

from scrapy_dedup.crawl import journey
from scrapy_dedup.crawl.internals import Internals
from scrapy_dedup.crawl.marks import PART, Mark, mark_of
from scrapy_dedup.crawl.pages import NOT_FOUND, Pages


class FailedRequest(NamedTuple):
    mark: Mark
    part: Any
    """The part of an item that it carried, or None."""


def is_resumed(settings: BaseSettings) -> bool:
    """Whether an earlier run has used the JOBDIR. Ask before the scheduler is built."""
    if not settings["JOBDIR"]:
        return False
    return any(path.is_file() for path in Path(settings["JOBDIR"]).rglob("*"))


class Failures:
    """Counts the callbacks that raised, and the requests that failed for good."""

    def __init__(self, crawler: Crawler, scrapy: Internals, pages: Pages) -> None:
        self.callbacks = 0
        self.requests: dict[bytes, FailedRequest] = {}
        """By the keys of their pages."""
        self._pages = pages
        scrapy.hook(receive_download=self._receive, await_download=self._await_download)
        crawler.signals.connect(self._callback_raised, signals.spider_error)

    def __bool__(self) -> bool:
        return bool(self.callbacks or self.requests)

    def _callback_raised(self) -> None:
        self.callbacks += 1

    def _receive(self, receive: Callable[..., Any], result: Any, request: Request) -> Any:
        outcome = result if isinstance(result, Response) else result.value
        self._note(outcome, request)
        return receive(result, request)

    async def _await_download(self, download: Callable[..., Any], request: Request) -> Any:
        if journey.under_way() or request.url.endswith("/robots.txt"):
            return await download(request)  # it is not the spider that wants this
        try:
            response = await download(request)
        except Exception as error:
            self._note(error, request)
            raise
        self._note(response, request)
        return response

    def _note(self, outcome: Response | BaseException, request: Request) -> None:
        keys = self._pages.keys
        if _has_failed(outcome, request):
            failed = FailedRequest(mark_of(request), request.meta.get(PART))
            self.requests[keys.before_redirects(request)] = failed
        elif isinstance(outcome, IgnoreRequest):
            self._pages.note_empty(request)
        elif self.requests:  # the spider may have tried again
            self.requests.pop(keys.before_redirects(request), None)


def _has_failed(outcome: Response | BaseException, request: Request) -> bool:
    if isinstance(outcome, IgnoreRequest):
        # Scrapy leaves out pages on purpose, for robots.txt or another domain. It also gives up.
        return "max redirections" in str(outcome) or _must_exist(request)
    if not isinstance(outcome, Response):
        return True
    if outcome.status in NOT_FOUND:
        return _must_exist(request)
    return outcome.status >= 400


def _must_exist(request: Request) -> bool:
    mark = mark_of(request)
    return mark.is_start or mark.is_next_page
