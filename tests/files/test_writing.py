import gzip
import lzma
import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from tests.files.conftest import PROGRAM, save

ITEMS = [{"n": n, "text": "x" * 50} for n in range(20_000)]


@pytest.mark.parametrize("command", ["unique", "unique --keep last", "unique --sort"])
def test_output_onto_the_input_loses_nothing(run, command):
    save("a.jl", ITEMS)
    before = Path("a.jl").read_bytes()
    run(f"{command} a.jl a.jl -o a.jl")
    assert Path("a.jl").read_bytes() == before


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
def test_the_target_keeps_its_mode_and_its_links(run):
    save("a.csv", "n\n1\n1\n")
    Path("a.csv").chmod(0o600)
    Path("link.csv").symlink_to("a.csv")
    run("unique a.csv -o link.csv")
    assert Path("link.csv").is_symlink()
    assert Path("a.csv").read_text() == "n\n1\n"
    assert Path("a.csv").stat().st_mode & 0o777 == 0o600


def test_the_name_of_the_target_asks_for_compression(run):
    save("a.csv", "n\n1\n1\n")
    run("unique a.csv -o a.csv.gz")
    assert gzip.decompress(Path("a.csv.gz").read_bytes()) == b"n\n1\n"
    run("unique a.csv -o a.csv.XZ")
    assert lzma.decompress(Path("a.csv.XZ").read_bytes()) == b"n\n1\n"
    run("unique a.csv -o a.csv.zst")
    assert Path("a.csv.zst").read_bytes().startswith(b"\x28\xb5")
    assert run("unique a.csv.zst").out == "n\n1\n"


def test_a_target_named_for_another_format_gets_a_warning(run):
    save("a.csv", "n\n1\n")
    assert "a.json will hold CSV" in run("unique a.csv -o a.json").err


@pytest.mark.parametrize("target", ["nowhere/a.csv", "."])
def test_a_target_that_cannot_be_written_is_named(run, target):
    save("a.csv", "n\n1\n")
    assert f"cannot write {target}" in run(f"unique a.csv -o {target}", 1).err


@pytest.mark.parametrize("arguments", ["unique", "unique - --keep last", "unique --sort"])
def test_stdin_is_read_compressed_too(run, arguments):
    save("a.jl", ITEMS)
    data = Path("a.jl").read_bytes()
    command = [*PROGRAM, *arguments.split()]
    done = subprocess.run(command, input=gzip.compress(data * 2), capture_output=True, check=True)
    assert done.stdout == data


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_closed_pipe_ends_quietly_and_records_nothing(run, unbuffered):
    save("a.jl", ITEMS)
    arguments = "unique a.jl --store sqlite:///h.db --namespace n"
    with subprocess.Popen(
        [*PROGRAM, *arguments.split()],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=os.environ | {"PYTHONUNBUFFERED": unbuffered},
    ) as process:
        assert process.stdout.readline().startswith(b'{"n": 0,')
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 0
    assert run(arguments).items == ITEMS


@pytest.mark.skipif(os.name != "posix", reason="needs a terminal")
def test_a_terminal_gets_a_progress_bar_and_then_the_summary(run):
    import termios

    save("a.jl", ITEMS)
    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    command = [*PROGRAM, "unique", "a.jl", "-o", "out.jl", "--where"]
    slow_start = "item['n'] or not __import__('time').sleep(0.6)"
    subprocess.run([*command, slow_start], stderr=terminal, check=True)
    shown = b""
    while not shown.endswith(b"\n"):
        shown += os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert b"%|" in shown
    assert b"\r20,000 records: 20,000 kept" in shown


def test_the_commands_start_without_scrapy(run):
    save("a.jl", [{"id": 1, "url": "http://a.example/?utm_id=1"}])
    code = (
        "import sys; from scrapy_dedup.cli.main import main\n"
        "for line in sys.argv[1:]: assert main(line.split()) == 0\n"
        "assert not {'scrapy', 'twisted'} & set(sys.modules)"
    )
    lines = ["unique a.jl --normalize url=url", "mark a.jl --similar url=90"]
    lines += ["diff a.jl a.jl", "suggest a.jl a.jl"]
    subprocess.run([sys.executable, "-c", code, *lines], check=True, capture_output=True)


@pytest.mark.skipif(os.name != "posix", reason="needs a terminal")
def test_records_cannot_steer_a_terminal_but_reach_a_file_unchanged(run):
    content = "id\tname\n1\t\x1b[2J=1+1\n"
    save("a.tsv", content)
    screen, terminal = os.openpty()
    subprocess.run([*PROGRAM, "unique", "a.tsv"], stdout=terminal, check=True)
    shown = b""
    while shown.count(b"\n") < 2:
        shown += os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert b"1\t\\x1b[2J=1+1" in shown
    assert run("unique a.tsv").out == content


def test_the_version_is_shown(run):
    assert run("--version").out == f"scrapy-dedup {version('scrapy-dedup')}\n"
