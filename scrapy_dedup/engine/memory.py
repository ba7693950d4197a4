"""What a run has met so far, so that it can drop repeats without asking its history."""

import time
from collections.abc import Callable

from scrapy_dedup.identity.fingerprints import FingerprintSet
from scrapy_dedup.identity.rule import FINGERPRINT_SIZE

_SMALL = 20_000
_EPOCH_SECONDS = 60.0
_EPOCH_ITEMS = 100_000


class Fingerprints:
    """A set of fingerprints that starts plain, and is packed once it is large."""

    def __init__(self) -> None:
        self._plain: set[bytes] = set()
        self._packed: FingerprintSet | None = None

    def __contains__(self, fingerprint: bytes) -> bool:
        if self._packed is None:
            return fingerprint in self._plain
        return fingerprint in self._packed

    def add(self, fingerprint: bytes) -> bool:
        """Add a fingerprint, and return whether it is new to the set."""
        if self._packed is not None:
            return self._packed.add(fingerprint)
        if fingerprint in self._plain:
            return False
        self._plain.add(fingerprint)
        if len(self._plain) > _SMALL:
            self._packed = FingerprintSet()
            while self._plain:
                self._packed.add(self._plain.pop())
        return True

    def discard(self, fingerprint: bytes) -> None:
        self._plain.discard(fingerprint)
        if self._packed is not None:
            self._packed.discard(fingerprint)


class RunMemory:
    """The items that a run has admitted.

    An item that is recorded at the end stays for the whole run, and its first version decides.
    One that is recorded soon stays only for an *epoch*, since such a run may never end. After
    that the history answers for it, and `on_new_epoch` is called.
    """

    def __init__(self, ttl: float, on_new_epoch: Callable[[], None]) -> None:
        self._lasting = Fingerprints()
        self._versions = Fingerprints()
        self._recent: dict[bytes, bytes] = {}
        self._epoch_seconds = min(_EPOCH_SECONDS, ttl)
        self._epoch_began = time.monotonic()
        self._on_new_epoch = on_new_epoch

    def admit(self, identity: bytes) -> bool:
        """Whether this is the run's first item with its fingerprint."""
        if self._recent and self._recent.get(identity[:FINGERPRINT_SIZE]) == identity:
            return False
        is_first = self._lasting.add(identity[:FINGERPRINT_SIZE])
        if is_first and len(identity) > FINGERPRINT_SIZE:
            self.is_new_version(identity)
        return is_first

    def is_new_version(self, identity: bytes) -> bool:
        """Whether no item so far had this key with these watched values."""
        if len(identity) == FINGERPRINT_SIZE or identity[:FINGERPRINT_SIZE] not in self._lasting:
            return False
        return self._versions.add(identity[-FINGERPRINT_SIZE:])

    def admit_for_now(self, identity: bytes, *, is_sole: bool) -> bool:
        """Whether this may differ from the version of its item that was last delivered."""
        self._end_epoch_if_due()
        if is_sole or len(identity) == FINGERPRINT_SIZE:
            return not self.has(identity)
        # Another run may have delivered another version since, and only the history knows.
        return identity[:FINGERPRINT_SIZE] not in self._lasting

    def has(self, identity: bytes) -> bool:
        fingerprint = identity[:FINGERPRINT_SIZE]
        return fingerprint in self._lasting or self._recent.get(fingerprint) == identity

    def is_recent(self, fingerprint: bytes) -> bool:
        """Whether a version of this item was settled so lately that a view may not show it."""
        return fingerprint in self._recent

    def note_recent(self, identity: bytes) -> None:
        self._recent[identity[:FINGERPRINT_SIZE]] = identity

    def discard(self, fingerprint: bytes) -> None:
        """Let a later copy take the place of an item that was not delivered."""
        self._lasting.discard(fingerprint)

    def _end_epoch_if_due(self) -> None:
        now = time.monotonic()
        if now - self._epoch_began > self._epoch_seconds or len(self._recent) > _EPOCH_ITEMS:
            self._epoch_began = now
            self._recent = {}
            self._on_new_epoch()
