import os
import time

from tests.crawl.shop.settings import *  # noqa: F403

BOT_NAME = "board"
SPIDER_MODULES = ["tests.site.spiders"]
DEDUP_FIELDS = ["id"]
DEDUP_LEASE = "1s"

# Only a crawl's own process imports this. SQLite goes by that process's clock, unlike Redis.
if "DAY" in os.environ:
    _real_time_ns = time.time_ns
    _ahead = int(os.environ["DAY"]) * 86_400 * 10**9
    time.time_ns = lambda: _real_time_ns() + _ahead
