"""Asking a history about identities, and claiming the new and changed ones."""

import threading
from collections.abc import Callable, Sequence

from scrapy_dedup.engine.lease import Lease
from scrapy_dedup.engine.plan import Policy
from scrapy_dedup.history.base import (
    Answer,
    Entry,
    History,
    View,
    ViewUnavailable,
    batched,
    microseconds,
)
from scrapy_dedup.identity.rule import FINGERPRINT_SIZE

WANTED = Answer.NEW + Answer.CHANGED
_MAX_BACKLOG = 20_000
"""Beyond this many unwritten answers, the next question waits for the store."""


class _EmptyView:
    def find(self, fingerprint: bytes) -> None:
        return None

    def details(self, fingerprint: bytes) -> bytes:
        return b""


class Claims:
    """One run's claims on one history.

    `view`, `answer_from` and `release` never wait. `ask` and `flush` wait for the store, and may
    be called from any thread. `wake_writer` is called when there is something to flush.
    """

    def __init__(
        self,
        history: History,
        run: bytes,
        policy: Policy,
        shape: bytes,
        wake_writer: Callable[[], None],
    ) -> None:
        self.lease = Lease(history, run, policy.lease, self.flush)
        self._history = history
        self._run = run
        self._writes = not policy.dry
        self._refresh = policy.bounds.refresh and self._writes
        self._ttl = microseconds(policy.bounds.ttl)
        self._shape = shape
        self._wake_writer = wake_writer
        self._view: View | None = None
        self._view_term: object = None
        self._asked = 0
        self._unwritten: list[bytes] = []
        """What was answered from the view, in order. Asking the store the same makes it true."""
        self._released: dict[bytes, bytes] = {}
        self._memory = threading.Lock()
        self._writing = threading.RLock()

    def expired_by(self) -> int:
        """An entry has expired if it was neither seen nor delivered after this time."""
        return self.lease.now() - self._ttl

    def view(self) -> View:
        """The view, if answers from it are safe now. Raises ViewUnavailable."""
        view = self._view
        if view is None or len(self._unwritten) > _MAX_BACKLOG or not self._is_view_valid():
            raise ViewUnavailable
        return view

    def answer_from(self, view: View, identity: bytes) -> str:
        """What the store would answer. It counts only after `note_answer`."""
        found = view.find(identity[:FINGERPRINT_SIZE])
        if found is None:
            return Answer.NEW
        entry, shape = found
        if entry.has_expired(self.expired_by()):
            return Answer.NEW
        if entry.digest != identity[FINGERPRINT_SIZE:]:
            return Answer.CHANGED
        if self._shape and shape != self._shape:
            return Answer.BARE
        return Answer.SEEN

    def note_answer(self, identity: bytes, answer: str, *, claim: bool) -> None:
        """Have the claim or sighting written later. Raises ViewUnavailable if it is too late."""
        if answer in WANTED:
            must_write = claim and self._writes
        else:
            must_write = self._refresh
        if not must_write:
            return
        with self._memory:
            if not self._is_view_valid():
                raise ViewUnavailable
            if self._released:
                self._released.pop(identity[:FINGERPRINT_SIZE], None)
            self._unwritten.append(identity)
            is_first = len(self._unwritten) == 1
        if is_first:
            self._wake_writer()

    def release(self, identity: bytes) -> None:
        """Give up a claim, so that another run may take the item."""
        if self._writes:
            with self._memory:
                self._released[identity[:FINGERPRINT_SIZE]] = identity
            self._wake_writer()

    def drop_view(self) -> None:
        """Stop answering from the view, since it misses what this run has recorded."""
        self._view = None
        self._asked = 0

    def prepare(self, should_stop: Callable[[], bool] = lambda: False) -> None:
        """Hold the lease, and open a view if that is safe and pays."""
        if self._writes:
            self.lease.hold(should_stop)
        term = self.lease.term()
        if self._view is not None and self._is_view_valid():
            return
        self._view = None
        if self._writes and term is None:
            return
        items = self.lease.items or self._history.state().items
        with self._writing:
            view: View | None = _EmptyView()
            if items:
                view = self._history.open_view(items, self._asked, shapes=bool(self._shape))
        self._view_term = term
        self._view = view

    def ask(self, identities: Sequence[bytes], *, claim: bool) -> str:
        """The store's Answer for each. Seen ones count as seen again. Call `prepare` first."""
        with self._writing:
            self.flush()  # or a release could arrive after the same item's next claim
            self._asked += len(identities)
            return self._check(identities, claim=claim and self._writes)

    def known(self, identities: Sequence[bytes]) -> dict[bytes, Entry]:
        """The entries among these that are in force, by fingerprint."""
        expired_by = self.expired_by()
        return {
            entry.fingerprint: entry
            for batch in batched(identities)
            for entry in self._history.get(batch)
            if not entry.has_expired(expired_by)
        }

    def flush(self) -> None:
        """Write the claims, sightings and releases that wait in memory."""
        with self._writing:
            with self._memory:
                unwritten = self._unwritten.copy()
                released = list(self._released.values())
                self._released.clear()
            self._check(unwritten, claim=True)
            with self._memory:
                del self._unwritten[: len(unwritten)]
                has_more = bool(self._unwritten)
            # If a release is lost, its claim merely lasts until the run ends.
            for batch in batched(released):
                self._history.release(batch, self._run)
        if has_more:
            self._wake_writer()

    def _is_view_valid(self) -> bool:
        if not self._writes:
            return True
        term = self.lease.term()
        return term is not None and term is self._view_term

    def _check(self, identities: Sequence[bytes], *, claim: bool) -> str:
        return "".join(
            self._history.check(
                batch,
                self._run,
                ttl=self._ttl,
                claim=claim,
                refresh=self._refresh,
                shape=self._shape,
            )
            for batch in batched(identities)
        )
