"""Item pages that are not downloaded again, and the pages that always are."""

import time

import pytest
from scrapy import Request

from tests.crawl.harness import FAILED
from tests.site.project import BROKEN_FEED, pipelines
from tests.site.server import BLOCK, links, rows, sitemap

ALL = list(range(12))
AT_ONCE = "0.001s"


@pytest.fixture(autouse=True)
def skipping(project):
    project.settings["DEDUP_SKIP_PAGES"] = True


def test_only_new_pages_are_downloaded_and_the_log_says_so(each_store, board):
    assert each_store.new("links") == ALL
    board.post(12)
    second = each_store.run("links")
    assert second.ids == board.item_hits == [12]
    assert second.stats == {"new": 1, "recorded": 1, "requests_skipped": 12}
    assert second.said("INFO")[-1].endswith("Saved 12 downloads of known items.")
    assert second.said("WARNING") == []


@pytest.mark.parametrize("spider", ["single", "rules", "sitemap", "meta_copier"])
def test_spiders_need_no_edit(project, board, spider):
    project.run(spider)
    board.post(12)
    assert project.new(spider) == board.item_hits == [12]


def test_a_page_is_known_by_its_address_before_a_redirect(project, board):
    board.answers["/item/3"] = "/moved/3"
    assert project.new("links") == ALL
    project.run("links")
    assert board.hits == ["/list/1", "/list/2", "/list/3"]


def test_a_newer_lastmod_brings_a_page_back(project, board):
    project.settings["DEDUP_WATCH"] = "price"
    board.lastmods = dict.fromkeys(ALL, "2026-01-02T12:00:00Z")
    project.run("sitemap")
    board.items[1]["price"] = 5
    board.lastmods |= {
        1: "2026-01-03",
        2: "2026-01-02T12:00:01Z",
        3: "2026-01-02T13:00:00+01:00",
        4: "2026-01-01",
        5: "yesterday",
        6: None,
    }
    assert project.new("sitemap") == [1]
    assert board.item_hits == [1, 2, 5]
    project.run("sitemap")
    assert board.item_hits == []


def test_sitemaps_are_always_read_and_any_of_them_can_bring_a_page_back(project, board):
    def serve(lastmod):
        old = [(f"{board.url}/item/{number}", "2026-01-01") for number in range(3)]
        parts = [(f"{board.url}/{name}.xml", None) for name in ("all", "more")]
        board.answers["/sitemap.xml"] = sitemap(parts, "sitemapindex", "sitemap")
        board.answers["/all.xml"] = sitemap(old)
        board.answers["/more.xml"] = sitemap([(f"{board.url}/news.xml", None)], "sitemapindex")
        board.answers["/news.xml"] = sitemap([(f"{board.url}/item/1", lastmod)])

    serve("2026-01-01")
    project.run("sitemap")
    serve("2026-01-02")
    project.run("sitemap")
    assert board.item_hits == [1]


def test_pages_with_requests_or_several_items_or_none_are_never_skipped(project, board):
    board.answers["/item/1"] = rows({"id": 1}, {"id": 101})
    board.answers["/item/2"] = rows({"id": 2}) + links("/item/1")
    board.answers["/item/3"] = BLOCK
    board.answers["/item/4"] = 404
    board.answers["/item/6"] = 503
    project.run("links")
    board.answers.clear()
    assert project.new("links") == [3, 4, 6]
    assert board.item_hits == [1, 2, 3, 4, 6]


def test_start_requests_are_never_skipped(project, board):
    for _ in range(2):
        project.run("inline", "-a", "first=/item/1,/item/2,/item/3")
        assert board.item_hits == [1, 2, 3]


@pytest.mark.parametrize("spider", ["inline", "inline_rules"])
def test_a_last_page_with_one_item_is_never_skipped(project, board, spider):
    board.withdraw(*range(7))
    project.run(spider)
    board.post(12)
    board.order.append(board.order.pop(0))
    assert project.new(spider) == [12]


def test_a_lone_listing_with_one_item_is_never_skipped(project, board):
    board.answers = {"/index": links("/a"), "/a": rows({"id": 1})}
    project.run("categories")
    board.answers["/a"] = rows({"id": 1}, {"id": 2})
    assert project.new("categories") == [2]


def test_small_categories_beside_a_paginated_one_are_never_skipped(project, board):
    board.withdraw(*range(7))
    small = {f"/small/{number}": rows({"id": number}) for number in range(100, 104)}
    board.answers = {"/index": links("/list/1", *small), **small}
    project.run("categories")
    board.answers["/small/100"] = rows({"id": 100}, {"id": 200})
    assert project.new("categories") == [200]


def test_a_page_that_serves_many_items_is_skipped_for_each_of_them_apart(project, board):
    for number, item in board.items.items():
        item["seller"] = number
        board.answers[f"/seller/{number}"] = "<p>A seller</p>"
    project.run("enriching")
    board.post(12)
    board.items[12]["seller"] = 3
    assert project.new("enriching") == [12]
    assert [path for path in board.hits if "seller" in path] == ["/seller/3"]


def test_a_request_can_be_exempted(project, board):
    project.settings["DEDUP_WATCH"] = "price"
    project.run("links")
    board.items[3]["price"] = 5
    assert project.new("links", env={"EXEMPT": "/item/3"}) == board.item_hits == [3]


def test_a_page_is_remembered_only_once_its_item_was_delivered(project, board):
    project.run("links", FEEDS=BROKEN_FEED, status=FAILED)
    project.settings["ITEM_PIPELINES"] = pipelines(Choke=300)
    assert len(project.new("links", env={"CHOKE": "3"}, status=FAILED)) == 11
    assert project.new("links") == board.item_hits == [3]


def test_a_change_that_was_not_delivered_is_fetched_again(project, board):
    project.settings["DEDUP_WATCH"] = "price"
    project.run("sitemap")
    board.items[3]["price"] = 5
    board.lastmods[3] = "2026-01-01"
    project.run("sitemap", FEEDS=BROKEN_FEED, status=FAILED)
    assert project.new("sitemap") == [3]


def test_the_page_of_a_seen_item_is_remembered(project, board):
    project.run("links", DEDUP_SKIP_PAGES=False)
    assert project.new("links") == []
    assert board.item_hits == ALL
    project.run("links")
    assert board.item_hits == []


def test_forgetting_or_clearing_brings_pages_back(each_store, board):
    each_store.run("links")
    each_store.dedup("forget", "links", each_store.write("lost.jl", [{"id": 3}]))
    assert each_store.new("links") == board.item_hits == [3]
    each_store.dedup("clear", "links", "--yes")
    assert each_store.new("links") == ALL


def test_a_skip_counts_as_seeing_the_item(each_store, board):
    each_store.run("links")
    everything = board.order
    board.order = [4, 7]
    each_store.run("links", DEDUP_MAX_ITEMS=2)
    board.order = everything
    assert each_store.new("links") == board.item_hits == sorted({*ALL} - {4, 7})


def test_the_page_of_an_expired_item_comes_back(project):
    project.run("links")
    assert project.new("links", DEDUP_TTL=AT_ONCE) == ALL


def test_a_recheck_passes_only_what_has_changed(each_store, board):
    each_store.settings["DEDUP_WATCH"] = "price"
    each_store.run("links")
    board.items[3]["price"] = 5
    assert each_store.new("links", DEDUP_RECHECK="1h") == board.item_hits == []
    assert each_store.new("links", DEDUP_RECHECK=AT_ONCE) == [3]
    assert board.item_hits == ALL


@pytest.mark.parametrize("spider", ["links", "hinted", "hinted_start"])
def test_a_recheck_counts_from_the_last_download_and_not_the_last_skip(project, board, spider):
    project.settings.update(DEDUP_RECHECK="3d", DEDUP_SKIP_PAGES=spider == "links")
    board.answers["/item/1"] = "/moved/1"
    everything = project.new(spider)
    for day, downloads in [(2, []), (4, everything), (6, [])]:
        project.set_day(day)
        assert project.new(spider) == []
        assert board.item_hits == downloads


def test_a_page_that_is_skipped_stays_remembered_beyond_the_ttl(project, board):
    project.settings["DEDUP_TTL"] = "3d"
    project.run("links")
    for day in (2, 4, 6):
        project.set_day(day)
        board.post(100 + day)
        assert project.new("links") == board.item_hits == [100 + day]


def test_tag_mode_skips_nothing(project, board):
    project.run("links")
    assert project.new("links", DEDUP_MODE="tag", DEDUP_STATUS_FIELD="status") == ALL


def test_a_baseline_remembers_pages_and_a_dry_run_does_not(project, board):
    assert project.new("links", DEDUP_MODE="baseline") == []
    board.post(12)
    assert project.new("links", DEDUP_MODE="dry-run") == board.item_hits == [12]
    assert project.new("links") == board.item_hits == [12]


def test_each_class_is_skipped_under_its_own_rule(project, board):
    project.settings["DEDUP_RULES"] = {
        "tests.site.parts.Offer": {"fields": ["id"]},
        "tests.site.parts.Advert": None,
    }
    board.items[1]["class"] = "Offer"
    board.items[2]["class"] = "Advert"
    project.run("links")
    assert project.new("links") == board.item_hits == [2]


def test_a_new_rule_brings_the_pages_back(project):
    project.run("links")
    assert project.new("links", DEDUP_FIELDS="id,price") == ALL


@pytest.mark.slow
def test_a_large_history_skips_as_a_small_one_does(each_store, board):
    # data: URLs, so that the first crawl is quick.
    pages = [f"data:text/html,{rows({'id': number})}" for number in range(1_100)]
    board.answers["/list/1"] = links(*pages[:-1])
    each_store.run("links")
    board.answers["/list/1"] = links(*pages)
    second = each_store.run("links")
    assert second.ids == [1_099]
    assert second.stats["requests_skipped"] == 1_099


@pytest.mark.parametrize("way", [{}, {"ENGINE": "1"}], ids=["request", "engine"])
def test_an_awaited_request_is_downloaded(project, board, way):
    if not way and not hasattr(Request, "__await__"):
        pytest.skip("This Scrapy cannot await a request.")
    project.run("awaiting", env=way)
    board.post(12, 13)
    board.bump(11)
    assert project.new("awaiting", env=way) == [12, 13]


@pytest.mark.parametrize("skip_pages", [False, True])
def test_a_copied_dedup_item_does_not_skip_the_follow_up(project, board, skip_pages):
    project.settings.update(DEDUP_COMMIT="item", DEDUP_SKIP_PAGES=skip_pages)
    board.withdraw(*range(4, 12))
    board.answers["/captcha"] = lambda: time.sleep(0.3)
    assert project.new("two_steps") == [0, 1, 2, 3, 1000, 1001, 1002, 1003]
