"""Near-duplicates: the connected matches within each exact group."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from decimal import MAX_PREC, Context, Decimal
from functools import partial
from typing import Any

import numpy as np

from scrapy_dedup.errors import ItemError
from scrapy_dedup.files.feed import Progress
from scrapy_dedup.files.keys import Keys
from scrapy_dedup.files.order import number
from scrapy_dedup.files.pairs import SLACK, Axis, Forest, Indexes, Texts
from scrapy_dedup.files.records import Batch, InputError, Item
from scrapy_dedup.identity import paths
from scrapy_dedup.identity.rule import Rule

_ROWS, _COLUMNS = 512, 2048
_EXACT = Context(prec=MAX_PREC)


@dataclass(slots=True)
class _Point:
    """Records that agree on all that is compared, and so match the same others."""

    key: bytes
    numbers: list[Decimal]
    texts: list[str]
    item: Item
    place: str


class Nearness:
    """Two records match if they have one key and meet every condition. A blank value meets none."""

    def __init__(
        self,
        view: Rule,
        *,
        keyed: bool,
        within: Mapping[str, Decimal],
        similar: Mapping[str, float],
        match: Callable[[Item, Item], object] | None,
    ) -> None:
        self._view, self._keyed = view, keyed
        self._within, self._similar, self._match = within, similar, match
        self._rule = Rule()
        self._points: list[_Point] = []
        self._indexes: dict[bytes, int] = {}
        self._records: list[int] = []
        """Each record's point, or -1 for one with a blank value."""

    def add(self, batch: Batch, keys: Keys) -> list[bytes]:
        """Take in the records of a batch, and return their exact keys."""
        items = batch.parse(None)
        identities = keys.identify(batch) if self._keyed else [b""] * len(items)
        self._records += batch.apply(
            lambda at: self._locate(items[at], identities[at], batch, at), range(len(items))
        )
        return identities

    def groups(self, progress: Progress) -> Iterator[bytes | None]:
        """Each record's group, named after its content alone, or None for a unique record."""
        roots = self._link(progress).tolist() if self._points else []
        names: dict[int, bytes] = {}
        for name, index in self._indexes.items():
            names[roots[index]] = min(name, names.get(roots[index], name))
        sizes = [0] * len(roots)
        for index in self._records:
            if index >= 0:
                sizes[roots[index]] += 1
        return (
            names[roots[index]] if index >= 0 and sizes[roots[index]] > 1 else None
            for index in self._records
        )

    def _locate(self, item: Item, key: bytes, batch: Batch, at: int) -> int:
        seen = self._view.whole(item)
        values = {path: paths.get(seen, path) for path in (*self._within, *self._similar)}
        if any(map(paths.is_blank, values.values())):
            return -1
        numbers = [number(values[path], path) for path in self._within]
        texts = [_text(values[path], path) for path in self._similar]
        place = f"{batch.source}, line {batch.lines[at]}" if self._match else ""
        point = _Point(key, numbers, texts, item if self._match else {}, place)
        name = self._rule.fingerprint([key, numbers, texts, point.item])
        if name in self._indexes and not self._matches(point, point):
            name += len(self._points).to_bytes(8)  # a copy that the expression keeps apart
        index = self._indexes.setdefault(name, len(self._points))
        if index == len(self._points):
            self._points.append(point)
        return index

    def _axes(self) -> list[Axis]:
        points = self._points
        axes = [
            Axis([(p.key, p.numbers[at]) for p in points], partial(_EXACT.add, tolerance))
            for at, tolerance in enumerate(self._within.values())
        ]
        # Texts whose lengths are too far apart cannot reach the score.
        axes += [
            Axis([(p.key, len(p.texts[at])) for p in points], (200 / score - 1 + SLACK).__mul__)
            for at, score in enumerate(self._similar.values())
        ]
        return axes or [Axis([(point.key, 0) for point in points], int)]

    def _link(self, progress: Progress) -> Indexes:
        """The root of each point's group. Only pairs in the narrowest windows are looked at."""
        axes, count = self._axes(), len(self._points)
        order, ends = min((axis.windows() for axis in axes), key=lambda pair: pair[1].sum())
        if len(axes) == 1 and not self._similar and not self._match:
            ends = np.minimum(ends, np.arange(count) + 2)  # on one line, neighbours connect all
        texts = [
            Texts([point.texts[at] for point in self._points], score)
            for at, score in enumerate(self._similar.values())
        ]
        positions, forest = np.argsort(order), Forest(count)

        def link(rows: Indexes, columns: Indexes) -> None:
            if (roots := forest.roots(rows)).min() == roots.max():
                columns = columns[forest.roots(columns) != roots[0]]
            pairs = texts[0].possible(rows, columns) if texts else axes[-1].near(rows, columns)
            # Few pairs are left as a rule: go on with only their rows and columns.
            some_rows, some_columns = pairs.any(axis=1), pairs.any(axis=0)
            pairs = pairs[some_rows].compress(some_columns, axis=1)
            rows, columns = rows[some_rows], columns[some_columns]
            pairs &= positions[rows, None] < positions[columns]
            pairs &= forest.roots(rows)[:, None] != forest.roots(columns)
            for axis in axes:
                pairs &= axis.near(rows, columns)
            for text in texts:
                text.confirm(pairs, rows, columns)
            for row in np.flatnonzero(pairs.any(axis=1)):
                self._join(forest, rows[row], columns[pairs[row]])

        with progress(" records", count) as advance:
            for top in range(0, count, _ROWS):
                rows, end = order[top : top + _ROWS], ends[top : top + _ROWS].max()
                for left in range(top + 1, end, _COLUMNS):
                    link(rows, order[left : min(left + _COLUMNS, end)])
                advance(len(rows))
        return forest.roots(np.arange(count))

    def _join(self, forest: Forest, index: int, others: Indexes) -> None:
        if self._match:
            point, points = self._points[index], self._points
            joined = {int(forest.roots(np.array([index]))[0])}
            for other, root in zip(others.tolist(), forest.roots(others).tolist(), strict=True):
                if root not in joined and self._matches(point, points[other]):
                    joined.add(root)
            others = np.array(list(joined))
        forest.join(np.append(others, index))

    def _matches(self, a: _Point, b: _Point) -> bool:
        # Both ways round, so that groups do not depend on the order of the records.
        try:
            return bool(
                not self._match or self._match(a.item, b.item) or self._match(b.item, a.item)
            )
        except ItemError as error:
            raise InputError(f"{a.place} with {b.place}: {error}") from None


def _text(value: Any, path: str) -> str:
    if isinstance(value, list | dict):
        raise ItemError(f"{path!r} is no text but {value!r:.60}. Give the path of one value in it.")
    return str(value)
