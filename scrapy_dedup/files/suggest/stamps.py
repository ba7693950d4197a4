"""The fields that the pipeline added to a feed, which say nothing about the site."""

import re
from collections.abc import Callable
from typing import Any

from scrapy_dedup.files.records import Item
from scrapy_dedup.files.suggest.fields import id_likeness

_STATUSES = ("new", "changed", "seen", "repeat", "gone")
_FINGERPRINT = re.compile(r"[0-9a-f]{32}")
_CHANGES_AS_TEXT = re.compile(r"""\{\}|\{["'].*["']new["']: .*\}\}""", re.DOTALL)


def find_stamps(items: list[Item]) -> dict[str, str]:
    """The fields in which every value is a stamp, each with its kind.

    A feed does not say what its stamps were called, so they are told by their values.
    """
    tests: dict[str, Callable[[Any], bool]] = {
        "status": _STATUSES.__contains__,
        "fingerprint": _is_fingerprint,
        "changes": _is_changes,
    }
    stamps = {}
    for name in items[0] | items[-1]:
        values = [item[name] for item in items if item.get(name) not in (None, "")]
        for kind, is_stamp in tests.items():
            if kind == "fingerprint" and id_likeness(name):
                continue  # a site's own id may be a hash too
            if values and all(map(is_stamp, values)):
                stamps[name] = kind
    return stamps


def without_stamps(items: list[Item], stamps: dict[str, str]) -> list[Item]:
    """The items as the spider yielded them. One that is stamped as gone was not on the site."""
    if not stamps:
        return items
    return [
        {name: value for name, value in item.items() if name not in stamps}
        for item in items
        if all(item.get(name) != "gone" for name in stamps)
    ]


def _is_fingerprint(value: Any) -> bool:
    return isinstance(value, str) and bool(_FINGERPRINT.fullmatch(value))


def _is_changes(value: Any) -> bool:
    if isinstance(value, str):
        return bool(_CHANGES_AS_TEXT.fullmatch(value))
    if not isinstance(value, dict):
        return False
    return all(
        isinstance(change, dict) and change.keys() <= {"old", "new"} for change in value.values()
    )
