"""Making a history forget, at a pace that leaves room for a crawl."""

import time

from scrapy_dedup.cli.terminal import progress
from scrapy_dedup.engine import histories
from scrapy_dedup.engine.ledger import EDITED, Ledger
from scrapy_dedup.history.base import EVERYTHING, History, Selection
from scrapy_dedup.history.store import Store

_PAUSE = 0.002
"""Seconds between two steps, in which a crawl gets its turn at the store."""


def sweep(history: History, what: Selection = EVERYTHING) -> int:
    """Forget the selected entries, and return how many they were. Live claims stay."""
    total = 0
    with progress(" items", history.state().items) as advance:
        for examined, forgotten in histories.forget(history, what):
            total += forgotten
            advance(examined)
            time.sleep(_PAUSE)
    return total


def note_edit(store: Store, history: History) -> None:
    """Tell the live runs that items were forgotten, and have the next crawl go to the end."""
    state = history.state()
    if state.runs:
        history.ring(list(state.runs))
    Ledger(store, history.namespace).write_note(EDITED, state.now)
