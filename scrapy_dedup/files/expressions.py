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
        self._flag, self._text = flag, text.strip()
        try:
            compile(self._text, flag, "eval")  # on its own, so that "1), (2" is refused
            self._function = eval(f"lambda {parameters}: ({self._text}\n)", dict(_NAMES))
        except (SyntaxError, ValueError) as error:
            raise ConfigError(
                f"{flag} {text!r} is no Python expression ({error.args[0]}). "
                f"Write one over {parameters}, such as {parameters.split(',')[0]}['id']."
            ) from None
        self._parameters = parameters

    def __call__(self, *items: dict[str, Any]) -> Any:
        try:
            return self._function(*items)
        except Exception as error:
            hint = ""
            if isinstance(error, KeyError):
                names = closest(str(error).strip("'"), items[0])
                hint = f". The record has {names}; use .get() for a field that some lack"
            elif isinstance(error, NameError):
                hint = f". It can use {self._parameters}, {', '.join(_NAMES)} and the built-ins"
            elif isinstance(error, TypeError) and "'str'" in str(error):
                hint = ". Convert text, such as a CSV cell, with float()"
            raise ItemError(
                f"{self._flag} {self._text!r} raised {type(error).__name__}: {error}{hint}."
            ) from None

    def __repr__(self) -> str:
        """What a rule calls it, and so what a history belongs to."""
        return self._text
