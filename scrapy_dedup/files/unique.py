"""Drop the duplicates of a feed."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from itertools import compress
from operator import not_
from typing import Protocol

from scrapy_dedup.files import scratch
from scrapy_dedup.files.reading.feed import Progress
from scrapy_dedup.files.scan import Scan, identities_only
from scrapy_dedup.files.sorting.order import Order
from scrapy_dedup.files.sorting.streams import Identified, merged, sorted_on_disk
from scrapy_dedup.files.writing import open_records
from scrapy_dedup.identity.fingerprints import FingerprintSet

_Take = Callable[[Sequence[bytes]], list[bool]]
"""Says which identities are new, and from then on knows them."""
_Verdicts = tuple[list[bytes], list[bool]]
"""Records, and whether each one is kept."""


class History(Protocol):
    """What earlier calls have delivered. A `Deduplicator` is one, within its `with` block."""

    def take(self, identities: Sequence[bytes]) -> list[bool]:
        """Which identities are new or changed. Those count as delivered."""


@dataclass
class Counts:
    """The records that `unique` kept, and those that it dropped as duplicates."""

    kept: int = 0
    dropped: int = 0


def unique(
    scan: Scan,
    history: AbstractContextManager[History] | None = None,
    *,
    output: str | None = None,
    duplicates: str | None = None,
    order: Order | None = None,
    merge: bool = False,
    keep_last: bool = False,
) -> Counts:
    """Sort or merge if asked, then keep one copy of each record that `history` does not know."""
    counts = Counts()
    with ExitStack() as stack:
        take: _Take = FingerprintSet().add_all
        if history:
            # Entered first and so left last: it records only once both files are safely written.
            take = stack.enter_context(history).take
        write_kept = stack.enter_context(open_records(output, scan.feed))
        write_dropped = None
        if duplicates:
            write_dropped = stack.enter_context(open_records(duplicates, scan.feed))

        chunks = _in_order(scan, order, merge)
        if keep_last:
            verdicts = _keep_last(chunks, take, scan.feed.progress)
        else:
            verdicts = _keep_first(chunks, take, scan)
        for texts, wanted in verdicts:
            kept = list(compress(texts, wanted))
            write_kept(kept)
            if write_dropped:
                write_dropped(list(compress(texts, map(not_, wanted))))
            counts.kept += len(kept)
            counts.dropped += len(texts) - len(kept)
    return counts


def _in_order(scan: Scan, order: Order | None, merge: bool) -> Iterator[Identified]:
    if order is None:
        chunks = scan.chunks(identities_only)
        return (Identified(chunk.result, chunk.records.texts) for chunk in chunks)
    if merge:
        return merged(scan, order)
    return sorted_on_disk(scan, order)


def _keep_first(chunks: Iterator[Identified], take: _Take, scan: Scan) -> Iterator[_Verdicts]:
    # Records are held back while a path may yet prove mistyped, so that a typo prints none.
    with scratch.Spool[Identified]() as held:
        for chunk in chunks:
            held.put(chunk)
            if not scan.unmatched:
                break
        for identities, texts in held.drain():
            yield texts, take(identities)
    for identities, texts in chunks:
        yield texts, take(identities)


def _keep_last(
    chunks: Iterator[Identified], take: _Take, progress: Progress
) -> Iterator[_Verdicts]:
    packed = []
    count = 0
    with scratch.Spool[Identified]() as held:
        for chunk in chunks:
            held.put(chunk)
            packed.append((b"".join(chunk.identities), len(chunk.identities[0])))
            count += len(chunk.texts)
        flags = _last_copies(packed)
        with progress(" records", count) as advance:
            for identities, texts in held.drain():
                is_last = flags.pop()
                taken = iter(take(list(compress(identities, is_last))))
                yield texts, [bool(last) and next(taken) for last in is_last]
                advance(len(texts))


def _last_copies(packed: list[tuple[bytes, int]]) -> list[bytes]:
    """For each chunk, from the last to the first: a flag for each record that never comes again.

    `packed` has each chunk's identities joined, with the size of one. It is emptied.
    """
    seen = FingerprintSet()
    flags = []
    while packed:
        data, size = packed.pop()
        backwards = [data[end - size : end] for end in range(len(data), 0, -size)]
        flags.append(bytes(reversed(seen.add_all(backwards))))
    return flags
