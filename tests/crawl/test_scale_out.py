"""Many workers on one history, and the set-ups that people run them on."""

import json
import random
import shutil
import signal
import subprocess
import sys
import urllib.request
import zipfile
from urllib.parse import urlencode

import pytest

from tests.crawl.harness import ROOT, ids, numbered, paged, pipelines
from tests.servers import Cluster, SentinelSet, free_port, wait_until


def test_eight_processes_deliver_each_item_once(each_store):
    orders = [random.Random(seed).sample(numbered(2000), 2000) for seed in range(8)]
    workers = [each_store.start(paged(order, 100)) for order in orders]
    assert [worker.wait().status for worker in workers] == [0] * 8
    assert sorted(number for worker in workers for number in worker.ids) == list(range(2000))


IN_ONE_PROCESS = """
import gc, sys
from scrapy.crawler import AsyncCrawlerProcess, Crawler, CrawlerProcess
from scrapy.utils.project import get_project_settings
from tests.crawl.shop.spiders import Pages

settings = get_project_settings()
settings["DEDUP_STORE"] = sys.argv[1]
kind = CrawlerProcess if "select" in settings["TWISTED_REACTOR"] else AsyncCrawlerProcess
process = kind(settings)
for feed, namespace in [("a1.jl", "a"), ("a2.jl", "a"), ("b.jl", "b"), ("broken://c", "c")]:
    own = {"FEEDS": {feed: {"format": "jl"}}, "DEDUP_NAMESPACE": namespace}
    process.crawl(type("Own", (Pages,), {"custom_settings": own}))
before = gc.get_threshold(), sys.getswitchinterval()
process.start()
print(before == (gc.get_threshold(), sys.getswitchinterval()))
"""


def test_crawlers_in_one_process_do_not_disturb_each_other(each_store):
    (each_store.folder / "pages.json").write_text(json.dumps(paged(numbered(300), 30)))
    done = each_store.spawn("-c", IN_ONE_PROCESS, each_store.settings["DEDUP_STORE"]).wait()
    assert sorted(ids(each_store.read("a?.jl"))) == list(range(300)), done.log
    assert each_store.read("b.jl") == numbered(300)
    found = {history["namespace"]: history["items"] for history in each_store.histories()}
    assert found == {"a": 300, "b": 300, "c": 0}
    assert done.out == "True\n", "the interpreter's settings were not put back"


@pytest.mark.slow
@pytest.mark.parametrize("kind", [SentinelSet, Cluster])
def test_a_crawl_outlasts_a_failover(project, kind):
    pages = paged(numbered(3000), 500)
    with kind(project.folder) as servers:
        project.settings["DEDUP_STORE"] = servers.url
        project.crawl(pages[0])
        with project.paused(pages, at=3) as crawl:
            servers.kill_primary()
        assert (crawl.status, crawl.ids) == (0, list(range(500, 3000))), crawl.log
        assert project.crawl(pages).ids == []


WORKER = """
import gc, sys
from scrapy.cmdline import execute
from scrapy_dedup.engine import memory

memory._EPOCH_ITEMS = 2000  # a long run, in small
try:
    execute()
finally:
    memories = [each for each in gc.get_objects() if isinstance(each, memory.RunMemory)]
    print(max(len(each._recent) + len(each._lasting._plain) for each in memories))
"""
QUEUED = """
from scrapy_redis.spiders import RedisSpider

class Queued(RedisSpider):
    name = "queued"

    def parse(self, response):
        yield from ({"id": int(response.text) * 50 + n} for n in range(100))
"""


@pytest.mark.slow
def test_scrapy_redis_workers_keep_the_bounds_as_they_go(project, redis_url, shared_redis):
    client = shared_redis.client()
    (project.folder / "queued.py").write_text(QUEUED)
    settings = {
        "REDIS_URL": redis_url,
        "SCHEDULER": "scrapy_redis.scheduler.Scheduler",
        "DUPEFILTER_CLASS": "scrapy_redis.dupefilter.RFPDupeFilter",
        "SCHEDULER_PERSIST": True,
        "DEDUP_COMMIT": "item",
        "DEDUP_MAX_ITEMS": 10_000,
        "ITEM_PIPELINES": json.dumps(pipelines("Sink")),
    }
    options = [f"--set={name}={value}" for name, value in settings.items()]
    client.rpush("queued:start_urls", *(json.dumps({"url": f"data:,{n}"}) for n in range(600)))
    workers = [project.spawn("-c", WORKER, "runspider", "queued.py", *options) for _ in range(2)]
    total = 599 * 50 + 100
    wait_until(lambda: len(project.read("sink.jl")) >= total, "the items", timeout=120)

    def bounded():
        (history,) = project.histories("--store", redis_url)
        return history["live_runs"] == 2 and 10_000 <= history["items"] <= 10_500

    wait_until(bounded, "the trim")
    for worker in workers:
        worker.popen.send_signal(signal.SIGTERM)
    assert all(int(worker.wait().out) < 6000 for worker in workers)
    assert sorted(ids(project.read("sink.jl"))) == list(range(total))


@pytest.mark.slow
def test_scrapyd_keeps_the_history_across_jobs_and_deployments(tmp_path, request):
    port = free_port()
    (tmp_path / "scrapyd.conf").write_text(
        f"[scrapyd]\nbind_address = 127.0.0.1\nhttp_port = {port}\npoll_interval = 0.1\n"
    )
    command = [sys.executable, "-m", "scrapyd", "--pidfile="]
    daemon = subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL)
    request.addfinalizer(lambda: (daemon.terminate(), daemon.wait()))
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def call(name, data=None, **form):
        url = f"http://127.0.0.1:{port}/{name}.json"
        try:
            with opener.open(url, urlencode(form).encode() if form else data) as reply:
                return json.load(reply)
        except OSError:
            return None

    def deploy(version):
        with zipfile.ZipFile(egg := tmp_path / "shop.egg", "w") as archive:
            archive.writestr("EGG-INFO/PKG-INFO", "Metadata-Version: 1.0\nName: shop\nVersion: 1\n")
            entry = "[scrapy]\nsettings = tests.crawl.shop.settings\n"
            archive.writestr("EGG-INFO/entry_points.txt", entry)
            for path in [*ROOT.glob("tests/crawl/shop/*.py")]:
                archive.write(path, path.relative_to(ROOT))
            for package in ("tests", "tests/crawl"):
                archive.writestr(f"{package}/__init__.py", "")
        reply = call("addversion", project="shop", version=version, egg=egg.read_bytes())
        assert reply["status"] == "ok", reply

    def job(items):
        (tmp_path / "pages.json").write_text(json.dumps([items]))
        feeds = json.dumps({"feed.jl": {"format": "jl", "mode": "overwrite"}})
        name = call("schedule", project="shop", spider="pages", setting=f"FEEDS={feeds}")["jobid"]
        wait_until(lambda: name in str(call("listjobs")["finished"]), "the job", timeout=60)
        return list(map(json.loads, (tmp_path / "feed.jl").read_text().splitlines()))

    wait_until(lambda: call("daemonstatus"), "scrapyd")
    deploy("1")
    assert [job(numbered(3)), job(numbered(4))] == [numbered(3), numbered(3, 4)]
    shutil.rmtree(tmp_path / "eggs" / "shop")
    deploy("2")
    assert job(numbered(5)) == numbered(4, 5)
