"""The SQLite store's file: its schema, connection and transactions."""

import sqlite3
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from scrapy_dedup.errors import StoreError
from scrapy_dedup.history.base import FORMAT, History, Store
from scrapy_dedup.history.sqlite_history import SQLiteHistory

_APPLICATION_ID = int.from_bytes(b"SDDP")
_SCHEMA = f"""
CREATE TABLE histories (
    number INTEGER PRIMARY KEY, label TEXT NOT NULL UNIQUE,
    items INTEGER NOT NULL DEFAULT 0, clock INTEGER NOT NULL DEFAULT 0, last_run INTEGER);
CREATE TABLE runs (
    history INTEGER, run BLOB, renewed INTEGER NOT NULL, expires INTEGER NOT NULL,
    PRIMARY KEY (history, run)) WITHOUT ROWID;
CREATE TABLE entries (
    history INTEGER, fingerprint BLOB,
    seen INTEGER NOT NULL, delivered INTEGER NOT NULL, digest BLOB NOT NULL, claim BLOB,
    PRIMARY KEY (history, fingerprint)) WITHOUT ROWID;
CREATE TRIGGER count_inserted AFTER INSERT ON entries WHEN new.delivered BEGIN
    UPDATE histories SET items = items + 1 WHERE number = new.history; END;
CREATE TRIGGER count_updated AFTER UPDATE OF delivered ON entries
WHEN (old.delivered > 0) != (new.delivered > 0) BEGIN
    UPDATE histories SET items = items + (new.delivered > 0) - (old.delivered > 0)
    WHERE number = new.history; END;
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT}
"""
_REMEDIES = {
    "BUSY": "Another program holds a lock on the file.",
    "CANTOPEN": "Check the path and its permissions.",
    "CORRUPT": "The file was left as it is: restore a backup, or move it away to start afresh.",
    "FULL": "Free some disk space.",
    "IOERR": "Check the disk and its free space.",
    "NOTADB": "The file was left as it is: restore a backup, or move it away to start afresh.",
    "READONLY": "The file and its folder must be writable.",
}
_T = TypeVar("_T")


class SQLiteStore(Store):
    def __init__(self, path: Path) -> None:
        super().__init__(f"sqlite:///{path}")
        self._path = path
        self._db: sqlite3.Connection | None = None
        self._lock = threading.Lock()

    def history(self, namespace: str, spec: Mapping[str, Any]) -> History:
        return SQLiteHistory(self.transact, namespace, spec)

    def close(self) -> None:
        with self._lock:
            if self._db is not None:
                self._db.close()
                self._db = None

    __del__ = close

    def transact(self, work: Callable[[sqlite3.Connection], _T], write: bool) -> _T:
        """Run `work` in one transaction, with retries. Only a write creates the file."""

        def once() -> _T:
            with self._lock:
                db = self._db = self._db or self._open(write)
                if db is None:
                    db = sqlite3.connect(":memory:", isolation_level=None)
                    db.executescript(_SCHEMA)
                try:
                    with db:
                        db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                        return work(db)
                finally:
                    if db is not self._db:
                        db.close()

        return self.attempt(once)

    def _open(self, create: bool) -> sqlite3.Connection | None:
        if not self._path.exists():
            if not create:
                return None
            self._path.parent.mkdir(parents=True, exist_ok=True)
        # SQLite's own waiting backs off so far that a busy neighbour can starve it.
        db = sqlite3.connect(self._path, timeout=0, isolation_level=None, check_same_thread=False)
        try:
            if self._is_blank(db):
                if not create:
                    db.close()
                    return None
                # Fingerprints are random, so a batch dirties a page for each. Keep pages small.
                db.execute("PRAGMA page_size = 1024")
                db.execute("PRAGMA journal_mode = WAL")
                with db:
                    db.execute("BEGIN IMMEDIATE")
                    for statement in _SCHEMA.split(";\n") if self._is_blank(db) else ():
                        db.execute(statement)
            # A power cut may undo the last commits: items repeat, and none is lost.
            db.execute("PRAGMA synchronous = NORMAL")
            db.execute("PRAGMA wal_autocheckpoint = 32000")
            db.execute("PRAGMA cache_size = -8000")
            db.execute("PRAGMA temp_store = MEMORY")
        except BaseException:
            db.close()
            raise
        return db

    def _is_blank(self, db: sqlite3.Connection) -> bool:
        """Whether the file holds nothing yet. Raises if it holds anything but our format."""
        application, version, tables = db.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master)"
            " FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if not (application or tables):
            return True
        if application != _APPLICATION_ID:
            raise StoreError(f"{self.name} is another program's database. Name a file of its own.")
        self._check_format(str(version))
        return False

    def _labels(self) -> list[str]:
        query = "SELECT label FROM histories"
        return self.transact(lambda db: [label for (label,) in db.execute(query)], False)

    def _diagnose(self, error: Exception) -> tuple[str, float | None] | None:
        if isinstance(error, OSError):
            return f"{error}. {_REMEDIES['CANTOPEN']}", None
        if not isinstance(error, sqlite3.Error) or not hasattr(error, "sqlite_errorname"):
            return None
        kind = error.sqlite_errorname.split("_")[1]
        pause = 0.001 if kind in ("BUSY", "PROTOCOL") else None
        return f"{error}. {_REMEDIES.get(kind, '')}".strip(), pause
