"""Shorthands that the engine's tests share."""

from contextlib import closing

from scrapy_dedup import Deduplicator, Rule
from scrapy_dedup.history.urls import open_store

HOUR = 3_600
DAY = 24 * HOUR


def deliver(url, items, rule=None, **options):
    """What one whole run lets through."""
    with Deduplicator(rule, store=url, **options) as dedup:
        return list(dedup.filter(items))


def fingerprints(count, start=0):
    return [Rule().fingerprint(number) for number in range(start, start + count)]


def remembered(url):
    """How many items each history of a store holds."""
    with closing(open_store(url)) as store:
        return [history.state().items for history in store.histories()]
