"""Stored histories still open and give the same answers.

Both fixtures are what `write` left at WRITTEN, long enough ago that every lease has ended.
"""

import json
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import pytest
from redis import Redis

from scrapy_dedup import Deduplicator, Rule
from scrapy_dedup.history.base import SECOND
from scrapy_dedup.history.urls import open_store
from tests.engine.support import deliver, remembered

HERE = Path(__file__).parent
WRITTEN = 1_600_000_000
JOBS = {"rule": Rule(fields=["url"], normalize={"url": "url"}), "namespace": "board/jobs"}
PRICES = {"rule": Rule(fields=["sku"], watch=["price"]), "namespace": "shop/prices"}


def jobs(numbers):
    return [{"url": f"https://jobs.example/{number}"} for number in numbers]


def prices(**by_sku):
    return [{"sku": sku, "price": price} for sku, price in by_sku.items()]


def write(url):
    """Deliver some items, then leave the claims of failed runs on others."""
    deliver(url, jobs(range(100)), **JOBS)
    deliver(url, prices(tea=5, milk=2), **PRICES)
    for items, history in (jobs([100]), JOBS), (prices(milk=3, jam=4), PRICES):
        with suppress(InterruptedError), Deduplicator(store=url, **history) as dedup:
            list(dedup.filter(items))
            raise InterruptedError


def read_redis():
    """The fixture as {key: text, or a hash}. Its hashes are written in hex."""
    return {
        key: {bytes.fromhex(field): bytes.fromhex(data) for field, data in value.items()}
        if isinstance(value, dict)
        else value
        for key, value in json.loads((HERE / "redis.json").read_text()).items()
    }


@pytest.fixture
def url(store_url):
    if store_url.startswith("sqlite"):
        shutil.copyfile(HERE / "history.sqlite", store_url.removeprefix("sqlite:///"))
        return store_url
    with Redis.from_url(store_url) as client:
        for key, value in read_redis().items():
            client.hset(key, mapping=value) if isinstance(value, dict) else client.set(key, value)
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


def test_sqlite_is_still_written_in_this_layout(sqlite_url, tmp_path):
    def layout(file):
        with closing(sqlite3.connect(file)) as db:
            queries = [
                "SELECT * FROM pragma_application_id, pragma_user_version",
                "SELECT name, sql FROM sqlite_master",
                "SELECT number, label, items FROM histories",
                "SELECT history, fingerprint, delivered > 0, digest, length(claim) FROM entries",
            ]
            return [sorted(db.execute(query)) for query in queries]

    write(sqlite_url)
    frozen = shutil.copyfile(HERE / "history.sqlite", tmp_path / "frozen.db")
    assert layout(tmp_path / "history.db") == layout(frozen)


def test_redis_is_still_written_in_this_layout(fakeredis_url):
    write(fakeredis_url)
    frozen = read_redis()
    with Redis.from_url(fakeredis_url) as client:
        assert {key.decode() for key in client.scan_iter()} == set(frozen)
        assert client.get("scrapy-dedup:format").decode() == frozen.pop("scrapy-dedup:format")
        for key, fields in frozen.items():
            sizes = {field: len(value) for field, value in client.hgetall(key).items()}
            assert sizes == {field: len(value) for field, value in fields.items()}
