"""Scrapy's files and images pipelines, before and after ours."""

import io
import signal

import pytest
from PIL import Image

from tests.crawl.harness import FAILED
from tests.servers import wait_until

FILES = "scrapy.pipelines.files.FilesPipeline"
IMAGES = "scrapy.pipelines.images.ImagesPipeline"


@pytest.fixture(params=[1, 300], ids=["before", "after"])
def priority(request):
    return request.param


def photos(files, count, field="file_urls"):
    return [{"id": number, field: [f"{files.url}/{number}"]} for number in range(count)]


def with_files(run, field="files"):
    return sorted(item["id"] for item in run.items if item[field])


def png(size):
    data = io.BytesIO()
    Image.new("RGB", (size, size)).save(data, "PNG")
    return data.getvalue()


def test_an_item_comes_again_only_if_its_file_still_may(project, files, priority):
    project.settings.update(
        ITEM_PIPELINES={FILES: priority}, FILES_STORE="files", DEDUP_FIELDS="id"
    )
    files.statuses = {"/1": 503, "/2": 404, "/3": 429, "/4": None, "/5": 410}
    first = project.crawl(photos(files, 6), status=FAILED)
    assert (len(first.items), with_files(first)) == (6, [0])
    assert "3 items did not arrive, since one of their files" in first.said("ERROR")[0]
    files.statuses = {}
    second = project.crawl(photos(files, 6))
    assert sorted(second.ids) == with_files(second) == [1, 3, 4]
    assert project.crawl(photos(files, 6)).items == []


def test_two_items_with_one_failed_file_both_come_again(project, files):
    project.settings.update(ITEM_PIPELINES={FILES: 300}, FILES_STORE="files")
    pages = [[{"id": number, "file_urls": [f"{files.url}/x"]}] for number in range(2)]
    files.statuses = {"/x": 503}
    project.crawl(pages, status=FAILED)
    files.statuses = {}
    assert with_files(project.crawl(pages)) == [0, 1]


def test_a_file_that_cannot_be_stored_comes_again(project, files):
    project.settings.update(ITEM_PIPELINES={FILES: 300}, FILES_STORE="files")
    (project.folder / "files").mkdir()
    (project.folder / "files" / "full").write_text("a file where a folder is needed")
    project.crawl(photos(files, 1), status=FAILED)
    (project.folder / "files" / "full").unlink()
    assert with_files(project.crawl(photos(files, 1))) == [0]


def test_an_image_that_is_too_small_or_unreadable_is_final(project, files, priority):
    project.settings.update(ITEM_PIPELINES={IMAGES: priority}, IMAGES_STORE="images")
    project.settings.update(IMAGES_MIN_WIDTH=10, DEDUP_FIELDS="id")
    files.bodies = {"/0": png(20), "/1": png(5), "/2": b"<html>", "/3": png(20)}
    files.statuses = {"/3": 503}
    items = photos(files, 4, "image_urls")
    assert with_files(project.crawl(items, status=FAILED), "images") == [0]
    files.statuses = {}
    second = project.crawl(items)
    assert second.ids == with_files(second, "images") == [3]


def test_a_second_stop_signal_leaves_the_waiting_items_to_the_next_run(project, files, priority):
    project.settings.update(
        ITEM_PIPELINES={FILES: priority}, FILES_STORE="files", DEDUP_FIELDS="id"
    )
    files.is_answering.clear()
    stopped = project.start(photos(files, 3), DEDUP_LEASE="1s")
    wait_until(lambda: files.hits, "a download")
    stopped.popen.send_signal(signal.SIGINT)
    wait_until(lambda: "Closing spider" in stopped.log, "the shutdown")
    stopped.popen.send_signal(signal.SIGINT)
    stopped.wait()
    files.is_answering.set()
    assert with_files(project.crawl(photos(files, 3))) == [0, 1, 2]


def test_a_file_that_is_up_to_date_does_not_make_its_item_new(project, files):
    project.settings.update(ITEM_PIPELINES={FILES: 1}, FILES_STORE="files")
    assert [len(project.crawl(photos(files, 11)).items) for _ in range(3)] == [11, 0, 0]
