"""The add-on: it only places the pipeline, which does the rest."""

from contextlib import suppress

from scrapy.settings import BaseSettings
from scrapy.utils.misc import load_object

from scrapy_dedup.crawl.pipeline import DedupPipeline


class Addon:
    """Puts DedupPipeline ahead of the project's own pipelines, unless the project placed it."""

    def update_settings(self, settings: BaseSettings) -> None:
        pipelines = settings["ITEM_PIPELINES"]
        for name in pipelines:
            with suppress(ImportError, NameError, TypeError, ValueError):  # Scrapy reports these
                if issubclass(load_object(name), DedupPipeline):
                    return
        pipelines["scrapy_dedup.DedupPipeline"] = 100
