"""Whole crawls that write a JSON Lines feed: no pipeline, the recipe, and scrapy-dedup."""

import json
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks import site
from benchmarks.engine import OURS, RECIPE
from scrapy_dedup import Deduplicator
from tests.servers import Relay

BARE = "no pipeline"
NOTHING_KEPT = "nothing kept"
PIPELINES = {BARE: None, RECIPE: "benchmarks.spider.Recipe"}
KEYED = {"DEDUP_FIELDS": ["id"]}
LISTENING = {"EXTENSIONS": {"benchmarks.spider.Listener": 0}}
FIGURES = {"longest stall of the event loop, ms": 1, "peak MB": 2, "seconds": 0}


class Case(NamedTuple):
    title: str
    store: str = "redis"
    items: int = 30_000
    per_page: int = 100
    """With 0 the items come from start()."""
    repeat: bool = False
    page_bytes: int = 0
    """The size of pages that come over HTTP. With 0 they are data: URLs."""
    crawlers: int = 1
    beside_a_run: bool = False
    settings: dict = {}
    peers: tuple = (BARE,)
    figures: tuple = ("",)
    """What to report. The empty name is items a second."""


WITH_RECIPE = (BARE, RECIPE)
CASES = [
    Case("first, 100 a page, Redis", peers=WITH_RECIPE, figures=("", *list(FIGURES)[:2])),
    Case("first, 100 a page, SQLite", "sqlite", peers=WITH_RECIPE),
    Case("first, 1 a page, Redis", items=5_000, per_page=1, peers=WITH_RECIPE),
    Case("first, 1 a page, SQLite", "sqlite", items=5_000, per_page=1),
    Case("repeat, Redis", repeat=True, peers=WITH_RECIPE),
    Case("repeat, SQLite", "sqlite", repeat=True, peers=(RECIPE,)),
    Case("first, Redis 20 ms away", "far", items=20_000),
    Case("beside another run, Redis", beside_a_run=True),
    Case("beside another run, SQLite", "sqlite", beside_a_run=True),
    Case("1 MB pages", items=3_000, per_page=10, page_bytes=1_000_000, figures=("peak MB",)),
    Case("200 crawlers, Redis", items=20, per_page=10, crawlers=200, figures=("seconds",)),
    Case("200 crawlers, SQLite", "sqlite", 20, 10, crawlers=200, figures=("seconds",)),
    Case("whole items kept, Redis", settings={**KEYED, "DEDUP_KEEP": "*"}, peers=(NOTHING_KEPT,)),
    Case(
        "whole items kept, SQLite",
        "sqlite",
        settings={**KEYED, "DEDUP_KEEP": "*"},
        peers=(NOTHING_KEPT,),
    ),
    Case("first, commit by item", settings={"DEDUP_COMMIT": "item"}),
    Case("first, items from start()", per_page=0),
    Case("first, with a signal handler", settings=LISTENING, peers=WITH_RECIPE),
]


def measure(server, rounds, only=""):
    """{row: {contender: samples}}, for the cases whose title holds `only`."""
    rows = {}
    with Relay(server.port, delay=0.02) as relay:
        for case in CASES:
            if only not in case.title:
                continue
            samples = {name: [] for name in (*case.peers, OURS)}
            for _ in range(rounds):
                for name in samples:
                    server.client().flushall()
                    samples[name].append(_run(case, name, server.url, relay.url))
            for figure in case.figures:
                title = ", ".join(filter(None, [case.title, figure]))
                rows[title] = {
                    name: [
                        each[FIGURES[figure]] if figure else case.items / each[0] for each in runs
                    ]
                    for name, runs in samples.items()
                }
    return rows


def _run(case, name, near, far):
    with TemporaryDirectory() as folder, ExitStack() as stack:
        stores = {"redis": near, "far": far, "sqlite": f"sqlite:///{folder}/history.db"}
        store = near if name == RECIPE else stores[case.store]
        pipeline = PIPELINES.get(name, "scrapy_dedup.DedupPipeline")
        settings = {
            "FEEDS": {f"{folder}/%(name)s.jl": {"format": "jsonlines", "mode": "append"}},
            "ITEM_PIPELINES": {pipeline: 100} if pipeline else {},
            "DEDUP_STORE": store,
            **(KEYED if name == NOTHING_KEPT else case.settings),
        }
        options = {"items": case.items, "per_page": case.per_page, "site": None}
        if case.page_bytes:
            page = "<li><a>A listing</a></li><p>" + "Some text. " * (case.page_bytes // 11)
            options["site"] = stack.enter_context(site.serve(lambda path: page)).url
        if case.beside_a_run and name == OURS:
            stack.enter_context(Deduplicator(store=store, namespace="scrapybot/listings0"))
        options |= {"settings": settings, "crawlers": case.crawlers}
        command = [sys.executable, "-m", "benchmarks.spider", json.dumps(options)]
        for _ in range(2 if case.repeat and name != BARE else 1):
            done = subprocess.run(command, capture_output=True, text=True)
            if done.returncode:
                raise AssertionError(done.stderr)
        written = sum(feed.read_bytes().count(b"\n") for feed in Path(folder).glob("*.jl"))
        if written != case.items * case.crawlers:
            raise AssertionError(f"{name} wrote {written} items in {case.title!r}")
        return json.loads(done.stdout)
