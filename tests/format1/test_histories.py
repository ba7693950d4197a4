"""Stored histories still open and give the same answers.

Release 0.1.0 wrote both fixtures at WRITTEN. It delivered jobs 0 to 99, tea at 5 and milk at 2.
Failed runs then left claims on job 100, milk at 3 and jam at 4.
"""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from redis import Redis

from scrapy_dedup import Deduplicator, Rule
from scrapy_dedup.cli.main import main
from scrapy_dedup.history.base import SECOND
from scrapy_dedup.history.urls import open_store
from tests import frozen
from tests.engine.support import deliver, remembered

HERE = Path(__file__).parent
WRITTEN = 1_600_000_000
JOBS = {"rule": Rule(fields=["url"], normalize={"url": "url"}), "namespace": "board/jobs"}
PRICES = {"rule": Rule(fields=["sku"], watch=["price"]), "namespace": "shop/prices"}


def jobs(numbers):
    return [{"url": f"https://jobs.example/{number}"} for number in numbers]


def prices(**by_sku):
    return [{"sku": sku, "price": price} for sku, price in by_sku.items()]


@pytest.fixture
def url(store_url):
    frozen.load(HERE, store_url)
    return store_url


def test_the_histories_are_listed_with_their_rules_sizes_and_times(url):
    assert remembered(url) == [100, 2]
    with closing(open_store(url)) as store:
        for history, expected in zip(store.histories(), [JOBS, PRICES], strict=True):
            assert (history.namespace, history.spec) == (
                expected["namespace"],
                expected["rule"].spec,
            )
            times = [time for entry in history.scan() for time in (entry.seen, entry.delivered)]
            minutes = {time // (60 * SECOND) for time in [*times, history.state().last_run]}
            assert minutes == {WRITTEN // 60}


def test_only_what_was_delivered_is_known(url):
    assert deliver(url, jobs(range(300)), ttl="forever", **JOBS) == jobs(range(100, 300))
    assert deliver(url, jobs(range(300)), ttl="forever", **JOBS) == []


def test_the_last_delivered_versions_are_in_force(url):
    items = prices(tea=6, milk=2, jam=4)
    assert deliver(url, items, ttl="forever", **PRICES) == prices(tea=6, jam=4)


def test_entries_keep_their_order(url):
    deliver(url, [], max_items=10, **JOBS)
    assert deliver(url, jobs(range(100)), ttl="forever", **JOBS) == jobs(range(90))


def test_entries_expire_from_when_they_were_written(url):
    assert deliver(url, jobs([0]), ttl="365d", **JOBS) == jobs([0])


def dump(url):
    if url.startswith("sqlite"):
        return Path(url.removeprefix("sqlite:///")).read_bytes()
    with Redis.from_url(url) as client:
        return {key: client.dump(key) for key in client.scan_iter()}


def stored_format(url):
    if url.startswith("sqlite"):
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as db:
            return db.execute("PRAGMA user_version").fetchone()[0]
    with Redis.from_url(url) as client:
        return int(client.get("scrapy-dedup:format"))


def test_commands_that_only_read_leave_the_store_as_it_is(url, tmp_path, capsys):
    before = dump(url)
    (tmp_path / "feed.jl").write_text(json.dumps(jobs([0])[0]))
    history = ["--store", url, "--namespace", JOBS["namespace"]]
    for command in (
        ["list", *history],
        ["runs", *history],
        ["explain", *history, str(tmp_path / "feed.jl")],
        ["forget", *history, "--since", "9999w", "--dry-run"],
        ["copy", url, f"sqlite:///{tmp_path}/copy.db"],
    ):
        assert main(command) == 0
    assert "Would forget 100 items" in capsys.readouterr().err
    assert (stored_format(url), dump(url)) == (1, before)


def test_the_first_write_upgrades_the_store_and_keeps_every_time(url):
    def entries():
        with closing(open_store(url)) as store:
            return [set(history.scan()) for history in store.histories()]

    before = entries()
    deliver(url, [], ttl="forever", **JOBS)
    assert (stored_format(url), entries()) == (2, before)


def test_an_old_entry_gets_its_kept_values_when_it_is_next_seen(url):
    def changes(**by_sku):
        with Deduplicator(store=url, ttl="forever", keep=["price"], **PRICES) as dedup:
            claims = []
            for item in prices(**by_sku):
                with dedup.claim(item) as claim:
                    claims.append(claim.changes)
            return claims

    assert changes(tea=5, milk=3) == [{}, {"price": {"new": 3}}]
    assert changes(tea=6) == [{"price": {"old": 5, "new": 6}}]


def test_a_kill_in_the_middle_of_the_upgrade_leaves_a_whole_file(sqlite_url, tmp_path):
    shutil.copyfile(HERE / "history.sqlite", tmp_path / "history.db")
    program = f"""
import os, sqlite3
from scrapy_dedup import Deduplicator
def fatal(*args, connect=sqlite3.connect, **options):
    db = connect(*args, **options)
    db.set_trace_callback(lambda sql: "CREATE TABLE shelves" in sql and os._exit(9))
    return db
sqlite3.connect = fatal
with Deduplicator(store={sqlite_url!r}): pass"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 9
    assert stored_format(sqlite_url) == 1
    assert deliver(sqlite_url, jobs(range(101)), ttl="forever", **JOBS) == jobs([100])
