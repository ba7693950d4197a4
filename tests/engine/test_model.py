"""Random interleavings of runs, on each store and on a plain model."""

from contextlib import closing
from itertools import count

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from scrapy_dedup.history.base import SECOND, Amendment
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
        self.details = {}  # key: details of the version that was delivered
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
        self.renew(worker)

    @rule(worker=workers)
    def end_and_restart(self, worker):
        self.history.end_run(self.runs[worker])
        del self.expiry[self.runs[worker]]
        self.die_and_restart(worker)

    @rule(worker=workers)
    def renew(self, worker):
        self.history.renew_lease(self.runs[worker], int(LEASE * HOUR * SECOND))
        self.expiry[self.runs[worker]] = self.now + LEASE

    @rule(hours=st.integers(1, 3))
    def wait(self, hours):
        self.now += hours
        self.clock.ahead += hours * HOUR

    @rule(worker=workers, batch=batches, claim=st.booleans(), refresh=st.booleans())
    def look(self, worker, batch, claim, refresh):
        self.renew(worker)
        run, expected = self.runs[worker], []
        for key, version in batch.items():
            known, owner = self.known(key), self.claims.get(key)
            unchanged = known and self.delivered[key] == version
            if owner != run and (self.alive(owner) or unchanged):
                expected.append("s" if unchanged else "h")
                if known and refresh:
                    self.sight(key)
                continue
            expected.append("c" if known else "n")
            if claim and owner != run:
                self.claims[key], self.held[worker][key] = run, version
                self.sight(key)
                if not known:
                    self.delivered.pop(key, None)
        options = {"ttl": int(TTL * HOUR * SECOND), "claim": claim, "refresh": refresh}
        assert self.history.check(identities(batch), run, **options) == "".join(expected)

    @rule(worker=workers, batch=batches)
    def claim(self, worker, batch):
        self.look(worker, batch, claim=True, refresh=True)

    @rule(worker=workers, keeps=st.booleans())
    def commit(self, worker, keeps):
        # Also after its lease has lapsed, as a run does that was only suspended.
        batch = self.held[worker]
        details = {key: b"%d" % next(unique) if keeps else b"" for key in batch}
        if batch:
            now = self.history.state().now
            self.history.record(identities(batch), self.runs[worker], now, list(details.values()))
        self.details |= details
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

    @rule(worker=workers, batch=batches)
    def amend(self, worker, batch):
        run = self.runs[worker]
        details = b"%d" % next(unique)
        amendments = [Amendment(identity, b"version2", details) for identity in identities(batch)]
        self.history.amend(amendments, run)
        for key, version in batch.items():
            has_claim = self.claims.get(key) == run
            if key in self.delivered and (has_claim or self.delivered[key] == version):
                self.delivered[key], self.details[key] = b"version2", details
                if has_claim:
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
        details = [self.details[key] if key in self.delivered else b"" for key in KEYS]
        assert self.history.details(KEYS) == details
        assert state.items == len(self.delivered)
        assert set(state.runs) == set(filter(self.alive, self.expiry))


def test_a_store_behaves_as_the_model(store_url, clock, request):
    examples = 10 if "fakeredis" in request.node.name else 60
    limits = settings(max_examples=examples, derandomize=True, database=None, deadline=None)
    with closing(open_store(store_url)) as store:
        run_state_machine_as_test(
            lambda: Runs(store, clock),
            settings=settings(limits, suppress_health_check=list(HealthCheck)),
        )
