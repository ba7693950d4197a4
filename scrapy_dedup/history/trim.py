"""Holding a history to its bounds, in short steps and without an index by age."""

import heapq
import random
from itertools import chain, islice

from scrapy_dedup.history.base import NEVER, SECOND, History, Sweep
from scrapy_dedup.options import Bounds

EXACT_LIMIT = 100_000
"""Last-N is exact up to here. Above, a sample of this many survivors finds the cut."""
SLACK = 1.05
_MIN_SWEEP = 10_000


def microseconds(seconds: float) -> int:
    """A duration as the stores take it."""
    return int(min(seconds * SECOND, NEVER))


def trim(history: History, bounds: Bounds, added: int, *, exact: bool = True) -> int:
    """Evict what lies beyond `bounds`, and return how many entries that was.

    Too many entries cost a whole sweep. Expired ones are ignored anyway, so a run reclaims only
    a stretch of them: twice what it `added`, which keeps up with any rate of growth.
    """
    state, limit = history.state(), bounds.max_items
    expired_by = max(state.now - microseconds(bounds.ttl), 0)
    if limit and state.items > (limit if exact and limit <= EXACT_LIMIT else limit * SLACK):
        what = Sweep(expired_by, _oldest_to_keep(history, limit, state.items))
        return sum(evicted for _, evicted in history.sweep(what))

    what, budget, total = Sweep(expired_by), _MIN_SWEEP + 2 * added, 0
    if state.items <= budget:
        return sum(evicted for _, evicted in history.sweep(what))
    for examined, evicted in chain(history.sweep(what, random.random()), history.sweep(what)):
        total += evicted
        if (budget := budget - examined) < 0:
            break
    return total


def _oldest_to_keep(history: History, limit: int, items: int) -> int:
    """The earliest `seen` among the entries to keep."""
    entries = history.scan()
    if limit > EXACT_LIMIT:
        # Aim at the middle of the slack: either edge is eight standard deviations away.
        entries = islice(entries, items * EXACT_LIMIT // limit)
        limit = int(EXACT_LIMIT * (1 + SLACK) / 2)
    newest = heapq.nlargest(limit, (entry.seen for entry in entries))
    return newest[-1] if len(newest) == limit else 0
