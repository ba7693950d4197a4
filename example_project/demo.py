"""Crawl the board three times: everything, then nothing, then what is new, changed or gone."""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import board
from jobs.pipelines import describe

RUNS = [("Monday", 0), ("Monday again", 0), ("Tuesday", 1)]
STATUSES = ["new", "changed", "gone"]
SHOWN = 3
# The demo has a namespace of its own, and starts it afresh.
NAMESPACE = ("-s", "DEDUP_NAMESPACE=example/demo")


def scrapy(environment, *arguments):
    done = subprocess.run(
        [sys.executable, "-m", "scrapy", *arguments, *NAMESPACE],
        cwd=Path(__file__).parent,
        env=environment,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        errors = [line for line in done.stderr.splitlines() if "error:" in line.lower()]
        sys.exit("\n".join(errors) or done.stderr)
    return done


def show(label, crawl):
    """Print the crawl's closing line, and a few items of each status."""
    ours = [line for line in crawl.stderr.splitlines() if "[scrapy_dedup] INFO: " in line]
    counts, _, savings = ours[-1].partition("INFO: ")[2].partition(". ")
    print(f"{label}: {counts.rstrip('.')}.")
    jobs = [json.loads(line) for line in crawl.stdout.splitlines()]
    for status in STATUSES:
        lines = sorted(describe(job) for job in jobs if job["status"] == status)
        for line in lines[:SHOWN]:
            print(f"  {line}")
        if len(lines) > SHOWN:
            print(f"  and {len(lines) - SHOWN} more")
    if savings:
        print(f"  {savings}")


def main():
    day = 0
    with TemporaryDirectory() as folder, board.serve(lambda: day) as url:
        store = os.environ.get("DEDUP_STORE") or f"sqlite:///{folder}/history.db"
        environment = {**os.environ, "BOARD_URL": url, "DEDUP_STORE": store, "NOTIFY_URL": ""}
        scrapy(environment, "dedup", "clear", "salaries", "--yes")
        for label, day in RUNS:  # noqa: B007 (the board reads it)
            show(label, scrapy(environment, "crawl", "salaries", "-o", "-:jsonl"))


if __name__ == "__main__":
    main()
