"""The flags that name a history, and those of the commands that read items for one."""

from argparse import ArgumentParser
from typing import Any

from scrapy_dedup.cli import flags


def add_target(parser: ArgumentParser) -> None:
    """Add SPIDER, and what `find_target` reads beside it."""
    parser.add_argument("spider", nargs="?", metavar="SPIDER", help="a spider of this project")
    add_overrides(parser)
    parser.add_argument("--store", metavar="URL", help="the store, in place of the project's")
    parser.add_argument("--namespace", metavar="NAME", help="the namespace, in place of SPIDER")


def add_overrides(parser: ArgumentParser) -> None:
    """Add -s and -a."""
    pairs: dict[str, Any] = {"action": "append", "default": [], "metavar": "NAME=VALUE"}
    parser.add_argument("-s", "--set", help="override a Scrapy setting", **pairs)
    parser.add_argument("-a", dest="arguments", help="set a spider argument", **pairs)


def add_class(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--class", dest="kind", metavar="NAME", help="the entry of DEDUP_RULES that applies"
    )


def add_items(parser: ArgumentParser) -> None:
    """Add a target, and the feeds that `feed_items.batches` reads."""
    add_target(parser)
    parser.add_argument("files", nargs="*", metavar="FILE", help="a feed, or - for stdin")
    add_class(parser)
    flags.add_rule_flags(parser)
    flags.add_input_flags(parser)
