"""The Python API, and the stories of a history told through it."""

import subprocess
import sys
import time
from datetime import timedelta
from itertools import count, islice

import pytest

from scrapy_dedup import ConfigError, DedupError, Deduplicator, ItemError, Rule
from scrapy_dedup.history.base import BATCH
from scrapy_dedup.history.urls import open_store
from tests.engine.support import DAY, deliver, fingerprints, remembered

ITEMS = [{"id": number, "name": f"item {number}"} for number in range(5)]


def test_each_run_yields_only_what_is_new_in_order(store_url):
    numbers = list(range(BATCH + 200))
    assert deliver(store_url, numbers[::2] * 2) == numbers[::2]
    assert deliver(store_url, numbers) == numbers[1::2]
    assert deliver(store_url, numbers) == deliver(store_url, []) == []


def test_without_a_store_only_repeats_within_a_block_are_dropped():
    dedup = Deduplicator()
    for _ in range(2):
        with dedup:
            assert list(dedup.filter([1, 2, 1])) + list(dedup.filter([2, 3])) == [1, 2, 3]


def test_a_changed_rule_starts_empty_and_the_old_history_returns_with_it(store_url, caplog):
    rules = [Rule(fields=[name]) for name in ("id", "name", "id")]
    assert [deliver(store_url, ITEMS, rule) for rule in rules] == [ITEMS, ITEMS, []]
    (warning,) = caplog.messages
    assert "[name] has no history" in warning
    assert "[id] (5 items)" in warning


def test_namespaces_are_apart_and_bounds_are_no_part_of_a_history(store_url):
    assert deliver(store_url, ITEMS, namespace="jobs") == ITEMS
    assert deliver(store_url, ITEMS, namespace="jobs2") == ITEMS
    assert deliver(store_url, ITEMS, namespace="jobs", ttl="forever", max_items=10**20) == []


@pytest.mark.parametrize(("refresh", "days"), [(True, [1]), (False, [1, 4, 7])])
def test_an_item_listed_daily_outlasts_its_ttl_only_with_refresh(store_url, clock, refresh, days):
    def comes_on(day):
        clock.ahead = day * (DAY + 1)
        return deliver(store_url, ITEMS[:1], ttl=timedelta(days=3), refresh=refresh)

    assert list(filter(comes_on, range(1, 8))) == days


@pytest.mark.parametrize(
    ("bounds", "expired"), [({}, True), ({"max_items": 9}, False), ({"ttl": "forever"}, False)]
)
def test_items_last_a_year_if_no_bound_is_set(store_url, clock, caplog, bounds, expired):
    deliver(store_url, ITEMS, **bounds)
    clock.ahead = 364 * DAY
    assert deliver(store_url, ITEMS, **bounds) == []
    clock.ahead += 366 * DAY
    assert bool(deliver(store_url, ITEMS[:1], **bounds)) == expired
    assert ("more than the TTL of 365d ago" in caplog.text) == expired
    assert remembered(store_url) == [1 if expired else 5]


def test_a_site_larger_than_the_bound_repeats_only_the_excess(store_url, caplog):
    assert [deliver(store_url, ITEMS, max_items=3) for _ in range(2)] == [ITEMS, ITEMS[:2]]
    assert "saw 5 items and the history keeps the last 3" in caplog.text


def test_a_full_history_lets_its_oldest_item_go(store_url, caplog):
    deliver(store_url, ITEMS[:3], max_items=3)
    assert deliver(store_url, ITEMS[3:4], max_items=3) == ITEMS[3:4]
    assert caplog.messages == []
    assert deliver(store_url, ITEMS[:4]) == ITEMS[:1]


def test_a_watched_price_passes_whenever_it_differs_from_the_last_delivered(store_url):
    rule = Rule(fields=["sku"], watch=["price"])
    runs = [[{"sku": 1, "price": price}, {"sku": 1, "price": 9}] for price in (5, 7, 5, 5)]
    assert [item["price"] for run in runs for item in deliver(store_url, run, rule)] == [5, 7, 5]


def test_an_exception_in_the_block_records_nothing(store_url):
    with pytest.raises(KeyboardInterrupt), Deduplicator(store=store_url) as dedup:
        list(dedup.filter(ITEMS))
        raise KeyboardInterrupt
    assert deliver(store_url, ITEMS) == ITEMS


def test_an_item_that_the_loop_did_not_come_back_from_comes_again(store_url):
    with Deduplicator(store=store_url) as dedup:
        assert list(islice(dedup.filter(ITEMS), 2)) == ITEMS[:2]
        unfinished = dedup.filter(ITEMS)
        assert next(unfinished) == ITEMS[1]
    with pytest.raises(DedupError, match="within its `with` block"):
        next(unfinished)
    assert deliver(store_url, ITEMS) == ITEMS[1:]


def test_a_filter_cannot_be_carried_into_the_next_block(sqlite_url):
    dedup = Deduplicator(store=sqlite_url)
    with dedup:
        unfinished = dedup.filter(ITEMS)
        next(unfinished)
    with dedup, pytest.raises(DedupError, match="within its `with` block"):
        next(unfinished)


def test_a_deduplicator_is_used_in_one_block_at_a_time():
    dedup = Deduplicator()
    with pytest.raises(DedupError, match="within its `with` block"):
        dedup.filter(ITEMS)
    with dedup, pytest.raises(DedupError, match="already"), dedup:
        pass


def test_an_endless_source_is_read_one_batch_ahead_at_most(sqlite_url):
    source = count()
    with Deduplicator(store=sqlite_url) as dedup:
        assert list(islice(dedup.filter(source), 3)) == [0, 1, 2]
    assert next(source) <= 3 + BATCH


def test_a_source_that_refills_one_object_is_not_read_ahead(sqlite_url):
    def source():
        item = {}
        for item["id"] in (1, 2, 2, 3):
            yield item

    with Deduplicator(store=sqlite_url) as dedup:
        assert [item["id"] for item in dedup.filter(source())] == [1, 2, 3]


def test_items_before_a_bad_one_are_still_handed_out(sqlite_url):
    handed = []
    with Deduplicator(store=sqlite_url) as dedup, pytest.raises(ItemError):
        handed.extend(dedup.filter([1, 2, 3, object(), 4]))
    assert (handed, deliver(sqlite_url, [1, 2, 3, 4])) == ([1, 2, 3], [4])


def test_take_tells_which_identities_are_new(store_url):
    a, b, c = fingerprints(3)
    for batch, wanted in ([a, b, a], [True, True, False]), ([c, a], [True, False]):
        with Deduplicator(store=store_url) as dedup:
            assert dedup.take(batch) == wanted


def test_a_live_run_keeps_its_claims_beyond_the_lease_and_gives_them_up_when_it_fails(store_url):
    with pytest.raises(RuntimeError), Deduplicator(store=store_url, lease="1s") as first:
        list(first.filter(ITEMS[:3]))
        time.sleep(1.2)
        assert deliver(store_url, ITEMS) == ITEMS[3:]
        raise RuntimeError
    assert deliver(store_url, ITEMS) == ITEMS[:3]


def start(url, lease, afterwards=""):
    program = f"""
from scrapy_dedup import Deduplicator
with Deduplicator(store={url!r}, lease={lease!r}) as dedup:
    print(*dedup.filter(range(400)), flush=True)
    {afterwards}"""
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    return subprocess.Popen([sys.executable, "-c", program], **pipes)


def test_a_run_straight_after_a_kill_delivers_all_that_the_dead_one_left(store_url):
    with start(store_url, "1s", "input()") as victim:
        assert len(victim.stdout.readline().split()) == 400
        victim.kill()
    assert deliver(store_url, range(400)) == list(range(400))


def test_eight_processes_on_a_new_store_deliver_each_item_once(store_url):
    workers = [start(store_url, "30s") for _ in range(8)]
    delivered = [int(word) for worker in workers for word in worker.communicate()[0].split()]
    assert [worker.returncode for worker in workers] == [0] * 8
    assert sorted(delivered) == list(range(400))
    assert remembered(store_url) == [400]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ttl": 30}, "with its unit"),
        ({"ttl": "30"}, "with its unit"),
        ({"ttl": "6M"}, "'6M' is not a valid duration"),
        ({"ttl": "0s"}, "above zero"),
        ({"ttl": timedelta(days=-1)}, "above zero"),
        ({"max_items": 0}, "0 is not a valid count"),
        ({"max_items": True}, "True is not a valid count"),
        ({"lease": "forever"}, "for good"),
        ({"namespace": ""}, "not a valid namespace"),
        ({"rule": ["url"]}, "not a Rule"),
        ({"store": "history.db"}, "starts with sqlite:///"),
        ({"store": "sqlite://history.db"}, "sqlite:///relative"),
        ({"store": "sqlite:///:memory:"}, "name a file"),
    ],
)
def test_a_bad_argument_is_refused_with_the_remedy(options, message):
    with pytest.raises(ConfigError, match=message):
        Deduplicator(**options)


def test_a_history_that_spelt_a_lambda_as_an_earlier_python_did_is_still_in_force(store_url):
    (rule,) = [Rule(key=lambda item: item["id"]) for _ in "1"]
    name = rule.spec["key"].replace(".<lambda>", ".<listcomp>.<lambda>")
    assert name != rule.spec["key"]
    history = open_store(store_url).history("default", {"key": name})
    history.record([rule.fingerprint(ITEMS[0])], b"before", history.state().now)
    assert deliver(store_url, ITEMS, rule) == ITEMS[1:]
    assert remembered(store_url) == [5]
