"""The SQLite store's file: its connections and transactions."""

import json
import os
import sqlite3
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from scrapy_dedup.errors import StoreError
from scrapy_dedup.history.base import History, batched
from scrapy_dedup.history.sqlite import schema
from scrapy_dedup.history.sqlite.history import SQLiteHistory
from scrapy_dedup.history.store import FORMAT, Fault, Shelf, Store

_OLDEST_SQLITE = (3, 24)
_DAMAGED = "The file was left as it is: restore a backup, or move it away to start afresh."
_REMEDIES = {
    "BUSY": "Another program holds a lock on the file.",
    "CANTOPEN": "Check the path and its permissions.",
    "CORRUPT": _DAMAGED,
    "FULL": "Free some disk space.",
    "IOERR": "Check the disk and its free space.",
    "NOTADB": _DAMAGED,
    "READONLY": "The file and its folder must be writable.",
}
_PRAGMAS = (
    # A power cut may undo the last commits: items repeat, and none is lost.
    "synchronous = NORMAL",
    "wal_autocheckpoint = 32000",
    "cache_size = -8000",
    "temp_store = MEMORY",
)
_T = TypeVar("_T")

# The crawlers of one process queue for a file, which is far quicker than all of them retrying.
# A forked process must not inherit a lock that is held.
_file_locks: WeakValueDictionary[tuple[int, Path], threading.RLock] = WeakValueDictionary()


class SQLiteStore(Store):
    def __init__(self, path: Path) -> None:
        super().__init__(f"sqlite:///{path}")
        self._path = path
        self._lock = _file_locks.setdefault((os.getpid(), path), threading.RLock())
        self._db: sqlite3.Connection | None = None
        self._reader: sqlite3.Connection | None = None

    def history(self, namespace: str, spec: Mapping[str, Any]) -> History:
        return SQLiteHistory(self, namespace, spec)

    def shelf(self, namespace: str, kind: str) -> Shelf:
        return _SQLiteShelf(self, json.dumps([namespace, kind]))

    def close(self) -> None:
        with self._lock:
            for db in (self._reader, self._db):
                if db is not None:
                    db.close()
            self._db = self._reader = None

    def __del__(self) -> None:
        if self._db or self._reader:
            self.close()

    def write(self, work: Callable[[sqlite3.Connection], _T]) -> _T:
        """Run `work` in one transaction, with retries. This creates or upgrades the file."""

        def once() -> _T:
            with self._lock:
                if self._db is None:
                    self._db = self._open_for_writing()
                return _transact(self._db, "BEGIN IMMEDIATE", work)

        return self.attempt(once)

    def read(self, work: Callable[[sqlite3.Connection], _T]) -> _T:
        """Run `work` in one transaction, with retries. This leaves the file as it is."""

        def once() -> _T:
            with self._lock:
                if self._db is not None:
                    return _transact(self._db, "BEGIN", work)
                with ExitStack() as stack:
                    db = stack.enter_context(closing(self._open_for_reading()))
                    if self._is_live(db):
                        self._db = db
                        stack.pop_all()
                    return _transact(db, "BEGIN", work)

        return self.attempt(once)

    def value(self, query: str, *values: Any) -> Any:
        """The first column of the first row, or None."""
        row = self.read(lambda db: db.execute(query, values).fetchone())
        return row and row[0]

    def reader(self) -> sqlite3.Connection:
        """A connection that no writer holds up."""
        with self._lock:
            if self._reader is None:
                self._reader = self.attempt(self._open_for_reading)
            return self._reader

    def _open_for_writing(self) -> sqlite3.Connection:
        if not self._path.exists():
            self._path.parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as on_failure:
            db = on_failure.enter_context(closing(self._connect(self._path.as_uri())))
            version = self._format_of(db)
            if version == 0:
                db.execute("PRAGMA journal_mode = WAL")
            if version < FORMAT:
                schema.upgrade(db)
            on_failure.pop_all()
        return db

    def _open_for_reading(self) -> sqlite3.Connection:
        if not self._path.exists():
            return self._empty_database()
        with ExitStack() as on_failure:
            db = on_failure.enter_context(closing(self._connect(self._reading_uri())))
            version = self._format_of(db)
            if version == 0:
                return self._empty_database()
            if version < FORMAT:
                schema.pretend_upgrade(db)
            on_failure.pop_all()
        return db

    def _is_live(self, db: sqlite3.Connection) -> bool:
        """Whether a reading connection sees the file itself, and so may serve from now on."""
        _, _, file = db.execute("PRAGMA database_list").fetchone()
        is_frozen = self._reading_uri() != self._path.as_uri()
        return bool(file) and not is_frozen and self._format_of(db) == FORMAT

    def _reading_uri(self) -> str:
        # Even a reader makes two helper files, unless it is told that nobody writes.
        in_use = Path(f"{self._path}-wal").exists()
        if in_use or os.access(self._path.parent, os.W_OK):
            return self._path.as_uri()
        return f"{self._path.as_uri()}?immutable=1"

    def _empty_database(self) -> sqlite3.Connection:
        db = self._connect(":memory:")
        schema.upgrade(db)
        return db

    def _connect(self, uri: str) -> sqlite3.Connection:
        if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            raise StoreError(
                f"This Python has SQLite {sqlite3.sqlite_version}, and the history needs 3.24 or "
                "newer. Use a newer build of Python, or keep the history in Redis."
            )
        # SQLite's own waiting backs off so far that a busy neighbour can starve it.
        db = sqlite3.connect(
            uri, uri=True, timeout=0, isolation_level=None, check_same_thread=False
        )
        try:
            for pragma in _PRAGMAS:
                db.execute(f"PRAGMA {pragma}")
        except sqlite3.Error:
            db.close()
            raise
        return db

    def _format_of(self, db: sqlite3.Connection) -> int:
        """The file's format, or 0 if it holds nothing yet. Raises if it is not one of ours."""
        application, version, tables = db.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master)"
            " FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if not application and not tables:
            return 0
        if application != schema.APPLICATION_ID:
            raise StoreError(f"{self.name} is another program's database. Name a file of its own.")
        self._check_format(str(version))
        return int(version)

    def _labels(self) -> list[str]:
        rows = self.read(lambda db: db.execute("SELECT label FROM histories").fetchall())
        return [label for (label,) in rows]

    def _diagnose(self, error: Exception) -> Fault | None:
        if isinstance(error, OSError):
            return Fault(f"{error}. {_REMEDIES['CANTOPEN']}")
        if not isinstance(error, sqlite3.Error) or not hasattr(error, "sqlite_errorname"):
            return None
        kind = error.sqlite_errorname.split("_")[1]
        problem = f"{error}. {_REMEDIES.get(kind, '')}".strip()
        if kind in ("BUSY", "PROTOCOL"):
            return Fault(problem, pause=0.001)
        return Fault(problem)


def _transact(db: sqlite3.Connection, begin: str, work: Callable[[sqlite3.Connection], _T]) -> _T:
    with db:
        db.execute(begin)
        return work(db)


class _SQLiteShelf(Shelf):
    def __init__(self, store: SQLiteStore, key: str) -> None:
        self._store = store
        self._key = key

    def names(self) -> list[str]:
        query = "SELECT group_concat(name, char(10)) FROM shelves WHERE shelf = ?"
        return sorted((self._store.value(query, self._key) or "").splitlines())

    def get(self, names: Sequence[str]) -> dict[str, bytes]:
        def work(db: sqlite3.Connection) -> dict[str, bytes]:
            values: dict[str, bytes] = {}
            for some in batched(names, 500):
                marks = ",".join("?" * len(some))
                query = f"SELECT name, value FROM shelves WHERE shelf = ? AND name IN ({marks})"
                values.update(db.execute(query, [self._key, *some]))
            return values

        return self._store.read(work)

    def put(self, values: Mapping[str, bytes]) -> None:
        rows = [(self._key, name, value) for name, value in values.items()]
        self._write("REPLACE INTO shelves VALUES (?, ?, ?)", rows)

    def remove(self, names: Sequence[str]) -> None:
        rows = [(self._key, name) for name in names]
        self._write("DELETE FROM shelves WHERE shelf = ? AND name = ?", rows)

    def _write(self, statement: str, rows: Sequence[Any]) -> None:
        if rows:
            self._store.write(lambda db: db.executemany(statement, rows))
