"""A board that changes for many days, crawled for real each day, against a model of its reader."""

import random
from collections import Counter
from typing import NamedTuple

import pytest

from tests.crawl.harness import FAILED
from tests.site.project import BROKEN_FEED, pipelines
from tests.site.server import BLOCK, PER_PAGE

AT_ONCE = "0.001s"
SPIDERS = ("links", "rules", "sitemap", "inline", "hinted", "single")
SEE_PRICES_WITHOUT_A_RECHECK = ("sitemap", "inline", "hinted")
FAULTS = ("503", "outage", "block", "kill", "cut off", "feed", "pipeline")


class Day(NamedTuple):
    fault: str | None
    is_full: bool
    rechecks: bool


class Simulation:
    def __init__(self, project, seed, *, has_faults):
        self.random = random.Random(seed)
        self.project = project
        self.board = project.board
        self.spider = SPIDERS[seed % len(SPIDERS)]
        self.has_faults = has_faults
        self.catalogue = {}
        """The price of each item, as the reader of the feeds has it."""
        self.deliveries = Counter()
        self.may_repeat = False
        self.absences = Counter()
        """For each withdrawn item, the flawless full crawls since."""
        self.has_new_items_on_top = True
        self.next_id = 12
        self.today = 0
        self.was_blocked = False
        self.gone_after = self.random.choice([1, 2])
        project.env["STOP"] = "1"
        project.settings.update(
            DEDUP_SKIP_PAGES=True,
            DEDUP_WATCH="price",
            DEDUP_STATUS_FIELD="status",
            DEDUP_GONE_AFTER=self.gone_after,
            DEDUP_GONE_LIMIT="100%",
            DEDUP_MAX_FAILURES=self.random.choice([0, 2]),
            DEDUP_COMMIT=self.random.choice(["close", "item"]),
            ITEM_PIPELINES=pipelines(Choke=300),
        )
        self.pick_bounds()

    def pick_bounds(self):
        """Bounds that never evict a listed item. Outages could outlast a short TTL."""
        ttl = "100d" if self.has_faults else "5d"
        bounds = self.random.choice([{}, {"DEDUP_TTL": ttl}, {"DEDUP_MAX_ITEMS": 30}])
        self.project.settings.update(bounds, DEDUP_FULL_CRAWL="10d")
        self.may_evict = "DEDUP_MAX_ITEMS" in bounds or bounds.get("DEDUP_TTL") == "5d"

    def live(self, days):
        for _ in range(days):
            self.edit_board()
            self.crawl(self.pick_day())
        for _ in range(self.gone_after):
            self.crawl(Day(None, is_full=True, rechecks=True))

    def pick_day(self):
        fault = None
        if self.has_faults and self.random.random() < 0.4:
            fault = self.random.choice(FAULTS)
        if fault == "block" and self.was_blocked:
            fault = "503"  # a page that is empty twice in a row is believed
        return Day(fault, is_full=self.random.random() < 0.3, rechecks=self.random.random() < 0.3)

    def edit_board(self):
        board = self.board
        choose = self.random.choice
        self.today += 1
        if self.project.settings["DEDUP_STORE"].startswith("sqlite"):
            self.project.set_day(self.today)
        for _ in range(choose([0, 1, 3, 6])):
            self.post()
        for _ in range(max(choose([0, 1, 2]), len(board.order) - 22)):
            if len(board.order) > PER_PAGE:
                board.withdraw(choose(board.order))
        for number in self.random.sample(board.order, choose([0, 1, 2])):
            board.items[number]["price"] += 1
            board.lastmods[number] = f"{2000 + self.today}-01-01"
        if self.random.random() < 0.3:
            board.bump(choose(board.order))
        if self.random.random() < 0.3:
            board.pinned = self.random.sample(board.order, choose([0, 1, 2]))

    def post(self):
        number = self.next_id
        self.next_id += 1
        self.board.post(number)
        if self.random.random() < 0.15:  # approved late, so it shows at the very end
            self.board.order.append(self.board.order.pop(0))
            self.has_new_items_on_top = False

    def crawl(self, day):
        board = self.board
        board.answers = {f"/item/{n}": f"/moved/{n}" for n in board.order if n % 5 == 0}
        settings = {}
        if day.is_full:
            settings["DEDUP_FULL_CRAWL"] = AT_ONCE
        if day.rechecks:
            settings["DEDUP_RECHECK"] = AT_ONCE
        crawl = self.run_with_fault(day.fault, settings)
        assert "scrapy_dedup/" not in crawl.log or day.fault == "pipeline", crawl.trouble
        self.read_feed(crawl.items + self.project.read("journal.jl"))
        (self.project.folder / "journal.jl").unlink(missing_ok=True)
        if day.fault is None:
            assert crawl.status == 0, crawl.trouble
            self.check_catalogue(day, went_to_the_end="pages_stopped" not in crawl.stats)

    def run_with_fault(self, fault, settings):
        board = self.board
        last_page = (len(board.order) - 1) // PER_PAGE + 1
        listing = f"/list/{self.random.randint(1, last_page)}"
        if self.spider == "sitemap":
            listing = "/sitemap.xml"
        number = self.random.choice(board.order)
        path = self.random.choice([listing, f"/item/{number}"])
        if fault == "kill":
            self.may_repeat = True
            settings["ITEM_PIPELINES"] = pipelines(Journal=300)  # as commit by item requires
            with self.project.held_at(path, self.spider, **settings) as crawl:
                crawl.kill()
            return crawl
        if fault == "503":
            board.answers[path] = 503
        elif fault == "outage":
            board.answers = {"*": 503}
        elif fault == "block":
            board.answers[path] = self.random.choice([BLOCK, "/captcha"])
            self.was_blocked = True
        elif fault == "cut off":
            settings["CLOSESPIDER_PAGECOUNT"] = self.random.randint(1, 4)
        elif fault == "feed":
            settings.update(FEEDS=BROKEN_FEED, DEDUP_COMMIT="close")
        elif fault == "pipeline":
            settings["env"] = {"CHOKE": str(number)}
        crawl = self.project.begin(self.spider, **settings).wait()
        assert crawl.status in (0, FAILED), crawl.trouble
        return crawl

    def read_feed(self, items):
        for item in items:
            number = item["id"]
            version = (number, item["price"], item["status"] == "gone")
            self.deliveries[version] += 1
            assert self.deliveries[version] == 1 or self.may_repeat, f"{item} came twice"
            if item["status"] == "gone":
                assert number not in self.board.items, f"{item} is still listed"
                self.catalogue.pop(number, None)
            else:
                assert item["price"] == self.board.items[number]["price"]
                self.catalogue[number] = item["price"]

    def check_catalogue(self, day, *, went_to_the_end):
        listed = {number: item["price"] for number, item in self.board.items.items()}
        assert went_to_the_end or not day.is_full
        if went_to_the_end or (self.has_new_items_on_top and not self.was_blocked):
            assert listed.keys() - self.catalogue.keys() == set()
        if not went_to_the_end:
            return
        self.has_new_items_on_top = True
        if day.rechecks or self.spider in SEE_PRICES_WITHOUT_A_RECHECK:
            assert {number: self.catalogue[number] for number in listed} == listed
        if day.rechecks:
            self.was_blocked = False
        self.absences.update(self.catalogue.keys() - listed.keys())
        overdue = [n for n in self.catalogue if self.absences[n] >= self.gone_after]
        # A killed run may deliver what it never records, and bounds evict in silence.
        assert not overdue or self.may_repeat or self.may_evict


def simulate(project, request, seed, days):
    store = ("sqlite", "redis")[seed // len(SPIDERS) % 2]
    project.settings["DEDUP_STORE"] = request.getfixturevalue(f"{store}_url")
    simulation = Simulation(project, seed, has_faults=seed % 5 > 0)
    simulation.live(days)
    return simulation


@pytest.mark.parametrize("seed", [0, 2, 7, 9])
def test_every_item_arrives_once_and_none_is_falsely_gone(project, board, request, seed):
    simulation = simulate(project, request, seed, days=10)
    assert simulation.catalogue.keys() >= board.items.keys()


@pytest.mark.slow
@pytest.mark.parametrize("seed", [*range(12, 24), 52, 71])
def test_the_same_holds_for_longer_and_for_more_boards(project, board, request, seed):
    simulation = simulate(project, request, seed, days=20)
    assert simulation.catalogue.keys() >= board.items.keys()
