"""One pass of a rule over a feed: each record's identity, and a check that the paths are real."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, TypeVar

from scrapy_dedup.errors import ItemError, closest
from scrapy_dedup.files.reading.feed import Feed
from scrapy_dedup.files.records import Batch, InputError, Item, Names, Records
from scrapy_dedup.identity import paths
from scrapy_dedup.identity.rule import Rule

logger = logging.getLogger(__name__)

_NAMES_LISTED = 500
_ITEMS_NAMED = 10
_T = TypeVar("_T")
Job = Callable[[Batch, list[bytes]], _T]
"""A command's own work on a batch and its identities. It may run in another process."""


@dataclass
class _Findings:
    """What one batch showed, apart from the job's result."""

    wanted: list[bool] | None = None
    matched: list[str] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    incomplete: int = 0
    first_gap: str = ""
    wrapper: str = ""


@dataclass(frozen=True)
class Chunk(Generic[_T]):
    """Some records, and what a job made of them."""

    records: Records
    result: _T


def paths_of(rule: Rule) -> list[str]:
    """Every path that a rule names."""
    return [*rule.fields, *rule.exclude, *rule.spec.get("normalize", ()), *rule.watch]


def identities_only(batch: Batch, identities: list[bytes]) -> list[bytes]:
    """The job of a command that needs nothing else."""
    return identities


def top_level(selected: Iterable[str]) -> Names:
    """The only fields of an item that these paths can lead into, or None for any."""
    names = {str(head) for path in selected for head, _ in paths.splits(path)}
    if "*" in names:
        return None
    return tuple(sorted(names))


class Scan:
    """Reads a feed once, and applies `rule` to the records that pass `where`.

    `named` has every path that the command was given. With no rule, each identity is empty.
    """

    def __init__(
        self,
        feed: Feed,
        rule: Rule | None,
        named: Sequence[str],
        where: Callable[[Item], object] | None = None,
    ) -> None:
        self.feed = feed
        self.read = 0
        """The number of records so far, with those that `where` dropped."""
        self.unmatched = list(dict.fromkeys(named))
        """The paths that no record has had so far."""
        self._rule = rule
        self._where = where
        self._needed: Names = None
        if rule and rule.fields:
            self._needed = top_level([*rule.fields, *rule.watch])
        self._real_names: dict[str, None] = {}
        self._incomplete = 0
        self._first_gap = ""
        self._wrapper = ""

    def chunks(self, job: Job[_T]) -> Iterator[Chunk[_T]]:
        """The chunks of all inputs, in order."""
        with self.files(job) as files:
            for chunks in files:
                yield from chunks

    @contextmanager
    def files(self, job: Job[_T], *, parallel: bool = True) -> Iterator[list[Iterator[Chunk[_T]]]]:
        """The chunks of each input. At the end, it fails if a path matched no record."""
        with self.feed.map(partial(self._work, job), parallel=parallel) as files:
            yield list(map(self._note, files))
        self._check()

    def _work(self, job: Job[_T], batch: Batch) -> tuple[_Findings, _T]:
        """Changes nothing, as it may run in another process."""
        findings = _Findings()
        if len(batch.records.texts) == 1:
            findings.wrapper = _wrapper_warning(batch)
        if self.unmatched:
            self._look_for_paths(batch.items(), findings)
        if self._where:
            findings.wanted = list(map(bool, batch.apply(self._where, batch.items())))
            batch = batch.only(findings.wanted)
        return findings, job(batch, self._identify(batch, findings))

    def _look_for_paths(self, items: list[Item], findings: _Findings) -> None:
        for path in self.unmatched:
            if any(_has(item, path) for item in items):
                findings.matched.append(path)
        if findings.matched != self.unmatched and len(self._real_names) < _NAMES_LISTED:
            named = items[:_ITEMS_NAMED] if self.read else items
            findings.names = list(dict.fromkeys(n for item in named for n in paths.names(item)))

    def _identify(self, batch: Batch, findings: _Findings) -> list[bytes]:
        rule = self._rule
        if rule is None:
            return [b""] * len(batch.records.texts)
        try:
            identities, incomplete = rule.identify_all(batch.items(self._needed))
        except ItemError:  # again, for the line and for a message about the whole item
            batch.apply(rule.identify, batch.items())
            raise
        # An incomplete key may make all of the item count.
        for index in incomplete:
            item = batch.items()[index]
            try:
                identities[index], missing = rule.identify(item)
            except ItemError as error:
                raise InputError(f"{batch.records.place(index)}: {error}") from None
            if not findings.first_gap:
                gap = _gap_warning(rule, item, missing or "")
                findings.first_gap = f"{batch.records.place(index)}: {gap}"
        findings.incomplete = len(incomplete)
        return identities

    def _note(self, results: Iterator[tuple[Records, tuple[_Findings, _T]]]) -> Iterator[Chunk[_T]]:
        for records, (findings, result) in results:
            self.read += len(records.texts)
            self.unmatched = [path for path in self.unmatched if path not in findings.matched]
            self._real_names.update(dict.fromkeys(findings.names))
            self._incomplete += findings.incomplete
            self._first_gap = self._first_gap or findings.first_gap
            self._wrapper = findings.wrapper
            if findings.wanted is not None:
                records = records.only(findings.wanted)
            if records.texts:
                yield Chunk(records, result)

    def _check(self) -> None:
        if self.read == 1 and self._wrapper:
            logger.warning("%s", self._wrapper)
        if self.unmatched and self.read:
            path = self.unmatched[0]
            listed = closest(path, self._real_names, limit=40)
            raise InputError(f"no record has {path!r}. The fields are {listed}.")
        if self._incomplete:
            logger.warning("%s (%s in all)", self._first_gap, f"{self._incomplete:,}")


def _gap_warning(rule: Rule, item: Item, missing: str) -> str:
    outcome = "with the gap as a value" if rule.on_missing == "empty" else "on all their fields"
    return f"Incomplete key: {rule.explain_gap(item, missing)} Such records are compared {outcome}."


def _wrapper_warning(batch: Batch) -> str:
    """What to say if this batch's one record is all there is, and seems to hold the real ones."""
    for name, value in batch.items()[0].items():
        if isinstance(value, list) and len(value) > 1 and isinstance(value[0], dict):
            return (
                f"{batch.records.source} is one record. If its records are in {name!r}, pipe it "
                f"through jq -c '.{name}[]'."
            )
    return ""


def _has(value: Any, path: str) -> bool:
    """Whether `path` exists in a parsed record, even if null is all it holds."""
    if not path:
        return True
    if isinstance(value, list):
        value = dict(enumerate(value))
    if not isinstance(value, dict):
        return False
    ways = paths.splits(path)
    head, rest = ways[-1]
    if head == "*":
        return not rest or any(_has(member, rest) for member in value.values())
    return any(head in value and _has(value[head], rest) for head, rest in ways)
