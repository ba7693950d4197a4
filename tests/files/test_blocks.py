"""Where a file is cut into blocks, and which process reads them, makes no difference."""

import csv
import io
import json
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

from scrapy_dedup.files.reading.blocks import Block
from scrapy_dedup.files.reading.csv_columns import pick_columns
from scrapy_dedup.files.reading.csv_dialect import Dialect
from tests.files.conftest import PROGRAM, save

needs_workers = pytest.mark.skipif(sys.platform != "linux", reason="workers need Linux")


def table(chance):
    """Appended runs with moved and added columns, blank rows, and cells that span lines."""
    text = io.StringIO()
    for columns in (["id", "name"], ["id", "name"], ["name", "id"], ["id", "name", "city"]):
        writer = csv.DictWriter(text, columns, extrasaction="ignore")
        writer.writeheader()
        for item in items(chance):
            writer.writerow(item)
            if chance.random() < 0.01:
                text.write("\r\n")
    return text.getvalue()


def items(chance):
    names = ["tea", "é, ü", '5" nail', "a\nb", "x\n" * 300, ""]
    for _ in range(150):
        name = chance.choices(names, [50, 20, 5, 2, 1, 2])[0]
        yield {"id": chance.choice(["", *range(1, 200)]), "name": name, "city": "Oslo"}


CONTENTS = {
    "csv": table,
    "lines": lambda chance: "".join(json.dumps(item) + "\r\n" for item in items(chance)),
    "one line": lambda chance: json.dumps(list(items(chance)), ensure_ascii=False),
    "arrays": lambda chance: json.dumps(list(items(chance)), indent=2) * 2,
}


@pytest.mark.parametrize("form", CONTENTS)
@pytest.mark.parametrize(
    "command",
    [
        "unique a b --fields id --keep last --where \"item['name']\"",
        "unique a b --sort-by id:num",
        "mark a b --fields id --similar name=90",
        "diff a b --fields id --json",
    ],
)
def test_small_blocks_on_several_cores_give_the_same_result(run, monkeypatch, form, command):
    chance = random.Random(form)
    save("a", CONTENTS[form](chance))
    save("b", CONTENTS[form](chance))
    expected = run(f"{command} --jobs 1")
    monkeypatch.setattr("scrapy_dedup.files.reading.source.BLOCK_SIZE", 211)
    assert run(f"{command} --jobs 3") == expected
    assert len(expected.data) > 1000


@pytest.mark.parametrize("quoted", [True, False])
@pytest.mark.parametrize("spaced", [True, False])
def test_picked_columns_are_those_that_the_csv_module_reads(quoted, spaced):
    chance = random.Random(7)
    cells = ["a", "", '"a"', '"a|""b"', '""', " a", ' "a"', 'a"b'] * 6
    cells += ['"', '"a"b', "|", "\n", "\r", '"\n"', '"a" ', "\0"]
    dialect = Dialect("|", quoted, spaced)
    accepted = 0
    for _ in range(3000):
        width = chance.choice([1, 2, 3, 12])
        rows = ["|".join(chance.choices(cells, k=width)) for _ in range(chance.randint(1, 3))]
        ending = chance.choice(["\n", "\r\n"])
        block = Block((ending.join(rows) + ending).encode(), 1)
        positions = chance.sample(range(width), chance.randint(1, min(width, 2)))
        picked = pick_columns(block, dialect, width, positions)
        if picked is not None:
            accepted += 1
            read = [row or [""] for row in dialect.split(block.lines).rows]
            assert list(map(len, read)) == [width] * len(block.lines)
            assert picked == {at: [row[at] for row in read] for at in positions}
    assert accepted > 500


@needs_workers
def test_workers_share_the_work_and_their_death_loses_nothing(run):
    save("a.jl", [{"n": n, "text": "x" * 1000} for n in range(4000)])
    is_first_process = f"__import__('os').getppid() == {os.getpid()}"
    die = "open('died', 'w').close() or __import__('os')._exit(1)"
    command = [*PROGRAM, "unique", "a.jl", "--jobs", "2", "--where", f"{is_first_process} or {die}"]
    done = subprocess.run(command, capture_output=True, check=True)
    assert done.stdout == Path("a.jl").read_bytes()
    assert Path("died").exists()


@needs_workers
def test_workers_end_when_the_command_is_killed(run):
    save("a.jl", [{"n": n, "text": "x" * 1000} for n in range(4000)])
    command = [*PROGRAM, "unique", "a.jl", "--jobs", "3"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.read(2_000_000)
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
        assert len(children.read_text().split()) == 2
        process.kill()
        process.communicate(timeout=30)  # it ends once no process holds the pipe


@needs_workers
def test_stdin_may_be_a_file_that_the_workers_inherit(run):
    save("a.jl", [{"n": n, "text": "x" * 1000} for n in range(4000)])
    with Path("a.jl").open("rb") as file:
        done = subprocess.run([*PROGRAM, "unique", "--jobs", "2"], stdin=file, capture_output=True)
    assert done.stdout == Path("a.jl").read_bytes()


def test_an_error_far_into_a_file_has_its_line(run):
    save("a.csv", "n,text\n" + f"1,{'x' * 1000}\n" * 3000 + "1,2,3\n")
    assert "a.csv, line 3002: 3 cells" in run("unique a.csv --jobs 2 -o out", 1).err
