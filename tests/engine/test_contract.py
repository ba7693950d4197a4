"""What every store does alike."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import islice

import pytest

from scrapy_dedup.history import trim as trimming
from scrapy_dedup.history.base import BATCH, NEVER, SECOND, Entry, Sweep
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
        history.pulse(run, HOUR * SECOND)
    return history


def check(history, identities, run, ttl=NEVER, claim=True, refresh=True):
    statuses = history.check(identities, run, ttl=ttl, claim=claim, refresh=refresh)
    return "".join(status[0] for status in statuses)


def batches(identities, size=BATCH):
    return [identities[at : at + size] for at in range(0, len(identities), size)]


def fill(history, identities):
    for batch in batches(identities):
        history.record(batch, ONE)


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
    assert check(history, [A, C, B], TWO) == "sns"
    assert held(history) == set()


def test_a_look_up_claims_nothing(history):
    assert check(history, [A], ONE, claim=False) == check(history, [A], TWO) == "n"


def test_every_operation_is_safe_to_send_twice(history):
    history.record([A + V1], TWO)
    assert [check(history, [A + V2, B + V1, C + V1], ONE) for _ in range(2)] == ["cnn"] * 2
    for _ in range(2):
        history.record([A + V2, B + V1], ONE)
        history.release([C + V1], ONE)
        history.put(history.get([A]))
        history.forget([B])
    assert held(history) == {A}
    assert check(history, [A + V2, B + V1, C + V1], TWO) == "snn"


def test_a_batch_may_hold_an_item_twice(history):
    history.record([A, A, B], ONE)
    assert check(history, [A, C, A, C], TWO, claim=False) == "snsn"
    assert history.forget([B, B]) == 1
    assert held(history) == {A}


def test_a_run_releases_only_its_own_claims(history):
    check(history, [A, B], ONE)
    history.release([A], ONE)
    history.release([B, C], TWO)
    assert check(history, [A, B], TWO) == "ns"


def test_claims_end_with_their_run(history):
    check(history, [A, B], ONE)
    history.record([B], ONE)
    history.retire(ONE)
    assert list(history.state().runs) == [TWO]
    assert check(history, [A, B], TWO) == "ns"


def test_claims_last_as_long_as_the_lease_is_renewed(history, clock):
    check(history, [A], ONE)
    before = history.state()
    clock.ahead = HOUR - 60
    history.pulse(ONE, HOUR * SECOND)
    assert history.state().runs[ONE] == history.state().last_run > before.runs[ONE]
    clock.ahead += 120
    assert check(history, [A], TWO) == "s"
    clock.ahead += HOUR
    assert history.state().runs == {}
    assert check(history, [A], TWO) == "n"


def test_an_undelivered_change_leaves_the_last_version_in_force(history):
    history.record([A + V1], ONE)
    assert check(history, [A + V2], ONE) == "c"
    assert check(history, [A + V2], TWO) == "s"
    history.release([A + V2], ONE)
    assert check(history, [A + V1], TWO) + check(history, [A + V2], TWO) == "sc"
    history.record([A + V2], TWO)
    assert check(history, [A + V2], ONE) + check(history, [A + V1], ONE) == "sc"


def test_an_entry_expires_unless_it_is_refreshed(history, clock):
    history.record([A, B], ONE)
    clock.ahead, ttl = 40, 60 * SECOND
    assert check(history, [A], ONE, ttl) + check(history, [B], ONE, ttl, refresh=False) == "ss"
    clock.ahead = 80
    assert check(history, [A, B], ONE, ttl) == "sn"


def test_forgetting_counts_deliveries_and_spares_live_claims(history):
    history.record([A + V1, B + V1], ONE)
    check(history, [B + V2, C + V1], ONE)
    assert history.forget([A, B, C]) == 2
    assert held(history) == set()
    assert check(history, [A + V1, B + V1, C + V1], TWO) == "nss"


def test_entries_tell_their_times_and_digest(history):
    before = history.state().now
    history.record([A + V1], ONE)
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
        (Sweep(), {A, B, C}),
        (Sweep(expired_by=3 * SECOND), {B, C}),
        (Sweep(seen_before=4 * SECOND), {C}),
        (Sweep(delivered_since=2 * SECOND), {C}),
        (Sweep(delivered_since=0), set()),
    ],
)
def test_a_sweep_forgets_what_it_is_told(history, what, left):
    times = {A: (3, 2), B: (1, 5), C: (4, 1)}
    history.put([Entry(key, a * SECOND, b * SECOND, b"") for key, (a, b) in times.items()])
    assert sum(count for _, count in history.sweep(what)) == 3 - len(left)
    assert held(history) == left


def test_a_history_is_listed_until_nothing_is_left_of_it(store, history):
    check(history, [A, B], ONE)
    history.record([A], ONE)
    history.retire(ONE)
    list(history.sweep(Sweep(delivered_since=0)))
    history.retire(b"")
    assert [(h.namespace, h.spec) for h in store.histories()] == [("jobs", {"fields": ["id"]})]
    history.retire(TWO)
    assert store.histories() == []


@pytest.mark.parametrize("other", ["jobs2", "job*", "Jobs", "{jobs}", "j\u00f6b's \ud800"])
def test_clearing_one_namespace_leaves_another_whole(store, history, other):
    neighbour = store.history(other, history.spec)
    neighbour.pulse(ONE, SECOND)
    fill(history, [A, B])
    fill(neighbour, [B, C])
    assert {found.namespace for found in store.histories()} == {"jobs", other}
    list(neighbour.sweep(Sweep(delivered_since=0)))
    assert (held(history), held(neighbour)) == ({A, B}, set())


def test_any_bytes_make_a_fingerprint(history):
    odd = [bytes([byte]) * 16 for byte in b"\x00\xff\r\n ,0"]
    identities = [fingerprint + fingerprint[:8] for fingerprint in odd]
    assert check(history, identities, ONE) == "n" * len(odd)
    history.record(identities, ONE)
    assert check(history, identities, TWO) == "s" * len(odd)
    assert sorted(e.fingerprint + e.digest for e in history.scan()) == sorted(identities)


def test_a_history_grown_by_another_client_loses_nothing(url, history):
    first, rest = fingerprints(50), fingerprints(3_000, start=50)
    check(history, first, ONE)
    with closing(open_store(url)) as elsewhere:
        fill(elsewhere.history(history.namespace, history.spec), rest)
    assert check(history, first + rest[::10], TWO) == "s" * 350
    assert held(history) == set(rest)
    assert sum(count for _, count in history.sweep(Sweep(delivered_since=0), 0.5)) < 3_000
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
            mine.pulse(run, HOUR * SECOND)
            return "".join(check(mine, batch, run) for batch in batches(fingerprints(500), 25))

    with ThreadPoolExecutor(4) as pool:
        outcomes = zip(*pool.map(race, range(4)), strict=True)
    assert [letters.count("n") for letters in outcomes] == [1] * 500


def test_trimming_keeps_exactly_the_most_recently_seen(history):
    items = fingerprints(300)
    check(history, items, ONE)
    history.record(sorted(items), ONE)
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
    history.record([A], ONE)
    assert 0 < trim(history, Bounds(ttl=60), 0) < 4_000
    trim(history, Bounds(ttl=60), added=2_000)
    assert held(history) == {A}
