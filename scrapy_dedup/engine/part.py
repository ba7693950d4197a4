"""What earlier crawls of the same part of a site have achieved.

A *part* is what one spider crawls with one set of arguments.
"""

import math
from dataclasses import dataclass, field
from datetime import UTC, datetime

from scrapy_dedup.engine.ledger import EDITED
from scrapy_dedup.engine.session import Session
from scrapy_dedup.history.base import SECOND, microseconds


@dataclass
class _Progress:
    """Start times of crawls, on the store's clock."""

    last_was_clean: bool = False
    clean: int = 0
    full: int = 0
    """Of the last clean crawl that followed every next page."""
    complete: list[int] = field(default_factory=list)
    has_waited: bool = False
    """Whether the last crawl was not complete only because a page had become empty."""


class Part:
    """`load`, `is_shared` and `save` wait for the store. Until `load`, nothing is known."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._progress: _Progress | None = None
        self._before = _Progress()

    def load(self) -> None:
        ledger = self._session.ledger
        assert ledger
        progress = ledger.note(self.note_name(), _Progress)
        if ledger.note(EDITED, int) >= progress.clean:
            # Items were forgotten, and only a crawl of everything brings them again.
            progress = _Progress(complete=progress.complete)
        self._before = _Progress(**vars(progress))
        self._progress = progress
        if progress.last_was_clean and not self._session.policy.dry:
            progress.last_was_clean = False  # which is right if this run is killed
            ledger.write_note(self.note_name(), progress)

    def last_clean_run(self) -> datetime | None:
        if not self._before.clean:
            return None
        return datetime.fromtimestamp(self._before.clean / SECOND, UTC)

    def has_waited(self) -> bool:
        return self._before.has_waited

    def why_go_to_the_end(self, full_crawl_every: float) -> str | None:
        """Why this crawl must follow every next page, or None if it may stop early."""
        before = self._before
        if not before.full:
            return "no crawl has done so yet without a failure"
        if not before.last_was_clean:
            return "the last crawl failed or was cut off"
        # With half the TTL, no gap between runs that the TTL itself allows lets an item expire.
        interval = min(full_crawl_every, self._session.policy.bounds.ttl / 2)
        age = self._session.report.started - before.full
        if age < 0 or (math.isfinite(interval) and age >= microseconds(interval)):
            return "a full crawl is due"
        return None

    def gone_cutoff(self, after: int) -> int | None:
        """The start of the earliest of `after` complete crawls that end with this one."""
        starts = [*self._before.complete, self._session.report.started]
        if len(starts) < after:
            return None
        return min(starts[-after:])

    def is_shared(self) -> bool:
        """Whether another run may have crawled this part at the same time."""
        session = self._session
        peers = [run.hex() for run in session.peers()]
        if not peers or session.ledger is None:
            return False
        reports = session.ledger.runs(peers)
        return len(reports) < len(peers) or any(r.part == session.report.part for r in reports)

    def save(self, *, clean: bool, full: bool, complete: bool, has_waited: bool) -> None:
        """Note how this crawl went. It is `clean` if nothing failed and all was delivered."""
        session = self._session
        if session.policy.dry or session.ledger is None:
            return
        progress = self._progress or session.ledger.note(self.note_name(), _Progress)
        started = session.report.started
        progress.has_waited = has_waited
        progress.last_was_clean = clean and self._progress is not None
        if progress.last_was_clean:
            progress.clean = started
            if full:
                progress.full = started
        needed = max((run.plan.gone_after or 0 for run in session.runs), default=0)
        if complete and needed:
            progress.complete = [*progress.complete, started][-needed:]
        session.ledger.write_note(self.note_name(), progress)

    def note_name(self) -> str:
        report = self._session.report
        return f"part:{report.part}:{'+'.join(sorted(report.histories))}"
