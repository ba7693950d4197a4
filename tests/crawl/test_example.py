"""The example project, as the README runs it."""

import re
import shutil

import pytest

from example_project import board
from tests.crawl.harness import ROOT, Project


@pytest.fixture
def example(tmp_path):
    with Project(tmp_path) as project, board.serve(lambda: project.day) as url:
        shutil.copytree(ROOT / "example_project", tmp_path, dirs_exist_ok=True, ignore=skip_data)
        project.settings.update(BOARD_URL=url, STATS_CLASS="tests.crawl.shop.parts.SavedStats")
        project.day = 0
        yield project


def skip_data(folder, names):
    return [".scrapy"]


def test_the_demo_prints_what_the_readme_shows(example, fakeredis_url):
    shown = re.search(r"\$ make demo\n(.*?)(\$ |```)", (ROOT / "README.md").read_text(), re.S)[1]
    for store in ("", fakeredis_url, fakeredis_url):
        assert example.spawn("demo.py", env={"DEDUP_STORE": store}).wait().out == shown


def test_the_salary_monitor_downloads_only_what_is_new_or_changed(example):
    assert len(example.crawl([], spider="salaries").items) == 25
    example.day = 1
    second = example.crawl([], spider="salaries")
    assert sorted(item["status"] for item in second.items) == ["changed", "new", "new", "new"]
    assert second.all_stats["downloader/request_count"] == 3 + 4


def test_suggest_names_the_timestamp_and_the_tracking_parameter(example):
    feeds = []
    for example.day in (0, 1):
        feeds.append(example.crawl([], spider="jobs", DEDUP_ENABLED=False).feed)
    example.settings.clear()
    advice = example.dedup("suggest", *feeds)
    assert "fetched_at" in advice.out
    assert "utm_campaign" in advice.out
