"""A store in trouble never hangs a crawl, and never makes it drop an item."""

import sqlite3
import time
from contextlib import closing

import pytest

from tests.crawl.harness import FAILED, numbered, paged
from tests.servers import RedisServer, Relay, wait_until

PAGES = paged(numbered(9), 3)
ALL = list(range(9))


@pytest.fixture
def server(project, tmp_path):
    with RedisServer(tmp_path) as server:
        project.settings["DEDUP_STORE"] = server.url
        yield server


@pytest.fixture
def relay(project, server):
    with Relay(server.port) as relay:
        project.settings["DEDUP_STORE"] = relay.url
        yield relay


def test_redis_down_at_the_start_stops_the_crawl_or_passes_items(project, server):
    server.stop()
    url = server.url.replace("//", "//:hunter2@")
    stopped = project.start(PAGES, DEDUP_STORE=url)
    passed = project.crawl([*PAGES, PAGES[0]], DEDUP_STORE=url, DEDUP_ON_STORE_ERROR="pass")
    assert (stopped.wait().status, stopped.ids) == (1, [])
    assert f"Cannot use the history in {server.url}" in stopped.log
    assert (passed.ids, len(passed.said("ERROR"))) == (ALL, 1)
    assert passed.stats["store_errors"] >= 1
    assert "hunter2" not in stopped.log + passed.log
    assert not (project.folder / ".scrapy").exists()


def test_a_restart_of_redis_goes_unnoticed(project, server):
    with project.paused(PAGES) as crawl:
        server.stop()
        (project.folder / "paused").unlink()
        wait_until(lambda: "Retrying" in crawl.log, "the retries")
        server.start()
        (project.folder / "paused").touch()
    assert (crawl.status, crawl.ids, crawl.stats["recorded"]) == (0, ALL, 9)
    assert project.crawl(PAGES).ids == []


@pytest.mark.slow
@pytest.mark.parametrize("outage", ["stop", "freeze"])
def test_redis_gone_for_good_ends_the_crawl_with_one_error(project, server, outage):
    with project.paused(PAGES, DEDUP_LEASE="1s") as crawl:
        server.stop() if outage == "stop" else server.client().client_pause(600_000)
    assert (crawl.status, crawl.ids[:3]) == (FAILED, ALL[:3])
    assert crawl.log.count("ERROR:") == 1
    assert "item_dropped_count" not in crawl.all_stats
    server.kill()
    server.start()
    assert project.crawl(PAGES).ids == ALL


@pytest.mark.parametrize(("policy", "status"), [("stop", FAILED), ("pass", 0)])
def test_redis_out_of_memory(project, server, policy, status):
    with project.paused(PAGES, DEDUP_ON_STORE_ERROR=policy) as crawl:
        server.client().config_set("maxmemory", 1)
    assert crawl.status == status
    assert policy == "stop" or crawl.ids == ALL
    assert crawl.log.count("ERROR:") == 1
    assert "out of memory" in crawl.said("ERROR")[0]
    server.client().config_set("maxmemory", 0)
    assert project.crawl(PAGES).ids == ALL[crawl.stats.get("recorded", 0) :]


def test_a_flush_halfway_loses_nothing(project, server):
    with project.paused(PAGES) as crawl:
        server.client().flushall()
    assert (crawl.status, crawl.ids) == (0, ALL)
    assert project.crawl(PAGES).ids == []


def test_a_slow_redis_only_slows_the_crawl(project, relay):
    relay.delay = 0.1
    assert project.crawl(PAGES).ids == ALL
    relay.delay = 0
    assert project.crawl(PAGES).ids == []


@pytest.mark.parametrize("operation", [b"check", b"record"])
def test_a_reply_lost_after_the_script_ran(project, relay, operation):
    relay.swallow(b"\r\n%s\r\n" % operation)
    crawl = project.crawl(PAGES)
    assert (relay.swallowed, crawl.ids, crawl.stats) == (1, ALL, {"new": 9, "recorded": 9})
    assert project.crawl(PAGES).ids == []


def test_an_eviction_policy_that_can_delete_the_history_gets_one_warning(project, server):
    server.client().config_set("maxmemory-policy", "allkeys-lru")
    (warning,) = project.crawl(PAGES).said("WARNING")
    assert "allkeys-lru" in warning


def test_a_corrupt_file_stops_the_crawl_and_is_left_alone(project):
    damaged = project.folder / "history.db"
    damaged.write_bytes(b"not a database" * 100)
    crawl = project.crawl(PAGES, DEDUP_STORE="sqlite:///history.db", status=1)
    assert "The file was left as it is" in crawl.log
    assert damaged.read_bytes() == b"not a database" * 100


def test_a_passing_lock_on_the_file_is_waited_out(project):
    path = project.folder / ".scrapy" / "dedup.sqlite3"
    with project.paused(PAGES) as crawl, closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN IMMEDIATE")
        (project.folder / "paused").unlink()
        time.sleep(0.5)
        (project.folder / "paused").touch()
    assert (crawl.ids, crawl.stats["recorded"]) == (ALL, 9)


def test_a_job_that_its_store_stopped_delivers_everything_once_resumed(project, server):
    pages = paged(numbered(600), 10)
    options = {
        "spider": "resumable",
        "JOBDIR": "job",
        "DOWNLOAD_DELAY": 0.02,
        "CONCURRENT_REQUESTS": 4,
    }
    stopped = project.start(pages, **options)
    wait_until(lambda: len(server.client().keys("*:0")) == 1, "the first claims")
    server.client().config_set("maxmemory", 1)
    assert stopped.wait().status == FAILED
    assert len(stopped.ids) < 600
    server.client().config_set("maxmemory", 0)
    assert sorted(stopped.ids + project.crawl(pages, **options).ids) == list(range(600))


def test_a_failed_feed_under_a_jobdir_says_that_a_fresh_one_is_needed(project):
    failed = project.crawl(PAGES, FEEDS={"broken://x": {"format": "jl"}}, JOBDIR="job", status=1)
    assert "only a run with a fresh JOBDIR" in failed.said("ERROR")[0]


def test_a_store_that_cannot_be_opened_is_named_without_a_traceback_and_spares_the_feed(project):
    feed = project.write("feed.jl", numbered(1))
    options = {"DEDUP_STORE": "sqlite:///scrapy.cfg", "DEDUP_PROTECT_FEEDS": False}
    run = project.crawl(PAGES, "-O", feed, feed=False, status=FAILED, **options)
    assert "Traceback" not in run.log
    assert project.read(feed) == numbered(1)
