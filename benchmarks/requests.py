"""What a repeat run costs over HTTP: a full crawl, deltafetch's method, and scrapy-dedup."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import site
from benchmarks.engine import OURS

FULL = "full crawl"
DELTAFETCH = "deltafetch's method"
SETTINGS = {
    FULL: {},
    DELTAFETCH: {"SPIDER_MIDDLEWARES": {"benchmarks.shop_spiders.DeltaFetch": 100}},
    OURS: {"ADDONS": {"scrapy_dedup.Addon": 500}, "DEDUP_SKIP_PAGES": True},
}
SPIDERS = {"200 listing pages": "Listing", "a sitemap": "Sitemap"}
FIGURES = ("requests", "kB", "seconds")
LISTING_PAGES = 200
PER_PAGE = 20
KNOWN = LISTING_PAGES * PER_PAGE
NEW = 10
DELAY = 0.02
_FILLER = "<p>" + "Some text. " * 2_000


class Shop:
    """Its items are listed newest first. The last page takes all that are left."""

    def __init__(self):
        self.items = KNOWN
        self.url = ""

    def page(self, path):
        if path == "/sitemap.xml":
            return self._sitemap()
        _, kind, number = path.split("/")
        if kind == "list":
            return self._listing(int(number))
        return f"<h1>Item {number}</h1>{_FILLER}"

    def _listing(self, page):
        numbers = range(self.items, 0, -1)[(page - 1) * PER_PAGE :]
        next_link = ""
        if page < LISTING_PAGES:
            numbers = numbers[:PER_PAGE]
            next_link = f"<nav><a href='/list/{page + 1}'>Next</a></nav>"
        rows = "".join(f"<li><a href='/item/{number}'>Item</a></li>" for number in numbers)
        return rows + next_link + _FILLER

    def _sitemap(self):
        urls = (f"{self.url}/item/{number}" for number in range(self.items, 0, -1))
        rows = "".join(f"<url><loc>{url}</loc><lastmod>2026-01-01</lastmod></url>" for url in urls)
        return f"<?xml version='1.0'?><urlset>{rows}</urlset>"


def measure(rounds):
    """{row: {contender: samples}}, for a run that meets 10 new items among 4,000 known ones."""
    rows = {}
    shop = Shop()
    with site.serve(shop.page) as server:
        shop.url = server.url
        for title, spider in SPIDERS.items():
            for name in SETTINGS:
                samples = _repeat_runs(shop, server, spider, name, rounds)
                for figure, values in zip(FIGURES, zip(*samples, strict=True), strict=True):
                    rows.setdefault(f"{title}, {figure}", {})[name] = list(values)
    return rows


def _repeat_runs(shop, server, spider, name, rounds):
    """The FIGURES of each round. All start from a copy of what one first run has left."""
    with TemporaryDirectory() as temporary:
        first = Path(temporary, "first")
        first.mkdir()
        if name != FULL:
            shop.items = KNOWN
            server.delay = 0
            _crawl(server, spider, name, first, expected=KNOWN)
        shop.items = KNOWN + NEW
        server.delay = DELAY
        expected = KNOWN + NEW if name == FULL else NEW
        samples = []
        for number in range(rounds):
            folder = shutil.copytree(first, Path(temporary, str(number)))
            samples.append(_crawl(server, spider, name, folder, expected=expected))
        return samples


def _crawl(server, spider, name, folder, *, expected):
    feed = folder / "items.jl"
    feed.unlink(missing_ok=True)
    settings = {
        **SETTINGS[name],
        "FEEDS": {str(feed): {"format": "jsonlines", "mode": "append"}},
        "DEDUP_STORE": f"sqlite:///{folder}/history.db",
        "DELTAFETCH_DIR": str(folder),
    }
    options = {"spider": spider, "site": server.url, "settings": settings}
    server.sizes.clear()
    command = [sys.executable, "-m", "benchmarks.shop_spiders", json.dumps(options)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise AssertionError(done.stderr)
    written = feed.read_bytes().count(b"\n")
    if written != expected:
        raise AssertionError(f"{name} wrote {written} items with {spider}, not {expected}")
    return len(server.sizes), sum(server.sizes) / 1_000, float(done.stdout)
