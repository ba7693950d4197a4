"""What is recorded can be read: feeds that are overwritten, shared, torn or sent on."""

import bz2
import gzip
import json
import lzma
import re

import pytest
from scrapy.settings import Settings

from scrapy_dedup import ConfigError
from scrapy_dedup.crawl.internals import HAS_FEED_MODES
from scrapy_dedup.crawl.remote_feeds import RemoteFeeds
from tests.crawl.harness import FAILED, ids, numbered, paged, sinks

PLUGINS = "scrapy.extensions.postprocessing"
PACKERS = {"GzipPlugin": gzip, "Bz2Plugin": bz2, "LZMAPlugin": lzma}
REMOTE = {"ftp": "tests.crawl.shop.sinks.Remote"}


def overwrite(project, items, name="out.json", **settings):
    return project.crawl(items, "-O", name, feed=False, **settings)


def json_feeds(project):
    return {path.name: ids(json.loads(path.read_text())) for path in project.folder.glob("out*")}


def test_a_feed_that_holds_items_is_set_aside_before_it_is_overwritten(each_store):
    for size in (2, 2, 2, 3, 4):
        overwrite(each_store, numbered(size))
    feeds = json_feeds(each_store)
    assert feeds.pop("out.json") == [3]
    assert sorted(feeds.values()) == [[0, 1], [2]]
    assert all(re.fullmatch(r"out\.json\.\d{8}T\d{6}(-2)?", name) for name in feeds)


@pytest.mark.parametrize("name", ["out.xml", "out.csv", "out.jl"])
def test_an_empty_feed_is_not_set_aside(project, name):
    for _ in range(3):
        overwrite(project, numbered(1), name)
    assert len(list(project.folder.glob("out*"))) == 2


@pytest.mark.parametrize(
    "settings", [{"DEDUP_MODE": "tag"}, {"DEDUP_PROTECT_FEEDS": False}, {"DEDUP_HISTORY": False}]
)
def test_a_feed_is_overwritten_where_that_is_asked_for_or_loses_nothing(project, settings):
    for _ in range(2):
        overwrite(project, numbered(2), **settings)
    assert list(json_feeds(project)) == ["out.json"]


def test_two_runs_at_once_do_not_write_one_file(each_store):
    arguments = ("-O", "out.json")
    with each_store.paused(paged(numbered(4), 2), *arguments, feed=False):
        second = overwrite(each_store, numbered(10, 12))
    assert "Another run is writing" in second.said("WARNING")[0]
    assert json_feeds(each_store) == {"out.json": [0, 1, 2, 3], "out-2.json": [10, 11]}


def test_two_runs_at_once_append_to_one_file_of_lines(project):
    with project.paused(paged(numbered(3_000), 1_500), "-o", "out.jl", feed=False):
        project.crawl(numbered(3_000, 4_000), "-o", "out.jl", feed=False)
    assert sorted(ids(project.read("out*"))) == list(range(4_000))


@pytest.mark.parametrize(
    ("end", "kept"), [('{"id": 9', []), ('{"id": -1}', [-1])], ids=["torn", "no line break"]
)
def test_items_are_appended_after_the_last_whole_line(project, end, kept):
    project.crawl(numbered(2), "-o", "out.jl", feed=False)
    with (project.folder / "out.jl").open("a") as feed:
        feed.write(end)
    project.crawl(numbered(4), "-o", "out.jl", feed=False)
    assert ids(project.read("out.jl")) == [0, 1, *kept, 2, 3]


@pytest.mark.parametrize("plugin", PACKERS)
def test_items_are_appended_after_the_last_whole_compressed_stream(project, plugin):
    feeds = {"out.z": {"format": "jl", "postprocessing": [f"{PLUGINS}.{plugin}"]}}
    project.crawl(numbered(2), FEEDS=feeds)
    torn = PACKERS[plugin].compress(b'{"id": 2}\n{"id": 3}\n')[:-12]
    with (project.folder / "out.z").open("ab") as feed:
        feed.write(torn)
    project.crawl(numbered(4), FEEDS=feeds)
    lines = PACKERS[plugin].decompress((project.folder / "out.z").read_bytes()).splitlines()
    assert ids(map(json.loads, lines)) == [0, 1, 2, 3]
    assert [path.read_bytes() for path in project.folder.glob("*.torn")] == [torn]


@pytest.mark.parametrize("name", ["feed_slot_closed", "feed_exporter_closed"])
def test_a_handler_that_fails_to_send_a_feed_on_records_nothing(project, name):
    failed = project.crawl(
        numbered(2), EXTENSIONS=sinks("Uploader"), env={"FAULT": name}, status=FAILED
    )
    assert f"a {name} handler raised ConnectionError" in failed.said("ERROR")[0]
    assert project.crawl(numbered(2)).ids == [0, 1]


def test_a_feed_and_its_new_folders_are_synced_before_anything_is_recorded(project):
    project.crawl(numbered(1), "-o", "a/b/out.jl", feed=False, EXTENSIONS=sinks("SyncLog"))
    before, _, _ = (project.folder / "synced.txt").read_text().partition("record")
    wanted = [project.folder / name for name in ("a/b/out.jl", "a/b", "a", ".")]
    assert set(before.split()) >= {str(path.stat().st_ino) for path in wanted}


def test_a_feed_that_is_set_aside_is_synced(project):
    overwrite(project, numbered(1))
    old = (project.folder / "out.json").stat().st_ino
    overwrite(project, numbered(2), EXTENSIONS=sinks("SyncLog"))
    assert str(old) in (project.folder / "synced.txt").read_text().split()


@pytest.mark.parametrize(
    ("uri", "options", "is_refused"),
    [
        ("s3://bucket/items.jl", {}, True),
        ("gs://bucket/%(name)s-%(batch_id)05d.jl", {}, True),
        ("ftp://user:hunter2@host/items.jl", {}, True),
        ("other://host/items.jl", {"overwrite": True}, True),
        ("s3://bucket/%(time)s.jl", {}, False),
        ("ftp://host/items.jl", {"overwrite": False}, False),
        ("s3://bucket/items.jl", {"mode": "create"}, not HAS_FEED_MODES),
        ("items.jl", {"overwrite": True}, False),
    ],
)
def test_a_remote_feed_that_would_replace_the_last_is_refused(uri, options, is_refused):
    try:
        RemoteFeeds(Settings({"FEEDS": {uri: options}}))
    except ConfigError as error:
        assert is_refused
        assert "%(time)s" in str(error)
        assert "hunter2" not in str(error)
    else:
        assert not is_refused


def test_a_refused_remote_feed_stops_the_crawl_at_its_start(project):
    feeds = {"ftp://host/up.jl": {"format": "jl", "overwrite": True}}
    project.settings.update(FEEDS=feeds, FEED_STORAGES=REMOTE, FEED_MODE="overwrite")
    assert "%(time)s" in project.crawl(numbered(1), feed=False, status=FAILED).said("ERROR")[0]
    assert project.read("up.jl") == []
    project.crawl(numbered(1), feed=False, DEDUP_PROTECT_FEEDS=False)
    assert project.read("up.jl") == numbered(1)


def test_a_remote_name_that_an_earlier_run_has_filled_is_refused(project):
    feeds = {"ftp://host/up-%(day)s.jl": {"format": "jl", "overwrite": True}}
    project.settings.update(FEEDS=feeds, FEED_STORAGES=REMOTE, FEED_MODE="overwrite")
    for size, day, status in [(1, "mon", 0), (2, "mon", FAILED), (2, "tue", 0)]:
        project.crawl(numbered(size), "-a", f"day={day}", feed=False, status=status)
    assert project.read("up-*.jl") == numbered(2)


def test_a_run_that_appends_does_not_wait_for_one_that_overwrites(project):
    with project.paused(paged(numbered(4), 2), "-O", "out.jl", feed=False):
        project.crawl(numbered(10, 12), "-o", "out.jl", feed=False)
    assert (project.read("out.jl"), project.read("out-2.jl")) == (numbered(4), numbered(10, 12))


def test_a_feed_in_an_unknown_packing_is_appended_to_as_it_is(project):
    feeds = {"out.z": {"format": "jl", "postprocessing": ["tests.crawl.shop.sinks.Reversing"]}}
    for size in (1, 2):
        project.crawl(numbered(size), FEEDS=feeds)
    assert (project.folder / "out.z").read_text() == '\n}0 :"di"{\n}1 :"di"{'
