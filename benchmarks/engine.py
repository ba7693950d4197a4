"""The engine without Scrapy: fingerprints, `Deduplicator.filter`, and growing histories."""

import asyncio
import dataclasses
import hashlib
import json
import os
import time
import tracemalloc
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import attrs
import pydantic
import scrapy
from itemadapter import ItemAdapter
from redis import Redis

from scrapy_dedup import Deduplicator, Rule
from scrapy_dedup.history.base import BATCH, EVERYTHING
from scrapy_dedup.history.trim import SLACK, trim
from scrapy_dedup.history.urls import open_store
from scrapy_dedup.options import Bounds

RECIPE, OURS = "recipe", "scrapy-dedup"
PEER_LIMIT = 1_000_000


def flat_item(i):
    return {
        "id": i,
        "url": f"https://jobs.example/listings/{i}?lang=en",
        "title": f"Senior data engineer, team {i % 97}",
        "company": f"Example Holdings {i % 1009}",
        "city": "Lisbon",
        "salary": 52_000.5 + i % 1000,
        "remote": i % 2 == 0,
        "posted": "2025-03-14T09:26:53Z",
    }


def nested_item(i):
    """A listing of about 500 bytes as JSON."""
    return flat_item(i) | {
        "summary": "Build and run the pipelines behind our search, from the crawl to the index.",
        "tags": ["python", "scrapy", "redis", "sql"],
        "seller": {"id": i % 5003, "name": "Ana Costa", "address": {"zip": "1100", "land": "PT"}},
        "offers": [{"price": 19.99, "currency": "EUR"}, {"price": 21.5, "currency": "USD"}],
    }


def recipe_hash(item):
    data = json.dumps(ItemAdapter(item).asdict(), sort_keys=True)
    return hashlib.sha1(data.encode()).hexdigest()


def fingerprints(rounds):
    """Items hashed in a second of CPU time, as {row: {contender: samples}}.

    The recipe has no rules, so in every row it hashes the whole item.
    """
    rows = {}
    for shape, make in [("flat", flat_item), ("nested", nested_item)]:
        for kind, build in _item_types(list(make(0))).items():
            rows[f"{kind}, {shape}"] = [build(**make(i)) for i in range(2_000)], Rule()

    shapes = {
        "200 fields": lambda i: {f"field_{n}": f"value {i} {n}" for n in range(200)},
        "30 levels": lambda i: json.loads('{"name": "x", "in": ' * 30 + str(i) + "}" * 30),
        "100 kB of text": lambda i: {"id": i, "body": "Some words of text. " * 5_000},
    }
    for title, make in shapes.items():
        rows[f"dict, {title}"] = [make(i) for i in range(200)], Rule()

    nested = [nested_item(i) for i in range(2_000)]
    rules = {
        "one field": Rule(fields=["url"]),
        "dot path": Rule(fields=["id", "seller.id"]),
        "wildcard": Rule(fields=["id", "offers.*.price"]),
        "exclusion": Rule(exclude=["posted", "seller.name"]),
        "key function": Rule(key=lambda item: item["id"]),
        "watch one field": Rule(fields=["id"], watch=["salary"]),
        "watch all": Rule(fields=["id"], watch=["*"]),
        "strip everywhere": Rule(normalize={"*": "strip"}),
    }
    normalized = dict.fromkeys(["strip", "spaces", "casefold", "nfkc", "slice:0:9"], "title")
    normalized |= {"url": "url", "round:1": "salary", "text": "salary", "unordered": "tags"}
    for name, path in normalized.items():
        rules[f"normaliser {name}"] = Rule(fields=["id", path], normalize={path: name})
    rows |= {title: (nested, rule) for title, rule in rules.items()}

    def rate(function, items):
        began = time.process_time()
        hashes = list(map(function, items))
        spent = time.process_time() - began
        _expect(len(set(hashes)), len(items))
        return len(items) / spent

    return {
        title: _interleave(
            rounds,
            {
                RECIPE: partial(rate, recipe_hash, items),
                OURS: partial(rate, rule.fingerprint, items),
            },
        )
        for title, (items, rule) in rows.items()
    }


def filtering(redis_url, rounds, count=20_000):
    """Items filtered in a second, as {row: {contender: samples}}. Empties the Redis database."""
    client, items = Redis.from_url(redis_url), [nested_item(i) for i in range(count)]

    def recipe():
        return sum(client.sadd("recipe", recipe_hash(item)) for item in items)

    def ours():
        with Deduplicator(store=redis_url) as dedup:
            return sum(1 for _ in dedup.filter(items))

    def claims():
        passed = 0
        with Deduplicator(store=redis_url) as dedup:
            for item in items:
                with dedup.claim(item) as claim:
                    passed += bool(claim)
        return passed

    async def async_claims():
        passed = 0
        async with Deduplicator(store=redis_url) as dedup:
            for item in items:
                async with dedup.claim(item) as claim:
                    passed += bool(claim)
        return passed

    async def async_filter():
        async with Deduplicator(store=redis_url) as dedup:
            return len([item async for item in dedup.filter(items)])

    ways = {
        "`filter`": ours,
        "`claim`": claims,
        "async `filter`": lambda: asyncio.run(async_filter()),
        "async `claim`": lambda: asyncio.run(async_claims()),
    }

    def rate(run, repeat):
        client.flushdb()
        if repeat:
            run()
        passed, spent = _timed(run)
        _expect(passed, 0 if repeat else count)
        return count / spent

    return {
        f"{name}, {title}": _interleave(
            rounds, {RECIPE: partial(rate, recipe, repeat), OURS: partial(rate, way, repeat)}
        )
        for name, way in ways.items()
        for title, repeat in [("all new", False), ("all seen", True)]
    }


def growth(redis_url, directory, sizes):
    """What a history costs as it grows, as {row: {size: value}}. Empties the Redis database."""
    client, rows = Redis.from_url(redis_url), {}
    for size in sizes:
        with TemporaryDirectory(dir=directory) as folder:
            figures = _redis_figures(redis_url, client, size) | _sqlite_figures(folder, size)
        if size <= PEER_LIMIT:
            figures |= _peer_figures(client, size)
            figures["Memory of a run, bytes an item"] = _memory_of_a_run(redis_url, size) / size
        client.flushdb()
        for title, value in figures.items():
            rows.setdefault(title, {})[size] = value
    return rows


def _redis_figures(url, client, size):
    def longest_call():
        """Since the last look, in ms. The log takes memory too, so looking empties it."""
        calls = [call for call in client.slowlog_get(-1) if b"SLOWLOG" not in call["command"]]
        client.slowlog_reset()
        return max((call["duration"] for call in calls), default=0) / 1_000

    client.config_set("slowlog-log-slower-than", 1_000, "slowlog-max-len", 1_000_000)
    client.flushdb()
    longest_call()
    empty = used_memory(client)
    figures = _fill("Redis", url, size)
    longest = longest_call()
    figures["Redis, bytes an item"] = (used_memory(client) - empty) / size

    with closing(open_store(url)) as store:
        (history,) = [history for history in store.histories() if history.namespace == "large"]
        trim(history, Bounds(max_items=size // 2), 0)
        _expect(size // 2 <= history.state().items <= size // 2 * SLACK, True)
        list(history.sweep(EVERYTHING))
        _expect(history.state().items, 0)
    return figures | {"Redis, longest call, ms": max(longest, longest_call())}


def _sqlite_figures(folder, size):
    file = Path(folder) / "history.db"
    figures = _fill("SQLite", f"sqlite:///{file}", size)
    return figures | {"SQLite, bytes an item": file.stat().st_size / size}


def _fill(name, url, size):
    """Give a history `size` items, and time small runs against it and against an empty one."""
    bounds = {"store": url, "ttl": "30d", "max_items": size}

    def small_run(namespace):
        with Deduplicator(namespace=namespace, **bounds) as dedup:
            _expect(sum(1 for _ in dedup.filter(os.urandom(16) for _ in range(100))), 100)

    filling = _timed(partial(_take, size, namespace="large", **bounds))[1]
    extra = [
        _timed(partial(small_run, "large"))[1] - _timed(partial(small_run, f"empty {n}"))[1]
        for n in range(5)
    ]
    return {
        f"{name}, time to claim and record an item, µs": filling / size * 1e6,
        f"{name}, extra time of a 100-item run, ms": median(extra) * 1_000,
    }


def _take(size, **options):
    with Deduplicator(**options) as dedup:
        _expect(sum(sum(dedup.take(batch)) for batch in _random_batches(size, 16)), size)


def _memory_of_a_run(url, size):
    tracemalloc.start()
    try:
        _take(size, store=url)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def _peer_figures(client, size):
    layouts = {
        "scrapy-redis's set": lambda members: client.sadd("peer", *members),
        "Sorted set with a TTL": lambda members: client.zadd(
            "peer", dict.fromkeys(members, time.time())
        ),
    }
    figures = {}
    for name, add in layouts.items():
        client.flushdb()
        empty = used_memory(client)
        _expect(sum(add(map(bytes.hex, batch)) for batch in _random_batches(size, 20)), size)
        client.slowlog_reset()
        figures[f"{name}, bytes an item"] = (used_memory(client) - empty) / size
    return figures


def _random_batches(size, width):
    for done in range(0, size, BATCH):
        yield [os.urandom(width) for _ in range(min(BATCH, size - done))]


def used_memory(client):
    memory = client.info("memory")
    return memory["used_memory"] - memory["mem_clients_normal"]


def _item_types(names):
    return {
        "dict": dict,
        "scrapy.Item": type("Listing", (scrapy.Item,), {name: scrapy.Field() for name in names}),
        "dataclass": dataclasses.make_dataclass("Listing", names),
        "attrs": attrs.make_class("Listing", names, slots=True),
        "pydantic": pydantic.create_model("Listing", **dict.fromkeys(names, (object, ...))),
    }


def _interleave(rounds, contenders):
    samples = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, measure in contenders.items():
            samples[name].append(measure())
    return samples


def _timed(work):
    began = time.perf_counter()
    return work(), time.perf_counter() - began


def _expect(found, wanted):
    if found != wanted:
        raise AssertionError(f"A contender gave {found} in place of {wanted}.")
