"""Nothing is lost when a pipeline or a feed fails: the next run delivers what is owed."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from scrapy_dedup.crawl.internals import HAS_FEED_MODES
from tests.crawl.harness import FAILED, ROOT, ids, numbered, paged, pipelines
from tests.servers import wait_until

PARTS = "tests.crawl.shop.parts"
FAULT = {"FAULT": "1"}
ALL = numbered(6)
LINES = {"format": "jsonlines"}


@pytest.mark.parametrize("pipeline", ["Raise", "Unserialisable"])
def test_an_item_that_fails_later_comes_again_alone(each_store, pipeline):
    each_store.settings["ITEM_PIPELINES"] = pipelines("Copy", pipeline)
    first = each_store.crawl(ALL, env=FAULT, status=FAILED)
    assert sorted(first.ids) == [0, 1, 2, 4, 5]
    assert first.stats == {"new": 6, "recorded": 5, "undelivered": 1}
    assert each_store.crawl(ALL).ids == [3]


def test_a_later_copy_takes_the_place_of_a_rejected_one(each_store):
    each_store.settings.update(DEDUP_FIELDS="id", ITEM_PIPELINES=pipelines("Validate"))
    items = [{"id": 1}, {"id": 1, "name": "whole"}, {"id": 1, "name": "late"}]
    assert each_store.crawl(items).items == [items[1]]
    assert each_store.crawl(items).items == []


FEED_FAULTS = {
    "upload fails": {"broken://user:hunter2@bucket/x": LINES},
    "file cannot be opened": {"scrapy.cfg/x.jl": LINES},
    "file cannot be opened, and may be empty": {"scrapy.cfg/x.jl": {**LINES, "store_empty": False}},
    "finishing raises": {"x.jl": {"format": "unfinished"}},
    "unknown placeholder": {"%(nothing)s.jl": LINES},
    "unknown format": {"x.jl": LINES, "y.jl": {"format": "nothing"}},
    "one of two uploads fails": {"x.jl": LINES, "broken://bucket/x": LINES},
    "a batch's upload fails": {"broken://b/%(batch_id)d": {**LINES, "batch_item_count": 2}},
    "a feed raises as another rolls a batch": {
        "x%(batch_id)d.jl": {**LINES, "batch_item_count": 2},
        "y.jl": {**LINES, "item_filter": f"{PARTS}.Choking"},
    },
}
if HAS_FEED_MODES:
    FEED_FAULTS["target exists"] = {"scrapy.cfg": {**LINES, "mode": "create"}}
if Path("/dev/full").exists():
    FEED_FAULTS["disk is full"] = {"/dev/full": LINES}


@pytest.mark.parametrize("fault", FEED_FAULTS)
def test_a_failed_feed_records_nothing(each_store, fault):
    failed = each_store.crawl(paged(ALL, 2), FEEDS=FEED_FAULTS[fault], status=FAILED)
    (error,) = failed.said("ERROR")
    assert "Delivery cannot be confirmed" in error
    assert "hunter2" not in error
    assert failed.stats == {"new": 6, "undelivered": 6}
    assert each_store.crawl(ALL).items == ALL


@pytest.mark.parametrize(
    ("fault", "names"), [("buffer", ["Buffer"]), ("1", ["Buffer", "FailClose"])]
)
def test_a_pipeline_that_fails_to_close_records_nothing(each_store, fault, names):
    each_store.settings["ITEM_PIPELINES"] = pipelines(*names)
    failed = each_store.crawl(ALL, feed=False, env={"FAULT": fault}, status=FAILED)
    assert "close_spider failed" in failed.said("ERROR")[0]
    (each_store.folder / "buffer.jl").unlink(missing_ok=True)
    for _ in range(2):
        each_store.crawl(ALL, feed=False)
    assert each_store.read("buffer.jl") == ALL


def test_a_spider_that_fails_to_close_records_nothing(project):
    project.crawl(ALL, spider="failing_closer", env=FAULT, status=FAILED)
    assert project.crawl(ALL, spider="failing_closer").items == ALL


def test_a_pipeline_that_fails_to_open_leaves_no_lease(project):
    project.crawl(ALL, ITEM_PIPELINES=pipelines("FailOpen"), env=FAULT, status=1)
    assert project.histories() == []


def test_batched_and_filtered_feeds_count_as_delivery(each_store):
    feeds = {
        "all%(batch_id)d.jl": {**LINES, "batch_item_count": 2},
        "even.jl.gz": {
            **LINES,
            "item_filter": f"{PARTS}.EvenOnly",
            "postprocessing": ["scrapy.extensions.postprocessing.GzipPlugin"],
        },
        "none.jl": {**LINES, "item_classes": ["tests.crawl.shop.items.Review"]},
    }
    assert each_store.crawl(ALL, FEEDS=feeds).stats == {"new": 6, "recorded": 6}
    assert each_store.read("all*.jl") == ALL
    assert each_store.crawl(ALL).items == []


def test_stdout_is_flushed_before_anything_is_recorded(project):
    killed = project.crawl(ALL, "-o", "-:jl", feed=False, env={"DIE_AFTER": "record:1"}, status=-9)
    assert list(map(json.loads, killed.out.splitlines())) == ALL


def test_a_closed_stdout_records_nothing(project):
    (project.folder / "pages.json").write_text(json.dumps([ALL]))
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [sys.executable, "-m", "scrapy", "crawl", "pages", "-o", "-:jl"],
        cwd=project.folder,
        env={**os.environ, "PYTHONPATH": str(ROOT)},
        stdout=writer,
        stderr=subprocess.PIPE,
    )
    os.close(writer)
    assert b"Delivery cannot be confirmed" in done.stderr
    assert project.crawl(ALL).items == ALL


def test_ctrl_c_records_what_was_delivered(each_store):
    pages = paged(numbered(200), 2)
    with each_store.paused(pages, at=2) as stopped:
        stopped.popen.send_signal(signal.SIGINT)
        wait_until(lambda: "Closing spider" in stopped.log, "the shutdown")
    assert 4 <= len(stopped.ids) < 200
    assert stopped.ids + each_store.crawl(pages).ids == list(range(200))


def test_closespider_records_what_was_delivered(each_store):
    pages = paged(numbered(200), 2)
    stopped = each_store.crawl(pages, CLOSESPIDER_ITEMCOUNT=5, DOWNLOAD_DELAY=0.1)
    assert 5 <= len(stopped.ids) < 200
    assert stopped.ids + each_store.crawl(pages).ids == list(range(200))


def test_a_resumed_job_delivers_the_rest(each_store):
    pages = [[{"id": -1}, *page] for page in paged(numbered(100), 2)]
    options = {"spider": "resumable", "JOBDIR": "job"}
    stopped = each_store.crawl(pages, CLOSESPIDER_PAGECOUNT=3, **options)
    assert 0 < len(stopped.ids) < 100
    assert sorted(stopped.ids + each_store.crawl(pages, **options).ids) == list(range(-1, 100))


@pytest.mark.parametrize(
    "command",
    [
        ["parse", "URL", "--spider", "resumable", "--pipelines", "-o", "parsed.jl"],
        ["check", "resumable"],
        ["fetch", "URL", "--spider", "resumable"],
        ["shell", "URL", "--spider", "resumable", "-c", "response.text"],
    ],
    ids=lambda command: command[0],
)
def test_debugging_commands_leave_the_history_alone(project, command):
    (project.folder / "pages.json").write_text(json.dumps([ALL]))
    (page := project.folder / "page.txt").write_text("0")
    command = [page.as_uri() if word == "URL" else word for word in command]
    done = project.scrapy(*command, LOG_FILE="log", LOG_ENABLED=True).wait()
    assert done.status == 0, done.log
    assert f"`scrapy {command[0]}` leaves the history alone" in (project.folder / "log").read_text()
    assert not (project.folder / ".scrapy" / "dedup.sqlite3").exists()
    assert ids(project.read("parsed.jl")) == (ids(ALL) if command[0] == "parse" else [])
