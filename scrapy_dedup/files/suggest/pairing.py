"""The fields that pair the records of two samples best."""

from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from itertools import compress
from operator import ne

from scrapy_dedup.files.suggest.fields import Field

VOLATILE = 0.8
"""A field that differs in this share of the pairs changes on every run."""

_MOST_KEY_FIELDS = 4
_CLOSE = 0.9
_JUDGED_PAIRS = 200
_MOST_MERGED = 0.2
"""A key whose name promises nothing may merge no more than this share of the records."""


class Pairing:
    """The records that `key` finds in both samples. The first `split` records are the old ones."""

    def __init__(self, key: tuple[Field, ...], fields: Sequence[Field], split: int) -> None:
        self.key = key
        self._fields = fields
        self._split = split
        old = _first_positions(self._codes(), 0, split)
        new = _first_positions(self._codes(), split, len(key[0].codes))
        shared = sorted(old.keys() & new.keys(), key=old.__getitem__)
        self.old = [old[code] for code in shared]
        """The position of the old record of each pair."""
        self.new = [new[code] for code in shared]
        step = len(shared) // _JUDGED_PAIRS + 1
        self._judged = (self.old[::step], self.new[::step])
        self.score = self._score()
        """The number of pairs, each counted by how well its records agree."""

    def differ(self, codes: list[int]) -> list[bool]:
        """For each pair, whether it differs in these codes."""
        return list(_differ(codes, self.old, self.new))

    def is_volatile(self, field: Field) -> bool:
        """Whether `field` differs in nearly all pairs."""
        old, new = self._judged
        return sum(_differ(field.codes, old, new)) >= VOLATILE * len(old)

    @cached_property
    def merged(self) -> int:
        """The records that share their key with a different one in the same sample."""
        copies, firsts = self.copies()
        count = len(copies)
        for field in self._fields:
            if copies and not self.is_volatile(field):
                same = [not differs for differs in _differ(field.codes, copies, firsts)]
                copies = list(compress(copies, same))
                firsts = list(compress(firsts, same))
        return count - len(copies)

    def copies(self) -> tuple[list[int], list[int]]:
        """The records whose key came before in their sample, and the first with each one's key."""
        codes = self._codes()
        copies = []
        firsts = []
        for start, end in ((0, self._split), (self._split, len(codes))):
            first_of = _first_positions(codes, start, end)
            for position in range(start, end):
                first = first_of.get(codes[position], position)
                if first != position:
                    copies.append(position)
                    firsts.append(first)
        return copies, firsts

    def _codes(self) -> Sequence[Hashable]:
        """Each record's key, or 0 if it is incomplete."""
        if len(self.key) == 1:
            return self.key[0].codes
        keys = zip(*(field.codes for field in self.key), strict=True)
        return [parts if all(parts) else 0 for parts in keys]

    def _score(self) -> float:
        old, new = self._judged
        if not old:
            return 0
        weights = [field.weight for field in self._fields]
        total = sum(weights) or 1
        by_field = [_differ(field.codes, old, new) for field in self._fields]
        agreements = [
            1 - sum(compress(weights, row)) / total for row in zip(*by_field, strict=True)
        ]
        # A position in a list pairs every record, but with a stranger. The power discounts that.
        mean = sum(agreement**4 for agreement in agreements) / len(old)
        return len(self.old) * (mean + 1e-9)


def best_pairing(fields: Sequence[Field], split: int) -> Pairing | None:
    """The best key, or None if even that pairs records only by chance."""
    usable = [field for field in fields if field.codes.count(0) <= (1 - _CLOSE) * len(field.codes)]
    singles = [Pairing((field,), fields, split) for field in usable]
    # Chance can pair more records than an identifier does, if the feeds share few items.
    identifiers = [pairing for pairing in singles if pairing.key[0].is_identifier]
    for start in (_choose(singles), _choose(identifiers)):
        if start:
            best = _refine(start, usable, fields, split)
            if not _is_chance(best, fields):
                return best
    return None


def _refine(best: Pairing, usable: list[Field], fields: Sequence[Field], split: int) -> Pairing:
    """Add fields to a key while that tells more records apart, then drop any that are spare."""
    while best.merged and len(best.key) < _MOST_KEY_FIELDS:
        others = [field for field in usable if field not in best.key]
        wider = [Pairing((*best.key, field), fields, split) for field in others]
        better = _choose(wider, to_beat=best)
        if better is None:
            break
        best = better
    for spare in best.key[:-1]:
        fewer = Pairing(tuple(field for field in best.key if field is not spare), fields, split)
        if fewer.merged <= best.merged and fewer.score >= best.score:
            best = fewer
    return best


def _choose(pairings: list[Pairing], to_beat: Pairing | None = None) -> Pairing | None:
    """Of those that score about the best, the one that merges least and is best named."""
    least = 0.0
    if to_beat:
        least = to_beat.score
        pairings = [pairing for pairing in pairings if pairing.score >= _CLOSE * least]
        pairings = [pairing for pairing in pairings if pairing.merged < to_beat.merged]
    top = max([least, *(pairing.score for pairing in pairings)])
    close = [pairing for pairing in pairings if pairing.score >= _CLOSE * top > 0]

    def rank(pairing: Pairing) -> tuple[int, int, float]:
        return pairing.merged, -pairing.key[-1].promise, -pairing.score

    return min(close, key=rank, default=None)


def _is_chance(pairing: Pairing, fields: Sequence[Field]) -> bool:
    """Whether the key, like a price, a category or a position, pairs records that are strangers."""
    if any(field.is_identifier for field in pairing.key):
        return False
    others = [field for field in fields if field not in pairing.key and field.weight > 0.5]
    identifiers = [field for field in others if field.is_identifier]
    too_many = _MOST_MERGED * len(fields[0].codes)
    if pairing.merged > too_many:
        return True
    if not all(map(pairing.is_volatile, others)):
        return any(_count_apart(pairing, field) > too_many for field in identifiers)
    if identifiers or len(others) > 1:
        return True
    return any(_count_apart(pairing, field) > too_many for field in others)


def _count_apart(pairing: Pairing, field: Field) -> int:
    """The records that `field` tells from an earlier one with their key in the same sample."""
    return sum(_differ(field.codes, *pairing.copies()))


def _first_positions(codes: Sequence[Hashable], start: int, end: int) -> dict[Hashable, int]:
    """Where each complete key first comes in `codes[start:end]`."""
    firsts = dict(zip(reversed(codes[start:end]), reversed(range(start, end)), strict=True))
    firsts.pop(0, None)
    return firsts


def _differ(codes: list[int], ones: list[int], others: list[int]) -> Iterator[bool]:
    return map(ne, map(codes.__getitem__, ones), map(codes.__getitem__, others))
