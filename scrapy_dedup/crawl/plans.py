"""The settings that say what makes items the same, and what is tracked about them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from scrapy.settings import BaseSettings

from scrapy_dedup.crawl import reading
from scrapy_dedup.engine.conditions import parse_conditions
from scrapy_dedup.engine.plan import Plan
from scrapy_dedup.errors import ConfigError, closest
from scrapy_dedup.identity.arguments import read_paths
from scrapy_dedup.identity.functions import resolve
from scrapy_dedup.identity.rule import Rule
from scrapy_dedup.options import parse_count

RULE_PARTS = ("fields", "key", "exclude", "normalize", "on_missing", "watch")
TRACKING_PARTS = ("keep", "changes_field", "change_if", "gone_after")
PARTS = RULE_PARTS + TRACKING_PARTS


def read_plans(settings: BaseSettings, stamps: list[str]) -> dict[type, Plan | None]:
    """The plan for each item class. That of the top-level settings stands under `object`."""
    parts: dict[str, Any] = {}
    # One part at a time, so that an error names the setting that caused it.
    for part in PARTS:
        value = reading.read(settings, part.upper(), reading.data)
        if value is not None:
            parts[part] = value
            with reading.blaming(f"DEDUP_{part.upper()}", settings[f"DEDUP_{part.upper()}"]):
                _plan(parts, stamps)

    def parse_rules(value: Any) -> dict[type, Plan | None]:
        return _plans_by_class(reading.data(value), stamps)

    return {object: _plan(parts, stamps), **reading.read(settings, "RULES", parse_rules, {})}


def _plans_by_class(entries: Any, stamps: list[str]) -> dict[type, Plan | None]:
    if not isinstance(entries, Mapping):
        raise ConfigError("map item classes to rules, as {'shop.items.Offer': {'fields': ['id']}}.")
    classes = {resolve(name): parts for name, parts in entries.items()}
    names = [getattr(kind, "__name__", None) for kind in classes]
    plans: dict[type, Plan | None] = {}
    for kind, parts in classes.items():
        if not isinstance(kind, type) or kind is object or not isinstance(parts, Mapping | None):
            raise ConfigError(f"give an item class and a dict or None, not {kind!r}: {parts!r}.")
        if parts is None:
            plans[kind] = None
            continue
        # The bare name, so that moving a class to another module keeps its history.
        name = kind.__name__
        if names.count(name) > 1:
            name = f"{kind.__module__}.{kind.__qualname__}"
        plan = _plan(parts, stamps)
        plans[kind] = replace(plan, spec={**plan.spec, "class": name})
    return plans


def _plan(parts: Mapping[str, Any], stamps: list[str]) -> Plan:
    for part in parts:
        if part not in PARTS:
            raise ConfigError(f"a rule has no {part!r}, only {closest(str(part), PARTS)}.")
    rule_parts = {part: parts[part] for part in RULE_PARTS if part in parts}
    rule = Rule(**rule_parts)
    changes_field = _changes_field(parts.get("changes_field"), rule, stamps)
    if changes_field:
        stamps = [*stamps, changes_field]
    for stamp in stamps:
        if stamp in rule.fields or stamp in rule.watch:
            raise ConfigError(f"{stamp!r} is a stamp, and stamps are never compared. Rename it.")
    # Stamps are left out of the hash, but not named in the spec: adding one resets nothing.
    rule_parts["exclude"] = [*rule.exclude, *stamps]
    keep = read_paths(parts.get("keep"))
    conditions = parse_conditions(parts.get("change_if") or {}, rule)
    gone_after = parts.get("gone_after")
    if gone_after is not None:
        gone_after = parse_count(gone_after)
    keeps_values = keep or changes_field or conditions or gone_after
    return Plan(
        rule=Rule(**rule_parts),
        spec=rule.spec,
        keep=keep if keeps_values else None,
        conditions=conditions,
        gone_after=gone_after,
        changes_field=changes_field,
        stamps=tuple(stamps),
    )


def _changes_field(value: Any, rule: Rule, stamps: list[str]) -> str | None:
    if value is None:
        return None
    field = reading.text(value)
    if field in stamps:
        raise ConfigError(f"{field!r} already holds another stamp. Give each its own field.")
    if not rule.watch:
        raise ConfigError(
            "this rule watches nothing, so no item has changes. Name the paths in DEDUP_WATCH, "
            "or as 'watch' in the same entry of DEDUP_RULES."
        )
    return field
