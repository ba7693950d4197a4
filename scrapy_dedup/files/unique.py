"""Drop the duplicates of a feed. Each stage passes on chunks: identities, and their records."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import compress, islice
from operator import itemgetter, not_

from scrapy_dedup.deduplicator import Deduplicator
from scrapy_dedup.files import scratch
from scrapy_dedup.files.feed import Feed
from scrapy_dedup.files.keys import Keys
from scrapy_dedup.files.output import open_records
from scrapy_dedup.files.records import BATCH, Batch, Item, broken
from scrapy_dedup.identity.fingerprints import FingerprintSet

_Chunk = tuple[list[bytes], list[str]]
_Row = tuple[bytes, bytes, str]
_SortKey = Callable[[Item], bytes]
_CHUNK_TEXT = 1 << 20


@dataclass
class Counts:
    kept: int = 0
    dropped: int = 0


def unique(
    feed: Feed,
    keys: Keys,
    dedup: Deduplicator,
    *,
    output: str | None = None,
    duplicates: str | None = None,
    where: Callable[[Item], object] | None = None,
    order: _SortKey | None = None,
    merge: bool = False,
    keep_last: bool = False,
) -> Counts:
    """Filter, sort or merge, then keep one copy of each record that `dedup` does not know."""
    counts = Counts()
    with ExitStack() as stack:
        # Entered first and so left last: it records only once both files are safely written.
        stack.enter_context(dedup)
        keep = stack.enter_context(open_records(output, feed))
        drop = stack.enter_context(open_records(duplicates, feed)) if duplicates else None
        chunks = _read(feed, keys, where, order, merge)
        if keep_last:
            verdicts = _keep_last(feed, chunks, dedup)
        else:
            verdicts = ((texts, dedup.take(ids)) for ids, texts in _once_matched(chunks, keys))
        for texts, wanted in verdicts:
            kept = list(compress(texts, wanted))
            keep(kept)
            if drop:
                drop(list(compress(texts, map(not_, wanted))))
            counts.kept += len(kept)
            counts.dropped += len(texts) - len(kept)
    return counts


def _read(
    feed: Feed,
    keys: Keys,
    where: Callable[[Item], object] | None,
    order: _SortKey | None,
    merge: bool,
) -> Iterator[_Chunk]:
    def passing(batches: Iterable[Batch]) -> Iterator[Batch]:
        return (batch.where(where) if where else batch for batch in keys.watch(batches))

    if order is None:
        yield from ((keys.identify(batch), batch.texts) for batch in passing(feed.batches()))
    elif merge:
        with feed.files() as files:
            runs = [_ascending(passing(batches), keys, order) for batches in files]
            yield from _chunks(heapq.merge(*runs, key=itemgetter(0)))
    else:
        with scratch.database() as database:
            database.execute("CREATE TABLE records (key BLOB, identity BLOB, text TEXT)")
            count = 0
            for batch in passing(feed.batches()):
                database.executemany(
                    "INSERT INTO records VALUES (?,?,?)", _rows(batch, keys, order)
                )
                count += len(batch.texts)
            with feed.progress(" records", count) as advance:
                for chunk in _chunks(database.execute("SELECT * FROM records ORDER BY key, rowid")):
                    advance(len(chunk[0]))
                    yield chunk
    keys.check()


def _rows(batch: Batch, keys: Keys, order: _SortKey) -> Iterator[_Row]:
    identities = keys.identify(batch)
    return zip(batch.apply(order, batch.parse(None)), identities, batch.texts, strict=True)


def _ascending(batches: Iterable[Batch], keys: Keys, order: _SortKey) -> Iterator[_Row]:
    previous = b""
    for batch in batches:
        for line, row in zip(batch.lines, _rows(batch, keys, order), strict=True):
            if row[0] < previous:
                problem = "this record sorts before the last one. Drop --merge to have it sorted."
                raise broken(batch.source, line, problem)
            previous = row[0]
            yield row


def _chunks(rows: Iterator[_Row]) -> Iterator[_Chunk]:
    count = 10
    while chunk := list(islice(rows, count)):
        texts = list(map(itemgetter(2), chunk))
        yield list(map(itemgetter(1), chunk)), texts
        count = min(BATCH, 1 + _CHUNK_TEXT * len(texts) // sum(map(len, texts)))


def _once_matched(chunks: Iterator[_Chunk], keys: Keys) -> Iterator[_Chunk]:
    """Hold records back while a path may yet prove mistyped, so that a typo prints none."""
    with scratch.Spool[_Chunk]() as held:
        for chunk in chunks:
            held.put(chunk)
            if not keys.unmatched:
                break
        yield from held.drain()
    yield from chunks


def _keep_last(
    feed: Feed, chunks: Iterator[_Chunk], dedup: Deduplicator
) -> Iterator[tuple[list[str], list[bool]]]:
    packed, count = [], 0
    with scratch.Spool[_Chunk]() as held:
        for identities, texts in chunks:
            if identities:
                held.put((identities, texts))
                packed.append((b"".join(identities), len(identities[0])))
                count += len(identities)
        with feed.progress(" records", 2 * count) as advance:
            seen, flags = FingerprintSet(), []
            while packed:
                data, width = packed.pop()
                backwards = (data[at - width : at] for at in range(len(data), 0, -width))
                flags.append(bytes(map(seen.add, backwards))[::-1])
                advance(len(flags[-1]))
            del seen
            for identities, texts in held.drain():
                last = flags.pop()
                taken = iter(dedup.take(list(compress(identities, last))))
                yield texts, [bool(is_last) and next(taken) for is_last in last]
                advance(len(texts))
