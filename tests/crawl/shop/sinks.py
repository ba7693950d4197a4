"""The places that real projects deliver to. Each writes what it receives to sink.jl.

They fail as FAULT says: "flush:2" is the second flush, "row:7" the item with that id, and "close"
the closing step.
"""

import json
import os
import tempfile
from pathlib import Path

from itemadapter import ItemAdapter
from scrapy import signals
from scrapy.exceptions import DropItem
from scrapy.exporters import JsonLinesItemExporter
from scrapy.pipelines import ItemPipelineManager

from scrapy_dedup import DropAndRemember

FAULT = os.environ.get("FAULT", "")
SIZE = int(os.environ.get("BATCH_SIZE", "100"))


def store(items):
    if any(f"row:{ItemAdapter(item)['id']}" == FAULT for item in items):
        raise ValueError("a bad row")
    with Path("sink.jl").open("a") as file:
        for item in items:
            file.write(json.dumps(ItemAdapter(item).asdict(), default=str) + "\n")


class Each:
    def process_item(self, item):
        store([item])
        return item


class EachWithConnection(Each):
    def close_spider(self):
        if FAULT == "close":
            raise ConnectionError("the database is gone")


class Batches:
    def __init__(self):
        self.items = []
        self.flushes = 0

    def add(self, item):
        self.items.append(item)
        if len(self.items) == SIZE:
            self.flush()

    def flush(self, *, is_last=False):
        items, self.items = self.items, []
        self.flushes += 1
        if f"flush:{self.flushes}" == FAULT or (is_last and FAULT == "close"):
            raise ConnectionError("the database is gone")
        store(items)


class Bulk(Batches):
    def process_item(self, item):
        self.add(item)
        return item

    def close_spider(self):
        self.flush(is_last=True)


class Transactions:
    """Its waiting rows are out of sight, as in an open transaction."""

    def __init__(self):
        self.connection = Batches()

    def process_item(self, item):
        self.connection.add(item)
        return item

    def close_spider(self):
        self.connection.flush(is_last=True)


class BulkBySignal(Batches):
    @classmethod
    def from_crawler(cls, crawler):
        pipeline = cls()
        crawler.signals.connect(pipeline.finish, signals.spider_closed)
        return pipeline

    def process_item(self, item):
        self.add(item)
        return item

    def finish(self):
        self.flush(is_last=True)


class Handler:
    @classmethod
    def from_crawler(cls, crawler):
        extension = cls()
        crawler.signals.connect(extension.scraped, signals.item_scraped)
        return extension

    def scraped(self, item):
        store([item])


class BulkHandler(BulkBySignal):
    @classmethod
    def from_crawler(cls, crawler):
        extension = super().from_crawler(crawler)
        crawler.signals.connect(extension.scraped, signals.item_scraped)
        return extension

    def scraped(self, item):
        self.add(item)


class IdExporter(JsonLinesItemExporter):
    """For any type of item and value."""

    def export_item(self, item):
        if f"row:{ItemAdapter(item)['id']}" == FAULT:
            raise ValueError("a bad row")
        super().export_item({"id": ItemAdapter(item)["id"]})

    def finish_exporting(self):
        if FAULT == "close":
            raise OSError("the disk is gone")


class Uploader:
    """Sends a finished feed on, from the signal that FAULT names."""

    @classmethod
    def from_crawler(cls, crawler):
        extension = cls()
        crawler.signals.connect(extension.upload, getattr(signals, FAULT))
        return extension

    def upload(self):
        raise ConnectionError("the bucket is gone")


class Remote:
    """A storage that replaces a file, as S3 does."""

    def __init__(self, uri, *, feed_options=None):
        self.path = Path(uri.rpartition("/")[2])

    def open(self, spider):
        return tempfile.TemporaryFile()

    def store(self, file):
        with file:
            file.seek(0)
            self.path.write_bytes(file.read())


class Reversing:
    """A postprocessing plugin whose output does not end in a line break."""

    def __init__(self, file, feed_options):
        self.file = file

    def write(self, data):
        return self.file.write(data[::-1])

    def close(self):
        self.file.flush()


class RejectOdd:
    drop = DropItem

    def process_item(self, item):
        if item["id"] % 2:
            raise self.drop("odd")
        return item


class RejectOddForGood(RejectOdd):
    drop = DropAndRemember


class NeedsFiles:
    def process_item(self, item):
        if not ItemAdapter(item)["files"]:
            raise DropItem("no files")
        return item


class ProcessorSubclass(ItemPipelineManager):
    async def process_item_async(self, item):
        return await super().process_item_async(item)


class ForeignProcessor:
    def __init__(self, crawler):
        self.manager = ItemPipelineManager.from_crawler(crawler)

    @classmethod
    def from_crawler(cls, crawler):
        return cls(crawler)

    async def open_spider_async(self):
        await self.manager.open_spider_async()

    async def process_item_async(self, item):
        return await self.manager.process_item_async(item)

    async def close_spider_async(self):
        await self.manager.close_spider_async()


class SyncLog:
    """Writes the path of each synced file, and each record, to synced.txt."""

    def __init__(self):
        from scrapy_dedup.history.sqlite.history import SQLiteHistory

        def note(text):
            with Path("synced.txt").open("a") as file:
                file.write(f"{text}\n")

        def fsync(file, sync=os.fsync):
            number = file if isinstance(file, int) else file.fileno()
            note(os.fstat(number).st_ino)
            sync(file)

        def record(*args, write=SQLiteHistory.record):
            note("record")
            write(*args)

        os.fsync = fsync
        SQLiteHistory.record = record
