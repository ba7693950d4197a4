"""The conditions of a match, each tested on many pairs of points at a time."""

from bisect import bisect_right
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rapidfuzz import fuzz, process

Indexes = NDArray[np.intp]
Mask = NDArray[np.bool_]

SLACK = 1e-6
"""Keeps a score that is exactly the threshold from failing it through rounding."""
_BUCKETS = 128
_SHORT = 200
_SAMPLE = 2_000
_MOST_BITS = 1024
_SKETCHED_AT_ONCE = 2_000
_WORTH_THREADS = 200_000
"""Characters to compare, above which starting rapidfuzz's threads pays."""


class Axis:
    """Points ranked by key and one value. Two are near if each one's rank is in the other's reach.

    `limit` gives the highest value that is near a value. Ranks are worked out once, in the
    values' own exact type, so that pairs compare as integers.
    """

    def __init__(
        self, keys: Indexes, values: Sequence[Hashable], limit: Callable[[Any], Any]
    ) -> None:
        steps: list[Any] = list(set(values))
        steps.sort()
        ranks = {step: rank for rank, step in enumerate(steps)}
        reaches = np.array([bisect_right(steps, limit(step)) - 1 for step in steps])
        rank = np.array(list(map(ranks.__getitem__, values)))
        self._rank = keys * len(steps) + rank
        self._reach = keys * len(steps) + reaches[rank]

    def windows(self) -> tuple[Indexes, Indexes]:
        """The points in rank order, and for each position the end of those that are near it."""
        order = np.argsort(self._rank, kind="stable")
        return order, np.searchsorted(self._rank[order], self._reach[order], side="right")

    def near(self, ones: Indexes, others: Indexes) -> Mask:
        """Whether each pair is near. The two arrays may broadcast."""
        rank = self._rank
        reach = self._reach
        near: Mask = (rank[others] <= reach[ones]) & (rank[ones] <= reach[others])
        return near


class Similarity:
    """Finds the pairs whose `fuzz.ratio` reaches a score.

    Each text has a sketch: a bit for each of "a first e", "a second e" and so on. Inserting or
    deleting a character changes at most one bit, so sketches that are far apart rule a pair out.
    One matrix product does that for a block of pairs, far quicker than scoring them.
    """

    def __init__(self, texts: Sequence[str], score: float) -> None:
        distinct = list(dict.fromkeys(texts))
        numbers = {text: number for number, text in enumerate(distinct)}
        self._text_of = np.array(list(map(numbers.__getitem__, texts)))
        self._texts = np.array(distinct, dtype=object)
        self._score = score
        lengths = np.array(list(map(len, distinct)))
        self._usual_length = float(np.mean(lengths))
        self.is_short = self._usual_length <= _SHORT
        """Whether rapidfuzz can score many of the texts in one step."""
        self._sketches = _sketch(distinct)
        # A pair may differ by 100 - score percent of its two lengths, so it must share the sum
        # of two of these. The margin is for float32.
        edits = lengths * (1 - score / 100) + 0.01
        self._shares = ((self._sketches.sum(axis=1) - edits) / 2).astype(np.float32)

    def possible(self, rows: Indexes, columns: Indexes) -> Mask:
        """For each row and column, False if the pair surely falls short."""
        rows = self._text_of[rows]
        columns = self._text_of[columns]
        sketches = self._sketches
        shared = sketches[rows].astype(np.float32) @ sketches[columns].astype(np.float32).T
        shared -= self._shares[columns]
        enough: Mask = shared >= self._shares[rows, None]
        return enough

    def reached_in_block(self, rows: Indexes, columns: Indexes) -> Mask:
        """For each row and column, whether the pair reaches the score."""
        return self._reached(process.cdist, rows, columns, len(rows) * len(columns) // 10)

    def reached(self, ones: Indexes, others: Indexes) -> Mask:
        """Whether each pair reaches the score."""
        return self._reached(process.cpdist, ones, others, len(ones))

    def _reached(self, compare: Any, ones: Indexes, others: Indexes, work: int) -> Mask:
        scores = compare(
            self._texts[self._text_of[ones]].tolist(),
            self._texts[self._text_of[others]].tolist(),
            scorer=fuzz.ratio,
            score_cutoff=self._score - SLACK,
            dtype=np.uint8,
            workers=-1 if work * self._usual_length > _WORTH_THREADS else 1,
        )
        reached: Mask = scores > 0
        return reached


def _sketch(texts: list[str]) -> NDArray[np.bool_]:
    """A row of bits for each text. Each bit says that a character comes more than n times."""
    sample = _count_characters(texts[:: len(texts) // _SAMPLE + 1])
    # Only counts that vary between texts tell them apart.
    low, high = np.quantile(sample, [0.01, 0.99], axis=0).astype(int)
    bits = [(bucket, n) for bucket in range(_BUCKETS) for n in range(low[bucket], high[bucket])]
    buckets, counts = np.array(bits[:_MOST_BITS], dtype=int).reshape(-1, 2).T
    parts = [
        _count_characters(texts[start : start + _SKETCHED_AT_ONCE])[:, buckets] > counts
        for start in range(0, len(texts), _SKETCHED_AT_ONCE)
    ]
    return np.concatenate(parts)


def _count_characters(texts: list[str]) -> Indexes:
    """A row of counts for each text. Characters beyond ASCII share their buckets."""
    codes = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), dtype="<u4")
    starts = np.repeat(np.arange(len(texts)) * _BUCKETS, list(map(len, texts)))
    counts = np.bincount(starts + codes % _BUCKETS, minlength=len(texts) * _BUCKETS)
    return counts.reshape(-1, _BUCKETS)
