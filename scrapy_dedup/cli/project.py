"""What the Scrapy project around the working directory says about its histories."""

import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import redirect_stdout

from scrapy import Spider
from scrapy.addons import AddonManager
from scrapy.crawler import Crawler
from scrapy.settings import Settings
from scrapy.spiderloader import get_spider_loader
from scrapy.utils.project import get_project_settings, inside_project

from scrapy_dedup.crawl.location import PLACEHOLDER, read_store
from scrapy_dedup.errors import ConfigError, closest
from scrapy_dedup.history.store import Store


class NoProject(ConfigError):
    """The working directory is outside every project."""


class Project:
    def __init__(self, overrides: Mapping[str, str]) -> None:
        with redirect_stdout(sys.stderr):  # stdout is for data, whatever the project prints
            self.settings = get_project_settings()
            self.settings.setdict(dict(overrides), priority="cmdline")
            if not inside_project():
                raise NoProject(
                    "this folder is in no Scrapy project. Go to one, or name the history with "
                    "--store URL and --namespace NAME in place of SPIDER."
                )
            AddonManager.load_pre_crawler_settings(self.settings)
            self._loader = get_spider_loader(self.settings)

    def spider(self, name: str, arguments: Mapping[str, str]) -> tuple[Settings, Spider]:
        """A spider and its settings, built in the steps that a crawl takes."""
        names = self._loader.list()
        if name not in names:
            raise ConfigError(f"there is no spider {name!r}, only {closest(name, names)}.")
        with redirect_stdout(sys.stderr):
            crawler = Crawler(self._loader.load(name), self.settings)
            try:
                spider = crawler.spider = crawler.spidercls.from_crawler(crawler, **arguments)
            except Exception as error:
                raise ConfigError(
                    f"the spider {name!r} cannot be built ({type(error).__name__}: {error}). "
                    "Pass its arguments with -a NAME=VALUE, as for a crawl."
                ) from error
            crawler.addons.load_settings(crawler.settings)
        return crawler.settings, spider

    def places(self) -> Iterator[tuple[Store, str]]:
        """Each store that the project uses, with a pattern for its namespaces there.

        No spider is built, since some need arguments.
        """
        for name in [None, *self._loader.list()]:
            settings = self.settings.copy()
            if name:
                self._loader.load(name).update_settings(settings)
            Crawler(Spider, settings).addons.load_settings(settings)
            store = read_store(settings)
            template = settings["DEDUP_NAMESPACE"]
            yield store, re.escape(f"{settings['BOT_NAME']}/") + ".*"
            if name and template:
                literals = PLACEHOLDER.split(str(template).replace("%(name)s", name))[::3]
                # A template that is all placeholders would also match other projects' namespaces.
                if re.search(r"\w", "".join(literals)):
                    yield store, ".*".join(map(re.escape, literals))
