"""The records of feed files, seen as the crawl saw them: each under its rule."""

from argparse import Namespace
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from scrapy_dedup.cli import flags
from scrapy_dedup.cli.target import Target, find_target
from scrapy_dedup.cli.terminal import say
from scrapy_dedup.engine import diagnostics
from scrapy_dedup.engine.plan import Plan
from scrapy_dedup.errors import ConfigError, closest
from scrapy_dedup.files.scan import paths_of
from scrapy_dedup.identity.normalizers import built_in
from scrapy_dedup.identity.record import Record
from scrapy_dedup.identity.rule import Rule
from scrapy_dedup.identity.specs import describe


class Batch(NamedTuple):
    plan: Plan
    form: str
    """How the feed spells values: "json" or "csv"."""
    items: list[Any]
    identities: list[bytes]


def target_for_files(args: Namespace, *, needs_files: bool = True) -> Target:
    if args.namespace and args.spider:  # --namespace stands for SPIDER, so this is a file
        args.files = [args.spider, *args.files]
        args.spider = None
    if needs_files and not args.files:
        raise ConfigError("give SPIDER and then a FILE.")
    return find_target(args)


def batches(args: Namespace, target: Target) -> Iterator[Batch]:
    """The records of `args.files`. Warns once of an incomplete key."""
    plans = _plans(args, target)
    declared = _declared_fields(plans)
    columns = [path for plan in plans.values() if plan for path in paths_of(plan.rule)]
    columns += [name for names in declared.values() for name in names or ()]
    has_warned = False
    for file_format, records in flags.read_items(args, args.files, columns):
        form = "json" if file_format.startswith("json") else "csv"
        for kind, items in _by_class(records, declared, form).items():
            plan = plans[kind]
            if plan is None or not items:
                continue
            if "key" in plan.spec:
                items = [Record(item) for item in items]
            found = [plan.rule.identify(item) for item in items]
            for item, (_, missing) in zip(items, found, strict=True):
                if missing and not has_warned:
                    has_warned = True
                    say(diagnostics.incomplete_key(plan.rule, item, missing))
            yield Batch(plan, form, items, [identity for identity, _ in found])


def _plans(args: Namespace, target: Target) -> Mapping[type, Plan | None]:
    if not target.plans:
        return {object: _plan_without_spider(args, target)}
    if flags.has_rule_flags(args):
        raise ConfigError("SPIDER brings its own rule. Change it with -s, as for a crawl.")
    if args.kind is None:
        return target.plans
    return {object: target.plan_named(args.kind)}


def _plan_without_spider(args: Namespace, target: Target) -> Plan:
    """The rule in the flags, or else the one that the namespace has a history for."""
    specs = [each.spec for each in target.histories()]
    specs = [spec for spec in specs if args.kind in (None, spec.get("class", "other"))]
    if flags.has_rule_flags(args) or not specs:
        rule = flags.rule_from(args)
        if args.kind in (None, "other"):
            return Plan(rule=rule, spec=rule.spec)
        return Plan(rule=rule, spec={**rule.spec, "class": args.kind})
    spec, *others = specs
    steps = [step for names in spec.get("normalize", {}).values() for step in names]
    # What a store says is never imported.
    if others or "key" in spec or not all(map(built_in, steps)):
        listed = ", ".join(f"[{describe(spec)}]" for spec in specs)
        raise ConfigError(f"{target.namespace!r} has {listed}. Name the rule, as with --fields.")
    parts = {part: value for part, value in spec.items() if part != "class"}
    return Plan(rule=Rule(**parts), spec=spec)


def _declared_fields(plans: Mapping[type, Plan | None]) -> dict[type, set[Any] | None]:
    if len(plans) == 1:
        return {}

    from itemadapter import ItemAdapter

    stamps = {stamp for plan in plans.values() if plan for stamp in plan.stamps}
    declared: dict[type, set[Any] | None] = {}
    for kind in plans.keys() - {object}:
        names = ItemAdapter.is_item_class(kind) and ItemAdapter.get_field_names_from_class(kind)
        declared[kind] = {*names, *stamps} if names else None
    return declared


def _by_class(
    records: list[Any], declared: Mapping[type, set[Any] | None], form: str
) -> dict[type, list[Any]]:
    """A feed does not name a record's class, so its fields have to."""
    if not declared:
        return {object: records}
    groups: dict[type, list[Any]] = {}
    for record in records:
        # A CSV row has an empty cell for each field of the other classes.
        fields = {name for name, value in record.items() if form == "json" or value != ""}
        fits = [kind for kind, names in declared.items() if names is None or names >= fields]
        if len(fits) > 1:
            raise ConfigError(
                f"a record with the fields {closest('', record)} could be of the classes "
                f"{closest('', sorted(kind.__name__ for kind in fits))}. Name one with --class."
            )
        groups.setdefault(fits[0] if fits else object, []).append(record)
    return groups
