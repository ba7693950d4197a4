"""A set of fingerprints in about a quarter of the memory that Python's own set needs."""

from collections.abc import Iterable
from struct import Struct

from scrapy_dedup.identity.rule import FINGERPRINT_SIZE

_LOAD = 24
"""Fingerprints in an average bucket, at which the set starts to grow."""
_START = 65_536
"""Buckets in a new set."""
_PACKED = Struct(f"{FINGERPRINT_SIZE}s")


class FingerprintSet:
    """Fingerprints packed end to end in buckets. Identities count by their fingerprint.

    It grows by one bucket at a time (linear hashing), so that no call stalls a crawl. A search
    may also match across two neighbours, which is as unlikely as a hash collision.
    """

    def __init__(self) -> None:
        self._buckets = [b""] * _START
        self._half = _START
        self._room = _LOAD * _START

    def __len__(self) -> int:
        return _LOAD * len(self._buckets) - self._room

    def __contains__(self, fingerprint: bytes) -> bool:
        return fingerprint in self._buckets[self._index(fingerprint)]

    def add(self, identity: bytes) -> bool:
        """Add a fingerprint, and return whether it is new to the set."""
        fingerprint = identity[:FINGERPRINT_SIZE]
        index = self._index(fingerprint)
        if self._buckets[index].find(fingerprint) >= 0:
            return False
        self._buckets[index] += fingerprint
        self._room -= 1
        if not self._room:
            self._split()
        return True

    def add_all(self, identities: Iterable[bytes]) -> list[bool]:
        """`add` for each identity, in half the time."""
        fingerprints, indexes = self._locate_all(identities)
        buckets = self._buckets
        # Touching all buckets first lets the processor fetch them from memory side by side.
        list(map(buckets.__getitem__, indexes))
        added = []
        for fingerprint, index in zip(fingerprints, indexes, strict=True):
            bucket = buckets[index]
            if bucket.partition(fingerprint)[1]:  # quicker than `find` or `in`
                added.append(False)
            else:
                buckets[index] = bucket + fingerprint
                added.append(True)
        self._room -= sum(added)
        while self._room <= 0:
            self._split()
        return added

    def has_all(self, identities: Iterable[bytes]) -> list[bool]:
        """For each identity, whether the set has its fingerprint."""
        fingerprints, indexes = self._locate_all(identities)
        buckets = list(map(self._buckets.__getitem__, indexes))
        return [position >= 0 for position in map(bytes.find, buckets, fingerprints)]

    def discard(self, identity: bytes) -> None:
        """Remove a fingerprint, if the set has it."""
        fingerprint = identity[:FINGERPRINT_SIZE]
        index = self._index(fingerprint)
        before, found, after = self._buckets[index].partition(fingerprint)
        if found:
            self._buckets[index] = before + after
            self._room += 1

    def _locate_all(self, identities: Iterable[bytes]) -> tuple[list[bytes], list[int]]:
        """The fingerprints, and `_index` of each."""
        fingerprints = list(identities)
        if set(map(len, fingerprints)) != {FINGERPRINT_SIZE}:
            fingerprints = [identity[:FINGERPRINT_SIZE] for identity in fingerprints]
        size = len(self._buckets)
        half = self._half
        mask = half - 1 if size == half else 2 * half - 1
        indexes = [hashed & mask for hashed in map(hash, fingerprints)]
        if size > half:
            indexes = [index if index < size else index - half for index in indexes]
        return fingerprints, indexes

    def _index(self, fingerprint: bytes) -> int:
        index = hash(fingerprint) % (2 * self._half)
        if index < len(self._buckets):
            return index
        return index - self._half  # that bucket has not been split yet

    def _split(self) -> None:
        buckets = self._buckets
        half = self._half
        index = len(buckets) - half
        stay: list[bytes] = []
        move: list[bytes] = []
        for (fingerprint,) in _PACKED.iter_unpack(buckets[index]):
            if hash(fingerprint) & half:
                move.append(fingerprint)
            else:
                stay.append(fingerprint)
        buckets[index] = b"".join(stay)
        buckets.append(b"".join(move))
        self._room += _LOAD
        if len(buckets) == 2 * half:
            self._half *= 2
