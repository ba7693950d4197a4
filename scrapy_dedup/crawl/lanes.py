"""Items on their way: which rule each falls under, and what became of its claim."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from itemadapter import ItemAdapter

from scrapy_dedup import advice
from scrapy_dedup.crawl.batcher import Waiter, wake
from scrapy_dedup.crawl.settings import ClassRule
from scrapy_dedup.errors import ConfigError, closest
from scrapy_dedup.history.base import Status, logger
from scrapy_dedup.identity import paths
from scrapy_dedup.identity.rule import FINGERPRINT_SIZE
from scrapy_dedup.run import Run


class Lane:
    """One rule in one crawl, with its run."""

    def __init__(self, class_rule: ClassRule, run: Run) -> None:
        self.rule, self.spec = class_rule
        self.run = run
        self.known = 0
        """How many items the history began with."""
        self.counts: Counter[str] = Counter()
        """By the name of the stat."""
        self.in_flight: dict[bytes, Passage] = {}
        parts = ("exclude", "normalize", "watch")
        self._unmatched = {path for part in parts for path in self.spec.get(part, ())} - {"*"}
        self._names: list[str] | None = None
        self._keyed: dict[type, set[str]] = {}

    def identify(self, item: Any) -> tuple[bytes, bool]:
        """The item's identity, and whether its key is complete."""
        identity, missing = self.rule.identify(item)
        if missing and not self.counts["incomplete_key"]:
            logger.warning("%s", advice.incomplete_key(self.rule, item, missing))
        if not missing and type(item) not in self._keyed:
            self._refuse_shared_key(type(item))
        if self._unmatched:
            self._names = self._names or list(paths.names(item))
            self._unmatched = {p for p in self._unmatched if paths.is_blank(paths.get(item, p))}
        return identity, not missing

    def advice(self) -> Iterator[str]:
        """What this run's items suggest."""
        for path in sorted(self._unmatched) if self._names else ():
            yield (
                f"The rule names {path!r}, but no item had a value there. "
                f"Items have the fields {closest(path, self._names or ())}."
            )
        counts = self.counts
        seen = counts[Status.SEEN] + counts["requests_skipped"]
        if self.run.history:
            yield from advice.at_end(
                self.run, self.known, seen, counts[Status.CHANGED], counts[Status.NEW]
            )

    def _refuse_shared_key(self, kind: type) -> None:
        """Product(id=5) and Review(id=5) must not count as one item."""
        shared = self.rule.fields and "class" not in self.spec and ItemAdapter.is_item_class(kind)
        declared = set((shared and ItemAdapter.get_field_names_from_class(kind)) or ())
        for other, fields in self._keyed.items():
            related = issubclass(kind, other) or issubclass(other, kind)
            if declared and fields and declared != fields and not related:
                entries = {
                    f"{each.__module__}.{each.__qualname__}": self.spec for each in (other, kind)
                }
                raise ConfigError(
                    f"{other.__name__} and {kind.__name__} both have the fields in DEDUP_FIELDS, "
                    "so one could be dropped as a copy of the other. Give each its own history:\n"
                    f"DEDUP_RULES = {entries!r}"
                )
        self._keyed[kind] = declared


class Lanes(dict[type, Lane | None]):
    """The lane of each item class: that of its nearest base with a rule."""

    def __init__(self, lanes: Mapping[type, Lane | None]) -> None:
        super().__init__(lanes)
        self._declared = lanes

    def __missing__(self, kind: type) -> Lane | None:
        lane = self[kind] = next(self[base] for base in kind.__mro__ if base in self._declared)
        return lane


class Passage:
    """The first copy of an item, until it is delivered or not.

    Later copies wait for that: if a pipeline rejects this one, the next takes its place.
    """

    __slots__ = ("fingerprint", "identity", "lane", "status", "waiters")

    def __init__(self, lane: Lane, identity: bytes) -> None:
        self.lane = lane
        self.identity = identity
        self.fingerprint = identity[:FINGERPRINT_SIZE]
        self.status: Status | None = None
        """The history's answer, if it gave one."""
        self.waiters: list[Waiter] = []
        lane.in_flight[self.fingerprint] = self

    def settle(self, delivered: bool) -> None:
        """Only the first call counts."""
        if self.lane.in_flight.get(self.fingerprint) is not self:
            return
        del self.lane.in_flight[self.fingerprint]
        if self.status is not Status.SEEN:
            if not delivered:
                self.lane.run.release(self.identity)
            elif self.status:
                self.lane.run.confirm(self.identity)
        for sleeper in self.waiters:
            wake(sleeper)
