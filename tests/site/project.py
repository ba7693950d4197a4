"""Crawls of the board, each a real process."""

import json
import threading
from contextlib import contextmanager

from tests.crawl.harness import Project
from tests.servers import wait_until

BROKEN_FEED = {"broken://x": {"format": "jl"}}


def pipelines(**priorities):
    return {f"tests.site.parts.{name}": place for name, place in priorities.items()}


def with_status(crawl, status):
    return sorted(item["id"] for item in crawl.items if item["status"] == status)


class BoardProject(Project):
    """`env` holds the spiders' options."""

    def __init__(self, folder, board):
        super().__init__(folder)
        (folder / "scrapy.cfg").write_text("[settings]\ndefault = tests.site.settings\n")
        self.board = board
        self.env = {"BOARD": board.url}

    def begin(self, spider, *arguments, env=None, **settings):
        self.board.hits.clear()
        name = f"crawl{next(self._numbers)}"
        if "FEEDS" not in settings:
            arguments += ("-o", f"{name}.jl")
        env = self.env | (env or {})
        return self.scrapy("crawl", spider, *arguments, name=name, env=env, **settings)

    def run(self, spider, *arguments, status=0, **settings):
        done = self.begin(spider, *arguments, **settings).wait()
        assert done.status == status, done.trouble
        assert "scrapy_dedup/" not in done.log or status, done.trouble
        return done

    def set_day(self, day):
        """Let later crawls take place so many days from now. This needs SQLite."""
        self.env["DAY"] = str(day)

    def new(self, spider, *arguments, **settings):
        """The ids that a crawl delivers."""
        return sorted(self.run(spider, *arguments, **settings).ids)

    @contextmanager
    def held_at(self, path, spider, *arguments, **settings):
        """A crawl that waits for one page during the block, and has ended after it."""
        released = threading.Event()

        def hold():
            del self.board.answers[path]
            released.wait(60)

        self.board.answers[path] = hold
        crawl = self.begin(spider, *arguments, **settings)
        try:
            wait_until(
                lambda: path not in self.board.answers or crawl.popen.poll() is not None, path
            )
            yield crawl
        finally:
            released.set()
        crawl.wait()

    def runs(self, spider):
        return json.loads(self.dedup("runs", spider, "--json").out)
