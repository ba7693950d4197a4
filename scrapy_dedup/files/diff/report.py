"""A difference as JSON for programs, or as short lines for people."""

from itertools import takewhile
from operator import eq
from typing import Any

from scrapy_dedup.files.diff.compare import Difference
from scrapy_dedup.files.escaping import printable
from scrapy_dedup.files.reading.json_values import to_json
from scrapy_dedup.identity import paths
from scrapy_dedup.identity.rule import Rule

_SHOWN = 200
"""The characters of a record or value that the text form shows."""
_CONTEXT = 30


def as_json(found: Difference) -> str:
    """One line with all of the record and its changes."""
    record: dict[str, Any] = {"status": found.status, "item": found.item}
    if found.changes:
        record["changes"] = {
            path: {"old": old, "new": new} for path, (old, new) in found.changes.items()
        }
    return to_json(record, ensure_ascii=True)


def as_text(found: Difference, rule: Rule) -> list[str]:
    """A line for the record, key first, and one for each change. Long values are cut."""
    shown = {path: paths.get(found.item, path) for path in rule.fields}
    if not shown or not found.changes:
        shown |= found.item
    lines = [f"{found.status:8}{_cut(to_json(shown))}"]
    for path, (old, new) in found.changes.items():
        lines.append(f"        {path}: {_change(to_json(old), to_json(new))}")
    return list(map(printable, lines))


def _change(old: str, new: str) -> str:
    """Both values, cut so that the place where they part is in sight."""
    if max(len(old), len(new)) > _SHOWN:
        start = sum(takewhile(bool, map(eq, old, new))) - _CONTEXT
        if start > 10:
            old = f"...{old[start:]}"
            new = f"...{new[start:]}"
    return f"{_cut(old)} -> {_cut(new)}"


def _cut(text: str) -> str:
    return text if len(text) <= _SHOWN else f"{text[:_SHOWN]}..."
