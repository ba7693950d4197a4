"""Where two versions of an item differ."""

import pickle
from collections.abc import Iterator, Sequence
from typing import Any

from scrapy_dedup.identity import paths
from scrapy_dedup.identity.canonical import encode
from scrapy_dedup.identity.items import as_dict


def differs(old: Any, new: Any) -> bool:
    """Whether two values would give different fingerprints."""
    if type(old) is str and type(new) is str:
        return old != new
    return encode(old) != encode(new)


def unequal_paths(old: Sequence[Any], new: Sequence[Any]) -> list[str]:
    """The paths that differ between two lists of views, as `Rule.watched` gives them.

    Lists within the views compare as a whole.
    """
    found = [path for pair in zip(old, new, strict=True) for path in _unequal(*pair, "")]
    return list(dict.fromkeys(found))


def watched_value(watched: Sequence[Any], path: str) -> Any:
    """The value at `path` in a result of `Rule.watched`."""
    named, whole = watched
    value = paths.get(named, path)
    if value is None:
        return paths.get(whole, path)
    return value


def _unequal(old: Any, new: Any, prefix: str) -> Iterator[str]:
    old_fields = as_dict(old)
    new_fields = as_dict(new)
    if old_fields is not None and new_fields is not None:
        for name in new_fields | old_fields:
            before = old_fields.get(name)
            after = new_fields.get(name)
            if not _is_identical(before, after):
                yield from _unequal(before, after, f"{prefix}{name}.")
    elif differs(old, new):
        yield prefix[:-1]


def _is_identical(old: Any, new: Any) -> bool:
    """A quick test that most unchanged values pass. Python's == alone takes 1 for True."""
    if type(old) is str and type(new) is str:
        return old == new
    try:
        return pickle.dumps(old) == pickle.dumps(new)
    except Exception:  # any object may refuse, in its own way
        return False
