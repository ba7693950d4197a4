"""`migrate`: fill the rule in force from the spider's earlier rule."""

from argparse import Namespace
from typing import Any

from scrapy_dedup.cli import flags, target_flags
from scrapy_dedup.cli.target import Target, find_target
from scrapy_dedup.cli.terminal import counted, progress, say
from scrapy_dedup.engine.migration import Migration
from scrapy_dedup.engine.plan import Plan
from scrapy_dedup.errors import ConfigError, DedupError
from scrapy_dedup.history.base import History
from scrapy_dedup.identity.specs import describe


def register(actions: Any) -> None:
    """Add this command to the parser."""
    summary = "fill the rule in force from the spider's earlier rule"
    target_flags.add_target(flags.add_action(actions, "migrate", run, summary, "jobs"))


def run(args: Namespace) -> None:
    """Carry over what can be, for each of the spider's rules. The old histories stay."""
    if not args.spider:
        raise ConfigError("give a SPIDER, whose rule is the one in force.")
    target = find_target(args)
    carried = 0
    has_source = False
    for kind, plan in target.plans.items():
        source = plan and _earlier_history(target, kind, plan)
        if plan and source:
            has_source = True
            carried += _migrate(target, plan, source)
    if not has_source:
        raise DedupError(f"{target.namespace!r} has no earlier rule with items. `list` shows all.")
    if not carried:
        raise DedupError("nothing could be carried over.")


def _earlier_history(target: Target, kind: type, plan: Plan) -> History | None:
    """The history of the same items that was used last, other than the one in force."""
    from scrapy_dedup.crawl.classes import has_only  # Scrapy is slow to import

    name = plan.spec.get("class")
    candidates = []
    for history in target.histories():
        if history.id == target.history(plan).id or not history.state().items:
            continue
        if history.spec.get("class") == name:
            candidates.append(history)
        elif "class" not in history.spec and has_only(target.ledger, history, kind):
            candidates.append(history)  # the class had no rule of its own, and was alone there
    return max(candidates, key=lambda history: history.state().last_run or 0, default=None)


def _migrate(target: Target, plan: Plan, source: History) -> int:
    migration = Migration(target.store, source, target.history(plan), plan)
    with progress(" items", source.state().items) as advance:
        for examined in migration.steps():
            advance(examined)
    carried = counted(migration.carried, "item")
    say(f"Carried {carried} from [{describe(source.spec)}] to [{describe(plan.spec)}].")
    if migration.left:
        say(
            f"{counted(migration.left, 'item')} lack the kept values that the new key needs, and "
            "will come again. To avoid that, crawl once under the earlier rule with "
            "DEDUP_KEEP = ['*'], and migrate again."
        )
    return migration.carried
