"""Every Scrapy item type, seen as a plain dict."""

import dataclasses
import sys
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from operator import attrgetter
from types import SimpleNamespace
from typing import Any

from msgspec import UNSET, Struct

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
    if read is None:
        return None
    return read(value)


@lru_cache(maxsize=1024)
def reader(kind: Any) -> _Reader | None:
    """What `as_dict` does for values of one type, or None if they have no fields."""
    if issubclass(kind, Mapping):
        return _mapping_reader(kind)
    if dataclasses.is_dataclass(kind):
        return _attribute_reader(field.name for field in dataclasses.fields(kind))
    if hasattr(kind, "__attrs_attrs__"):
        return _attribute_reader(field.name for field in kind.__attrs_attrs__)
    if hasattr(kind, "__pydantic_extra__"):
        return _pydantic_reader(set(kind.model_fields))
    if hasattr(kind, "__fields_set__"):  # pydantic 1
        return attrgetter("__dict__")
    adapter = item_adapter()
    if adapter and adapter.is_item_class(kind):
        return lambda item: dict(adapter(item))
    if issubclass(kind, SimpleNamespace):
        return attrgetter("__dict__")
    if issubclass(kind, Struct):
        return _read_struct
    return None


def item_adapter() -> Any:
    """The class `ItemAdapter` if it is in use, else None. Importing it would load Scrapy."""
    return getattr(sys.modules.get("itemadapter"), "ItemAdapter", None)


def _mapping_reader(kind: Any) -> _Reader:
    """The quickest way to read a mapping that respects the methods of its class."""
    methods = (kind.__getitem__, kind.__iter__)
    if methods == (dict.__getitem__, dict.__iter__):
        return dict
    if all(getattr(method, "__module__", None) == "scrapy.item" for method in methods):
        return _read_scrapy_item
    return _read_mapping


def _read_scrapy_item(item: Any) -> dict[Any, Any]:
    return getattr(item, "_values", None) or _read_mapping(item)


def _read_mapping(item: Mapping[Any, Any]) -> dict[Any, Any]:
    return {name: item[name] for name in item}


def _read_struct(item: Struct) -> dict[Any, Any]:
    fields = {name: getattr(item, name, None) for name in item.__struct_fields__}
    return {name: value for name, value in fields.items() if value is not UNSET}


def _attribute_reader(fields: Iterable[str]) -> _Reader:
    names = list(fields)
    return lambda item: {name: getattr(item, name, None) for name in names}


def _pydantic_reader(names: set[str]) -> _Reader:
    def read(item: Any) -> dict[Any, Any]:
        fields: dict[Any, Any] = item.__dict__
        if not names.issuperset(fields):  # it also holds what a cached_property has computed
            fields = {name: fields.get(name) for name in names}
        if item.__pydantic_extra__:
            fields = fields | item.__pydantic_extra__
        return fields

    return read
