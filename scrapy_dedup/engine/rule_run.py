"""One rule in one run: from an item to its verdict, and from its delivery to a record."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from scrapy_dedup.engine import aliases, changes, kept
from scrapy_dedup.engine.claims import WANTED
from scrapy_dedup.engine.diagnostics import Observer
from scrapy_dedup.engine.gone import Presence
from scrapy_dedup.engine.keeper import Keeper
from scrapy_dedup.engine.memory import RunMemory
from scrapy_dedup.engine.pending import PendingItem, Status
from scrapy_dedup.engine.plan import Plan, Policy
from scrapy_dedup.engine.tracker import Tracker
from scrapy_dedup.history.base import Amendment, Answer
from scrapy_dedup.identity.rule import DIGEST_SIZE, FINGERPRINT_SIZE

_STATUSES = {Answer.NEW: Status.NEW, Answer.CHANGED: Status.CHANGED}
_MOVED = b"\xff" * DIGEST_SIZE
"""The digest of an entry whose reference has moved. No item has it, so each gets compared."""


class RuleRun:
    """All of this belongs to one thread, and only `take` waits for the store.

    An item goes through `identify` and `offer`. If it has no status then, `Session.ask` and
    `judge` give it one. An item that passes is in flight until it is settled by `confirm` or
    `release`.
    """

    def __init__(
        self, plan: Plan, policy: Policy, run: bytes, wake_writer: Callable[[], None]
    ) -> None:
        self.plan = plan
        self.rule = plan.rule
        self.keeper = None if plan.keep is None else Keeper(plan)
        self.tracker: Tracker | None = None
        """Set as the run starts, unless it has no history."""
        self.presence: Presence | None = None
        self.known = 0
        """How many items the history began with."""
        self.counts: Counter[str] = Counter()
        self.observer = Observer(plan)
        self.in_flight: dict[bytes, PendingItem] = {}
        self.on_settled: Callable[[bytes], None] | None = None
        """Called with the fingerprint of each item whose flight has ended."""
        self._id = run
        self._writes = not policy.dry
        self._wake_writer = wake_writer
        self._memory = RunMemory(policy.bounds.ttl, self._drop_view)

    def identify(self, item: Any, *, soon: bool = False) -> PendingItem:
        """Fingerprint an item. Raises ItemError."""
        identity, missing = self.rule.identify(item)
        pending = PendingItem(self, item, identity)
        if missing:
            pending.has_full_key = False
            self.counts["incomplete_key"] += 1
            self.observer.incomplete_key(item, missing)
        if self.observer.is_looking:
            self.observer.look_at(item)
        if self.tracker:
            pending.soon = soon and self._writes
            if self.tracker.aliases:
                aliases.attach(pending, self.tracker.aliases)
        return pending

    def offer(self, pending: PendingItem, *, is_in_batch: bool = False) -> None:
        """Give the item its verdict, unless that needs the store.

        For an item in a batch that will go to the store anyway, a view would be double work.
        """
        if pending.fingerprint in self.in_flight or not self._admit(pending):
            self._repeat(pending)
            return
        self.in_flight[pending.fingerprint] = pending
        needs_store = is_in_batch or self._memory.is_recent(pending.fingerprint)
        if self.tracker is None:
            pending.answer = Answer.NEW
        elif needs_store or not self.tracker.answer_now(pending):
            return
        self.judge(pending)

    def question(self, item: Any, identity: bytes) -> PendingItem:
        """Ask about an item, or a part of one, and claim nothing. It may need the store too."""
        pending = PendingItem(self, item, identity)
        pending.claims = False
        if self.tracker is None:
            pending.answer = Answer.NEW
            return pending
        if item is not None:
            aliases.attach(pending, self.tracker.aliases)
        if not self._memory.is_recent(pending.fingerprint):
            self.tracker.answer_now(pending)
        return pending

    def has_admitted(self, identity: bytes) -> bool:
        """Whether an item with this identity would be a repeat."""
        return identity[:FINGERPRINT_SIZE] in self.in_flight or self._memory.has(identity)

    def judge(self, pending: PendingItem) -> Status:
        """Turn the history's answer into the verdict. Without an answer, the item is new."""
        if pending.answer == Answer.CHANGED or pending.has_other_entry:
            status = self._judge_change(pending)
        elif pending.answer in WANTED:
            status = self._judge_new(pending)
        else:
            status = self._judge_known(pending)
        pending.status = status
        pending.passes = status is not Status.SEEN
        if self.presence and (pending.claims or pending.answer != Answer.NEW):
            self.presence.add(pending.stored_identity[:FINGERPRINT_SIZE])
        if pending.claims:
            self.counts[status] += 1
            if not pending.passes:
                self._settle(pending, stands=True)
        return status

    def confirm(self, pending: PendingItem) -> None:
        """Note that an item in flight was delivered."""
        if self._settle(pending, stands=True) and pending.answer and self.tracker and self._writes:
            self.tracker.recorder.deliver(pending.identity, pending.details, soon=pending.soon)
            if pending.soon:
                self._wake_writer()

    def release(self, pending: PendingItem) -> None:
        """Give up an item in flight: a later copy, in this run or another, may take its place."""
        if self.in_flight.get(pending.fingerprint) is pending:
            self._memory.discard(pending.fingerprint)
            if self.tracker:
                self.tracker.claims.release(pending.identity)
            self._settle(pending, stands=False)

    def withdraw(self, pending: PendingItem) -> None:
        """Release an item, and count it as if it had never come."""
        self.counts[pending.status or Status.NEW] -= 1
        self.release(pending)

    def leave_unrecorded(self, pending: PendingItem) -> None:
        """Settle an item that went on its way, but must come again in the next run."""
        self._settle(pending, stands=True)

    def take(self, identities: Sequence[bytes]) -> list[bool]:
        """Which identities are new or changed. Those count as delivered.

        This is the way for whole batches that need no details. It waits for the store.
        """
        wanted = list(map(self._memory.admit, identities))
        if self.tracker is None:
            return wanted
        places = [place for place, is_first in enumerate(wanted) if is_first]
        answers = self.tracker.claim_all([identities[place] for place in places])
        for place, letter in zip(places, answers, strict=True):
            wanted[place] = letter in WANTED
            if wanted[place]:
                self.tracker.recorder.deliver(identities[place], b"", soon=False)
        for letter, count in Counter(answers).items():
            self.counts[_STATUSES.get(letter, Status.SEEN)] += count
        self.counts[Status.REPEAT] += len(identities) - len(places)
        return wanted

    def _admit(self, pending: PendingItem) -> bool:
        if pending.soon and self.tracker:
            is_sole = self.tracker.claims.lease.term() is not None
            return self._memory.admit_for_now(pending.identity, is_sole=is_sole)
        return self._memory.admit(pending.identity)

    def _repeat(self, pending: PendingItem) -> None:
        pending.status = Status.REPEAT
        self.counts[Status.REPEAT] += 1
        if self._memory.is_new_version(pending.identity):
            self.counts["conflicts"] += 1
            self.observer.conflict(pending.item)

    def _judge_new(self, pending: PendingItem) -> Status:
        if pending.claims and pending.answer:
            pending.details = self._details(pending, self._id)
        return Status.NEW

    def _judge_known(self, pending: PendingItem) -> Status:
        if pending.answer == Answer.HELD:
            self.counts["held"] += 1
        elif pending.claims and (pending.answer == Answer.BARE or pending.adopts_entry):
            stored = pending.stored_identity
            version = pending.identity if pending.adopts_entry else stored
            self._amend(pending, version[FINGERPRINT_SIZE:], self._details(pending))
        return Status.SEEN

    def _judge_change(self, pending: PendingItem) -> Status:
        if pending.answer == Answer.HELD:
            return self._judge_known(pending)
        old = kept.unpack(pending.old_details) if pending.old_details else None
        comparison = changes.compare(self.plan, old, pending.item)
        if not pending.claims:
            is_settled = not comparison.counts and not comparison.has_moved
            pending.answer = Answer.SEEN if is_settled else Answer.CHANGED
            return Status.CHANGED if comparison.counts else Status.SEEN
        self.observer.difference(pending.item, comparison, has_old_values=old is not None)
        if comparison.counts:
            pending.changes = comparison.changes
            pending.details = self._details(pending, self._id, comparison.references)
            return Status.CHANGED
        assert self.tracker
        if comparison.has_moved:
            details = kept.with_references(pending.old_details, comparison.references)
            self._amend(pending, _MOVED, details)
        else:
            self.tracker.claims.release(pending.identity)
        return Status.SEEN

    def _details(self, pending: PendingItem, run: bytes = b"", references: Any = None) -> bytes:
        if self.keeper is None or not self._writes:
            return b""
        return self.keeper.details(pending.item, run, references, whole=not pending.has_full_key)

    def _amend(self, pending: PendingItem, digest: bytes, details: bytes) -> None:
        if self.tracker and self._writes:
            amendment = Amendment(pending.stored_identity, digest, details)
            self.tracker.recorder.amend(amendment, soon=pending.soon)
            self._wake_writer()

    def _settle(self, pending: PendingItem, *, stands: bool) -> bool:
        """End an item's flight, and return whether it was in flight.

        If it `stands`, later copies are repeats. If not, the next one takes its place.
        """
        if self.in_flight.get(pending.fingerprint) is not pending:
            return False
        del self.in_flight[pending.fingerprint]
        if stands and pending.soon:
            self._memory.note_recent(pending.identity)
        if self.on_settled:
            self.on_settled(pending.fingerprint)
        return True

    def _drop_view(self) -> None:
        if self.tracker:
            self.tracker.claims.drop_view()
