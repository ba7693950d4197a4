"""`list`, `clear` and `copy`: the commands that work on whole histories."""

import json
import sys
import time
from argparse import Namespace
from itertools import islice
from typing import Any

from scrapy_dedup.cli.target import find_all, find_target
from scrapy_dedup.cli.terminal import ago, printable, progress, say, timestamp
from scrapy_dedup.errors import ConfigError, DedupError
from scrapy_dedup.history.base import BATCH, History, Sweep
from scrapy_dedup.history.urls import open_store
from scrapy_dedup.identity.rule import describe

_BREATH = 0.002
"""Seconds between the steps of a long job, in which a crawl gets its turn at the store."""


def run_list(args: Namespace) -> None:
    target = find_target(args, args.spider) if args.spider or args.namespace else None
    if target:
        stores = {target.store: target.histories()}
    else:
        stores = {store: [each for each, _ in found] for store, found in find_all(args).items()}
    summaries: list[dict[str, Any]] = []
    for store, histories in stores.items():
        rows = [("NAMESPACE", "RULE", "ITEMS", "LAST RUN", "LIVE RUNS")]
        for history in histories:
            state, rule = history.state(), describe(history.spec)
            in_force = target.is_in_force(history) if target and target.rules else None
            summaries.append(
                {
                    "store": store.name,
                    "namespace": history.namespace,
                    "rule": rule,
                    "in_force": in_force,
                    "items": state.items,
                    "last_run": timestamp(state.last_run),
                    "live_runs": len(state.runs),
                }
            )
            rule += " (not in force)" if in_force is False else ""
            last_run, live = ago(state.last_run, state.now), str(len(state.runs))
            rows.append((history.namespace, rule, f"{state.items:,}", last_run, live))
        if not histories:
            say(target.vacancy() if target else f"Nothing is remembered in {store.name}.")
        elif not args.json:
            say(f"In {store.name}:")
            _print_table(rows)
    if args.json:
        print(json.dumps(summaries, indent=2))


def run_clear(args: Namespace) -> None:
    if args.all == bool(args.spider or args.namespace):
        raise ConfigError("give one of SPIDER, --namespace NAME and --all.")
    if args.current and not args.spider:
        raise ConfigError("--current needs a SPIDER, whose rule is the one in force.")
    if args.all:
        found = [pair for pairs in find_all(args).values() for pair in pairs]
        doomed = [history for history, ours in found if ours]
        if others := sorted({history.namespace for history, ours in found if not ours}):
            say(f"Leaving {', '.join(map(repr, others))}: not this project's. See --namespace.")
        nothing = "Nothing to clear."
    else:
        target = find_target(args, args.spider)
        histories = target.histories()
        doomed = [each for each in histories if not args.current or target.is_in_force(each)]
        nothing = "The rule in force has no history." if histories else target.vacancy()
    if not doomed:
        say(nothing)
        return
    for history in doomed:
        say(f"{history.namespace!r} [{describe(history.spec)}]: {history.state().items:,} items")
    if not args.yes:
        print("Forget them, so that they all come again? [y/N] ", end="", file=sys.stderr)
        sys.stderr.flush()
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise DedupError("nothing was cleared. Answer y, or pass --yes.")
    say(f"Cleared {sum(forget_since(history, 0) for history in doomed):,} items.")


def run_copy(args: Namespace) -> None:
    source, destination = open_store(args.source), open_store(args.destination)
    if source.name == destination.name:
        raise ConfigError(f"FROM_URL and TO_URL are both {source.name}.")
    histories = [each for each in source.histories() if args.namespace in (None, each.namespace)]
    if not histories:
        raise DedupError(f"{source.name} holds nothing to copy. `list --store URL` shows a store.")
    for history in histories:
        twin = destination.history(history.namespace, history.spec)
        entries, copied = history.scan(), 0
        with progress(" items", history.state().items) as advance:
            while batch := list(islice(entries, BATCH)):
                twin.put(batch)
                copied += len(batch)
                advance(len(batch))
        say(f"Copied {copied:,} items of {history.namespace!r} [{describe(history.spec)}].")
    destination.close()


def forget_since(history: History, since: int) -> int:
    """Forget what was delivered from that time on, and return how much. Live claims stay."""
    total = 0
    with progress(" items", history.state().items) as advance:
        for examined, forgotten in history.sweep(Sweep(delivered_since=since)):
            total += forgotten
            advance(examined)
            time.sleep(_BREATH)
    history.retire(b"")  # removes the history itself, if that left it empty
    return total


def _print_table(rows: list[Any]) -> None:
    rows = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = zip(row, "<<><>", widths, strict=True)
        print("  ".join(f"{cell:{align}{width}}" for cell, align, width in cells))
