import os

BOT_NAME = "example"
SPIDER_MODULES = ["jobs.spiders"]
LOG_LEVEL = "INFO"
FEED_MODE = "append"
TELNETCONSOLE_ENABLED = False
REMOTE_CONTROL_ENABLED = False

ADDONS = {"scrapy_dedup.Addon": 500}
DEDUP_STORE = os.environ.get("DEDUP_STORE")  # unset: SQLite, in .scrapy/
DEDUP_TTL = "30d"

ITEM_PIPELINES = {"jobs.pipelines.Notify": 300}
NOTIFY_URL = os.environ.get("NOTIFY_URL")  # any Apprise URL; unset: no notifications

BOARD_URL = os.environ.get("BOARD_URL", "http://127.0.0.1:8765")
