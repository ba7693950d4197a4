"""`unique` by one key beside pandas and polars: wall time and peak memory of whole processes."""

import csv
import json
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

KEY = "url"
FORMATS = {"CSV": "csv", "JSON Lines": "jsonl"}

# Each gets the input and the output path. CSV cells are read as text, so that 007 stays 007.
_OURS = (
    "from scrapy_dedup.cli.main import main\n"
    f"sys.exit(main(['unique', source, '--fields', {KEY!r}, '-o', target]))"
)
PROGRAMS = {
    "scrapy-dedup": {"csv": _OURS, "jsonl": _OURS},
    "pandas": {
        "csv": "import pandas\n"
        "frame = pandas.read_csv(source, dtype=str, keep_default_na=False)\n"
        f"frame.drop_duplicates({KEY!r}).to_csv(target, index=False)",
        "jsonl": "import pandas\n"
        "frame = pandas.read_json(source, lines=True, dtype=False, convert_dates=False)\n"
        f"frame.drop_duplicates({KEY!r}).to_json(target, orient='records', lines=True)",
    },
    "polars": {
        "csv": "import polars\n"
        "frame = polars.read_csv(source, infer_schema=False)\n"
        f"frame.unique({KEY!r}, keep='first', maintain_order=True).write_csv(target)",
        "jsonl": "import polars\n"
        "frame = polars.read_ndjson(source)\n"
        f"frame.unique({KEY!r}, keep='first', maintain_order=True).write_ndjson(target)",
    },
}

# A child's peak memory starts at its parent's, so a small process launches and measures it.
# The peaks of its workers are added in full, though they share most of their pages with it.
_LAUNCHER = """
import contextlib, pathlib, re, resource, subprocess, sys, threading, time

def watch(pid):
    while True:
        time.sleep(0.05)
        with contextlib.suppress(OSError, TypeError):
            for worker in pathlib.Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
                status = pathlib.Path(f"/proc/{worker}/status").read_text()
                worker_peaks[worker] = int(re.search(r"VmHWM:(.*) kB", status)[1])

worker_peaks = {}
began = time.perf_counter()
process = subprocess.Popen([sys.executable, *sys.argv[1:]], stdout=subprocess.DEVNULL)
threading.Thread(target=watch, args=[process.pid], daemon=True).start()
status = process.wait()
seconds = time.perf_counter() - began
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss + sum(worker_peaks.values())
print(seconds, peak * 1024 / 1e6)
sys.exit(status)
"""


def measure(rows: int, rounds: int) -> dict[str, dict[str, list[float]]]:
    """Samples by row title and contender. Fails if a contender keeps the wrong records."""
    results: dict[str, dict[str, list[float]]] = {}
    with tempfile.TemporaryDirectory() as folder:
        for title, suffix in FORMATS.items():
            source, target = Path(folder, f"in.{suffix}"), Path(folder, f"out.{suffix}")
            expected = write_feed(source, rows)
            times = results[f"unique, {title}, s"] = {name: [] for name in PROGRAMS}
            peaks = results[f"unique, {title}, peak MB"] = {name: [] for name in PROGRAMS}
            for _ in range(rounds):
                for name, programs in PROGRAMS.items():
                    code = f"import sys\nsource, target = sys.argv[1:]\n{programs[suffix]}"
                    seconds, megabytes = run_python("-c", code, source, target)
                    if _positions(target) != expected:
                        raise AssertionError(f"{name} kept the wrong {title} records")
                    target.unlink()
                    times[name].append(seconds)
                    peaks[name].append(megabytes)
    return results


def write_feed(path: Path, rows: int) -> list[int]:
    """Write made-up listings, a fifth of them repeats, and return the positions of the firsts."""
    _write(path, _listings(rows))
    firsts: dict[str, int] = {}
    for position, item in enumerate(_listings(rows)):
        firsts.setdefault(item[KEY], position)
    return list(firsts.values())


def write_shapes(folder: Path, rows: int) -> None:
    """Write wide, nested and long-text feeds, each about as large as one of `rows` listings."""

    def wide(item: dict) -> dict:
        return item | {f"feature_{n}": item["position"] * n % 997 for n in range(200)}

    def nested(item: dict) -> dict:
        offers = [{"price": item["salary"] / n, "tags": item["title"].split()} for n in (3, 7, 8)]
        return item | {"seller": {"name": item["company"], "offers": offers}}

    def long(item: dict) -> dict:
        return item | {"text": f'{item["title"]}, "{item["company"]}"\n' * 200}

    _write(folder / "wide.csv", map(wide, _listings(rows // 10)))
    _write(folder / "nested.jsonl", map(nested, _listings(rows // 3)))
    _write(folder / "long.csv", map(long, _listings(rows // 100)))


def _write(path: Path, items: Iterator[dict]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        for position, item in enumerate(items):
            if path.suffix == ".jsonl":
                file.write(json.dumps(item) + "\n")
                continue
            if position == 0:
                table.writerow(item)
            table.writerow(item.values())


def _listings(rows: int) -> Iterator[dict]:
    chance = random.Random(0)
    words = ["senior", "data", "engineer", "café", "remote", "analyst", "night", "lead", "sales"]
    for position in range(rows):
        number = chance.randrange(position + 1) if chance.random() < 0.2 else position
        yield {
            "position": position,
            KEY: f"https://jobs.example/listing/{number}",
            "title": " ".join(chance.choices(words, k=4)),
            "company": f"Company {number % 5000}, Inc.",
            "salary": 30_000 + number % 900 * 100,
            "posted": f"2026-{1 + number % 12:02}-{1 + number % 28:02}",
        }


def run_python(*arguments: object, folder: str | None = None) -> tuple[float, float]:
    """The seconds and peak megabytes of a program, with all its processes. Needs Linux."""
    command = [sys.executable, "-c", _LAUNCHER, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=folder)
    if done.returncode:
        raise RuntimeError(done.stderr)
    seconds, megabytes = map(float, done.stdout.split())
    return seconds, megabytes


def _positions(path: Path) -> list[int]:
    with path.open(encoding="utf-8", newline="") as file:
        items = csv.DictReader(file) if path.suffix == ".csv" else map(json.loads, file)
        return [int(item["position"]) for item in items]
