"""What the fork server imports, so that no crawl has to."""

import gc
from contextlib import suppress
from importlib import import_module

from scrapy.settings import default_settings
from scrapy.utils.misc import load_object

for name in (
    "pydantic.networks",
    "pydantic.main",
    "scrapy.cmdline",
    "scrapy.core.scheduler",
    "scrapy.pqueues",
    "scrapy.squeues",
    "scrapy.spiders",
    "scrapy.pipelines.files",
    "twisted.internet.asyncioreactor",
    "scrapy_dedup.crawl.addon",
    "scrapy_dedup.history.redis.store",
    "scrapy_dedup.history.sqlite.store",
):
    import_module(name)

for setting in ("EXTENSIONS", "DOWNLOADER_MIDDLEWARES", "SPIDER_MIDDLEWARES"):
    for path in getattr(default_settings, f"{setting}_BASE"):
        with suppress(ImportError):
            load_object(path)
for path in default_settings.DOWNLOAD_HANDLERS_BASE.values():
    with suppress(ImportError):
        load_object(path)

gc.freeze()
