"""One history's operations in SQLite.

A batch goes in as one blob and comes back as one row, so it takes a handful of steps and not one
an entry: each step gives up the GIL, and winning it back from a busy crawl takes milliseconds.
"""

import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, TypeVar

from scrapy_dedup.history.base import STATUSES, Entry, History, State, Status, Sweep
from scrapy_dedup.identity.rule import FINGERPRINT_SIZE

_PAGE = 2_000
_END = b"\xff" * (FINGERPRINT_SIZE + 1)
_T = TypeVar("_T")

_BATCH = f"""(
    WITH RECURSIVE positions(n) AS (
        SELECT 0 UNION ALL SELECT n + 1 FROM positions WHERE n + 1 < :count)
    SELECT n, substr(:batch, n * :width + 1, {FINGERPRINT_SIZE}) AS wanted,
        substr(:batch, n * :width + {FINGERPRINT_SIZE + 1}, :width - {FINGERPRINT_SIZE}) AS version
    FROM positions)"""
_FOUND = f"{_BATCH} CROSS JOIN entries ON history = :history AND fingerprint = wanted"
_IN_BATCH = f"history = :history AND fingerprint IN (SELECT wanted FROM {_BATCH})"
_IN_PAGE = "history = :history AND fingerprint >= :first AND fingerprint < :end"
_MERGE = "ON CONFLICT (history, fingerprint) DO UPDATE SET"

_KNOWN = "(delivered AND max(seen, delivered) > :now - :ttl)"
_CLAIMED = """(claim NOT NULL AND EXISTS (
    SELECT 1 FROM runs WHERE runs.history = :history AND run = claim AND expires > :now))"""
_LETTER = "CAST(substr(:letters, n + 1, 1) AS TEXT)"

_LOOK_UP = f"""
    SELECT group_concat(n || CASE
        WHEN claim IS NOT :run AND ({_KNOWN} AND digest = version OR {_CLAIMED}) THEN 's'
        WHEN {_KNOWN} THEN 'c' END)
    FROM {_FOUND}"""
_CLAIM = f"""
    INSERT INTO entries SELECT :history, wanted, :stamp + n, 0, x'', :run
    FROM {_BATCH} WHERE {_LETTER} != 's'
    {_MERGE} seen = excluded.seen, delivered = delivered * {_KNOWN}, claim = :run
    WHERE claim IS NOT :run"""
# Every such entry exists. An upsert is how SQLite before 3.33 updates from a join.
_REFRESH = f"""
    INSERT INTO entries SELECT :history, wanted, :stamp + n, 0, x'', NULL
    FROM {_BATCH} WHERE {_LETTER} = 's'
    {_MERGE} seen = excluded.seen WHERE {_KNOWN}"""
_RECORD = f"""
    INSERT INTO entries SELECT :history, wanted, :stamp + n, :now, version, NULL
    FROM {_BATCH} WHERE true
    {_MERGE} seen = CASE claim WHEN :run THEN seen ELSE excluded.seen END,
        delivered = :now, digest = excluded.digest, claim = nullif(claim, :run)"""
_PUT = f"""
    INSERT INTO entries VALUES (?, ?, ?, ?, ?, NULL)
    {_MERGE} seen = max(seen, excluded.seen), delivered = max(delivered, excluded.delivered),
        digest = CASE WHEN excluded.delivered > delivered THEN excluded.digest ELSE digest END"""
_SWEPT = """(max(seen, delivered) <= :expired_by OR seen < :seen_before
    OR delivered >= :delivered_since)"""


class _Transaction:
    """A history within one transaction. Its statements share the named `values`."""

    def __init__(self, db: sqlite3.Connection, label: str, write: bool) -> None:
        query = "SELECT number, clock FROM histories WHERE label = ?"
        found = db.execute(query, [label]).fetchone()
        if write and not found:
            found = db.execute("INSERT INTO histories (label) VALUES (?)", [label]).lastrowid, 0
        number, clock = found or (None, 0)
        now = time.time_ns() // 1_000
        self.db = db
        self.values: dict[str, Any] = {"history": number, "now": now, "stamp": max(now, clock + 1)}

    def execute(self, statement: str) -> sqlite3.Cursor:
        return self.db.execute(statement, self.values)

    def spend_stamps(self) -> None:
        self.execute("UPDATE histories SET clock = :stamp + :count - 1 WHERE number = :history")

    def entries(self, scope: str) -> list[Entry]:
        (text,) = self.execute(
            "SELECT group_concat(hex(fingerprint) || ' ' || seen || ' ' || delivered || ' ' ||"
            f" hex(digest)) FROM entries WHERE {scope} AND delivered"
        ).fetchone()
        rows = (row.split(" ") for row in text.split(",")) if text else ()
        return [
            Entry(bytes.fromhex(fingerprint), int(seen), int(delivered), bytes.fromhex(digest))
            for fingerprint, seen, delivered, digest in rows
        ]

    def forget(self, scope: str) -> int:
        return self.execute(
            f"UPDATE entries SET delivered = 0 WHERE {scope} AND delivered"
        ).rowcount

    def prune(self, scope: str) -> None:
        """Delete the entries that have neither a delivery nor a live claim."""
        self.execute(f"DELETE FROM entries WHERE {scope} AND NOT delivered AND NOT {_CLAIMED}")


class SQLiteHistory(History):
    def __init__(self, transact: Callable[..., Any], namespace: str, spec: Mapping[str, Any]):
        super().__init__(namespace, spec)
        self._transact = transact

    def state(self) -> State:
        def work(t: _Transaction) -> State:
            found = t.execute("SELECT items, last_run FROM histories WHERE number = :history")
            items, last_run = found.fetchone() or (0, None)
            live = "SELECT run, renewed FROM runs WHERE history = :history AND expires > :now"
            return State(t.values["now"], items, last_run, dict(t.execute(live)))

        return self._run(work, write=False)

    def pulse(self, run: bytes, lease: int) -> None:
        def work(t: _Transaction) -> None:
            t.execute("REPLACE INTO runs VALUES (:history, :run, :now, :now + :lease)")
            t.execute("UPDATE histories SET last_run = :now WHERE number = :history")

        self._run(work, run=run, lease=lease)

    def retire(self, run: bytes) -> None:
        def work(t: _Transaction) -> None:
            t.execute(
                "DELETE FROM runs WHERE history = :history AND (run = :run OR expires <= :now)"
            )
            t.execute(
                "DELETE FROM histories WHERE number = :history"
                " AND NOT EXISTS (SELECT 1 FROM runs WHERE history = :history)"
                " AND NOT EXISTS (SELECT 1 FROM entries WHERE history = :history)"
            )

        self._run(work, run=run)

    def check(
        self, identities: Sequence[bytes], run: bytes, *, ttl: int, claim: bool, refresh: bool
    ) -> list[Status]:
        def work(t: _Transaction) -> list[Status]:
            letters = t.values["letters"] = bytearray(b"n" * len(identities))
            (found,) = t.execute(_LOOK_UP).fetchone()
            for verdict in found.split(",") if found else ():
                letters[int(verdict[:-1])] = ord(verdict[-1])
            seen = letters.count(b"s")
            if claim and seen < len(letters):
                t.execute(_CLAIM)
            if refresh and seen:
                t.execute(_REFRESH)
            if claim or refresh:
                t.spend_stamps()
            return [STATUSES[letter] for letter in letters]

        return self._run(work, identities, write=claim or refresh, run=run, ttl=ttl)

    def record(self, identities: Sequence[bytes], run: bytes) -> None:
        def work(t: _Transaction) -> None:
            t.execute(_RECORD)
            t.spend_stamps()

        self._run(work, identities, run=run)

    def release(self, identities: Sequence[bytes], run: bytes) -> None:
        def work(t: _Transaction) -> None:
            ours = f"{_IN_BATCH} AND claim = :run"
            t.execute(f"DELETE FROM entries WHERE {ours} AND NOT delivered")
            t.execute(f"UPDATE entries SET claim = NULL WHERE {ours}")

        self._run(work, identities, run=run)

    def forget(self, identities: Sequence[bytes]) -> int:
        def work(t: _Transaction) -> int:
            forgotten = t.forget(_IN_BATCH)
            t.prune(_IN_BATCH)
            return forgotten

        return self._run(work, identities)

    def get(self, identities: Sequence[bytes]) -> list[Entry]:
        return self._run(lambda t: t.entries(_IN_BATCH), identities, write=False)

    def put(self, entries: Sequence[Entry]) -> None:
        self._run(lambda t: t.db.executemany(_PUT, [(t.values["history"], *e) for e in entries]))

    def scan(self) -> Iterator[Entry]:
        pages = self._walk(lambda t: t.entries(_IN_PAGE), 0, write=False)
        return chain.from_iterable(pages)

    def sweep(self, what: Sweep, start: float = 0) -> Iterator[tuple[int, int]]:
        def work(t: _Transaction) -> tuple[int, int]:
            t.values |= what._asdict()
            forgotten = t.forget(f"{_IN_PAGE} AND {_SWEPT}")
            t.prune(_IN_PAGE)
            return _PAGE, forgotten

        return self._walk(work, start, write=True)

    def _walk(self, work: Callable[[_Transaction], _T], start: float, write: bool) -> Iterator[_T]:
        """Run `work` on one page of entries after another."""

        def page(t: _Transaction) -> tuple[bytes, _T]:
            (t.values["end"],) = t.execute(
                "SELECT fingerprint FROM entries WHERE history = :history AND fingerprint >= :first"
                f" ORDER BY fingerprint LIMIT 1 OFFSET {_PAGE}"
            ).fetchone() or [_END]
            return t.values["end"], work(t)

        first = int(start * 2**32).to_bytes(4)
        while first != _END:
            first, result = self._run(page, write=write, first=first)
            yield result

    def _run(
        self,
        work: Callable[[_Transaction], _T],
        batch: Sequence[bytes] = (),
        *,
        write: bool = True,
        **values: Any,
    ) -> _T:
        if batch:
            values |= {"batch": b"".join(batch), "count": len(batch), "width": len(batch[0])}

        def transaction(db: sqlite3.Connection) -> _T:
            t = _Transaction(db, self.label, write)
            t.values |= values
            return work(t)

        return self._transact(transaction, write)  # type: ignore[no-any-return]
