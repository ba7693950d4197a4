"""What several actions share: what makes two records the same, and how to read files."""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from scrapy_dedup.cli.terminal import progress, say
from scrapy_dedup.errors import ConfigError

if TYPE_CHECKING:
    from scrapy_dedup.files.reading.feed import Feed
    from scrapy_dedup.identity.rule import Rule

_BATCH = 1000
_UNESCAPED_COMMA = re.compile(r"(?<!\\),")


def add_action(
    actions: Any, name: str, run: Callable[[argparse.Namespace], None], summary: str, *examples: str
) -> argparse.ArgumentParser:
    """Add a command that calls `run`. Each example is what follows the command's name."""
    parser: argparse.ArgumentParser = actions.add_parser(
        name,
        help=summary,
        description=f"{summary[0].upper()}{summary[1:]}.",
        epilog="examples:" + "".join(f"\n  %(prog)s {example}" for example in examples),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.set_defaults(run=run)
    return parser


def add_files(parser: argparse.ArgumentParser) -> None:
    """Add any number of inputs, for `feed_to_rewrite`."""
    parser.add_argument(
        "files",
        nargs="*",
        metavar="FILE",
        help="JSON Lines, JSON, CSV or TSV, plain or compressed; - is stdin, the default",
    )


def add_old_and_new(parser: argparse.ArgumentParser) -> None:
    """Add the two inputs of a command that compares."""
    parser.add_argument("old", metavar="OLD", help="the earlier feed")
    parser.add_argument("new", metavar="NEW", help="the later feed")


def add_output_flag(parser: argparse.ArgumentParser) -> None:
    """Add `-o`."""
    parser.add_argument(
        "-o", "--output", metavar="FILE", help="replace this file, in place of writing to stdout"
    )


def add_rule_flags(parser: argparse.ArgumentParser, *, watch: bool = True) -> None:
    """Add the flags that `rule_from` reads."""
    group = parser.add_argument_group("what makes two records the same (default: all fields)")
    paths: dict[str, Any] = {"action": "extend", "type": _paths, "metavar": "A,B"}
    group.add_argument("--fields", **paths, help="paths that identify a record")
    group.add_argument("--exclude", **paths, help="paths to leave out")
    group.add_argument(
        "--normalize",
        action="append",
        metavar="PATH=NAME[,NAME]",
        help="strip, spaces, casefold, nfkc, url, no-fragment, drop-param:NAME, price, text, "
        "unordered, slice:START:STOP, round:DIGITS or a function's import path; the path * is "
        "every string (repeatable)",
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
    """Whether any of the flags of `add_rule_flags` was given."""
    return any((args.fields, args.exclude, args.normalize, args.key, args.on_missing, args.watch))


def rule_from(args: argparse.Namespace) -> Rule:
    """The rule in the flags. Raises ConfigError."""
    from scrapy_dedup.files.expressions import Expression
    from scrapy_dedup.identity.rule import Rule

    key = None
    if args.key is not None:
        key = Expression("--key", args.key)
    return Rule(
        fields=args.fields,
        exclude=args.exclude,
        normalize=_normalizers(args),
        key=key,
        on_missing=args.on_missing or "all-fields",
        watch=args.watch,
    )


def view_from(args: argparse.Namespace) -> Rule:
    """Normalises as the rule does but excludes nothing, for the paths to sort or match by."""
    from scrapy_dedup.identity.rule import Rule

    return Rule(normalize=_normalizers(args))


def assignment(flag: str, text: str, example: str) -> tuple[str, str]:
    """The two sides of PATH=VALUE."""
    path, _, value = map(str.strip, text.rpartition("="))
    if not path or not value:
        raise ConfigError(f"{flag} {text!r} needs a path and a value, such as {example}.")
    return path, value


def add_input_flags(parser: argparse.ArgumentParser, *, jobs: bool = False) -> None:
    """Add the flags that say how to read files; with `jobs`, also on how many cores."""
    add = parser.add_argument_group("reading files").add_argument
    add("--format", choices=["csv", "tsv", "json", "jsonl"], help="default: told by the content")
    add("--encoding", metavar="NAME", help="such as cp1252 (default: utf-8)")
    add("--delimiter", type=_delimiter, metavar="CHAR", help="of CSV (default: , ; | or tab)")
    add(
        "--header",
        type=_header_lines,
        metavar="LINE[,LINE]",
        help="of CSV: the line of the header, and of any later one; 0 if there is none",
    )
    add(
        "--quoting",
        choices=["standard", "none"],
        help="of CSV: whether double quotes can enclose a cell (default: standard)",
    )
    if jobs:
        add("--jobs", type=_jobs, metavar="N", help="the cores to use (default: all, up to 4)")
    parser.set_defaults(jobs=None)


def feed_from(args: argparse.Namespace, paths: Sequence[str], columns: Sequence[str] = ()) -> Feed:
    """The files in `paths`. A CSV header is matched to `columns` in any letter case."""
    from scrapy_dedup.files.reading.csv_start import CsvOptions
    from scrapy_dedup.files.reading.feed import Feed

    return Feed(
        paths,
        encoding=args.encoding,
        format=args.format,
        csv=CsvOptions(args.delimiter, args.quoting, args.header, columns),
        jobs=args.jobs,
        progress=progress,
    )


def feed_to_rewrite(args: argparse.Namespace, columns: Sequence[str]) -> Feed:
    """The inputs of a command whose output has their format."""
    from scrapy_dedup.files.reading.feed import KINDS
    from scrapy_dedup.files.reading.source import format_suffix

    if not args.files and sys.stdin.isatty():
        raise ConfigError("there is nothing to read. Name a FILE, or pipe one in.")
    feed = feed_from(args, args.files or ["-"], columns)
    kind = KINDS.get(format_suffix(args.output or ""))
    if kind and feed.format and not feed.format.startswith(kind):
        say(f"{args.output} will hold {feed.format.upper()}: the output has the input's format.")
    return feed


def read_items(
    args: argparse.Namespace, paths: Sequence[str], columns: Sequence[str] = ()
) -> Iterator[tuple[str, list[dict[str, Any]]]]:
    """Batches of at most 1,000 items, each with its format: "csv", "json" or "jsonl".

    Each file is read on its own, with a progress bar, so formats can be mixed. "-" is stdin.
    A CSV column that `columns` names in another letter case goes by that name.
    """
    from scrapy_dedup.files.records import Batch

    for path in paths:
        feed = feed_from(args, [path], columns)
        # Sending items between processes would take as long as parsing them.
        with feed.map(Batch.items, parallel=False) as (batches,):
            for _, items in batches:
                for start in range(0, len(items), _BATCH):
                    yield feed.format, items[start : start + _BATCH]


def _normalizers(args: argparse.Namespace) -> dict[str, list[str]]:
    steps: dict[str, list[str]] = {}
    for text in args.normalize or ():
        path, names = assignment("--normalize", text, "url=url or name=strip,casefold")
        steps.setdefault(path, []).extend(name.strip() for name in names.split(","))
    return steps


def _paths(text: str) -> list[str]:
    paths = [path.strip().replace("\\,", ",") for path in _UNESCAPED_COMMA.split(text)]
    if not any(paths):
        raise argparse.ArgumentTypeError(f"{text!r} names no path. Write, say, url,seller.id")
    return list(filter(None, paths))


def _delimiter(text: str) -> str:
    if text in ("tab", "\\t"):
        return "\t"
    if len(text) != 1 or text in '"\r\n':
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a valid delimiter. Give one character, or 'tab'"
        )
    return text


def _header_lines(text: str) -> list[int]:
    if text == "0":
        return []
    if not re.fullmatch(r"[1-9]\d*(,[1-9]\d*)*", text):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a line number. Write, say, 3, or 1,22 for two headers, or 0 for none"
        )
    return sorted(set(map(int, text.split(","))))


def _jobs(text: str) -> int:
    if not re.fullmatch(r"[1-9]\d?", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 1 to 99")
    return int(text)
