"""Comparing an item with the kept values of its last delivered version."""

from typing import Any, NamedTuple

from scrapy_dedup.engine.conditions import Effect
from scrapy_dedup.engine.kept import Kept
from scrapy_dedup.engine.plan import Plan
from scrapy_dedup.errors import ItemError
from scrapy_dedup.identity import paths
from scrapy_dedup.identity.differences import differs, unequal_paths, watched_value
from scrapy_dedup.identity.items import as_dict
from scrapy_dedup.identity.rule import Rule

Changes = dict[str, dict[str, Any]]
"""{path: {"old": ..., "new": ...}}"""


class Comparison(NamedTuple):
    counts: bool
    """Whether the item passes as changed."""
    changes: Changes
    references: dict[str, Any] | None = None
    """The references to store, with the item if it counts, or else with the old values."""
    has_moved: bool = False
    """Whether a reference moved, though nothing counts."""


def compare(plan: Plan, old: Kept | None, item: Any) -> Comparison:
    """What differs in an item whose digest is not that of its entry."""
    rule = plan.rule
    if old is None:
        return _without_old_values(rule, item)
    try:
        before = rule.watched(old.values)
    except ItemError:  # a normaliser needs a type that did not survive being kept
        return _without_old_values(rule, item)
    after = rule.watched(item)
    changes: Changes = {
        path: {"old": paths.get(old.values, path), "new": paths.get(item, path)}
        for path in unequal_paths(before, after)
        if not paths.is_within(path, plan.conditions)
    }
    if not plan.conditions:
        return Comparison(bool(changes) or not old.references, changes)

    counts = bool(changes)
    old_references = old.references or {}
    unmoved = {}
    moved = {}
    for path, condition in plan.conditions.items():
        delivered = [paths.get(old.values, path), watched_value(before, path)]
        reference = old_references.get(path, delivered)
        current = [paths.get(item, path), watched_value(after, path)]
        if not differs(reference[1], current[1]):
            continue
        effect = condition(reference[1], current[1])
        if effect is Effect.BLANK:
            unmoved[path] = reference
            continue
        changes[path] = {"old": reference[0], "new": current[0]}
        if effect is Effect.COUNTS:
            counts = True
        elif effect is Effect.OTHER_WAY:
            moved[path] = current
    if counts:
        return Comparison(True, changes, unmoved or None)
    return Comparison(False, {}, old_references | moved, bool(moved))


def _without_old_values(rule: Rule, item: Any) -> Comparison:
    watched = [path for path in rule.watch if path != "*"]
    if "*" in rule.watch:
        fields = as_dict(rule.whole(item)) or {}
        watched += [str(name) for name in fields if fields[name] is not None]
    changes = {path: {"new": paths.get(item, path)} for path in watched if path not in rule.fields}
    return Comparison(True, changes)
