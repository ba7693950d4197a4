"""Every Scrapy item type, seen as a plain dict."""

import dataclasses
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any


def as_dict(value: Any) -> dict[Any, Any] | None:
    """The fields of a mapping or item, one level deep, or None for any other value.

    The result may be the item's own storage: never change it.
    """
    kind: type = type(value)
    if kind is dict:
        return value  # type: ignore[no-any-return]
    read = _reader(kind)
    return None if read is None else read(value)


@lru_cache(maxsize=1024)
def _reader(kind: Any) -> Callable[[Any], dict[Any, Any]] | None:
    # ItemAdapter is the last resort: it is ten times slower, and hides pydantic's extras.
    if issubclass(kind, Mapping):
        return lambda item: {name: item[name] for name in item}
    if dataclasses.is_dataclass(kind):
        return _attributes([field.name for field in dataclasses.fields(kind)])
    if hasattr(kind, "__attrs_attrs__"):
        return _attributes([field.name for field in kind.__attrs_attrs__])
    if hasattr(kind, "__pydantic_fields__"):
        return _pydantic
    if issubclass(kind, str | bytes | int | float | list | tuple | set | frozenset | None):
        return None

    from itemadapter import ItemAdapter

    return (lambda item: dict(ItemAdapter(item))) if ItemAdapter.is_item_class(kind) else None


def _attributes(names: list[str]) -> Callable[[Any], dict[Any, Any]]:
    return lambda item: {name: getattr(item, name, None) for name in names}


def _pydantic(item: Any) -> dict[Any, Any]:
    # __dict__ also holds whatever a cached_property has computed so far.
    values = item.__dict__
    fields = {name: values.get(name) for name in type(item).__pydantic_fields__}
    return fields | item.__pydantic_extra__ if item.__pydantic_extra__ else fields
