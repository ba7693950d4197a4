"""Run the benchmarks on a Redis of their own, and print Markdown. Needs Linux and redis-server."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import changes, commands, crawls, engine, files, report, requests
from tests.servers import RedisServer

PARTS = ("crawls", "requests", "changes", "fingerprints", "filter", "growth", "files", "commands")

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of: {', '.join(PARTS)}")
parser.add_argument("--rounds", type=int, default=3)
parser.add_argument("--largest", type=int, default=10_000_000, help="the most entries or rows")
parser.add_argument("--chart", metavar="FILE", help="draw the crawls, as SVG or PNG")
args = parser.parse_args()
parts = set(args.parts or PARTS)
if not parts <= set(PARTS):
    parser.error(f"the parts are {', '.join(PARTS)}")
sizes = [size for size in (100_000, 1_000_000) if size < args.largest] + [args.largest]
rows = min(args.largest, 1_000_000)

with TemporaryDirectory() as folder, RedisServer(Path(folder), "--appendonly", "no") as server:
    if "crawls" in parts:
        found = crawls.measure(server, args.rounds)
        report.side_by_side("Crawl, items a second", found)
        if args.chart:
            report.chart(found, args.chart)
    if "requests" in parts:
        report.side_by_side("A repeat run", requests.measure(args.rounds))
    if "changes" in parts:
        report.by_size("Entries", changes.measure(server.url, sorted({100_000, rows})))
    if "fingerprints" in parts:
        report.side_by_side("Fingerprints a second", engine.fingerprints(3 * args.rounds))
    if "filter" in parts:
        report.side_by_side("Items a second", engine.filtering(server.url, args.rounds))
    if "growth" in parts:
        report.by_size("Entries", engine.growth(server.url, folder, sizes))
    if "files" in parts:
        report.side_by_side(f"{rows:,} rows", files.measure(rows, args.rounds))
    if "commands" in parts:
        report.by_size("Seconds / peak MB, by rows", commands.measure(server.url, [100, rows]))
