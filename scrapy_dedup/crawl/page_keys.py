"""What tells pages apart, and what tells their callbacks apart."""

from hashlib import blake2b

from scrapy import Request
from scrapy.crawler import Crawler

from scrapy_dedup.crawl.marks import mark_of
from scrapy_dedup.identity.rule import FINGERPRINT_SIZE

_SCRAPYS_FINGERPRINT_SIZE = 20
# Meta keys that say how a page is fetched, and not what for.
_PLUMBING = (
    "_",
    "dedup_",
    "depth",
    "download_",
    "is_start_request",
    "proxy",
    "redirect_",
    "retry_",
)


class PageKeys:
    def __init__(self, crawler: Crawler) -> None:
        self._fingerprinter = crawler.request_fingerprinter

    def of_link(self, request: Request) -> bytes:
        """The key for a request that a callback has just yielded.

        With `dont_filter`, one page may serve many items, as a seller's page does for each of
        their offers. What the request carries then tells which item it is for.
        """
        key = self._of_request(request)
        if not request.dont_filter:
            return key
        meta = request.meta.items()
        carried = {name: value for name, value in meta if not str(name).startswith(_PLUMBING)}
        return _hash(key + ascii([request.cb_kwargs, carried]).encode())

    def before_redirects(self, request: Request) -> bytes:
        return mark_of(request).key or self._of_request(request)

    def is_retry(self, request: Request, earlier: Request) -> bool:
        """Whether a spider asks for the same page once more, as after a block page."""
        if request.url != earlier.url:
            return False
        return self._of_request(request) == self._of_request(earlier)

    def _of_request(self, request: Request) -> bytes:
        fingerprint = self._fingerprinter.fingerprint(request)
        if len(fingerprint) == _SCRAPYS_FINGERPRINT_SIZE:  # a hash already
            return fingerprint[:FINGERPRINT_SIZE]
        return _hash(fingerprint)


def callback_of(request: Request) -> object:
    """What handles a request. A CrawlSpider has one callback, and tells its rules by number."""
    name = getattr(request.callback, "__name__", "parse")
    return name, request.meta.get("rule")


def _hash(data: bytes) -> bytes:
    return blake2b(data, digest_size=FINGERPRINT_SIZE).digest()
