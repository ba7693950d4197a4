"""The file commands, from their arguments to their summary line."""

import json
import sys
from argparse import Namespace
from collections import Counter
from decimal import Decimal
from pathlib import Path
from typing import Any

from scrapy_dedup.cli import flags
from scrapy_dedup.cli.terminal import printable, say
from scrapy_dedup.deduplicator import Deduplicator
from scrapy_dedup.errors import ConfigError, ItemError
from scrapy_dedup.files import diff as diffing
from scrapy_dedup.files import mark as marking
from scrapy_dedup.files import order
from scrapy_dedup.files import unique as uniquing
from scrapy_dedup.files.expressions import Expression
from scrapy_dedup.files.feed import SUFFIXES, Feed
from scrapy_dedup.files.keys import Keys
from scrapy_dedup.files.output import open_text
from scrapy_dedup.files.source import format_suffix
from scrapy_dedup.identity import paths
from scrapy_dedup.identity.rule import Rule

_SHOWN = 200
"""The characters of a record or value that `diff` shows."""


def unique(args: Namespace) -> None:
    rule = flags.rule_from(args)
    columns = [order.Column.parse(text) for text in args.sort_by]
    where = None if args.where is None else Expression("--where", args.where)
    dedup = _deduplicator(args, rule)
    if args.duplicates and _place(args.duplicates) == _place(args.output or "-"):
        raise ConfigError(f"--duplicates {args.duplicates} is the output too. Name another file.")
    feed = _feed(args)
    keys = Keys(feed, rule, [column.path for column in columns])
    by_rule = rule if args.sort or (args.merge and not columns) else None
    counts = uniquing.unique(
        feed,
        keys,
        dedup,
        output=args.output,
        duplicates=args.duplicates,
        where=where,
        order=order.sort_key(feed, by_rule, columns, _view(args)) if by_rule or columns else None,
        merge=args.merge,
        keep_last=args.keep == "last",
    )
    dropped = "repeated or seen before" if args.store else "dropped as duplicates"
    filtered = f", {keys.read - counts.kept - counts.dropped:,} filtered out" if where else ""
    say(f"{_count(keys.read)}: {counts.kept:,} kept, {counts.dropped:,} {dropped}{filtered}.")


def mark(args: Namespace) -> None:
    within = dict(_limit("--within", text, "price=0.5", 0, None) for text in args.within)
    similar = dict(_limit("--similar", text, "name=90", 1, 100) for text in args.similar)
    rule, near = flags.rule_from(args), None
    if within or similar or args.match is not None:
        from scrapy_dedup.files.near import Nearness  # numpy is slow to import

        near = Nearness(
            _view(args),
            keyed=bool(rule.selective or args.exclude or args.fields),
            within=within,
            similar={path: float(score) for path, score in similar.items()},
            match=None if args.match is None else Expression("--match", args.match, "a, b"),
        )
    feed = _feed(args)
    keys = Keys(feed, rule, [*within, *similar])
    counts = marking.mark(feed, keys, near, output=args.output, prefix=args.prefix)
    grouped = f"{keys.read - counts.unique:,} in {_count(counts.groups, 'group')}"
    say(f"{_count(keys.read)}: {counts.unique:,} unique, {grouped}.")


def diff(args: Namespace) -> None:
    rule = flags.rule_from(args)
    feed = flags.feed_from(args, [args.old, args.new])
    counts: Counter[str] = Counter()
    with open_text(args.output) as write:
        for found in diffing.diff(feed, Keys(feed, rule)):
            counts[found.status] += 1
            lines = [_as_json(found)] if args.json else map(printable, _as_text(found, rule))
            write("".join(f"{line}\n" for line in lines))
    say(", ".join(f"{counts[status]:,} {status}" for status in ("new", "gone", "changed")) + ".")
    if counts["new"] and counts["gone"] and not rule.selective:
        say("Without --fields, a changed record is one new and one gone. `suggest` finds the key.")


def suggest(args: Namespace) -> None:
    from scrapy_dedup.files.suggest import suggest  # numpy is slow to import

    with open_text(args.output) as write:
        lines = suggest(flags.feed_from(args, [args.old, args.new]))
        write("".join(f"{printable(line)}\n" for line in lines))


def _feed(args: Namespace) -> Feed:
    if not args.files and sys.stdin.isatty():
        raise ConfigError("there is nothing to read. Name a FILE, or pipe one in.")
    feed = flags.feed_from(args, args.files or ["-"])
    kind = SUFFIXES.get(format_suffix(args.output or ""))
    if kind and feed.format and not feed.format.startswith(kind):
        say(f"{args.output} will hold {feed.format.upper()}: the output has the input's format.")
    return feed


def _view(args: Namespace) -> Rule:
    """Normalises as the rule does but excludes nothing, for the paths to sort or match by."""
    return Rule(normalize=flags.normalizers_from(args))


def _deduplicator(args: Namespace, rule: Rule) -> Deduplicator:
    if args.store is None:
        for name in ("namespace", "ttl", "max_items", "watch"):
            if getattr(args, name) is not None:
                flag = f"--{name.replace('_', '-')}"
                raise ConfigError(f"{flag} needs a history. Add, say, --store sqlite:///seen.db.")
        return Deduplicator(rule)
    if not args.namespace:
        raise ConfigError("--store needs a name for this history. Add, say, --namespace jobs.")
    return Deduplicator(
        rule, store=args.store, namespace=args.namespace, ttl=args.ttl, max_items=args.max_items
    )


def _limit(flag: str, text: str, example: str, low: int, high: int | None) -> tuple[str, Decimal]:
    path, value = flags.assignment(flag, text, example)
    try:
        limit = order.number(value, path)
    except ItemError:
        limit = None
    if limit is None or limit < low or (high and limit > high):
        span = f"from {low} to {high}" if high else f"of {low} or more"
        raise ConfigError(f"{flag} {text!r} needs a number {span}, such as {example}.")
    return path, limit


def _as_json(found: diffing.Difference) -> str:
    record: dict[str, Any] = {"status": found.status, "item": found.item}
    if found.changes:
        record["changes"] = {path: {"old": a, "new": b} for path, (a, b) in found.changes.items()}
    return json.dumps(record)


def _as_text(found: diffing.Difference, rule: Rule) -> list[str]:
    key = {path: paths.get(found.item, path) for path in rule.fields}
    shown = key if key and found.changes else key | found.item
    return [
        f"{found.status:8}{_cut(_json(shown))}",
        *(f"        {path}: {_change(*values)}" for path, values in found.changes.items()),
    ]


def _change(old: Any, new: Any) -> str:
    """Both values, cut so that the place where they part is in sight."""
    before, after = _json(old), _json(new)
    if max(len(before), len(after)) > _SHOWN:
        same = next((at for at, (a, b) in enumerate(zip(before, after, strict=False)) if a != b), 0)
        if same > 40:
            before, after = f"...{before[same - 30 :]}", f"...{after[same - 30 :]}"
    return f"{_cut(before)} -> {_cut(after)}"


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _cut(text: str) -> str:
    return text if len(text) <= _SHOWN else f"{text[:_SHOWN]}..."


def _place(path: str) -> Path | None:
    return None if path == "-" else Path(path).resolve()


def _count(count: int, noun: str = "record") -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
