import pytest

from tests.crawl.harness import Project
from tests.crawl.media_server import serve_files


@pytest.fixture
def project(tmp_path):
    """A project on the default store."""
    with Project(tmp_path) as project:
        yield project


@pytest.fixture(params=["sqlite", "redis"])
def each_store(request, project):
    """The project, once on SQLite and once on a real Redis."""
    project.settings["DEDUP_STORE"] = request.getfixturevalue(f"{request.param}_url")
    return project


@pytest.fixture
def files():
    with serve_files() as server:
        yield server
