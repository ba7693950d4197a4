"""The package's exceptions, and wording that their messages share."""

from collections.abc import Iterable
from difflib import get_close_matches


class DedupError(Exception):
    """Base of every error that this package raises on purpose."""


class ConfigError(DedupError, ValueError):
    """A setting, argument or flag has a value that cannot be used."""


class ItemError(DedupError, ValueError):
    """One item cannot be fingerprinted."""


class IncompleteKeyError(ItemError):
    """An item lacks a part of its key, and the rule says that this is an error."""


class StoreError(DedupError):
    """The history store cannot be reached, read or written."""


class StoreFullError(StoreError):
    """The store is out of memory. Removing entries makes room."""


def closest(name: str, known: Iterable[str], limit: int = 20) -> str:
    """List `known` for a message, with the names that resemble `name` first."""
    names = list(dict.fromkeys(known))
    similar = get_close_matches(name, names, cutoff=0.5)
    ranked = list(dict.fromkeys(similar + names))
    listed = ", ".join(map(repr, ranked[:limit])) or "none"
    if len(ranked) > limit:
        listed += ", ..."
    return listed
