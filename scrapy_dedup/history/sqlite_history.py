"""One history's operations in SQLite.

A batch takes a handful of statements, not one a row: each statement gives up the GIL, and
winning it back from a busy crawl takes milliseconds.
"""

import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, TypeVar

from scrapy_dedup.history.base import Entry, History, State, Status, Sweep
from scrapy_dedup.identity.rule import FINGERPRINT_SIZE

_PAGE = 2_000
_END = b"\xff" * (FINGERPRINT_SIZE + 1)
_T = TypeVar("_T")

_Row = tuple[int, int, bytes, bytes | None]
"""Seen, delivered (zero if never), digest and claim."""
_ABSENT: _Row = (0, 0, b"", None)


class _Transaction:
    """A history within one transaction: rows are loaded, changed in memory, and saved at once."""

    def __init__(self, db: sqlite3.Connection, label: str, write: bool) -> None:
        self.db = db
        self.now = time.time_ns() // 1_000
        query = "SELECT number, items, clock, last_run FROM histories WHERE label = ?"
        found = db.execute(query, [label]).fetchone()
        if write and not found:
            db.execute("INSERT INTO histories (label) VALUES (?)", [label])
            found = db.execute(query, [label]).fetchone()
        self.number, self.items, self.clock, self.last_run = found or (None, 0, 0, None)
        self.rows: dict[bytes, _Row] = {}
        self._changed: dict[bytes, _Row] = {}

    def live_runs(self) -> dict[bytes, int]:
        query = "SELECT run, renewed FROM runs WHERE history = ? AND expires > ?"
        return dict(self.db.execute(query, [self.number, self.now]))

    def stamp(self) -> int:
        self.clock = max(self.now, self.clock + 1)
        return int(self.clock)

    def load(self, identities: Sequence[bytes]) -> list[bytes]:
        """Load the rows of these identities, and return their fingerprints."""
        fingerprints = [identity[:FINGERPRINT_SIZE] for identity in identities]
        self.select(f"fingerprint IN ({','.join('?' * len(fingerprints))})", fingerprints)
        return fingerprints

    def select(self, condition: str, values: Sequence[Any]) -> None:
        # The rows come through a function of ours, so that one step fetches them all.
        def keep(fingerprint: bytes, *row: Any) -> None:
            self.rows[fingerprint] = row

        self.db.create_function("keep", 5, keep)
        self.db.execute(
            "SELECT count(keep(fingerprint, seen, delivered, digest, claim)) FROM entries"
            f" WHERE history = ? AND {condition}",
            [self.number, *values],
        ).fetchone()

    def write(self, fingerprint: bytes, row: _Row) -> None:
        """Replace a loaded row. One with neither a delivery nor a claim is deleted."""
        self.items += bool(row[1]) - bool(self.rows.get(fingerprint, _ABSENT)[1])
        self.rows[fingerprint] = self._changed[fingerprint] = row

    def undeliver(self, fingerprint: bytes, live: Mapping[bytes, int]) -> None:
        seen, _, _, claim = self.rows[fingerprint]
        self.write(fingerprint, (seen, 0, b"", claim if claim in live else None))

    def entries(self) -> list[Entry]:
        return [Entry(key, *row[:3]) for key, row in self.rows.items() if row[1]]

    def save(self) -> None:
        kept = [(key, *row) for key, row in self._changed.items() if row[1] or row[3]]
        if kept:
            self.db.execute(
                f"REPLACE INTO entries SELECT {self.number}, * FROM"
                f" (VALUES {','.join(['(?,?,?,?,?)'] * len(kept))})",
                list(chain.from_iterable(kept)),
            )
        if gone := [key for key, row in self._changed.items() if not (row[1] or row[3])]:
            self.db.execute(
                "DELETE FROM entries WHERE history = ?"
                f" AND fingerprint IN ({','.join('?' * len(gone))})",
                [self.number, *gone],
            )
        self.db.execute(
            "UPDATE histories SET items = ?, clock = ?, last_run = ? WHERE number = ?",
            [self.items, self.clock, self.last_run, self.number],
        )


class SQLiteHistory(History):
    def __init__(self, transact: Callable[..., Any], namespace: str, spec: Mapping[str, Any]):
        super().__init__(namespace, spec)
        self._transact = transact

    def state(self) -> State:
        return self._run(lambda t: State(t.now, t.items, t.last_run, t.live_runs()), write=False)

    def pulse(self, run: bytes, lease: int) -> None:
        def work(t: _Transaction) -> None:
            t.db.execute(
                "REPLACE INTO runs VALUES (?,?,?,?)", [t.number, run, t.now, t.now + lease]
            )
            t.last_run = t.now

        self._run(work)

    def retire(self, run: bytes) -> None:
        def work(t: _Transaction) -> None:
            t.db.execute(
                "DELETE FROM runs WHERE history = ? AND (run = ? OR expires <= ?)",
                [t.number, run, t.now],
            )
            t.db.execute(
                "DELETE FROM histories WHERE number = ?"
                " AND NOT EXISTS (SELECT 1 FROM runs WHERE history = number)"
                " AND NOT EXISTS (SELECT 1 FROM entries WHERE history = number)",
                [t.number],
            )

        self._run(work)

    def check(
        self, identities: Sequence[bytes], run: bytes, *, ttl: int, claim: bool, refresh: bool
    ) -> list[Status]:
        def work(t: _Transaction) -> list[Status]:
            live, expired_by, statuses = t.live_runs(), t.now - ttl, []
            for fingerprint, identity in zip(t.load(identities), identities, strict=True):
                seen, delivered, digest, owner = t.rows.get(fingerprint, _ABSENT)
                known = delivered and max(seen, delivered) > expired_by
                status = Status.CHANGED if known else Status.NEW
                if owner != run and ((known and fingerprint + digest == identity) or owner in live):
                    status = Status.SEEN
                    if known and refresh:
                        t.write(fingerprint, (t.stamp(), delivered, digest, owner))
                elif claim and owner != run:
                    last = (delivered, digest) if known else (0, b"")
                    t.write(fingerprint, (t.stamp(), *last, run))
                statuses.append(status)
            return statuses

        return self._run(work, write=claim or refresh)

    def record(self, identities: Sequence[bytes], run: bytes) -> None:
        def work(t: _Transaction) -> None:
            for fingerprint, identity in zip(t.load(identities), identities, strict=True):
                seen, _, _, owner = t.rows.get(fingerprint, _ABSENT)
                seen, owner = (seen, None) if owner == run else (t.stamp(), owner)
                t.write(fingerprint, (seen, t.now, identity[FINGERPRINT_SIZE:], owner))

        self._run(work)

    def release(self, identities: Sequence[bytes], run: bytes) -> None:
        def work(t: _Transaction) -> None:
            t.load(identities)
            for fingerprint, (seen, delivered, digest, owner) in t.rows.items():
                if owner == run:
                    t.write(fingerprint, (seen, delivered, digest, None))

        self._run(work)

    def forget(self, identities: Sequence[bytes]) -> int:
        def work(t: _Transaction) -> int:
            t.load(identities)
            live, entries = t.live_runs(), t.entries()
            for entry in entries:
                t.undeliver(entry.fingerprint, live)
            return len(entries)

        return self._run(work)

    def get(self, identities: Sequence[bytes]) -> list[Entry]:
        def work(t: _Transaction) -> list[Entry]:
            t.load(identities)
            return t.entries()

        return self._run(work, write=False)

    def put(self, entries: Sequence[Entry]) -> None:
        def work(t: _Transaction) -> None:
            t.load([entry.fingerprint for entry in entries])
            for entry in entries:
                seen, delivered, digest, owner = t.rows.get(entry.fingerprint, _ABSENT)
                if entry.delivered > delivered:
                    delivered, digest = entry.delivered, entry.digest
                t.write(entry.fingerprint, (max(seen, entry.seen), delivered, digest, owner))

        self._run(work)

    def scan(self) -> Iterator[Entry]:
        return chain.from_iterable(self._walk(_Transaction.entries, 0, write=False))

    def sweep(self, what: Sweep, start: float = 0) -> Iterator[tuple[int, int]]:
        def work(t: _Transaction) -> tuple[int, int]:
            live, before = t.live_runs(), t.items
            for fingerprint, (seen, delivered, _, owner) in t.rows.items():
                if (
                    max(seen, delivered) <= what.expired_by
                    or seen < what.seen_before
                    or delivered >= what.delivered_since
                    or not (delivered or owner in live)
                ):
                    t.undeliver(fingerprint, live)
            return len(t.rows), before - t.items

        return self._walk(work, start, write=True)

    def _walk(self, work: Callable[[_Transaction], _T], start: float, write: bool) -> Iterator[_T]:
        """Run `work` on one page of rows after another."""
        first = int(start * 2**32).to_bytes(4)

        def page(t: _Transaction) -> tuple[bytes, _T]:
            (end,) = t.db.execute(
                "SELECT fingerprint FROM entries WHERE history = ? AND fingerprint >= ?"
                " ORDER BY fingerprint LIMIT 1 OFFSET ?",
                [t.number, first, _PAGE],
            ).fetchone() or [_END]
            t.select("fingerprint >= ? AND fingerprint < ?", [first, end])
            return end, work(t)

        while first != _END:
            first, result = self._run(page, write)
            yield result

    def _run(self, work: Callable[[_Transaction], _T], write: bool = True) -> _T:
        def transaction(db: sqlite3.Connection) -> _T:
            t = _Transaction(db, self.label, write)
            result = work(t)
            if write:
                t.save()
            return result

        return self._transact(transaction, write)  # type: ignore[no-any-return]
