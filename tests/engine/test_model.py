"""Random interleavings of runs, on each store and on a plain model."""

from contextlib import closing
from itertools import count

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from scrapy_dedup.history.base import SECOND, Status
from scrapy_dedup.history.trim import trim
from scrapy_dedup.history.urls import open_store
from scrapy_dedup.options import Bounds
from tests.engine.support import HOUR, fingerprints

# Time moves in whole hours and limits fall on half hours, so the test's own pace never matters.
LEASE, TTL = 1.5, 3.5
KEYS = fingerprints(5)
workers = st.integers(0, 2)
batches = st.dictionaries(
    st.sampled_from(KEYS), st.sampled_from([b"version1", b"version2"]), min_size=1
)
unique = count()


def identities(batch):
    return [key + version for key, version in batch.items()]


class Runs(RuleBasedStateMachine):
    def __init__(self, store, clock):
        super().__init__()
        self.history, self.clock = store.history(f"model {next(unique)}", {}), clock
        self.now = 0
        self.delivered = {}  # key: version
        self.touched = {}  # key: the hour from which its TTL counts
        self.order = {}  # key: rank of its last sighting
        self.claims = {}  # key: run
        self.expiry = {}  # run: hour
        self.runs = {}  # worker: run
        self.held = {}  # worker: {key: version}
        for worker in range(3):
            self.die_and_restart(worker)

    def alive(self, run):
        return self.expiry.get(run, 0) > self.now

    def known(self, key):
        return key in self.delivered and self.now - self.touched[key] < TTL

    def sight(self, key):
        self.touched[key], self.order[key] = self.now, next(unique)

    def prune(self, keys):
        for key in keys:
            if key not in self.delivered and not self.alive(self.claims.get(key)):
                self.claims.pop(key, None)

    @rule(worker=workers)
    def die_and_restart(self, worker):
        self.runs[worker], self.held[worker] = next(unique).to_bytes(6), {}
        self.pulse(worker)

    @rule(worker=workers)
    def end_and_restart(self, worker):
        self.history.retire(self.runs[worker])
        del self.expiry[self.runs[worker]]
        self.die_and_restart(worker)

    @rule(worker=workers)
    def pulse(self, worker):
        self.history.pulse(self.runs[worker], int(LEASE * HOUR * SECOND))
        self.expiry[self.runs[worker]] = self.now + LEASE

    @rule(hours=st.integers(1, 3))
    def wait(self, hours):
        self.now += hours
        self.clock.ahead += hours * HOUR

    @rule(worker=workers, batch=batches, claim=st.booleans(), refresh=st.booleans())
    def look(self, worker, batch, claim, refresh):
        self.pulse(worker)
        run, expected = self.runs[worker], []
        for key, version in batch.items():
            known, owner = self.known(key), self.claims.get(key)
            if owner != run and (self.alive(owner) or (known and self.delivered[key] == version)):
                expected.append(Status.SEEN)
                if known and refresh:
                    self.sight(key)
                continue
            expected.append(Status.CHANGED if known else Status.NEW)
            if claim and owner != run:
                self.claims[key], self.held[worker][key] = run, version
                self.sight(key)
                if not known:
                    self.delivered.pop(key, None)
        options = {"ttl": int(TTL * HOUR * SECOND), "claim": claim, "refresh": refresh}
        assert self.history.check(identities(batch), run, **options) == expected

    @rule(worker=workers, batch=batches)
    def claim(self, worker, batch):
        self.look(worker, batch, claim=True, refresh=True)

    @rule(worker=workers)
    def commit(self, worker):
        # Also after its lease has lapsed, as a run does that was only suspended.
        if batch := self.held[worker]:
            self.history.record(identities(batch), self.runs[worker])
        for key, version in batch.items():
            if self.claims.get(key) == self.runs[worker]:
                del self.claims[key]
            else:
                self.sight(key)
            self.delivered[key], self.touched[key] = version, self.now
        batch.clear()

    @rule(worker=workers, key=st.sampled_from(KEYS))
    def release(self, worker, key):
        if version := self.held[worker].pop(key, None):
            self.history.release([key + version], self.runs[worker])
            if self.claims.get(key) == self.runs[worker]:
                del self.claims[key]

    @rule(key=st.sampled_from(KEYS))
    def forget(self, key):
        assert self.history.forget([key]) == (key in self.delivered)
        self.delivered.pop(key, None)
        self.prune([key])

    @rule(limit=st.none() | st.integers(1, 4))
    def trim(self, limit):
        newest = sorted(self.delivered, key=self.order.get)[-(limit or 0) :]
        kept = {key: self.delivered[key] for key in newest if self.known(key)}
        evicted = trim(self.history, Bounds(TTL * HOUR, limit), 0)
        assert evicted == len(self.delivered) - len(kept)
        self.delivered = kept
        self.prune(KEYS)

    @invariant()
    def the_store_agrees(self):
        state = self.history.state()
        assert {
            entry.fingerprint: entry.digest for entry in self.history.get(KEYS)
        } == self.delivered
        assert state.items == len(self.delivered)
        assert set(state.runs) == set(filter(self.alive, self.expiry))


def test_a_store_behaves_as_the_model(store_url, clock, request):
    examples = 15 if "fakeredis" in request.node.name else 100
    limits = settings(max_examples=examples, derandomize=True, database=None, deadline=None)
    with closing(open_store(store_url)) as store:
        run_state_machine_as_test(
            lambda: Runs(store, clock),
            settings=settings(limits, suppress_health_check=list(HealthCheck)),
        )
