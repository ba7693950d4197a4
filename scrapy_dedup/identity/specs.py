"""A rule's `spec`: the JSON data by which a history knows its rule."""

from collections.abc import Mapping
from typing import Any

from scrapy_dedup.identity.function_names import is_same_name


def describe(spec: Mapping[str, Any]) -> str:
    """A spec in words, such as "sku; url as url; watching price"."""
    if "key" in spec:
        key = f"key {spec['key']}"
    else:
        key = ", ".join(spec.get("fields", ())) or "all fields"
    if "exclude" in spec:
        key += f" except {', '.join(spec['exclude'])}"
    if "class" in spec:
        key = f"{spec['class']}: {key}"
    clauses = [key]
    for path, names in spec.get("normalize", {}).items():
        clauses.append(f"{path} as {'+'.join(names)}")
    if "watch" in spec:
        clauses.append(f"watching {', '.join(spec['watch'])}")
    return "; ".join(clauses)


def is_same_spec(stored: Mapping[str, Any], current: Mapping[str, Any]) -> bool:
    """Whether a stored spec belongs to the rule whose spec is `current`.

    They must be equal, but for the names of lambdas and nested functions, which version 0.1
    spelled differently from one Python to the next. The rule must have been built in this process.
    """
    if stored.keys() != current.keys():
        return False
    for part in current.keys() - {"key", "normalize"}:
        if stored[part] != current[part]:
            return False
    stored_names = _function_names(stored)
    current_names = _function_names(current)
    if stored_names.keys() != current_names.keys():
        return False
    return all(is_same_name(stored_names[place], name) for place, name in current_names.items())


def _function_names(spec: Mapping[str, Any]) -> dict[object, str]:
    """The names of the key function and the normalisers, by their place in the spec."""
    names: dict[object, str] = {}
    if "key" in spec:
        names["key"] = spec["key"]
    for path, steps in spec.get("normalize", {}).items():
        for position, name in enumerate(steps):
            names[path, position] = name
    return names
