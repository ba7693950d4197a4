"""Holding a history to its bounds, in short steps and without an index by age."""

import heapq
import random
from collections.abc import Iterable
from itertools import chain, islice
from operator import attrgetter

from scrapy_dedup.history.base import History, Selection, batched, microseconds
from scrapy_dedup.options import Bounds

EXACT_LIMIT = 100_000
"""Last-N is exact up to here. Above, a sample of this many survivors finds the cut."""
SLACK = 1.05
_MIN_SWEEP = 10_000
_SAMPLE = 2_000
_SAMPLE_MARGIN = 20


def trim(history: History, bounds: Bounds, added: int, *, exact: bool = True) -> int:
    """Evict what lies beyond `bounds`, and return how many entries that was.

    Too many entries cost a whole scan. Expired ones are ignored anyway, so a run reclaims only
    a stretch of them: twice what it `added`, which keeps up with any rate of growth.
    """
    state = history.state()
    expired = Selection(expired_by=max(state.now - microseconds(bounds.ttl), 0))
    limit = bounds.max_items
    if not limit or state.items <= _tolerated(limit, exact):
        return _reclaim(history, expired, state.items, added)
    # Another run could see one of the oldest again meanwhile, and only a sweep would notice.
    oldest = len(state.runs) <= 1 and _few_oldest(history, state.items - limit, state.items)
    if oldest:
        evicted = sum(map(history.forget, batched(oldest)))
        return evicted + _reclaim(history, expired, limit, added)
    cut = _oldest_to_keep(history, limit, state.items)
    return _evicted(history.sweep(expired._replace(seen_before=cut)))


def _reclaim(history: History, expired: Selection, items: int, added: int) -> int:
    budget = _MIN_SWEEP + 2 * added
    if items <= budget:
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


def _few_oldest(history: History, count: int, items: int) -> list[bytes] | None:
    """The `count` oldest fingerprints, if a sample lets the store leave out nearly all others."""
    rank = 2 * count * _SAMPLE // items + _SAMPLE_MARGIN
    if items <= _SAMPLE or rank > _SAMPLE // 10:
        return None
    sample = sorted(entry.seen for entry in islice(history.scan(), _SAMPLE))
    if rank >= len(sample):
        return None
    old = list(history.scan(Selection(seen_before=sample[rank])))
    if len(old) < count:
        return None
    return [entry.fingerprint for entry in heapq.nsmallest(count, old, key=attrgetter("seen"))]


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
