"""Items as they come back from a feed.

A feed does not keep types: a Decimal or a date comes back as text, and from CSV everything does.
So a record of a feed may not have the fingerprint of the item that it was written from.
`as_exported` goes from the item to the record, and `Reviver` guesses the way back.
"""

import datetime as dt
import json
from collections.abc import Collection
from decimal import Decimal
from functools import cache
from typing import Any

from scrapy_dedup.errors import ItemError
from scrapy_dedup.identity.items import SEQUENCES, as_dict, item_adapter
from scrapy_dedup.identity.record import Record
from scrapy_dedup.identity.reviver import Reviver

__all__ = ["FORMS", "Record", "Reviver", "as_exported"]

FORMS = ("json", "csv")

_JSON_SCALARS = frozenset({str, int, float, bool, type(None)})


def as_exported(item: Any, form: str) -> Record:
    """The record that reading Scrapy's feed of `item` gives.

    It follows the exporters of the installed Scrapy, with their default options. A field that
    they could not write keeps its value, as the feed may leave that field out.

    Args:
        item: An item of any type that Scrapy exports. It is not changed.
        form: "json" for JSON and JSON Lines, or "csv".

    Raises:
        ItemError: `item` is not an item.
        ValueError: `form` is not one of `FORMS`.
    """
    if form not in FORMS:
        raise ValueError(f"{form!r} is not a valid form. Use one of {', '.join(FORMS)}.")
    fields = _fields(item)
    if fields is None:
        raise ItemError(f"A value of type {type(item).__qualname__} is not an item.")
    record = Record()
    if form == "csv":
        record.update(dict.fromkeys(_declared_names(item), ""))
    serializers = _serializers(item)
    for name, value in fields.items():
        try:
            serialized = _serialize_field(value, serializers.get(name), joins=form == "csv")
            if form == "csv":
                record[str(name).strip()] = _csv_cell(serialized)
            else:
                record[_json_key(name)] = _json_value(serialized)
        except Exception:  # a user's serializer may raise anything
            record[name] = value
    return record


def _json_value(value: Any) -> Any:
    if type(value) in _JSON_SCALARS:
        return value
    return json.loads(_encode_json(value))


def _json_key(name: Any) -> Any:
    if type(name) is str:
        return name
    (key,) = json.loads(_encode_json({name: None}))
    return key


def _json_default(value: Any) -> Any:
    """What Scrapy's JSON encoder writes for a value that JSON does not have."""
    if isinstance(value, set):
        return list(value)
    if isinstance(value, (dt.date, dt.time)):
        return value.isoformat()
    if isinstance(value, Decimal):
        return str(value)
    fields = _fields(value)
    if fields is None:
        raise TypeError(f"JSON has no {type(value).__qualname__}")
    return fields


_encode_json = json.JSONEncoder(default=_json_default).encode


def _csv_cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, bytes):
        return value.decode()
    return str(value)


def _serialize_field(value: Any, serializer: Any, joins: bool) -> Any:
    """What Scrapy does to a field before it writes it. For CSV, it `joins` lists of text."""
    if serializer:
        return serializer(value)
    value = _serialize(value, joins)
    if joins and isinstance(value, SEQUENCES) and all(isinstance(each, str) for each in value):
        return ",".join(value)
    return value


def _serialize(value: Any, joins: bool) -> Any:
    if type(value) in _JSON_SCALARS or not _serializes_nested_values():
        return value
    fields = _fields(value)
    if fields is not None:
        return _serialize_item(value, fields, joins)
    # Scrapy also makes a list of an iterator. Doing so here would use the iterator up.
    if isinstance(value, Collection) and not isinstance(value, (str, bytes)):
        return [_serialize(member, joins) for member in value]
    return value


def _serialize_item(item: Any, fields: dict[Any, Any], joins: bool) -> dict[Any, Any]:
    declared = [name for name in _declared_names(item) if name in fields]
    serializers = _serializers(item)
    serialized = {}
    for name in dict.fromkeys([*declared, *fields]):
        serialized[name] = _serialize_field(fields[name], serializers.get(name), joins)
    return serialized


@cache
def _serializes_nested_values() -> bool:
    """Whether the exporters look into lists and nested items, as they do from Scrapy 2.20."""
    from importlib.metadata import version  # slow to import

    return not version("scrapy").startswith(("2.18.", "2.19."))


def _adapter(item: Any) -> Any:
    """An ItemAdapter for `item`, or None if it needs none or has none."""
    adapter = item_adapter()
    if type(item) is dict or adapter is None or not adapter.is_item(item):
        return None
    return adapter(item)


def _fields(value: Any) -> dict[Any, Any] | None:
    """The fields that Scrapy sees. They lack a pydantic model's extras, for example."""
    adapter = _adapter(value)
    if adapter is None:
        return as_dict(value)
    return dict(adapter)


def _declared_names(item: Any) -> list[Any]:
    adapter = _adapter(item)
    if adapter is None or isinstance(item, dict):
        return []
    return list(adapter.field_names())


def _serializers(item: Any) -> dict[Any, Any]:
    """The functions that the item's class names in the metadata of its fields."""
    adapter = _adapter(item)
    if adapter is None:
        return {}
    serializers = {}
    for name in adapter.field_names():
        metadata = adapter.get_field_meta(name)
        if "serializer" in metadata:
            serializers[name] = metadata["serializer"]
    return serializers
