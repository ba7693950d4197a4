"""The records of a scan in order: sorted on disk, or merged from files that are sorted already."""

import heapq
from collections.abc import Iterable, Iterator
from functools import partial
from operator import itemgetter
from typing import NamedTuple

from scrapy_dedup.files import scratch
from scrapy_dedup.files.records import Batch, InputError
from scrapy_dedup.files.scan import Chunk, Scan
from scrapy_dedup.files.sorting.order import Order, Part

_CHUNK_BYTES = 1 << 18
_Keyed = tuple[list[bytes], list[Part]]
"""The identities of a batch, and the parts of its sort keys."""
_Row = tuple[bytes, bytes, bytes]
"""A record's sort key, identity and text."""


class Identified(NamedTuple):
    """Some records, each with its identity."""

    identities: list[bytes]
    texts: list[bytes]


def sorted_on_disk(scan: Scan, order: Order) -> Iterator[Identified]:
    """All records in order. Those with equal keys stay in the order of the input."""
    with scratch.database() as database:
        database.execute("CREATE TABLE records (key BLOB, identity BLOB, text BLOB)")
        count = 0
        with scratch.Spool[Chunk[_Keyed]]() as held:
            for chunk in scan.chunks(partial(_job, order)):
                order.note(chunk.result[1])
                held.put(chunk)
                count += len(chunk.records.texts)
            for chunk in held.drain():
                database.executemany("INSERT INTO records VALUES (?, ?, ?)", _rows(chunk, order))
        with scan.feed.progress(" records", count) as advance:
            for found in _grouped(database.execute("SELECT * FROM records ORDER BY key, rowid")):
                advance(len(found.texts))
                yield found


def merged(scan: Scan, order: Order) -> Iterator[Identified]:
    """All records in order. It fails at the first record that is out of order in its file."""
    with scan.files(partial(_job, order), parallel=False) as files:
        runs = [_ascending(chunks, order) for chunks in files]
        yield from _grouped(heapq.merge(*runs, key=itemgetter(0)))


def _job(order: Order, batch: Batch, identities: list[bytes]) -> _Keyed:
    return identities, order.parts(batch)


def _rows(chunk: Chunk[_Keyed], order: Order) -> Iterator[_Row]:
    identities, parts = chunk.result
    return zip(order.keys(parts), identities, chunk.records.texts, strict=True)


def _ascending(chunks: Iterable[Chunk[_Keyed]], order: Order) -> Iterator[_Row]:
    previous = b""
    for chunk in chunks:
        order.note(chunk.result[1])
        for index, row in enumerate(_rows(chunk, order)):
            if row[0] < previous:
                raise InputError(
                    f"{chunk.records.place(index)}: this record sorts before the one above it. "
                    "Drop --merge to have the file sorted."
                )
            previous = row[0]
            yield row


def _grouped(rows: Iterable[_Row]) -> Iterator[Identified]:
    group = Identified([], [])
    size = 0
    for _, identity, text in rows:
        group.identities.append(identity)
        group.texts.append(text)
        size += len(text)
        if size > _CHUNK_BYTES:
            yield group
            group = Identified([], [])
            size = 0
    if group.texts:
        yield group
