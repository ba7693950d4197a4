"""The options and help of the commands that inspect and edit histories."""

import argparse
from importlib import import_module
from typing import Any

from scrapy_dedup.cli.flags import add_action, add_input_flags, add_rule_flags


def register(actions: Any) -> None:
    """Add these commands to the parser."""

    def add(name: str, module: str, summary: str, *examples: str) -> argparse.ArgumentParser:
        def run(args: argparse.Namespace) -> None:
            # Imported on use, to keep every other command's start quick.
            getattr(import_module(f"{__package__}.{module}"), f"run_{name}")(args)

        return add_action(actions, name, run, summary, *examples)

    parser = add("list", "histories", "show what is remembered", "", "jobs --json")
    _add_target(parser)
    parser.add_argument("--json", action="store_true", help="write a JSON list")

    parser = add("clear", "histories", "forget whole histories", "jobs", "--all --yes")
    _add_target(parser)
    parser.add_argument("--all", action="store_true", help="all of this project, or of --store")
    parser.add_argument("--current", action="store_true", help="only the rule in force")
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask first")

    parser = add("explain", "entries", "show why items count as new or seen", "jobs feed.jl")
    _add_items(parser)
    parser.add_argument("--json", action="store_true", help="write one JSON object a line")

    parser = add("forget", "entries", "let items come again", "jobs feed.jl", "jobs --since 2h")
    _add_items(parser)
    parser.add_argument("--since", metavar="AGE", help="all that were delivered within AGE")

    _add_items(add("remember", "entries", "fill a history from old feeds", "jobs feeds/*.jl"))

    example = "sqlite:///.scrapy/dedup.sqlite3 redis://localhost"
    parser = add("copy", "histories", "copy histories to another store, with their ages", example)
    parser.add_argument("source", metavar="FROM_URL")
    parser.add_argument("destination", metavar="TO_URL")
    parser.add_argument("--namespace", metavar="NAME", help="only this namespace")


def _add_target(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("spider", nargs="?", metavar="SPIDER", help="a spider of this project")
    pairs: dict[str, Any] = {"action": "append", "default": [], "metavar": "NAME=VALUE"}
    parser.add_argument("-s", "--set", help="override a Scrapy setting", **pairs)
    parser.add_argument("-a", dest="arguments", help="set a spider argument", **pairs)
    parser.add_argument("--store", metavar="URL", help="the store, in place of the project's")
    parser.add_argument("--namespace", metavar="NAME", help="the namespace, in place of SPIDER")


def _add_items(parser: argparse.ArgumentParser) -> None:
    _add_target(parser)
    parser.add_argument("files", nargs="*", metavar="FILE", help="a feed, or - for stdin")
    parser.add_argument(
        "--class", dest="kind", metavar="NAME", help="the entry of DEDUP_RULES that applies"
    )
    add_rule_flags(parser)
    add_input_flags(parser)
