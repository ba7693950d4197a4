"""Warnings that lead from "everything came back" or "nothing is removed" to the cause."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from scrapy_dedup.engine.changes import Comparison
from scrapy_dedup.engine.histories import item_histories
from scrapy_dedup.engine.pending import Status
from scrapy_dedup.engine.plan import Plan
from scrapy_dedup.errors import closest
from scrapy_dedup.history.base import State, microseconds
from scrapy_dedup.history.store import Store
from scrapy_dedup.identity import paths
from scrapy_dedup.identity.rule import Rule
from scrapy_dedup.identity.specs import describe
from scrapy_dedup.log import logger
from scrapy_dedup.options import Bounds, format_duration

if TYPE_CHECKING:
    from scrapy_dedup.engine.rule_run import RuleRun
    from scrapy_dedup.engine.session import Session

_ENOUGH = 10
"""With fewer items than this, a share of them says nothing."""
_HARDLY_ANY = 0.05
_MANY = 0.3
_SUGGEST = "`scrapy dedup suggest OLD NEW`, on the feeds of two runs"
_CRAWL_TIME = re.compile(r"(?i)scrap|crawl|fetch|retriev|download|timestamp|seen|(^|[._])(at|ts)$")


def incomplete_key(rule: Rule, item: Any, missing: str) -> str:
    outcome = "with the gap as a value" if rule.on_missing == "empty" else "on all their fields"
    return f"Incomplete key: {rule.explain_gap(item, missing)} Such items are compared {outcome}."


def at_start(store: Store, run: "RuleRun", state: State, session: "Session") -> Iterator[str]:
    """Why a run will find everything new."""
    ttl = session.policy.bounds.ttl
    if state.items:
        if state.last_run and state.now - state.last_run > microseconds(ttl):
            yield (
                f"The last run was more than the TTL of {format_duration(ttl)} ago, so all has "
                "expired and every item comes again. Set a TTL above the time between runs."
            )
        return
    earlier = []
    for history in item_histories(store, session.namespace):
        fits = history.spec.get("class") in (None, run.plan.spec.get("class"))
        if fits and history.id not in session.report.histories and history.state().items:
            earlier.append(f"[{describe(history.spec)}] ({history.state().items:,} items)")
    if earlier:
        yield (
            f"The rule [{describe(run.plan.spec)}] has no history yet, so every item is new. "
            f"{session.namespace!r} has one under {' and '.join(earlier)}. Go back to that rule, "
            "carry its history over with `scrapy dedup migrate`, or fill this one from old feeds "
            "with `scrapy dedup remember`."
        )


def over_limit(run: "RuleRun", bounds: Bounds, setting: str) -> str | None:
    """The warning for a run that met more distinct items than its history keeps."""
    total = _distinct(run.counts)
    if not bounds.max_items or total <= bounds.max_items or run.tracker is None:
        return None
    return (
        f"This run saw {total:,} items and the history keeps the last {bounds.max_items:,}, so "
        f"some will come back as new. Raise {setting} above the size of the site."
    )


def _distinct(counts: Counter[str]) -> int:
    return _recognised(counts) + counts[Status.CHANGED] + counts[Status.NEW]


def _recognised(counts: Counter[str]) -> int:
    return counts[Status.SEEN] + counts["requests_skipped"]


class Observer:
    """Watches the items of one rule, and tells what is odd about them."""

    def __init__(self, plan: Plan) -> None:
        self.is_looking = True
        """Whether `look_at` has more to learn."""
        self._rule = plan.rule
        named = {
            path for part in ("exclude", "normalize", "watch") for path in plan.spec.get(part, ())
        }
        self._unmatched = {*named, *(plan.keep or ())} - {"*"}
        self._names: list[str] | None = None
        self._changed: Counter[str] = Counter()
        self._blank: Counter[str] = Counter()
        self._said: set[str] = set()

    def look_at(self, item: Any) -> None:
        if self._names is None:
            self._names = list(paths.names(item))
        self._unmatched = {p for p in self._unmatched if paths.is_blank(paths.get(item, p))}
        self.is_looking = bool(self._unmatched)

    def incomplete_key(self, item: Any, missing: str) -> None:
        if self._is_first("incomplete key"):
            logger.warning("%s", incomplete_key(self._rule, item, missing))

    def conflict(self, item: Any) -> None:
        if self._is_first("conflict"):
            named, whole = self._rule.watched(item)
            logger.warning(
                "The key %s came again in this run, with other watched values: %s. The first copy "
                "decides, so such an item may pass as changed whenever the order differs. If the "
                "copies are different items, add the field that tells them apart to the key.",
                _brief(self._rule.compared(item)[0]),
                _brief(named or whole),
            )

    def difference(self, item: Any, comparison: Comparison, *, has_old_values: bool) -> None:
        """Note a known item whose watched values differ."""
        if has_old_values:
            self._changed.update(comparison.changes.keys())
        for path in self._rule.watch:
            if path != "*" and paths.is_blank(paths.get(item, path)):
                self._blank[path] += 1
        for path, change in comparison.changes.items():
            if path not in self._rule.watch and paths.is_blank(change["new"]):
                self._blank[path] += 1

    def at_end(self, counts: Counter[str], known: int) -> Iterator[str]:
        """What a run's items suggest, given the `known` items that its history began with."""
        total = _distinct(counts)
        blank = [(path, n) for path, n in self._blank.items() if n >= max(_ENOUGH, total * _MANY)]
        for path, count in blank:
            yield (
                f"{path!r} is blank in {count:,} of {total:,} items, and they were delivered with "
                "other values. Its selector may be broken. A condition on it, such as 'present', "
                "keeps a blank value from counting as a change."
            )
        for path in sorted(self._unmatched - self._blank.keys()):
            if self._names:
                yield (
                    f"The rule names {path!r}, but no item had a value there. "
                    f"Items have the fields {closest(path, self._names)}."
                )
        expected = min(known, total)
        if blank or expected < _ENOUGH or _recognised(counts) >= expected * _HARDLY_ANY:
            return
        if counts[Status.CHANGED] > counts[Status.NEW]:
            yield self._mass_change(counts[Status.CHANGED], total)
        else:
            yield self._burst(counts[Status.NEW], total, known)

    def _mass_change(self, changed: int, total: int) -> str:
        fields = [path for path, count in self._changed.items() if count >= changed * _MANY]
        named = " or ".join(map(repr, fields or self._rule.watch)).replace("'*'", "some field")
        return (
            f"{changed:,} of {total:,} items changed in {named}. If the whole site has changed, "
            f"all is well. If this happens on every run, stop watching that field: {_SUGGEST}, "
            "shows which ones to watch."
        )

    def _burst(self, new: int, total: int, known: int) -> str:
        compared = self._rule.fields or [
            name for name in self._names or () if not paths.is_within(name, self._rule.exclude)
        ]
        suspects = [name for name in compared if _CRAWL_TIME.search(name)]
        named = " or ".join(map(repr, suspects or self._rule.fields)) or "a compared field"
        return (
            f"{new:,} of {total:,} items are new, though the history held {known:,}. If the site "
            f"has that many new ones, all is well. If this happens on every run, {named} may "
            f"differ each time: {_SUGGEST}, tells."
        )

    def _is_first(self, topic: str) -> bool:
        is_first = topic not in self._said
        self._said.add(topic)
        return is_first


def _brief(value: Any) -> str:
    text = json.dumps(value, default=str, ensure_ascii=False, skipkeys=True)
    return text if len(text) <= 200 else f"{text[:200]}..."
