"""What is noted in a request's meta, so that it outlasts redirects, retries and a JOBDIR."""

from typing import NamedTuple

from scrapy import Request

PART = "dedup_item"
EXEMPTION = "dedup_skip"
NEXT_PAGE = "dedup_next_page"
_MARK = "_dedup_page"


class Mark(NamedTuple):
    key: bytes = b""
    """What its page is remembered by. Empty while pages are not remembered."""
    is_start: bool = False
    is_next_page: bool = False
    continues_listing: bool = False
    """Whether a page with items yielded it, for the same callback."""
    lastmod: str = ""

    @property
    def may_be_item_page(self) -> bool:
        if self.is_start or self.is_next_page or self.continues_listing:
            return False
        return bool(self.key)


def mark_of(request: Request) -> Mark:
    found = request.meta.get(_MARK)
    if found is None:
        return Mark(is_start=bool(request.meta.get("is_start_request")))
    return Mark(*found)


def set_mark(request: Request, mark: Mark) -> None:
    """Even an empty mark may be needed, since the meta may be a copy of another request's."""
    if mark != mark_of(request):
        request.meta[_MARK] = tuple(mark)
