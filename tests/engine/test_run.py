"""A run's policies that only crawls use: dry, eager, and looking up."""

from contextlib import ExitStack, closing

import pytest
from scrapy_dedup.run import Policy, Run

from scrapy_dedup import advice
from scrapy_dedup import run as run_module
from scrapy_dedup.history.base import Status
from scrapy_dedup.history.urls import open_store
from scrapy_dedup.options import Bounds
from tests.engine.support import fingerprints
from tests.servers import wait_until

A, B, C = fingerprints(3)


@pytest.fixture
def start(store_url):
    """Starts runs on one history, and ends those that the test leaves open."""
    with closing(open_store(store_url)) as store, ExitStack() as runs:

        def start(max_items=None, **policy):
            run = Run(store.history("jobs", {}), Policy(bounds=Bounds(9e6, max_items), **policy))
            runs.callback(run.finish, record=False)
            run.start()
            return run

        yield start


def offer(run, identities):
    """Take the identities through a run, and return those that it confirmed."""
    admitted = list(filter(run.admit, identities))
    wanted = [i for i, s in zip(admitted, run.claim(admitted), strict=True) if s != Status.SEEN]
    for identity in wanted:
        run.confirm(identity)
    return wanted


def test_a_dry_run_filters_but_writes_nothing(start):
    first = start()
    offer(first, [A, B])
    first.finish(record=True)
    before = set(first.history.scan()), first.history.state()[1:]
    dry = start(max_items=1, dry=True)
    assert offer(dry, [A, C, C]) == [C]
    dry.finish(record=True)
    assert (set(first.history.scan()), first.history.state()[1:]) == before


def test_a_released_item_may_come_again_in_this_run_or_another(start):
    run, other = start(), start()
    run.claim(list(filter(run.admit, [A, B, C])))
    run.release(A)
    run.release(B)
    assert offer(run, [A, C]) == [A]
    assert offer(other, [A, B, C]) == [B]
    run.finish(record=True)
    assert [entry.fingerprint for entry in run.history.scan()] == [A]
    assert run.counts["recorded"] == 1


def test_looking_up_refreshes_but_claims_nothing(start):
    run = start(max_items=1)
    run.history.record([A, B], b"before")
    assert run.look_up([A, C]) == [Status.SEEN, Status.NEW]
    assert offer(start(), [C]) == [C]
    run.finish(record=True)
    assert [entry.fingerprint for entry in run.history.scan()] == [A]
    assert run.counts["evicted"] == 1


def test_an_eager_run_records_and_trims_as_it_goes(start):
    run = start(max_items=20, eager=True)
    offer(run, fingerprints(50))
    wait_until(lambda: run.counts["evicted"] == 30, "a trim")
    assert {entry.fingerprint for entry in run.history.scan()} == set(fingerprints(20, start=30))


def test_an_eager_run_leaves_to_the_history_only_what_it_recorded(start, monkeypatch):
    monkeypatch.setattr(run_module, "_EPOCH", -1)
    run = start(eager=True)
    run.claim(list(filter(run.admit, [A])))
    offer(run, [B])
    wait_until(lambda: run.counts["recorded"], "a record")
    assert not run.admit(A)
    assert run.admit(B)
    assert run.claim([B]) == [Status.SEEN]


@pytest.mark.parametrize(
    ("known", "seen", "changed", "new", "hint"),
    [
        (100, 1, 0, 99, "compared field"),
        (100, 1, 99, 0, "watched field"),
        (100, 50, 0, 50, None),
        (0, 0, 0, 100, None),
        (100, 0, 0, 3, None),
    ],
)
def test_recognising_almost_nothing_points_to_suggest(known, seen, changed, new, hint):
    warnings = advice.at_end(Run(None, Policy(bounds=Bounds())), known, seen, changed, new)
    assert [hint in text and "suggest" in text for text in warnings] == ([True] if hint else [])
