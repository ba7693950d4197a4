"""From two feeds of one site to the settings that tell its items apart."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qsl

import numpy as np

from scrapy_dedup.files.feed import Feed
from scrapy_dedup.files.pairing import VOLATILE, Field, Pairing, best_pairing, fields_of, is_url
from scrapy_dedup.files.records import Batch, InputError, Item
from scrapy_dedup.identity.normalizers import TRACKING

SAMPLE = 20_000


def suggest(feed: Feed) -> Iterator[str]:
    """Lines of Python for settings.py: the findings as comments, then the settings."""
    with feed.files() as files:
        old, new = map(_sample, files)
    if not old or not new:
        raise InputError(f"the {'new' if old else 'old'} feed has no records. Give two full runs.")
    fields = fields_of(old, new)
    pairing = best_pairing(fields, len(old))
    if pairing is None or _is_chance(pairing, fields):
        raise InputError(
            "no field pairs records of the old feed with records of the new one. Give two runs of "
            "one spider that have some items in common."
        )
    yield from _findings(pairing, len(old), len(new))
    volatile, normalized, moving = [], {}, []
    pairs = len(pairing.old)
    for field in fields:
        raw, left = pairing.differ(field.raw), pairing.differ(field.codes)
        if not raw.any():
            continue
        yield f"# {field.path}: differs in {raw.sum():,} of {pairs:,}{_example(field, pairing)}"
        yield from _parameters(field, pairing)
        if left.mean() >= VOLATILE:
            volatile.append(field.path)
            yield "#   It changes on every run."
            continue
        if left.sum() < raw.sum():
            normalized[field.path] = field.steps[0] if len(field.steps) == 1 else field.steps
            yield f"#   Normalised with {' and '.join(field.steps)}, it differs in {left.sum():,}."
        if left.any():
            moving.append(field.path)
    yield ""
    yield f"DEDUP_FIELDS = {_python([field.path for field in pairing.key])}"
    if volatile:
        yield f"DEDUP_EXCLUDE = {_python(volatile)}"
    if normalized:
        yield f"DEDUP_NORMALIZE = {_python(normalized)}"
    if moving:
        yield "# To get a known item again when it changes:"
        yield f"# DEDUP_WATCH = {_python(moving)}"


def _sample(batches: Iterator[Batch]) -> list[Item]:
    items: list[Item] = []
    for batch in batches:
        items += batch.parse(None)
        if len(items) >= SAMPLE:
            break
    return items[:SAMPLE]


def _is_chance(pairing: Pairing, fields: list[Field]) -> bool:
    """Whether the key, like a position or a category, pairs records that share nothing else."""
    others = [field for field in fields if field not in pairing.key and field.weight > 0.5]
    if any(field.promising for field in pairing.key) or len(others) < 2:
        return False
    return all(pairing.differ(field.codes).mean() >= VOLATILE for field in others)


def _findings(pairing: Pairing, old: int, new: int) -> Iterator[str]:
    key = " + ".join(field.path for field in pairing.key)
    yield f"# {old:,} old and {new:,} new records. By {key}, {len(pairing.old):,} are in both."
    if SAMPLE in (old, new):
        yield f"# Only the first {SAMPLE:,} of each feed were read."
    if pairing.merged:
        yield (
            f"# Careful: {pairing.merged:,} records share their key with a different record of "
            "the same feed, and would be dropped. Look at them with `mark`."
        )


def _example(field: Field, pairing: Pairing) -> str:
    at = np.flatnonzero(pairing.differ(field.raw))[0]
    old, new = (_python(field.values[side[at]]) for side in (pairing.old, pairing.new))
    return f", such as {old} -> {new}" if len(old + new) < 72 else ""


def _parameters(field: Field, pairing: Pairing) -> Iterator[str]:
    """Name the query parameters that differ between the URLs of one item."""
    counts: Counter[str] = Counter()
    for old, new in zip(pairing.old, pairing.new, strict=True):
        urls = field.values[old], field.values[new]
        if urls[0] != urls[1] and all(map(is_url, urls)):
            before, after = (set(parse_qsl(u.partition("#")[0].partition("?")[2])) for u in urls)
            counts.update(sorted({name for name, _ in before ^ after}))
    for name, count in counts.most_common(5):
        if TRACKING.match(name):
            yield f"#   Its tracking parameter {name} differs in {count:,}."
        else:
            yield f"#   Its parameter {name} differs in {count:,}. The url normaliser keeps that."


def _python(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
