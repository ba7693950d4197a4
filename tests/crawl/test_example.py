"""The example project, as the README and the compose file run it."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml

from example_project import board
from tests.crawl.harness import FAILED, ROOT, Project, read_lines
from tests.servers import wait_until


@pytest.fixture
def example(tmp_path, monkeypatch):
    monkeypatch.delenv("NOTIFY_URL", raising=False)
    with Project(tmp_path) as project, board.serve(lambda: project.day) as url:
        no_data = shutil.ignore_patterns(".scrapy")
        shutil.copytree(ROOT / "example_project", tmp_path, dirs_exist_ok=True, ignore=no_data)
        project.settings.update(BOARD_URL=url, STATS_CLASS="tests.crawl.shop.parts.SavedStats")
        project.day = 0
        yield project


class Receiver(BaseHTTPRequestHandler):
    """Takes notifications, except those that hold the server's `refused` text."""

    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["message"]
        if self.server.refused and self.server.refused in message:
            self.send_response(503)
        else:
            self.server.messages.append(message)
            self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver():
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.messages = []
        server.refused = None
        server.url = f"json://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


def demo(example, store):
    env = {**os.environ, "DEDUP_STORE": store}
    return subprocess.check_output([sys.executable, "demo.py"], cwd=example.folder, env=env)


def shown_in_the_readme():
    return re.search(rb"\$ make demo\n(.*?)(\$ |```)", (ROOT / "README.md").read_bytes(), re.S)[1]


def test_the_demo_prints_what_the_readme_shows(example):
    assert demo(example, "") == shown_in_the_readme()


@pytest.mark.slow
def test_the_demo_starts_afresh_on_a_redis_that_it_used_before(example, redis_url):
    assert demo(example, redis_url) == demo(example, redis_url) == shown_in_the_readme()


def test_the_salary_monitor_downloads_only_what_is_new_or_changed(example):
    assert len(example.scrapy("crawl", "salaries", "-o", "one.jl", name="one").wait().items) == 25
    example.day = 1
    second = example.scrapy("crawl", "salaries", "-o", "two.jl", name="two").wait()
    statuses = sorted(item["status"] for item in second.items)
    assert statuses == ["changed"] + 3 * ["gone"] + 3 * ["new"]
    assert second.all_stats["downloader/request_count"] == 3 + 4


def test_a_notification_that_failed_comes_on_the_next_run_and_no_other_does(example, receiver):
    def crawl(*arguments, status=0):
        receiver.messages.clear()
        done = example.scrapy("crawl", "salaries", *arguments, NOTIFY_URL=receiver.url).wait()
        assert done.status == status, done.trouble
        return sorted(receiver.messages)

    assert crawl("-s", "DEDUP_MODE=baseline") == []
    example.day = 1
    receiver.refused = "Bus driver"
    sent = crawl(status=FAILED)
    assert len(sent) == 6
    assert "Changed: Welder at City Transit, salary 53,000 -> 55,500" in sent
    receiver.refused = None
    assert crawl() == ["New: Bus driver at Harbour Works"]


def test_suggest_names_the_timestamp_and_the_tracking_parameter(example):
    feeds = []
    for example.day in (0, 1):
        feeds.append(example.crawl([], spider="jobs", DEDUP_ENABLED=False).feed)
    example.settings.clear()
    advice = example.dedup("suggest", *feeds)
    assert "fetched_at" in advice.out
    assert "utm_campaign" in advice.out


@contextmanager
def compose_command(folder, board_url):
    """The spider service's shell, and its log."""
    service = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]["spider"]
    command = [word.replace("$$", "$") for word in service["command"]]
    env = {
        "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]]),
        "BOARD_URL": board_url,
        "FEEDS_DIR": str(folder),
    }
    log = folder / "compose.log"
    with log.open("w") as file:
        shell = subprocess.Popen(command, cwd=folder, env=env, stderr=file, start_new_session=True)
    try:
        yield shell, log
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
        shell.wait()


def test_stopping_the_compose_service_lets_the_crawl_record_what_it_delivered(example):
    feed = example.folder / "salaries.jl"
    pages = []
    may_answer = threading.Event()

    def day():
        pages.append(None)
        if len(pages) == 3:
            may_answer.wait(60)
        return 0

    with board.serve(day) as url, compose_command(example.folder, url) as (shell, log):
        wait_until(lambda: len(pages) == 3, "the last page of the listing")
        shell.terminate()
        wait_until(lambda: "Received SIGTERM" in log.read_text(), "the signal to reach Scrapy")
        assert shell.poll() is None
        may_answer.set()
        assert shell.wait(30) == 0
    (run,) = json.loads(example.dedup("runs", "salaries", "--json").out)
    assert run["outcome"] == "shutdown"
    assert run["recorded"] == len(read_lines(feed)) > 0


@pytest.mark.slow
def test_stopping_the_compose_service_between_crawls_does_not_wait(example):
    with compose_command(example.folder, example.settings["BOARD_URL"]) as (shell, log):
        wait_until(lambda: "Spider closed" in log.read_text(), "the end of the first crawl")
        shell.terminate()
        assert shell.wait(10) == 0
