"""Every command as a whole process, on a small and a large feed."""

import shutil
import sysconfig
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.files import run_python, write_feed, write_shapes

PROGRAM = Path(sysconfig.get_path("scripts"), "scrapy-dedup")
EXAMPLE = Path(__file__).parents[1] / "example_project"
FILE_COMMANDS = [
    "unique feed.csv --fields url",
    "unique feed.jsonl",
    "unique feed.jsonl --fields url --keep last",
    "unique feed.jsonl --fields url --sort-by salary:num",
    "unique feed.jsonl --fields url --normalize url=url",
    "mark feed.csv --fields url",
    "mark feed.csv --fields company --within salary=100",
    "mark feed.csv --fields company --similar title=90",
    "diff feed.jsonl feed.jsonl --fields url",
    "suggest feed.jsonl feed.jsonl",
    "unique wide.csv --fields url",
    "diff wide.csv wide.csv --fields url",
    "suggest wide.csv wide.csv",
    "unique nested.jsonl",
    "diff nested.jsonl nested.jsonl --fields url",
    "unique long.csv --fields url",
]
HISTORY_COMMANDS = [
    "remember feed.jsonl --fields url {history}",
    "list {history}",
    "explain feed.jsonl {history}",
    "copy {store} sqlite:///copy-{name}.db",
    "forget feed.jsonl {history}",
    "unique feed.jsonl --fields url {history}",
    "clear --yes {history}",
]


def measure(redis_url, sizes):
    """{row: {size: (seconds, peak megabytes)}}."""
    commands = {f"`{command}`": command for command in FILE_COMMANDS}
    commands["`list jobs`, in a project"] = "list jobs"
    for name, store in [("SQLite", "sqlite:///history.db"), ("Redis", redis_url)]:
        history = f"--store {store} --namespace commands"
        for command in HISTORY_COMMANDS:
            title = f"`{command.split()[0]}`, {name}"
            commands[title] = command.format(name=name, store=store, history=history)

    rows = {title: {} for title in commands}
    for size in sizes:
        with TemporaryDirectory() as folder:
            shutil.copytree(EXAMPLE, folder, dirs_exist_ok=True)
            for name in ("feed.csv", "feed.jsonl"):
                write_feed(Path(folder, name), size)
            write_shapes(Path(folder), size)
            for title, command in commands.items():
                rows[title][size] = run_python(PROGRAM, *command.split(), folder=folder)
    return rows
