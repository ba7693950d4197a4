"""`suggest`: propose settings from two feeds of one site."""

from argparse import Namespace
from typing import Any

from scrapy_dedup.cli import flags
from scrapy_dedup.cli.terminal import printable


def register(actions: Any) -> None:
    """Add this command to the parser."""
    parser = flags.add_action(
        actions,
        "suggest",
        run,
        "propose settings from two feeds of one site",
        "monday.jl tuesday.jl",
    )
    flags.add_old_and_new(parser)
    flags.add_output_flag(parser)
    flags.add_input_flags(parser)


def run(args: Namespace) -> None:
    """Write the findings and the settings, as Python."""
    from scrapy_dedup.files.suggest.advice import suggest
    from scrapy_dedup.files.writing import open_lines

    feed = flags.feed_from(args, [args.old, args.new])
    with open_lines(args.output) as write:
        write([printable(line) for line in suggest(feed)])
