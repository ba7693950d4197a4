"""Passing an item on as it was yielded, though its source refilled it while it waited.

Otherwise the history would record one item, and the user would receive another.
"""

import copy
from typing import Any

from scrapy_dedup.identity.canonical import MAX_DEPTH
from scrapy_dedup.identity.items import as_dict

_FIXED = frozenset({str, int, float, bool, bytes, type(None)})


class Snapshots:
    """Takes copies of waiting items, and hands one on in place of an item that has changed."""

    def __init__(self) -> None:
        self._refilled: set[type] = set()

    def take(self, item: Any) -> Any:
        return _copy(item, {}, 0)

    def restore(self, item: Any, snapshot: Any) -> Any:
        """The item itself, or the snapshot if items of its kind are being refilled."""
        if type(item) not in self._refilled and _are_equal(item, snapshot):
            return item
        self._refilled.add(type(item))
        return snapshot


def _copy(value: Any, copies: dict[int, Any], depth: int) -> Any:
    """A copy of all the containers and items in `value`. Other objects are shared."""
    if id(value) in copies or depth > MAX_DEPTH:
        return copies.get(id(value), value)
    kind = type(value)
    if kind is dict or kind is list:
        twin = copies[id(value)] = value.copy()
        for key, member in value.items() if kind is dict else enumerate(value):
            if type(member) not in _FIXED:
                twin[key] = _copy(member, copies, depth + 1)
        return twin
    if kind is set:
        return value.copy()
    if kind is tuple:
        return tuple(_copy(member, copies, depth + 1) for member in value)
    fields = as_dict(value)
    if fields is None:
        return value
    return _copy_item(value, fields, copies, depth)


def _copy_item(item: Any, fields: dict[Any, Any], copies: dict[int, Any], depth: int) -> Any:
    # Given the copies of its fields, deepcopy only builds the object around them.
    copies[id(item)] = item
    members = {id(member): _copy(member, copies, depth + 1) for member in fields.values()}
    try:
        copies[id(item)] = copy.deepcopy(item, members)
    except (TypeError, copy.Error):
        return item
    return copies[id(item)]


def _are_equal(item: Any, snapshot: Any) -> bool:
    try:
        return bool(item == snapshot or (as_dict(item) or item) == as_dict(snapshot))
    except (RecursionError, TypeError, ValueError):  # as with two NumPy arrays
        return False
