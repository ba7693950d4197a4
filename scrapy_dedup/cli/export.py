"""`export`: write the kept values as JSON Lines."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import msgspec

from scrapy_dedup.cli import flags, target_flags
from scrapy_dedup.cli.deliveries import selection
from scrapy_dedup.cli.target import Target, find_target
from scrapy_dedup.cli.terminal import counted, say
from scrapy_dedup.engine import kept
from scrapy_dedup.engine.ledger import Report
from scrapy_dedup.errors import DedupError
from scrapy_dedup.files.writing import open_bytes
from scrapy_dedup.history.base import History, batched, microseconds

_ENCODER = msgspec.json.Encoder(enc_hook=str)


def register(actions: Any) -> None:
    """Add this command to the parser."""
    parser = flags.add_action(
        actions,
        "export",
        run,
        "write the kept values as JSON Lines",
        "flats -o catalogue.jl",
        "flats --run 3fa12a55d341",
        "flats --since 2h",
    )
    target_flags.add_target(parser)
    add = parser.add_argument
    add("--run", dest="run_id", metavar="ID", help="only what this run was the last to deliver")
    add("--since", metavar="AGE", help="only what was delivered within AGE")
    flags.add_output_flag(parser)


def run(args: Namespace) -> None:
    """Write a line for each entry that has kept values."""
    target = find_target(args)
    report = args.run_id and target.run(args.run_id)
    histories = target.histories()
    if target.plans and not report:
        histories = [history for history in histories if target.is_in_force(history)]
    written = 0
    bare = 0
    with open_bytes(args.output) as write:
        for history in histories:
            for details in _details(target, history, report, args.since):
                values = _values(details, report)
                write(_as_lines(values, is_for_terminal=not args.output and sys.stdout.isatty()))
                written += len(values)
                bare += details.count(b"")
        if bare and not written:
            raise DedupError(
                f"no values are kept for these {counted(bare, 'item')}. Set DEDUP_KEEP = ['*'], "
                "and each item gets them when a crawl next sees it."
            )
    if not histories:
        say(target.vacancy())
    left_out = f" {bare:,} more have no kept values yet." if bare else ""
    say(f"Exported {counted(written, 'item')}.{left_out}")


def _details(
    target: Target, history: History, report: Report | None, since: str | None
) -> Iterator[list[bytes]]:
    what = selection(history, report, since)
    if what is None:
        return
    expired_by = history.state().now - microseconds(target.bounds.ttl)
    for entries in batched(history.scan(what)):
        in_force = [entry.fingerprint for entry in entries if not entry.has_expired(expired_by)]
        if in_force:
            yield history.details(in_force)


def _values(details: list[bytes], report: Report | None) -> list[Any]:
    found = map(kept.unpack, filter(None, details))
    if report:  # another run may have delivered in the same span of time
        runs = (b"", bytes.fromhex(report.id))
        return [each.values for each in found if each.run in runs]
    return [each.values for each in found]


def _as_lines(values: list[Any], *, is_for_terminal: bool) -> bytes:
    if not is_for_terminal:
        try:
            return _ENCODER.encode_lines(values)
        except (TypeError, UnicodeEncodeError):  # a key that is not text, or a lone surrogate
            pass
    # In ASCII, no character can steer a terminal.
    return "".join(f"{json.dumps(_plain(each))}\n" for each in values).encode()


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _plain(member) for key, member in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_plain(member) for member in value]
    return msgspec.to_builtins(value, enc_hook=str)
