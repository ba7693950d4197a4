"""The tutorial and the recipes, run with the settings, code and commands that their pages show."""

import json
import re
import shlex
import sqlite3
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import pytest

from example_project import board
from tests.crawl.harness import ROOT, Project, read_lines

SETTINGS = """
BOT_NAME = "shop"
SPIDER_MODULES = ["shop.spiders"]
ADDONS = {"scrapy_dedup.Addon": 500}
LOG_LEVEL = "INFO"
"""
NO_CONSOLES = {"TELNETCONSOLE_ENABLED": False, "REMOTE_CONTROL_ENABLED": False}
SPIDERS = """
import json
from pathlib import Path

import scrapy


class Shop(scrapy.Spider):
    name = "shop"

    async def start(self):
        for item in json.loads(Path("site.json").read_text()):
            yield item


class Flats(Shop):
    name = "flats"
"""


def blocks(text):
    return re.findall(r"^```(\w+)\n(.*?)^```", text, re.M | re.S)


def file_named_in(code):
    """The path in a block's first line, as in `# shop/pipelines.py`."""
    match = re.match(r"# (\S+\.py)\n", code)
    return match and match[1]


def append(path, text):
    with path.open("a") as file:
        file.write(f"\n{text}")


class Shop(Project):
    """A project whose spiders yield the items in site.json."""

    def __init__(self, folder):
        super().__init__(folder)
        self.settings.update(NO_CONSOLES)
        self._feeds = (f"feed{number}.jl" for number in count())
        (folder / "scrapy.cfg").write_text("[settings]\ndefault = shop.settings\n")
        (folder / "shop").mkdir()
        (folder / "shop/__init__.py").touch()
        (folder / "shop/settings.py").write_text(SETTINGS)
        (folder / "shop/spiders.py").write_text(SPIDERS)

    def follow(self, heading, site=""):
        """Put a recipe's Python into the project, and return its commands."""
        page = (ROOT / "docs/recipes.md").read_text("utf-8")
        section = page.split(f"\n## {heading}\n")[1].split("\n## ")[0]
        commands = []
        for language, code in blocks(section):
            if language == "sh":
                commands += code.splitlines()
            elif "scrapy.Spider" in code:
                append(self.folder / "shop/spiders.py", code.replace("https://news.example", site))
            else:
                append(self.folder / (file_named_in(code) or "shop/settings.py"), code)
        return commands

    def run(self, command, site=None):
        if site is not None:
            (self.folder / "site.json").write_text(json.dumps(site))
        done = self.scrapy(*shlex.split(command)[1:]).wait()
        assert done.status == 0, done.trouble
        return done

    def delivered(self, site=None, spider="shop"):
        feed = next(self._feeds)
        self.run(f"scrapy crawl {spider} -o {feed}", site)
        return read_lines(self.folder / feed)


@pytest.fixture
def shop(tmp_path):
    with Shop(tmp_path) as project:
        yield project


class News(BaseHTTPRequestHandler):
    """Articles, newest first, three on a page."""

    def do_GET(self):
        self.server.requests.append(self.path)
        body = f"<h1>{self.path}</h1>"
        if self.path.startswith("/latest"):
            start = int(self.path.partition("=")[2] or 0)
            numbers = range(self.server.articles, 0, -1)[start : start + 3]
            body = "".join(f'<article><a href="/{n}">Read</a></article>' for n in numbers)
            if numbers[-1] > 1:
                body += f'<a class="next" href="/latest?start={start + 3}">Older</a>'
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def news():
    with ThreadingHTTPServer(("127.0.0.1", 0), News) as server:
        server.articles = 9
        server.requests = []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


def flats(**rents):
    return [{"url": f"/{name}", "title": name, "rent": rent} for name, rent in rents.items()]


def products(**prices):
    return [{"sku": sku, "url": f"/{sku}", "price": price} for sku, price in prices.items()]


def run_id(shop, command, place):
    """The id in a row of the table of runs."""
    return shop.run(command).out.splitlines()[place].split()[0]


def test_alerts_tell_of_new_cheaper_and_withdrawn_flats(shop):
    baseline, scheduled = shop.follow("Alerts")
    shop.run(baseline, flats(loft=900, attic=700, cellar=500))
    shop.run(scheduled, flats(loft=850, attic=750, barn=600))
    assert [(flat["title"], flat["status"], flat["changes"]) for flat in shop.read("alerts/*")] == [
        ("loft", "changed", {"rent": {"old": 900, "new": 850}}),
        ("barn", "new", {}),
    ]
    attic, cellar = shop.delivered(flats(loft=850, attic=720, barn=600), "flats")
    assert attic["changes"] == {"rent": {"old": 750, "new": 720}}
    assert cellar == {**flats(cellar=500)[0], "status": "gone", "changes": {}}


def test_the_price_monitor_ignores_small_moves_and_blank_prices(shop):
    shop.follow("Price monitor")
    assert len(shop.delivered(products(tea="$100.00", jam="$5.00"))) == 2
    assert shop.delivered(products(tea="$101.00", jam="$4.95")) == []
    assert shop.delivered(products(tea="", jam=None)) == []
    (tea,) = shop.delivered(products(tea="$102.00", jam="$5.00"))
    assert tea["changes"] == {"price": {"old": "$100.00", "new": "$102.00"}}


def test_the_news_archive_downloads_only_new_articles_and_the_pages_that_lead_to_them(shop, news):
    shop.follow("News archive", news.url)
    assert len(shop.delivered(spider="news")) == 9
    news.articles = 10
    news.requests.clear()
    assert [article["title"] for article in shop.delivered(spider="news")] == ["/10"]
    assert sorted(news.requests) == ["/10", "/latest", "/latest?start=3"]


def test_the_database_ends_up_equal_to_the_site(shop):
    shop.follow("Database sync")
    shop.run("scrapy crawl shop", products(tea=1, jam=2, oil=3))
    site = [{**item, "fetched_at": "later"} for item in products(tea=1, jam=5, rye=4)]
    assert [item["status"] for item in shop.delivered(site)] == ["changed", "new", "gone"]
    with closing(sqlite3.connect(shop.folder / "shop.db")) as db:
        assert dict(db.execute("SELECT * FROM products")) == {"tea": 1, "jam": 5, "rye": 4}


def test_a_lost_file_is_exported_or_crawled_again(shop):
    runs, export, forget = shop.follow("Resending a lost file")
    lost = shop.delivered(products(tea=1, jam=2))
    shop.delivered(products(tea=1, oil=3))
    yesterday = run_id(shop, runs, -1)
    shop.run(export.replace("3fa12a55d341", yesterday))
    assert sorted(shop.read("resent.jl"), key=lambda item: item["price"]) == lost
    shop.run(forget.replace("3fa12a55d341", yesterday))
    assert shop.delivered() == products(tea=1)


def test_changing_the_key_brings_only_what_is_new(shop):
    shop.settings["DEDUP_FIELDS"] = "url"
    shop.delivered(products(tea=1, jam=2))
    keep, migrate = shop.follow("Changing the key")
    shop.run(keep)
    del shop.settings["DEDUP_FIELDS"]
    shop.run(migrate)
    moved = [{**item, "url": "/moved"} for item in products(tea=1, jam=2, oil=3)]
    assert [item["sku"] for item in shop.delivered(moved)] == ["oil"]


def test_two_settings_replace_deltafetch_in_a_spider_with_no_edits(shop, news):
    shop.follow("News archive", news.url)
    spiders = shop.folder / "shop/spiders.py"
    spiders.write_text(spiders.read_text().replace(', meta={"dedup_next_page": True}', ""))
    settings = shop.folder / "shop/settings.py"
    settings.write_text('SPIDER_MODULES = ["shop.spiders"]')
    (baseline,) = shop.follow("Moving from scrapy-deltafetch")
    assert len(settings.read_text().splitlines()) == 1 + 2
    shop.run(baseline.replace("shop", "news"))
    news.articles = 10
    news.requests.clear()
    assert len(shop.delivered(spider="news")) == 1
    assert [path for path in news.requests if "latest" not in path] == ["/10"]


def test_spidermon_passes_a_run_with_nothing_new_and_fails_a_broken_one(shop):
    shop.follow("Spidermon")
    site = [{"id": number} for number in range(20)]
    shop.delivered(site)
    assert "[Spidermon] OK" in shop.run("scrapy crawl shop", site).log
    assert "[Spidermon] FAILED" in shop.run("scrapy crawl shop", site[:5]).log


def test_the_tutorial_gives_the_output_that_it_shows(tmp_path, capsys):
    day = 0
    with Project(tmp_path) as outer, board.serve(lambda: day) as url:
        (tmp_path / "scrapy.cfg").unlink()
        assert outer.scrapy("startproject", "alerts").wait().status == 0
        folder = tmp_path / "alerts"
        config = (folder / "scrapy.cfg").read_text()
        project = outer.enter_context(Project(folder))
        (folder / "scrapy.cfg").write_text(config)
        project.settings.update(NO_CONSOLES, DOWNLOAD_DELAY=0)
        page = (ROOT / "docs/tutorial.md").read_text("utf-8")
        for language, code in blocks(page.replace("127.0.0.1:8765", url.removeprefix("http://"))):
            if language == "python":
                append(folder / file_named_in(code), code)
            elif "--day 1" in code:
                day = 1
            elif language == "console":
                for command, shown in re.findall(r"\$ scrapy (.*)\n(.*)", code):
                    assert project.scrapy(*command.split()).wait().said("INFO")[-1] == shown
    alerts = capsys.readouterr().out.splitlines()
    assert len(alerts) == 7
    assert set(re.findall(r"^Notification: .*", page, re.M)) < set(alerts)
