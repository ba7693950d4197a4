"""Make a scheduled Scrapy spider yield only new items, and never lose one."""

from importlib import import_module
from typing import TYPE_CHECKING

from scrapy_dedup.errors import ConfigError, DedupError, ItemError, StoreError

if TYPE_CHECKING:
    from scrapy_dedup.crawl.addon import Addon
    from scrapy_dedup.crawl.pipeline import DedupPipeline, DuplicateItem
    from scrapy_dedup.deduplicator import Deduplicator
    from scrapy_dedup.identity.rule import Rule

__all__ = [
    "Addon",
    "ConfigError",
    "DedupError",
    "DedupPipeline",
    "Deduplicator",
    "DuplicateItem",
    "ItemError",
    "Rule",
    "StoreError",
]

# Loaded on first use: every `scrapy` call imports this package, and the engine needs no Scrapy.
_MODULES = {
    "Addon": "crawl.addon",
    "DedupPipeline": "crawl.pipeline",
    "Deduplicator": "deduplicator",
    "DuplicateItem": "crawl.pipeline",
    "Rule": "identity.rule",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
