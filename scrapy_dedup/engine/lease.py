"""A run's lease on a history, and its dealings with the other runs there.

A run that finds no other becomes *sole*: it may answer from a view of the history, and write its
claims later. A run that joins rings the others, and waits until none is sole. The sole run hears
the ring, writes its claims, and from then on asks the store like everyone else.
"""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from scrapy_dedup.errors import StoreError
from scrapy_dedup.history.base import SECOND, History, LiveRun, State, microseconds
from scrapy_dedup.log import logger

_TRUSTED_PART = 0.9
"""A run stops relying on its lease before the store does, since their clocks may differ."""
_RENEWALS_PER_LEASE = 3
_LONGEST_POLL = 0.25
_SILENT_AFTER = 2.0


class Lease:
    """Keeps one run alive in one history. `hand_over` must write all of its unwritten claims."""

    def __init__(
        self, history: History, run: bytes, seconds: float, hand_over: Callable[[], None]
    ) -> None:
        self.peers: set[bytes] = set()
        """The other runs that were alive at some time beside this one."""
        self.items = 0
        """The size of the history at the last renewal."""
        self._history = history
        self._run = run
        self._seconds = seconds
        self._hand_over = hand_over
        self._term: object = None
        self._valid_until = 0.0
        self._has_met_others = False
        self._ahead = 0
        self._renewing = threading.Lock()
        self._joining = threading.Lock()
        self._ended = threading.Event()
        self._thread: threading.Thread | None = None

    def term(self) -> object:
        """An object that stays the same while the run is sole without a break, or None."""
        if time.monotonic() < self._valid_until:
            return self._term
        return None

    def now(self) -> int:
        """The time on the store's clock, without asking it."""
        return time.time_ns() // 1_000 + self._ahead

    def hold(self, should_stop: Callable[[], bool] = lambda: False) -> None:
        """Return once the store's answers can be trusted. That is at once, unless the lease lapsed.

        Each other run must first have answered the ring, or ended. One that was just killed still
        has its lease, and its claims would hide items.
        """
        with self._joining:
            if self._has_met_others and time.monotonic() < self._valid_until:
                return
            state = self._renew()
            if self._thread is None:
                # A thread of its own, so that no busy event loop or long trim delays it.
                self._thread = threading.Thread(target=self._keep, name="dedup-lease", daemon=True)
                self._thread.start()
            others = {run: live for run, live in state.runs.items() if run != self._run}
            if others:
                self._await_others(others, should_stop)
                self._renew()
            self._has_met_others = True

    def end(self) -> None:
        """End the run, and all its claims. If the store fails, the lease runs out by itself."""
        self._ended.set()
        if self._thread is None:
            return
        with suppress(StoreError):
            self._history.ring([self._run])
            self._thread.join(timeout=1)
        with suppress(StoreError), self._renewing:
            self._term = None
            self._history.end_run(self._run)

    def _keep(self) -> None:
        interval = self._seconds / _RENEWALS_PER_LEASE
        while not self._ended.is_set():
            try:
                self._history.await_ring(self._run, interval, self._ended)
                self._renew()
            except StoreError:
                self._ended.wait(min(interval, 0.5))
            except Exception:
                if not self._ended.is_set():  # else the connection was closed under the wait
                    raise

    def _renew(self) -> State:
        with self._renewing:
            if self._ended.is_set():
                raise StoreError("The run has ended.")
            state = self._send_renewal(sole=True)
            if state.runs.keys() == {self._run}:
                self._term = self._term or object()
                return state
            self._term = None
            if self._run in state.runs and state.runs[self._run].sole:
                self._hand_over()
                self._send_renewal(sole=False)
            return state

    def _send_renewal(self, *, sole: bool) -> State:
        began = time.monotonic()
        state = self._history.renew_lease(self._run, microseconds(self._seconds), sole=sole)
        if time.monotonic() > self._valid_until:
            # The lease may have lapsed, and other runs may have come and gone meanwhile.
            self._term = None
            self._has_met_others = False
        if state.items < self.items:
            self._term = None  # entries were removed, which a view may not show
        self._valid_until = began + self._seconds * _TRUSTED_PART
        self._ahead = state.now - time.time_ns() // 1_000
        self.items = state.items
        self.peers.update(state.runs.keys() - {self._run})
        return state

    def _await_others(self, others: dict[bytes, LiveRun], should_stop: Callable[[], bool]) -> None:
        self._history.ring(list(others))
        began = time.monotonic()
        last_heard = dict.fromkeys(others, began)
        pause = 0.005
        has_told = False
        while others and not should_stop() and not self._ended.wait(pause):
            pause = min(2 * pause, _LONGEST_POLL)
            live = self._history.state().runs
            for run, before in list(others.items()):
                current = live.get(run)
                if current is None:
                    self.peers.discard(run)  # it did no more work once this run had begun
                    del others[run]
                elif current != before and not current.sole:
                    del others[run]
                elif current != before:
                    others[run] = current
                    last_heard[run] = time.monotonic()
                elif time.monotonic() - last_heard[run] > _length(current):
                    self._history.end_run(
                        run
                    )  # its lease would last longer: the clock stepped back
            if others and not has_told and time.monotonic() - began > _SILENT_AFTER:
                logger.info("An earlier run went silent. Waiting for its lease to end.")
                has_told = True


def _length(lease: LiveRun) -> float:
    return (lease.expires - lease.renewed) / SECOND
