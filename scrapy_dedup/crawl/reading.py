"""Reading one setting, with an error that names it, its value and the remedy."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from scrapy.settings import BaseSettings

from scrapy_dedup.errors import ConfigError, closest

_BOOLEANS = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}


def read(
    settings: BaseSettings, name: str, parse: Callable[[Any], Any], default: Any = None
) -> Any:
    """The parsed value of DEDUP_<name>."""
    value = settings[f"DEDUP_{name}"]
    if value is None or value == "":
        return default
    with blaming(f"DEDUP_{name}", value):
        return parse(value)


@contextmanager
def blaming(setting: str, value: Any) -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        raise ConfigError(f"{setting} = {value!r}: {error}") from None


def read_choice(settings: BaseSettings, name: str, *choices: str) -> str:
    """One of `choices`. The first is the default."""

    def parse(value: Any) -> str:
        choice = str(value).strip().lower().replace("_", "-")
        if choice not in choices:
            raise ConfigError(f"use one of {closest(choice, choices)}.")
        return choice

    return str(read(settings, name, parse, choices[0]))


def boolean(value: Any) -> bool:
    word = str(value).strip().lower()
    if word not in _BOOLEANS:
        raise ConfigError("use True or False.")
    return _BOOLEANS[word]


def text(value: Any) -> str:
    if not isinstance(value, str):
        raise ConfigError("give a name, as text.")
    return value


def data(value: Any) -> Any:
    """A list or dict, which `-s` brings as JSON text."""
    if not isinstance(value, str) or not value.lstrip().startswith(("[", "{")):
        return value
    try:
        return json.loads(value)
    except ValueError as error:
        raise ConfigError(f"this is not JSON ({error}). Use double quotes inside it.") from None
