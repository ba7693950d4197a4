"""The tables of a SQLite store. docs/format.md describes them."""

import sqlite3

from scrapy_dedup.history.store import FORMAT

APPLICATION_ID = int.from_bytes(b"SDDP")

_FORMAT_1 = [
    """CREATE TABLE histories (
    number INTEGER PRIMARY KEY, label TEXT NOT NULL UNIQUE,
    items INTEGER NOT NULL DEFAULT 0, clock INTEGER NOT NULL DEFAULT 0, last_run INTEGER)""",
    """CREATE TABLE runs (
    history INTEGER, run BLOB, renewed INTEGER NOT NULL, expires INTEGER NOT NULL,
    PRIMARY KEY (history, run)) WITHOUT ROWID""",
    """CREATE TABLE entries (
    history INTEGER, fingerprint BLOB,
    seen INTEGER NOT NULL, delivered INTEGER NOT NULL, digest BLOB NOT NULL, claim BLOB,
    PRIMARY KEY (history, fingerprint)) WITHOUT ROWID""",
    """CREATE TRIGGER count_inserted AFTER INSERT ON entries WHEN new.delivered BEGIN
    UPDATE histories SET items = items + 1 WHERE number = new.history; END""",
    """CREATE TRIGGER count_updated AFTER UPDATE OF delivered ON entries
WHEN (old.delivered > 0) != (new.delivered > 0) BEGIN
    UPDATE histories SET items = items + (new.delivered > 0) - (old.delivered > 0)
    WHERE number = new.history; END""",
    f"PRAGMA application_id = {APPLICATION_ID}",
]

# Format 2 only adds tables, so the upgrade takes no longer for a large file than for a small one.
_TABLES_OF_FORMAT_2 = [
    "details (history INTEGER, fingerprint BLOB, data BLOB, UNIQUE (history, fingerprint))",
    "marks (history INTEGER, name TEXT, value, PRIMARY KEY (history, name)) WITHOUT ROWID",
    "shelves (shelf TEXT, name TEXT, value BLOB NOT NULL, UNIQUE (shelf, name))",
]
_FORMAT_2 = [
    *(f"CREATE TABLE {table}" for table in _TABLES_OF_FORMAT_2),
    """CREATE TRIGGER details_leave AFTER UPDATE OF delivered ON entries
WHEN old.delivered AND NOT new.delivered BEGIN
    DELETE FROM details WHERE history = old.history AND fingerprint = old.fingerprint; END""",
    f"PRAGMA user_version = {FORMAT}",
]


def upgrade(db: sqlite3.Connection) -> None:
    """Bring an empty file, or one of an earlier format, to the present one."""
    with db:
        db.execute("BEGIN IMMEDIATE")
        (version,) = db.execute("PRAGMA user_version").fetchone()
        for statements in [_FORMAT_1, _FORMAT_2][version:]:
            for statement in statements:
                db.execute(statement)


def pretend_upgrade(db: sqlite3.Connection) -> None:
    """Let one connection read a format 1 file as the present format, leaving the file as it is."""
    for table in _TABLES_OF_FORMAT_2:
        db.execute(f"CREATE TEMP TABLE {table}")
