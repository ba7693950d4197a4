"""Near-duplicates: the connected matches among the records of each key."""

from collections.abc import Callable, Iterator, Mapping
from decimal import MAX_PREC, Context, Decimal
from functools import partial
from itertools import compress, repeat
from operator import mul
from typing import Any, NamedTuple

import numpy as np

from scrapy_dedup.errors import ItemError
from scrapy_dedup.files.mark import Groups
from scrapy_dedup.files.near.conditions import SLACK, Axis, Indexes, Similarity
from scrapy_dedup.files.near.linking import Linker
from scrapy_dedup.files.numbers import number_at
from scrapy_dedup.files.reading.feed import Progress
from scrapy_dedup.files.records import Batch, InputError, Item
from scrapy_dedup.files.scan import top_level
from scrapy_dedup.identity import paths
from scrapy_dedup.identity.placeholders import is_placeholder
from scrapy_dedup.identity.rule import FINGERPRINT_SIZE, Rule

_EXACT = Context(prec=MAX_PREC)
_fingerprint = Rule().fingerprint
_NAME = np.dtype(f"V{FINGERPRINT_SIZE}")


class _Described(NamedTuple):
    """A batch as columns. Only `present` covers the records that have a blank value."""

    present: list[bool]
    names: bytes
    """For each record, a fingerprint of all that is compared."""
    keys: list[bytes]
    columns: list[list[Any]]
    """The values at each path of `within`, then of `similar`."""
    items: list[Item]
    places: list[str]
    """These two are empty unless there is an expression."""


class Nearness:
    """Two records match if they have one key and meet every condition. A blank value meets none.

    Records that agree on all that is compared match the same others, so they are one *point*.
    """

    def __init__(
        self,
        view: Rule,
        *,
        within: Mapping[str, Decimal],
        similar: Mapping[str, float],
        match: Callable[[Item, Item], object] | None,
    ) -> None:
        self._view = view
        self._within = within
        self._similar = similar
        self._match = match
        self._present: list[bytes] = []
        self._names = bytearray()
        self._keys: list[int] = []
        self._key_numbers: dict[bytes, int] = {}
        self._columns: list[list[Any]] = [[] for _ in [*within, *similar]]
        self._distinct: dict[Any, Any] = {}
        """One copy of each value in the columns, to save memory."""
        self._items: list[Item] = []
        self._places: list[str] = []

    def describe(self, batch: Batch, identities: list[bytes]) -> _Described:
        columns = self._read_columns(batch)
        present = [True] * len(identities)
        if any(None in column for column in columns):
            present = [None not in values for values in zip(*columns, strict=True)]
            batch = batch.only(present)
            identities = list(compress(identities, present))
            columns = [list(compress(column, present)) for column in columns]
        items = []
        places = []
        if self._match:
            items = batch.items()
            places = list(map(batch.records.place, range(len(items))))
        names = batch.apply(self._name, identities, items or repeat({}), *columns)
        return _Described(present, b"".join(names), identities, columns, items, places)

    def add(self, description: _Described) -> None:
        self._present.append(bytes(description.present))
        self._names += description.names
        known = self._key_numbers
        self._keys += [known.setdefault(key, len(known)) for key in description.keys]
        for column, values in zip(self._columns, description.columns, strict=True):
            column += map(self._distinct.setdefault, values, values)
        self._items += description.items
        self._places += description.places

    def groups(self, progress: Progress) -> Iterator[Groups]:
        names = iter(self._group_names(progress))
        for present in self._present:
            yield [next(names) if is_present else None for is_present in present]

    def _read_columns(self, batch: Batch) -> list[list[Any]]:
        """The values at each path, with None for a blank one."""
        views = batch.items(top_level([*self._within, *self._similar]))
        if self._view.spec:
            views = batch.apply(self._view.whole, views)
        columns: list[list[Any]] = []
        for path in self._within:
            columns.append(batch.apply(partial(_number, path), views))
        for path in self._similar:
            columns.append(batch.apply(partial(_text, path), views))
        return columns

    def _name(self, key: bytes, item: Item, *values: Any) -> bytes:
        numbers = list(values[: len(self._within)])
        texts = list(values[len(self._within) :])
        return _fingerprint([key, numbers, texts, item])

    def _group_names(self, progress: Progress) -> Groups:
        """For each record with no blank value: the least name in its group, or None if alone."""
        if not self._keys:
            return []
        names = np.frombuffer(self._names, dtype=_NAME)
        # Points come in the order of their names, and the root of a group is its first point.
        _, firsts, points = np.unique(names, return_index=True, return_inverse=True)
        if self._match:
            firsts, points = self._part_copies(firsts, points)
        with progress(" records", len(firsts)) as advance:
            roots = self._linker(firsts).link(advance)[points]
        is_grouped = np.bincount(roots)[roots] > 1
        found = np.full(len(roots), None)
        found[is_grouped] = names[firsts[roots[is_grouped]]].tolist()
        groups: Groups = found.tolist()
        return groups

    def _part_copies(self, firsts: Indexes, points: Indexes) -> tuple[Indexes, Indexes]:
        """Give a point of its own to each copy that the expression does not match with itself."""
        apart = [
            record
            for record, first in enumerate(firsts[points].tolist())
            if record != first and not self._matches(first, record)
        ]
        points[apart] = np.arange(len(apart)) + len(firsts)
        return np.concatenate([firsts, np.array(apart, dtype=np.intp)]), points

    def _linker(self, firsts: Indexes) -> Linker:
        """`firsts` has one record for each point."""
        records = firsts.tolist()
        keys = np.array(self._keys)[firsts]
        columns = (list(map(column.__getitem__, records)) for column in self._columns)
        axes = []
        similarities = []
        for gap in self._within.values():
            axes.append(Axis(keys, next(columns), partial(_EXACT.add, gap)))
        for score in self._similar.values():
            texts = next(columns)
            similarities.append(Similarity(texts, score))
            # Texts whose lengths are too far apart cannot reach the score.
            longest = 200 / score - 1 + SLACK
            axes.append(Axis(keys, list(map(len, texts)), partial(mul, longest)))
        if not axes:
            axes.append(Axis(keys, [0] * len(keys), int))

        def test(one: int, other: int) -> bool:
            return self._matches(records[one], records[other])

        return Linker(len(keys), axes, similarities, test if self._match else None)

    def _matches(self, one: int, other: int) -> bool:
        assert self._match
        a = self._items[one]
        b = self._items[other]
        try:
            # Both ways round, so that groups do not depend on the order of the records.
            return bool(self._match(a, b) or self._match(b, a))
        except ItemError as error:
            places = " with ".join(self._places[record] for record in sorted([one, other]))
            raise InputError(f"{places}: {error}") from None


def _number(path: str, item: Item) -> Decimal | None:
    value = paths.get(item, path)
    if is_placeholder(value):
        return None
    return number_at(path, value)


def _text(path: str, item: Item) -> str | None:
    value = paths.get(item, path)
    if paths.is_blank(value):
        return None
    if isinstance(value, list | dict):
        raise ItemError(
            f"{path!r} is not text but {value!r:.60}. Give the path of one value in it."
        )
    return str(value)
