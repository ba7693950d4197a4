"""A SQLite file that cannot be used gives a clear error, and is left as it is."""

import sqlite3
import subprocess
import sys
import tempfile
import threading
from contextlib import closing

import pytest

from scrapy_dedup import Deduplicator, StoreError
from scrapy_dedup.engine.plan import Policy
from scrapy_dedup.history.store import Store
from tests.engine.support import deliver, remembered

ITEMS = list(range(3_000))


@pytest.fixture
def file(sqlite_url, tmp_path, monkeypatch):
    """A history that holds ITEMS."""
    monkeypatch.setattr(Store, "retry_seconds", 0.1)
    monkeypatch.setattr(Policy, "retry_seconds", 0.1)
    deliver(sqlite_url, ITEMS)
    return tmp_path / "history.db"


def connect(file):
    return closing(sqlite3.connect(file, isolation_level=None, check_same_thread=False))


def execute(statement):
    def change(file):
        with connect(file) as db:
            db.execute(statement)

    return change


def overwrite(at, data):
    def change(file):
        with file.open("r+b") as stream:
            stream.seek(at)
            stream.write(data)

    return change


DAMAGE = {
    "no database": (lambda file: file.write_text("id,name\n1,Tea\n" * 20), "left as it is"),
    "cut short": (lambda file: file.write_bytes(file.read_bytes()[:9_000]), "left as it is"),
    "garbled": (overwrite(1_024, b"\xff" * 20_000), "left as it is"),
    # Permissions do not stop root. This byte in the header makes a file read-only for anyone.
    "read-only": (overwrite(18, b"\x03"), "must be writable"),
    "another program's": (execute("PRAGMA application_id = 0"), "another program's"),
    "newer format": (execute("PRAGMA user_version = 3"), "format '3'.*Upgrade"),
}


@pytest.mark.parametrize(("damage", "remedy"), DAMAGE.values(), ids=DAMAGE)
def test_an_unusable_file_is_refused_and_left_as_it_is(file, sqlite_url, damage, remedy):
    damage(file)
    before = file.read_bytes()
    with pytest.raises(StoreError, match=f"history.db.*{remedy}"):
        deliver(sqlite_url, ["new"])
    assert file.read_bytes() == before


@pytest.mark.parametrize("path", ["", "history.db/below.db"], ids=["a folder", "below a file"])
def test_a_path_that_cannot_be_a_file_is_an_error(file, path):
    with pytest.raises(StoreError, match="Check the path"):
        deliver(f"sqlite:///{file.parent / path}", ITEMS)


def test_a_relative_path_gets_its_folders_but_only_from_a_write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    url = "sqlite:///new folder/é?#.db"
    assert remembered(url) == list(tmp_path.iterdir()) == []
    deliver(url, [1])
    assert [path.name for path in (tmp_path / "new folder").iterdir()] == ["é?#.db"]


def test_a_lock_that_stays_is_an_error_and_drops_nothing(file, sqlite_url):
    with connect(file) as other:
        with (
            pytest.raises(StoreError, match="holds a lock"),
            Deduplicator(store=sqlite_url, lease="0.5s") as dedup,
        ):
            other.execute("BEGIN IMMEDIATE")
            list(dedup.filter(["new"]))
        other.rollback()
    assert deliver(sqlite_url, ["new"]) == ["new"]


def test_a_lock_that_passes_is_waited_for(file, sqlite_url, monkeypatch):
    monkeypatch.setattr(Store, "retry_seconds", 30)
    with connect(file) as other:
        other.execute("BEGIN IMMEDIATE")
        threading.Timer(0.2, other.rollback).start()
        assert deliver(sqlite_url, [0, "new"]) == ["new"]


def test_a_full_database_is_an_error_and_keeps_what_it_had(file, sqlite_url, monkeypatch):
    def cramped(*args, connect=sqlite3.connect, **options):
        db = connect(*args, **options)
        db.execute("PRAGMA max_page_count = 1")
        return db

    with monkeypatch.context() as patch, pytest.raises(StoreError, match="Free some disk space"):
        patch.setattr(sqlite3, "connect", cramped)
        deliver(sqlite_url, range(9_000))
    assert deliver(sqlite_url, range(9_000)) == list(range(3_000, 9_000))


def test_a_disk_that_refuses_writes_is_an_error_and_keeps_what_it_had(file, sqlite_url):
    pytest.importorskip("resource")
    program = f"""
import resource
from scrapy_dedup import Deduplicator
resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))
with Deduplicator(store={sqlite_url!r}, lease="0.1s") as dedup:
    list(dedup.filter(range(20_000)))"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "Check the disk and its free space" in result.stderr.splitlines()[-1]
    assert deliver(sqlite_url, range(20_000)) == list(range(3_000, 20_000))


def test_an_old_sqlite_is_named_as_the_cause(sqlite_url, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 22, 0))
    with pytest.raises(StoreError, match=r"needs 3\.24 or newer"):
        deliver(sqlite_url, [1])


def test_a_history_in_a_read_only_folder_can_be_read():
    pytest.importorskip("pwd")
    # Permissions do not stop root, and pytest's own folders are closed to other users.
    program = """
import os, sys
from tests.engine.support import deliver, remembered
url = f"sqlite:///{sys.argv[1]}/history.db"
deliver(url, [1, 2])
os.chmod(sys.argv[1], 0o555)
if os.getuid() == 0:
    os.setuid(65534)
print(remembered(url))"""
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            [sys.executable, "-c", program, folder], capture_output=True, text=True
        )
    assert done.stdout == "[2]\n", done.stderr
