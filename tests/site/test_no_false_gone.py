"""An item that is still listed is never gone, whatever keeps a crawl from meeting it."""

import pytest

from tests.site.project import pipelines, with_status
from tests.site.server import BLOCK, rows

IN_DOUBT = "a page that may hold the missing items gave nothing"
BAN_DETECTOR = {"DOWNLOADER_MIDDLEWARES": pipelines(BanDetector=100)}
FULL_CRAWL = {"env": {"STOP": "1"}, "DEDUP_FULL_CRAWL": "0.001s"}
OBSTACLES = {
    "503": ({"/list/2": 503}, {}, "1 request failed"),
    "tolerated 503": ({"/list/2": 503}, {"DEDUP_MAX_FAILURES": 5}, "a page of a listing failed"),
    "start not found": ({"/list/1": 404}, {}, "1 request failed"),
    "next page not found": ({"/list/2": 404}, FULL_CRAWL, "1 request failed"),
    "unmarked next page not found": ({"/list/2": 404}, {}, IN_DOUBT),
    "site blocked": ({"*": BLOCK}, {}, "it met no item"),
    "listing blocked": ({"/list/2": BLOCK}, {}, IN_DOUBT),
    "block ignored": ({"/list/2": BLOCK}, BAN_DETECTOR, IN_DOUBT),
    "redirect to a seen page": ({"/list/3": "/list/2"}, {}, IN_DOUBT),
    "callback raises": ({"/item/3": rows({"raises": True})}, {}, "a callback raised"),
    "page count": ({}, {"CLOSESPIDER_PAGECOUNT": 2}, "it was cut off (closespider_pagecount)"),
    "depth limit": ({}, {"DEPTH_LIMIT": 2}, "DEPTH_LIMIT left out requests"),
}


@pytest.fixture(autouse=True)
def finding_gone(project):
    project.settings.update(DEDUP_GONE_AFTER=1, DEDUP_STATUS_FIELD="status")
    project.settings["DEDUP_GONE_LIMIT"] = "100%"


def gone(crawl):
    return with_status(crawl, "gone")


@pytest.mark.parametrize("obstacle", OBSTACLES)
def test_a_crawl_that_missed_pages_is_not_complete_and_says_why(project, board, obstacle):
    answers, settings, reason = OBSTACLES[obstacle]
    project.run("links")
    board.answers = answers
    crawl = project.run("links", **settings)
    assert crawl.items == []
    assert f"This crawl is not complete, so nothing is gone: {reason}." in crawl.said("INFO")


@pytest.mark.parametrize("spider", ["inline", "rules"])
def test_a_block_on_a_new_last_page_hides_the_items_that_moved_there(project, board, spider):
    project.run(spider)
    board.post(12, 13)
    board.answers["/list/4"] = BLOCK
    assert gone(project.run(spider)) == []


def test_a_block_on_a_last_page_that_held_one_item_hides_the_others_too(project, board):
    board.post(12)
    project.run("inline")
    board.post(13, 14)
    board.answers["/list/4"] = BLOCK
    assert gone(project.run("inline")) == []


def test_blocks_on_changing_pages_delay_gone_items_but_not_for_ever(project, board):
    board.post(*range(12, 20))
    project.run("inline")
    board.withdraw(19)
    found = []
    for page in (3, 2, 5):
        board.answers = {f"/list/{page}": BLOCK}
        found.append(gone(project.run("inline")))
    assert found[:2] == [[], []]
    assert 19 in found[2]
    assert not set(found[2]) & set(board.order[:16])


def test_a_page_that_stays_empty_is_believed(project, board):
    board.is_endless = True
    assert "not complete" not in project.run("inline").log
    board.withdraw(0, 1, 2, 3)
    assert gone(project.run("inline")) == []
    assert gone(project.run("inline")) == [0, 1, 2, 3]


@pytest.mark.parametrize("answer", [503, BLOCK, "/captcha"], ids=["503", "block", "redirect"])
def test_an_item_whose_own_page_failed_is_present(project, board, answer):
    project.run("links")
    board.withdraw(11)
    board.answers = {"/item/3": answer, "/item/4": answer}
    assert gone(project.run("links", DEDUP_MAX_FAILURES=2)) == [11]


def test_an_item_whose_page_is_blocked_and_then_fails_is_present(project, board):
    project.run("links")
    for answer in (BLOCK, 503):
        board.answers["/item/3"] = answer
        assert gone(project.run("links", DEDUP_MAX_FAILURES=1)) == []


def test_an_item_whose_start_request_failed_is_present(project, board):
    pages = ("-a", "first=/item/1,/item/2,/item/3")
    board.answers["/item/1"] = "/moved/1"
    project.run("inline", *pages)
    board.answers = {"/item/1": 503, "/item/2": rows({"id": 20})}
    assert gone(project.run("inline", *pages, DEDUP_MAX_FAILURES=1)) == [2]


def test_one_failure_too_many_makes_a_crawl_incomplete(project, board):
    project.run("links")
    board.withdraw(11)
    board.answers = {"/item/3": 503, "/item/4": 503}
    assert gone(project.run("links", DEDUP_MAX_FAILURES=1)) == []


@pytest.mark.parametrize("spider", ["links", "hinted", "asking"])
@pytest.mark.parametrize("refresh", [True, False])
def test_an_item_whose_download_was_saved_is_present(project, board, spider, refresh):
    project.settings.update(DEDUP_SKIP_PAGES=spider == "links", DEDUP_REFRESH=refresh)
    board.withdraw(*range(8))
    project.run(spider)
    board.withdraw(9)
    assert gone(project.run(spider)) == [9]
    assert board.item_hits == []


def test_a_block_is_noticed_where_the_spider_leaves_out_known_items(project, board):
    pages = ("-a", "first=/list/1,/list/2")
    for _ in range(2):
        project.run("asking", *pages)
    board.answers["/list/2"] = BLOCK
    assert gone(project.run("asking", *pages)) == []


def test_a_spider_that_asks_only_for_news_finds_nothing_gone(project, board):
    project.run("since")
    board.withdraw(3)
    assert gone(project.run("since")) == []


def test_a_killed_crawl_does_not_count(project, board):
    project.settings["DEDUP_GONE_AFTER"] = 2
    project.run("inline")
    board.withdraw(3)
    with project.held_at("/list/2", "inline") as crawl:
        crawl.kill()
    assert gone(project.run("inline")) == []
    assert [run["complete"] for run in project.runs("inline")] == [True, False, True]


def test_overlapping_runs_find_nothing_gone(each_store, board):
    each_store.run("inline")
    board.withdraw(3)
    with each_store.held_at("/list/2", "inline") as first:
        second = each_store.run("inline")
    for crawl in (first, second):
        assert crawl.items == []
        assert "another run shared the work" in crawl.log
    assert gone(each_store.run("inline")) == [3]


@pytest.mark.parametrize("other", ["inline", "twin"], ids=["two cities", "two spiders"])
def test_parts_that_share_a_history_speak_only_for_their_own_items(each_store, board, other):
    def crawl(spider, city, *numbers):
        board.answers[city] = rows(*({"id": number} for number in numbers))
        return gone(each_store.run(spider, "-a", f"first={city}", DEDUP_NAMESPACE="flats"))

    bergen = "/bergen" if other == "inline" else "/oslo"
    assert crawl("inline", "/oslo", 1, 2, 5) == []
    assert crawl(other, bergen, 3, 4, 5) == []
    assert crawl("inline", "/oslo", 1) == [2]
    assert crawl(other, bergen, 3, 4) == [5]


@pytest.mark.parametrize("bound", [{"DEDUP_MAX_ITEMS": 5}, {"DEDUP_TTL": "0.001s"}], ids=str)
def test_an_evicted_item_is_not_gone(each_store, bound):
    each_store.settings.update(bound, DEDUP_SKIP_PAGES=True)
    each_store.run("links")
    second = each_store.run("links")
    assert gone(second) == []
    assert len(with_status(second, "new")) >= 7


def test_a_resumed_crawl_finds_nothing_gone(project, board):
    project.run("links")
    project.run("links", JOBDIR="job", CLOSESPIDER_PAGECOUNT=3, CONCURRENT_REQUESTS=1)
    resumed = project.run("links", JOBDIR="job")
    assert resumed.items == []
    assert "it was resumed from a JOBDIR" in resumed.log
    board.withdraw(3)
    assert gone(project.run("links", JOBDIR="fresh")) == [3]
