"""Writing the status, the fingerprint and the changes into an item, where that is asked for."""

from typing import Any

from itemadapter import ItemAdapter

from scrapy_dedup.crawl.settings import Config
from scrapy_dedup.engine.changes import Changes
from scrapy_dedup.engine.pending import Status
from scrapy_dedup.engine.plan import Plan
from scrapy_dedup.errors import ConfigError


def stamp(
    item: Any,
    config: Config,
    plan: Plan,
    status: Status,
    fingerprint: bytes = b"",
    changes: Changes | None = None,
) -> None:
    """Raises ConfigError if the item has no such field."""
    if config.status_field:
        _set(item, "DEDUP_STATUS_FIELD", config.status_field, status.value)
    if config.hash_field:
        _set(item, "DEDUP_HASH_FIELD", config.hash_field, fingerprint.hex() or None)
    if plan.changes_field:
        _set(item, "DEDUP_CHANGES_FIELD", plan.changes_field, changes or {})


def _set(item: Any, setting: str, field: str, value: Any) -> None:
    fields = item if isinstance(item, dict) else ItemAdapter(item)
    try:
        fields[field] = value
    except (KeyError, AttributeError, TypeError, ValueError):
        annotation = "dict" if isinstance(value, dict) else "str"
        raise ConfigError(
            f"{setting} = {field!r}: {type(item).__name__} has no such field that can be set. "
            f"Declare it: `{field} = scrapy.Field()` in an Item, or "
            f"`{field}: {annotation} | None = None` in any other class that is not frozen."
        ) from None
