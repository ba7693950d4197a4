"""Real crawls and commands, each a process in a project folder of its own."""

import json
import os
import re
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path

from tests.forking import Forked
from tests.servers import wait_until

ROOT = Path(__file__).parents[2]
FAILED = 1
"""The exit status of a crawl that left something undelivered."""


def numbered(*bounds):
    return [{"id": number} for number in range(*bounds)]


def paged(items, size):
    return [items[start : start + size] for start in range(0, len(items), size)]


def pipelines(*names):
    return {f"tests.crawl.shop.parts.{name}": 300 + place for place, name in enumerate(names)}


def read_lines(path):
    """The whole records in a JSON Lines file. A killed crawl may leave half of one."""
    lines = path.read_text().split("\n")[:-1] if path.is_file() else []
    return [json.loads(line) for line in lines]


def ids(items):
    return [item["id"] for item in items]


class Process:
    def __init__(self, arguments, folder, name, env, stdin):
        self.feed, self._stats, source, self._out, self._err = (
            folder / f"{name}.{kind}" for kind in ("jl", "stats", "in", "out", "err")
        )
        source.write_text(stdin)
        self._err.touch()
        env = {**os.environ, "PYTHONPATH": str(ROOT), "STATS": str(self._stats), **env}
        self.popen = Forked(arguments, folder, env, [source, self._out, self._err])

    def wait(self):
        self.status = self.popen.wait()
        return self

    def kill(self):
        self.popen.kill()

    @property
    def out(self):
        return self._out.read_text()

    @property
    def log(self):
        return self._err.read_text()

    @property
    def trouble(self):
        """The log from its first warning or error on."""
        return re.sub(r"(?s)^.*?(?=[^\n]*(WARNING|ERROR|Traceback|error:))", "", self.log, count=1)

    @property
    def items(self):
        return read_lines(self.feed)

    @property
    def ids(self):
        return ids(self.items)

    @property
    def all_stats(self):
        return json.loads(self._stats.read_text())

    @property
    def stats(self):
        found = self.all_stats.items()
        return {
            name[6:]: value
            for name, value in found
            if name.startswith("dedup/") and name != "dedup/total"
        }

    def said(self, level):
        """The package's own log messages at one level."""
        return re.findall(rf"\[scrapy_dedup\] {level}: (.*)", self.log)


class Project(ExitStack):
    """`settings` apply to every crawl and command, as text through -s."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.settings = {}
        self._numbers = count()
        (folder / "scrapy.cfg").write_text("[settings]\ndefault = tests.crawl.shop.settings\n")

    def spawn(self, *arguments, env=None, name=None, stdin=""):
        name = name or f"run{next(self._numbers)}"
        process = Process(list(map(str, arguments)), self.folder, name, env or {}, stdin)
        self.callback(process.kill)
        return process

    def scrapy(self, *arguments, env=None, name=None, stdin="", **settings):
        for setting, value in (self.settings | settings).items():
            text = json.dumps(value) if isinstance(value, dict | list) else value
            arguments += ("-s", f"{setting}={text}")
        return self.spawn("-m", "scrapy", *arguments, env=env, name=name, stdin=stdin)

    def start(self, items, *arguments, spider="pages", feed=True, **options):
        """Start a crawl of `items`, or of a list of pages of them."""
        name = f"crawl{next(self._numbers)}"
        pages = items if items and isinstance(items[0], list) else [items]
        (self.folder / f"{name}.json").write_text(json.dumps(pages))
        if feed and "FEEDS" not in options:
            arguments += ("-o", f"{name}.jl")
        arguments += ("-a", f"source={name}.json")
        return self.scrapy("crawl", spider, *arguments, name=name, **options)

    def crawl(self, items, *arguments, status=0, **options):
        done = self.start(items, *arguments, **options).wait()
        assert done.status == status, done.trouble
        return done

    @contextmanager
    def paused(self, pages, *arguments, at=1, **options):
        """A crawl that waits during the block, after `at` pages, and has ended after it."""
        flag = self.folder / "paused"
        crawl = self.start(pages, *arguments, "-a", f"pause_at={at}", **options)
        wait_until(lambda: flag.exists() or crawl.popen.poll() is not None, "the pause")
        assert flag.exists(), crawl.trouble
        yield crawl
        flag.unlink()
        crawl.wait()

    def dedup(self, *arguments, status=0, stdin="", **settings):
        done = self.scrapy("dedup", *arguments, stdin=stdin, **settings).wait()
        assert done.status == status, done.trouble
        return done

    def histories(self, *arguments, **settings):
        return json.loads(self.dedup("list", "--json", *arguments, **settings).out)

    def write(self, name, items):
        (self.folder / name).write_text("".join(json.dumps(item) + "\n" for item in items))
        return name

    def read(self, pattern):
        return [item for path in sorted(self.folder.glob(pattern)) for item in read_lines(path)]


def sinks(*names, first=300):
    return {f"tests.crawl.shop.sinks.{name}": first + place for place, name in enumerate(names)}
