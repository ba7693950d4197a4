"""Items of different classes never merge."""

import pytest

from tests.crawl.harness import FAILED

ITEMS = "tests.crawl.shop.items"
PRODUCT = {"class": "Product", "id": 5}
REVIEW = {"class": "Review", "id": 5}


def printed_rules(run):
    assert run.log.count("ERROR:") == 1
    return run.log.split("DEDUP_RULES = ")[1].splitlines()[0].replace("'", '"')


@pytest.mark.parametrize("key", [{"DEDUP_FIELDS": "id"}, {"DEDUP_KEY": f"{ITEMS}.item_id"}])
def test_a_class_of_an_earlier_run_stops_the_crawl_with_the_rules_to_write(each_store, key):
    each_store.settings.update(key)
    each_store.crawl([PRODUCT])
    each_store.settings["DEDUP_RULES"] = printed_rules(each_store.crawl([REVIEW], status=FAILED))
    each_store.dedup("migrate", "pages")
    assert each_store.crawl([PRODUCT, REVIEW]).items == [{"id": 5, "text": ""}]


@pytest.mark.parametrize("key", [{}, {"DEDUP_FIELDS": "a,b"}], ids=["all fields", "a key"])
def test_two_classes_with_the_same_fields_stop_the_crawl(project, key):
    pages = [[{"class": kind, "a": 1, "b": 2}] for kind in ("Follower", "Following")]
    rules = printed_rules(project.crawl(pages, status=FAILED, **key))
    assert len(project.crawl(pages, DEDUP_RULES=rules, **key).items) == 2


@pytest.mark.parametrize("key", [{}, {"DEDUP_KEY": f"{ITEMS}.class_and_id"}])
def test_classes_that_the_rule_tells_apart_share_a_history(project, key):
    assert [len(project.crawl([PRODUCT, REVIEW], **key).items) for _ in range(2)] == [2, 0]


def test_a_renamed_class_keeps_its_history(project):
    script = """
import sys, scrapy
from scrapy.cmdline import execute
from tests.crawl.shop import items
name = sys.argv.pop()
body = {"id": scrapy.Field(), "__module__": items.__name__}
setattr(items, name, type(name, (scrapy.Item,), body))
open("pages.json", "w").write('[[{"class": "%s", "id": 1}]]' % name)
execute()"""
    for name in ("Job", "Vacancy"):
        arguments = ["crawl", "pages", "-o", "out.jl", "-s", "DEDUP_FIELDS=id", name]
        assert project.spawn("-c", script, *arguments).wait().status == 0
    assert project.read("out.jl") == [{"id": 1}]
