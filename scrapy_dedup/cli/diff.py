"""`diff`: show the new, gone and changed records between two feeds."""

from argparse import Namespace
from collections import Counter
from typing import TYPE_CHECKING, Any

from scrapy_dedup.cli import flags, target_flags
from scrapy_dedup.cli.terminal import say
from scrapy_dedup.errors import ConfigError

if TYPE_CHECKING:
    from scrapy_dedup.identity.rule import Rule


def register(actions: Any) -> None:
    """Add this command to the parser."""
    parser = flags.add_action(
        actions,
        "diff",
        run,
        "show the new, gone and changed records between two feeds",
        "monday.jl tuesday.jl --fields id --exclude fetched_at",
        "old.csv new.csv --fields sku --watch price --json",
        "monday.jl tuesday.jl --spider jobs",
    )
    flags.add_old_and_new(parser)
    parser.add_argument("--json", action="store_true", help="write one JSON object a line")
    parser.add_argument("--spider", metavar="NAME", help="use this spider's rule")
    target_flags.add_overrides(parser)
    target_flags.add_class(parser)
    parser.set_defaults(store=None, namespace=None)
    flags.add_output_flag(parser)
    flags.add_rule_flags(parser)
    flags.add_input_flags(parser, jobs=True)


def run(args: Namespace) -> None:
    """Write each difference, and a summary."""
    from scrapy_dedup.files.diff.compare import diff
    from scrapy_dedup.files.diff.report import as_json, as_text
    from scrapy_dedup.files.scan import Scan, paths_of
    from scrapy_dedup.files.writing import open_lines

    rule = _spiders_rule(args) if args.spider else flags.rule_from(args)
    named = paths_of(rule)
    scan = Scan(flags.feed_from(args, [args.old, args.new], named), rule, named)
    counts: Counter[str] = Counter()
    with open_lines(args.output) as write:
        for found in diff(scan, rule):
            counts[found.status] += 1
            write([as_json(found)] if args.json else as_text(found, rule))
    say(f"{counts['new']:,} new, {counts['gone']:,} gone, {counts['changed']:,} changed.")
    if counts["new"] and counts["gone"] and not rule.selective:
        say("Without --fields, a changed record is one new and one gone. `suggest` finds the key.")


def _spiders_rule(args: Namespace) -> "Rule":
    from scrapy_dedup.cli.target import find_target

    if flags.has_rule_flags(args):
        raise ConfigError("--spider brings its own rule. Change it with -s, as for a crawl.")
    target = find_target(args)
    with_rules = [
        kind.__name__ for kind, plan in target.plans.items() if plan and kind is not object
    ]
    if args.kind is None and len(with_rules) > 1:
        raise ConfigError(
            f"{args.spider} has several rules. Name one with --class {with_rules[0]}."
        )
    plan = target.plan_named(args.kind or next(iter(with_rules), "other"))
    if plan is None:
        raise ConfigError(f"{args.kind} has no rule: its items always pass.")
    return plan.rule
