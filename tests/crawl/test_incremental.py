"""Changed items, skipped downloads, modes, stamps and diagnosis."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from scrapy_dedup import Rule
from tests.crawl.harness import FAILED, numbered, pipelines


def priced(*prices):
    return [{"id": 3, "price": price} for price in prices]


def test_a_watched_change_passes(each_store):
    each_store.settings.update(DEDUP_FIELDS="id", DEDUP_WATCH="price", DEDUP_STATUS_FIELD="status")
    runs = [each_store.crawl(priced(price)).items for price in (5, 7, 5, 5)]
    passed = [[(item["price"], item["status"]) for item in items] for items in runs]
    assert passed == [[(5, "new")], [(7, "changed")], [(5, "changed")], []]


def test_within_a_run_the_first_copy_decides(project):
    project.settings.update(DEDUP_FIELDS="id", DEDUP_WATCH="price")
    assert project.crawl(priced(5, 7)).items == priced(5)
    assert project.crawl(priced(5, 7)).stats == {"seen": 1, "repeat": 1, "conflicts": 1}


def test_an_undelivered_change_leaves_the_last_version_in_force(each_store):
    each_store.settings.update(DEDUP_FIELDS="id", DEDUP_WATCH="price")
    each_store.crawl(priced(5))
    each_store.crawl(
        priced(7), ITEM_PIPELINES=pipelines("Raise"), env={"FAULT": "1"}, status=FAILED
    )
    each_store.crawl(priced(7), FEEDS={"broken://x": {"format": "jl"}}, status=FAILED)
    assert each_store.crawl(priced(5)).items == []
    assert each_store.crawl(priced(7)).items == priced(7)


class Catalogue(BaseHTTPRequestHandler):
    def do_GET(self):
        site = self.server
        site.hits.append(self.path)
        number = self.path.removeprefix("/detail/")
        if number in site.broken:
            return self.send_error(500)
        body = site.listing if self.path == "/listing" else site.detail(int(number))
        self.send_response(200)
        self.end_headers()
        return self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


class Site(ThreadingHTTPServer):
    request_queue_size = 128
    broken = ()

    def detail(self, number):
        return {"id": number, "price": self.listing[number].get("price", 1), "text": "..."}

    def crawl(self, project, listing, **settings):
        self.listing = [{**part, "page": page} for page, part in enumerate(listing)]
        self.hits = []
        site = f"site=http://127.0.0.1:{self.server_port}"
        return project.crawl([], "-a", site, spider="catalogue", DEDUP_FIELDS="id", **settings)


@pytest.fixture
def site():
    with Site(("127.0.0.1", 0), Catalogue) as site:
        threading.Thread(target=site.serve_forever, args=[0.02], daemon=True).start()
        yield site
        site.shutdown()


def test_only_new_detail_pages_are_downloaded(each_store, site):
    site.crawl(each_store, numbered(990))
    second = site.crawl(each_store, numbered(1000))
    assert (sorted(second.ids), len(site.hits)) == (list(range(990, 1000)), 1 + 10)
    assert second.stats == {"new": 10, "recorded": 10, "requests_skipped": 990}
    assert "ERROR" not in second.log
    assert second.said("WARNING") == []
    assert "downloader/exception_count" not in second.all_stats


def test_a_failed_detail_page_is_tried_again(project, site):
    site.broken = ["1"]
    assert "Detail page failed" in site.crawl(project, numbered(3)).log
    site.broken = []
    assert site.crawl(project, numbered(3)).ids == [1]
    assert site.hits == ["/listing", "/detail/1"]


def test_a_page_is_downloaded_unless_its_part_settles_the_item(project, site):
    listing = [{"id": number, "price": 1} for number in range(5)]
    site.crawl(project, listing, DEDUP_WATCH="price")
    listing[1:] = [{"id": 1, "price": 2}, {"id": 2}, {"price": 1}, {**listing[4], "hint": False}]
    second = site.crawl(project, listing, DEDUP_WATCH="price")
    assert sorted(site.hits) == [*(f"/detail/{number}" for number in range(1, 5)), "/listing"]
    assert second.ids == [1]
    (warning,) = second.said("WARNING")
    assert "does not settle the rule" in warning


def test_a_skipped_item_counts_as_seen_again(project, site):
    site.crawl(project, numbered(6))
    site.crawl(project, numbered(2), DEDUP_MAX_ITEMS=2)
    assert sorted(site.crawl(project, numbered(6)).ids) == [2, 3, 4, 5]


def test_tag_mode_drops_and_skips_nothing(each_store, site):
    each_store.settings.update(DEDUP_MODE="tag", DEDUP_STATUS_FIELD="status")
    each_store.crawl(numbered(1))
    tagged = each_store.crawl([{"id": number} for number in (1, 0, 1, 2)]).items
    assert [(item["id"], item["status"]) for item in tagged] == [
        (1, "new"),
        (0, "seen"),
        (1, "repeat"),
        (2, "new"),
    ]
    for status in ("new", "seen"):
        assert [item["status"] for item in site.crawl(each_store, numbered(1)).items] == [status]


def test_a_baseline_remembers_all_and_yields_nothing(each_store):
    baseline = each_store.crawl(numbered(3) * 2, DEDUP_MODE="baseline")
    assert (baseline.items, baseline.stats) == ([], {"new": 3, "repeat": 3, "recorded": 3})
    assert each_store.crawl(numbered(4)).ids == [3]


def test_a_dry_run_filters_and_writes_nothing(each_store):
    each_store.crawl(numbered(2))
    before = each_store.histories()
    assert each_store.crawl(numbered(4) * 2, DEDUP_MODE="dry-run", DEDUP_MAX_ITEMS=1).ids == [2, 3]
    assert each_store.histories() == before
    assert each_store.crawl(numbered(4)).ids == [2, 3]


def test_stamps_are_never_hashed(project):
    project.crawl(numbered(1))
    stamps = {"DEDUP_STATUS_FIELD": "status", "DEDUP_HASH_FIELD": "hash"}
    run = project.crawl([{"id": 0, "status": "old"}, {"id": 1, "hash": "old"}], **stamps)
    assert run.items == [{"id": 1, "status": "new", "hash": Rule().fingerprint({"id": 1}).hex()}]
    declared = [{"class": "Stamped", "id": number} for number in range(3)]
    assert project.crawl(declared, DEDUP_STATUS_FIELD="status").items == [
        {"id": 2, "status": "new"}
    ]


@pytest.mark.parametrize("kind", ["Product", "Review"])
def test_a_stamp_on_a_class_without_the_field_says_what_to_declare(project, kind):
    items = [{"class": kind, "id": number} for number in range(3)]
    stopped = project.crawl(items, DEDUP_STATUS_FIELD="status", status=FAILED)
    assert stopped.log.count("ERROR:") == 1
    assert f"{kind} has no such field" in stopped.said("ERROR")[0]
    assert project.crawl(items).ids == [0, 1, 2]


def test_a_field_that_always_changes_is_pointed_out(project):
    runs = [project.crawl([{"id": n, "at": day} for n in range(30)]) for day in (1, 2)]
    assert runs[0].said("WARNING") == []
    assert "scrapy dedup suggest" in runs[1].said("WARNING")[0]


@pytest.mark.parametrize("setting", ["DEDUP_WATCH", "DEDUP_EXCLUDE"])
def test_a_path_that_no_item_has_is_pointed_out(project, setting):
    (warning,) = project.crawl(priced(5), DEDUP_FIELDS="id", **{setting: "prize"}).said("WARNING")
    assert "'prize', but no item had a value there. Items have the fields 'price'" in warning
