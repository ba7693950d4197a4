"""Components that fail in the ways that real ones do. Most do so only while FAULT is set."""

import json
import os
import signal
import tempfile
from pathlib import Path

from scrapy.exceptions import DropItem
from scrapy.exporters import JsonLinesItemExporter
from scrapy.statscollectors import MemoryStatsCollector
from scrapy.utils.asyncio import sleep

from scrapy_dedup import DedupPipeline, DuplicateItem
from scrapy_dedup.engine import outbox
from scrapy_dedup.history.redis.history import RedisHistory
from scrapy_dedup.history.sqlite.history import SQLiteHistory

FAULT = os.environ.get("FAULT")


class SavedStats(MemoryStatsCollector):
    def close_spider(self, **kwargs):
        Path(os.environ.get("STATS", os.devnull)).write_text(json.dumps(self._stats, default=str))


class Copy:
    async def process_item(self, item):
        await sleep(0.001)
        return {**item, "copied": True}


class Drop:
    def process_item(self, item):
        if FAULT and item["id"] == 3:
            raise DropItem("no")
        return item


class Raise:
    def process_item(self, item):
        if FAULT and item["id"] == 3:
            raise RuntimeError("no")
        return item


class Unserialisable:
    def process_item(self, item):
        return {**item, "extra": object()} if FAULT and item["id"] == 3 else item


class Validate:
    async def process_item(self, item):
        await sleep(0.02)
        if "name" not in item:
            raise DropItem("no name")
        return item


class Buffer:
    """Writes its items to buffer.jl as it closes."""

    def open_spider(self):
        self.lines = []

    def process_item(self, item):
        self.lines.append(json.dumps(item) + "\n")
        return item

    async def close_spider(self):
        await sleep(0.1)
        if FAULT == "buffer":
            raise OSError("the database is gone")
        with Path("buffer.jl").open("a") as file:
            file.writelines(self.lines)


class FailClose:
    def close_spider(self):
        if FAULT:
            raise RuntimeError("no")


class FailOpen:
    def open_spider(self):
        if FAULT:
            raise RuntimeError("no")


class Sink:
    """Stores each item at once."""

    def process_item(self, item):
        with Path("sink.jl").open("a") as file:
            file.write(json.dumps(item) + "\n")
        return item


class Subclass(DedupPipeline):
    async def process_item(self, item):
        try:
            return await super().process_item(item)
        except DuplicateItem as drop:
            return {"dropped": drop.status, "fingerprint": drop.fingerprint.hex()}


class BrokenUpload:
    def __init__(self, uri, *, feed_options=None):
        pass

    def open(self, spider):
        return tempfile.TemporaryFile()

    def store(self, file):
        file.close()
        raise ConnectionError("the bucket is gone")


class UnfinishedExporter(JsonLinesItemExporter):
    def finish_exporting(self):
        raise RuntimeError("no")


class EvenOnly:
    def __init__(self, feed_options):
        pass

    def accepts(self, item):
        return item["id"] % 2 == 0


class Choking(EvenOnly):
    def accepts(self, item):
        if item["id"] == 1:
            raise RuntimeError("no")
        return True


def die_after(name, calls):
    """Kill the process as the history's method `name` returns for the `calls`th time."""

    def wrap(method):
        def fatal(*args, **kwargs):
            nonlocal calls
            result = method(*args, **kwargs)
            if name == "sweep":
                next(result)
            if not (calls := calls - 1):
                os.kill(os.getpid(), signal.SIGKILL)
            return result

        return fatal

    outbox._BATCHES_AT_ONCE = 1
    for history in (SQLiteHistory, RedisHistory):
        setattr(history, name, wrap(getattr(history, name)))


if point := os.environ.get("DIE_AFTER"):
    die_after(point.split(":")[0], int(point.split(":")[1]))
