"""One item's way through the pipelines and feeds."""

from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from scrapy_dedup.engine.gone import Presence
from scrapy_dedup.engine.pending import PendingItem

if TYPE_CHECKING:
    from scrapy_dedup.crawl.pages import Page


class Journey:
    """Pipelines may copy an item, so it is followed by the task that carries it, not by its id."""

    is_over = False
    page: "Page | None" = None
    pending: PendingItem | None = None
    """Set by the pipeline, if there is something to record once the item has arrived."""
    gone_from: Presence | None = None
    """For a gone item, who forgets it once it has arrived."""
    fingerprint = b""
    doubts_before = 0
    """How often the crawl had taken back its deliveries when this item set out."""
    fault: str | None = None
    is_in_a_feed = False
    media_requests: list[Any] | None = None


current: ContextVar[Journey | None] = ContextVar("scrapy_dedup_journey", default=None)


def under_way() -> Journey | None:
    """The journey of the item that the running task carries."""
    journey = current.get()
    if journey is None or journey.is_over:
        return None
    return journey
