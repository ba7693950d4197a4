"""Changes in crawls, and the commands that ask a history: runs, export, forget, migrate."""

import json

import pytest

from tests.crawl.harness import FAILED, ids, numbered, paged, pipelines

WATCHING = {"DEDUP_FIELDS": "id", "DEDUP_WATCH": "price"}


def priced(*prices):
    return [{"id": n, "price": price, "url": f"/{n}"} for n, price in enumerate(prices)]


def runs(project, *arguments):
    return json.loads(project.dedup("runs", "pages", "--json", *arguments).out)


def export(project, *arguments, **settings):
    lines = project.dedup("export", "pages", *arguments, **settings).out.splitlines()
    return sorted(map(json.loads, lines), key=lambda item: item["id"])


def copy(project):
    arguments = ["copy", project.settings["DEDUP_STORE"], "sqlite:///copy.db"]
    assert project.spawn("-m", "scrapy", "dedup", *arguments).wait().status == 0


def test_a_changed_item_is_stamped_with_its_old_and_new_values(each_store):
    each_store.settings.update(WATCHING)
    each_store.crawl(priced(20, 20))
    each_store.settings["DEDUP_CHANGES_FIELD"] = "changes"
    stamps = [
        [item["changes"] for item in each_store.crawl(priced(*prices)).items]
        for prices in [(20, 19), (15, 19, 1)]
    ]
    assert stamps == [[{"price": {"new": 19}}], [{"price": {"old": 20, "new": 15}}, {}]]


def test_a_change_that_was_not_delivered_leaves_the_reference(each_store):
    each_store.settings.update(WATCHING, DEDUP_CHANGE_IF={"price": "-2%"}, DEDUP_CHANGES_FIELD="c")
    each_store.crawl(priced(100, 100, 100, 100))
    broken = {"broken://x": {"format": "jl"}}
    each_store.crawl(priced(90, 150, 99, 100), FEEDS=broken, status=FAILED)
    failing = {"ITEM_PIPELINES": pipelines("Raise"), "env": {"FAULT": "1"}, "status": FAILED}
    each_store.crawl(priced(100, 100, 100, 50), **failing)
    changes = [item["c"]["price"] for item in each_store.crawl(priced(90, 120, 99, 50)).items]
    assert changes == [{"old": 100, "new": 90}, {"old": 100, "new": 50}]


def test_a_class_rule_has_conditions_and_a_stamp_of_its_own(project):
    parts = {"fields": ["id"], "watch": ["price"], "change_if": {"price": "up"}}
    project.settings["DEDUP_RULES"] = {"builtins.dict": {**parts, "changes_field": "c"}}
    project.crawl(priced(5, 5))
    assert [item["c"] for item in project.crawl(priced(4, 6)).items] == [
        {"price": {"old": 5, "new": 6}}
    ]


def test_committing_by_item_passes_every_change_of_one_key(each_store):
    each_store.settings.update(WATCHING, DEDUP_COMMIT="item")
    run = each_store.crawl([priced(price) for price in (5, 7, 7, 9, 5)])
    assert [item["price"] for item in run.items] == [5, 7, 9, 5]


def test_one_key_with_two_versions_gets_one_warning_with_an_example(project):
    run = project.crawl(priced(5) + priced(7) + priced(7) + priced(9), **WATCHING)
    (warning,) = run.said("WARNING")
    assert '{"id": 0} came again' in warning
    assert '{"price": 7}' in warning
    assert run.stats["conflicts"] == 2


@pytest.mark.parametrize(
    ("items", "said"),
    [
        (priced(*[2] * 30), "30 of 30 items changed in 'price'"),
        (priced(*[None] * 20, *[1] * 10), "'price' is blank in 20 of 30 items"),
        (priced(*[1] * 60)[30:], "30 of 30 items are new"),
    ],
    ids=["all changed", "blank", "a burst"],
)
def test_a_flood_is_named_for_what_it_is(project, items, said):
    project.crawl(priced(*[1] * 30), **WATCHING)
    (warning,) = project.crawl(items, **WATCHING).said("WARNING")
    assert said in warning
    assert "timestamp" not in warning


def test_runs_lists_every_run_newest_first_and_no_argument(each_store):
    each_store.settings["DEDUP_LEASE"] = "0.5s"
    each_store.crawl(numbered(2), "-a", "token=hunter2")
    each_store.crawl(numbered(3), FEEDS={"broken://x": {"format": "jl"}}, status=FAILED)
    with each_store.paused([numbered(3), []]) as killed:
        assert runs(each_store)[0]["outcome"] == "running"
        killed.kill()
    each_store.crawl(paged(numbered(99), 1), CLOSESPIDER_PAGECOUNT=3)
    found = runs(each_store)
    outcomes = ["closespider_pagecount", "killed", "failed", "finished"]
    assert [run["outcome"] for run in found] == outcomes
    assert [run["complete"] for run in found] == [False, False, True, True]
    assert (found[2]["new"], found[2]["seen"], found[2]["recorded"]) == (1, 2, 0)
    assert "no: it was cut off" in each_store.dedup("runs", "pages").out
    copy(each_store)
    assert b"hunter2" not in (each_store.folder / "copy.db").read_bytes()


def test_export_gives_the_catalogue_or_what_a_run_delivered(each_store):
    each_store.settings.update(WATCHING, DEDUP_KEEP="*", DEDUP_STATUS_FIELD="status")
    each_store.crawl(priced(1, 1, 1))
    each_store.crawl(priced(1, 2, 1, ["!Decimal", "4.50"]))
    second, first = (run["id"] for run in runs(each_store))
    assert export(each_store) == export(each_store, "--since", "1h") == priced(1, 2, 1, "4.50")
    assert ids(export(each_store, "--run", first)) == [0, 2]
    assert ids(export(each_store, "--run", second[:8])) == [1, 3]
    assert export(each_store, "--since", "0.001s") == []
    copy(each_store)
    assert ids(export(each_store, "--run", second, "--store", "sqlite:///copy.db")) == [1, 3]


def test_export_says_when_nothing_is_kept(project):
    project.crawl(numbered(1))
    assert "DEDUP_KEEP" in project.dedup("export", "pages", status=1).log
    assert "no run 'x'" in project.dedup("export", "pages", "--run", "x", status=2).log


def test_forgetting_a_run_brings_its_items_and_no_others(each_store):
    with each_store.paused(paged(numbered(4), 2)):
        each_store.crawl(numbered(10, 12))
    each_store.crawl(numbered(20, 21))
    _, overlapping, _ = (run["id"] for run in runs(each_store))
    arguments = ("forget", "pages", "--run", overlapping)
    assert "Would forget 2 items" in each_store.dedup(*arguments, "--dry-run").log
    assert "Forgot 2 items" in each_store.dedup(*arguments).log
    assert each_store.crawl(numbered(4) + numbered(10, 12) + numbered(20, 21)).ids == [10, 11]


def test_a_dry_forget_of_a_feed_only_counts(project):
    project.crawl(numbered(3))
    feed = project.write("f.jl", numbered(2) * 2)
    assert "Would forget 2 items" in project.dedup("forget", "pages", feed, "--dry-run").log
    assert project.crawl(numbered(3)).ids == []


def test_migrate_changes_the_key_from_kept_values(each_store):
    each_store.crawl(priced(1, 1), DEDUP_KEEP="url", **WATCHING)
    each_store.settings.update(DEDUP_FIELDS="url", DEDUP_WATCH="price", DEDUP_CHANGES_FIELD="c")
    (warning,) = each_store.crawl(priced(1), DEDUP_MODE="dry-run").said("WARNING")
    assert "scrapy dedup migrate" in warning
    assert "Carried 2 items" in each_store.dedup("migrate", "pages").log
    run = each_store.crawl(priced(1, 2, 1))
    assert [item["c"] for item in run.items] == [{"price": {"old": 1, "new": 2}}, {}]


def test_an_item_that_leaves_during_a_migration_is_gone(each_store):
    def crawl(items):
        each_store.write("pages.json", [[items]])
        assert each_store.scrapy("crawl", "pages", "-o", "out.jl").wait().status == 0

    each_store.settings.update(DEDUP_KEEP="*", DEDUP_GONE_AFTER=1, DEDUP_STATUS_FIELD="status")
    each_store.settings["DEDUP_FIELDS"] = "id"
    crawl(priced(1, 1))
    each_store.settings["DEDUP_FIELDS"] = "url"
    each_store.dedup("migrate", "pages")
    crawl(priced(1))
    assert each_store.read("out.jl")[2:] == [{**priced(1, 1)[1], "status": "gone"}]


def test_migrate_says_what_to_keep_for_a_new_key(project):
    project.crawl(priced(1, 1), DEDUP_FIELDS="id")
    refused = project.dedup("migrate", "pages", DEDUP_FIELDS="url", status=1)
    assert "DEDUP_KEEP = ['*']" in refused.log


@pytest.mark.parametrize("key", ["id", "url"], ids=["nothing kept", "another key"])
def test_migrate_watches_more_without_a_flood_and_hides_no_change(each_store, key):
    def stocked(*pairs):
        return [{"id": n, "url": n, "price": p, "stock": s} for n, (p, s) in enumerate(pairs)]

    kept = {} if key == "id" else {"DEDUP_KEEP": "url"}
    each_store.crawl(stocked((1, 1), (1, 1)), **WATCHING, **kept)
    each_store.settings.update(DEDUP_FIELDS=key, DEDUP_WATCH="price,stock")
    each_store.dedup("migrate", "pages")
    assert each_store.crawl(stocked((1, 1), (2, 1), (1, 1))).ids == [1, 2]
    assert each_store.crawl(stocked((1, 0), (2, 1), (1, 1))).ids == [0]


@pytest.mark.parametrize(("before", "after"), [("", "price"), ("price", "")])
def test_migrate_starts_and_stops_watching(project, before, after):
    project.crawl(priced(1, 1), DEDUP_FIELDS="id", DEDUP_WATCH=before)
    project.settings.update(DEDUP_FIELDS="id", DEDUP_WATCH=after)
    project.dedup("migrate", "pages")
    assert project.crawl(priced(1, 1, 1)).ids == [2]
    assert project.crawl(priced(2, 1, 1)).ids == ([0] if after else [])


def test_diff_takes_a_spiders_rule(project):
    old = project.write("old.jl", [{"id": 1, "price": 1, "at": 1}])
    new = project.write("new.jl", [{"id": 1, "price": 2, "at": 2}])
    done = project.dedup("diff", old, new, "--spider", "pages", "--json", **WATCHING)
    assert json.loads(done.out)["changes"] == {"price": {"old": 1, "new": 2}}


TYPED = [
    {"id": n, "price": ["!Decimal", "1.50"], "day": ["!date", "2026-05-01"], "tags": ["a", "b"]}
    for n in range(3)
]
RULES = {"all fields": {}, "watching": WATCHING, "a typed key": {"DEDUP_FIELDS": "id,day"}}


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("feed", ["old.jl", "old.csv"])
def test_remember_matches_values_as_the_feed_wrote_them(each_store, feed, rule):
    each_store.crawl(TYPED[:2], "-o", feed, feed=False, DEDUP_ENABLED=False)
    each_store.settings.update(RULES[rule])
    each_store.dedup("remember", "pages", feed)
    assert each_store.crawl(TYPED).ids == [2]
    assert each_store.dedup("explain", "pages", feed).out.count("seen   ") == 2
    cheaper = [{**TYPED[0], "price": ["!Decimal", "1.25"]}]
    assert each_store.crawl(cheaper).ids == ([] if rule == "a typed key" else [0])


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("feed", ["old.jl", "old.csv"])
def test_a_crawls_own_feed_is_explained_remembered_and_forgotten(project, feed, rule):
    project.settings.update(RULES[rule])
    project.crawl(TYPED, "-o", feed, feed=False)
    assert project.dedup("explain", "pages", feed).out.count("seen   ") == 3
    project.dedup("remember", "pages", feed)
    assert project.crawl(TYPED).ids == []
    project.dedup("forget", "pages", feed)
    assert project.crawl(TYPED).ids == [0, 1, 2]


def test_text_matches_a_number_only_in_entries_from_a_feed(project):
    (project.folder / "old.csv").write_text("ID\n1\n")
    project.settings["DEDUP_FIELDS"] = "id"
    project.dedup("remember", "pages", "old.csv")
    project.crawl([{"id": "2"}])
    assert project.crawl([{"id": 1}, {"id": 2}]).ids == [2]


def test_a_feed_for_one_class_gets_the_gone_items_of_that_class(project):
    def crawl(*items):
        project.write("pages.json", [[items]])
        assert project.scrapy("crawl", "pages").wait().status == 0

    classes = {name: f"tests.crawl.shop.items.{name}" for name in ("Stamped", "Offer")}
    project.settings.update(
        DEDUP_STATUS_FIELD="status",
        DEDUP_RULES={path: {"fields": ["id"], "gone_after": 1} for path in classes.values()},
        FEEDS={
            f"{name}.jl": {"format": "jl", "item_classes": [path]} for name, path in classes.items()
        },
    )
    crawl({"class": "Stamped", "id": 1}, {"class": "Offer", "id": 2})
    crawl({"class": "Stamped", "id": 1})
    assert [item["status"] for item in project.read("Offer.jl")] == ["new", "gone"]
    assert ids(project.read("Stamped.jl")) == [1]


def test_skipping_pages_under_a_watching_rule_asks_for_a_recheck(project):
    project.settings.update(WATCHING, DEDUP_SKIP_PAGES=True)
    project.crawl(priced(1, 1), spider="linked")
    (warning,) = project.crawl(priced(1, 1), spider="linked").said("WARNING")
    assert "DEDUP_RECHECK" in warning
    assert project.crawl(priced(1, 1), spider="linked", DEDUP_RECHECK="1d").said("WARNING") == []


def test_arguments_that_differ_on_every_run_are_pointed_out(project):
    project.settings.update(DEDUP_GONE_AFTER=1, DEDUP_STATUS_FIELD="status")
    project.crawl(numbered(2), "-a", "day=1")
    assert "start its name with an underscore" in project.crawl(numbered(1), "-a", "day=2").log
