"""Pair the records that may differ by their key, and compare them path by path."""

import logging
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import product, takewhile
from typing import Any, NamedTuple

from scrapy_dedup.files import scratch
from scrapy_dedup.files.diff.versions import store_differing
from scrapy_dedup.files.reading.feed import Feed
from scrapy_dedup.files.records import Item
from scrapy_dedup.files.scan import Scan
from scrapy_dedup.identity import paths
from scrapy_dedup.identity.canonical import encode
from scrapy_dedup.identity.differences import unequal_paths
from scrapy_dedup.identity.rule import Rule

logger = logging.getLogger(__name__)

_FETCHED = 200
_MOST_PAIRS = 2_500
"""Under a key with more possible pairs than this, records are paired in sorted order."""
_UNPAIRED = "SELECT text FROM {} WHERE key NOT IN (SELECT key FROM {}) ORDER BY rowid"
_PAIRED = "SELECT old.text, new.text FROM new CROSS JOIN old USING (key) ORDER BY new.rowid"
_SHARED_KEYS = """
    SELECT key FROM old GROUP BY key HAVING count(*) > 1
    UNION SELECT key FROM new GROUP BY key HAVING count(*) > 1
"""


@dataclass(frozen=True)
class Difference:
    """A record that is "new", "gone" or "changed"."""

    status: str
    item: Item
    changes: dict[str, tuple[Any, Any]] = field(default_factory=dict)
    """The old and the new value of each path that changed."""


class _Stored(NamedTuple):
    rowid: int
    item: Item


def diff(scan: Scan, rule: Rule) -> Iterator[Difference]:
    """The new, then the gone, then the changed records of a scan of two files."""
    feed = scan.feed
    with scratch.database() as database:
        store_differing(scan, rule, database)
        _pair_within_shared_keys(database, feed, rule)
        for status, tables in (("new", ("new", "old")), ("gone", ("old", "new"))):
            for (item,) in _fetch(database.execute(_UNPAIRED.format(*tables)), feed):
                yield Difference(status, item)
        for old, new in _fetch(database.execute(_PAIRED), feed):
            changes = {
                path: (paths.get(old, path), paths.get(new, path))
                for path in changed_paths(rule, old, new)
            }
            if changes:
                yield Difference("changed", new, changes)


def changed_paths(rule: Rule, old: Item, new: Item) -> list[str]:
    """The paths that differ once the rule has excluded and normalised what it names."""
    if not rule.watch:
        return unequal_paths([rule.whole(old)], [rule.whole(new)])
    return unequal_paths(rule.watched(old), rule.watched(new))


def _pair_within_shared_keys(database: sqlite3.Connection, feed: Feed, rule: Rule) -> None:
    """Where a key has several records, give each pair of an old and a new one a key of its own."""

    def load(side: str, key: bytes) -> list[_Stored]:
        rows = database.execute(f"SELECT rowid, text FROM {side} WHERE key = ?", [key]).fetchall()
        items = feed.parse([text for _, text in rows])
        stored = [_Stored(rowid, item) for (rowid, _), item in zip(rows, items, strict=True)]
        # Sorted by content, so that the order of the files does not matter.
        return sorted(stored, key=lambda each: encode(rule.whole(each.item)))

    def rename(side: str, stored: _Stored, key: bytes) -> None:
        database.execute(f"UPDATE {side} SET key = ? WHERE rowid = ?", [key, stored.rowid])

    database.execute(f"CREATE TABLE shared AS {_SHARED_KEYS}")
    count = 0
    for (key,) in database.execute("SELECT key FROM shared"):
        olds = load("old", key)
        news = load("new", key)
        if not olds or not news:
            continue
        count += 1
        for side in ("old", "new"):
            database.execute(f"UPDATE {side} SET key = ? WHERE key = ?", [side.encode(), key])
        for old, new in _closest_pairs(rule, olds, news):
            pair_key = key + old.rowid.to_bytes(8)
            rename("old", old, pair_key)
            rename("new", new, pair_key)
    if count:
        logger.info(
            "Several differing records share a key (%s such keys), so each was paired with the "
            "one most like it. To pair them exactly, add the field that tells them apart to "
            "--fields.",
            f"{count:,}",
        )


def _closest_pairs(
    rule: Rule, olds: list[_Stored], news: list[_Stored]
) -> Iterator[tuple[_Stored, _Stored]]:
    """Pair as many records as the shorter side has, those that differ least first."""

    def distance(pair: tuple[_Stored, _Stored]) -> tuple[int, int, int]:
        old, new = (stored.item for stored in pair)
        differing = unequal_paths([rule.whole(old)], [rule.whole(new)])
        # What tells records apart, such as a size, is not watched, and tends to come first.
        unwatched = [path for path in differing if not paths.is_within(path, rule.watch)]
        alike = takewhile(lambda name: old.get(name) == new[name], new)
        return len(unwatched), len(differing), -len(list(alike))

    if len(olds) * len(news) > _MOST_PAIRS:
        yield from zip(olds, news, strict=False)
        return
    paired_olds = set()
    paired_news = set()
    for old, new in sorted(product(olds, news), key=distance):
        if old.rowid not in paired_olds and new.rowid not in paired_news:
            paired_olds.add(old.rowid)
            paired_news.add(new.rowid)
            yield old, new


def _fetch(cursor: sqlite3.Cursor, feed: Feed) -> Iterator[tuple[Item, ...]]:
    """Each row of texts as a row of items."""
    for rows in iter(partial(cursor.fetchmany, _FETCHED), []):
        columns = [feed.parse(list(texts)) for texts in zip(*rows, strict=True)]
        yield from zip(*columns, strict=True)
