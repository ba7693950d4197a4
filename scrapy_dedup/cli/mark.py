"""`mark`: keep every record, and say which belong together."""

from __future__ import annotations

from argparse import Namespace
from typing import TYPE_CHECKING, Any

from scrapy_dedup.cli import flags
from scrapy_dedup.cli.terminal import counted, say
from scrapy_dedup.errors import ConfigError, DedupError

if TYPE_CHECKING:
    from decimal import Decimal

    from scrapy_dedup.files.mark import Grouping


def register(actions: Any) -> None:
    """Add this command to the parser."""
    parser = flags.add_action(
        actions,
        "mark",
        run,
        "keep every record, and add is_unique and group_id",
        "loans.csv --fields amount,term",
        "shops.csv --fields city --similar name=90 --normalize name=casefold",
        "places.jl --within lat=0.001 --within lon=0.001",
        "people.csv --fields zip --match \"a['name'] in b['name']\"",
    )
    flags.add_files(parser)
    parser.add_argument("--prefix", default="", help="put this before the two added names")
    flags.add_output_flag(parser)
    flags.add_rule_flags(parser, watch=False)
    group = parser.add_argument_group(
        "near-duplicates: all of these must hold as well (needs the extra `near`)"
    )
    add = group.add_argument
    repeatable: dict[str, Any] = {"action": "append", "default": []}
    add("--within", **repeatable, metavar="PATH=GAP", help="numbers at most GAP apart (repeatable)")
    add("--similar", **repeatable, metavar="PATH=SCORE", help="text alike, 1 to 100 (repeatable)")
    add("--match", metavar="EXPR", help="Python over `a` and `b`, run on every remaining pair")
    flags.add_input_flags(parser, jobs=True)


def run(args: Namespace) -> None:
    """Write all records with their marks, and a summary."""
    from scrapy_dedup.files.mark import mark
    from scrapy_dedup.files.scan import Scan, paths_of

    within = dict(map(_gap, args.within))
    similar = dict(map(_score, args.similar))
    rule = flags.rule_from(args)
    grouping = None
    has_key = True
    if within or similar or args.match is not None:
        grouping = _nearness(args, within, similar)
        has_key = bool(args.fields or args.key or args.exclude)

    named = [*paths_of(rule), *within, *similar]
    scan = Scan(flags.feed_to_rewrite(args, named), rule if has_key else None, named)
    counts = mark(scan, grouping, output=args.output, prefix=args.prefix)
    grouped = f"{scan.read - counts.unique:,} in {counted(counts.groups, 'group')}"
    say(f"{counted(scan.read, 'record')}: {counts.unique:,} unique, {grouped}.")


def _nearness(args: Namespace, within: dict[str, Decimal], similar: dict[str, float]) -> Grouping:
    from scrapy_dedup.files.expressions import Expression

    try:
        from scrapy_dedup.files.near.groups import Nearness
    except ModuleNotFoundError as error:
        raise DedupError(
            f"--within, --similar and --match need {error.name}, which is not installed. "
            "Run: pip install numpy rapidfuzz"
        ) from None

    match = None
    if args.match is not None:
        match = Expression("--match", args.match, "a, b")
    return Nearness(flags.view_from(args), within=within, similar=similar, match=match)


def _gap(text: str) -> tuple[str, Decimal]:
    from scrapy_dedup.files.numbers import plain_number

    path, value = flags.assignment("--within", text, "price=0.5")
    gap = plain_number(value)
    if gap is None or gap < 0:
        raise ConfigError(f"--within {text!r} needs a number of 0 or more, such as price=0.5.")
    return path, gap


def _score(text: str) -> tuple[str, float]:
    from scrapy_dedup.files.numbers import plain_number

    path, value = flags.assignment("--similar", text, "name=90")
    score = plain_number(value)
    if score is None or not 1 <= score <= 100:
        raise ConfigError(f"--similar {text!r} needs a number from 1 to 100, such as name=90.")
    return path, float(score)
