"""Gone items: when they are told, and how they are delivered."""

from datetime import date
from decimal import Decimal

import pytest

from tests.crawl.harness import FAILED
from tests.site.project import BROKEN_FEED, pipelines, with_status


@pytest.fixture(autouse=True)
def finding_gone(project):
    project.settings.update(DEDUP_GONE_AFTER=1, DEDUP_STATUS_FIELD="status")


def test_an_item_is_gone_once_and_new_if_it_returns(each_store, board):
    each_store.settings.update(DEDUP_KEEP="price", DEDUP_SKIP_PAGES=True)
    each_store.run("links")
    board.withdraw(3)
    second = each_store.run("links")
    assert second.items == [{"id": 3, "price": 100, "status": "gone"}]
    assert second.stats["gone"] == 1
    assert "1 gone" in second.said("INFO")[-1]
    assert each_store.new("links") == []
    board.post(3)
    assert with_status(each_store.run("links"), "new") == [3]


def test_only_complete_crawls_in_a_row_count(project, board):
    project.settings["DEDUP_GONE_AFTER"] = 2
    project.run("inline")
    board.withdraw(3, 4)
    assert project.new("inline") == []
    board.post(4)
    board.answers["/list/2"] = 503
    assert project.new("inline") == []
    board.answers.clear()
    board.withdraw(4)
    assert project.new("inline") == [3]
    assert project.new("inline") == [4]


@pytest.mark.parametrize("status", [404, 410])
def test_an_item_whose_page_is_not_found_is_gone(project, board, status):
    project.run("links")
    board.answers["/item/3"] = status
    assert with_status(project.run("links"), "gone") == [3]


def test_too_many_at_once_are_held_back(project, board):
    board.post(*range(12, 20))
    project.run("inline")
    board.withdraw(*range(11))
    refused = project.run("inline", status=FAILED)
    assert refused.items == []
    (error,) = refused.said("ERROR")
    assert "11 of 20 items" in error
    assert project.new("inline", DEDUP_GONE_LIMIT="55%") == list(range(11))


def test_ten_items_may_always_go(project, board):
    project.run("inline")
    board.withdraw(*range(10))
    assert project.new("inline") == list(range(10))


@pytest.mark.parametrize("fault", ["feed", "pipeline"])
@pytest.mark.parametrize("commit", ["close", "item"])
def test_a_gone_item_is_forgotten_only_once_it_was_delivered(project, board, fault, commit):
    project.settings.update(DEDUP_COMMIT=commit, ITEM_PIPELINES=pipelines(Choke=300))
    project.run("inline")
    board.withdraw(3, 4)
    settings = {"feed": {"FEEDS": BROKEN_FEED}, "pipeline": {"env": {"CHOKE": "3"}}}[fault]
    delivered = project.new("inline", status=FAILED, **settings)
    assert sorted(delivered + project.new("inline")) == [3, 4]


def test_a_gone_item_has_its_types_and_meets_only_the_later_pipelines(each_store, board):
    each_store.settings.update(DEDUP_KEEP="*", ITEM_PIPELINES=pipelines(Typing=1, GoneLog=300))
    each_store.run("inline")
    board.withdraw(3)
    each_store.run("inline")
    expected = {"id": 3, "posted": date(2026, 1, 4), "price": Decimal(10), "status": "gone"}
    assert (each_store.folder / "gone.txt").read_text() == repr(sorted(expected.items()))


def test_turning_it_on_floods_nobody_also_where_pages_are_skipped(project, board):
    project.settings["DEDUP_SKIP_PAGES"] = True
    project.run("links", DEDUP_GONE_AFTER="")
    assert project.new("links") == []
    board.withdraw(3)
    assert project.new("links") == [3]
    assert board.item_hits == []


def test_a_dry_run_shows_gone_items_and_tag_mode_delivers_them(project, board):
    project.run("inline")
    board.withdraw(3)
    assert with_status(project.run("inline", DEDUP_MODE="dry-run"), "gone") == [3]
    assert with_status(project.run("inline", DEDUP_MODE="tag"), "gone") == [3]
    assert project.new("inline") == []


def test_a_baseline_forgets_gone_items_in_silence(project, board):
    project.run("inline")
    board.withdraw(*range(11))
    assert project.new("inline", DEDUP_MODE="baseline") == []
    assert project.new("inline") == []


def test_only_a_rule_that_asks_for_it_has_gone_items(project, board):
    del project.settings["DEDUP_GONE_AFTER"]
    project.settings["DEDUP_RULES"] = {"tests.site.parts.Offer": {"fields": "id", "gone_after": 1}}
    board.items[3]["class"] = "Offer"
    project.run("inline")
    board.withdraw(3, 4)
    assert project.run("inline").items == [{"id": 3, "status": "gone"}]


def test_a_crawl_that_stops_its_pagination_leaves_gone_items_to_the_full_crawl(project, board):
    project.env["STOP"] = "1"
    project.run("inline")
    board.withdraw(11)
    assert project.new("inline") == []
    assert project.new("inline", DEDUP_FULL_CRAWL="0.001s") == [11]
    reasons = [(run["complete"], run["why_incomplete"]) for run in project.runs("inline")]
    assert reasons == [(True, None), (False, "pagination stopped at known items"), (True, None)]
