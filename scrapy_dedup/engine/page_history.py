"""What each downloaded page gave, so that a later crawl can tell whether it needs the page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple

from msgspec import msgpack

from scrapy_dedup.engine import histories
from scrapy_dedup.engine.rule_run import RuleRun
from scrapy_dedup.engine.session import Session
from scrapy_dedup.history.base import NEVER, SHAPE_SIZE, Entry, batched
from scrapy_dedup.history.trim import trim

_SHAPE = b"pg"
_SPARE_PAGES = 1_000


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
    """A companion of a session's histories. Its methods wait for the store."""

    def __init__(self, session: Session) -> None:
        assert session.store
        self._session = session
        self._runs = dict(zip(session.report.histories, session.runs, strict=True))
        self._history = histories.companion(
            session.store, session.namespace, "pages", session.report.histories
        )

    def is_empty(self) -> bool:
        return not self._history.state().items

    def look_up(self, questions: Sequence[PageQuestion]) -> None:
        """Answer the questions in place. The pages among them stay remembered."""
        for batch in batched(questions):
            self._find_pages(batch)
        for run in self._runs.values():
            own = [question for question in questions if question.run is run]
            if own and run.tracker:
                entries = run.tracker.claims.known([question.item for question in own])
                for question in own:
                    question.entry = entries.get(question.item)

    def save(self, pages: Mapping[bytes, PageRecord]) -> None:
        """Remember these pages as downloaded now. Call it after their items were recorded."""
        if self._session.policy.dry or not pages:
            return
        now = self._history.state().now
        for keys in batched(sorted(pages)):
            details = [_SHAPE + msgpack.encode(pages[key]) for key in keys]
            self._history.record(keys, self._session.id, now, details)
        bounds = self._session.policy.bounds
        if bounds.max_items:
            room = 2 * bounds.max_items * len(self._runs) + _SPARE_PAGES
            bounds = replace(bounds, max_items=room)
        trim(self._history, bounds, len(pages), exact=False)

    def _find_pages(self, questions: Sequence[PageQuestion]) -> None:
        found = self._history.get([question.key for question in questions])
        if not found:
            return
        keys = [entry.fingerprint for entry in found]
        downloaded = {entry.fingerprint: entry.delivered for entry in found}
        details = dict(zip(keys, self._history.details(keys), strict=True))
        if not self._session.policy.dry:
            self._history.check(keys, self._session.id, ttl=NEVER, claim=False, refresh=True)
        for question in questions:
            if not details.get(question.key):
                continue
            record = msgpack.decode(details[question.key][SHAPE_SIZE:], type=PageRecord)
            question.record = record
            question.downloaded = downloaded[question.key]
            if record.item and question.run is None:
                question.run = self._runs.get(record.history)
                question.item = record.item
