"""Dot paths: `seller.id`, `images.0`, `offers.*.price`."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any

from scrapy_dedup.identity import foreign
from scrapy_dedup.identity.canonical import MAX_DEPTH
from scrapy_dedup.identity.items import COLLECTIONS, SEQUENCES, as_dict


@lru_cache(maxsize=4096)
def splits(path: str) -> tuple[tuple[str | int, str], ...]:
    """Each way to read `path` as a first key and the rest, the longest key first.

    A key may hold dots itself, and digits may be text or an integer.
    """
    parts = path.split(".")
    ways: list[tuple[str | int, str]] = []
    for end in range(len(parts), 0, -1):
        ways.append((".".join(parts[:end]), ".".join(parts[end:])))
    if parts[0].isdecimal():
        ways.append((int(parts[0]), ".".join(parts[1:])))
    return tuple(ways)


@lru_cache(maxsize=4096)
def is_name(path: str) -> bool:
    """Whether `path` can only mean one top-level field."""
    return path != "*" and len(splits(path)) == 1


def get(value: Any, path: str) -> Any:
    """The value at `path`, or None. A `*` gives all members, in their container's shape."""
    if not path:
        return value
    if type(value) is dict and path != "*":  # the usual case, made quick
        found = value.get(path)
        if found is not None:
            return found
    ways = splits(path)
    head, rest = ways[-1]
    if isinstance(value, SEQUENCES):
        if head == "*":
            return [get(member, rest) for member in value]
        if isinstance(head, int) and head < len(value):
            return get(value[head], rest)
        return None
    fields = as_dict(value)
    if fields is None:
        container = foreign.convert(value)
        if isinstance(container, (list, dict)):
            return get(container, path)
        return None
    if head == "*":
        return {key: get(member, rest) for key, member in fields.items()}
    for head, rest in ways:
        if head in fields:
            found = get(fields[head], rest)
            if found is not None:
                return found
    return None


def edit(value: Any, path: str, change: Callable[[Any], Any]) -> Any:
    """A copy of `value` with `change` applied at `path`. Only what lies on the way is copied."""
    if value is None:
        return None
    if not path:
        return change(value)
    if type(value) is dict and is_name(path):  # the usual case, made quick
        member = value.get(path)
        if member is None:
            return value
        edited = value.copy()
        edited[path] = change(member)
        return edited
    ways = splits(path)
    head, rest = ways[-1]
    if isinstance(value, SEQUENCES):
        members = list(value)
        for index, member in enumerate(members):
            if head in ("*", index):
                members[index] = edit(member, rest, change)
        return members
    fields = as_dict(value)
    if fields is None:
        container = foreign.convert(value)
        if isinstance(container, (list, dict)):
            return edit(container, path, change)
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


def is_within(path: str, parents: Iterable[str]) -> bool:
    """Whether `path`, as it is written, is one of `parents` or lies within one."""
    return any(f"{path}.".startswith(f"{parent}.") for parent in parents)


def is_blank(value: Any, depth: int = 0) -> bool:
    """Whether `value` is None, white space, or a collection of nothing else."""
    if isinstance(value, (str, bytes)):
        return not value.strip()
    if isinstance(value, (int, float)) or depth > MAX_DEPTH:
        return False
    if value is None:
        return True
    if isinstance(value, COLLECTIONS):
        return all(is_blank(member, depth + 1) for member in value)
    fields = as_dict(value)
    if fields is not None:
        return all(is_blank(member, depth + 1) for member in fields.values())
    built_in = foreign.convert(value)
    return type(built_in) is not type(value) and is_blank(built_in, depth + 1)


def names(value: Any, depth: int = 4) -> Iterator[str]:
    """The paths that an item has, for messages. A list is represented by its first member."""
    fields = as_dict(value) or {}
    if isinstance(value, SEQUENCES) and value and as_dict(value[0]):
        fields = {"*": value[0]}
    for key in fields:
        if key != "*":
            yield str(key)
    if depth == 0:
        return
    for key, member in fields.items():
        for name in names(member, depth - 1):
            yield f"{key}.{name}"
