"""The same project with the same faults, with and without the add-on.

Whatever arrives without it must arrive with it, and then stop coming.
"""

from itertools import cycle

import pytest

from scrapy_dedup.crawl.internals import HAS_FEED_MODES
from tests.crawl.harness import Project, ids, paged, sinks

MEDIA = "scrapy.pipelines.files.FilesPipeline"
OVERWRITE = {"mode": "overwrite"} if HAS_FEED_MODES else {"overwrite": True}
SINKS = {
    "feed": {"FEEDS": {"sink.jl": {"format": "ids"}}},
    "overwritten feed": {"FEEDS": {"sink.jl": {"format": "ids", **OVERWRITE}}},
    "pipeline": {"ITEM_PIPELINES": sinks("Each")},
    "pipeline with a connection": {"ITEM_PIPELINES": sinks("EachWithConnection")},
    "bulk pipeline": {"ITEM_PIPELINES": sinks("Bulk")},
    "transactions": {"ITEM_PIPELINES": sinks("Transactions")},
    "handler": {"EXTENSIONS": sinks("Handler")},
    "bulk handler": {"EXTENSIONS": sinks("BulkHandler")},
    "media first": {"ITEM_PIPELINES": {MEDIA: 1, **sinks("Each")}},
    "media later": {"ITEM_PIPELINES": {MEDIA: 200, **sinks("NeedsFiles", "Each")}},
}
# The fault of each run. A last run without one follows.
STORIES = {
    "a bad row": ["row:6"],
    "a failed flush, twice": ["flush:2", "flush:2"],
    "a failed close, then a bad row": ["close", "row:13"],
}
KINDS = ["dict", "PhotoItem", "Photo", "PhotoAttrs", "PhotoModel"]
CASES = [
    (sink, story, kind, store)
    for (sink, story), kind, store in zip(
        [(sink, story) for sink in SINKS for story in STORIES],
        cycle(KINDS),
        cycle(["sqlite", "redis"]),
    )
]


def arrived(project):
    """The ids of the items that reached the sink, with their files if they had any."""
    found = project.read("sink.jl*")
    return ids(item for item in found if item.get("files") or not item.get("file_urls"))


@pytest.mark.parametrize(("sink", "story", "kind", "store"), CASES)
def test_what_arrives_without_the_add_on_arrives_with_it(
    request, tmp_path, files, sink, story, kind, store
):
    has_media = sink.startswith("media")
    projects = []
    for name in ("without", "with"):
        (tmp_path / name).mkdir()
        project = Project(tmp_path / name)
        request.addfinalizer(project.close)
        project.settings.update(SINKS[sink], FILES_STORE="files", DEDUP_FIELDS="id")
        project.settings["FEED_EXPORTERS"] = {"ids": "tests.crawl.shop.sinks.IdExporter"}
        project.settings["DEDUP_STORE"] = request.getfixturevalue(f"{store}_url")
        project.settings["ADDONS"] = {"scrapy_dedup.Addon": 500 if name == "with" else None}
        projects.append(project)
    without, ours = projects

    def crawl(projects, size, fault):
        items = [
            {"class": kind, "id": n, "file_urls": [f"{files.url}/{n}"] if has_media else []}
            for n in range(size)
        ]
        env = {"FAULT": fault, "BATCH_SIZE": "4"}
        files.statuses = {f"/{size - 1}": 503} if fault else {}
        for run in [each.start(paged(items, 5), feed=False, env=env) for each in projects]:
            assert run.wait().status in (0, 1), run.trouble

    for day, fault in enumerate([*STORIES[story], ""]):
        crawl(projects, 10 + 5 * day, fault)
    assert set(arrived(ours)) == set(arrived(without)) == set(range(10 + 5 * day))
    so_far = sorted(arrived(ours))
    crawl([ours], 10 + 5 * day, "")
    assert sorted(arrived(ours)) == so_far
