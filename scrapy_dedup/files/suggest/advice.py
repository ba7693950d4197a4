"""What differs between the paired records of two feeds, and the settings that follow from it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import compress
from urllib.parse import parse_qsl

from scrapy_dedup.files.reading.feed import Feed
from scrapy_dedup.files.reading.json_values import to_json
from scrapy_dedup.files.records import Batch, InputError, Item, Records
from scrapy_dedup.files.suggest.fields import Field, fields_of, is_url
from scrapy_dedup.files.suggest.pairing import VOLATILE, Pairing, best_pairing
from scrapy_dedup.files.suggest.stamps import find_stamps, without_stamps
from scrapy_dedup.identity.normalizers import TRACKING

_MOST_RECORDS = 20_000
_MOST_VALUES = 1_000_000
_LONGEST_EXAMPLE = 72
_PARAMETERS_NAMED = 5


@dataclass
class _Settings:
    exclude: list[str] = field(default_factory=list)
    normalize: dict[str, str | list[str]] = field(default_factory=dict)
    watch: list[str] = field(default_factory=list)


def suggest(feed: Feed) -> Iterator[str]:
    """Lines of Python for settings.py: the findings as comments, then the settings."""
    with feed.map(Batch.items, parallel=False) as files:
        old, old_is_cut = _sample(files[0])
        new, new_is_cut = _sample(files[1])
    for name, items in (("old", old), ("new", new)):
        if not items:
            raise InputError(f"the {name} feed has no records. Give two full runs.")
    stamps = find_stamps(old + new)
    old = without_stamps(old, stamps)
    new = without_stamps(new, stamps)
    fields = fields_of(old, new)
    pairing = best_pairing(fields, len(old))
    if pairing is None:
        raise InputError(
            "no field pairs records of the old feed with records of the new one. Give two runs of "
            "one spider that have some items in common."
        )

    key = [each.path for each in pairing.key]
    yield (
        f"# {len(old):,} old and {len(new):,} new records. By {' + '.join(key)}, "
        f"{len(pairing.old):,} are in both."
    )
    if old_is_cut or new_is_cut:
        yield "# These are only the first records. The rest was not read."
    if stamps:
        yield f"# Left out, as they look like this add-on's own stamps: {', '.join(stamps)}."
    if pairing.merged:
        yield (
            f"# Careful: {pairing.merged:,} records share their key with a different record of "
            "the same feed, and would be dropped. Look at them with `mark`."
        )
    settings = _Settings()
    for each in fields:
        yield from _examine(each, pairing, settings)
    yield ""
    yield f"DEDUP_FIELDS = {to_json(key)}"
    if settings.exclude:
        yield f"DEDUP_EXCLUDE = {to_json(settings.exclude)}"
    if settings.normalize:
        yield f"DEDUP_NORMALIZE = {to_json(settings.normalize)}"
    if settings.watch:
        yield "# To get a known item again when it changes:"
        yield f"# DEDUP_WATCH = {to_json(settings.watch)}"


def _sample(batches: Iterator[tuple[Records, list[Item]]]) -> tuple[list[Item], bool]:
    """The first records of a feed, and whether it has more."""
    sample: list[Item] = []
    values = 0
    for _, items in batches:
        for item in items:
            if len(sample) == _MOST_RECORDS or values >= _MOST_VALUES:
                return sample, True
            sample.append(item)
            values += len(item)
    return sample, False


def _examine(each: Field, pairing: Pairing, settings: _Settings) -> Iterator[str]:
    """Say how a field differs within the pairs, and add it to the settings that it needs."""
    pairs = zip(pairing.old, pairing.new, strict=True)
    differing = list(compress(pairs, pairing.differ(each.raw_codes)))
    if not differing:
        return
    finding = f"# {each.path}: differs in {len(differing):,} of {len(pairing.old):,}"
    old, new = (to_json(each.values[position]) for position in differing[0])
    if len(old + new) < _LONGEST_EXAMPLE:
        finding += f", such as {old} -> {new}"
    yield finding
    yield from _parameters(each, differing)

    left = sum(pairing.differ(each.codes))
    if left >= VOLATILE * len(pairing.old):
        settings.exclude.append(each.path)
        yield "#   It changes on every run."
        return
    if left < len(differing):
        settings.normalize[each.path] = each.steps[0] if len(each.steps) == 1 else each.steps
        yield f"#   Normalised with {' and '.join(each.steps)}, it differs in {left:,}."
    if left:
        settings.watch.append(each.path)


def _parameters(each: Field, pairs: list[tuple[int, int]]) -> Iterator[str]:
    """Name the query parameters that differ between the URLs of one item."""
    counts: Counter[str] = Counter()
    for pair in pairs:
        urls = [each.values[position] for position in pair]
        if all(map(is_url, urls)):
            old, new = map(_query, urls)
            counts.update(sorted({name for name, _ in old ^ new}))
    for name, count in counts.most_common(_PARAMETERS_NAMED):
        if TRACKING.match(name):
            yield f"#   Its tracking parameter {name} differs in {count:,}."
        else:
            yield (
                f"#   Its parameter {name} differs in {count:,}. If that does not change the page, "
                f"use the normaliser drop-param:{name}."
            )


def _query(url: str) -> set[tuple[str, str]]:
    address, _, _ = url.partition("#")
    _, _, query = address.partition("?")
    return set(parse_qsl(query))
