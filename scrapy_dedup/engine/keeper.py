"""Choosing the values of an item that its entry keeps."""

import json
from functools import lru_cache
from hashlib import blake2b
from typing import Any

from scrapy_dedup.engine import kept
from scrapy_dedup.engine.plan import Plan
from scrapy_dedup.history.base import SHAPE_SIZE
from scrapy_dedup.identity import paths
from scrapy_dedup.identity.items import SEQUENCES, as_dict
from scrapy_dedup.log import logger


def shape_of(description: Any) -> bytes:
    """A short name for what details hold. It is never all zeros, which stands for none."""
    digest = blake2b(json.dumps(description).encode()).digest()
    return bytes(byte | 1 for byte in digest[:SHAPE_SIZE])


class Keeper:
    """Makes the details of entries under one plan.

    Details `from_feed` have a shape of their own, so a crawl replaces them with the real values.
    """

    def __init__(self, plan: Plan, *, from_feed: bool = False) -> None:
        rule = plan.rule
        # With all fields or a key function, the key may lie anywhere in the item.
        self._essential = (*(rule.fields or ["*"]), *rule.watch)
        self.paths = tuple(sorted({*self._essential, *(plan.keep or ())}))
        self.shape = shape_of([self.paths, from_feed])
        wanted = [*(plan.keep or ()), *(path for path in rule.watch if path != "*")]
        self._left_out = [
            path
            for path in rule.exclude
            if path in plan.stamps or not any(paths.overlap(path, other) for other in wanted)
        ]
        self._has_warned = False

    @staticmethod
    def note_name(shape: bytes) -> str:
        """The name of the note that lists the paths behind a shape."""
        return f"shape:{shape.hex()}"

    def details(
        self, item: Any, run: bytes = b"", references: Any = None, *, whole: bool = False
    ) -> bytes:
        """The details for `item`. With `whole` all of it is kept, as when its key is incomplete."""
        for wanted in (("*",) if whole else self.paths, self._essential):
            try:
                return kept.pack(self.shape, kept.Kept(self._values(item, wanted), run, references))
            except kept.TooLargeError:
                self._warn()
        return b""

    def _values(self, item: Any, wanted: tuple[str, ...]) -> Any:
        if "*" not in wanted:
            item = _select(item, wanted)
        for path in self._left_out:
            item = _without(item, path)
        return item

    def _warn(self) -> None:
        if not self._has_warned:
            self._has_warned = True
            logger.warning(
                "An item has more than %s bytes to keep, or is nested too deeply. Of such items, "
                "only the key and the watched values are kept, if those fit. Keep fewer paths.",
                f"{kept.MAX_SIZE:,}",
            )


def _without(item: Any, path: str) -> Any:
    fields = as_dict(item)
    if fields is not None and path in fields:
        return {key: value for key, value in fields.items() if key != path}
    if "." not in path:
        return item
    return paths.edit(item, path, lambda _: None)


def _select(value: Any, wanted: tuple[str, ...]) -> Any:
    """The part of `value` that lies at or on the way to the `wanted` paths."""
    if "" in wanted:
        return value
    if isinstance(value, SEQUENCES):
        rests = [_paths_below(wanted, index) for index in range(len(value))]
        while rests and not rests[-1]:
            rests.pop()
        return [_select(member, rest) for member, rest in zip(value, rests, strict=False)]
    fields = as_dict(value)
    if fields is None or not wanted:
        return None
    selected = {}
    for key, member in fields.items():
        rest = _paths_below(wanted, key)
        if rest:
            selected[key] = _select(member, rest)
    return selected


@lru_cache(maxsize=4096)
def _paths_below(wanted: tuple[str, ...], key: Any) -> tuple[str, ...]:
    """What is left of each path that goes through `key`."""
    return tuple(
        path[len(head) + 1 :]
        for path in wanted
        for head in (str(key), "*")
        if path == head or path.startswith(f"{head}.")
    )
