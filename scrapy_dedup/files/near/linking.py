"""Join the points that match into groups, while looking at as few pairs as possible."""

from collections.abc import Callable, Sequence

import numpy as np

from scrapy_dedup.files.near.conditions import Axis, Indexes, Similarity
from scrapy_dedup.files.reading.feed import Advance

FEWEST_ROWS = 128
MOST_ROWS = 512
MOST_COLUMNS = 2048
"""Pairs are looked at in blocks of about this many rows and columns."""
_DENSE = 0.05
"""Above this share of possible pairs, a whole block of short texts is quicker to score."""


class Linker:
    """Finds the connected matches among `count` points.

    A match is near on all `axes`, reaches all `similarities`, and passes `test`, if given.
    """

    def __init__(
        self,
        count: int,
        axes: Sequence[Axis],
        similarities: Sequence[Similarity],
        test: Callable[[int, int], bool] | None,
    ) -> None:
        self._count = count
        self._axes = axes
        self._similarities = similarities
        self._test = test
        self._forest = _Forest(count)

    def link(self, advance: Advance) -> Indexes:
        """The root of each point's group. Only pairs in the narrowest windows are looked at."""
        windows = (axis.windows() for axis in self._axes)
        order, ends = min(windows, key=lambda window: window[1].sum())
        if len(self._axes) == 1 and not self._similarities and not self._test:
            # On one line, neighbours connect all.
            near = self._axes[0].near(order[:-1], order[1:])
            self._forest.join(order[:-1][near], order[1:][near])
            return self._forest.roots(np.arange(self._count))

        top = 0
        while top < self._count:
            height = min(max(int(ends[top]) - top, FEWEST_ROWS), MOST_ROWS)
            rows = order[top : top + height]
            end = int(ends[top : top + height].max())
            for left in range(top + 1, end, MOST_COLUMNS):
                columns = order[left : min(left + MOST_COLUMNS, end)]
                self._link_block(rows, columns, left - top)
            advance(len(rows))
            top += height
        return self._forest.roots(np.arange(self._count))

    def _link_block(self, rows: Indexes, columns: Indexes, offset: int) -> None:
        """`offset` is how far the first column stands after the first row."""
        forest = self._forest
        roots = forest.roots(np.concatenate([rows, columns]))
        if roots.min() == roots.max():
            return
        unscored = list(self._similarities)
        if unscored:
            mask = unscored[0].possible(rows, columns)
            if unscored[0].is_short and np.count_nonzero(mask) > _DENSE * mask.size:
                mask = unscored.pop(0).reached_in_block(rows, columns)
        else:
            mask = self._axes[0].near(rows[:, None], columns)
            for axis in self._axes[1:]:
                mask &= axis.near(rows[:, None], columns)

        down, across = np.divmod(np.flatnonzero(mask), len(columns))
        is_first = down < across + offset  # each pair once
        keep = is_first & (roots[down] != roots[len(rows) + across])
        pairs = np.stack([rows[down[keep]], columns[across[keep]]])
        for axis in self._axes:
            pairs = pairs[:, axis.near(*pairs)]
        for similarity in unscored:
            pairs = pairs[:, similarity.reached(*pairs)]
        if self._test:
            pairs = self._passing(pairs, self._test)
        forest.join(*pairs)

    def _passing(self, pairs: Indexes, test: Callable[[int, int], bool]) -> Indexes:
        """The pairs that pass `test`, less those that earlier ones have already connected."""
        merged: dict[int, int] = {}

        def find(root: int) -> int:
            while root in merged:
                root = merged[root]
            return root

        passed = []
        roots = self._forest.roots(pairs)
        for one, other, *both in zip(*pairs.tolist(), *roots.tolist(), strict=True):
            low, high = sorted(map(find, both))
            if low != high and test(one, other):
                merged[high] = low
                passed.append((one, other))
        return np.array(passed, dtype=np.intp).reshape(-1, 2).T


class _Forest:
    """Union-find, on many members at a time."""

    def __init__(self, size: int) -> None:
        self._parents = np.arange(size)

    def roots(self, members: Indexes) -> Indexes:
        parents = self._parents
        found: Indexes = parents[members]
        while True:
            above = parents[found]
            if np.array_equal(above, found):
                parents[members] = found
                return found
            parents[found] = parents[above]  # halves the paths
            found = parents[found]

    def join(self, ones: Indexes, others: Indexes) -> None:
        while len(ones):
            ones = self.roots(ones)
            others = self.roots(others)
            apart = ones != others
            high = np.maximum(ones[apart], others[apart])
            low = np.minimum(ones[apart], others[apart])
            # A root can take only one parent in a round. The other pairs come again.
            np.minimum.at(self._parents, high, low)
            ones = high
            others = low
