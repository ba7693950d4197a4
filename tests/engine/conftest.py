import time
from types import SimpleNamespace

import pytest

from scrapy_dedup.history.redis import store as redis
from scrapy_dedup.history.sqlite import transaction


@pytest.fixture
def clock(monkeypatch):
    """Runs the clock of every store `clock.ahead` seconds ahead."""
    clock, script = SimpleNamespace(ahead=0), redis.RedisStore.script
    shifted = SimpleNamespace(time_ns=lambda: time.time_ns() + clock.ahead * 10**9)
    monkeypatch.setattr(transaction, "time", shifted)
    reading = "call('TIME')"
    assert reading in redis.SCRIPT
    source = redis.SCRIPT.replace(reading, f"{reading}; time[1] = time[1] + table.remove(ARGV)")
    monkeypatch.setattr(redis, "SCRIPT", source)
    monkeypatch.setattr(
        redis.RedisStore,
        "script",
        lambda store, keys, args: script(store, keys, [*args, clock.ahead]),
    )
    monkeypatch.setattr(
        redis.RedisStore, "scripts", lambda store, calls: [store.script(*call) for call in calls]
    )
    return clock
