"""What each downloaded page gave, so that a later crawl can tell whether it needs the page."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import chain
from typing import NamedTuple

from msgspec import msgpack

from scrapy_dedup.engine import histories
from scrapy_dedup.engine.rule_run import RuleRun
from scrapy_dedup.engine.session import Session
from scrapy_dedup.history.base import BATCH, NEVER, SHAPE_SIZE, Entry, ViewUnavailable, batched
from scrapy_dedup.history.trim import trim

_SHAPE = b"pg"
_SPARE_PAGES = 1_000
_MOST_PAGES_IN_MEMORY = 250_000
_CALLS_PER_LOOK_UP = 3


class PageKind(IntEnum):
    """The numbers are part of the stored format."""

    EMPTY = 0
    ITEM_PAGE = 1
    """It gave one item and nothing else, and may be skipped."""
    OTHER = 2


class PageRecord(NamedTuple):
    kind: PageKind
    history: str = ""
    item: bytes = b""
    """The fingerprint of its item, if it gave exactly one."""
    lastmod: str = ""


class _StoredPage(NamedTuple):
    downloaded: int
    details: bytes


_DECODER = msgpack.Decoder(PageRecord)


@dataclass
class PageQuestion:
    """A page to look up, and then what is known of it."""

    key: bytes
    record: PageRecord | None = None
    downloaded: int = 0
    run: RuleRun | None = None
    """The run for its item. This may also be given, with `item`."""
    item: bytes = b""
    entry: Entry | None = None
    """That of its item, if the history still has it."""


class PageHistory:
    """A companion of a session's histories. Only `answer_now` does not wait for the store."""

    def __init__(self, session: Session) -> None:
        assert session.store
        self._session = session
        self._runs = dict(zip(session.report.histories, session.runs, strict=True))
        self._history = histories.companion(
            session.store, session.namespace, "pages", session.report.histories
        )
        self._size = 0
        self._look_ups = 0
        self._all_pages: dict[bytes, _StoredPage] | None = None
        self._met: list[bytes] = []

    def is_empty(self) -> bool:
        return not self._history.state().items

    def look_up(self, questions: Sequence[PageQuestion]) -> None:
        """Answer the questions in place."""
        if self._all_pages is None and self._pays_to_fetch_all():
            self._all_pages = self._with_details(self._history.scan())
        pages = self._all_pages
        if pages is None:
            keys = batched(question.key for question in questions)
            pages = self._with_details(chain.from_iterable(map(self._history.get, keys)))
        for question in questions:
            self._fill_in(question, pages)
        for run in self._runs.values():
            own = [question for question in questions if question.run is run]
            if own and run.tracker:
                entries = run.tracker.claims.known([question.item for question in own])
                for question in own:
                    question.entry = entries.get(question.item)

    def answer_now(self, question: PageQuestion) -> bool:
        """Answer in place from memory, and return whether that was possible."""
        if self._all_pages is None:
            return False
        self._fill_in(question, self._all_pages)
        if question.run is None or question.run.tracker is None:
            return True
        claims = question.run.tracker.claims
        try:
            found = claims.view().find(question.item)
        except ViewUnavailable:
            return False
        if found and not found[0].has_expired(claims.expired_by()):
            question.entry = found[0]
        return True

    def save(self, pages: Mapping[bytes, PageRecord]) -> None:
        """Remember these pages as downloaded now, and those that were asked about for longer.

        Call it after their items were recorded.
        """
        session = self._session
        if session.policy.dry:
            return
        for keys in batched(sorted({*self._met} - pages.keys())):
            self._history.check(keys, session.id, ttl=NEVER, claim=False, refresh=True)
        if not pages:
            return
        now = self._history.state().now
        for keys in batched(sorted(pages)):
            details = [_SHAPE + msgpack.encode(pages[key]) for key in keys]
            self._history.record(keys, session.id, now, details)
        bounds = session.policy.bounds
        if bounds.max_items:
            room = 2 * bounds.max_items * len(self._runs) + _SPARE_PAGES
            bounds = replace(bounds, max_items=room)
        trim(self._history, bounds, len(pages), exact=False)

    def _pays_to_fetch_all(self) -> bool:
        """That is so once the look-ups so far have waited for the store as often as it would."""
        if not self._look_ups:
            self._size = self._history.state().items
        self._look_ups += 1
        return self._size <= min(self._look_ups * _CALLS_PER_LOOK_UP * BATCH, _MOST_PAGES_IN_MEMORY)

    def _with_details(self, entries: Iterable[Entry]) -> dict[bytes, _StoredPage]:
        pages = {}
        for batch in batched(entries):
            all_details = self._history.details([entry.fingerprint for entry in batch])
            for entry, details in zip(batch, all_details, strict=True):
                if details:
                    pages[entry.fingerprint] = _StoredPage(entry.delivered, details)
        return pages

    def _fill_in(self, question: PageQuestion, pages: Mapping[bytes, _StoredPage]) -> None:
        page = pages.get(question.key)
        if page is None:
            return
        self._met.append(question.key)
        record = _DECODER.decode(page.details[SHAPE_SIZE:])
        question.record = record
        question.downloaded = page.downloaded
        if record.item and question.run is None:
            question.run = self._runs.get(record.history)
            question.item = record.item
