"""`explain`: show why items count as new or seen."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack
from functools import lru_cache
from typing import Any, NamedTuple

from scrapy_dedup.cli import flags, target_flags
from scrapy_dedup.cli.feed_items import Batch, batches, target_for_files
from scrapy_dedup.cli.matching import Match, Matcher
from scrapy_dedup.cli.target import Target
from scrapy_dedup.cli.terminal import ago, counted, printable, say, timestamp
from scrapy_dedup.engine.memory import Fingerprints
from scrapy_dedup.engine.pending import Status
from scrapy_dedup.engine.plan import Plan, Policy
from scrapy_dedup.engine.session import Session
from scrapy_dedup.history.base import SECOND, Entry, microseconds
from scrapy_dedup.identity.rule import FINGERPRINT_SIZE
from scrapy_dedup.identity.specs import describe

_to_json = json.JSONEncoder(default=str, ensure_ascii=False, check_circular=False).encode
_to_ascii_json = json.JSONEncoder(default=str, check_circular=False).encode


class _Finding(NamedTuple):
    status: Status
    fingerprint: bytes
    compared: Any
    watched: Any
    missing: str | None
    entry: Entry | None


def register(actions: Any) -> None:
    """Add this command to the parser."""
    summary = "show why items count as new or seen"
    parser = flags.add_action(actions, "explain", run, summary, "jobs feed.jl")
    target_flags.add_items(parser)
    parser.add_argument("--json", action="store_true", help="write one JSON object a line")


def run(args: Namespace) -> None:
    """Write what a crawl would make of each record. The history is only read."""
    target = target_for_files(args)
    explainers: dict[int, _Explainer] = {}
    with ExitStack() as stack:
        for batch in batches(args, target):
            if id(batch.plan) not in explainers:
                explainers[id(batch.plan)] = _Explainer(target, batch.plan, stack)
            explainer = explainers[id(batch.plan)]
            findings = explainer.explain(batch)
            if args.json:
                lines = [_as_json(finding) for finding in findings]
            else:
                lines = [line for each in findings for line in _in_words(each, explainer.now)]
                lines = [printable(line) for line in lines]
            sys.stdout.write("\n".join(lines) + "\n")


class _Explainer:
    def __init__(self, target: Target, plan: Plan, stack: ExitStack) -> None:
        policy = Policy(bounds=target.bounds, dry=True)
        self._session = Session({object: plan}, policy, target.store, target.namespace)
        stack.callback(self._session.end, "explained")
        self._session.start()
        (self._run,) = self._session.runs
        (tracker,) = self._session.trackers()
        state = tracker.history.state()
        self.now = state.now
        self._rule = plan.rule
        self._has_live_runs = bool(state.runs)
        self._expired_by = state.now - microseconds(target.bounds.ttl)
        self._matcher = Matcher(plan.rule, tracker.history)
        self._met = Fingerprints()
        say(f"{target.namespace!r} [{describe(plan.spec)}] holds {counted(state.items, 'item')}.")
        if not target.histories():
            say(target.vacancy())

    def explain(self, batch: Batch) -> Iterator[_Finding]:
        matches = self._matcher.match(batch)
        for match, status in zip(matches, self._statuses(matches), strict=True):
            fingerprint = match.identity[:FINGERPRINT_SIZE]
            if not self._met.add(fingerprint):
                status = Status.REPEAT
            compared, missing = self._rule.compared(match.item)
            watched = None
            if self._rule.watch:
                named, whole = self._rule.watched(match.item)
                watched = {**(whole or {}), **named}
            yield _Finding(status, fingerprint, compared, watched, missing, match.entry)

    def _statuses(self, matches: list[Match]) -> list[Status]:
        """An entry settles most records. For the others, conditions and claims have a say."""
        statuses = []
        questions = {}
        for place, match in enumerate(matches):
            is_known = match.entry is not None and not match.entry.has_expired(self._expired_by)
            statuses.append(Status.SEEN if is_known else Status.NEW)
            if not match.is_exact and (is_known or self._has_live_runs):
                questions[place] = self._run.question(match.item, match.identity)
        self._session.ask(list(questions.values()))
        for place, question in questions.items():
            statuses[place] = self._run.judge(question)
        return statuses


def _as_json(finding: _Finding) -> str:
    entry = finding.entry
    facts = {
        "status": finding.status,
        "fingerprint": finding.fingerprint.hex(),
        "compared": finding.compared,
        "watched": finding.watched,
        "missing": finding.missing,
        "delivered": entry and _timestamp(entry.delivered // SECOND),
        "last_seen": entry and _timestamp(entry.seen // SECOND),
    }
    return _to_ascii_json(facts)


def _in_words(finding: _Finding, now: int) -> Iterator[str]:
    entry = finding.entry
    if entry:
        story = _story(entry.delivered // SECOND, entry.seen // SECOND, now)
        if finding.status is Status.NEW:
            story += ", since expired"
    elif finding.status is Status.SEEN:
        story = "claimed by a live run"
    else:
        story = "not in the history"
    yield f"{finding.status.ljust(8)}{finding.fingerprint.hex()}  {story}"
    yield f"        compared: {_to_json(finding.compared)}"
    if finding.watched is not None:
        yield f"        watched: {_to_json(finding.watched)}"
    if finding.missing is not None:
        yield f"        missing: {_to_json(finding.missing)}"


@lru_cache(maxsize=4096)
def _story(delivered: int, seen: int, now: int) -> str:
    return f"delivered {ago(delivered * SECOND, now)}, last seen {ago(seen * SECOND, now)}"


@lru_cache(maxsize=4096)
def _timestamp(second: int) -> str | None:
    return timestamp(second * SECOND)
