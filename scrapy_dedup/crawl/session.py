"""A crawl's dealings with its store, from opening to the last record. They block: use a thread."""

import threading
from collections import Counter
from collections.abc import Callable, Sequence

from scrapy_dedup import advice
from scrapy_dedup.crawl.lanes import Lane, Lanes
from scrapy_dedup.crawl.settings import ClassRule, Config
from scrapy_dedup.errors import StoreError
from scrapy_dedup.history.base import State, Status, Store, logger
from scrapy_dedup.identity.rule import describe
from scrapy_dedup.run import Run

Question = tuple[Lane | None, bytes]
"""An identity to check. Without a lane it only keeps an item's place in line."""


class Session:
    """One run for each rule. Without a `store` they drop repeats within the crawl."""

    def __init__(self, config: Config, store: Store | None, namespace: str) -> None:
        self.store = store
        self._config = config
        self._namespace = namespace
        self.by_class = Lanes({kind: self._lane(rule) for kind, rule in config.rules.items()})
        self.lanes = [lane for lane in self.by_class.values() if lane]
        # When another pipeline fails to open, Scrapy closes the crawl without waiting for ours.
        self._turn = threading.Lock()
        self._finished = False

    def start(self) -> None:
        """Take the leases, say what is in force, and learn which other runs are alive."""
        if self.store is None:
            rules = " | ".join(f"[{describe(lane.spec)}]" for lane in self.lanes)
            logger.info("Dropping repeats by %s within this run, with no history.", rules)
            return
        with self._turn:
            if self._finished:
                return
            states = self._start_runs(self.store)
            self._announce(self.store, states)
        for lane, state in states.items():
            lane.run.await_others(state)

    def claim(self, questions: Sequence[Question]) -> list[Status | StoreError]:
        return self._answer(questions, Run.claim)

    def look_up(self, questions: Sequence[Question]) -> list[Status | StoreError]:
        return self._answer(questions, Run.look_up)

    def finish(self, *, record: bool) -> StoreError | None:
        """End every run, whatever becomes of the others, and return the last failure."""
        failure = None
        with self._turn:
            self._finished = True
            for lane in self.lanes:
                try:
                    lane.run.finish(record=record)
                except StoreError as error:
                    failure = error
            if self.store:
                self.store.close()
        return failure

    def counts(self) -> Counter[str]:
        """Entries `claimed`, `recorded` and `evicted`."""
        return sum((lane.run.counts for lane in self.lanes), Counter())

    def _lane(self, rule: ClassRule | None) -> Lane | None:
        if rule is None:
            return None
        history = self.store.history(self._namespace, rule.spec) if self.store else None
        return Lane(rule, Run(history, self._config.policy))

    def _start_runs(self, store: Store) -> dict[Lane, State]:
        states, failure = {}, None
        for lane in self.lanes:
            # Start them all, even in an outage: each then keeps trying for its lease.
            try:
                if state := lane.run.start():
                    states[lane], lane.known = state, state.items
            except StoreError as error:
                failure = lane.run.outage = error
        if failure:
            raise failure
        store.patience = self._config.policy.patience
        return states

    def _announce(self, store: Store, states: dict[Lane, State]) -> None:
        config = self._config
        sizes = " | ".join(
            f"[{describe(lane.spec)}] "
            + (f"{lane.known:,} items" if lane.known else "empty, so all is new")
            for lane in self.lanes
        )
        mode = "" if config.mode == "filter" else f" Mode: {config.mode}."
        logger.info(
            "History %r in %s: %s. Remembers %s.%s",
            *(self._namespace, store.name, sizes, config.policy.bounds, mode),
        )
        in_force = [lane.run.history.id for lane in self.lanes if lane.run.history]
        for warning in store.warnings():
            logger.warning("%s", warning)
        for lane, state in states.items():
            for warning in advice.at_start(store, lane.run, state, in_force):
                logger.warning("%s", warning)

    def _answer(
        self, questions: Sequence[Question], check: Callable[[Run, list[bytes]], list[Status]]
    ) -> list[Status | StoreError]:
        answers: list[Status | StoreError] = [Status.REPEAT] * len(questions)
        for lane in self.lanes:
            places = [place for place, (asked, _) in enumerate(questions) if asked is lane]
            # In an outage the run's own thread probes the store, and no batch waits for it.
            if places and not (failure := lane.run.outage):
                try:
                    statuses = check(lane.run, [questions[place][1] for place in places])
                except StoreError as error:
                    failure = error
            for index, place in enumerate(places):
                answers[place] = failure or statuses[index]
        return answers
