"""One history within one transaction."""

import sqlite3
import struct
import time
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from scrapy_dedup.history.base import Entry, LiveRun, State
from scrapy_dedup.history.sqlite import statements as sql
from scrapy_dedup.identity.rule import FINGERPRINT_SIZE

_ENTRY = f">{FINGERPRINT_SIZE}sQQ"
"""A fingerprint and two times. The digest follows, and is as long in all of a history."""


class Transaction:
    """Runs statements that share the named `values`, such as `:history` and `:now`."""

    def __init__(self, db: sqlite3.Connection, label: str, *, create: bool) -> None:
        query = "SELECT number, clock FROM histories WHERE label = ?"
        number, clock = db.execute(query, [label]).fetchone() or (None, 0)
        if create and number is None:
            number = db.execute("INSERT INTO histories (label) VALUES (?)", [label]).lastrowid
        self.db = db
        self.now = time.time_ns() // 1_000
        self.values: dict[str, Any] = {
            "history": number,
            "now": self.now,
            "first_seen": max(self.now, clock + 1),
        }

    def execute(self, statement: str, **values: Any) -> sqlite3.Cursor:
        return self.db.execute(statement, self.values | values)

    def value(self, query: str, **values: Any) -> Any:
        """The first column of the first row, or None."""
        row = self.execute(query, **values).fetchone()
        return row and row[0]

    def load_batch(self, identities: Sequence[bytes]) -> None:
        self.values["batch"] = b"".join(identities)
        self.values["count"] = len(identities)
        self.values["width"] = len(identities[0])

    def advance_clock(self) -> None:
        """Use up one value of `seen` for each identity in the batch."""
        self.execute(
            "UPDATE histories SET clock = :first_seen + :count - 1 WHERE number = :history"
        )

    def mark(self, name: str) -> Any:
        return self.value("SELECT value FROM marks WHERE history = :history AND name = :n", n=name)

    def set_mark(self, name: str, value: Any) -> None:
        self.execute("REPLACE INTO marks VALUES (:history, :name, :value)", name=name, value=value)

    def state(self) -> State:
        found = self.execute("SELECT items, last_run FROM histories WHERE number = :history")
        items, last_run = found.fetchone() or (0, None)
        runs = {
            run: LiveRun(renewed, expires, bool(sole))
            for run, renewed, expires, sole in self.execute(sql.LIVE_RUNS)
        }
        return State(self.now, items, last_run, runs)

    def entries(self, scope: str) -> list[Entry]:
        count, text = self.execute(
            "SELECT count(*), group_concat("
            "printf('%s%016x%016x%s', hex(fingerprint), seen, delivered, hex(digest)), '')"
            f" FROM entries WHERE {scope} AND delivered"
        ).fetchone()
        if not count:
            return []
        data = bytes.fromhex(text)
        digest_size = len(data) // count - struct.calcsize(_ENTRY)
        return list(map(Entry._make, struct.iter_unpack(f"{_ENTRY}{digest_size}s", data)))

    def replace_details(self, details: Sequence[bytes]) -> None:
        """Give the batch's entries these details, or none."""
        if self.value(sql.ANY_DETAILS):
            self.execute(f"DELETE FROM details WHERE {sql.IN_BATCH}")
        if any(details):
            starts = accumulate(map(len, details), initial=0)
            offsets = b"".join(b"%0*d" % (sql.OFFSET_DIGITS, start) for start in starts)
            self.execute(sql.WRITE_DETAILS, details=b"".join(details), offsets=offsets)

    def forget(self, scope: str) -> int:
        return self.execute(
            f"UPDATE entries SET delivered = 0 WHERE {scope} AND delivered"
        ).rowcount

    def prune(self, scope: str) -> None:
        """Delete the entries that have neither a delivery nor a live claim."""
        self.execute(f"DELETE FROM entries WHERE {scope} AND NOT delivered AND NOT {sql.CLAIMED}")
