"""Holding a history to its bounds, in short steps and without an index by age."""

import heapq
import random
from collections.abc import Iterable
from itertools import chain, islice

from scrapy_dedup.history.base import History, Selection, microseconds
from scrapy_dedup.options import Bounds

EXACT_LIMIT = 100_000
"""Last-N is exact up to here. Above, a sample of this many survivors finds the cut."""
SLACK = 1.05
_MIN_SWEEP = 10_000


def trim(history: History, bounds: Bounds, added: int, *, exact: bool = True) -> int:
    """Evict what lies beyond `bounds`, and return how many entries that was.

    Too many entries cost a whole sweep. Expired ones are ignored anyway, so a run reclaims only
    a stretch of them: twice what it `added`, which keeps up with any rate of growth.
    """
    state = history.state()
    expired = Selection(expired_by=max(state.now - microseconds(bounds.ttl), 0))
    limit = bounds.max_items
    if limit and state.items > _tolerated(limit, exact):
        cut = _oldest_to_keep(history, limit, state.items)
        return _evicted(history.sweep(expired._replace(seen_before=cut)))

    budget = _MIN_SWEEP + 2 * added
    if state.items <= budget:
        return _evicted(history.sweep(expired))
    total = 0
    from_anywhere = history.sweep(expired, start=random.SystemRandom().random())
    for examined, evicted in chain(from_anywhere, history.sweep(expired)):
        total += evicted
        budget -= examined
        if budget < 0:
            break
    return total


def _tolerated(limit: int, exact: bool) -> float:
    if exact and limit <= EXACT_LIMIT:
        return limit
    return limit * SLACK


def _evicted(steps: Iterable[tuple[int, int]]) -> int:
    return sum(evicted for _, evicted in steps)


def _oldest_to_keep(history: History, limit: int, items: int) -> int:
    """The earliest `seen` among the entries to keep."""
    entries = history.scan()
    if limit > EXACT_LIMIT:
        # Aim at the middle of the slack: either edge is eight standard deviations away.
        entries = islice(entries, items * EXACT_LIMIT // limit)
        limit = int(EXACT_LIMIT * (1 + SLACK) / 2)
    newest = heapq.nlargest(limit, (entry.seen for entry in entries))
    if len(newest) < limit:
        return 0
    return newest[-1]
