"""What kept a crawl from seeing all of its site."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from scrapy.settings import BaseSettings

from scrapy_dedup.crawl import journey
from scrapy_dedup.crawl.internals import Internals
from scrapy_dedup.crawl.pages import GONE_FOR_GOOD, Pages, is_start_request, mark_of
from scrapy_dedup.crawl.skipping import PART


def is_resumed(settings: BaseSettings) -> bool:
    """Whether an earlier run has used the JOBDIR. Ask before the scheduler is built."""
    if not settings["JOBDIR"]:
        return False
    return any(path.is_file() for path in Path(settings["JOBDIR"]).rglob("*"))


class Failures:
    """Counts the callbacks that raised, and the requests that failed for good."""

    def __init__(self, crawler: Crawler, scrapy: Internals, pages: Pages) -> None:
        self.callbacks = 0
        self.requests: dict[bytes, Any] = {}
        """For the key of each failed page, the part of an item that its request carried."""
        self._pages = pages
        scrapy.hook(receive_download=self._receive, await_download=self._await_download)
        crawler.signals.connect(self._callback_raised, signals.spider_error)

    def __bool__(self) -> bool:
        return bool(self.callbacks or self.requests)

    def _callback_raised(self) -> None:
        self.callbacks += 1

    def _receive(self, receive: Callable[..., Any], result: Any, request: Request) -> Any:
        self._note(result if isinstance(result, Response) else result.value, request)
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
        if _has_failed(outcome, request):
            self.requests[self._pages.key_before_redirects(request)] = request.meta.get(PART)
        elif self.requests and isinstance(outcome, Response):  # the spider may have tried again
            self.requests.pop(self._pages.key_before_redirects(request), None)


def _has_failed(outcome: Response | BaseException, request: Request) -> bool:
    if isinstance(outcome, IgnoreRequest):
        # Scrapy leaves out pages on purpose, for robots.txt or another domain. It also gives up.
        return "max redirections" in str(outcome) or is_start_request(request)
    if not isinstance(outcome, Response):
        return True
    if outcome.status not in GONE_FOR_GOOD:
        return outcome.status >= 400
    mark = mark_of(request)
    return is_start_request(request) or bool(mark and mark.is_next_page)
