"""`runs`: show a spider's last runs."""

import json
from argparse import Namespace
from typing import Any

from scrapy_dedup.cli import flags, target_flags
from scrapy_dedup.cli.tables import print_table
from scrapy_dedup.cli.target import find_target
from scrapy_dedup.cli.terminal import local_time, say, timestamp
from scrapy_dedup.engine.ledger import Report
from scrapy_dedup.engine.pending import Status
from scrapy_dedup.history.base import SECOND

_COUNTS = [*map(str, Status), "recorded"]


def register(actions: Any) -> None:
    """Add this command to the parser."""
    summary = "show the last 1,000 runs, newest first"
    parser = flags.add_action(actions, "runs", run, summary, "jobs", "jobs --json")
    target_flags.add_target(parser)
    parser.add_argument("--json", action="store_true", help="write a JSON list")


def run(args: Namespace) -> None:
    """Write a line for each run."""
    target = find_target(args)
    # In this order, a run that ends meanwhile is not taken for killed.
    live = {run.hex() for history in target.histories() for run in history.state().runs}
    summaries = [_summary(report, report.id in live) for report in target.ledger.runs()]
    if args.json:
        print(
            json.dumps(
                [{**each, "start": timestamp(each["start"])} for each in summaries], indent=2
            )
        )
    elif summaries:
        header = ["ID", "START", "DURATION", *map(str.upper, _COUNTS), "OUTCOME", "COMPLETE"]
        print_table([header, *map(_row, summaries)], "<<>" + ">" * len(_COUNTS) + "<<")
    else:
        say(f"No run is logged for {target.namespace!r} in {target.store.name}.")


def _summary(report: Report, is_live: bool) -> dict[str, Any]:
    return {
        "id": report.id,
        "start": report.started,
        "duration": round((report.updated - report.started) / SECOND, 3),
        **{name: report.counts.get(name, 0) for name in _COUNTS},
        "outcome": report.outcome or ("running" if is_live else "killed"),
        "complete": report.incomplete is None,
        "why_incomplete": report.incomplete,
    }


def _row(summary: dict[str, Any]) -> list[str]:
    return [
        summary["id"],
        local_time(summary["start"]),
        f"{summary['duration']:,.1f}s",
        *(f"{summary[name]:,}" for name in _COUNTS),
        summary["outcome"],
        "yes" if summary["complete"] else f"no: {summary['why_incomplete']}",
    ]
