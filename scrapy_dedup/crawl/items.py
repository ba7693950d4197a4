"""The items and exceptions that a project's own pipelines meet."""

from typing import Any

from scrapy.exceptions import DropItem

from scrapy_dedup.engine.pending import Status

_REASONS = {
    Status.SEEN: "Seen before",
    Status.REPEAT: "Repeated within this run",
    Status.NEW: "New, and kept for the baseline",
    Status.CHANGED: "Changed, and kept for the baseline",
}


class DuplicateItem(DropItem):
    """An item that the pipeline dropped. Scrapy logs it at DEBUG.

    Attributes:
        status: "seen" or "repeat". In baseline mode it may also be "new" or "changed".
        fingerprint: The item's 16 bytes.
    """

    def __init__(self, status: Status, fingerprint: bytes) -> None:
        super().__init__(f"{_REASONS[status]} (fingerprint {fingerprint.hex()})", "DEBUG")
        self.status = status
        self.fingerprint = fingerprint


class DropAndRemember(DropItem):
    """Raise this in a later pipeline to drop an item for good.

    After a plain DropItem, the next run offers the item again. After this one the item is
    recorded as if it had been delivered, so it comes again only if it changes.
    """

    def __init__(self, message: str = "Dropped for good", log_level: str | None = None) -> None:
        super().__init__(message, log_level)


class GoneItem(dict[str, Any]):
    """An item that the site no longer lists: its kept values, with the status "gone".

    It passes through the later pipelines and the feeds at the end of a complete crawl.

    Attributes:
        class_name: The name of its class in DEDUP_RULES, or None under the top-level rule.
    """

    class_name: str | None = None
