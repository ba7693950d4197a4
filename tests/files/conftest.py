import csv
import io
import json
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from scrapy_dedup.cli.main import main

PROGRAM = [sys.executable, "-c", "import sys, scrapy_dedup.cli.main as m; sys.exit(m.main())"]


@dataclass
class Result:
    status: int
    data: bytes
    err: str

    @property
    def out(self):
        return self.data.decode()

    @property
    def rows(self):
        return list(csv.DictReader(io.StringIO(self.out, newline="")))

    @property
    def items(self):
        return [json.loads(line) for line in self.data.splitlines()]


def save(name, content):
    """Write bytes, text, or a list of items as JSON Lines."""
    if isinstance(content, list):
        content = "".join(json.dumps(item) + "\n" for item in content)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())


@pytest.fixture
def run(tmp_path, monkeypatch, capsysbinary):
    """Runs a command line in an empty folder, and checks its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(command, status=0):
        try:
            code = main(shlex.split(command))
        except SystemExit as stop:
            code = stop.code
        out, err = capsysbinary.readouterr()
        assert code == status, err.decode()
        return Result(code, out, err.decode())

    return run


@pytest.fixture
def read(run):
    """The distinct items that the commands see in some content."""

    def read(content, flags="", name="feed"):
        save(name, content)
        save("nothing", "")
        return [found["item"] for found in run(f"diff nothing {name} --json {flags}").items]

    return read
