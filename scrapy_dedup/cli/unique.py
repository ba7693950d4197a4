"""`unique`: drop the duplicates in feed files."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scrapy_dedup.cli import flags
from scrapy_dedup.cli.terminal import counted, say
from scrapy_dedup.errors import ConfigError

if TYPE_CHECKING:
    from scrapy_dedup.api.deduplicator import Deduplicator
    from scrapy_dedup.identity.rule import Rule


def register(actions: Any) -> None:
    """Add this command to the parser."""
    parser = flags.add_action(
        actions,
        "unique",
        run,
        "drop the duplicates in feed files",
        "items.jl --fields url --normalize url=url -o items.jl",
        "prices.csv --fields sku --sort-by price:num --normalize price=price",
        "leads.csv --fields Email --keep last --where \"item['Phone']\"",
        "today.jl --fields id --store sqlite:///seen.db --namespace jobs",
    )
    flags.add_files(parser)
    add = parser.add_argument
    add("--keep", choices=["first", "last"], default="first", help="the copy that stays")
    add("--where", metavar="EXPR", help="first drop records for which Python over `item` is false")
    add("--sort", action="store_true", help="sort by the compared values")
    add(
        "--sort-by",
        action="append",
        default=[],
        metavar="PATH[:desc][:num]",
        help="sort first, which picks the copy that stays (repeatable); dates sort as dates, and "
        ":dmy, :mdy or :text in place of :num says how to read them",
    )
    add("--merge", action="store_true", help="the files are sorted already: stream them, or fail")
    add("--duplicates", metavar="FILE", help="write the dropped copies here")
    flags.add_output_flag(parser)
    flags.add_rule_flags(parser)
    _add_history_flags(parser)
    flags.add_input_flags(parser, jobs=True)


def run(args: Namespace) -> None:
    """Write the records that stay, and a summary."""
    from scrapy_dedup.files.expressions import Expression
    from scrapy_dedup.files.scan import Scan, paths_of
    from scrapy_dedup.files.sorting.order import Column, Order
    from scrapy_dedup.files.unique import unique

    rule = flags.rule_from(args)
    columns = [Column.parse(text) for text in args.sort_by]
    where = None
    if args.where is not None:
        where = Expression("--where", args.where)
    history = _history(args, rule)
    if args.duplicates and _place(args.duplicates) == _place(args.output or "-"):
        raise ConfigError(f"--duplicates {args.duplicates} is the output too. Name another file.")

    named = [*paths_of(rule), *(column.path for column in columns)]
    feed = flags.feed_to_rewrite(args, named)
    order = None
    if args.sort or args.merge or columns:
        by_rule = rule if args.sort or not columns else None
        order = Order(by_rule, columns, flags.view_from(args), is_table=feed.table is not None)
    scan = Scan(feed, rule, named, where)
    counts = unique(
        scan,
        history,
        output=args.output,
        duplicates=args.duplicates,
        order=order,
        merge=args.merge,
        keep_last=args.keep == "last",
    )

    dropped = "repeated or seen before" if history else "dropped as duplicates"
    summary = f"{counted(scan.read, 'record')}: {counts.kept:,} kept, {counts.dropped:,} {dropped}"
    if where:
        summary += f", {scan.read - counts.kept - counts.dropped:,} filtered out"
    say(f"{summary}.")


def _add_history_flags(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("keeping only what earlier calls have not delivered")
    add = group.add_argument
    add("--store", metavar="URL", help="the history, such as sqlite:///seen.db or redis://host")
    add("--namespace", metavar="NAME", help="calls with the same name share a history")
    add("--ttl", metavar="DURATION", help="how long to remember, such as 30d (default: 365d)")
    add("--max-items", metavar="N", help="remember the last N records")


def _history(args: Namespace, rule: Rule) -> Deduplicator | None:
    if args.store is None:
        for name in ("namespace", "ttl", "max_items", "watch"):
            if getattr(args, name) is not None:
                flag = f"--{name.replace('_', '-')}"
                raise ConfigError(f"{flag} needs a history. Add, say, --store sqlite:///seen.db.")
        return None
    if not args.namespace:
        raise ConfigError("--store needs a name for this history. Add, say, --namespace jobs.")

    from scrapy_dedup.api.deduplicator import Deduplicator

    return Deduplicator(
        rule, store=args.store, namespace=args.namespace, ttl=args.ttl, max_items=args.max_items
    )


def _place(path: str) -> Path | None:
    return None if path == "-" else Path(path).resolve()
