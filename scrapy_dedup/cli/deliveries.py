"""Choosing entries by when they were delivered, for --run and --since."""

from scrapy_dedup.engine.ledger import REPORT_EVERY, Report
from scrapy_dedup.history.base import NEVER, History, Selection, microseconds
from scrapy_dedup.options import parse_duration


def selection(history: History, run: Report | None, since: str | None) -> Selection | None:
    """The entries that `run` delivered within the age `since`. None if there can be none."""
    first = 0
    last = NEVER
    if run:
        if history.id not in run.deliveries:
            return None
        first, last = run.deliveries[history.id]
        if run.outcome is None:  # it may have recorded more since it was last logged
            last = max(last, run.updated) + microseconds(REPORT_EVERY)
    if since:
        first = max(first, history.state().now - microseconds(parse_duration(since)))
    return Selection(delivered_since=first, delivered_until=last)
