"""Finding the entries behind a feed's records, though the feed spells some values as text."""

from contextlib import suppress
from typing import Any, NamedTuple

from scrapy_dedup.cli.feed_items import Batch
from scrapy_dedup.errors import ItemError
from scrapy_dedup.history.base import Entry, History, batched
from scrapy_dedup.identity.reviver import Reviver
from scrapy_dedup.identity.rule import FINGERPRINT_SIZE, Rule

_TRIALS = 1_000
"""Records for which every guess is tried. After that, only the kinds of guess that have fitted."""


class Match(NamedTuple):
    """A record, or a guess at the item behind it, and its entry."""

    item: Any
    identity: bytes
    entry: Entry | None

    @property
    def is_exact(self) -> bool:
        return (
            self.entry is not None and self.entry.fingerprint + self.entry.digest == self.identity
        )


class Matcher:
    def __init__(self, rule: Rule, history: History) -> None:
        self._rule = rule
        self._history = history
        self._reviver = Reviver(rule)
        self._trials_left = _TRIALS
        self._guesses_needed = 0

    def match(self, batch: Batch) -> list[Match]:
        """The best match for each record."""
        matches = self.as_written(batch)
        unsure = [place for place, match in enumerate(matches) if not match.is_exact]
        guesses = self.guess([matches[place].item for place in unsure])
        for place, guess in zip(unsure, guesses, strict=True):
            if guess and (guess.is_exact or matches[place].entry is None):
                matches[place] = guess
        return matches

    def as_written(self, batch: Batch) -> list[Match]:
        entries = self._entries(batch.identities)
        return [
            Match(item, identity, entries.get(identity[:FINGERPRINT_SIZE]))
            for item, identity in zip(batch.items, batch.identities, strict=True)
        ]

    def guess(self, records: list[Any]) -> list[Match | None]:
        """For each record, the entry that a crawl made for an item with the real types."""
        candidates = [self._candidates(record) for record in records]
        entries = self._entries([identity for each in candidates for _, identity in each])
        return [self._best(each, entries) for each in candidates]

    def _candidates(self, record: Any) -> list[tuple[Any, bytes]]:
        self._trials_left -= 1
        is_trial = self._trials_left >= 0
        found: list[tuple[Any, bytes]] = []
        if not is_trial and not self._guesses_needed:
            return found
        for item in self._reviver.candidates(record):
            with suppress(ItemError):
                found.append((item, self._rule.identify(item)[0]))
            if not is_trial and len(found) == self._guesses_needed:
                break
        return found

    def _best(
        self, candidates: list[tuple[Any, bytes]], entries: dict[bytes, Entry]
    ) -> Match | None:
        best = None
        for number, (item, identity) in enumerate(candidates, 1):
            match = Match(item, identity, entries.get(identity[:FINGERPRINT_SIZE]))
            if match.is_exact or (match.entry and best is None):
                best = match
                self._guesses_needed = max(self._guesses_needed, number)
            if match.is_exact:
                break
        return best

    def _entries(self, identities: list[bytes]) -> dict[bytes, Entry]:
        return {
            entry.fingerprint: entry
            for batch in batched(identities)
            for entry in self._history.get(batch)
        }
