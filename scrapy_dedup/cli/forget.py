"""`forget`: let items come again."""

from argparse import Namespace
from typing import Any

from scrapy_dedup.cli import flags, target_flags
from scrapy_dedup.cli.deliveries import selection
from scrapy_dedup.cli.feed_items import batches, target_for_files
from scrapy_dedup.cli.matching import Matcher
from scrapy_dedup.cli.sweeping import note_edit, sweep
from scrapy_dedup.cli.target import Target
from scrapy_dedup.cli.terminal import counted, say
from scrapy_dedup.engine.memory import Fingerprints
from scrapy_dedup.errors import ConfigError
from scrapy_dedup.history.base import History, batched
from scrapy_dedup.options import parse_duration


def register(actions: Any) -> None:
    """Add this command to the parser."""
    parser = flags.add_action(
        actions,
        "forget",
        run,
        "let items come again",
        "jobs bounced.jl",
        "jobs --since 2h --dry-run",
        "jobs --run 3fa12a55d341",
    )
    target_flags.add_items(parser)
    add = parser.add_argument
    add("--since", metavar="AGE", help="all that were delivered within AGE")
    add("--run", dest="run_id", metavar="ID", help="all that this run was the last to deliver")
    add("--dry-run", action="store_true", help="only count them")


def run(args: Namespace) -> None:
    """Forget the items in files, of a run, or since a time."""
    target = target_for_files(args, needs_files=False)
    if sum(map(bool, (args.files, args.since, args.run_id))) != 1:
        raise ConfigError("give SPIDER and then one of FILE, --since AGE and --run ID.")
    if args.since:
        parse_duration(args.since)
    histories = target.histories()
    if not histories:
        say(target.vacancy())
        return
    verb = "Would forget" if args.dry_run else "Forgot"
    if args.files:
        forgotten, read = _forget_records(args, target)
        hint = "" if forgotten else " `explain` shows what is compared."
        say(f"{verb} {counted(forgotten, 'item')}, of {read:,} in the input.{hint}")
    else:
        forgotten = sum(_forget_deliveries(args, target, history) for history in histories)
        when = f"in the last {args.since}" if args.since else f"by the run {args.run_id}"
        say(f"{verb} {counted(forgotten, 'item')} delivered {when}.")
    if forgotten and not args.dry_run:
        for history in histories:
            note_edit(target.store, history)


def _forget_deliveries(args: Namespace, target: Target, history: History) -> int:
    report = args.run_id and target.run(args.run_id)
    what = selection(history, report, args.since)
    if what is None:
        return 0
    if args.dry_run:
        return sum(1 for _ in history.scan(what))
    return sweep(history, what)


def _forget_records(args: Namespace, target: Target) -> tuple[int, int]:
    """How many entries were forgotten, and how many records were read."""
    places: dict[int, tuple[History, Matcher, Fingerprints]] = {}
    forgotten = 0
    read = 0
    for batch in batches(args, target):
        if id(batch.plan) not in places:
            history = target.history(batch.plan)
            places[id(batch.plan)] = (history, Matcher(batch.plan.rule, history), Fingerprints())
        history, matcher, counted_already = places[id(batch.plan)]
        read += len(batch.items)
        matches = [*matcher.as_written(batch), *filter(None, matcher.guess(batch.items))]
        found = [match.entry.fingerprint for match in matches if match.entry]
        if args.dry_run:
            forgotten += sum(map(counted_already.add, found))
        else:
            forgotten += sum(map(history.forget, batched(found)))
    return forgotten, read
