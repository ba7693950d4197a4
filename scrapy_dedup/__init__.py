"""Make a scheduled Scrapy spider yield only new items, and never lose one."""

from importlib import import_module
from typing import TYPE_CHECKING

from scrapy_dedup.errors import ConfigError, DedupError, ItemError, StoreError

if TYPE_CHECKING:
    from scrapy_dedup.api.claim import Claim
    from scrapy_dedup.api.deduplicator import Deduplicator
    from scrapy_dedup.crawl.addon import Addon
    from scrapy_dedup.crawl.items import DropAndRemember, DuplicateItem, GoneItem
    from scrapy_dedup.crawl.pipeline import DedupPipeline
    from scrapy_dedup.identity.rule import Rule

__all__ = [
    "Addon",
    "Claim",
    "ConfigError",
    "DedupError",
    "DedupPipeline",
    "Deduplicator",
    "DropAndRemember",
    "DuplicateItem",
    "GoneItem",
    "ItemError",
    "Rule",
    "StoreError",
]

# Loaded on first use: every `scrapy` call imports this package, and the engine needs no Scrapy.
_MODULES = {
    "Addon": "crawl.addon",
    "Claim": "api.claim",
    "DedupPipeline": "crawl.pipeline",
    "Deduplicator": "api.deduplicator",
    "DropAndRemember": "crawl.items",
    "DuplicateItem": "crawl.items",
    "GoneItem": "crawl.items",
    "Rule": "identity.rule",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
