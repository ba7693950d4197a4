"""A set of fingerprints in about a quarter of the memory that Python's own set needs."""

from scrapy_dedup.identity.rule import FINGERPRINT_SIZE

_LOAD = 64
_GROWTH = 16


class FingerprintSet:
    """Fingerprints packed end to end in buckets. Identities count by their fingerprint.

    A search may also match across two neighbours, which is as unlikely as a hash collision.
    """

    def __init__(self) -> None:
        self._buckets = [b""] * 256
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def add(self, identity: bytes) -> bool:
        """Add a fingerprint, and return whether it is new to the set."""
        fingerprint = identity[:FINGERPRINT_SIZE]
        buckets = self._buckets
        index = hash(fingerprint) % len(buckets)
        if buckets[index].find(fingerprint) >= 0:
            return False
        buckets[index] += fingerprint
        self._size += 1
        if self._size > _LOAD * len(buckets):
            self._grow()
        return True

    def discard(self, identity: bytes) -> None:
        fingerprint = identity[:FINGERPRINT_SIZE]
        index = hash(fingerprint) % len(self._buckets)
        before, found, after = self._buckets[index].partition(fingerprint)
        self._buckets[index] = before + after
        self._size -= bool(found)

    def _grow(self) -> None:
        old, count = self._buckets, len(self._buckets) * _GROWTH
        self._buckets = buckets = [b""] * count
        while old:
            bucket = old.pop()
            for start in range(0, len(bucket), FINGERPRINT_SIZE):
                fingerprint = bucket[start : start + FINGERPRINT_SIZE]
                buckets[hash(fingerprint) % count] += fingerprint
