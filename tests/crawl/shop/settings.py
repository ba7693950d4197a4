import os

BOT_NAME = "shop"
SPIDER_MODULES = ["tests.crawl.shop.spiders"]
ADDONS = {"scrapy_dedup.Addon": 500}
LOG_LEVEL = "INFO"
FEED_MODE = "append"
TELNETCONSOLE_ENABLED = False
REMOTE_CONTROL_ENABLED = False
RETRY_ENABLED = False
STATS_CLASS = "tests.crawl.shop.parts.SavedStats"
FEED_STORAGES = {"broken": "tests.crawl.shop.parts.BrokenUpload"}
FEED_EXPORTERS = {"unfinished": "tests.crawl.shop.parts.UnfinishedExporter"}

# TEST_REACTOR is asyncio (the default), none, or select.
TWISTED_REACTOR_ENABLED = os.environ.get("TEST_REACTOR") != "none"
if os.environ.get("TEST_REACTOR") == "select":
    TWISTED_REACTOR = "twisted.internet.selectreactor.SelectReactor"
