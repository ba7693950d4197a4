"""The fields that the pipeline added to a feed, which say nothing about the site."""

import re
from collections.abc import Callable
from typing import Any

from scrapy_dedup.files.records import Item
from scrapy_dedup.files.suggest.fields import id_likeness

_STATUSES = ("new", "changed", "seen", "repeat", "gone")
_FINGERPRINT = re.compile(r"[0-9a-f]{32}")
_CHANGES_AS_TEXT = re.compile(r"""\{\}|\{["'].*["']new["']: .*\}\}""", re.DOTALL)


def find_stamps(items: list[Item]) -> list[str]:
    """The fields in which every value is a stamp of one kind.

    A feed does not say what its stamps were called, so they are told by their values.
    """
    stamps = []
    for name in items[0] | items[-1]:
        tests: list[Callable[[Any], bool]] = [_STATUSES.__contains__, _is_changes]
        if not id_likeness(name):  # a site's own id may be a hash too
            tests.append(_is_fingerprint)
        if any(_holds_only(items, name, test) for test in tests):
            stamps.append(name)
    return stamps


def without_stamps(items: list[Item], stamps: list[str]) -> list[Item]:
    """The items as the spider yielded them. One that is stamped as gone was not on the site."""
    if not stamps:
        return items
    return [
        {name: value for name, value in item.items() if name not in stamps}
        for item in items
        if all(item.get(name) != "gone" for name in stamps)
    ]


def _holds_only(items: list[Item], name: str, test: Callable[[Any], bool]) -> bool:
    """Whether a field has values, and all of them pass `test`."""
    found = False
    for item in items:
        value = item.get(name)
        if value not in (None, ""):
            if not test(value):
                return False
            found = True
    return found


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
