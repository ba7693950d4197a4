import pytest

from tests.site.project import BoardProject
from tests.site.server import Board


@pytest.fixture
def board():
    """Three full pages of listings: 11 to 8, 7 to 4, and 3 to 0."""
    with Board() as board:
        board.post(*range(12))
        yield board


@pytest.fixture
def project(tmp_path, board):
    with BoardProject(tmp_path, board) as project:
        yield project


@pytest.fixture(params=["sqlite", "redis"])
def each_store(request, project):
    project.settings["DEDUP_STORE"] = request.getfixturevalue(f"{request.param}_url")
    return project
