"""One run's side of one history: it gets answers for items, and has their deliveries recorded."""

from collections.abc import Callable, Sequence
from functools import partial

from scrapy_dedup.engine import aliases
from scrapy_dedup.engine.claims import Claims
from scrapy_dedup.engine.pending import PendingItem
from scrapy_dedup.engine.plan import Policy
from scrapy_dedup.engine.recorder import Recorder
from scrapy_dedup.errors import StoreFullError
from scrapy_dedup.history.base import Answer, Entry, History, View, ViewUnavailable, batched


class Tracker:
    """With a `shape`, entries should have details of that shape, and changed items get them."""

    def __init__(
        self,
        history: History,
        run: bytes,
        policy: Policy,
        shape: bytes,
        *,
        wake_writer: Callable[[], None],
        on_delivery_time: Callable[[History, int], None],
    ) -> None:
        self.history = history
        self.claims = Claims(history, run, policy, shape, wake_writer)
        self.recorder = Recorder(history, run, policy.bounds, on_delivery_time)
        self.aliases: list[aliases.Alias] = []
        self._needs_details = bool(shape)

    def answer_now(self, pending: PendingItem) -> bool:
        """Give the item its answer from the view, and return whether that was possible."""
        claims = self.claims
        try:
            view = claims.view()
            if pending.aliases:
                aliases.resolve(pending, partial(self._find, view))
            answer = claims.answer_from(view, pending.stored_identity)
            if answer == Answer.CHANGED and self._needs_details:
                pending.old_details = view.details(pending.fingerprint)
            claims.note_answer(pending.stored_identity, answer, claim=pending.claims)
        except ViewUnavailable:
            return False
        pending.answer = answer
        return True

    def ask(self, items: Sequence[PendingItem]) -> None:
        """Give the items their answers from the store. Blocks."""
        self.with_room(partial(self._ask, items))

    def claim_all(self, identities: Sequence[bytes]) -> str:
        """The store's Answer for each of these bare identities. Blocks."""
        self.claims.lease.hold()
        return self.claims.ask(identities, claim=True)

    def catch_up(self) -> None:
        """Write what is due, so that the store and a new view show it. Blocks."""
        self.flush()
        self.claims.prepare()

    def flush(self, *, everything: bool = False) -> None:
        """Write the claims and the records that are due, or all of them. Blocks."""
        self.recorder.flush(self.claims.flush, everything=everything)

    def with_room(self, operation: Callable[[], None]) -> None:
        """Run `operation`. If the store is full, evict what the bounds allow and try again."""
        try:
            operation()
        except StoreFullError:
            if not self.recorder.trim():
                raise
            operation()

    def _ask(self, items: Sequence[PendingItem]) -> None:
        self.catch_up()
        self._resolve_aliases([pending for pending in items if pending.aliases])
        for claim in (True, False):
            group = [pending for pending in items if pending.claims is claim]
            if group:
                answers = self.claims.ask([each.stored_identity for each in group], claim=claim)
                self._fetch_details(group, answers)
                for pending, answer in zip(group, answers, strict=True):
                    pending.answer = answer

    def _resolve_aliases(self, items: Sequence[PendingItem]) -> None:
        identities = [pending.identity for pending in items]
        identities += [identity for pending in items for _, identity in pending.aliases]
        entries = self.claims.known(identities)
        for pending in items:
            aliases.resolve(pending, entries.get)

    def _fetch_details(self, items: Sequence[PendingItem], answers: str) -> None:
        if not self._needs_details:
            return
        pairs = zip(items, answers, strict=True)
        for batch in batched(pending for pending, answer in pairs if answer == Answer.CHANGED):
            found = self.history.details([pending.fingerprint for pending in batch])
            for pending, details in zip(batch, found, strict=True):
                pending.old_details = details

    def _find(self, view: View, fingerprint: bytes) -> Entry | None:
        found = view.find(fingerprint)
        if found is None or found[0].has_expired(self.claims.expired_by()):
            return None
        return found[0]
