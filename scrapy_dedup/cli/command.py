"""`scrapy dedup`. Scrapy imports this on every call, so it loads the program only to run it."""

import argparse

from scrapy.commands import ScrapyCommand


class Command(ScrapyCommand):
    requires_crawler_process = False

    def short_desc(self) -> str:
        return "Inspect and edit the history of seen items, and clean feed files"

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        """Leave every argument to the program's own parser."""
        parser.add_argument("-h", "--help", action="store_true")
        parser.set_defaults(profile=None)

    def process_options(self, args: list[str], opts: argparse.Namespace) -> None:
        """There are none to process."""

    def run(self, args: list[str], opts: argparse.Namespace) -> None:
        from scrapy_dedup.cli.main import main

        self.exitcode = main([*args, "--help"] if opts.help else args, prog="scrapy dedup")
