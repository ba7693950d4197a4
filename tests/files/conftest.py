import csv
import io
import json
import logging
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
    logger = logging.getLogger("scrapy_dedup")
    for name in ("handlers", "propagate"):  # `main` takes the logger over
        monkeypatch.setattr(logger, name, getattr(logger, name))
    level = logger.level

    def run(command, status=0):
        try:
            code = main(shlex.split(command))
        except SystemExit as stop:
            code = stop.code
        out, err = capsysbinary.readouterr()
        assert code == status, err.decode()
        return Result(code, out, err.decode())

    yield run
    logger.setLevel(level)
