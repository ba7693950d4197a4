"""The one parser behind `scrapy-dedup` and `scrapy dedup`."""

import argparse
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from scrapy_dedup.cli.terminal import say
from scrapy_dedup.errors import ConfigError, DedupError

_ACTIONS = (
    *("list", "runs", "export", "explain", "forget", "remember", "migrate", "clear", "copy"),
    *("unique", "mark", "diff", "suggest"),
)
"""Each is the module of that name in this package."""


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


class _Version(argparse.Action):
    """Looks the version up only when it is asked for, as that takes a moment."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"scrapy-dedup {version('scrapy-dedup')}")
        parser.exit()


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


def build_parser(
    prog: str = "scrapy-dedup", names: Sequence[str] = _ACTIONS
) -> argparse.ArgumentParser:
    """The parser of these actions. The arguments that it gives have the action as `run`."""
    parser = argparse.ArgumentParser(
        prog=prog,
        description="Inspect and edit the history of a spider, and clean feed files.",
        epilog=f"`{prog} ACTION -h` shows an action's options and examples.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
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
    for name in names:
        import_module(f"{__package__}.{name}").register(actions)
    return parser


def main(argv: Sequence[str] | None = None, prog: str = "scrapy-dedup") -> int:
    """Run one action, and return the exit status: 0, 1 for a failure, 2 for wrong usage."""
    argv = sys.argv[1:] if argv is None else argv
    # Only the named action is loaded, which keeps the start quick.
    parser = build_parser(prog, [name for name in argv[:1] if name in _ACTIONS] or _ACTIONS)
    args = parser.parse_args(argv)
    if args.set_first and "set" not in args:
        parser.error("this action reads no Scrapy settings, so it takes no -s")
    try:
        with _showing_messages():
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


@contextmanager
def _showing_messages() -> Iterator[None]:
    """Send the package's log to stderr, as plain lines, for the time of one action."""
    logger = logging.getLogger("scrapy_dedup")
    handlers = logger.handlers
    level = logger.level
    propagate = logger.propagate
    logger.handlers = [_Messages()]
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        yield
    finally:
        logger.handlers = handlers
        logger.setLevel(level)
        logger.propagate = propagate


def _abandon_stdout() -> None:
    """Keep Python from failing on it again as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
