"""One run, from its leases to its last record. Crawls, Python and commands all go through here."""

import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

from scrapy_dedup.engine import diagnostics
from scrapy_dedup.engine.aliases import Origins, aliases_for
from scrapy_dedup.engine.background import Background
from scrapy_dedup.engine.gone import Presence
from scrapy_dedup.engine.histories import history_of
from scrapy_dedup.engine.ledger import REPORT_EVERY, Ledger, Report
from scrapy_dedup.engine.pending import PendingItem
from scrapy_dedup.engine.plan import Plan, Policy
from scrapy_dedup.engine.rule_run import RuleRun
from scrapy_dedup.engine.tracker import Tracker
from scrapy_dedup.errors import StoreError
from scrapy_dedup.history.base import RUN_SIZE, SECOND, History, State
from scrapy_dedup.history.store import Store

_WRITE_DELAY = 0.25
_RUNS_PER_PRUNING = 16


class Session:
    """A RuleRun for each plan. Without a `store` they only drop repeats.

    `start`, `ask`, `commit` and `end` wait for the store, and raise StoreError. An event loop runs
    them on `executor`. `end` must follow `start`, whatever happens.
    """

    def __init__(
        self,
        plans: Mapping[type, Plan | None],
        policy: Policy,
        store: Store | None = None,
        namespace: str = "",
        part: str = "",
    ) -> None:
        self.policy = policy
        self.store = store
        self.namespace = namespace
        self.ledger = Ledger(store, namespace) if store else None
        self.id = os.urandom(RUN_SIZE)
        self.report = Report(self.id.hex(), part)
        self.outage: StoreError | None = None
        """The store's last failure, until it answers again."""
        self.executor = ThreadPoolExecutor(1, thread_name_prefix="dedup-store")
        self.writer = Background("dedup-writer", self._write_behind, _WRITE_DELAY)
        self._trimmer = Background("dedup-trimmer", self._trim_behind, _WRITE_DELAY)
        self._by_class: dict[type, RuleRun | None] = dict.fromkeys(plans)
        for kind, plan in plans.items():
            if plan:
                self._by_class[kind] = RuleRun(plan, policy, self.id, self.writer.wake)
        self.runs = [run for run in self._by_class.values() if run]
        self._declared = set(plans)
        self._began = time.monotonic()
        self._is_logged = False
        self._reporting = threading.RLock()

    def run_for(self, kind: type) -> RuleRun | None:
        """The run for an item class: that of its nearest base with a plan."""
        try:
            return self._by_class[kind]
        except KeyError:
            base = next(base for base in kind.__mro__ if base in self._declared)
            self._by_class[kind] = self._by_class[base]
            return self._by_class[kind]

    def trackers(self) -> list[Tracker]:
        return [run.tracker for run in self.runs if run.tracker]

    def start(self, should_stop: Callable[[], bool] = lambda: False) -> list[str]:
        """Take the leases and meet the other runs. Returns the warnings about this start.

        After a failure the session can still be used, and catches up once the store answers.
        """
        store = self.store
        if store is None:
            return []
        self._track([store.history(self.namespace, run.plan.spec) for run in self.runs])
        self.report.started = time.time_ns() // 1_000
        with self._noting_outage():
            self._track([history_of(store, self.namespace, run.plan.spec) for run in self.runs])
            warnings = store.warnings()
            for run in self.runs:
                state = self._start_run(run, should_stop)
                warnings += diagnostics.at_start(store, run, state, self)
            if not self.policy.dry:
                self.trackers()[0].with_room(self._open_log)
            store.retry_seconds = self.policy.retry_seconds
        return warnings

    def ask(self, items: Sequence[PendingItem]) -> None:
        """Give these items the store's answers."""
        with self._noting_outage():
            for run in self.runs:
                own = [pending for pending in items if pending.run is run]
                if own and run.tracker:
                    run.tracker.ask(own)

    def peers(self) -> set[bytes]:
        """The other runs that worked on one of these histories at the same time."""
        return {peer for tracker in self.trackers() for peer in tracker.claims.lease.peers.copy()}

    def counts(self) -> Counter[str]:
        """The items of each status, and what became of them."""
        counts: Counter[str] = Counter()
        for run in self.runs:
            counts.update(run.counts.copy())
        for tracker in self.trackers():
            counts["recorded"] += tracker.recorder.recorded
            counts["evicted"] += tracker.recorder.evicted
        return counts

    def retract_deliveries(self, fingerprints: Sequence[bytes] | None = None) -> None:
        """Take back these deliveries, or all that are not recorded yet: the items come again."""
        for run in self.runs:
            if run.tracker:
                run.tracker.recorder.retract(fingerprints)
            if run.presence:
                run.presence.retract()

    def note_delivery_time(self, history: History, at: int) -> None:
        """Log the time before any record has it, so that `forget --run` also works after a kill."""
        with self._reporting:
            deliveries = self.report.deliveries
            is_first = history.id not in deliveries
            first, _ = deliveries.setdefault(history.id, (at, at))
            deliveries[history.id] = (first, at)
            if is_first or self._is_report_due():
                self._save_report()

    def commit(self, *, everything: bool = True) -> None:
        """Record the deliveries, and apply the bounds.

        Without `everything`, only the deliveries that were to be recorded soon count.
        """
        self.writer.stop()
        self._trimmer.stop()
        if self.policy.dry:
            return
        for run in self.runs:
            if run.tracker:
                run.tracker.with_room(partial(self._flush, run, everything=everything))
        for run in self.runs:
            if everything and run.presence:
                run.counts["forgotten"] = run.presence.commit(self.policy.bounds)
            if run.tracker and (everything or run.tracker.recorder.recorded):
                self._trim(run)

    def end(self, outcome: str, incomplete: str | None = "it was not a crawl") -> None:
        """Log the run and end its leases, which voids its claims. This never raises StoreError."""
        self.writer.stop()
        self._trimmer.stop()
        self.report.outcome = outcome
        self.report.incomplete = incomplete
        with ExitStack() as stack:
            stack.callback(self.executor.shutdown, wait=False)
            if self.store:
                stack.callback(self.store.close)
            for tracker in self.trackers():
                stack.callback(tracker.claims.lease.end)
            if self._is_logged:
                with suppress(StoreError):
                    self._save_report()

    def _track(self, histories: list[History]) -> None:
        assert self.store
        self.report.histories = [history.id for history in histories]
        for run, history in zip(self.runs, histories, strict=True):
            run.tracker = Tracker(
                history,
                self.id,
                self.policy,
                run.keeper.shape if run.keeper else b"",
                wake_writer=self.writer.wake,
                on_delivery_time=self.note_delivery_time,
            )
            if run.plan.gone_after:
                run.presence = Presence(
                    self.store, run.tracker, self.report.part, self.writer.wake, dry=self.policy.dry
                )

    def _start_run(self, run: RuleRun, should_stop: Callable[[], bool]) -> State:
        tracker = run.tracker
        assert tracker and self.ledger
        history = tracker.history
        state = history.state()
        if run is self.runs[0]:
            self.report.started = state.now
        run.known = state.items
        if state.items:
            origins = self.ledger.note(Origins.note_name(history.id), Origins)
            tracker.aliases = aliases_for(run.rule, origins)
        tracker.with_room(partial(tracker.claims.prepare, should_stop))
        if run.presence:
            run.presence.start()
        if run.keeper and not self.policy.dry:
            self.ledger.write_note(run.keeper.note_name(run.keeper.shape), run.keeper.paths)
        return state

    def _open_log(self) -> None:
        assert self.ledger
        self._save_report()
        if self.id[0] % _RUNS_PER_PRUNING == 0:
            self.ledger.drop_old_runs()

    def _save_report(self) -> None:
        assert self.ledger
        with self._reporting:
            report = self.report
            report.updated = self._now()
            report.counts = {str(name): count for name, count in self.counts().items() if count}
            self.ledger.save(report)
            self._is_logged = True

    def _now(self) -> int:
        return self.report.started + int((time.monotonic() - self._began) * SECOND)

    def _is_report_due(self) -> bool:
        return self._now() - self.report.updated > REPORT_EVERY * SECOND

    def _flush(self, run: RuleRun, *, everything: bool = False) -> None:
        assert run.tracker
        run.tracker.flush(everything=everything)
        if run.presence:
            run.presence.flush()

    def _trim(self, run: RuleRun) -> None:
        assert run.tracker
        bounds = self.policy.bounds
        is_all_fresh = not run.known and time.monotonic() - self._began < bounds.ttl
        if bounds.max_items or not is_all_fresh:
            run.tracker.recorder.trim()

    def _write_behind(self) -> None:
        with suppress(StoreError), self._noting_outage():
            for run in self.runs:
                assert run.tracker
                if self.outage:
                    run.tracker.history.state()
                run.tracker.with_room(partial(self._flush, run))
                if run.tracker.recorder.is_trim_due():
                    self._trimmer.wake()
            if not self.policy.dry and (self.outage or self._is_report_due()):
                self._save_report()
            self.outage = None

    def _trim_behind(self) -> None:
        with suppress(StoreError):
            for tracker in self.trackers():
                if tracker.recorder.is_trim_due():
                    tracker.recorder.trim(exact=False)

    @contextmanager
    def _noting_outage(self) -> Iterator[None]:
        try:
            yield
        except StoreError as error:
            self.outage = error
            self.writer.wake()  # it keeps trying, and ends the outage
            raise
