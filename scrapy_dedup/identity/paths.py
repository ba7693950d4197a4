"""Dot paths: `seller.id`, `images.0`, `offers.*.price`."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from scrapy_dedup.identity.canonical import MAX_DEPTH
from scrapy_dedup.identity.items import COLLECTIONS, SEQUENCES, as_dict


@lru_cache(maxsize=4096)
def splits(path: str) -> tuple[tuple[str | int, str], ...]:
    """Each way to read `path` as a first key and the rest, the longest key first.

    A key may hold dots itself, and digits may be text or an integer.
    """
    parts = path.split(".")
    ways: list[tuple[str | int, str]] = [
        (".".join(parts[:end]), ".".join(parts[end:])) for end in range(len(parts), 0, -1)
    ]
    if parts[0].isdecimal():
        ways.append((int(parts[0]), ways[-1][1]))
    return tuple(ways)


def get(value: Any, path: str) -> Any:
    """The value at `path`, or None. A `*` gives all members, in their container's shape."""
    if not path:
        return value
    if type(value) is dict and path != "*" and (found := value.get(path)) is not None:
        return found  # the usual case, made quick
    ways = splits(path)
    head, rest = ways[-1]
    if isinstance(value, SEQUENCES):
        if head == "*":
            return [get(member, rest) for member in value]
        return get(value[head], rest) if isinstance(head, int) and head < len(value) else None
    if (fields := as_dict(value)) is None:
        return None
    if head == "*":
        return {key: get(member, rest) for key, member in fields.items()}
    for head, rest in ways:
        if head in fields and (found := get(fields[head], rest)) is not None:
            return found
    return None


def edit(value: Any, path: str, change: Callable[[Any], Any]) -> Any:
    """A copy of `value` with `change` applied at `path`. Only what lies on the way is copied."""
    if not path or value is None:
        return value if value is None else change(value)
    ways = splits(path)
    head, rest = ways[-1]
    if isinstance(value, SEQUENCES):
        return [
            edit(member, rest, change) if head in ("*", index) else member
            for index, member in enumerate(value)
        ]
    if (fields := as_dict(value)) is None:
        return value
    if head == "*":
        return {key: edit(member, rest, change) for key, member in fields.items()}
    fields = fields.copy()
    for head, rest in ways:
        if head in fields:
            fields[head] = edit(fields[head], rest, change)
    return fields


def overlap(one: str, other: str) -> bool:
    """Whether one path can lead to, or into, the other."""
    pairs = zip(one.split("."), other.split("."), strict=False)
    return all(a == b or "*" in (a, b) for a, b in pairs)


def is_blank(value: Any, depth: int = 0) -> bool:
    """Whether `value` is None, white space, or a collection of nothing else."""
    if isinstance(value, (str, bytes)):
        return not value.strip()
    if isinstance(value, (int, float)) or depth > MAX_DEPTH:
        return False
    if not isinstance(value, COLLECTIONS):
        if (fields := as_dict(value)) is None:
            return value is None
        value = fields.values()
    return all(is_blank(member, depth + 1) for member in value)


def names(value: Any, depth: int = 4) -> Iterator[str]:
    """The paths that an item has, for messages. A list is represented by its first member."""
    if isinstance(value, SEQUENCES):
        fields = {"*": value[0]} if value and as_dict(value[0]) else {}
    else:
        fields = as_dict(value) or {}
    yield from (str(key) for key in fields if key != "*")
    for key, member in fields.items() if depth else ():
        yield from (f"{key}.{name}" for name in names(member, depth - 1))
