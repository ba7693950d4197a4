"""The arguments of the commands that work on feed files."""

import argparse
import gc
from typing import Any

from scrapy_dedup.cli.flags import add_action, add_input_flags, add_rule_flags

_FILES = "JSON Lines, JSON, CSV or TSV, plain or gz/bz2/xz; - is stdin, the default"


def register(actions: Any) -> None:
    """Add these commands to the parser."""
    for add in (_unique, _mark, _diff, _suggest):
        parser = add(actions)
        parser.add_argument(
            "-o",
            "--output",
            metavar="FILE",
            help="replace this file, in place of writing to stdout",
        )
        add_input_flags(parser)


def _action(actions: Any, name: str, summary: str, *examples: str) -> argparse.ArgumentParser:
    def run(args: argparse.Namespace) -> None:
        from scrapy_dedup.cli import file_actions  # slow to import, and `-h` should be quick

        # A batch is thousands of short-lived lists and dicts, which the collector would rescan.
        thresholds = gc.get_threshold()
        gc.set_threshold(20_000)
        try:
            getattr(file_actions, name)(args)
        finally:
            gc.set_threshold(*thresholds)

    return add_action(actions, name, run, summary, *examples)


def _unique(actions: Any) -> argparse.ArgumentParser:
    parser = _action(
        actions,
        "unique",
        "drop the duplicates in feed files",
        "items.jl --fields url --normalize url=url -o items.jl",
        "prices.csv --fields sku --sort-by price:num",
        "leads.csv --fields Email --keep last --where \"item['Phone']\"",
        "today.jl --fields id --store sqlite:///seen.db --namespace jobs",
    )
    add = parser.add_argument
    add("files", nargs="*", metavar="FILE", help=_FILES)
    add("--keep", choices=["first", "last"], default="first", help="the copy that stays")
    add("--where", metavar="EXPR", help="first drop records for which Python over `item` is false")
    add("--sort", action="store_true", help="sort by the compared values")
    add(
        "--sort-by",
        action="append",
        default=[],
        metavar="PATH[:desc][:num]",
        help="sort first, which picks the copy that stays (repeatable)",
    )
    add("--merge", action="store_true", help="the files are sorted already: stream them, or fail")
    add("--duplicates", metavar="FILE", help="write the dropped copies here")
    add_rule_flags(parser)
    add = parser.add_argument_group(
        "keeping only what earlier calls have not delivered"
    ).add_argument
    add("--store", metavar="URL", help="the history, such as sqlite:///seen.db or redis://host")
    add("--namespace", metavar="NAME", help="calls with the same name share a history")
    add("--ttl", metavar="DURATION", help="how long to remember, such as 30d (default: 365d)")
    add("--max-items", metavar="N", help="remember the last N records")
    return parser


def _mark(actions: Any) -> argparse.ArgumentParser:
    parser = _action(
        actions,
        "mark",
        "keep every record, and add is_unique and group_id",
        "loans.csv --fields amount,term",
        "shops.csv --fields city --similar name=90 --normalize name=casefold",
        "places.jl --within lat=0.001 --within lon=0.001",
        "people.csv --fields zip --match \"a['name'] in b['name']\"",
    )
    parser.add_argument("files", nargs="*", metavar="FILE", help=_FILES)
    parser.add_argument("--prefix", default="", help="put this before the two added names")
    add_rule_flags(parser, watch=False)
    add = parser.add_argument_group("near-duplicates: all of these must hold as well").add_argument
    repeatable: dict[str, Any] = {"action": "append", "default": []}
    add("--within", **repeatable, metavar="PATH=GAP", help="numbers at most GAP apart (repeatable)")
    add("--similar", **repeatable, metavar="PATH=SCORE", help="text alike, 1 to 100 (repeatable)")
    add("--match", metavar="EXPR", help="Python over `a` and `b`, run on every remaining pair")
    return parser


def _diff(actions: Any) -> argparse.ArgumentParser:
    parser = _action(
        actions,
        "diff",
        "show the new, gone and changed records between two feeds",
        "monday.jl tuesday.jl --fields id --exclude fetched_at",
        "old.csv new.csv --fields sku --watch price --json",
    )
    _add_old_and_new(parser)
    parser.add_argument("--json", action="store_true", help="write one JSON object a line")
    add_rule_flags(parser)
    return parser


def _suggest(actions: Any) -> argparse.ArgumentParser:
    parser = _action(
        actions,
        "suggest",
        "propose settings from two feeds of one site",
        "monday.jl tuesday.jl",
    )
    _add_old_and_new(parser)
    return parser


def _add_old_and_new(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD", help="the earlier feed")
    parser.add_argument("new", metavar="NEW", help="the later feed")
