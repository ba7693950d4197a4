"""Finding histories: that of a rule, and the companions that serve it."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from scrapy_dedup.history.base import EVERYTHING, RUN_SIZE, History, Selection
from scrapy_dedup.history.store import Store
from scrapy_dedup.identity.specs import is_same_spec


def history_of(store: Store, namespace: str, spec: Mapping[str, Any]) -> History:
    """The history of a rule, also if an earlier release spelt one of its lambdas differently."""
    history = store.history(namespace, spec)
    if "<" not in json.dumps(spec) or history.state().items:
        return history
    for stored in item_histories(store, namespace):
        if is_same_spec(stored.spec, spec) and stored.state().items:
            return stored
    return history


def item_histories(store: Store, namespace: str | None = None) -> list[History]:
    """The histories of items, as users know them."""
    return [history for history in store.histories(namespace) if not is_companion(history)]


def companion(store: Store, namespace: str, kind: str, of: list[str], **more: str) -> History:
    """A history of something other than items, which belongs to the histories with the ids `of`."""
    return store.history(namespace, {"companion": kind, "of": sorted(of), **more})


def companions(store: Store, history: History, kind: str | None = None) -> list[History]:
    return [
        other
        for other in store.histories(history.namespace)
        if is_companion(other)
        and history.id in other.spec["of"]
        and kind in (None, other.spec["companion"])
    ]


def is_companion(history: History) -> bool:
    return "companion" in history.spec


def mark_as_used(history: History) -> None:
    """Date a companion's last run, though no run ever holds a lease on it."""
    history.renew_lease(bytes(RUN_SIZE), 0)


def forget(history: History, what: Selection = EVERYTHING) -> Iterator[tuple[int, int]]:
    """The steps of a sweep, after which the history is removed if that left it empty."""
    yield from history.sweep(what)
    history.end_run(b"")
