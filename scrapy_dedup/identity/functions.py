"""Loading users' own functions."""

import pkgutil
from collections.abc import Callable
from typing import Any

from scrapy_dedup.errors import ConfigError, ItemError
from scrapy_dedup.identity.function_names import name_of


def resolve(value: Any) -> Any:
    """The object that an import path names; any other value as it is. Raises ConfigError."""
    if not isinstance(value, str):
        return value
    try:
        return pkgutil.resolve_name(value)
    except (ImportError, AttributeError, ValueError) as error:
        raise ConfigError(
            f"cannot import {value!r} ({error}). Give a path such as 'myproject.module.name'."
        ) from None


def load(value: Any, role: str) -> tuple[str, Callable[[Any], Any]]:
    """A lasting name for a function or its import path, and a wrapper that calls the function.

    If the function raises, the wrapper raises an ItemError whose message starts with `role`.
    Raises ConfigError if `value` is not a function.
    """
    function = resolve(value)
    if not callable(function):
        raise ConfigError(f"{value!r} is not a function. Give a function or its import path.")

    def call(argument: Any) -> Any:
        try:
            return function(argument)
        except Exception as error:
            raise ItemError(f"{role} raised {type(error).__name__}: {error}") from error

    return name_of(function), call
