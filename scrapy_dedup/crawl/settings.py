"""The DEDUP_* settings, read once into frozen values."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

from scrapy import Spider
from scrapy.exceptions import NotConfigured
from scrapy.settings import BaseSettings
from scrapy.utils.project import data_path

from scrapy_dedup.errors import ConfigError, closest
from scrapy_dedup.history.base import Store
from scrapy_dedup.history.urls import open_store, redact
from scrapy_dedup.identity.functions import resolve
from scrapy_dedup.identity.rule import Rule
from scrapy_dedup.options import Bounds, parse_count, parse_duration, parse_lease
from scrapy_dedup.run import Policy

RULE_PARTS = ("fields", "key", "exclude", "normalize", "on_missing", "watch")
NAMES = (
    *(part.upper() for part in RULE_PARTS),
    *("ENABLED", "RULES", "HISTORY", "STORE", "NAMESPACE", "MAX_ITEMS", "TTL", "REFRESH"),
    *("COMMIT", "LEASE", "ON_STORE_ERROR", "MODE", "STATUS_FIELD", "HASH_FIELD"),
)
PLACEHOLDER = re.compile(r"%\((\w+)\)([\d.]*[a-z]?)")
_BOOLEANS = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}


class ClassRule(NamedTuple):
    """The rule for one item class, and the `spec` that its history is kept under."""

    rule: Rule
    spec: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Config:
    rules: Mapping[type, ClassRule | None]
    """By item class. The top-level rule stands under `object`."""
    policy: Policy
    mode: str
    history: bool
    stop_on_store_error: bool
    status_field: str | None
    hash_field: str | None


def is_enabled(settings: BaseSettings) -> bool:
    return bool(_read(settings, "ENABLED", _boolean, True))


def read_config(settings: BaseSettings) -> Config:
    """Raises ConfigError with the setting, its value and the remedy."""
    _refuse_typos(settings)
    mode = _choice(settings, "MODE", "filter", "tag", "baseline", "dry-run")
    history = _read(settings, "HISTORY", _boolean, True)
    status_field = _read(settings, "STATUS_FIELD", _text)
    hash_field = _read(settings, "HASH_FIELD", _text)
    if mode == "baseline" and not history:
        raise ConfigError("DEDUP_MODE = 'baseline' only fills a history. Turn DEDUP_HISTORY on.")
    if status_field and status_field == hash_field:
        raise ConfigError(f"DEDUP_STATUS_FIELD and DEDUP_HASH_FIELD are both {hash_field!r}.")
    _read(settings, "TTL", parse_duration)
    bounds = Bounds.parse(
        _read(settings, "TTL", lambda value: value),
        _read(settings, "MAX_ITEMS", parse_count),
        _read(settings, "REFRESH", _boolean, True),
    )
    return Config(
        rules=_rules(settings, [field for field in (status_field, hash_field) if field]),
        policy=Policy(
            bounds=bounds,
            lease=_read(settings, "LEASE", parse_lease, Policy.lease),
            dry=mode == "dry-run",
            eager=_choice(settings, "COMMIT", "close", "item") == "item",
        ),
        mode=mode,
        history=history,
        stop_on_store_error=_choice(settings, "ON_STORE_ERROR", "stop", "pass") == "stop",
        status_field=status_field,
        hash_field=hash_field,
    )


def read_store(settings: BaseSettings) -> Store:
    for name in ("DEDUP_STORE", "REDIS_URL"):
        if settings[name] not in (None, ""):
            with _blaming(name, redact(settings[name])):
                return open_store(settings[name])
    try:
        path = Path(data_path("dedup.sqlite3"))
    except NotConfigured:  # a deployed egg, as under scrapyd, has no scrapy.cfg
        path = Path(".scrapy", "dedup.sqlite3")
    return open_store(f"sqlite:///{path}")


def read_namespace(settings: BaseSettings, spider: Spider) -> str:
    def attribute(match: re.Match[str]) -> str:
        name, conversion = match.groups()
        if callable(value := getattr(spider, name, callable)):
            raise ConfigError(f"the spider has no attribute {name!r}. Pass -a {name}=VALUE.")
        try:
            return f"%{conversion}" % (value,)
        except (TypeError, ValueError):
            raise ConfigError(f"{value!r} does not fit {match[0]}. Write %({name})s.") from None

    def fill(template: Any) -> str:
        return PLACEHOLDER.sub(attribute, _text(template))

    return str(_read(settings, "NAMESPACE", fill, f"{settings['BOT_NAME']}/{spider.name}"))


def _rules(settings: BaseSettings, stamps: list[str]) -> dict[type, ClassRule | None]:
    parts: dict[str, Any] = {}

    def add(part: str, value: Any) -> None:
        parts[part] = _data(value)
        _class_rule(parts, stamps)

    # One part at a time, so that an error names the setting that caused it.
    for part in RULE_PARTS:
        _read(settings, part.upper(), lambda value, part=part: add(part, value))  # type: ignore[misc]
    by_class = _read(settings, "RULES", lambda value: _class_rules(_data(value), stamps), {})
    return {object: _class_rule(parts, stamps), **by_class}


def _class_rules(entries: Any, stamps: list[str]) -> dict[type, ClassRule | None]:
    if not isinstance(entries, Mapping):
        raise ConfigError("map item classes to rules, as {'shop.items.Offer': {'fields': ['id']}}.")
    classes = {resolve(name): parts for name, parts in entries.items()}
    names = [getattr(kind, "__name__", None) for kind in classes]
    rules: dict[type, ClassRule | None] = {}
    for kind, parts in classes.items():
        if not isinstance(kind, type) or not isinstance(parts, Mapping | None):
            raise ConfigError(f"give an item class and a dict or None, not {kind!r}: {parts!r}.")
        for part in set(parts or ()) - set(RULE_PARTS):
            raise ConfigError(f"a rule has no {part!r}, only {closest(str(part), RULE_PARTS)}.")
        # The bare name, so that moving a class to another module keeps its history.
        name = kind.__name__
        name = name if names.count(name) == 1 else f"{kind.__module__}.{kind.__qualname__}"
        rules[kind] = None if parts is None else _class_rule(parts, stamps, {"class": name})
    return rules


def _class_rule(
    parts: Mapping[str, Any], stamps: list[str], label: Mapping[str, str] = {}
) -> ClassRule:
    plain = Rule(**parts)
    for stamp in {*stamps} & {*plain.fields, *plain.watch}:
        raise ConfigError(f"{stamp!r} is a stamp, and stamps are never compared. Rename it.")
    # Stamps are left out of the hash, but not named in the spec: adding one resets nothing.
    stamped: dict[str, Any] = {**parts, "exclude": [*plain.exclude, *stamps]}
    return ClassRule(Rule(**stamped), {**plain.spec, **label})


def _read(
    settings: BaseSettings, name: str, parse: Callable[[Any], Any], default: Any = None
) -> Any:
    value = settings[f"DEDUP_{name}"]
    if value is None or value == "":
        return default
    with _blaming(f"DEDUP_{name}", value):
        return parse(value)


@contextmanager
def _blaming(setting: str, value: Any) -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        raise ConfigError(f"{setting} = {value!r}: {error}") from None


def _choice(settings: BaseSettings, name: str, *choices: str) -> str:
    def parse(value: Any) -> str:
        if (choice := str(value).strip().lower().replace("_", "-")) not in choices:
            raise ConfigError(f"use one of {closest(choice, choices)}.")
        return choice

    return str(_read(settings, name, parse, choices[0]))


def _boolean(value: Any) -> bool:
    if (answer := _BOOLEANS.get(str(value).strip().lower())) is None:
        raise ConfigError("use True or False.")
    return answer


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise ConfigError("give a name, as text.")
    return value


def _data(value: Any) -> Any:
    """A list or dict, which `-s` brings as JSON text."""
    if not isinstance(value, str) or not value.lstrip().startswith(("[", "{")):
        return value
    try:
        return json.loads(value)
    except ValueError as error:
        raise ConfigError(f"this is not JSON ({error}). Use double quotes inside it.") from None


def _refuse_typos(settings: BaseSettings) -> None:
    for setting in map(str, settings):
        prefix, _, name = setting.upper().partition("_")
        if prefix.startswith("DEDUP") and setting.removeprefix("DEDUP_") not in NAMES:
            longer = [known for known in NAMES if known.startswith(f"{name}_")]
            for meant in get_close_matches(name, NAMES, cutoff=0.65) or longer:
                raise ConfigError(f"{setting} is not a setting. Did you mean DEDUP_{meant}?")
