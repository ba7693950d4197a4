"""Every Scrapy item type, seen as a plain dict."""

import dataclasses
import sys
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from operator import attrgetter
from typing import Any

SEQUENCES = (list, tuple)
SETS = (set, frozenset)
COLLECTIONS = SEQUENCES + SETS

_Reader = Callable[[Any], dict[Any, Any]]


def as_dict(value: Any) -> dict[Any, Any] | None:
    """The fields of a mapping or item, one level deep, or None for any other value.

    The result may be the item's own storage: never change it.
    """
    kind: type = type(value)
    if kind is dict:
        return value  # type: ignore[no-any-return]
    read = reader(kind)
    return None if read is None else read(value)


@lru_cache(maxsize=1024)
def reader(kind: Any) -> _Reader | None:
    """What `as_dict` does for values of one type, or None if they have no fields."""
    if issubclass(kind, Mapping):
        # A scrapy.Item wraps a dict. Reading that is safe unless a subclass has its own ways.
        readers = (kind.__getitem__, kind.__iter__)
        plain = all(getattr(method, "__module__", None) == "scrapy.item" for method in readers)
        return (
            (lambda item: getattr(item, "_values", None) or _mapping(item)) if plain else _mapping
        )
    if dataclasses.is_dataclass(kind):
        return _attributes(field.name for field in dataclasses.fields(kind))
    if hasattr(kind, "__attrs_attrs__"):
        return _attributes(field.name for field in kind.__attrs_attrs__)
    if hasattr(kind, "__pydantic_extra__"):
        return _pydantic(set(kind.model_fields))
    if hasattr(kind, "__fields_set__"):  # pydantic 1
        return attrgetter("__dict__")
    # Whoever registers an adapter has imported itemadapter. Importing it here would load Scrapy.
    adapter = getattr(sys.modules.get("itemadapter"), "ItemAdapter", None)
    if adapter and adapter.is_item_class(kind):
        return lambda item: dict(adapter(item))
    return None


def _mapping(item: Mapping[Any, Any]) -> dict[Any, Any]:
    return {name: item[name] for name in item}


def _attributes(fields: Iterable[str]) -> _Reader:
    names = list(fields)
    return lambda item: {name: getattr(item, name, None) for name in names}


def _pydantic(names: set[str]) -> _Reader:
    def read(item: Any) -> dict[Any, Any]:
        fields: dict[Any, Any] = item.__dict__
        if not names.issuperset(fields):  # it also holds what a cached_property has computed
            fields = {name: fields.get(name) for name in names}
        return fields | item.__pydantic_extra__ if item.__pydantic_extra__ else fields

    return read
