"""Passing an item on as it was yielded, though the spider refilled it while it waited.

Otherwise the history would record one item, and the feed would hold another.
"""

import copy
from typing import Any

from itemadapter import ItemAdapter

from scrapy_dedup.identity.items import as_dict

_DEPTH = 3
"""Levels of dicts and lists that are kept. The limit also ends a circular reference."""
_NESTED = frozenset({dict, list})


class Snapshots:
    def __init__(self) -> None:
        self._refilled: set[type] = set()

    def take(self, item: Any) -> dict[Any, Any]:
        return _copy(as_dict(item) or {}, _DEPTH)  # type: ignore[no-any-return]

    def restore(self, item: Any, snapshot: dict[Any, Any]) -> Any:
        """The item itself, or a copy with the snapshot's values if its kind is being refilled."""
        fields = as_dict(item) or {}
        if type(item) not in self._refilled and _equal(fields, snapshot):
            return item
        self._refilled.add(type(item))
        if type(item) is dict:
            return snapshot
        twin = copy.deepcopy(item, {id(value): value for value in fields.values()})
        adapter = ItemAdapter(twin)
        for name in fields.keys() - snapshot.keys():
            del adapter[name]
        for name, value in snapshot.items():
            try:
                adapter[name] = value
            except (AttributeError, ValueError):  # frozen, but a list in it changed
                object.__setattr__(twin, name, value)
        return twin


def _copy(value: Any, depth: int) -> Any:
    twin = value.copy()
    if depth > 1:
        for key, member in value.items() if type(value) is dict else enumerate(value):
            if type(member) in _NESTED:
                twin[key] = _copy(member, depth - 1)
    return twin


def _equal(one: Any, other: Any) -> bool:
    try:
        return bool(one == other)
    except (RecursionError, TypeError, ValueError):  # as with two NumPy arrays
        return False
