"""Later pipelines that hold, reject or never see items."""

from collections import Counter

import pytest
import scrapy

from tests.crawl.harness import FAILED, ids, numbered, paged, sinks

ALL = numbered(350)


def crawl(project, fault="", items=ALL, status=None):
    """The ids that one run stores."""
    (project.folder / "sink.jl").unlink(missing_ok=True)
    if status is None:
        status = FAILED if fault else 0
    project.last = project.crawl(paged(items, 50), feed=False, env={"FAULT": fault}, status=status)
    return ids(project.read("sink.jl"))


@pytest.mark.parametrize("sink", ["Bulk", "Transactions", "BulkBySignal"])
def test_a_failed_flush_makes_the_earlier_items_come_again(each_store, sink):
    each_store.settings["ITEM_PIPELINES"] = sinks(sink)
    assert len(crawl(each_store, "flush:2")) == 250
    assert f"{sink} may have been holding earlier items" in each_store.last.said("ERROR")[0]
    assert crawl(each_store) == list(range(200))
    assert crawl(each_store) == []


@pytest.mark.parametrize("sink", ["Bulk", "Transactions"])
def test_the_same_flush_failing_on_two_runs_loses_nothing(project, sink):
    project.settings["ITEM_PIPELINES"] = sinks(sink)
    stored = crawl(project, "flush:2") + crawl(project, "flush:2") + crawl(project)
    assert set(stored) == set(range(350))


def test_a_pipeline_with_no_closing_step_costs_only_its_own_item(project):
    project.settings["ITEM_PIPELINES"] = sinks("Each")
    assert len(crawl(project, "row:200")) == 349
    assert crawl(project) == [200]


@pytest.mark.parametrize(
    "settings",
    [
        {"ITEM_PIPELINES": sinks("EachWithConnection")},
        {"ITEM_PIPELINES": sinks("Bulk")},
    ],
    ids=["each", "bulk"],
)
def test_an_item_that_always_fails_stops_the_others_repeating_by_the_third_run(project, settings):
    project.settings.update(settings)
    runs = [crawl(project, "row:150") for _ in range(4)]
    assert runs[2:] == [[], []]
    assert set(runs[0] + runs[1] + crawl(project)) == set(range(350))


def test_an_item_that_is_dropped_on_purpose_is_rejected_and_comes_again(project):
    project.settings["ITEM_PIPELINES"] = sinks("RejectOdd")
    assert project.crawl(numbered(4)).stats == {"new": 4, "recorded": 2, "rejected": 2}
    assert project.crawl(numbered(4)).stats == {"new": 2, "seen": 2, "rejected": 2}


def test_an_item_that_is_dropped_for_good_is_recorded(each_store):
    each_store.settings["ITEM_PIPELINES"] = sinks("RejectOddForGood")
    assert each_store.crawl(numbered(4)).stats == {"new": 4, "recorded": 4, "rejected": 2}
    assert each_store.crawl(numbered(4)).stats == {"seen": 4}


def test_each_copy_of_a_rejected_item_gets_its_turn(project):
    run = project.crawl([{"id": 1}] * 1_000, ITEM_PIPELINES=sinks("RejectOdd"))
    assert run.stats == {"new": 1_000, "rejected": 1_000}


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"ITEM_PIPELINES": sinks("RejectOdd", first=1)},
        {"FEEDS": {"x.jl": {"format": "jl", "item_classes": ["tests.crawl.shop.items.Review"]}}},
        {"CLOSESPIDER_ITEMCOUNT": 100},
    ],
    ids=["nothing", "an earlier pipeline", "a feed for another class", "a counting handler"],
)
def test_an_item_that_went_nowhere_is_not_recorded(project, settings):
    trial = project.crawl([{"id": 0}, {"id": 2}, {"id": 0}], feed=False, **settings)
    (warning,) = trial.said("WARNING")
    assert "2 items reached no feed" in warning
    assert trial.stats == {"new": 2, "repeat": 1, "undelivered": 2}
    assert project.crawl(numbered(3)).ids == [0, 1, 2]


def test_only_the_items_that_a_feed_accepts_are_recorded(project):
    feed = {"format": "jl", "item_filter": "tests.crawl.shop.parts.EvenOnly"}
    project.crawl(numbered(4), FEEDS={"even.jl": feed})
    assert project.crawl(numbered(4)).ids == [1, 3]


def test_a_handler_of_the_users_counts_as_a_delivery(project):
    project.settings["EXTENSIONS"] = sinks("Handler")
    assert [crawl(project, items=numbered(2)) for _ in range(2)] == [[0, 1], []]


def test_values_of_other_libraries_are_compared(project):
    values = {"url": ["!url", "https://a.example/?utm_source=x"], "ip": ["!ip", "::1"]}
    items = [{"id": 1, "share": ["!Fraction", "1/3"], **values}]
    project.settings.update(ITEM_PIPELINES=sinks("Each"), DEDUP_NORMALIZE={"url": "url"})
    assert [crawl(project, items=items) for _ in range(2)] == [[1], []]


def test_an_item_without_a_fingerprint_passes_on_every_run_and_fails_the_crawl(project):
    project.settings["ITEM_PIPELINES"] = sinks("Each")
    items = [{"id": 0}, {"id": 1, "opaque": True}, {"id": 2, "opaque": True}]
    assert [crawl(project, items=items, status=FAILED) for _ in range(2)] == [[0, 1, 2], [1, 2]]
    assert project.last.stats == {"seen": 1, "unidentified": 2}
    assert project.last.log.count("ERROR:") == 1
    assert "'opaque'" in project.last.said("ERROR")[0]


def test_products_whose_key_is_a_placeholder_stay_apart(project):
    items = [{"id": word, "name": name} for word in ("N/A", "null", "-") for name in "ab"]
    assert project.crawl(items * 2, DEDUP_FIELDS="id").items == items


def test_total_counts_what_the_site_has(project):
    project.crawl(numbered(5))
    assert project.crawl(numbered(6) + numbered(1)).all_stats["dedup/total"] == 7


@pytest.mark.skipif(scrapy.version_info < (2, 20), reason="Scrapy 2.18 alone hangs on this crawl")
def test_closespider_counts_items_from_start_as_without_the_add_on(each_store):
    options = {"spider": "starter", "CLOSESPIDER_ITEMCOUNT": 10}
    bare = each_store.crawl(numbered(500), ADDONS={"scrapy_dedup.Addon": None}, **options)
    assert each_store.crawl(numbered(500), **options).ids == bare.ids


def test_a_subclass_of_scrapys_item_processor_works(project):
    project.settings["ITEM_PROCESSOR"] = "tests.crawl.shop.sinks.ProcessorSubclass"
    assert [project.crawl(numbered(2)).ids for _ in range(2)] == [[0, 1], []]


def test_another_item_processor_is_refused_by_name(project):
    processor = "tests.crawl.shop.sinks.ForeignProcessor"
    run = project.crawl(numbered(2), ITEM_PROCESSOR=processor, status=FAILED)
    assert "ITEM_PROCESSOR is ForeignProcessor" in run.said("ERROR")[0]


def test_a_crawl_changes_no_setting_of_the_interpreter_or_of_a_logger(project):
    script = """
import gc, logging, sys
from scrapy.cmdline import execute
gc.set_threshold = sys.setswitchinterval = gc.disable = gc.freeze = None
try:
    execute()
finally:
    print(logging.getLogger("scrapy.core.scraper").filters)"""
    (project.folder / "pages.json").write_text('[[{"class": "Review", "id": 1}]]')
    arguments = ["crawl", "pages", "-o", "out.jl", "-s", "DEDUP_STATUS_FIELD=undeclared"]
    run = project.spawn("-c", script, *arguments).wait()
    assert Counter(run.log.split())["ERROR:"] == 1
    assert run.out == "[]\n"


def test_many_crawlers_share_one_process(each_store):
    script = """
import sys
from scrapy.crawler import AsyncCrawlerProcess
from scrapy.utils.project import get_project_settings
settings = get_project_settings()
settings.update({"DEDUP_STORE": sys.argv[1], "FEEDS": {"out.jl": {"format": "jl"}}})
settings.update({"TWISTED_REACTOR": "twisted.internet.asyncioreactor.AsyncioSelectorReactor"})
process = AsyncCrawlerProcess(settings)
for number in range(40):
    process.crawl("pages", name=f"spider {number % 20}")
process.start()"""
    (each_store.folder / "pages.json").write_text('[[{"id": 1}, {"id": 2}]]')
    run = each_store.spawn("-c", script, each_store.settings["DEDUP_STORE"]).wait()
    assert Counter(ids(each_store.read("out.jl"))) == {1: 20, 2: 20}, run.trouble


def test_an_incomplete_key_that_is_called_an_error_fails_the_crawl(project):
    settings = {"DEDUP_FIELDS": "id", "DEDUP_ON_MISSING": "error"}
    run = project.crawl([{"id": 1}, {"name": "x"}], status=FAILED, **settings)
    assert run.ids == [1]
    assert "1 item did not arrive" in run.said("ERROR")[0]
