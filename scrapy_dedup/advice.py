"""Warnings that lead from "everything came back" or "nothing is removed" to the cause."""

from collections.abc import Collection, Iterator
from typing import Any

from scrapy_dedup.history.base import State, Store
from scrapy_dedup.history.trim import microseconds
from scrapy_dedup.identity.rule import Rule, describe
from scrapy_dedup.options import format_duration
from scrapy_dedup.run import Run

_ENOUGH = 10
"""With fewer items than this, recognising none says nothing."""


def incomplete_key(rule: Rule, item: Any, missing: str) -> str:
    outcome = "with the gap as a value" if rule.on_missing == "empty" else "on all their fields"
    return f"Incomplete key: {rule.explain_gap(item, missing)} Such items are compared {outcome}."


def at_start(store: Store, run: Run, state: State, in_force: Collection[str] = ()) -> Iterator[str]:
    """Why a run will find everything new. `in_force` has the ids of its sibling histories."""
    assert run.history
    ttl = run.policy.bounds.ttl
    if state.items:
        if state.last_run and state.now - state.last_run > microseconds(ttl):
            yield (
                f"The last run was more than the TTL of {format_duration(ttl)} ago, so all has "
                "expired and every item comes again. Set a TTL above the time between runs."
            )
        return
    others = [
        f"[{describe(history.spec)}] ({items:,} items)"
        for history in store.histories()
        if history.namespace == run.history.namespace
        and history.id not in (run.history.id, *in_force)
        and history.spec.get("class") in (None, run.history.spec.get("class"))
        and (items := history.state().items)
    ]
    if others:
        yield (
            f"The rule [{describe(run.history.spec)}] has no history yet, so every item is new. "
            f"{run.history.namespace!r} has one under {' and '.join(others)}. Go back to that "
            "rule, or fill this one from old feeds with `scrapy dedup remember`."
        )


def over_limit(run: Run, total: int, setting: str) -> str | None:
    """The warning for a run that met more distinct items than its history keeps."""
    limit = run.policy.bounds.max_items
    if not limit or total <= limit or run.policy.eager:
        return None
    return (
        f"This run saw {total:,} items and the history keeps the last {limit:,}, so some will "
        f"come back as new. Raise {setting} above the size of the site."
    )


def at_end(run: Run, known: int, seen: int, changed: int, new: int) -> Iterator[str]:
    """What a run's counts suggest, given the `known` items that its history began with."""
    total = seen + changed + new
    if warning := over_limit(run, total, "DEDUP_MAX_ITEMS"):
        yield warning
    elif min(known, total) >= _ENOUGH and seen < min(known, total) / 20:
        yield (
            f"Only {seen:,} of {total:,} items were recognised, though the history held "
            f"{known:,}. A {'watched' if changed > new else 'compared'} field may change on every "
            "run, such as a timestamp or a tracking parameter. To find it, run "
            "`scrapy dedup suggest OLD NEW` on the feeds of two runs."
        )
