"""Python expressions from the command line."""

import datetime
import math
import re
from decimal import Decimal
from typing import Any

from scrapy_dedup.errors import ConfigError, ItemError, closest

_NAMES = {"re": re, "math": math, "datetime": datetime, "Decimal": Decimal}


class Expression:
    """The text of `flag` as a function of items. Whatever it raises becomes an ItemError."""

    def __init__(self, flag: str, text: str, parameters: str = "item") -> None:
        self._flag = flag
        self._text = text.strip()
        self._parameters = parameters
        try:
            compile(self._text, flag, "eval")  # on its own, so that "1), (2" is refused
            self._function = eval(f"lambda {parameters}: ({self._text}\n)", dict(_NAMES))
        except (SyntaxError, ValueError) as error:
            first = parameters.split(",")[0]
            raise ConfigError(
                f"{flag} {text!r} is not a Python expression ({error.args[0]}). "
                f"Write one over {parameters}, such as {first}['id']."
            ) from None

    def __call__(self, *items: dict[str, Any]) -> Any:
        try:
            return self._function(*items)
        except Exception as error:
            problem = f"{self._flag} {self._text!r} raised {type(error).__name__}: {error}."
            raise ItemError(problem + self._hint(error, items[0])) from None

    def __repr__(self) -> str:
        """What a rule calls it, and so what a history belongs to."""
        return self._text

    def _hint(self, error: Exception, item: dict[str, Any]) -> str:
        if isinstance(error, KeyError):
            names = closest(str(error).strip("'"), item)
            return f" The record has {names}; use .get() for a field that some lack."
        if isinstance(error, NameError):
            return f" It can use {self._parameters}, {', '.join(_NAMES)} and the built-ins."
        if isinstance(error, TypeError) and "'str'" in str(error):
            return " Convert text, such as a CSV cell, with float()."
        if isinstance(error, TypeError) and "Decimal" in str(error):
            return " A number with very many digits is a Decimal. Convert it with float()."
        return ""
