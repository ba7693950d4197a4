"""Keep every record, and say which belong together."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from operator import not_
from typing import Any, Protocol

from scrapy_dedup.files import scratch
from scrapy_dedup.files.reading.feed import Feed, Progress
from scrapy_dedup.files.records import Batch, InputError, Records
from scrapy_dedup.files.scan import Scan
from scrapy_dedup.files.writing import open_records
from scrapy_dedup.identity.fingerprints import FingerprintSet

_ID_SIZE = 10
Groups = list[bytes | None]
"""For each record of a batch, the name of its group, or None if it is unique."""


class Grouping(Protocol):
    """A way to decide which records belong together."""

    def describe(self, batch: Batch, identities: list[bytes]) -> Any:
        """What `add` needs to know of a batch. It changes nothing."""

    def add(self, description: Any) -> None:
        """Take in the next batch."""

    def groups(self, progress: Progress) -> Iterator[Groups]:
        """The groups of each batch that was added. Their names depend on content alone."""


class SameKey:
    """A group is the records that have one key."""

    def __init__(self, held: scratch.Spool[list[bytes]]) -> None:
        self._held = held
        self._seen = FingerprintSet()
        self._repeated = FingerprintSet()

    def describe(self, batch: Batch, identities: list[bytes]) -> list[bytes]:
        return identities

    def add(self, description: list[bytes]) -> None:
        self._held.put(description)
        is_first = self._seen.add_all(description)
        self._repeated.add_all(list(compress(description, map(not_, is_first))))

    def groups(self, progress: Progress) -> Iterator[Groups]:
        del self._seen
        for identities in self._held.drain():
            repeats = zip(identities, self._repeated.has_all(identities), strict=True)
            yield [identity if is_repeated else None for identity, is_repeated in repeats]


@dataclass
class Counts:
    """The records that are in no group, and the number of groups."""

    unique: int = 0
    groups: int = 0


def mark(
    scan: Scan, grouping: Grouping | None = None, *, output: str | None = None, prefix: str = ""
) -> Counts:
    """Add `is_unique` and `group_id` to every record. By default, a group has one key."""
    feed = scan.feed
    names = (f"{prefix}is_unique", f"{prefix}group_id")
    counts = Counts()
    with (
        open_records(output, feed, names) as write,
        scratch.Spool[Records]() as held,
        scratch.Spool[list[bytes]]() as held_keys,
    ):
        chosen = grouping or SameKey(held_keys)

        def job(batch: Batch, identities: list[bytes]) -> Any:
            _refuse_to_overwrite(batch, names)
            return chosen.describe(batch, identities)

        for chunk in scan.chunks(job):
            held.put(chunk.records)
            chosen.add(chunk.result)
        all_groups = chosen.groups(feed.progress)
        named = FingerprintSet()
        with feed.progress(" records", scan.read) as advance:
            for records, groups in zip(held.drain(), all_groups, strict=True):
                stamp = _stamper(feed, names, records.width)
                write(list(map(stamp, records.texts, groups)))
                counts.unique += groups.count(None)
                counts.groups += sum(named.add_all(list(filter(None, groups))))
                advance(len(groups))
    return counts


def _refuse_to_overwrite(batch: Batch, names: tuple[str, ...]) -> None:
    items = batch.items(names)
    if not any(items):
        return
    for index, item in enumerate(items):
        for name in names:
            if name in item:
                raise InputError(
                    f"{batch.records.place(index)}: the record already has {name!r}. Rename the "
                    "marks, as in --prefix dup_."
                )


def _group_id(group: bytes) -> bytes:
    # The letter keeps a spreadsheet from reading 12e34... as a number.
    return b"g" + group[:_ID_SIZE].hex().encode()


def _stamper(
    feed: Feed, names: Sequence[str], width: int
) -> Callable[[bytes, bytes | None], bytes]:
    """A function that adds the marks for a group, or for none, to the text of a record."""
    if feed.table:
        delimiter = feed.table.dialect.delimiter.encode()
        padding = delimiter * (len(feed.table.columns) - width + 1)
        return _row_stamper(padding + b"true" + delimiter, padding + b"false" + delimiter)
    is_unique, group_id = (json.dumps(name).encode() for name in names)
    alone = b'%s: true, %s: ""' % (is_unique, group_id)
    grouped = b'%s: false, %s: "' % (is_unique, group_id)
    return _object_stamper(alone, grouped)


def _row_stamper(alone: bytes, grouped: bytes) -> Callable[[bytes, bytes | None], bytes]:
    def stamp(text: bytes, group: bytes | None) -> bytes:
        body = text.rstrip(b"\r\n")
        marks = grouped + _group_id(group) if group else alone
        return body + marks + text[len(body) :]

    return stamp


def _object_stamper(alone: bytes, grouped: bytes) -> Callable[[bytes, bytes | None], bytes]:
    def stamp(text: bytes, group: bytes | None) -> bytes:
        body = text[: text.rindex(b"}")].rstrip()
        marks = grouped + _group_id(group) + b'"' if group else alone
        if not body.endswith(b"{"):
            marks = b", " + marks
        return body + marks + text[len(body) :]

    return stamp
