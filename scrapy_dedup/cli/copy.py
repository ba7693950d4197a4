"""`copy`: copy histories to another store."""

from argparse import Namespace
from typing import Any

from scrapy_dedup.cli import flags
from scrapy_dedup.cli.terminal import counted, progress, say
from scrapy_dedup.engine.histories import is_companion, mark_as_used
from scrapy_dedup.engine.ledger import Ledger
from scrapy_dedup.errors import ConfigError, DedupError
from scrapy_dedup.history.base import History, batched
from scrapy_dedup.history.urls import open_store
from scrapy_dedup.identity.specs import describe


def register(actions: Any) -> None:
    """Add this command to the parser."""
    parser = flags.add_action(
        actions,
        "copy",
        run,
        "copy histories to another store, with their ages and kept values",
        "sqlite:///.scrapy/dedup.sqlite3 redis://localhost",
    )
    parser.add_argument("source", metavar="FROM_URL")
    parser.add_argument("destination", metavar="TO_URL")
    parser.add_argument("--namespace", metavar="NAME", help="only this namespace")


def run(args: Namespace) -> None:
    """Merge the histories, their pages and their logs of runs into the other store."""
    source = open_store(args.source)
    destination = open_store(args.destination)
    if source.name == destination.name:
        raise ConfigError(f"FROM_URL and TO_URL are both {source.name}.")
    histories = source.histories(args.namespace)
    if not histories:
        raise DedupError(f"{source.name} holds nothing to copy. `list --store URL` shows a store.")
    for history in histories:
        twin = destination.history(history.namespace, history.spec)
        copied = _copy(history, twin)
        if is_companion(history):
            mark_as_used(twin)
        else:
            rule = describe(history.spec)
            say(f"Copied {counted(copied, 'item')} of {history.namespace!r} [{rule}].")
    # Last, since the notes tell a crawl that the histories are whole.
    for namespace in {history.namespace for history in histories}:
        Ledger(source, namespace).copy_to(Ledger(destination, namespace))
    destination.close()


def _copy(history: History, twin: History) -> int:
    copied = 0
    with progress(" items", history.state().items) as advance:
        for entries in batched(history.scan()):
            details = history.details([entry.fingerprint for entry in entries])
            twin.put(entries, details if any(details) else ())
            copied += len(entries)
            advance(len(entries))
    return copied
