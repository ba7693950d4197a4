"""Whole crawls that write a JSON Lines feed: no pipeline, the recipe, and scrapy-dedup."""

import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.engine import OURS, RECIPE
from example_project import board
from tests.servers import Relay

BARE = "no pipeline"
PIPELINES = {BARE: None, RECIPE: "benchmarks.spider.Recipe", OURS: "scrapy_dedup.DedupPipeline"}


class Case(NamedTuple):
    title: str
    store: str = "redis"
    items: int = 30_000
    per_page: int = 100
    """With 0 the items come from start()."""
    repeat: bool = False
    skip: bool = False
    http: bool = False
    lazy_gc: bool = False
    """Give every contender the collector threshold that ours has while a batch waits."""
    settings: dict = {}
    peers: tuple = (BARE,)


KEYED = {"DEDUP_FIELDS": ["id"]}
CASES = [
    Case("first, 100 a page, Redis", peers=(BARE, RECIPE)),
    Case("first, 100 a page, SQLite", "sqlite"),
    Case("first, 100 a page, Redis, all with a lazy collector", lazy_gc=True),
    Case("first, 1 a page, Redis", items=5_000, per_page=1, peers=(BARE, RECIPE)),
    Case("first, 1 a page, SQLite", "sqlite", items=5_000, per_page=1),
    Case("first, 1 a page over HTTP, Redis", items=2_000, per_page=1, http=True),
    Case("repeat, Redis", repeat=True, peers=(BARE, RECIPE)),
    Case("repeat, SQLite", "sqlite", repeat=True),
    Case("first, Redis 1 ms away", "far", items=20_000, peers=(BARE, RECIPE)),
    Case("first, no history", settings={"DEDUP_HISTORY": False}),
    Case("first, commit by item", settings={"DEDUP_COMMIT": "item"}),
    Case(
        "first, watch and both stamps",
        settings={**KEYED, "DEDUP_WATCH": "*", "DEDUP_STATUS_FIELD": "s", "DEDUP_HASH_FIELD": "h"},
    ),
    Case("first, items from start()", per_page=0),
    Case("repeat, pages skipped", items=5_000, per_page=1, repeat=True, skip=True, settings=KEYED),
]


def measure(server, rounds):
    """{row: {contender: samples}}, in items a second, with stalls and memory for the first two."""
    rows = {}
    with Relay(server.port, delay=0.001) as relay, board.serve(lambda: 0) as site:
        for case in CASES:
            samples = {name: [] for name in (*case.peers, OURS)}
            for _ in range(rounds):
                for name in samples:
                    server.client().flushall()
                    samples[name].append(_run(case, name, server.url, relay.url, site))
            figures = {"": lambda sample, case=case: case.items / sample[0]}
            if case in CASES[:2]:
                figures[", longest stall of the event loop, ms"] = lambda sample: sample[1]
                figures[", peak MB"] = lambda sample: sample[2]
            for suffix, figure in figures.items():
                row = {name: list(map(figure, values)) for name, values in samples.items()}
                rows[f"{case.title}{suffix}"] = row
    return rows


def _run(case, name, near, far, site):
    with TemporaryDirectory() as folder:
        feed = Path(folder, "feed.jl")
        stores = {"redis": near, "far": far, "sqlite": f"sqlite:///{folder}/history.db"}
        settings = {
            "FEEDS": {str(feed): {"format": "jsonlines", "mode": "overwrite"}},
            "ITEM_PIPELINES": {PIPELINES[name]: 100} if PIPELINES[name] else {},
            "DEDUP_STORE": stores[case.store],
            **case.settings,
        }
        options = {"items": case.items, "per_page": case.per_page, "skip": case.skip}
        options |= {"site": site if case.http else None, "lazy_gc": case.lazy_gc}
        command = [sys.executable, "-m", "benchmarks.spider"]
        command.append(json.dumps({**options, "settings": settings}))
        for expected in [case.items, 0] if case.repeat and name != BARE else [case.items]:
            done = subprocess.run(command, capture_output=True, text=True)
            if done.returncode or (written := feed.read_bytes().count(b"\n")) != expected:
                raise AssertionError(done.stderr if done.returncode else f"{name} wrote {written}")
        return json.loads(done.stdout)
