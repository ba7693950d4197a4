from tests.crawl.shop.settings import *  # noqa: F403

BOT_NAME = "board"
SPIDER_MODULES = ["tests.site.spiders"]
DEDUP_FIELDS = ["id"]
DEDUP_LEASE = "1s"
