"""Find the records that may differ, so that only those are stored and compared.

A *version* is a record's key with a digest of its content. One that both files have cancels out.
"""

import sqlite3
from functools import partial
from itertools import compress
from operator import and_, not_, or_
from typing import NamedTuple

from scrapy_dedup.errors import ItemError
from scrapy_dedup.files import scratch
from scrapy_dedup.files.records import Batch
from scrapy_dedup.files.scan import Scan
from scrapy_dedup.identity.fingerprints import FingerprintSet
from scrapy_dedup.identity.rule import FINGERPRINT_SIZE, Rule

_OTHER_SIDE = {"old": "new", "new": "old"}
_HALF = FINGERPRINT_SIZE // 2


class _Held(NamedTuple):
    """The first copy of each version in one batch."""

    side: str
    identities: list[bytes]
    versions: list[bytes]
    texts: list[bytes]


class _Unchanged:
    """Finds the records whose watched values are as before, so that they need not be stored.

    It passes over a key with several records, as two of those may have swapped their values.
    """

    def __init__(self) -> None:
        self._keys = {side: FingerprintSet() for side in _OTHER_SIDE}
        self._watched = {side: FingerprintSet() for side in _OTHER_SIDE}
        self._shared_keys = FingerprintSet()

    def add(self, held: _Held) -> None:
        is_first = self._keys[held.side].add_all(held.identities)
        self._shared_keys.add_all(compress(held.identities, map(not_, is_first)))
        self._watched[held.side].add_all(identity[_HALF:] for identity in held.identities)

    def find(self, held: _Held) -> list[bool]:
        other = self._watched[_OTHER_SIDE[held.side]]
        same = other.has_all(identity[_HALF:] for identity in held.identities)
        shared = self._shared_keys.has_all(held.identities)
        return list(map(and_, same, map(not_, shared)))


def store_differing(scan: Scan, rule: Rule, database: sqlite3.Connection) -> None:
    """Fill the tables `old` and `new` with one record for each version that may differ."""
    seen = {side: FingerprintSet() for side in _OTHER_SIDE}
    unchanged = _Unchanged() if rule.watch else None
    with scratch.Spool[_Held]() as spool:
        with scan.files(partial(_versions, rule)) as files:
            for side, chunks in zip(("old", "new"), files, strict=True):
                for chunk in chunks:
                    identities, versions = chunk.result
                    is_first = seen[side].add_all(versions)
                    columns = (identities, versions, chunk.records.texts)
                    held = _Held(side, *(list(compress(column, is_first)) for column in columns))
                    spool.put(held)
                    if unchanged:
                        unchanged.add(held)

        for side in seen:
            database.execute(f"CREATE TABLE {side} (key BLOB, text BLOB)")
        for held in spool.drain():
            cancelled = seen[_OTHER_SIDE[held.side]].has_all(held.versions)
            if unchanged:
                cancelled = list(map(or_, cancelled, unchanged.find(held)))
            records = compress(zip(held.identities, held.texts, strict=True), map(not_, cancelled))
            rows = [(identity[:FINGERPRINT_SIZE], text) for identity, text in records]
            database.executemany(f"INSERT INTO {held.side} VALUES (?, ?)", rows)
    for side in seen:
        database.execute(f"CREATE INDEX {side}_key ON {side} (key)")


def _versions(rule: Rule, batch: Batch, identities: list[bytes]) -> tuple[list[bytes], list[bytes]]:
    """The identities, and the versions. A rule that compares all fields has one a key."""
    if not rule.selective:
        return identities, [identity[-FINGERPRINT_SIZE:] for identity in identities]
    pairs = zip(identities, _whole_digests(rule, batch), strict=True)
    return identities, [identity[:_HALF] + digest[:_HALF] for identity, digest in pairs]


def _whole_digests(rule: Rule, batch: Batch) -> list[bytes]:
    views = batch.items()
    if rule.exclude or "normalize" in rule.spec:
        views = batch.apply(rule.whole, views)
    try:
        return Rule().identify_all(views)[0]
    except ItemError:  # again, for the line
        return batch.apply(Rule().fingerprint, views)
