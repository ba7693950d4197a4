"""What earlier crawls of the same part of a site have achieved.

A *part* is what one spider crawls with one set of arguments.
"""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import NamedTuple

from scrapy_dedup.engine.ledger import EDITED
from scrapy_dedup.engine.session import Session
from scrapy_dedup.history.base import SECOND, microseconds

_CRAWLS_TO_WAIT = 2
"""On a large site some page is newly empty in every crawl, and gone items cannot wait for ever."""


class Outcome(NamedTuple):
    """How a crawl went."""

    is_clean: bool
    """Nothing failed, and all was delivered."""
    has_seen_all_news: bool
    """No block page can have hidden a new item from it."""
    is_full: bool
    next_pages: int
    is_complete: bool
    is_in_doubt: bool
    """It was otherwise complete, but an empty page may have hidden the items that it lacked."""


@dataclass
class _Progress:
    """Start times of crawls, on the store's clock."""

    last_was_clean: bool = False
    clean: int = 0
    full: int = 0
    """Of the last clean crawl that followed every next page."""
    next_pages: int = 0
    """How many of them gave something, when a crawl last followed them all."""
    complete: list[int] = field(default_factory=list)
    in_doubt: list[int] = field(default_factory=list)
    """Of the last crawls in doubt, unless one without doubt was complete since."""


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
            progress = replace(progress, last_was_clean=False, clean=0, full=0)
        self._before = replace(progress)
        self._progress = progress
        if progress.last_was_clean and not self._session.policy.dry:
            progress.last_was_clean = False  # which is right if this run is killed
            ledger.write_note(self.note_name(), progress)

    def last_clean_run(self) -> datetime | None:
        if not self._before.clean:
            return None
        return datetime.fromtimestamp(self._before.clean / SECOND, UTC)

    def has_waited_enough(self) -> bool:
        """Whether a crawl in doubt counts as complete, after so many others in doubt."""
        return len(self._before.in_doubt) >= _CRAWLS_TO_WAIT

    def next_pages(self) -> int:
        """How long the listings were, when a crawl last went to their end."""
        return self._before.next_pages

    def why_go_to_the_end(self, full_crawl_every: float) -> str | None:
        """Why this crawl must follow every next page, or None if it may stop early."""
        before = self._before
        if not before.full:
            return "no crawl has done so yet without a failure"
        if not before.last_was_clean:
            return "the last crawl failed, was cut off or may have been blocked"
        # At half the TTL, so that no regular schedule lets a listed item expire.
        interval = min(full_crawl_every, self._session.policy.bounds.ttl / 2)
        age = self._session.report.started - before.full
        if age < 0 or age >= microseconds(interval):
            return "a full crawl is due"
        return None

    def gone_cutoff(self, after: int, *, is_in_doubt: bool) -> int:
        """The start of the earliest of `after` complete crawls that end with this one, or 0.

        In doubt, the other crawls in doubt must have lacked an item too.
        """
        starts = [*self._before.complete, self._session.report.started]
        if len(starts) < after:
            return 0
        starts = starts[-after:]
        if is_in_doubt:
            starts += self._before.in_doubt
        return min(starts)

    def is_shared(self) -> bool:
        """Whether another run may have crawled this part at the same time."""
        session = self._session
        peers = [run.hex() for run in session.peers()]
        if not peers or session.ledger is None:
            return False
        reports = session.ledger.runs(peers)
        if len(reports) < len(peers):
            return True
        return any(report.part == session.report.part for report in reports)

    def save(self, outcome: Outcome) -> None:
        session = self._session
        if session.policy.dry or session.ledger is None:
            return
        progress = self._progress or session.ledger.note(self.note_name(), _Progress)
        started = session.report.started
        is_clean = outcome.is_clean and self._progress is not None
        progress.last_was_clean = is_clean and outcome.has_seen_all_news
        if is_clean:
            progress.clean = started
        if is_clean and outcome.is_full:
            progress.full = started
            progress.next_pages = outcome.next_pages
        needed = max((run.plan.gone_after or 0 for run in session.runs), default=0)
        if outcome.is_complete and needed:
            progress.complete = [*progress.complete, started][-needed:]
        if outcome.is_in_doubt:
            progress.in_doubt = [*progress.in_doubt, started][-_CRAWLS_TO_WAIT:]
        elif outcome.is_complete:
            progress.in_doubt = []
        session.ledger.write_note(self.note_name(), progress)

    def note_name(self) -> str:
        report = self._session.report
        return f"part:{report.part}:{'+'.join(sorted(report.histories))}"
