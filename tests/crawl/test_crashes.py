"""Claims last as long as their run, and no longer."""

import signal
import time

import pytest

from tests.crawl.harness import ids, numbered, paged, pipelines
from tests.servers import wait_until

ALL = numbered(2500)
PAGES = paged(ALL, 500)


@pytest.fixture
def project(project):
    project.settings["DEDUP_LEASE"] = "1s"
    return project


@pytest.mark.parametrize("point", ["renew_lease:1", "check:1", "check:2"])
def test_a_run_killed_before_its_commit_is_delivered_in_full(each_store, point):
    each_store.crawl(PAGES, env={"DIE_AFTER": point}, status=-9)
    assert sorted(each_store.crawl(PAGES).ids) == ids(ALL)


@pytest.mark.parametrize(
    ("point", "owed"), [("record_all:1", 1500), ("record_all:3", 0), ("end_run:1", 0)]
)
def test_a_run_killed_during_its_commit_owes_only_the_unrecorded(each_store, point, owed):
    killed = each_store.crawl(PAGES, env={"DIE_AFTER": point}, status=-9)
    assert sorted(killed.ids) == ids(ALL)
    assert len(each_store.crawl(PAGES).ids) == owed


def test_a_run_killed_during_its_trim_keeps_the_newest(each_store):
    each_store.crawl(PAGES, env={"DIE_AFTER": "sweep:1"}, DEDUP_MAX_ITEMS=500, status=-9)
    assert each_store.crawl(PAGES[-1], DEDUP_MAX_ITEMS=500).items == []
    assert [history["items"] for history in each_store.histories()] == [500]


def test_a_restart_waits_out_the_lease_of_a_killed_run(each_store):
    with each_store.paused(paged(numbered(4), 2), DEDUP_LEASE="2s") as killed:
        killed.kill()
    assert each_store.crawl(numbered(4)).ids == [0, 1, 2, 3]


def test_a_blocked_event_loop_keeps_its_claims(each_store):
    with each_store.paused(paged(numbered(4), 2), "-a", "blocking=1", DEDUP_LEASE="1s") as busy:
        time.sleep(1.2)
        others = [each_store.crawl(numbered(3)).ids for _ in range(3)]
    assert (busy.ids, others) == ([0, 1, 3], [[2], [], []])


def test_a_failed_run_frees_what_an_overlapping_one_left_to_it(each_store):
    with each_store.paused([numbered(2), []], FEEDS={"broken://x": {"format": "jl"}}):
        assert each_store.crawl(numbered(3)).ids == [2]
    assert each_store.crawl(numbered(3)).ids == [0, 1]


def test_clearing_during_a_crawl_loses_nothing(each_store):
    each_store.crawl(numbered(2) + numbered(8, 10))
    with each_store.paused(paged(numbered(10), 5)) as crawl:
        each_store.dedup("clear", "pages", "--yes")
    assert (crawl.status, crawl.ids) == (0, list(range(2, 10)))
    assert each_store.crawl(numbered(10)).ids == [0, 1]


def test_committing_by_item_survives_a_kill(each_store):
    each_store.settings.update(DEDUP_COMMIT="item", ITEM_PIPELINES=pipelines("Sink"))
    with each_store.paused(paged(numbered(6), 3), feed=False) as killed:
        wait_until(lambda: each_store.histories()[0]["items"] == 3, "the records")
        killed.kill()
    each_store.crawl(numbered(6), feed=False)
    assert each_store.read("sink.jl") == numbered(6)


def test_committing_by_item_warns_of_feeds(project):
    assert "before FEEDS" in project.crawl(numbered(1), DEDUP_COMMIT="item").said("WARNING")[0]


def test_a_stop_signal_ends_the_wait_for_a_dead_run(each_store):
    with each_store.paused(paged(numbered(4), 2), DEDUP_LEASE="1h") as killed:
        killed.kill()
    waiting = each_store.start(numbered(4))
    wait_until(lambda: each_store.histories()[0]["live_runs"] == 2, "the second run")
    waiting.popen.send_signal(signal.SIGTERM)
    assert (waiting.wait().status, waiting.items) == (0, [])
    assert "Traceback" not in waiting.log
