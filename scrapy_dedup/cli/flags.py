"""What several actions share: what makes two records the same, and how to read files."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from scrapy_dedup.cli.terminal import progress
from scrapy_dedup.errors import ConfigError

if TYPE_CHECKING:
    from scrapy_dedup.files.feed import Feed
    from scrapy_dedup.identity.rule import Rule


def add_action(
    actions: Any, name: str, run: Callable[[argparse.Namespace], None], summary: str, *examples: str
) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = actions.add_parser(
        name,
        help=summary,
        description=f"{summary[0].upper()}{summary[1:]}.",
        epilog="examples:" + "".join(f"\n  %(prog)s {example}" for example in examples),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.set_defaults(run=run)
    return parser


def add_rule_flags(parser: argparse.ArgumentParser, *, watch: bool = True) -> None:
    group = parser.add_argument_group("what makes two records the same (default: all fields)")
    paths: dict[str, Any] = {"action": "extend", "type": _paths, "metavar": "A,B"}
    group.add_argument("--fields", **paths, help="paths that identify a record")
    group.add_argument("--exclude", **paths, help="paths to leave out")
    group.add_argument(
        "--normalize",
        action="append",
        metavar="PATH=NAME[,NAME]",
        help="strip, spaces, casefold, nfkc, url, text, unordered, slice:START:STOP, round:DIGITS "
        "or a function's import path; the path * is every string (repeatable)",
    )
    group.add_argument("--key", metavar="EXPR", help="Python over `item`, in place of --fields")
    group.add_argument(
        "--on-missing",
        choices=["all-fields", "empty", "error"],
        help="how a record with an incomplete key is compared (default: all-fields)",
    )
    if watch:
        group.add_argument("--watch", **paths, help="paths whose change counts for a known record")
    parser.set_defaults(watch=None)


def has_rule_flags(args: argparse.Namespace) -> bool:
    return any((args.fields, args.exclude, args.normalize, args.key, args.on_missing, args.watch))


def rule_from(args: argparse.Namespace) -> Rule:
    from scrapy_dedup.files.expressions import Expression
    from scrapy_dedup.identity.rule import Rule

    return Rule(
        fields=args.fields,
        exclude=args.exclude,
        normalize=normalizers_from(args),
        key=None if args.key is None else Expression("--key", args.key),
        on_missing=args.on_missing or "all-fields",
        watch=args.watch,
    )


def normalizers_from(args: argparse.Namespace) -> dict[str, list[str]]:
    steps: dict[str, list[str]] = {}
    for text in args.normalize or ():
        path, names = assignment("--normalize", text, "url=url or name=strip,casefold")
        steps.setdefault(path, []).extend(name.strip() for name in names.split(","))
    return steps


def assignment(flag: str, text: str, example: str) -> tuple[str, str]:
    """The two sides of PATH=VALUE."""
    path, _, value = (part.strip() for part in text.rpartition("="))
    if not path or not value:
        raise ConfigError(f"{flag} {text!r} needs a path and a value, such as {example}.")
    return path, value


def add_input_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading files")
    group.add_argument(
        "--format", choices=["csv", "tsv", "json", "jsonl"], help="default: told by the content"
    )
    group.add_argument(
        "--delimiter", type=_delimiter, metavar="CHAR", help="of CSV (default: , ; | or tab)"
    )
    group.add_argument("--encoding", metavar="NAME", help="such as cp1252 (default: utf-8)")


def feed_from(args: argparse.Namespace, paths: Sequence[str]) -> Feed:
    from scrapy_dedup.files.feed import Feed

    return Feed(
        paths,
        encoding=args.encoding,
        delimiter=args.delimiter,
        format=args.format,
        progress=progress,
    )


def read_items(
    args: argparse.Namespace, paths: Sequence[str]
) -> Iterator[tuple[str, list[dict[str, Any]]]]:
    """Batches of at most 1,000 items, each with its format: "csv", "json" or "jsonl".

    Each file is read on its own, with a progress bar, so formats can be mixed. "-" is stdin.
    """
    for path in paths:
        feed = feed_from(args, [path])
        for batch in feed.batches():
            yield feed.format, batch.parse(None)


def _paths(text: str) -> list[str]:
    paths = [path.strip().replace("\0", ",") for path in text.replace("\\,", "\0").split(",")]
    if not any(paths):
        raise argparse.ArgumentTypeError(f"{text!r} names no path. Write, say, url,seller.id")
    return list(filter(None, paths))


def _delimiter(text: str) -> str:
    text = "\t" if text in ("tab", "\\t") else text
    if len(text) != 1 or text in '"\r\n':
        raise argparse.ArgumentTypeError(f"{text!r} is no delimiter. Give one character, or 'tab'")
    return text
