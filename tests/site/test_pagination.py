"""Stopping a newest-first listing at the first page with nothing new, and the calls for spiders."""

import json
import signal
from datetime import UTC, datetime

import pytest

from tests.crawl.harness import FAILED
from tests.site.project import BROKEN_FEED
from tests.site.server import BLOCK, rows

ALL = list(range(12))
TWO_PAGES = list(range(12, 20))
AT_ONCE = "0.001s"


@pytest.fixture(autouse=True)
def stopping(project):
    project.env["STOP"] = "1"


def test_an_unchanged_listing_costs_one_request(each_store, board):
    assert each_store.new("inline") == ALL
    second = each_store.run("inline")
    assert board.hits == ["/list/1"]
    assert second.stats == {"seen": 4, "pages_stopped": 1}
    assert second.said("INFO")[-1].endswith("Saved at least 1 download: 1 next page not followed.")


@pytest.mark.parametrize(
    ("spider", "skip_pages", "downloads"),
    [
        ("inline", False, 0),
        ("hinted", False, 5),
        ("links", True, 5),
        ("links", False, 12),
        ("rules", True, 5),
        ("meta_copier", True, 5),
    ],
)
def test_it_stops_after_the_first_page_with_nothing_new(
    project, board, spider, skip_pages, downloads
):
    project.settings["DEDUP_SKIP_PAGES"] = skip_pages
    project.run(spider)
    board.post(*range(12, 17))
    assert project.new(spider) == list(range(12, 17))
    assert board.list_hits == [1, 2, 3]
    assert len(board.item_hits) == downloads


@pytest.mark.parametrize("spider", ["inline", "links"])
def test_a_pinned_listing_does_not_stop_a_crawl(project, board, spider):
    project.settings["DEDUP_SKIP_PAGES"] = True
    board.pinned = [0]
    project.run(spider)
    board.post(*TWO_PAGES)
    assert project.new(spider) == TWO_PAGES
    assert board.list_hits == [1, 2, 3]


def test_a_change_is_news(project, board):
    project.settings["DEDUP_WATCH"] = "price"
    project.run("inline")
    board.items[9]["price"] = 5
    assert project.new("inline") == [9]
    assert board.list_hits == [1, 2]


def test_news_on_a_page_that_is_never_skipped_counts(project, board):
    project.settings["DEDUP_SKIP_PAGES"] = True
    board.answers["/item/9"] = rows({"id": 9}, {"id": 100})
    project.run("links")
    project.run("links")
    assert board.list_hits == [1]
    board.answers["/item/9"] += rows({"id": 101})
    assert project.new("links") == [101]
    assert board.list_hits == [1, 2]


def test_an_item_without_a_rule_is_never_known(project, board):
    project.settings["DEDUP_RULES"] = {"tests.site.parts.Advert": None}
    board.items[9]["class"] = "Advert"
    board.items[5]["class"] = "Advert"
    project.run("inline")
    assert project.new("inline") == [5, 9]


def test_a_page_with_only_a_next_link_does_not_stop_a_crawl(project, board):
    project.run("inline")
    board.answers["/list/1"] = "<nav><a href='/list/2'></a></nav>"
    project.run("inline")
    assert board.list_hits == [1, 2]


@pytest.mark.parametrize("full_crawl", ["1d", AT_ONCE])
@pytest.mark.parametrize("answer", [503, 404, BLOCK], ids=["503", "404", "block"])
def test_after_a_bad_second_page_the_next_run_goes_to_the_end(project, board, answer, full_crawl):
    project.run("inline")
    board.post(*TWO_PAGES)
    board.answers["/list/2"] = answer
    assert project.new("inline", DEDUP_FULL_CRAWL=full_crawl) == TWO_PAGES[4:]
    board.answers.clear()
    assert project.new("inline") == TWO_PAGES[:4]
    assert board.list_hits == [1, 2, 3, 4, 5]


def test_a_wholly_blocked_run_does_not_make_up_for_a_failed_one(project, board):
    project.run("inline")
    board.post(*TWO_PAGES)
    for answers in ({"/list/2": 503}, {"*": BLOCK}):
        board.answers = answers
        project.run("inline")
    board.answers = {}
    assert project.new("inline") == TWO_PAGES[:4]


def test_a_listing_that_ends_with_an_empty_page_stops_too(project, board):
    board.is_endless = True
    project.run("inline")
    project.run("inline")
    assert board.list_hits == [1]


@pytest.mark.parametrize(
    "fault",
    [{"CLOSESPIDER_PAGECOUNT": 1}, {"FEEDS": BROKEN_FEED, "status": FAILED}],
    ids=["cut off", "failed feed"],
)
def test_after_a_run_that_fell_short_the_next_goes_to_the_end(project, board, fault):
    project.run("inline")
    board.post(*TWO_PAGES)
    short = project.new("inline", **fault)
    after = project.run("inline")
    assert sorted(short + after.ids) == TWO_PAGES
    assert board.list_hits == [1, 2, 3, 4, 5]
    assert "Following every next page, since the last crawl failed" in after.log


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=["stop", "kill"])
def test_after_a_signal_the_next_run_goes_to_the_end(project, board, number):
    project.settings["DEDUP_COMMIT"] = "item"
    project.run("inline")
    board.post(*range(12, 24))
    with project.held_at("/list/2", "inline") as crawl:
        crawl.popen.send_signal(number)
    assert {*crawl.ids, *project.new("inline")} == set(range(12, 24))
    assert board.list_hits == [1, 2, 3, 4, 5, 6]


def test_a_page_that_the_spider_fetched_at_its_second_try_is_no_failure(project, board):
    project.settings["DEDUP_SKIP_PAGES"] = True
    answers = iter([503])
    board.answers["/item/3"] = lambda: next(answers, None)
    assert project.new("retrying") == ALL
    project.run("retrying")
    assert board.hits == ["/list/1"]


@pytest.mark.parametrize(
    "settings", [{"DEDUP_FULL_CRAWL": "2d"}, {"DEDUP_FULL_CRAWL": "forever", "DEDUP_TTL": "4d"}]
)
def test_a_full_crawl_comes_when_it_is_due_and_before_items_expire(project, board, settings):
    project.settings.update(settings)
    project.run("inline")
    pages = []
    for day in range(1, 6):
        project.set_day(day)
        assert project.new("inline") == []
        pages.append(len(board.list_hits))
    assert pages == [1, 3, 1, 3, 1]


def test_by_default_a_full_crawl_is_due_after_a_day(project):
    project.run("inline")
    project.set_day(1)
    assert "since a full crawl is due" in project.run("inline").log


def test_a_stopped_crawl_evicts_nothing_that_it_did_not_reach(each_store, board):
    each_store.settings["DEDUP_MAX_ITEMS"] = 12
    each_store.run("inline")
    board.withdraw(11)
    board.post(12)
    assert each_store.new("inline") == [12]
    full = each_store.run("inline", DEDUP_FULL_CRAWL=AT_ONCE)
    assert full.stats == {"seen": 12, "evicted": 1}


def test_a_forgotten_item_comes_again_from_any_page(project):
    project.run("inline")
    project.dedup("forget", "inline", project.write("lost.jl", [{"id": 0}]))
    assert project.new("inline") == [0]


def test_other_arguments_begin_with_a_full_crawl(project, board):
    project.run("inline")
    project.run("inline", "-a", "city=Oslo")
    assert board.list_hits == [1, 2, 3]


def test_tag_mode_never_stops_and_a_dry_run_changes_nothing(project, board):
    project.run("inline", DEDUP_MODE="baseline")
    assert project.new("inline", DEDUP_MODE="tag", DEDUP_STATUS_FIELD="status") == ALL
    board.answers["/list/1"] = 503
    project.run("inline", DEDUP_MODE="dry-run")
    board.answers.clear()
    project.run("inline")
    assert board.list_hits == [1]


def test_a_spider_can_ask_for_a_status_without_claiming(each_store, board):
    each_store.settings["DEDUP_WATCH"] = "price"
    each_store.run("asking")
    board.post(12)
    board.items[11]["price"] = 5
    assert each_store.new("asking", env={"ONLY_ASK": "1"}) == []
    answers = json.loads((each_store.folder / "answers.json").read_text())
    assert answers == {"12": "new", "11": "changed", "10": "seen", "9": "seen"}
    assert each_store.new("asking") == [11, 12]


def test_the_last_clean_run_is_the_last_without_a_failure(each_store, board):
    def since():
        each_store.run("since")
        return (each_store.folder / "since.txt").read_text()

    before = datetime.now(UTC)
    assert since() == ""
    after = datetime.now(UTC)
    board.answers["/list/1"] = 503
    first = since()
    assert before < datetime.fromisoformat(first) < after
    board.answers["/list/1"] = "<p>Nothing since then</p>"
    assert since() == first
    assert datetime.fromisoformat(since()) > after
