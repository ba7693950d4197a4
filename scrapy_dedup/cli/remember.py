"""`remember`: fill a history from old feeds."""

from argparse import Namespace
from contextlib import ExitStack
from typing import Any

from scrapy_dedup.cli import flags, target_flags
from scrapy_dedup.cli.feed_items import Batch, batches, target_for_files
from scrapy_dedup.cli.target import Target
from scrapy_dedup.cli.terminal import counted, say
from scrapy_dedup.engine.aliases import Origins
from scrapy_dedup.engine.keeper import Keeper
from scrapy_dedup.engine.plan import Plan, Policy
from scrapy_dedup.engine.session import Session
from scrapy_dedup.identity.rule import FINGERPRINT_SIZE
from scrapy_dedup.identity.specs import describe


def register(actions: Any) -> None:
    """Add this command to the parser."""
    summary = "fill a history from old feeds"
    target_flags.add_items(flags.add_action(actions, "remember", run, summary, "jobs feeds/*.jl"))


def run(args: Namespace) -> None:
    """Record the feeds' items as delivered now."""
    target = target_for_files(args)
    fillings: dict[int, _Filling] = {}
    read = 0
    with ExitStack() as stack:
        for batch in batches(args, target):
            if id(batch.plan) not in fillings:
                filling = fillings[id(batch.plan)] = _Filling(target, batch.plan)
                stack.callback(filling.end)
                filling.start()
            fillings[id(batch.plan)].add(batch)
            read += len(batch.items)
        say(f"Read {counted(read, 'record')}.")
        for filling in fillings.values():
            size = counted(filling.commit(), "item")
            say(f"{target.namespace!r} [{describe(filling.plan.spec)}] now holds {size}.")


class _Filling:
    """One history's run. Its entries are noted as coming from a feed, where types became text."""

    def __init__(self, target: Target, plan: Plan) -> None:
        self.plan = plan
        self._ledger = target.ledger
        bare_plan = Plan(rule=plan.rule, spec=plan.spec)
        policy = Policy(bounds=target.bounds)
        self._session = Session({object: bare_plan}, policy, target.store, target.namespace)
        self._keeper = None if plan.keep is None else Keeper(plan, from_feed=True)
        self._times: dict[str, int] = {}
        self._outcome = "failed"

    def start(self) -> None:
        self._session.start()
        (self._tracker,) = self._session.trackers()
        if self._keeper:
            self._ledger.write_note(Keeper.note_name(self._keeper.shape), self._keeper.paths)

    def add(self, batch: Batch) -> None:
        latest = {
            identity[:FINGERPRINT_SIZE]: (identity, item)
            for identity, item in zip(batch.identities, batch.items, strict=True)
        }
        identities = [identity for identity, _ in latest.values()]
        details = []
        if self._keeper:
            details = [self._keeper.details(item, self._session.id) for _, item in latest.values()]
        at = self._delivery_time(batch.form)
        self._tracker.history.record(identities, self._session.id, at, details)
        self._tracker.recorder.recorded += len(identities)

    def commit(self) -> int:
        """Apply the bounds, and return the size of the history."""
        self._session.commit()
        self._outcome = "remembered"
        return self._tracker.history.state().items

    def end(self) -> None:
        self._session.end(self._outcome)

    def _delivery_time(self, form: str) -> int:
        if form not in self._times:
            history = self._tracker.history
            at = self._times[form] = history.next_delivery_time()
            name = Origins.note_name(history.id)
            origins = self._ledger.note(name, Origins)
            origins.feeds.setdefault(form, []).append(at)
            self._ledger.write_note(name, origins)
            self._session.note_delivery_time(history, at)
        return self._times[form]
