"""`explain`, `forget` and `remember`: the commands that work on single items."""

import json
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

from scrapy_dedup.cli.feed_items import Batch, batches
from scrapy_dedup.cli.histories import forget_since
from scrapy_dedup.cli.target import Target, find_target
from scrapy_dedup.cli.terminal import ago, printable, say, timestamp
from scrapy_dedup.errors import ConfigError
from scrapy_dedup.history.base import RUN_SIZE, History, Status
from scrapy_dedup.history.trim import microseconds
from scrapy_dedup.identity.rule import FINGERPRINT_SIZE, describe
from scrapy_dedup.options import parse_duration
from scrapy_dedup.run import Policy, Run


def run_explain(args: Namespace) -> None:
    target = _target(args)
    runs: dict[str, Run] = {}
    for batch in batches(args, target):
        history, state = batch.history, batch.history.state()
        if history.id not in runs:
            runs[history.id] = Run(history, Policy(bounds=target.bounds, dry=True))
            say(f"{target.namespace!r} [{describe(history.spec)}] holds {state.items:,} items.")
            if not target.histories():
                say(target.vacancy())
        for facts in _facts(batch, runs[history.id]):
            if args.json:
                times = {name: timestamp(facts[name]) for name in ("delivered", "last_seen")}
                print(json.dumps(facts | times, default=str))
            else:
                print(*map(printable, _in_words(facts, state.now)), sep="\n")


def run_forget(args: Namespace) -> None:
    target = _target(args, files=not args.since)
    age = microseconds(parse_duration(args.since)) if args.since else 0
    if not (histories := target.histories()):
        say(target.vacancy())
    elif args.since:
        total = sum(forget_since(each, max(each.state().now - age, 0)) for each in histories)
        say(f"Forgot {total:,} items delivered in the last {args.since}.")
    else:
        read = total = 0
        for batch in batches(args, target):
            read += len(batch.items)
            total += batch.history.forget(batch.identities)
        hint = "" if total else " `explain` shows what is compared."
        say(f"Forgot {total:,} items, of {read:,} in the input.{hint}")


def run_remember(args: Namespace) -> None:
    target = _target(args)
    histories: dict[str, History] = {}
    read = 0
    with ExitStack() as stack:
        for batch in batches(args, target):
            if batch.history.id not in histories:
                histories[batch.history.id] = batch.history
                run = Run(batch.history, Policy(bounds=target.bounds))
                stack.callback(run.finish, record=True)  # applies the bounds
                run.start()
            latest = {identity[:FINGERPRINT_SIZE]: identity for identity in batch.identities}
            batch.history.record(list(latest.values()), bytes(RUN_SIZE))
            read += len(batch.items)
    say(f"Read {read:,} records.")
    for history in histories.values():
        items = history.state().items
        say(f"{target.namespace!r} [{describe(history.spec)}] now holds {items:,} items.")
    target.store.close()


def _target(args: Namespace, files: bool = True) -> Target:
    if args.namespace and args.spider:  # --namespace stands for SPIDER, so this is a file
        args.spider, args.files = None, [args.spider, *args.files]
    if files != bool(args.files):
        raise ConfigError("give SPIDER and then a FILE." if files else "give FILE or --since.")
    return find_target(args, args.spider)


def _facts(batch: Batch, run: Run) -> Iterator[dict[str, Any]]:
    rule, history, items, identities = batch
    entries = {entry.fingerprint: entry for entry in history.get(identities)}
    for item, identity, status in zip(items, identities, run.look_up(identities), strict=True):
        entry = entries.get(fingerprint := identity[:FINGERPRINT_SIZE])
        compared, missing = rule.compared(item)
        named, rest = rule.watched(item) if rule.watch else ({}, None)
        yield {
            "status": status if run.admit(identity) else Status.REPEAT,
            "fingerprint": fingerprint.hex(),
            "compared": compared,
            "watched": {**(rest or {}), **named} or None,
            "missing": missing,
            "delivered": entry and entry.delivered,
            "last_seen": entry and entry.seen,
        }


def _in_words(facts: dict[str, Any], now: int) -> Iterator[str]:
    if facts["delivered"]:
        story = (
            f"delivered {ago(facts['delivered'], now)}, last seen {ago(facts['last_seen'], now)}"
        )
        story += ", since expired" if facts["status"] is Status.NEW else ""
    else:
        story = "claimed by a live run" if facts["status"] is Status.SEEN else "not in the history"
    yield f"{facts['status']:<8}{facts['fingerprint']}  {story}"
    for part in ("compared", "watched", "missing"):
        if facts[part] is not None:
            yield f"        {part}: {json.dumps(facts[part], ensure_ascii=False, default=str)}"
