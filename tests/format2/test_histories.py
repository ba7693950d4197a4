"""Stored histories still open and give the same answers. Both fixtures are what `write` left."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from uuid import UUID

import pytest

from scrapy_dedup import Rule
from scrapy_dedup.engine import kept
from scrapy_dedup.history.urls import open_store
from tests import frozen
from tests.crawl.harness import Project
from tests.engine.support import deliver

HERE = Path(__file__).parent
SETTINGS = {
    "DEDUP_FIELDS": "id",
    "DEDUP_WATCH": "price",
    "DEDUP_KEEP": "*",
    "DEDUP_CHANGE_IF": {"price": "down"},
    "DEDUP_CHANGES_FIELD": "changes",
    "DEDUP_STATUS_FIELD": "status",
    "DEDUP_GONE_AFTER": 2,
    "DEDUP_SKIP_PAGES": True,
    "DEDUP_TTL": "forever",
}
RECHECK = {"DEDUP_RECHECK": "0.001s"}
EVERY_TYPE = {
    "id": 1,
    "collections": [(1,), {2}, frozenset({3}), {4: None}],
    "numbers": [Decimal("1.50"), Fraction(1, 3), 2**70, 0.5, True],
    "times": [datetime(2027, 1, 4, tzinfo=UTC), date(2027, 1, 4), time(9), timedelta(1, 2, 3)],
    "others": [UUID(int=1), "\ud800", b"\xff"],
}


def offers(**prices):
    day = ["!date", "2027-01-04"]
    return [
        {"id": name, "price": ["!Decimal", price], "day": day} for name, price in prices.items()
    ]


def crawl(project, items, **settings):
    """The items that a crawl delivers, and the number of pages that it skips."""
    project.write("pages.json", [[items]])
    (project.folder / "out.jl").unlink(missing_ok=True)
    run = project.scrapy("crawl", "linked", "-o", "out.jl", **settings).wait()
    assert run.status == 0, run.trouble
    return project.read("out.jl"), run.stats.get("requests_skipped", 0)


def write(project):
    """Milk rises in silence, jam is missed once, and oil is known only from a CSV file."""
    crawl(project, offers(tea="5", milk="2", jam="4"))
    crawl(project, offers(tea="5", milk="3"), **RECHECK)
    (project.folder / "old.csv").write_text("id,price,day\noil,9.50,2027-01-04\n")
    project.dedup("remember", "linked", "old.csv")
    options = {"namespace": "types", "keep": ["*"], "ttl": "forever"}
    deliver(project.settings["DEDUP_STORE"], [EVERY_TYPE], Rule(fields=["id"]), **options)


@pytest.fixture(params=["sqlite", "redis"])
def project(request, tmp_path):
    with Project(tmp_path) as project:
        project.settings.update(
            SETTINGS, DEDUP_STORE=request.getfixturevalue(f"{request.param}_url")
        )
        frozen.load(HERE, project.settings["DEDUP_STORE"])
        yield project


def test_pages_are_still_skipped_and_a_missed_item_is_gone(project):
    items, skipped = crawl(project, offers(tea="5", milk="3", oil="9.50"))
    assert skipped == 2
    assert items == [
        {"id": "jam", "price": "4", "day": "2027-01-04", "status": "gone", "changes": {}}
    ]


def test_a_moved_reference_is_still_in_force(project):
    items, _ = crawl(project, offers(tea="5", milk="2.50", jam="4"), **RECHECK)
    assert [item["changes"] for item in items] == [{"price": {"old": "3", "new": "2.50"}}]


def test_the_log_still_tells_what_each_run_delivered(project):
    remembered, second, first = json.loads(project.dedup("runs", "linked", "--json").out)
    assert (first["new"], second["seen"], remembered["outcome"]) == (3, 2, "remembered")
    exported = project.dedup("export", "linked", "--run", first["id"]).out.splitlines()
    assert {json.loads(line)["id"] for line in exported} == {"tea", "milk", "jam"}


def test_kept_values_of_every_type_come_back(project):
    with closing(open_store(project.settings["DEDUP_STORE"])) as store:
        (history,) = store.histories("types")
        (details,) = history.details([entry.fingerprint for entry in history.scan()])
    assert repr(kept.unpack(details).values) == repr(EVERY_TYPE)


def layout(url):
    """What a store holds, less its times and the ids of its runs."""
    with closing(open_store(url)) as store:
        found = {
            history.label: sorted(
                (entry.fingerprint, entry.digest, history.details([entry.fingerprint])[0][:2])
                for entry in history.scan()
            )
            for history in store.histories()
        }
        found["notes"] = store.shelf("shop/linked", "notes").names()
    if url.startswith("sqlite"):
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as db:
            found["schema"] = db.execute("SELECT sql FROM sqlite_master ORDER BY name").fetchall()
    return found


def test_stores_are_still_written_in_this_layout(project, tmp_path, shared_redis):
    url = project.settings["DEDUP_STORE"]
    before = layout(url)
    shared_redis.client().flushall()
    (tmp_path / "history.db").unlink(missing_ok=True)
    write(project)
    assert layout(url) == before
