"""What waits to be recorded, in little memory."""

import struct
from collections.abc import Iterator
from tempfile import SpooledTemporaryFile
from typing import Any

from msgspec import msgpack

from scrapy_dedup.history.base import Amendment, History, Records, batched
from scrapy_dedup.identity.rule import FINGERPRINT_SIZE

_IN_MEMORY = 16_000_000
_CHUNK_BYTES = 500_000
_BATCHES_AT_ONCE = 10


class Outbox:
    """Deliveries and amendments for one history. One thread fills it, and then one writes it."""

    def __init__(self) -> None:
        self.deliveries = 0
        self.retracted: set[bytes] = set()
        """Fingerprints that are left out after all."""
        # Packed end to end, by first byte: SQLite records sorted batches many times faster.
        self._identities: dict[int, bytearray] = {}
        self._width = FINGERPRINT_SIZE
        self._with_details = _Spool()
        self._amendments = _Spool()

    def __bool__(self) -> bool:
        return bool(self.deliveries or self._amendments)

    def deliver(self, identity: bytes, details: bytes = b"") -> None:
        self.deliveries += 1
        if details:
            self._with_details.add((identity, details), len(details))
            return
        self._width = len(identity)
        try:
            self._identities[identity[0]] += identity
        except KeyError:
            self._identities[identity[0]] = bytearray(identity)

    def amend(self, amendment: Amendment) -> None:
        self._amendments.add(amendment, len(amendment.details))

    def write(self, history: History, run: bytes, at: int) -> int:
        """Write everything, as delivered `at` that time. Returns the number of deliveries."""
        count = 0
        for batches in batched(self._records(), _BATCHES_AT_ONCE):
            history.record_all(batches, run, at)
            count += sum(len(batch.identities) for batch in batches)
        for chunk in self._amendments:
            for rows in batched(chunk):
                history.amend([Amendment(*row) for row in rows], run)
        return count

    def _records(self) -> Iterator[Records]:
        for identities in batched(filter(self._stands, self._sorted_identities())):
            yield Records(identities)
        for chunk in self._with_details:
            for rows in batched(sorted(row for row in chunk if self._stands(row[0]))):
                yield Records(*zip(*rows, strict=True))

    def _stands(self, identity: bytes) -> bool:
        return identity[:FINGERPRINT_SIZE] not in self.retracted

    def _sorted_identities(self) -> Iterator[bytes]:
        for _, packed in sorted(self._identities.items()):
            yield from sorted(one for (one,) in struct.iter_unpack(f"{self._width}s", packed))


class _Spool:
    """Rows of bytes, in chunks. Many of them go to a temporary file."""

    def __init__(self) -> None:
        self._rows: list[Any] = []
        self._size = 0
        self._file: SpooledTemporaryFile[bytes] | None = None
        self._lengths: list[int] = []

    def __bool__(self) -> bool:
        return bool(self._rows or self._lengths)

    def __del__(self) -> None:
        if self._file:
            self._file.close()

    def add(self, row: tuple[bytes, ...], size: int) -> None:
        self._rows.append(row)
        self._size += size + len(row[0])
        if self._size > _CHUNK_BYTES:
            self._file = self._file or SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
            self._lengths.append(self._file.write(msgpack.encode(self._rows)))
            self._rows = []
            self._size = 0

    def __iter__(self) -> Iterator[list[Any]]:
        if self._file:
            self._file.seek(0)
            for length in self._lengths:
                yield msgpack.decode(self._file.read(length))
        yield self._rows
