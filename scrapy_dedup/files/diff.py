"""What is new, gone and changed between two feeds."""

import marshal
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

from scrapy_dedup.files import scratch
from scrapy_dedup.files.feed import Feed
from scrapy_dedup.files.keys import Keys
from scrapy_dedup.files.records import Item
from scrapy_dedup.identity import paths
from scrapy_dedup.identity.canonical import encode
from scrapy_dedup.identity.fingerprints import FingerprintSet
from scrapy_dedup.identity.rule import FINGERPRINT_SIZE, Rule

_ONLY = "SELECT item FROM {} WHERE key NOT IN (SELECT key FROM {}) ORDER BY rowid"
_BOTH = """
    SELECT old.item, new.item FROM new CROSS JOIN old USING (key)
    WHERE old.item != new.item ORDER BY new.rowid
"""
_PLAIN_MARSHAL = 2
"""The last version that writes equal values alike, however they share objects."""


@dataclass(frozen=True)
class Difference:
    status: str
    item: Item
    changes: dict[str, tuple[Any, Any]] = field(default_factory=dict)
    """The old and the new value of each path that changed."""


def diff(feed: Feed, keys: Keys) -> Iterator[Difference]:
    """The new, then the gone, then the changed records of a feed of two files.

    Within a file the first copy of a key decides.
    """
    with scratch.database() as database:
        with feed.files() as files:
            for table, batches in zip(("old", "new"), files, strict=True):
                database.execute(f"CREATE TABLE {table} (key BLOB, item BLOB)")
                seen = FingerprintSet()
                for batch in keys.watch(batches):
                    items, identities = batch.parse(None), keys.identify(batch)
                    first = compress(zip(identities, items, strict=True), map(seen.add, identities))
                    database.executemany(
                        f"INSERT INTO {table} VALUES (?, ?)",
                        (
                            (identity[:FINGERPRINT_SIZE], marshal.dumps(item, _PLAIN_MARSHAL))
                            for identity, item in first
                        ),
                    )
                database.execute(f"CREATE INDEX {table}_key ON {table} (key)")
        keys.check()
        for status, tables in (("new", ("new", "old")), ("gone", ("old", "new"))):
            for (item,) in database.execute(_ONLY.format(*tables)):
                yield Difference(status, marshal.loads(item))
        for pair in database.execute(_BOTH):
            old, new = map(marshal.loads, pair)
            if changed := _changed(keys.rule, old, new):
                values = {path: (paths.get(old, path), paths.get(new, path)) for path in changed}
                yield Difference("changed", new, values)


def _changed(rule: Rule, old: Item, new: Item) -> list[str]:
    """The paths that differ once the rule has excluded and normalised what it names."""
    if rule.watch:
        views = zip(rule.watched(old), rule.watched(new), strict=True)
        return [path for before, after in views for path in _unequal(before, after, "")]
    return list(_unequal(rule.whole(old), rule.whole(new), ""))


def _unequal(old: Any, new: Any, prefix: str) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for name in new | old:
            yield from _unequal(old.get(name), new.get(name), f"{prefix}{name}.")
    elif (old != new) if type(old) is str else encode(old) != encode(new):
        yield prefix[:-1]
