"""One history's operations in SQLite."""

import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeVar

from scrapy_dedup.history.base import (
    EVERYTHING,
    TICK,
    Amendment,
    Answer,
    Entry,
    History,
    Selection,
    State,
    View,
    ViewUnavailable,
)
from scrapy_dedup.history.sqlite import statements as sql
from scrapy_dedup.history.sqlite.transaction import Transaction
from scrapy_dedup.identity.rule import FINGERPRINT_SIZE

if TYPE_CHECKING:
    from scrapy_dedup.history.sqlite.store import SQLiteStore

_PAGE_SIZE = 2_000
_AFTER_ALL = b"\xff" * (FINGERPRINT_SIZE + 1)
_POLL_SECONDS = 0.25
_T = TypeVar("_T")
_Work = Callable[[Transaction], _T]


class SQLiteHistory(History):
    def __init__(self, store: "SQLiteStore", namespace: str, spec: Mapping[str, Any]) -> None:
        super().__init__(namespace, spec)
        self._store = store
        self._rings_heard: dict[bytes, int | None] = {}

    def state(self) -> State:
        return self._read(Transaction.state)

    def renew_lease(self, run: bytes, lease: int, *, sole: bool = False) -> State:
        def work(t: Transaction) -> State:
            live = t.state().runs
            was_sole = run in live and live[run].sole
            if sole and (was_sole or live.keys() <= {run}):
                t.set_mark("sole", run)
            else:
                t.execute("DELETE FROM marks WHERE history = :history AND value = :run")
            t.execute("REPLACE INTO runs VALUES (:history, :run, :now, :now + :lease)")
            t.execute("UPDATE histories SET last_run = :now WHERE number = :history")
            self._rings_heard[run] = t.mark("rings")
            return t.state()

        return self._write(work, run=run, lease=lease)

    def end_run(self, run: bytes) -> None:
        def work(t: Transaction) -> None:
            t.execute(
                "DELETE FROM runs WHERE history = :history AND (run = :run OR expires <= :now)"
            )
            has_entries = t.value("SELECT 1 FROM entries WHERE history = :history LIMIT 1")
            if not has_entries and not t.state().runs:
                t.execute("DELETE FROM marks WHERE history = :history")
                t.execute("DELETE FROM histories WHERE number = :history")

        self._write(work, run=run)

    def ring(self, runs: Sequence[bytes]) -> None:
        # All runs of a history share one bell.
        self._write(lambda t: t.set_mark("rings", (t.mark("rings") or 0) + 1))

    def await_ring(self, run: bytes, seconds: float, stop: threading.Event) -> None:
        deadline = time.monotonic() + seconds
        while not stop.wait(min(_POLL_SECONDS, seconds)) and time.monotonic() < deadline:
            if self._store.value(sql.RINGS, self.label) != self._rings_heard.get(run):
                return

    def check(
        self,
        identities: Sequence[bytes],
        run: bytes,
        *,
        ttl: int,
        claim: bool,
        refresh: bool,
        shape: bytes = b"",
    ) -> str:
        def work(t: Transaction) -> str:
            letters = [Answer.NEW] * len(identities)
            found = t.value(sql.LOOK_UP) or ""
            for place_and_answer in filter(None, found.split(",")):
                letters[int(place_and_answer[:-1])] = place_and_answer[-1]
            answers = "".join(letters)
            wanted = answers.count(Answer.NEW) + answers.count(Answer.CHANGED)
            if claim and wanted:
                t.execute(sql.CLAIM, answers=answers.encode())
            if refresh and wanted < len(answers):
                t.execute(sql.REFRESH, answers=answers.encode())
            if claim or refresh:
                t.advance_clock()
            return answers

        transact = self._write if claim or refresh else self._read
        return transact(work, identities, run=run, ttl=ttl, shape=shape)

    def next_delivery_time(self) -> int:
        def work(t: Transaction) -> int:
            last: int = t.mark("delivery") or 0
            at = max(t.now - t.now % TICK, last + TICK)
            t.set_mark("delivery", at)
            return at

        return self._write(work)

    def record(
        self, identities: Sequence[bytes], run: bytes, at: int, details: Sequence[bytes] = ()
    ) -> None:
        def work(t: Transaction) -> None:
            t.execute(sql.RECORD)
            t.advance_clock()
            t.replace_details(details)

        self._write(work, identities, run=run, at=at)

    def amend(self, amendments: Sequence[Amendment], run: bytes) -> None:
        def work(t: Transaction) -> None:
            for identity, digest, details in amendments:
                t.values["fingerprint"] = identity[:FINGERPRINT_SIZE]
                amended = t.execute(sql.AMEND, version=identity[FINGERPRINT_SIZE:], digest=digest)
                if amended.rowcount and details:
                    t.execute("REPLACE INTO details VALUES (:history, :fingerprint, :d)", d=details)

        self._write(work, run=run)

    def release(self, identities: Sequence[bytes], run: bytes) -> None:
        def work(t: Transaction) -> None:
            ours = f"{sql.IN_BATCH} AND claim = :run"
            t.execute(f"DELETE FROM entries WHERE {ours} AND NOT delivered")
            t.execute(f"UPDATE entries SET claim = NULL WHERE {ours}")

        self._write(work, identities, run=run)

    def forget(self, identities: Sequence[bytes]) -> int:
        def work(t: Transaction) -> int:
            forgotten = t.forget(sql.IN_BATCH)
            t.prune(sql.IN_BATCH)
            return forgotten

        return self._write(work, identities)

    def get(self, identities: Sequence[bytes]) -> list[Entry]:
        return self._read(lambda t: t.entries(sql.IN_BATCH), identities)

    def details(self, fingerprints: Sequence[bytes]) -> list[bytes]:
        found = self._read(lambda t: t.value(sql.READ_DETAILS), fingerprints) or ""
        details = [b""] * len(fingerprints)
        for row in filter(None, found.split(",")):
            place, data = row.split(" ")
            details[int(place)] = bytes.fromhex(data)
        return details

    def put(self, entries: Sequence[Entry], details: Sequence[bytes] = ()) -> None:
        def work(t: Transaction) -> None:
            delivered = {old.fingerprint: old.delivered for old in t.entries(sql.IN_BATCH)}
            winners = {}
            for entry, data in zip(entries, details or [b""] * len(entries), strict=True):
                if entry.delivered > delivered.get(entry.fingerprint, 0):
                    delivered[entry.fingerprint] = entry.delivered
                    winners[entry.fingerprint] = data
            t.db.executemany(sql.PUT, [(t.values["history"], *entry) for entry in entries])
            if winners:
                t.load_batch(list(winners))
                t.replace_details(list(winners.values()))

        self._write(work, [entry.fingerprint for entry in entries])

    def scan(self, what: Selection = EVERYTHING) -> Iterator[Entry]:
        def work(t: Transaction) -> list[Entry]:
            return t.entries(f"{sql.IN_PAGE} AND {sql.SELECTED}")

        return chain.from_iterable(self._walk(self._read, work, what, 0))

    def sweep(self, what: Selection, start: float = 0) -> Iterator[tuple[int, int]]:
        def work(t: Transaction) -> tuple[int, int]:
            forgotten = t.forget(f"{sql.IN_PAGE} AND {sql.SELECTED}")
            t.prune(sql.IN_PAGE)
            return _PAGE_SIZE, forgotten

        return self._walk(self._write, work, what, start)

    def open_view(self, items: int, asked: int, *, shapes: bool) -> View:
        number = self._read(lambda t: t.values["history"])
        return _FileView(self._store.reader(), number, shapes)

    def _walk(
        self, transact: Callable[..., Any], work: _Work[_T], what: Selection, start: float
    ) -> Iterator[_T]:
        """Run `work` on one page of entries after another."""

        def on_page(t: Transaction) -> tuple[bytes, _T]:
            end = t.value(sql.PAGE_END, page_size=_PAGE_SIZE) or _AFTER_ALL
            t.values["end"] = end
            return end, work(t)

        first = int(start * 2**32).to_bytes(4)
        while first != _AFTER_ALL:
            first, result = transact(on_page, first=first, **what._asdict())
            yield result

    def _read(self, work: _Work[_T], batch: Sequence[bytes] = (), **values: Any) -> _T:
        return self._store.read(lambda db: work(self._begin(db, batch, values, create=False)))

    def _write(self, work: _Work[_T], batch: Sequence[bytes] = (), **values: Any) -> _T:
        return self._store.write(lambda db: work(self._begin(db, batch, values, create=True)))

    def _begin(
        self, db: sqlite3.Connection, batch: Sequence[bytes], values: dict[str, Any], create: bool
    ) -> Transaction:
        transaction = Transaction(db, self.label, create=create)
        transaction.values.update(values)
        if batch:
            transaction.load_batch(batch)
        return transaction


class _FileView:
    """Reads the file in place. In WAL mode a reader never waits for a writer."""

    def __init__(self, db: sqlite3.Connection, number: int | None, shapes: bool) -> None:
        self._db = db
        self._number = number
        self._shapes = shapes

    def find(self, fingerprint: bytes) -> tuple[Entry, bytes] | None:
        for seen, delivered, digest, shape in self._rows(
            sql.FIND_ONE, self._shapes, self._number, fingerprint
        ):
            return Entry(fingerprint, seen, delivered, digest), shape or b""
        return None

    def details(self, fingerprint: bytes) -> bytes:
        rows = self._rows(sql.DETAILS_OF_ONE, self._number, fingerprint)
        return b"".join(data for (data,) in rows)

    def _rows(self, query: str, *values: Any) -> list[Any]:
        try:
            return self._db.execute(query, values).fetchall()
        except sqlite3.Error:
            raise ViewUnavailable from None
