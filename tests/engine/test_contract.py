"""What every store does alike."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import islice

import pytest

from scrapy_dedup.history import trim as trimming
from scrapy_dedup.history.base import BATCH, NEVER, SECOND, Amendment, Entry, Records, Selection
from scrapy_dedup.history.trim import trim
from scrapy_dedup.history.urls import open_store
from scrapy_dedup.options import Bounds
from tests.engine.support import HOUR, fingerprints
from tests.servers import Cluster, SentinelSet

A, B, C = fingerprints(3)
ONE, TWO = b"run-01", b"run-02"
V1, V2 = b"version1", b"version2"
GROUPS = {"sentinel": SentinelSet, "cluster": Cluster}


@pytest.fixture(scope="module")
def groups(tmp_path_factory, request):
    """Starts each group of servers on first use."""
    started = {}

    def group(kind):
        if kind not in started:
            started[kind] = GROUPS[kind](tmp_path_factory.mktemp(kind)).__enter__()
            request.addfinalizer(started[kind].__exit__)
        return started[kind]

    return group


@pytest.fixture(
    params=[
        "sqlite",
        "fakeredis",
        "redis",
        *(pytest.param(kind, marks=pytest.mark.slow) for kind in GROUPS),
    ]
)
def url(request, groups):
    if request.param not in GROUPS:
        return request.getfixturevalue(f"{request.param}_url")
    for primary in groups(request.param).primaries():
        primary.client().flushall()
    return groups(request.param).url


@pytest.fixture
def store(url, clock):
    with closing(open_store(url)) as store:
        yield store


@pytest.fixture
def history(store):
    """An empty history with two live runs, whose leases last an hour."""
    history = store.history("jobs", {"fields": ["id"]})
    for run in ONE, TWO:
        history.renew_lease(run, HOUR * SECOND)
    return history


def check(history, identities, run, ttl=NEVER, claim=True, refresh=True, shape=b""):
    return history.check(identities, run, ttl=ttl, claim=claim, refresh=refresh, shape=shape)


def record(history, identities, run, details=()):
    history.record(identities, run, history.state().now, details)


def batches(identities, size=BATCH):
    return [identities[at : at + size] for at in range(0, len(identities), size)]


def fill(history, identities):
    for batch in batches(identities):
        record(history, batch, ONE)


def held(history):
    found = [entry.fingerprint for entry in history.scan()]
    assert history.state().items == len(found) == len(set(found))
    return set(found)


def test_reading_an_unknown_history_finds_and_creates_nothing(store):
    history = store.history("jobs", {})
    assert history.state()[1:] == (0, None, {})
    assert check(history, [A], ONE, claim=False, refresh=False) == "n"
    assert history.get([A]) == list(history.scan()) == store.histories() == store.warnings() == []


def test_a_claim_hides_an_item_from_other_runs_but_is_no_delivery(history):
    assert check(history, [A, B], ONE) == "nn"
    assert check(history, [A, C, B], TWO) == "hnh"
    assert held(history) == set()


def test_a_look_up_claims_nothing(history):
    assert check(history, [A], ONE, claim=False) == check(history, [A], TWO) == "n"


def test_every_operation_is_safe_to_send_twice(history):
    record(history, [A + V1], TWO)
    assert [check(history, [A + V2, B + V1, C + V1], ONE) for _ in range(2)] == ["cnn"] * 2
    for _ in range(2):
        record(history, [A + V2, B + V1], ONE)
        history.release([C + V1], ONE)
        history.put(history.get([A]))
        history.forget([B])
    assert held(history) == {A}
    assert check(history, [A + V2, B + V1, C + V1], TWO) == "snn"


def test_a_batch_may_hold_an_item_twice(history):
    record(history, [A, A, B], ONE)
    assert check(history, [A, C, A, C], TWO, claim=False) == "snsn"
    assert history.forget([B, B]) == 1
    assert held(history) == {A}


def test_a_run_releases_only_its_own_claims(history):
    check(history, [A, B], ONE)
    history.release([A], ONE)
    history.release([B, C], TWO)
    assert check(history, [A, B], TWO) == "nh"


def test_claims_end_with_their_run(history):
    check(history, [A, B], ONE)
    record(history, [B], ONE)
    history.end_run(ONE)
    assert list(history.state().runs) == [TWO]
    assert check(history, [A, B], TWO) == "ns"


def test_claims_last_as_long_as_the_lease_is_renewed(history, clock):
    check(history, [A], ONE)
    before = history.state()
    clock.ahead = HOUR - 60
    history.renew_lease(ONE, HOUR * SECOND)
    assert history.state().runs[ONE].renewed == history.state().last_run > before.now
    clock.ahead += 120
    assert check(history, [A], TWO) == "h"
    clock.ahead += HOUR
    assert history.state().runs == {}
    assert check(history, [A], TWO) == "n"


def test_an_undelivered_change_leaves_the_last_version_in_force(history):
    record(history, [A + V1], ONE)
    assert check(history, [A + V2], ONE) == "c"
    assert check(history, [A + V2], TWO) + check(history, [A + V1], TWO) == "hs"
    history.release([A + V2], ONE)
    assert check(history, [A + V1], TWO) + check(history, [A + V2], TWO) == "sc"
    record(history, [A + V2], TWO)
    assert check(history, [A + V2], ONE) + check(history, [A + V1], ONE) == "sc"


def test_an_entry_expires_unless_it_is_refreshed(history, clock):
    record(history, [A, B], ONE)
    clock.ahead, ttl = 40, 60 * SECOND
    assert check(history, [A], ONE, ttl) + check(history, [B], ONE, ttl, refresh=False) == "ss"
    clock.ahead = 80
    assert check(history, [A, B], ONE, ttl) == "sn"


def test_forgetting_counts_deliveries_and_spares_live_claims(history):
    record(history, [A + V1, B + V1], ONE)
    check(history, [B + V2, C + V1], ONE)
    assert history.forget([A, B, C]) == 2
    assert held(history) == set()
    assert check(history, [A + V1, B + V1, C + V1], TWO) == "nhh"


def test_entries_tell_their_times_and_digest(history):
    before = history.state().now
    record(history, [A + V1], ONE)
    check(history, [A + V1, B + V1], TWO)
    (entry,) = history.get([A, B, C])
    assert (entry.fingerprint, entry.digest) == (A, V1)
    assert before - SECOND // 100 <= entry.delivered < entry.seen <= history.state().now + 10


def test_put_keeps_the_later_delivery_and_sighting(history):
    history.put([Entry(A, 9 * SECOND, SECOND, V1), Entry(B, SECOND, 5 * SECOND, V1)])
    history.put([Entry(A, 3 * SECOND, 2 * SECOND, V2), Entry(B, 7 * SECOND, SECOND, V2)])
    assert set(history.scan()) == {(A, 9 * SECOND, 2 * SECOND, V2), (B, 7 * SECOND, 5 * SECOND, V1)}
    assert held(history) == {A, B}


@pytest.mark.parametrize(
    ("what", "left"),
    [
        (Selection(), {A, B, C}),
        (Selection(expired_by=3 * SECOND), {B, C}),
        (Selection(seen_before=4 * SECOND), {C}),
        (Selection(delivered_since=2 * SECOND), {C}),
        (Selection(delivered_since=2 * SECOND, delivered_until=2 * SECOND), {B, C}),
        (Selection(delivered_since=0), set()),
    ],
)
def test_a_sweep_forgets_what_it_is_told(history, what, left):
    times = {A: (3, 2), B: (1, 5), C: (4, 1)}
    history.put([Entry(key, a * SECOND, b * SECOND, b"") for key, (a, b) in times.items()])
    assert {entry.fingerprint for entry in history.scan(what)} == {A, B, C} - left
    assert sum(count for _, count in history.sweep(what)) == 3 - len(left)
    assert held(history) == left


def test_a_history_is_listed_until_nothing_is_left_of_it(store, history):
    check(history, [A, B], ONE)
    record(history, [A], ONE)
    history.end_run(ONE)
    list(history.sweep(Selection(delivered_since=0)))
    history.end_run(b"")
    assert [(h.namespace, h.spec) for h in store.histories()] == [("jobs", {"fields": ["id"]})]
    history.end_run(TWO)
    assert store.histories() == []


@pytest.mark.parametrize("other", ["jobs2", "job*", "Jobs", "{jobs}", "j\u00f6b's \ud800"])
def test_clearing_one_namespace_leaves_another_whole(store, history, other):
    neighbour = store.history(other, history.spec)
    neighbour.renew_lease(ONE, SECOND)
    fill(history, [A, B])
    fill(neighbour, [B, C])
    assert {found.namespace for found in store.histories()} == {"jobs", other}
    list(neighbour.sweep(Selection(delivered_since=0)))
    assert (held(history), held(neighbour)) == ({A, B}, set())


def test_any_bytes_make_a_fingerprint(history):
    odd = [bytes([byte]) * 16 for byte in b"\x00\xff\r\n ,0"]
    identities = [fingerprint + fingerprint[:8] for fingerprint in odd]
    assert check(history, identities, ONE) == "n" * len(odd)
    record(history, identities, ONE)
    assert check(history, identities, TWO) == "s" * len(odd)
    assert sorted(e.fingerprint + e.digest for e in history.scan()) == sorted(identities)


def test_a_history_grown_by_another_client_loses_nothing(url, history):
    first, rest = fingerprints(50), fingerprints(3_000, start=50)
    check(history, first, ONE)
    with closing(open_store(url)) as elsewhere:
        fill(elsewhere.history(history.namespace, history.spec), rest)
    assert check(history, first + rest[::10], TWO) == "h" * 50 + "s" * 300
    assert held(history) == set(rest)
    assert sum(count for _, count in history.sweep(Selection(delivered_since=0), 0.5)) < 3_000
    assert 0 < len(held(history)) < 3_000


def test_a_scan_misses_nothing_while_the_history_grows(history):
    old = fingerprints(3_000)
    fill(history, old)
    scan = history.scan()
    found = list(islice(scan, 10))
    fill(history, fingerprints(3_000, start=3_000))
    assert {entry.fingerprint for entry in [*found, *scan]} >= set(old)


def test_racing_runs_claim_each_item_once(url, history):
    def race(number):
        with closing(open_store(url)) as store:
            mine, run = store.history(history.namespace, history.spec), b"racer%d" % number
            mine.renew_lease(run, HOUR * SECOND)
            return "".join(check(mine, batch, run) for batch in batches(fingerprints(500), 25))

    with ThreadPoolExecutor(4) as pool:
        outcomes = zip(*pool.map(race, range(4)), strict=True)
    assert [letters.count("n") for letters in outcomes] == [1] * 500


def test_trimming_keeps_exactly_the_most_recently_seen(history):
    items = fingerprints(300)
    check(history, items, ONE)
    record(history, sorted(items), ONE)
    check(history, items[:10], TWO)
    assert trim(history, Bounds(max_items=100), 0) == 200
    assert held(history) == {*items[:10], *items[-90:]}


def test_trimming_a_large_history_keeps_a_few_more_and_never_fewer(history, monkeypatch):
    monkeypatch.setattr(trimming, "EXACT_LIMIT", 1_000)
    monkeypatch.setattr(trimming, "SLACK", 1.5)  # as a small sample needs
    items = fingerprints(3_500)
    fill(history, items)
    trim(history, Bounds(max_items=2_000), 0)
    assert set(items[-2_000:]) <= held(history) <= set(items[-3_000:])
    assert trim(history, Bounds(max_items=2_000), 0) == 0


def test_later_runs_reclaim_expired_entries_a_stretch_at_a_time(history, clock, monkeypatch):
    monkeypatch.setattr(trimming, "_MIN_SWEEP", 100)
    fill(history, fingerprints(4_000, start=3))
    clock.ahead = 120
    record(history, [A], ONE)
    assert 0 < trim(history, Bounds(ttl=60), 0) < 4_000
    trim(history, Bounds(ttl=60), added=2_000)
    assert held(history) == {A}


def test_only_a_run_that_is_alone_becomes_sole_and_it_stays_so_until_it_gives_that_up(store, clock):
    history = store.history("jobs", {})

    def renew(run, sole=True):
        runs = history.renew_lease(run, HOUR * SECOND, sole=sole).runs
        return {run for run, live in runs.items() if live.sole}

    assert [renew(ONE), renew(TWO), renew(ONE)] == [{ONE}] * 3
    assert [renew(ONE, sole=False), renew(ONE), renew(TWO)] == [set()] * 3
    history.end_run(ONE)
    assert renew(TWO) == {TWO}
    clock.ahead = 2 * HOUR
    assert [renew(ONE), renew(TWO)] == [{ONE}] * 2


def test_a_ring_ends_a_wait_also_if_it_came_first(history):
    waiting = threading.Thread(target=history.await_ring, args=[ONE, HOUR, threading.Event()])
    waiting.daemon = True
    history.ring([ONE])
    waiting.start()
    waiting.join(timeout=20)
    assert not waiting.is_alive()


def test_no_two_callers_get_one_delivery_time_and_it_is_stored_exactly(history):
    times = [history.next_delivery_time() for _ in range(3)]
    assert times == sorted(set(times))
    history.record_all([Records([A]), Records([B], [b"s1 b"])], ONE, times[1])
    assert [entry.delivered for entry in history.get([A, B])] == [times[1]] * 2
    assert history.details([A, B]) == [b"", b"s1 b"]


def test_details_are_those_of_the_last_delivery(history):
    record(history, [A + V1, B + V1], ONE, [b"s1\x00, a", b"s1 b"])
    check(history, [A + V2], ONE)
    history.release([A + V2], ONE)
    assert history.details([C, A, B]) == [b"", b"s1\x00, a", b"s1 b"]
    record(history, [A + V2], ONE)
    assert history.details([A, B]) == [b"", b"s1 b"]


@pytest.mark.parametrize("way", ["forget", "sweep", "expiry"])
def test_details_leave_with_their_entry(history, clock, way):
    record(history, [A], ONE, [b"s1 a"])
    clock.ahead = 60
    if way == "forget":
        history.forget([A])
    elif way == "sweep":
        trim(history, Bounds(ttl=30), 0)
    else:
        assert check(history, [A], ONE, ttl=30 * SECOND) == "n"
    assert history.details([A]) == [b""]


def test_an_entry_without_details_of_the_wanted_shape_is_bare(history):
    record(history, [A, B, C], ONE, [b"s1 a", b"s2 b", b""])
    assert check(history, [A, B, C], TWO, shape=b"s1") == "sbb"


def test_an_amendment_needs_the_claim_or_the_unchanged_version(history):
    record(history, [A + V1, B + V1, C + V1], ONE, [b"s1 a", b"s1 b", b"s1 c"])
    delivered = {entry.delivered for entry in history.scan()}
    check(history, [B + V2], TWO)
    amendments = [
        Amendment(A + V1, V2, b""),
        Amendment(B + V2, b"a marker", b"s1 moved"),
        Amendment(C + V2, V2, b"s1 stale"),
    ]
    for _ in range(2):
        history.amend(amendments, TWO)
    assert check(history, [A + V2, B + V2, C + V1], ONE) == "scs"
    assert history.details([A, B, C]) == [b"s1 a", b"s1 moved", b"s1 c"]
    assert {entry.delivered for entry in history.scan()} == delivered


def test_put_brings_the_details_of_the_later_delivery(history):
    history.put([Entry(A, SECOND, SECOND, b""), Entry(B, SECOND, 5 * SECOND, b"")], [b"a1", b"b1"])
    history.put([Entry(key, SECOND, 3 * SECOND, b"") for key in (A, B)], [b"a2", b"b2"])
    assert history.details([A, B]) == [b"a2", b"b1"]


def test_a_view_shows_what_was_delivered(history):
    items = [fingerprint + V1 for fingerprint in fingerprints(3_000, start=3)]
    fill(history, items)
    record(history, [A + V2], ONE, [b"s1 a"])
    check(history, [B + V1], ONE)
    view = history.open_view(3_001, asked=0, shapes=True)
    assert view.find(A) == (*history.get([A]), b"s1")
    assert view.find(B) is view.find(C) is None
    assert {view.find(identity[:16])[0] for identity in items} | {*history.get([A])} == {
        *history.scan()
    }


def test_shelves_are_apart_by_namespace_and_kind(store):
    shelf = store.shelf("jobs", "log")
    shelf.put({"b": b"\x00\xff", "a": b"1", "c": b"3"})
    shelf.put({"a": b"2"})
    shelf.remove(["c", "absent"])
    assert shelf.names() == ["a", "b"]
    assert shelf.get(["a", "b", "c"]) == {"a": b"2", "b": b"\x00\xff"}
    assert store.shelf("jobs", "notes").names() == store.shelf("job*", "log").names() == []


def test_trimming_a_few_from_many_is_exact_too(history):
    items = fingerprints(4_000)
    fill(history, items)
    check(history, items[:5], ONE)
    history.end_run(TWO)
    assert trim(history, Bounds(max_items=3_950), 0) == 50
    assert held(history) == {*items[:5], *items[55:]}
