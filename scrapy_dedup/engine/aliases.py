"""Recognising an item in an entry that was not made from a live item under the present rule.

`remember` makes entries from feeds, where a Decimal or a date has become text. `migrate` carries
entries over from a rule that watched other paths. An entry's time of delivery tells its origin.
"""

from collections.abc import Callable, Container, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from scrapy_dedup.engine.pending import PendingItem
from scrapy_dedup.errors import ItemError
from scrapy_dedup.history.base import Entry
from scrapy_dedup.identity.exported import as_exported
from scrapy_dedup.identity.rule import DIGEST_SIZE, FINGERPRINT_SIZE, Rule


@dataclass
class Origins:
    """The note on where a history's entries came from, if not from a run."""

    feeds: dict[str, list[int]] = field(default_factory=dict)
    """The delivery times of the entries from each kind of feed, "json" or "csv"."""
    migrated_until: int = 0
    migrated_watch: list[str] = field(default_factory=list)
    """The paths behind the digests of the migrated entries."""

    @staticmethod
    def note_name(history_id: str) -> str:
        return f"origins:{history_id}"


class Alias(NamedTuple):
    """A way to identify an item as entries with certain delivery times know it."""

    identify: Callable[[Any], bytes]
    delivery_times: Container[int]
    adopts_entry: bool


def aliases_for(rule: Rule, origins: Origins) -> list[Alias]:
    aliases = [
        Alias(partial(_as_in_feed, rule, form), set(times), adopts_entry=False)
        for form, times in origins.feeds.items()
    ]
    if origins.migrated_until:
        earlier_rule = rule.watching(origins.migrated_watch)
        times = range(origins.migrated_until + 1)
        aliases.append(Alias(partial(padded_identity, earlier_rule), times, adopts_entry=True))
    return aliases


def padded_identity(rule: Rule, item: Any) -> bytes:
    """The identity under `rule`, with a digest of zeros if the rule watches nothing."""
    return rule.identify(item)[0].ljust(FINGERPRINT_SIZE + DIGEST_SIZE, b"\0")


def _as_in_feed(rule: Rule, form: str, item: Any) -> bytes:
    return rule.identify(as_exported(item, form))[0]


def attach(pending: PendingItem, aliases: Iterable[Alias]) -> None:
    """Give the item those of its other identities that differ from its own."""
    found = []
    for alias in aliases:
        with suppress(ItemError):
            found.append((alias, alias.identify(pending.item)))
    pending.aliases = [pair for pair in found if pair[1] != pending.identity]


def resolve(pending: PendingItem, find: Callable[[bytes], Entry | None]) -> None:
    """Switch to the alias that the history knows, unless it knows the item as it is."""
    own = find(pending.fingerprint)
    if own and own.fingerprint + own.digest == pending.identity:
        return
    for alias, identity in pending.aliases:
        entry = own or find(identity[:FINGERPRINT_SIZE])
        if entry is None or entry.delivered not in alias.delivery_times:
            continue
        if entry.fingerprint + entry.digest == identity:
            pending.stored_identity = identity
            pending.adopts_entry = alias.adopts_entry
            return
        pending.has_other_entry = entry is not own
