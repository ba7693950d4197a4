"""From SPIDER, or --store and --namespace, to the histories that a command works on."""

import re
from argparse import Namespace
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from scrapy_dedup.engine.histories import history_of, item_histories
from scrapy_dedup.engine.ledger import Ledger, Report
from scrapy_dedup.engine.plan import Plan
from scrapy_dedup.errors import ConfigError, closest
from scrapy_dedup.history.base import History
from scrapy_dedup.history.store import Store
from scrapy_dedup.history.urls import open_store
from scrapy_dedup.options import Bounds

if TYPE_CHECKING:
    from scrapy_dedup.cli.project import Project


@dataclass(frozen=True)
class Target:
    """One namespace. Only a spider brings plans and bounds."""

    store: Store
    namespace: str
    plans: Mapping[type, Plan | None] = field(default_factory=dict)
    bounds: Bounds = field(default_factory=Bounds)

    @property
    def ledger(self) -> Ledger:
        return Ledger(self.store, self.namespace)

    def histories(self) -> list[History]:
        return item_histories(self.store, self.namespace)

    def history(self, plan: Plan) -> History:
        return history_of(self.store, self.namespace, plan.spec)

    def is_in_force(self, history: History) -> bool:
        return any(plan and self.history(plan).id == history.id for plan in self.plans.values())

    def plan_named(self, name: str) -> Plan | None:
        """The plan that --class names. The top-level one is "other"."""
        by_name = {kind.__name__: plan for kind, plan in self.plans.items()}
        by_name["other"] = by_name.pop("object")
        if name not in by_name:
            raise ConfigError(f"--class is one of {closest(name, by_name)}, not {name!r}.")
        return by_name[name]

    def run(self, prefix: str) -> Report:
        """The one logged run whose id starts so."""
        found = self.ledger.runs([prefix.strip().lower()])
        if len(found) != 1:
            amount = "several runs" if found else "no run"
            raise ConfigError(f"{self.namespace!r} has {amount} {prefix!r}. `runs` lists the ids.")
        return found[0]

    def vacancy(self) -> str:
        """Say that nothing is remembered here, and what the store does hold."""
        known = closest(self.namespace, (each.namespace for each in self.store.histories()))
        return f"Nothing is remembered for {self.namespace!r}. {self.store.name} holds: {known}."


def find_target(args: Namespace) -> Target:
    if bool(args.spider) == bool(args.namespace):
        raise ConfigError("give either SPIDER or --namespace NAME.")
    if args.namespace and args.store:
        return Target(open_store(args.store), args.namespace)

    from scrapy_dedup.crawl.location import read_namespace, read_store  # Scrapy is slow to import
    from scrapy_dedup.crawl.settings import read_config

    project = _project(args)
    if args.spider is None:
        return Target(read_store(project.settings), args.namespace)
    settings, spider = project.spider(args.spider, _pairs("-a", args.arguments))
    config = read_config(settings)
    namespace = read_namespace(settings, spider)
    return Target(read_store(settings), namespace, config.plans, config.policy.bounds)


def find_all(args: Namespace) -> dict[Store, list[tuple[History, bool]]]:
    """The histories in the project's stores or in --store, and whether each is the caller's."""
    from scrapy_dedup.cli.project import NoProject

    try:
        places = list(_project(args).places())
    except NoProject:
        if not args.store:
            raise
        places = [(open_store(args.store), ".*")]
    stores = {store.name: store for store, _ in places}
    found = {}
    for name, store in stores.items():
        patterns = {pattern for place, pattern in places if place.name == name}
        is_ours = re.compile("|".join(patterns), re.DOTALL).fullmatch
        found[store] = [(each, bool(is_ours(each.namespace))) for each in item_histories(store)]
    return found


def _project(args: Namespace) -> "Project":
    from scrapy_dedup.cli.project import Project

    overrides = _pairs("-s", [*args.set_first, *args.set])
    if args.store:
        overrides["DEDUP_STORE"] = args.store
    return Project(overrides)


def _pairs(flag: str, texts: Iterable[str]) -> dict[str, str]:
    if not all("=" in text for text in texts):
        raise ConfigError(f"{flag} takes NAME=VALUE.")
    return dict(text.split("=", 1) for text in texts)
