"""Not downloading a page whose item would be dropped anyway."""

from collections.abc import Callable

from scrapy import Request
from scrapy.exceptions import IgnoreRequest

from scrapy_dedup.crawl.batcher import Batcher
from scrapy_dedup.crawl.lanes import Lane
from scrapy_dedup.crawl.session import Session
from scrapy_dedup.history.base import Status, logger

META_KEY = "dedup_item"


class Skipper:
    def __init__(self, session: Session, count: Callable[[Lane, str], None]) -> None:
        self._lanes = session.by_class
        self._count = count
        # Few requests are in the downloader at once, so waiting for more gains nothing.
        self._batcher = Batcher(session.look_up, enough=1)
        self._warned = False

    async def screen(self, request: Request) -> None:
        """Raise IgnoreRequest if the request's part of an item is known. In doubt, download."""
        part = request.meta[META_KEY]
        if part is None or (lane := self._lanes[type(part)]) is None:
            return
        if (identity := lane.rule.identify_part(part)) is None:
            self._warn(request, lane)
        elif await self._batcher.ask((lane, identity)) is Status.SEEN:
            self._count(lane, "requests_skipped")
            logger.debug("Skipped %s: its item was seen before.", request)
            request.errback = None  # a skip is no failure
            raise IgnoreRequest("Its item was seen before.")

    def _warn(self, request: Request, lane: Lane) -> None:
        if not self._warned:
            self._warned = True
            logger.warning(
                "%s is downloaded, since its %s does not settle the rule [%s]. To skip a page, "
                "the rule must select a key, and %s must hold that key and all watched fields. "
                "Under DEDUP_RULES it must be an instance of the item's class.",
                *(request, META_KEY, lane.rule, META_KEY),
            )
