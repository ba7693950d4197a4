"""The history commands, on the histories that real crawls leave."""

import json
import time
from datetime import UTC, datetime

import pytest

from scrapy_dedup import Deduplicator, Rule
from scrapy_dedup.cli.main import main
from tests.crawl.harness import numbered

ITEMS = "tests.crawl.shop.items"


def fill(url, namespace, items, rule=None):
    with Deduplicator(rule, store=url, namespace=namespace) as dedup:
        return list(dedup.filter(items))


def sizes(histories):
    return [(history["namespace"], history["items"]) for history in histories]


def explain(project, *arguments, **options):
    lines = project.dedup("explain", *arguments, "--json", **options).out.splitlines()
    return list(map(json.loads, lines))


def test_list_shows_each_history_and_its_live_runs(each_store):
    each_store.crawl(numbered(1200), DEDUP_FIELDS="id")
    with each_store.paused([numbered(1), []]):
        header, *rows = each_store.dedup("list", "pages").out.splitlines()
    assert header.split("  ")[0] == "NAMESPACE"
    old, live = sorted(rows, key=lambda row: row[-1])
    assert all(part in old for part in ("shop/pages", "id (not in force)", "1,200", "s ago)"))
    assert ("all fields  " in live, live[-1]) == (True, "1")


def test_a_spider_resolves_as_in_a_crawl(project):
    project.crawl(numbered(2), "-a", "town=Oslo", spider="town")
    (history,) = project.histories("town", "-a", "town=Oslo")
    assert (history["namespace"], history["rule"], history["in_force"]) == (
        "towns/Oslo",
        "id",
        True,
    )
    assert sizes(project.histories()) == [("towns/Oslo", 2)]
    assert "-a town=VALUE" in project.dedup("list", "town", status=2).log
    assert "holds: 'towns/Oslo'" in project.dedup("clear", "town", "-a", "town=Olso").log
    assert "no spider 'twon', only 'town'" in project.dedup("list", "twon", status=2).log


def test_settings_count_on_both_sides_of_the_action(project, sqlite_url):
    fill(sqlite_url, "x", numbered(2))
    before = project.dedup("-s", f"DEDUP_STORE={sqlite_url}", "list", "--json", BOT_NAME="y")
    assert sizes(json.loads(before.out)) == [("x", 2)]


def test_both_names_are_one_program(project):
    project.crawl(numbered(2))
    script = "from importlib.metadata import entry_points as e; exit(e(name='scrapy-dedup')"
    alone = project.spawn("-c", f"{script}['scrapy-dedup'].load()())", "list", "pages", "--json")
    assert json.loads(alone.wait().out) == project.histories("pages") != []
    assert "usage: scrapy dedup forget" in project.dedup("forget", "-h").out
    project.dedup("nothing", status=2)


def test_clear_asks_first(each_store):
    each_store.crawl(numbered(3))
    assert "--yes" in each_store.dedup("clear", "pages", status=1).log
    assert "Cleared 3 items" in each_store.dedup("clear", "pages", stdin="y\n").log
    assert each_store.histories() == []
    assert each_store.crawl(numbered(3)).ids == [0, 1, 2]


def test_clear_current_spares_other_rules(project):
    project.crawl(numbered(3))
    project.crawl(numbered(2), DEDUP_FIELDS="id")
    project.dedup("clear", "pages", "--current", "--yes")
    assert [history["rule"] for history in project.histories()] == ["id"]


def test_clear_all_spares_other_projects_and_other_keys(project, redis_url, shared_redis):
    project.settings["DEDUP_STORE"] = redis_url
    shared_redis.client().set("shop/pages", "mine")
    for namespace in ("shop/pages", "shop/retired", "towns/Oslo", "shop2/pages", "other"):
        fill(redis_url, namespace, numbered(2))
    assert "Leaving 'other', 'shop2/pages'" in project.dedup("clear", "--all", "--yes").log
    assert sizes(project.histories()) == [("other", 2), ("shop2/pages", 2)]
    assert shared_redis.client().get("shop/pages") == b"mine"


def test_explain_tells_each_status_and_writes_nothing(each_store):
    each_store.settings.update(DEDUP_FIELDS="id", DEDUP_WATCH="price")
    each_store.crawl([{"id": 1, "price": 5}, {"id": 2, "price": 5}])
    before = each_store.histories()
    items = [{"id": 1, "price": 5}, {"id": 2, "price": 7}, {"id": 3}, {"id": 3}]
    found = explain(each_store, "pages", "-", stdin="\n".join(map(json.dumps, items)))
    assert [facts["status"] for facts in found] == ["seen", "changed", "new", "repeat"]
    assert (found[1]["compared"], found[1]["watched"]) == ({"id": 2}, {"price": 7})
    assert found[0]["fingerprint"] == Rule(fields=["id"]).fingerprint(items[0]).hex()
    assert (datetime.now(UTC) - datetime.fromisoformat(found[0]["delivered"])).seconds < 600
    assert found[2]["delivered"] is found[2]["last_seen"] is None
    assert each_store.histories() == before


def test_explain_keeps_users_text_from_steering_the_terminal(project):
    shown = project.dedup("explain", "pages", project.write("f.jl", [{"a": "\x9b2J\x1b[0m"}])).out
    assert "not in the history" in shown
    assert shown.replace("\n", "").isprintable()


def test_forget_lets_a_feeds_items_come_again(each_store):
    each_store.settings["DEDUP_STATUS_FIELD"] = "status"
    some = each_store.write("some.jl", each_store.crawl(numbered(5)).items[1:3])
    assert "Forgot 2 items" in each_store.dedup("forget", "pages", some).log
    assert each_store.crawl(numbered(5)).ids == [1, 2]


def test_remember_fills_a_history_from_old_feeds(each_store):
    each_store.settings.update(DEDUP_FIELDS="id", DEDUP_WATCH="price")
    old = each_store.write("old.jl", [{"id": n, "price": 1} for n in range(2500)])
    newer = each_store.write("newer.jl", [{"id": 0, "price": 3}, {"id": 0, "price": 2}])
    done = each_store.dedup("remember", "pages", old, "-a", "x=y", newer)
    assert "now holds 2,500 items" in done.log
    assert each_store.crawl([{"id": n, "price": 2} for n in (0, 1, 2500)]).ids == [1, 2500]


def test_a_mixed_feed_goes_to_the_rule_of_each_class(project):
    project.settings["DEDUP_RULES"] = {
        f"{ITEMS}.Product": {"fields": ["id"]},
        f"{ITEMS}.Review": {"key": f"{ITEMS}.review_id"},
    }
    mixed = project.write("mixed.jl", [{"id": 1, "name": "x"}, {"id": 2, "text": "y"}])
    project.dedup("remember", "pages", mixed)
    bare = project.write("bare.jl", [{"id": 3}])
    assert "--class" in project.dedup("remember", "pages", bare, status=2).log
    project.dedup("remember", "pages", bare, "--class", "Review")
    items = [{"class": kind, "id": n} for kind in ("Product", "Review") for n in (1, 2, 3)]
    assert project.crawl(items).ids == [2, 3, 1]


@pytest.fixture
def outside(tmp_path, monkeypatch, capsys):
    """Runs a command in this process, outside any project."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        assert main(arguments) == status
        return capsys.readouterr()

    return run


def test_clearing_one_namespace_leaves_its_lookalikes(outside, store_url):
    for namespace in ("jobs", "jobs2", "job*"):
        fill(store_url, namespace, numbered(2))
    for namespace in ("job*", "jobs"):
        outside("clear", "--store", store_url, "--namespace", namespace, "--yes")
    assert sizes(json.loads(outside("list", "--store", store_url, "--json").out)) == [("jobs2", 2)]


def test_forget_since_goes_by_delivery(outside, store_url):
    fill(store_url, "x", numbered(2))
    time.sleep(1.5)
    fill(store_url, "x", numbered(4))
    outside("forget", "--store", store_url, "--namespace", "x", "--since", "1.4s")
    assert fill(store_url, "x", numbered(4)) == numbered(2, 4)


def test_outside_a_project_the_stored_rule_applies(outside, sqlite_url, tmp_path):
    rule = Rule(fields=["name"], normalize={"name": "casefold"})
    fill(sqlite_url, "x", [{"name": "Tea"}], rule)
    (tmp_path / "f.jl").write_text('{"name": "TEA", "id": 1}\n')
    arguments = ("explain", "--store", sqlite_url, "--namespace", "x", "f.jl")
    assert outside(*arguments).out.startswith("seen")
    fill(sqlite_url, "x", numbered(2), Rule(fields=["id"]))
    assert "--fields" in outside(*arguments, status=2).err
    assert outside(*arguments, "--fields", "id").out.startswith("seen")


def test_copy_keeps_items_ages_and_watched_values(outside, store_url, tmp_path):
    rule, items = Rule(fields=["id"], watch=["v"]), [{"id": n, "v": 1} for n in range(1500)]
    first, backup = (f"sqlite:///{tmp_path}/{name}.db" for name in ("first", "backup"))
    fill(first, "x", items, rule)
    (tmp_path / "f.jl").write_text(json.dumps(items[0]))
    time.sleep(1)
    outside("copy", first, store_url)
    outside("copy", store_url, backup)
    told = [
        outside("explain", "--store", url, "--namespace", "x", "--json", "f.jl").out
        for url in (first, store_url, backup)
    ]
    assert told[0] == told[1] == told[2]
    items[7]["v"] = 2
    assert fill(backup, "x", items, rule) == [items[7]]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["list"], 2, "no Scrapy project"),
        (["clear"], 2, "--all"),
        (["clear", "--all", "--current"], 2, "needs a SPIDER"),
        (["forget", "--store", "sqlite:///a", "--namespace", "x"], 2, "FILE"),
        (["forget", "--store", "sqlite:///a", "--namespace", "x", "--since", "2"], 2, "'12h'"),
        (["explain", "--store", "sqlite:///a", "--namespace", "x", "absent.jl"], 1, "absent.jl"),
        (["copy", "sqlite:///a", "sqlite:///b"], 1, "nothing to copy"),
        (["copy", "sqlite:///a", "sqlite:///a"], 2, "both"),
    ],
)
def test_a_mistake_is_named_and_creates_nothing(outside, tmp_path, arguments, status, message):
    assert message in outside(*arguments, status=status).err
    assert list(tmp_path.iterdir()) == []
