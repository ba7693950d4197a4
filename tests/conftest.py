"""Empty stores of every kind."""

import pytest

from tests.servers import RedisServer, fake_redis


@pytest.fixture(scope="session")
def shared_redis(tmp_path_factory):
    """One server for each test process. A test that stops or reconfigures one starts its own."""
    with RedisServer(tmp_path_factory.mktemp("redis"), "--appendonly", "no") as server:
        yield server


@pytest.fixture
def redis_url(shared_redis):
    shared_redis.client().flushall()
    return shared_redis.url


@pytest.fixture
def fakeredis_url():
    with fake_redis() as url:
        yield url


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path / 'history.db'}"


@pytest.fixture(params=["sqlite", "fakeredis", "redis"])
def store_url(request):
    return request.getfixturevalue(f"{request.param}_url")
