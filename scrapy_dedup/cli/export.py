"""`export`: write the kept values as JSON Lines."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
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
    encode = _as_ascii if not args.output and sys.stdout.isatty() else _as_json
    written = 0
    bare = 0
    with open_bytes(args.output) as write:
        for history in histories:
            for details in _read_ahead(_details(target, history, report, args.since)):
                lines = [encode(values) for values in _values(details, report)]
                write(b"\n".join([*lines, b""]))
                written += len(lines)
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


def _read_ahead(batches: Iterator[list[bytes]]) -> Iterator[list[bytes]]:
    """The store works on the next batch while this one is written."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, batches, None)
        while batch := coming.result():
            coming = thread.submit(next, batches, None)
            yield batch


def _values(details: list[bytes], report: Report | None) -> Iterator[Any]:
    for each in map(kept.unpack, filter(None, details)):
        # Another run may have delivered in the same span of time.
        if not report or each.run.hex() in ("", report.id):
            yield each.values


def _as_json(values: Any) -> bytes:
    try:
        return _ENCODER.encode(values)
    except (TypeError, UnicodeEncodeError):  # a key that is not text, or a lone surrogate
        return _as_ascii(values)


def _as_ascii(values: Any) -> bytes:
    """In ASCII, no character can steer a terminal."""
    return json.dumps(_plain(values)).encode()


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _plain(member) for key, member in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_plain(member) for member in value]
    return msgspec.to_builtins(value, enc_hook=str)
