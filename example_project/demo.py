"""Crawl the board three times: everything, then nothing, then only the new listings."""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import board

RUNS = [("Monday", 0), ("Monday again", 0), ("Tuesday", 1)]


def scrapy(environment, *arguments):
    done = subprocess.run(
        [sys.executable, "-m", "scrapy", *arguments],
        cwd=Path(__file__).parent,
        env=environment,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        sys.exit(done.stderr.strip().splitlines()[-1])
    return done


def main():
    day = 0
    with TemporaryDirectory() as folder, board.serve(lambda: day) as url:
        store = os.environ.get("DEDUP_STORE") or f"sqlite:///{folder}/history.db"
        environment = {**os.environ, "BOARD_URL": url, "DEDUP_STORE": store}
        # The demo has a namespace of its own, and starts it afresh.
        namespace = ("-s", "DEDUP_NAMESPACE=example/demo")
        scrapy(environment, "dedup", "clear", "jobs", "--yes", *namespace)
        for label, day in RUNS:  # noqa: B007 (the board reads it)
            done = scrapy(environment, "crawl", "jobs", "-o", "-:jsonl", *namespace)
            ours = [line for line in done.stderr.splitlines() if "[scrapy_dedup]" in line]
            print(f"{label}: {ours[-1].partition('INFO: ')[2]}")
            jobs = [json.loads(line) for line in done.stdout.splitlines()]
            for job in jobs[:3]:
                print(f"  {job['title']} at {job['company']}")
            if len(jobs) > 3:
                print(f"  and {len(jobs) - 3} more")


if __name__ == "__main__":
    main()
