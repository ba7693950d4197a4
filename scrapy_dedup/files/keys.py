"""A rule applied to a feed: identities by the batch, and a check that its paths are real."""

import logging
from collections.abc import Iterable, Iterator
from itertools import compress
from operator import itemgetter
from typing import Any

from scrapy_dedup import advice
from scrapy_dedup.errors import ItemError, closest
from scrapy_dedup.files.feed import Feed
from scrapy_dedup.files.records import Batch, InputError, Names, broken
from scrapy_dedup.identity import paths
from scrapy_dedup.identity.rule import Rule

logger = logging.getLogger(__name__)

_NAMES_LISTED = 500


class Keys:
    """Pass every batch through `watch`, `identify` those that count, and `check` at the end."""

    def __init__(self, feed: Feed, rule: Rule, other_paths: Iterable[str] = ()) -> None:
        self.rule = rule
        named = [*rule.fields, *rule.exclude, *rule.spec.get("normalize", ()), *rule.watch]
        self.unmatched = list(dict.fromkeys([*named, *other_paths]))
        """The paths that no record has had so far."""
        if feed.table:
            feed.table.respell(self.unmatched)
        self.read = 0
        self._needed = _top_level([*rule.fields, *rule.watch]) if rule.fields else None
        self._real: dict[str, None] = {}
        self._only: Batch | None = None
        self._incomplete = 0
        self._first_gap = ""

    def watch(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Count the records, and note which paths they have."""
        for batch in batches:
            self.read += len(batch.texts)
            self._only = batch if self.read == 1 else None
            if self.unmatched:
                self._match(batch.parse(None))
            yield batch

    def identify(self, batch: Batch) -> list[bytes]:
        if identities := self.rule.identify_flat(batch.parse(self._needed)):
            return identities
        identify = self.rule.identify
        try:
            results = list(map(identify, batch.parse(self._needed)))
        except ItemError:  # for the line, and a message about the whole item
            results = batch.apply(identify, batch.parse(None))
        identities = list(map(itemgetter(0), results))
        for index in compress(range(len(results)), map(itemgetter(1), results)):
            item = batch.parse(None)[index]
            try:
                identities[index], missing = identify(item)
            except ItemError as error:
                raise broken(batch.source, batch.lines[index], error) from None
            if not self._incomplete:
                gap = advice.incomplete_key(self.rule, item, missing or "")
                self._first_gap = f"{batch.source}, line {batch.lines[index]}: {gap}"
            self._incomplete += 1
        return identities

    def check(self) -> None:
        """Fail if a path matched no record, and warn of what may have gone wrong."""
        if self._only:
            _warn_if_wrapper(self._only)
        if self.unmatched and self.read:
            path = self.unmatched[0]
            raise InputError(
                f"no record has {path!r}. The fields are {closest(path, self._real, limit=40)}."
            )
        if self._incomplete:
            logger.warning("%s (%s in all)", self._first_gap, f"{self._incomplete:,}")

    def _match(self, items: list[Any]) -> None:
        self.unmatched = [
            path for path in self.unmatched if not any(_has(item, path) for item in items)
        ]
        if self.unmatched and len(self._real) < _NAMES_LISTED:
            for item in items if len(items) == self.read else items[:10]:
                self._real.update(dict.fromkeys(paths.names(item)))


def _warn_if_wrapper(batch: Batch) -> None:
    for name, value in batch.parse(None)[0].items():
        if isinstance(value, list) and len(value) > 1 and isinstance(value[0], dict):
            logger.warning(
                "%s is one record. If its records are in %r, pipe it through jq -c '.%s[]'.",
                *(batch.source, name, name),
            )
            return


def _top_level(selected: list[str]) -> Names:
    """The only fields of an item that these paths can lead into, or None for any."""
    names = {str(head) for path in selected for head, _ in paths.splits(path)}
    return None if "*" in names else tuple(sorted(names))


def _has(value: Any, path: str) -> bool:
    """Whether `path` exists in a parsed record, even if null is all it holds."""
    if not path:
        return True
    if isinstance(value, list):
        value = dict(enumerate(value))
    if not isinstance(value, dict):
        return False
    ways = paths.splits(path)
    if ways[-1][0] == "*":
        return not ways[-1][1] or any(_has(member, ways[-1][1]) for member in value.values())
    return any(head in value and _has(value[head], rest) for head, rest in ways)
