"""What `--sort` and `--sort-by` order records by."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from scrapy_dedup.errors import ConfigError
from scrapy_dedup.files.numbers import number_at
from scrapy_dedup.files.records import Batch, Item
from scrapy_dedup.files.scan import top_level
from scrapy_dedup.files.sorting import dates
from scrapy_dedup.files.sorting.keys import LAST, inverted, sortable
from scrapy_dedup.identity import paths
from scrapy_dedup.identity.placeholders import is_placeholder
from scrapy_dedup.identity.rule import Rule

_COLUMN = re.compile(r"(?P<path>.*?)(?P<options>(:(asc|desc|num|text|dmy|mdy))*)", re.DOTALL)
_PLAIN = "plain"


@dataclass(frozen=True)
class Column:
    """One path to sort by."""

    path: str
    descending: bool = False
    kind: str | None = None
    """One of "num", "text", "dmy" and "mdy"; None for dates if it holds them, else as it is."""

    @classmethod
    def parse(cls, text: str) -> "Column":
        """From PATH[:desc][:num|:text|:dmy|:mdy]."""
        match = _COLUMN.fullmatch(text)
        if not match or not match["path"]:
            raise ConfigError(f"--sort-by {text!r} names no path. Write, say, price:desc:num.")
        options = set(match["options"].split(":"))
        kinds = options - {"", "asc", "desc"}
        if len(kinds) > 1:
            raise ConfigError(f"--sort-by {text!r} can have only one of :num, :text, :dmy, :mdy.")
        return cls(match["path"], "desc" in options, next(iter(kinds), None))


@dataclass(frozen=True)
class Part:
    """One column's keys for a batch, in each way that the column may turn out to be read."""

    keys: dict[str, list[bytes]]
    evidence: dates.Evidence


class Order:
    """Sorts by the values that `rule` compares, if given, then by `columns` as `view` has them.

    How a column is read depends on all its values. So make the `parts` of each batch, `note`
    them, and only then ask for their `keys`.
    """

    def __init__(
        self, rule: Rule | None, columns: Sequence[Column], view: Rule, *, is_table: bool
    ) -> None:
        self._columns = [(column, view) for column in columns]
        self._whole_rule = None
        if rule and rule.fields:
            self._columns[:0] = [(Column(path), rule) for path in rule.fields]
        else:
            self._whole_rule = rule
        self._is_table = is_table
        self._evidence = [dates.Evidence() for _ in self._columns]
        self._holds_dates: dict[int, bool] = {}

    def parts(self, batch: Batch) -> list[Part]:
        """The keys of a batch, column by column. It changes nothing."""
        items = batch.items(top_level(column.path for column, _ in self._columns))
        parts = []
        for column, view in self._columns:
            values = [paths.get(seen, column.path) for seen in batch.apply(view.whole, items)]
            parts.append(_part(column, values, batch))
        if self._whole_rule:
            keys = batch.apply(self._compared, batch.items())
            parts.append(Part({_PLAIN: keys}, dates.Evidence()))
        return parts

    def note(self, parts: list[Part]) -> None:
        """Learn from a batch what its columns hold."""
        for evidence, part in zip(self._evidence, parts, strict=False):
            evidence.add(part.evidence)

    def keys(self, parts: list[Part]) -> list[bytes]:
        """One key for each record of a batch. Raises InputError where dates are in doubt."""
        columns = []
        if self._whole_rule:
            columns.append(parts[-1].keys[_PLAIN])
        for index, (column, _) in enumerate(self._columns):
            keys = parts[index].keys[self._reading(index)]
            if column.descending:
                keys = list(map(inverted, keys))
            columns.append(keys)
        return list(map(b"".join, zip(*columns, strict=True)))

    def _reading(self, index: int) -> str:
        column, _ = self._columns[index]
        evidence = self._evidence[index]
        if set(evidence.counts) <= {dates.Kind.BLANK} and column.kind not in ("dmy", "mdy"):
            return _PLAIN
        # A merge asks before it has seen all values, and must then keep to its answer.
        if column.kind or self._holds_dates.setdefault(index, evidence.mostly_dates):
            return evidence.choose(column.path, column.kind)
        return _PLAIN

    def _compared(self, item: Item) -> bytes:
        rule = self._whole_rule
        assert rule
        values, missing = rule.compared(item)
        if missing:
            return LAST
        # A table's columns have an order. The fields of JSON objects have none but their names'.
        if self._is_table and not rule.selective:
            return sortable(list(values.values()))
        return sortable(values)


def _part(column: Column, values: list[Any], batch: Batch) -> Part:
    def plain_key(value: Any) -> bytes:
        if paths.is_blank(value):
            return LAST
        if column.kind == "num":
            return LAST if is_placeholder(value) else sortable(number_at(column.path, value))
        return sortable(value)

    plain = {_PLAIN: batch.apply(plain_key, values)}
    if column.kind in ("num", "text"):
        return Part(plain, dates.Evidence())
    as_dates, evidence = dates.read_column(values, batch.records)
    return Part(plain | as_dates, evidence)
