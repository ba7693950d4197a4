"""The records of feed files, seen as the crawl saw them: each under its rule."""

import re
from argparse import Namespace
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from scrapy_dedup import advice
from scrapy_dedup.cli.flags import has_rule_flags, read_items, rule_from
from scrapy_dedup.cli.target import Target
from scrapy_dedup.cli.terminal import say
from scrapy_dedup.errors import ConfigError, closest
from scrapy_dedup.history.base import History
from scrapy_dedup.identity.rule import Rule, describe

_DATE = re.compile(r"'\d{4}-\d\d-\d\d([ T]\d\d:\d\d[^']*)?'")


class Batch(NamedTuple):
    rule: Rule
    history: History
    items: list[Any]
    identities: list[bytes]


class _Record(dict[str, Any]):
    """A key function may be written for an item class, whose fields are attributes."""

    __getattr__ = dict.get


def batches(args: Namespace, target: Target) -> Iterator[Batch]:
    """The records of `args.files`. Warns once of each thing that keeps them from matching."""
    rules = _rules(args, target)
    histories = {
        kind: target.store.history(target.namespace, r[1]) for kind, r in rules.items() if r
    }
    declared = _declared_fields(rules, target)
    said: set[str] = set()

    def warn(topic: str, message: str) -> None:
        said.add(topic)
        say(message)

    for form, records in read_items(args, args.files):
        groups: dict[type, list[Any]] = {} if declared else {object: records}
        for record in records if declared else ():
            groups.setdefault(_class_of(record, declared), []).append(record)
        for kind, items in groups.items():
            if not (items and (chosen := rules[kind])):
                continue
            rule, spec = chosen
            items = list(map(_Record, items)) if "key" in spec else items
            identities = []
            for item in items:
                identity, missing = rule.identify(item)
                identities.append(identity)
                if missing and "key" not in said:
                    warn("key", advice.incomplete_key(rule, item, missing))
            if target.rules and form not in said and (doubt := _doubt(form, rule, items[0])):
                warn(form, doubt)
            yield Batch(rule, histories[kind], items, identities)


def _rules(args: Namespace, target: Target) -> Mapping[type, tuple[Rule, Any] | None]:
    if not target.rules:
        return {object: _rule_without_spider(args, target)}
    if has_rule_flags(args):
        raise ConfigError("SPIDER brings its own rule. Change it with -s, as for a crawl.")
    if args.kind is None:
        return target.rules
    by_name = {"other" if kind is object else kind.__name__: r for kind, r in target.rules.items()}
    if args.kind not in by_name:
        raise ConfigError(f"--class is one of {closest(args.kind, by_name)}, not {args.kind!r}.")
    return {object: by_name[args.kind]}


def _rule_without_spider(args: Namespace, target: Target) -> tuple[Rule, Any]:
    """The rule in the flags, or else the one that the namespace has a history for."""
    specs = [each.spec for each in target.histories()]
    specs = [spec for spec in specs if args.kind in (None, spec.get("class", "other"))]
    if has_rule_flags(args) or not specs:
        rule = rule_from(args)
        return rule, rule.spec | ({"class": args.kind} if args.kind not in (None, "other") else {})
    spec, *others = specs
    steps = [step for names in spec.get("normalize", {}).values() for step in names]
    # What a store says is never imported.
    if others or "key" in spec or any("." in step for step in steps):
        listed = ", ".join(f"[{describe(spec)}]" for spec in specs)
        raise ConfigError(f"{target.namespace!r} has {listed}. Name the rule, as with --fields.")
    return Rule(**{part: spec[part] for part in spec if part != "class"}), spec


def _declared_fields(rules: Mapping[type, object], target: Target) -> dict[type, set[Any] | None]:
    if len(rules) == 1:
        return {}

    from itemadapter import ItemAdapter

    declared: dict[type, set[Any] | None] = {}
    for kind in rules.keys() - {object}:
        names = ItemAdapter.is_item_class(kind) and ItemAdapter.get_field_names_from_class(kind)
        declared[kind] = {*names, *target.stamps} if names else None
    return declared


def _class_of(record: Any, declared: Mapping[type, set[Any] | None]) -> type:
    """A feed does not name a record's class, so its fields have to."""
    fits = [kind for kind, names in declared.items() if names is None or names >= record.keys()]
    if len(fits) > 1:
        raise ConfigError(
            f"a record with the fields {closest('', record)} could be of the classes "
            f"{closest('', sorted(kind.__name__ for kind in fits))}. Name one with --class."
        )
    return fits[0] if fits else object


def _doubt(form: str, rule: Rule, item: Any) -> str | None:
    """Why a file may not match live items."""
    as_text = {path for path, steps in rule.spec.get("normalize", {}).items() if "text" in steps}
    if rule.fields and as_text >= {*rule.fields, *rule.watch}:
        return None
    remedy = "Select fields that are text, or give them the normaliser 'text'."
    if form in ("csv", "tsv"):
        return (
            f"{form.upper()} holds only text. Where the spider yields numbers, dates, lists or "
            f"None in compared fields, these records cannot match its items. {remedy}"
        )
    if _DATE.search(repr([rule.compared(item)[0], rule.watch and rule.watched(item)])):
        return (
            "A compared value looks like a date. If the spider yields it as a date object, the "
            f"feed holds it as text, and these records cannot match its items. {remedy}"
        )
    return None
