"""From SPIDER, or --store and --namespace, to the histories that a command works on."""

import argparse
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from scrapy_dedup.errors import ConfigError, closest
from scrapy_dedup.history.base import History, Store
from scrapy_dedup.history.urls import open_store
from scrapy_dedup.options import Bounds

if TYPE_CHECKING:
    from scrapy_dedup.cli.project import Project
    from scrapy_dedup.crawl.settings import ClassRule


@dataclass(frozen=True)
class Target:
    """One namespace. Only a spider brings rules and bounds."""

    store: Store
    namespace: str
    rules: Mapping[type, "ClassRule | None"] = field(default_factory=dict)
    bounds: Bounds = field(default_factory=Bounds)
    stamps: tuple[str | None, ...] = ()

    def histories(self) -> list[History]:
        return [each for each in self.store.histories() if each.namespace == self.namespace]

    def is_in_force(self, history: History) -> bool:
        return any(rule and rule.spec == history.spec for rule in self.rules.values())

    def vacancy(self) -> str:
        """Say that nothing is remembered here, and what the store does hold."""
        known = closest(self.namespace, (each.namespace for each in self.store.histories()))
        return f"Nothing is remembered for {self.namespace!r}. {self.store.name} holds: {known}."


def find_target(args: argparse.Namespace, spider: str | None) -> Target:
    if bool(spider) == bool(args.namespace):
        raise ConfigError("give either SPIDER or --namespace NAME.")
    if args.namespace and args.store:
        return Target(open_store(args.store), args.namespace)

    from scrapy_dedup.crawl.settings import read_config, read_namespace, read_store

    project = _project(args)
    if spider is None:
        return Target(read_store(project.settings), args.namespace)
    settings, built = project.spider(spider, _pairs("-a", args.arguments))
    config = read_config(settings)
    return Target(
        read_store(settings),
        read_namespace(settings, built),
        config.rules,
        config.policy.bounds,
        (config.status_field, config.hash_field),
    )


def find_all(args: argparse.Namespace) -> dict[Store, list[tuple[History, bool]]]:
    """The histories in the project's stores or in --store, and whether each is the caller's."""
    from scrapy_dedup.cli.project import NoProject

    try:
        places = list(_project(args).places())
    except NoProject:
        if not args.store:
            raise
        places = [(open_store(args.store), ".*")]
    found = {}
    for name, store in {store.name: store for store, _ in places}.items():
        ours = re.compile("|".join({pattern for at, pattern in places if at.name == name}), re.S)
        found[store] = [(each, bool(ours.fullmatch(each.namespace))) for each in store.histories()]
    return found


def _project(args: argparse.Namespace) -> "Project":
    from scrapy_dedup.cli.project import Project  # Scrapy is slow to import

    store = {"DEDUP_STORE": args.store} if args.store else {}
    return Project(_pairs("-s", [*args.set_first, *args.set]) | store)


def _pairs(flag: str, texts: Iterable[str]) -> dict[str, str]:
    if not all("=" in text for text in texts):
        raise ConfigError(f"{flag} takes NAME=VALUE.")
    return dict(text.split("=", 1) for text in texts)
