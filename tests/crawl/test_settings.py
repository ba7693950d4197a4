"""Settings as text and as values, and the errors for bad ones."""

import os
from datetime import timedelta

import pytest
from scrapy import Spider
from scrapy.crawler import Crawler
from scrapy.settings import Settings
from scrapy.statscollectors import MemoryStatsCollector

from scrapy_dedup import ConfigError, DedupPipeline
from scrapy_dedup.crawl.location import read_namespace, read_store
from scrapy_dedup.crawl.settings import read_config
from tests.crawl.harness import numbered, pipelines
from tests.crawl.shop.items import Product, review_id
from tests.servers import RedisServer


def read(**values):
    settings = Settings(values)
    read_namespace(settings, Spider("s", town="Oslo"))
    if "DEDUP_STORE" in values:
        read_store(settings)
    return read_config(settings)


@pytest.mark.parametrize(
    ("name", "value", "text"),
    [
        ("DEDUP_FIELDS", ["a", "b.c"], "b.c, a"),
        ("DEDUP_FIELDS", ["a,b"], '["a,b"]'),
        ("DEDUP_EXCLUDE", ("a",), "a"),
        ("DEDUP_NORMALIZE", {"a": ["strip", "casefold"]}, '{"a": "strip,casefold"}'),
        ("DEDUP_KEY", review_id, "tests.crawl.shop.items.review_id"),
        ("DEDUP_RULES", {Product: {}}, '{"tests.crawl.shop.items.Product": {}}'),
        ("DEDUP_TTL", timedelta(days=14), "2w"),
        ("DEDUP_MAX_ITEMS", 10, "10"),
        ("DEDUP_REFRESH", False, "0"),
        ("DEDUP_HISTORY", False, "false"),
        ("DEDUP_LEASE", timedelta(minutes=1), "60s"),
        ("DEDUP_MODE", "dry-run", "DRY_RUN"),
    ],
)
def test_text_means_the_same_as_the_value(name, value, text):
    def meaning(config):
        specs = {kind: rule.spec for kind, rule in config.plans.items()}
        return specs, config.policy, config.history, config.mode

    assert meaning(read(**{name: text})) == meaning(read(**{name: value})) != meaning(read())


@pytest.mark.parametrize(
    ("name", "value", "remedy"),
    [
        ("DEDUP_TTL", 30, "'30d'"),
        ("DEDUP_TTL", 0, "'30d'"),
        ("DEDUP_MAX_ITEMS", "-1", "from 1 up"),
        ("DEDUP_LEASE", "forever", "'30s'"),
        ("DEDUP_REFRESH", "maybe", "True or False"),
        ("DEDUP_MODE", "taag", "'tag'"),
        ("DEDUP_COMMIT", "now", "'item'"),
        ("DEDUP_ON_STORE_ERROR", "drop", "'pass'"),
        ("DEDUP_ON_MISSING", "skip", "all-fields"),
        ("DEDUP_FIELDS", "['a']", "double quotes"),
        ("DEDUP_FIELDS", 5, "list of paths"),
        ("DEDUP_NORMALIZE", {"a": "lower"}, "casefold"),
        ("DEDUP_KEY", "no.such.function", "cannot import"),
        ("DEDUP_WATCH", ["price"], "Select the fields"),
        ("DEDUP_RULES", ["x"], "map item classes"),
        ("DEDUP_RULES", {"builtins.dict": {"field": ["a"]}}, "'fields'"),
        ("DEDUP_RULES", {"builtins.dict": ["a"]}, "a dict or None"),
        ("DEDUP_NAMESPACE", "jobs/%(city)s", "-a city=VALUE"),
        ("DEDUP_NAMESPACE", "jobs/%(town)d", "%(town)s"),
        ("DEDUP_CHANGE_IF", {"price": "2%"}, "not a watched path"),
        ("DEDUP_CHANGES_FIELD", "changes", "DEDUP_WATCH"),
        ("DEDUP_GONE_AFTER", 0, "from 1 up"),
        ("DEDUP_GONE_LIMIT", 0.5, "'100%'"),
        ("DEDUP_RECHECK", 7, "'30d'"),
        ("DEDUP_STATUS_FIELD", True, "give a name"),
        ("DEDUP_STORE", "mysql://host", "sqlite:///"),
    ],
)
def test_an_error_names_the_setting_the_value_and_the_remedy(name, value, remedy):
    with pytest.raises(ConfigError) as caught:
        read(**{name: value})
    assert f"{name} = {value!r}" in str(caught.value)
    assert remedy in str(caught.value)


@pytest.mark.parametrize(
    ("typo", "meant"),
    [
        ("DEDUP_FIELD", "DEDUP_FIELDS"),
        ("DEDUP_TLL", "DEDUP_TTL"),
        ("DEDUP_MAX", "DEDUP_MAX_ITEMS"),
        ("DEDUP_NORMALISE", "DEDUP_NORMALIZE"),
        ("DEDUPE_STORE", "DEDUP_STORE"),
        ("dedup_ttl", "DEDUP_TTL"),
        ("DEDUP_REDIS_URL", "DEDUP_STORE"),
        ("DEDUP_SQLITE_PATH", "DEDUP_STORE"),
        ("DEDUP_TTL_DAYS", "DEDUP_TTL"),
        ("DEDUP_IGNORE_FIELDS", "DEDUP_EXCLUDE"),
        ("DEDUP_GONE", "DEDUP_GONE_AFTER"),
    ],
)
def test_a_near_miss_is_refused(typo, meant):
    with pytest.raises(ConfigError, match=f"{typo} .* {meant}"):
        read(**{typo: "x"})


def test_other_names_are_left_alone():
    assert (
        read(DEDUP_DEBUG=True, DEDUPLICATION_ENABLED=True, KEY="x", DUPEFILTER_DEBUG=True).mode
        == "filter"
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"DEDUP_TTL": "30"}, "DEDUP_TTL = '30'"),
        ({"DEDUP_STORE": "redis://:hun/ter2@host:x"}, "DEDUP_STORE = 'redis://***@host:x'"),
        ({"ITEM_PIPELINES": {"scrapy_dedup.DedupPipeline": 1, **pipelines("Subclass")}}, "twice"),
    ],
)
def test_a_bad_setting_stops_the_crawl_before_it_touches_anything(project, settings, message):
    earlier = project.write("feed.jl", numbered(1))
    run = project.crawl(numbered(3), "-O", earlier, feed=False, status=1, **settings)
    assert message in run.log
    assert "ter2" not in run.log
    assert "Traceback" not in run.log or os.environ.get("TEST_REACTOR") == "select"
    assert "downloader/request_count" not in run.log
    assert project.read(earlier) == numbered(1)


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        ({"DEDUP_GONE_AFTER": 1}, "DEDUP_STATUS_FIELD"),
        ({"DEDUP_KEEP": "*", "DEDUP_HISTORY": False}, "Turn DEDUP_HISTORY on"),
        ({"DEDUP_SKIP_PAGES": True, "DEDUP_HISTORY": False}, "Turn DEDUP_HISTORY on"),
    ],
)
def test_a_combination_that_cannot_work_is_refused(settings, remedy):
    with pytest.raises(ConfigError, match=remedy):
        read(**settings)


@pytest.mark.parametrize("spelling", ["host", "params", "url"])
def test_the_redis_of_scrapy_redis_holds_the_history(tmp_path, spelling):
    password = "p@ss/w&rd"
    with RedisServer(tmp_path, "--requirepass", password) as server:
        place = {
            "host": {"REDIS_HOST": "127.0.0.1", "REDIS_PORT": server.port, "REDIS_DB": 3},
            "params": {"REDIS_PARAMS": {"host": "127.0.0.1", "port": server.port, "db": 3}},
            "url": {"REDIS_URL": f"redis://127.0.0.1:{server.port}/3"},
        }[spelling]
        place["REDIS_PARAMS"] = {**place.get("REDIS_PARAMS", {}), "password": password}
        store = read_store(Settings({"SCHEDULER": "scrapy_redis.scheduler.Scheduler", **place}))
        assert store.name == f"redis://127.0.0.1:{server.port}/3"
        assert store.histories() == []
        store.close()


def test_a_script_gets_the_error_for_a_bad_setting():
    crawler = Crawler(Spider, {"DEDUP_TTL": "30"})
    crawler.spider = Spider("s")
    crawler.stats = MemoryStatsCollector(crawler)
    with pytest.raises(ConfigError, match="DEDUP_TTL"):
        DedupPipeline.from_crawler(crawler)
