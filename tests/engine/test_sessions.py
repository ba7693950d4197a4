"""Whole runs that join, end, die and stall at any moment, against what users are promised."""

import random
import threading
import time
from collections import Counter
from contextlib import ExitStack

import pytest

from scrapy_dedup import Rule, StoreError
from scrapy_dedup.engine import memory
from scrapy_dedup.engine.pending import Status
from scrapy_dedup.engine.plan import Plan, Policy
from scrapy_dedup.engine.session import Session
from scrapy_dedup.history.base import SECOND
from scrapy_dedup.history.redis import history as redis_history
from scrapy_dedup.history.sqlite import history as sqlite_history
from scrapy_dedup.history.urls import open_store
from scrapy_dedup.options import Bounds
from tests.engine.support import HOUR, deliver, remembered
from tests.servers import wait_until

RULE = Rule(fields=["id"], watch=["price"])


class Run:
    """A session that can be cut off from its store, as by a kill or a long pause."""

    def __init__(self, url, *, soon=False, lease=30.0, keep=None, max_items=None, dry=False):
        self.soon = soon
        self.is_connected = threading.Event()
        self.is_connected.set()
        store = open_store(url)
        attempt = store.attempt

        def attempt_if_connected(operation):
            if not self.is_connected.is_set():
                raise StoreError("cut off")
            return attempt(operation)

        store.attempt = attempt_if_connected
        policy = Policy(bounds=Bounds(max_items=max_items), lease=lease, dry=dry)
        plan = Plan(rule=RULE, spec=RULE.spec, keep=keep)
        self.session = Session({object: plan}, policy, store, "default")
        self.session.start()
        (self.run,) = self.session.runs

    def offer(self, number, price=1):
        pending = self.run.identify({"id": number, "price": price}, soon=self.soon)
        self.run.offer(pending)
        self.had_to_wait = pending.status is None
        if self.had_to_wait:
            self.session.ask([pending])
            self.run.judge(pending)
        return pending

    def deliver(self, numbers, price=1):
        passed = []
        for number in numbers:
            pending = self.offer(number, price)
            if pending.passes:
                self.run.confirm(pending)
                passed.append(number)
        return passed

    def finish(self):
        self.session.commit()
        self.session.end("finished")

    def fail(self):
        if self.session.report.outcome is None:
            self.session.end("failed")


@pytest.fixture(params=["sqlite", "redis"])
def url(request, monkeypatch):
    monkeypatch.setattr(sqlite_history, "_POLL_SECONDS", 0.01)
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture
def start(url):
    with ExitStack() as runs:

        def start(**options):
            run = Run(url, **options)
            runs.callback(run.fail)
            return run

        yield start


def test_a_run_that_is_alone_never_waits_for_its_store(start):
    for expected in (Status.NEW, Status.SEEN):
        run = start()
        pending = run.offer(1)
        assert (pending.status, run.had_to_wait) == (expected, False)
        run.run.confirm(pending)
        run.finish()


def test_a_run_that_joins_finds_the_claims_that_were_not_written_yet(start):
    first = start()
    first.session.writer.stop()
    assert first.deliver([1, 2]) == [1, 2]
    second = start()
    assert second.deliver([1, 2, 3]) == [3]
    assert first.deliver([3, 4]) == [4]
    assert first.had_to_wait


def test_a_run_answers_at_once_again_when_the_other_has_left(start):
    first = start(lease=0.6)
    second = start()
    second.deliver([1])
    second.finish()
    numbers = iter(range(2, 10**6))
    wait_until(lambda: first.offer(next(numbers)) and not first.had_to_wait, "being alone")
    assert first.deliver([1]) == []


def test_a_run_that_stalled_past_its_lease_does_not_trust_what_it_knew(start):
    stalled = start(lease=0.3)
    stalled.is_connected.clear()
    other = start()
    assert other.deliver([1]) == [1]
    stalled.is_connected.set()
    assert stalled.deliver([1, 2]) == [2]
    assert other.deliver([2]) == []


def test_a_lease_from_the_future_is_not_waited_for_longer_than_it_lasts(clock, url, start):
    clock.ahead = HOUR
    dead = start(lease=0.3)
    dead.deliver([1])
    dead.session.trackers()[0].flush()
    dead.is_connected.clear()
    clock.ahead = 0
    assert start().deliver([1]) == [1]


def test_an_idle_run_is_nearly_silent(shared_redis, redis_url):
    run = Run(redis_url)
    run.deliver([1])
    time.sleep(0.6)
    client = shared_redis.client()
    client.config_resetstat()
    time.sleep(1.5)
    assert set(client.info("commandstats")) == {"cmdstat_config|resetstat"}
    run.finish()


def test_a_large_redis_history_is_fetched_only_once_that_pays(redis_url, monkeypatch):
    monkeypatch.setattr(redis_history, "_ALWAYS_FETCHED", 0)
    deliver(redis_url, [{"id": number, "price": 1} for number in range(500)], RULE)
    run = Run(redis_url)
    waits = [run.offer(number) and run.had_to_wait for number in range(20)]
    assert waits == [True] * 11 + [False] * 9
    assert run.deliver(range(490, 510)) == list(range(500, 510))
    run.finish()


def test_a_dry_run_filters_but_writes_nothing(start, url):
    first = start()
    first.deliver([1, 2])
    first.finish()
    (history,) = open_store(url).histories()
    before = set(history.scan()), history.state()[1:]
    dry = start(max_items=1, dry=True)
    assert dry.deliver([1, 3, 3]) == [3]
    dry.finish()
    assert (set(history.scan()), history.state()[1:]) == before


def test_a_run_that_records_soon_trims_as_it_goes(start, url):
    run = start(soon=True, max_items=20)
    run.deliver(range(50))
    wait_until(lambda: run.session.counts()["evicted"] == 30, "a trim")
    assert remembered(url) == [20]


@pytest.mark.parametrize("epoch", [-1, 60])
def test_a_run_that_records_soon_passes_every_change_of_one_key(start, monkeypatch, epoch):
    monkeypatch.setattr(memory, "_EPOCH_SECONDS", epoch)
    run = start(soon=True)
    passed = [bool(run.deliver([1], price)) for price in (5, 5, 7, 9, 5, 5)]
    assert passed == [True, False, True, True, True, False]


def test_workers_that_record_soon_follow_each_others_changes(start):
    one, other = start(soon=True), start(soon=True)
    for worker, price in [(one, 5), (other, 7), (one, 5)]:
        assert worker.deliver([1], price) == [1]
        worker.session.trackers()[0].flush()


def test_a_runs_records_carry_a_delivery_time_of_their_own(start, url):
    runs = [start(), start()]
    for number, run in enumerate(runs):
        run.deliver([number])
    for run in runs:
        run.finish()
    (history,) = open_store(url).histories()
    logged = {run.session.report.deliveries[history.id] for run in runs}
    assert {(entry.delivered, entry.delivered) for entry in history.scan()} == logged
    assert len(logged) == 2
    assert all(abs(first - history.state().now) < 60 * SECOND for first, _ in logged)


@pytest.mark.parametrize("seed", range(6))
def test_each_item_arrives_and_only_a_failure_makes_it_come_twice(start, url, seed):
    """With odd seeds, runs also fail, die and stall."""
    chance = random.Random(seed)
    has_faults = seed % 2
    lease = 0.5 if has_faults else 30
    live = {}
    arrived = Counter()
    excused = Counter()
    stalled = []
    for step in range(150):
        action = chance.random()
        run = chance.choice(list(live)) if live else None
        if run is None or (action < 0.08 and len(live) < 3):
            keep = chance.choice([None, ("*",)])
            live[start(soon=chance.random() < 0.3, lease=lease, keep=keep)] = []
        elif action < 0.14:
            run.finish()
            del live[run]
        elif action < 0.16 and has_faults:
            excused.update(live.pop(run))
            run.fail()
        elif action < 0.18 and has_faults:
            excused.update(live.pop(run))
            run.is_connected.clear()
            stalled.append(run)
        elif action < 0.21 and stalled:
            stalled[-1].is_connected.set()
            live[stalled.pop()] = []
        else:
            number = chance.randint(max(step // 2 - 10, 0), step // 2)
            pending = run.offer(number)
            if pending.passes and chance.random() < 0.2:
                run.run.release(pending)
            elif pending.passes:
                run.run.confirm(pending)
                arrived[number] += 1
                live[run].append(number)
    for run in live:
        run.finish()
    last = start()
    arrived.update(last.deliver(range(75)))
    last.finish()

    assert set(arrived) == set(range(75))
    assert [number for number in arrived if arrived[number] > 1 + excused[number]] == []
    assert start().deliver(range(75)) == []
