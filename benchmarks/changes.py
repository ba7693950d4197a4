"""The change feed at size: what kept values take, finding gone items, and `export`."""

import json
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from redis import Redis

from benchmarks.commands import PROGRAM
from benchmarks.engine import nested_item, used_memory
from benchmarks.files import run_python
from scrapy_dedup import Rule
from scrapy_dedup.engine.plan import Plan, Policy
from scrapy_dedup.engine.session import Session
from scrapy_dedup.history.base import batched
from scrapy_dedup.history.urls import open_store
from scrapy_dedup.options import Bounds

RULE = Rule(fields=["id"])
PLAN = Plan(rule=RULE, spec=RULE.spec, keep=("*",), gone_after=1)
GONE = 1_000


def measure(redis_url, sizes):
    """{row: {size: value}}. Empties the Redis database."""
    client = Redis.from_url(redis_url)
    rows = {}
    for size in sizes:
        figures = {"An item as JSON, bytes": len(json.dumps(nested_item(size // 2)))}
        client.flushdb()
        empty = used_memory(client)
        figures |= _figures("Redis", redis_url, size, lambda e=empty: used_memory(client) - e)
        client.flushdb()
        with TemporaryDirectory() as folder:
            file = Path(folder, "history.db")
            url = f"sqlite:///{file}"
            figures |= _figures("SQLite", url, size, lambda f=file: f.stat().st_size)
        for title, value in figures.items():
            rows.setdefault(title, {})[size] = value
    return rows


def _figures(name, url, size, stored_bytes):
    _finish(_crawl(url, range(size)))
    figures = {f"{name}, bytes an item, kept whole and tracked for gone": stored_bytes() / size}

    session = _crawl(url, range(GONE, size))
    presence = session.runs[0].presence
    began = time.perf_counter()
    gone = presence.load(presence.find_gone(session.report.started))
    figures[f"{name}, finding {GONE:,} gone, s"] = time.perf_counter() - began
    _finish(session)

    with TemporaryDirectory() as folder:
        command = ["export", "--store", url, "--namespace", "kept", "-o", "all.jl"]
        seconds, _ = run_python(PROGRAM, *command, folder=folder)
        with Path(folder, "all.jl").open("rb") as file:
            exported = sum(1 for _ in file)
    if (len(gone), exported) != (GONE, size):
        raise AssertionError(f"{name} found {len(gone)} gone and exported {exported}.")
    return figures | {f"{name}, `export`, items a second": size / seconds}


def _crawl(url, numbers):
    """What a crawl does with the engine, up to its last item."""
    session = Session({object: PLAN}, Policy(bounds=Bounds.parse()), open_store(url), "kept")
    session.start()
    (run,) = session.runs
    for batch in batched(numbers):
        items = [run.identify(nested_item(number)) for number in batch]
        for pending in items:
            run.offer(pending)
        waiting = [pending for pending in items if pending.status is None]
        session.ask(waiting)
        for pending in waiting:
            run.judge(pending)
        for pending in items:
            run.confirm(pending)
    return session


def _finish(session):
    session.commit()
    session.end("finished")
