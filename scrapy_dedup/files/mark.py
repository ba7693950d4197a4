"""Keep every record, and say which belong together."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

from scrapy_dedup.files import scratch
from scrapy_dedup.files.feed import Feed
from scrapy_dedup.files.keys import Keys
from scrapy_dedup.files.output import open_records
from scrapy_dedup.files.records import Batch, broken
from scrapy_dedup.identity.fingerprints import FingerprintSet

if TYPE_CHECKING:
    from scrapy_dedup.files.near import Nearness

_ID_SIZE = 10
_Held = tuple[list[bytes], list[str], int]
"""Identities, their records, and the columns that a table had by then."""


@dataclass
class Counts:
    unique: int = 0
    groups: int = 0


def mark(
    feed: Feed,
    keys: Keys,
    near: "Nearness | None" = None,
    *,
    output: str | None = None,
    prefix: str = "",
) -> Counts:
    """Add `is_unique` and `group_id`. Groups have one key, or are the matches that `near` finds."""
    names = [f"{prefix}is_unique", f"{prefix}group_id"]
    counts, seen, repeated = Counts(), FingerprintSet(), FingerprintSet()
    with open_records(output, feed, names) as write, scratch.Spool[_Held]() as held:
        for batch in keys.watch(feed.batches()):
            _refuse_to_overwrite(batch, names)
            identities = near.add(batch, keys) if near else keys.identify(batch)
            held.put((identities, batch.texts, len(feed.table.columns) if feed.table else 0))
            for identity in () if near else identities:
                if not seen.add(identity):
                    repeated.add(identity)
        keys.check()
        del seen
        linked = near.groups(feed.progress) if near else None
        groups = FingerprintSet()
        with feed.progress(" records", keys.read) as advance:
            for identities, texts, width in held.drain():
                found = islice(linked, len(texts)) if linked else _among(repeated, identities)
                marked = []
                stamp = _stamper(feed, names, width)
                for text, group in zip(texts, found, strict=True):
                    # The letter keeps a spreadsheet from reading 12e34... as a number.
                    marked.append(stamp(text, f"g{group[:_ID_SIZE].hex()}" if group else ""))
                    counts.unique += group is None
                    counts.groups += group is not None and groups.add(group)
                write(marked)
                advance(len(texts))
    return counts


def _among(repeated: FingerprintSet, identities: list[bytes]) -> Iterator[bytes | None]:
    for identity in identities:  # the set answers only when it is added to
        if absent := repeated.add(identity):
            repeated.discard(identity)
        yield None if absent else identity


def _refuse_to_overwrite(batch: Batch, names: list[str]) -> None:
    for line, item in zip(batch.lines, batch.parse(tuple(names)), strict=True):
        if names[0] in item or names[1] in item:
            name = names[0] if names[0] in item else names[1]
            problem = f"the record already has {name!r}. Rename the marks, as in --prefix dup_."
            raise broken(batch.source, line, problem)


def _stamper(feed: Feed, names: list[str], width: int) -> Callable[[str, str], str]:
    """A function that adds the marks for a group, or for none, to the text of a record."""
    if table := feed.table:
        delimiter = table.delimiter
        lead = delimiter * (len(table.columns) - width + 1)

        def row(text: str, group: str) -> str:
            body = text.rstrip("\r\n")
            return (
                f"{body}{lead}{'false' if group else 'true'}{delimiter}{group}{text[len(body) :]}"
            )

        return row

    is_unique, group_id = map(json.dumps, names)

    def record(text: str, group: str) -> str:
        body = text[: text.rindex("}")].rstrip()
        marks = f'{is_unique}: {"false" if group else "true"}, {group_id}: "{group}"'
        return f"{body}{'' if body.endswith('{') else ', '}{marks}{text[len(body) :]}"

    return record
