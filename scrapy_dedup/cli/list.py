"""`list`: show what is remembered."""

import json
from argparse import Namespace
from typing import Any

from scrapy_dedup.cli import flags, target_flags
from scrapy_dedup.cli.tables import print_table
from scrapy_dedup.cli.target import Target, find_all, find_target
from scrapy_dedup.cli.terminal import ago, say, timestamp
from scrapy_dedup.history.base import History
from scrapy_dedup.history.store import Store
from scrapy_dedup.identity.specs import describe


def register(actions: Any) -> None:
    """Add this command to the parser."""
    parser = flags.add_action(actions, "list", run, "show what is remembered", "", "jobs --json")
    target_flags.add_target(parser)
    parser.add_argument("--json", action="store_true", help="write a JSON list")


def run(args: Namespace) -> None:
    """Write a line for each history."""
    target = None
    if args.spider or args.namespace:
        target = find_target(args)
        stores = {target.store: target.histories()}
    else:
        stores = {store: [each for each, _ in found] for store, found in find_all(args).items()}
    summaries = []
    for store, histories in stores.items():
        described = [_describe(store, history, target) for history in histories]
        summaries += [summary for summary, _ in described]
        if not histories:
            say(target.vacancy() if target else f"Nothing is remembered in {store.name}.")
        elif not args.json:
            say(f"In {store.name}:")
            header = ["NAMESPACE", "RULE", "ITEMS", "LAST RUN", "LIVE RUNS"]
            print_table([header, *(row for _, row in described)], "<<><>")
    if args.json:
        print(json.dumps(summaries, indent=2))


def _describe(
    store: Store, history: History, target: Target | None
) -> tuple[dict[str, Any], list[str]]:
    """The history as a JSON object, and as a row."""
    state = history.state()
    rule = describe(history.spec)
    in_force = None
    if target and target.plans:
        in_force = target.is_in_force(history)
    summary = {
        "store": store.name,
        "namespace": history.namespace,
        "rule": rule,
        "in_force": in_force,
        "items": state.items,
        "last_run": timestamp(state.last_run),
        "live_runs": len(state.runs),
    }
    if in_force is False:
        rule += " (not in force)"
    last_run = ago(state.last_run, state.now)
    return summary, [history.namespace, rule, f"{state.items:,}", last_run, str(len(state.runs))]
