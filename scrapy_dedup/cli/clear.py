"""`clear`: forget whole histories."""

import sys
from argparse import Namespace
from typing import Any

from scrapy_dedup.cli import flags, target_flags
from scrapy_dedup.cli.sweeping import note_edit, sweep
from scrapy_dedup.cli.target import find_all, find_target
from scrapy_dedup.cli.terminal import counted, say
from scrapy_dedup.engine.histories import companions, item_histories
from scrapy_dedup.engine.ledger import Ledger
from scrapy_dedup.errors import ConfigError, DedupError
from scrapy_dedup.history.base import History
from scrapy_dedup.history.store import Store
from scrapy_dedup.identity.specs import describe

_Doomed = list[tuple[Store, History]]


def register(actions: Any) -> None:
    """Add this command to the parser."""
    parser = flags.add_action(
        actions, "clear", run, "forget whole histories", "jobs", "--all --yes"
    )
    target_flags.add_target(parser)
    parser.add_argument("--all", action="store_true", help="all of this project, or of --store")
    parser.add_argument("--current", action="store_true", help="only the rule in force")
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask first")


def run(args: Namespace) -> None:
    """Ask, and then remove the histories with all that belongs to them."""
    if args.all == bool(args.spider or args.namespace):
        raise ConfigError("give one of SPIDER, --namespace NAME and --all.")
    if args.current and not args.spider:
        raise ConfigError("--current needs a SPIDER, whose rule is the one in force.")
    doomed = _of_project(args) if args.all else _of_target(args)
    if not doomed:
        return
    for _, history in doomed:
        size = counted(history.state().items, "item")
        say(f"{history.namespace!r} [{describe(history.spec)}]: {size}")
    if not args.yes:
        _confirm()
    total = sum(_clear(store, history) for store, history in doomed)
    say(f"Cleared {counted(total, 'item')}.")


def _of_project(args: Namespace) -> _Doomed:
    doomed = []
    others = set()
    for store, found in find_all(args).items():
        doomed += [(store, history) for history, is_ours in found if is_ours]
        others |= {history.namespace for history, is_ours in found if not is_ours}
    if others:
        names = ", ".join(map(repr, sorted(others)))
        say(f"Leaving {names}: not this project's. See --namespace.")
    if not doomed:
        say("Nothing to clear.")
    return doomed


def _of_target(args: Namespace) -> _Doomed:
    target = find_target(args)
    histories = target.histories()
    if not histories:
        say(target.vacancy())
    elif args.current:
        histories = [history for history in histories if target.is_in_force(history)]
        if not histories:
            say("The rule in force has no history.")
    return [(target.store, history) for history in histories]


def _confirm() -> None:
    print("Forget them, so that they all come again? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise DedupError("nothing was cleared. Answer y, or pass --yes.")


def _clear(store: Store, history: History) -> int:
    forgotten = sweep(history)
    for companion in companions(store, history):
        sweep(companion)
    if item_histories(store, history.namespace):
        note_edit(store, history)
    else:
        Ledger(store, history.namespace).clear()
    return forgotten
