"""An output is on disk before its records count as delivered."""

import os

from scrapy_dedup.cli.main import main
from scrapy_dedup.history.sqlite.history import SQLiteHistory


def test_the_file_and_its_folder_are_synced_before_the_records(tmp_path, sqlite_url, monkeypatch):
    events = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: events.append(os.fstat(descriptor).st_ino))
    monkeypatch.setattr(SQLiteHistory, "record", lambda *_: events.append("record"))
    source = tmp_path / "in.jl"
    target = tmp_path / "out.jl"
    source.write_text('{"id": 1}\n')
    history = ["--store", sqlite_url, "--namespace", "jobs"]
    assert main(["unique", str(source), "-o", str(target), *history]) == 0
    assert events == [target.stat().st_ino, tmp_path.stat().st_ino, "record"]
