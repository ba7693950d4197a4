"""The one parser behind `scrapy-dedup` and `scrapy dedup`."""

import argparse
import logging
import os
import sys
from collections.abc import Sequence
from typing import Any

from scrapy_dedup.cli import file_commands, history_commands
from scrapy_dedup.cli.terminal import say
from scrapy_dedup.errors import ConfigError, DedupError


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


class _ActionParser(argparse.ArgumentParser):
    """Lets options stand between the operands, as in `remember jobs -a city=Oslo old.jl`."""

    _mixing = False

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        if self._mixing:  # the intermixed parser calls back
            return super().parse_known_args(args, namespace)
        self._mixing = True
        try:
            return self.parse_known_intermixed_args(args, namespace)
        finally:
            self._mixing = False


def build_parser(prog: str = "scrapy-dedup") -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=prog,
        description="Inspect and edit the history of a spider, and clean feed files.",
        epilog=f"`{prog} ACTION -h` shows an action's options and examples.",
    )
    # Its own `dest`, since argparse lets an action's options overwrite those before the action.
    parser.add_argument(
        "-s",
        "--set",
        dest="set_first",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="override a Scrapy setting",
    )
    actions = parser.add_subparsers(
        title="actions", metavar="ACTION", required=True, parser_class=_ActionParser
    )
    history_commands.register(actions)
    file_commands.register(actions)
    return parser


def main(argv: Sequence[str] | None = None, prog: str = "scrapy-dedup") -> int:
    """Run one action, and return the exit status: 0, 1 for a failure, 2 for wrong usage."""
    parser = build_parser(prog)
    args = parser.parse_args(argv)
    if args.set_first and "set" not in args:
        parser.error("this action reads no Scrapy settings, so it takes no -s")
    logger = logging.getLogger("scrapy_dedup")
    logger.handlers, logger.propagate = [_Messages()], False
    logger.setLevel(logging.INFO)
    try:
        args.run(args)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        _abandon_stdout()
    except (DedupError, OSError) as error:
        say(f"{prog}: error: {error}")
        try:
            sys.stdout.flush()
        except OSError:
            _abandon_stdout()
        return 2 if isinstance(error, ConfigError) else 1
    return 0


def _abandon_stdout() -> None:
    """Keep Python from failing on it again as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
