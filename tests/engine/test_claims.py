"""`claim`, and the Python API under asyncio."""

import asyncio
import json
import sqlite3
import threading
from collections import Counter
from contextlib import closing, nullcontext, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from scrapy_dedup import ConfigError, DedupError, Deduplicator, Rule
from tests.engine.support import deliver, remembered
from tests.servers import wait_until


@pytest.fixture(params=["alone", "beside another run"])
def company(request):
    """Gives a block for a store, within which a run has to ask that store, or has not."""
    if request.param == "alone":
        return nullcontext
    return lambda url: Deduplicator(store=url)


def test_only_a_claim_whose_block_ends_well_is_recorded(store_url):
    with Deduplicator(store=store_url) as dedup:
        for number in (1, 2, 3):
            with suppress(ConnectionError), dedup.claim(number) as claim:
                assert (bool(claim), claim.status, claim.changes) == (True, "new", {})
                if number == 2:
                    raise ConnectionError
        with dedup.claim(1) as claim:
            assert (bool(claim), claim.status) == (False, "repeat")
    assert deliver(store_url, [1, 2, 3]) == [2]


def test_a_released_item_may_be_claimed_again(store_url):
    with Deduplicator(store=store_url) as dedup:
        with suppress(ConnectionError), dedup.claim(1):
            raise ConnectionError
        with dedup.claim(1) as again:
            assert again
    assert deliver(store_url, [1]) == []


def test_claims_are_recorded_as_they_go_and_outlast_a_failed_block(sqlite_url):
    with pytest.raises(KeyboardInterrupt), Deduplicator(store=sqlite_url) as dedup:
        with dedup.claim(1):
            pass
        wait_until(lambda: remembered(sqlite_url) == [1], "the record")
        assert list(dedup.filter([1, 2])) == [2]
        with dedup.claim(3):
            pass
        raise KeyboardInterrupt
    assert deliver(sqlite_url, [1, 2, 3]) == [2]


def test_a_claim_has_no_verdict_until_it_is_entered():
    with Deduplicator() as dedup, pytest.raises(DedupError, match="Enter the claim"):
        bool(dedup.claim(1))


def test_a_page_that_is_tried_again_brings_the_item_that_failed(store_url, company):
    sent = []
    with company(store_url), Deduplicator(store=store_url) as dedup:
        for attempt in range(2):
            with suppress(ConnectionError):
                for item in dedup.filter([1, 2, 3]):
                    if (attempt, item) == (0, 2):
                        raise ConnectionError
                    sent.append(item)
    assert (sent, deliver(store_url, [1, 2, 3])) == ([1, 2, 3], [])


def test_a_source_that_refills_one_object_a_page_gives_every_item(sqlite_url, company):
    def source():
        for page in (10, 20):
            item = {"a": {"b": {"c": {"d": [None]}}}}
            for number in range(page, page + 3):
                item["a"]["b"]["c"]["d"][0] = number
                yield item

    with company(sqlite_url), Deduplicator(store=sqlite_url) as dedup:
        found = [item["a"]["b"]["c"]["d"][0] for item in dedup.filter(source())]
    assert found == [10, 11, 12, 20, 21, 22]


def test_a_loop_within_a_loop_takes_the_outer_item_for_a_repeat(sqlite_url):
    with Deduplicator(store=sqlite_url) as dedup:
        pairs = [(outer, inner) for outer in dedup.filter([1]) for inner in dedup.filter([1, 2])]
    assert pairs == [(1, 2)]


@pytest.mark.parametrize("one", [{"id": 1}, "text"])
def test_filter_refuses_a_single_item(one):
    with Deduplicator() as dedup, pytest.raises(ConfigError, match=r"filter\(\[item\]\)"):
        dedup.filter(one)


async def numbers(*values):
    for value in values:
        await asyncio.sleep(0)
        yield value


def test_async_filter_takes_plain_and_async_sources(store_url, company):
    async def run():
        async with Deduplicator(store=store_url) as dedup:
            first = [item async for item in dedup.filter([1, 2, 1])]
            with suppress(ConnectionError):
                async for _ in dedup.filter(numbers(2, 3)):
                    raise ConnectionError
            return first + [item async for item in dedup.filter(numbers(2, 3, 4))]

    with company(store_url):
        assert asyncio.run(run()) == [1, 2, 3, 4]
    assert deliver(store_url, range(1, 6)) == [5]


def test_a_copy_in_another_task_takes_the_place_of_one_that_fails_or_is_cancelled(store_url):
    async def send(dedup, sent, fate):
        async with dedup.claim(1) as claim:
            await asyncio.sleep(3600 if fate == "hangs" else 0.01)
            if claim and fate == "fails":
                raise ConnectionError
            async with dedup.claim(1) as nested:
                sent.append((fate, claim.status, nested.status))

    async def run():
        sent = []
        async with Deduplicator(store=store_url) as dedup:
            fates = ["hangs", "hangs", "fails", "works", "late"]
            tasks = [asyncio.create_task(send(dedup, sent, fate)) for fate in fates]
            await asyncio.sleep(0.05)
            tasks[1].cancel()
            tasks[0].cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        return sent

    assert asyncio.run(run()) == [("works", "new", "repeat"), ("late", "repeat", "repeat")]


def test_the_loop_goes_on_while_the_store_is_locked(sqlite_url, tmp_path):
    async def run():
        with closing(sqlite3.connect(tmp_path / "history.db", isolation_level=None)) as other:
            # Only the loop can end these locks, so a call that blocked it would time out.
            def lock():
                other.execute("BEGIN IMMEDIATE")
                asyncio.get_running_loop().call_later(0.1, other.rollback)

            lock()
            async with Deduplicator(store=sqlite_url) as dedup:
                lock()
                async with dedup.claim(2) as claim:
                    assert claim
                lock()

    with Deduplicator(store=sqlite_url, lease="1h"):
        asyncio.run(run())
    assert deliver(sqlite_url, [1, 2]) == [1]


def test_async_use_needs_an_async_block():
    async def run(dedup):
        async with dedup.claim(1):
            pass

    with Deduplicator() as dedup, pytest.raises(DedupError, match="async with"):
        asyncio.run(run(dedup))


class Flaky(BaseHTTPRequestHandler):
    """Overlapping pages of offers, and a webhook. Every third request fails."""

    def do_GET(self):
        page = int(self.path[1:])
        offers = [{"sku": n, "price": self.server.price(n)} for n in range(page * 5, page * 5 + 8)]
        self.answer(json.dumps(offers).encode())

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.answer(b""):
            self.server.received.append(json.loads(body))

    def answer(self, body):
        works = next(self.server.fates)
        self.send_response(200 if works else 503)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
        return works

    def log_message(self, *_):
        pass


def test_a_scraper_with_retries_sends_each_change_once(store_url):
    rule = Rule(fields=["sku"], watch=["price"])

    async def scrape_page(client, dedup, page):
        while True:
            with suppress(httpx.HTTPStatusError):
                for offer in (await client.get(f"/{page}")).raise_for_status().json():
                    async with dedup.claim(offer) as claim:
                        if claim:
                            alert = {**offer, "changes": claim.changes}
                            (await client.post("/", json=alert)).raise_for_status()
                return

    async def scrape(url):
        async with (
            httpx.AsyncClient(base_url=url, trust_env=False) as client,
            Deduplicator(rule, store=store_url, change_if={"price": "-2%"}) as dedup,
        ):
            await asyncio.gather(*(scrape_page(client, dedup, page) for page in range(4)))

    with ThreadingHTTPServer(("127.0.0.1", 0), Flaky) as site:
        threading.Thread(target=site.serve_forever, args=[0.01], daemon=True).start()
        site.fates = iter([True, True, False] * 1_000)
        site.received = []
        for site.price in (lambda n: 100, lambda n: {5: 90, 6: 99}.get(n, 100)):
            asyncio.run(scrape(f"http://127.0.0.1:{site.server_port}"))
        site.shutdown()
    assert Counter(alert["sku"] for alert in site.received) == Counter([*range(23), 5])
    assert site.received[-1]["changes"] == {"price": {"old": 100, "new": 90}}


def test_a_page_can_be_tried_again_while_its_failure_is_still_at_hand(sqlite_url, company):
    def send_all(items):
        for item in items:
            if item == 2:
                raise ConnectionError

    page = [1, 2, 3]
    with company(sqlite_url), Deduplicator(store=sqlite_url) as dedup:
        try:
            send_all(dedup.filter(page))
        except ConnectionError:
            again = list(dedup.filter(page))
    assert again == [2, 3]
