"""The main job: a crawl yields what no earlier one delivered."""

import random
import time

import pytest

from scrapy_dedup import Rule
from tests.crawl.harness import FAILED, numbered, paged, pipelines

ITEMS = "tests.crawl.shop.items"


def test_everything_then_nothing_then_only_the_new(project, store_url):
    project.settings["DEDUP_STORE"] = store_url
    first = project.crawl([numbered(5), numbered(3, 8)])
    assert first.items == numbered(8)
    assert first.stats == {"new": 8, "repeat": 2, "recorded": 8}
    assert project.crawl(numbered(8)).stats == {"seen": 8}
    third = project.crawl(numbered(6, 10))
    assert third.items == numbered(8, 10)
    start, end = third.said("INFO")
    assert all(part in start for part in ("'shop/pages'", "[all fields] 8 items", "365d"))
    assert end == "2 new, 0 changed, 2 seen, 0 repeat, 2 recorded."
    # Without a reactor, Scrapy 2.18 warns of its own download handler.
    assert "WARNING" not in third.log.replace("WARNING: HttpxDownloadHandler", "")
    assert "ERROR" not in third.log


def test_the_default_store_is_in_the_projects_data_folder(project):
    project.crawl(numbered(2))
    assert (project.folder / ".scrapy" / "dedup.sqlite3").is_file()


def test_redis_url_is_the_fallback_store(project, fakeredis_url):
    project.crawl(numbered(2), REDIS_URL=fakeredis_url)
    assert project.crawl(numbered(3), DEDUP_STORE=fakeredis_url).ids == [2]


@pytest.mark.parametrize("spider", ["pages", "starter"])
def test_items_keep_their_order(project, spider):
    items = numbered(1500)
    for item in random.Random(1).sample(items, 300):
        item["class"] = "Review"
    run = project.crawl(items, spider=spider, DEDUP_RULES={f"{ITEMS}.Review": None})
    assert run.ids == list(range(1500))
    assert run.stats == {"new": 1200, "recorded": 1200}


@pytest.mark.parametrize("kind", ["dict", "Product", "Frozen"])
def test_an_object_that_is_refilled_while_it_waits_is_delivered_as_it_was_yielded(project, kind):
    items = [{"id": [number]} for number in range(12)]
    for item in items[1:] if kind != "Frozen" else ():
        item["name"] = f"name {item['id']}"
    run = project.crawl([{**item, "class": kind} for item in items], spider="refiller")
    assert run.items == items


def test_items_from_start_do_not_wait_for_the_engines_heartbeat(project):
    script = (
        "from scrapy.core.engine import ExecutionEngine\n"
        "ExecutionEngine._SLOT_HEARTBEAT_INTERVAL = 3600\n"
        "from scrapy.cmdline import execute; execute()"
    )
    (project.folder / "pages.json").write_text('[[{"id": 1}, {"id": 2}]]')
    run = project.spawn("-c", script, "crawl", "starter", "-o", "out.jl").wait()
    assert run.stats == {"new": 2, "recorded": 2}


def test_the_pipeline_works_without_the_add_on(project):
    project.settings.update(ADDONS={"scrapy_dedup.Addon": None})
    assert project.crawl(numbered(2) * 2).ids == [0, 1, 0, 1]
    project.settings.update(ITEM_PIPELINES={"scrapy_dedup.DedupPipeline": 500})
    assert project.crawl(numbered(2) * 2).ids == [0, 1]
    assert project.crawl(numbered(3)).ids == [2]


def test_the_add_on_goes_ahead_of_other_pipelines_unless_placed(project):
    project.crawl(numbered(2) * 2, ITEM_PIPELINES=pipelines("Sink"))
    assert project.read("sink.jl") == numbered(2)
    placed = {**pipelines("Sink"), "scrapy_dedup.DedupPipeline": 900}
    assert project.crawl(numbered(3), ITEM_PIPELINES=placed).ids == [2]
    assert project.read("sink.jl") == numbered(2) + numbered(3)


def test_a_drop_carries_its_status_and_fingerprint(project):
    project.crawl(numbered(1))
    run = project.crawl([numbered(1), numbered(1)], ITEM_PIPELINES=pipelines("Subclass"))
    fingerprint = Rule().fingerprint({"id": 0}).hex()
    assert run.items == [{"dropped": s, "fingerprint": fingerprint} for s in ("seen", "repeat")]


def test_drops_are_logged_at_debug(project):
    assert "DEBUG: Dropped: Repeated" in project.crawl(numbered(1) * 2, LOG_LEVEL="DEBUG").log


def test_a_changed_rule_starts_empty_and_the_old_one_comes_back(each_store):
    items = [{"id": number, "name": f"n{number}"} for number in range(3)]
    assert len(each_store.crawl(items, DEDUP_FIELDS="id").items) == 3
    changed = each_store.crawl(items, DEDUP_FIELDS="name")
    assert len(changed.items) == 3
    assert "has one under [id] (3 items)" in changed.said("WARNING")[0]
    assert each_store.crawl(items, DEDUP_FIELDS=["id"]).items == []


def test_last_n_trims_at_the_end_and_warns_of_a_larger_site(each_store):
    each_store.settings["DEDUP_MAX_ITEMS"] = 3
    first = each_store.crawl(paged(numbered(5), 1))
    assert (first.ids, first.stats["evicted"]) == ([0, 1, 2, 3, 4], 2)
    assert "some will come back" in first.said("WARNING")[0]
    assert each_store.crawl(paged(numbered(5), 1)).ids == [0, 1]


def test_an_expired_item_comes_again(each_store):
    each_store.crawl(numbered(2))
    time.sleep(0.3)
    again = each_store.crawl(numbered(2), DEDUP_TTL="0.2s")
    assert again.ids == [0, 1]
    assert "more than the TTL" in again.said("WARNING")[0]


def test_a_mistyped_field_collapses_nothing(project):
    run = project.crawl([{"sku": sku} for sku in "abca"], DEDUP_FIELDS="skuu")
    assert run.items == [{"sku": sku} for sku in "abc"]
    assert run.stats["incomplete_key"] == 4
    (warning,) = run.said("WARNING")
    assert "'skuu'" in warning
    assert "'sku'" in warning


def test_namespaces_take_spider_attributes(project):
    def crawl(town):
        return project.crawl(numbered(2), "-a", f"town={town}", spider="town").ids

    assert [crawl("Oslo"), crawl("50% {x}*"), crawl("Oslo")] == [[0, 1], [0, 1], []]


def test_without_history_no_store_is_opened(project):
    for _ in range(2):
        assert project.crawl(numbered(2) * 2, DEDUP_HISTORY="false").ids == [0, 1]
    assert not (project.folder / ".scrapy").exists()


def test_disabled_it_does_nothing(project):
    run = project.crawl(numbered(1) * 2, DEDUP_ENABLED="0")
    assert (run.ids, run.stats) == ([0, 0], {})


def test_two_classes_with_one_key_stop_the_crawl_and_the_printed_rules_work(project):
    pages = [[{"class": "Product", "id": 5}], [{"class": "Review", "id": 5}]]
    stopped = project.crawl(pages, DEDUP_FIELDS="id", status=FAILED)
    assert stopped.log.count("ERROR:") == 1
    rules = stopped.log.split("DEDUP_RULES = ")[1].splitlines()[0].replace("'", '"')
    assert project.crawl(pages, DEDUP_FIELDS="id", DEDUP_RULES=rules).ids == [5, 5]
    assert project.crawl(pages, DEDUP_FIELDS="id", DEDUP_RULES=rules).ids == []


def test_related_classes_and_dicts_share_a_key(project):
    items = [{"class": kind, "id": 5} for kind in ("Product", "Gadget", "dict")]
    assert project.crawl(items, DEDUP_FIELDS="id").ids == [5]


def test_a_class_rule_covers_subclasses(project):
    items = [{"class": kind, "id": 5, "name": kind} for kind in ("Product", "Gadget", "dict")]
    run = project.crawl(items, DEDUP_RULES={f"{ITEMS}.Product": {"fields": ["id"]}})
    assert [item["name"] for item in run.items] == ["Product", "dict"]
