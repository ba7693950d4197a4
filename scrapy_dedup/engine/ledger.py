"""What a namespace holds beside its histories: a log of runs, and a few notes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from msgspec import json

from scrapy_dedup.history.store import Store

MAX_RUNS = 1_000
REPORT_EVERY = 10
"""Seconds after which a busy run saves its report again."""
EDITED = "edited"
"""The note that tells when a command last made the namespace forget."""
_T = TypeVar("_T")


@dataclass
class Report:
    """What one run did. Times are in microseconds on the store's clock."""

    id: str
    part: str = ""
    """Which part of a site it crawled: a hash of the spider's name and arguments."""
    started: int = 0
    updated: int = 0
    counts: dict[str, int] = field(default_factory=dict)
    outcome: str | None = None
    """None until the run has ended."""
    incomplete: str | None = "it has not ended"
    """Why its missing an item proves nothing. None for a complete crawl."""
    histories: list[str] = field(default_factory=list)
    deliveries: dict[str, tuple[int, int]] = field(default_factory=dict)
    """For each history's id, the first and last delivery time of the run's records."""

    @property
    def name(self) -> str:
        """A name that sorts by time."""
        return f"{self.started:014x}-{self.id}"


class Ledger:
    """Every method waits for the store, and raises StoreError."""

    def __init__(self, store: Store, namespace: str) -> None:
        self._log = store.shelf(namespace, "log")
        self._notes = store.shelf(namespace, "notes")
        self._fetched: dict[str, bytes | None] = {}

    def save(self, report: Report) -> None:
        self._log.put({report.name: json.encode(report)})

    def drop_old_runs(self) -> None:
        self._log.remove(self._log.names()[:-MAX_RUNS])

    def runs(self, ids: Iterable[str] | None = None) -> list[Report]:
        """The last runs, or those whose id starts with one of `ids`. The newest comes first."""
        names = self._log.names()[::-1][:MAX_RUNS]
        if ids is not None:
            prefixes = tuple(ids)
            names = [name for name in names if name.partition("-")[2].startswith(prefixes)]
        found = self._log.get(names)
        return [json.decode(found[name], type=Report) for name in names if name in found]

    def note(self, name: str, kind: type[_T]) -> _T:
        """The note of that name, or an empty one of its kind."""
        if name not in self._fetched:
            self.fetch_notes([name])
        data = self._fetched.pop(name)
        if data is None:
            return kind()
        return json.decode(data, type=kind)

    def fetch_notes(self, names: Sequence[str]) -> None:
        """Get these notes in one call, each for the next `note` that asks for it."""
        self._fetched |= dict.fromkeys(names) | self._notes.get(names)

    def write_note(self, name: str, note: Any) -> None:
        self._notes.put({name: json.encode(note)})

    def clear(self) -> None:
        for shelf in (self._log, self._notes):
            shelf.remove(shelf.names())

    def copy_to(self, other: "Ledger") -> None:
        """Add the runs and notes that `other` lacks."""
        for ours, theirs in ((self._log, other._log), (self._notes, other._notes)):
            missing = set(ours.names()) - set(theirs.names())
            theirs.put(ours.get(sorted(missing)))
        other.drop_old_runs()
