"""Users' own functions in a rule: loading them, and naming them the same in every process."""

import pkgutil
import re
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType
from typing import Any

from scrapy_dedup.errors import ConfigError, ItemError


def resolve(value: Any) -> Any:
    """The object that an import path names; any other value as it is."""
    if not isinstance(value, str):
        return value
    try:
        return pkgutil.resolve_name(value)
    except (ImportError, AttributeError, ValueError) as error:
        raise ConfigError(
            f"cannot import {value!r} ({error}). Give a path such as 'myproject.module.name'."
        ) from None


def load(value: Any, role: str) -> tuple[str, Callable[[Any], Any]]:
    """A lasting name for a function or its import path, and a caller that raises ItemError."""
    function = resolve(value)
    if not callable(function):
        raise ConfigError(f"{value!r} is not a function. Give a function or its import path.")

    def call(argument: Any) -> Any:
        try:
            return function(argument)
        except Exception as error:
            raise ItemError(f"{role} raised {type(error).__name__}: {error}") from error

    return _name(function), call


def _name(function: Any) -> str:
    if not hasattr(function, "__qualname__"):
        return re.sub(r" at 0x\w+", "", repr(function))
    name = f"{getattr(function, '__module__', None) or 'builtins'}.{function.__qualname__}"
    if "<" not in name or not isinstance(function, FunctionType):
        return name
    # All lambdas share one name, and bytecode changes with Python. The fields they mention last.
    closed = [cell.cell_contents for cell in function.__closure__ or ()]
    words = {*_words(function.__code__), *(word for word in closed if isinstance(word, str))}
    return f"{name}({', '.join(sorted(words))})"


def _words(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _words(constant)
        for word in constant if isinstance(constant, tuple) else [constant]:
            if isinstance(word, str):
                yield word
