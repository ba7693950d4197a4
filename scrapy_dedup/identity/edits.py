"""Exclusions and normalisers, as changes to a copy of an item."""

from collections.abc import Callable, Sequence
from typing import Any

from scrapy_dedup.errors import ItemError
from scrapy_dedup.identity import paths
from scrapy_dedup.identity.arguments import Steps

WHOLE_ITEM = ""
"""The path of the item itself."""

Edit = tuple[str, Callable[[Any], Any]]


def plan(selected: Sequence[str], excluded: Sequence[str], steps: Steps) -> list[Edit]:
    """The edits that affect the `selected` paths, in the order in which they apply."""

    def is_reached(path: str) -> bool:
        return any(chosen == WHOLE_ITEM or paths.overlap(path, chosen) for chosen in selected)

    edits: list[Edit] = []
    for path in filter(is_reached, excluded):
        edits.append((path.removesuffix(".*"), _remove))
    for path in sorted(selected):
        # A selected path within another one must not be normalised twice.
        if not paths.is_within(path, set(selected) - {path}):
            edits += [(path, change) for _, change in steps.get("*", [])]
    for path in steps:
        if path != "*" and is_reached(path):
            edits += [(path, change) for _, change in steps[path]]
    return edits


def apply(item: Any, edits: list[Edit]) -> Any:
    """`item` after the edits. The item itself is not changed. Raises ItemError."""
    for path, change in edits:
        try:
            item = paths.edit(item, path, change)
        except ItemError as error:
            raise ItemError(f"Cannot normalise {path or '*'!r}: {error}") from error.__cause__
    return item


def _remove(value: Any) -> None:
    return None
