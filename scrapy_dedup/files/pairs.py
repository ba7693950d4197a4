"""Tests for whole blocks of pairs at a time, and the groups that the matches form."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rapidfuzz import fuzz, process

Indexes = NDArray[np.intp]
Mask = NDArray[np.bool_]

SLACK = 1e-6
"""Keeps a score that is exactly the threshold from failing it through rounding."""
_SPARSE = 0.05


class Axis:
    """Points ranked by key and one value. Two are near if each one's rank is in the other's reach.

    `limit` gives the highest value that is near a value. Ranks are worked out once, in the
    values' own exact type, so that blocks compare as integers.
    """

    def __init__(self, values: list[tuple[bytes, Any]], limit: Callable[[Any], Any]) -> None:
        steps = sorted(set(values))
        ranks = {step: rank for rank, step in enumerate(steps)}
        reach = [bisect_right(steps, (key, limit(value))) - 1 for key, value in steps]
        self._rank = np.array([ranks[value] for value in values], dtype=np.int32)
        self._reach = np.array(reach, dtype=np.int32)[self._rank]

    def windows(self) -> tuple[Indexes, Indexes]:
        """The points in rank order, and for each position the end of those that are near it."""
        order = np.argsort(self._rank, kind="stable")
        return order, np.searchsorted(self._rank[order], self._reach[order], side="right")

    def near(self, rows: Indexes, columns: Indexes) -> Mask:
        rank, reach = self._rank, self._reach
        return (rank[columns] <= reach[rows, None]) & (rank[rows, None] <= reach[columns])


class Texts:
    """Finds the pairs whose `fuzz.ratio` reaches a score.

    Each text has a sketch: a bit for each of "a first e", "a second e" and so on, some sharing
    one. Inserting or deleting a character changes at most one bit, so sketches that are far
    apart rule a pair out. One matrix product does that for a block, far quicker than scoring it.
    """

    def __init__(self, texts: Sequence[str], score: float) -> None:
        self._texts = np.array(texts, dtype=object)
        self._options: dict[str, Any] = {
            "scorer": fuzz.ratio,
            "score_cutoff": score - SLACK,
            "dtype": np.uint8,
            "workers": -1,
        }
        lengths = np.array(list(map(len, texts)))
        width = int(np.clip(2 * np.median(lengths), 48, 1024))
        self._sketches = np.zeros((len(texts), width), dtype=np.uint8)
        bits: dict[tuple[str, int], int] = {}
        for sketch, text in zip(self._sketches, texts, strict=True):
            marks = ((char, nth) for char, count in Counter(text).items() for nth in range(count))
            sketch[[bits.setdefault(mark, len(bits) % width) for mark in marks]] = 1
        # A pair may differ by 100 - score percent of its two lengths, so it must share the sum
        # of two of these. The margin is for float32.
        edits = lengths * (1 - score / 100) + 0.01
        self._shares = ((self._sketches.sum(axis=1) - edits) / 2).astype(np.float32)

    def possible(self, rows: Indexes, columns: Indexes) -> Mask:
        sketches = self._sketches
        shared = sketches[rows].astype(np.float32) @ sketches[columns].astype(np.float32).T
        shared -= self._shares[columns]
        enough: Mask = shared >= self._shares[rows, None]
        return enough

    def confirm(self, pairs: Mask, rows: Indexes, columns: Indexes) -> None:
        """Clear the `pairs` that fall short of the score."""
        texts, options = self._texts, self._options
        if np.count_nonzero(pairs) > _SPARSE * pairs.size:
            pairs &= process.cdist(texts[rows].tolist(), texts[columns].tolist(), **options) > 0
        elif pairs.any():
            down, across = np.nonzero(pairs)
            ones, others = texts[rows[down]].tolist(), texts[columns[across]].tolist()
            pairs[down, across] = process.cpdist(ones, others, **options) > 0


class Forest:
    """Union-find, on many members at a time."""

    def __init__(self, size: int) -> None:
        self._parents = np.arange(size)

    def roots(self, members: Indexes) -> Indexes:
        parents = self._parents
        found: Indexes = parents[members]
        while ((above := parents[found]) != found).any():
            parents[found] = parents[above]  # halves the paths
            found = parents[found]
        parents[members] = found
        return found

    def join(self, members: Indexes) -> None:
        roots = self.roots(members)
        self._parents[roots] = roots.min()
