"""The DEDUP_* settings, read once into frozen values."""

from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches

from scrapy.settings import BaseSettings

from scrapy_dedup.crawl.plans import PARTS, read_plans
from scrapy_dedup.crawl.reading import boolean, read, read_choice, text
from scrapy_dedup.engine.plan import Plan, Policy
from scrapy_dedup.errors import ConfigError
from scrapy_dedup.options import (
    DAY,
    Bounds,
    parse_count,
    parse_duration,
    parse_lease,
    parse_share,
)

NAMES = (
    *(part.upper() for part in PARTS),
    *("ENABLED", "RULES", "HISTORY", "STORE", "NAMESPACE", "MAX_ITEMS", "TTL", "REFRESH"),
    *("COMMIT", "LEASE", "ON_STORE_ERROR", "MODE", "STATUS_FIELD", "HASH_FIELD"),
    *("GONE_LIMIT", "MAX_FAILURES", "SKIP_PAGES", "RECHECK", "FULL_CRAWL", "PROTECT_FEEDS"),
)
# Words that people guess, and the setting that they are looking for.
_GUESSES = {
    "STORE": {"REDIS", "SQLITE", "BACKEND", "STORAGE", "DB", "DATABASE", "URL", "URI"},
    "TTL": {"TTL", "EXPIRE", "EXPIRES", "EXPIRY", "EXPIRATION", "RETENTION", "AGE"},
    "EXCLUDE": {"EXCLUDE", "EXCLUDED", "IGNORE", "IGNORED"},
}


@dataclass(frozen=True, kw_only=True)
class Config:
    """docs/settings.md explains each of these."""

    plans: Mapping[type, Plan | None]
    """By item class. The top-level plan stands under `object`."""
    policy: Policy
    mode: str
    history: bool
    commit_per_item: bool
    stop_on_store_error: bool
    protect_feeds: bool
    status_field: str | None
    hash_field: str | None
    gone_limit: float
    max_failures: int
    skip_pages: bool
    recheck: float | None
    full_crawl: float

    @property
    def records(self) -> bool:
        """Whether the crawl writes to a history."""
        return self.history and not self.policy.dry

    @property
    def holds_items_back(self) -> bool:
        """Whether the crawl leaves out what earlier crawls delivered."""
        return self.history and self.mode != "tag"

    @property
    def finds_gone(self) -> bool:
        return any(plan and plan.gone_after for plan in self.plans.values())


def is_enabled(settings: BaseSettings) -> bool:
    return bool(read(settings, "ENABLED", boolean, True))


def read_config(settings: BaseSettings) -> Config:
    """Raises ConfigError with the setting, its value and the remedy."""
    _refuse_near_misses(settings)
    mode = read_choice(settings, "MODE", "filter", "tag", "baseline", "dry-run")
    status_field = read(settings, "STATUS_FIELD", text)
    hash_field = read(settings, "HASH_FIELD", text)
    config = Config(
        plans=read_plans(settings, [field for field in (status_field, hash_field) if field]),
        policy=Policy(
            bounds=_read_bounds(settings),
            lease=read(settings, "LEASE", parse_lease, Policy.lease),
            dry=mode == "dry-run",
        ),
        mode=mode,
        history=read(settings, "HISTORY", boolean, True),
        commit_per_item=read_choice(settings, "COMMIT", "close", "item") == "item",
        stop_on_store_error=read_choice(settings, "ON_STORE_ERROR", "stop", "pass") == "stop",
        protect_feeds=read(settings, "PROTECT_FEEDS", boolean, True),
        status_field=status_field,
        hash_field=hash_field,
        gone_limit=read(settings, "GONE_LIMIT", parse_share, 0.5),
        max_failures=read(settings, "MAX_FAILURES", lambda value: parse_count(value, 0), 0),
        skip_pages=read(settings, "SKIP_PAGES", boolean, False),
        recheck=read(settings, "RECHECK", parse_duration),
        full_crawl=read(settings, "FULL_CRAWL", parse_duration, DAY),
    )
    _refuse_contradictions(config)
    return config


def _read_bounds(settings: BaseSettings) -> Bounds:
    has_ttl = read(settings, "TTL", parse_duration) is not None
    return Bounds.parse(
        settings["DEDUP_TTL"] if has_ttl else None,
        read(settings, "MAX_ITEMS", parse_count),
        read(settings, "REFRESH", boolean, True),
    )


def _refuse_contradictions(config: Config) -> None:
    if config.status_field and config.status_field == config.hash_field:
        raise ConfigError(
            f"DEDUP_STATUS_FIELD and DEDUP_HASH_FIELD are both {config.hash_field!r}."
        )
    if config.finds_gone and not config.status_field:
        raise ConfigError(
            "DEDUP_GONE_AFTER needs DEDUP_STATUS_FIELD, or a gone item would look like a new one. "
            "Set DEDUP_STATUS_FIELD = 'status'."
        )
    keeps_values = any(plan and plan.keep is not None for plan in config.plans.values())
    needs_history = {
        "DEDUP_MODE = 'baseline'": config.mode == "baseline",
        "DEDUP_SKIP_PAGES": config.skip_pages,
        "DEDUP_RECHECK": config.recheck,
        "DEDUP_KEEP, DEDUP_CHANGES_FIELD, DEDUP_CHANGE_IF or DEDUP_GONE_AFTER": keeps_values,
    }
    for setting, is_set in needs_history.items():
        if is_set and not config.history:
            raise ConfigError(f"{setting} needs a history. Turn DEDUP_HISTORY on.")


def _refuse_near_misses(settings: BaseSettings) -> None:
    for setting in map(str, settings):
        prefix, _, name = setting.upper().partition("_")
        if prefix not in ("DEDUP", "DEDUPE") or setting.removeprefix("DEDUP_") in NAMES:
            continue
        meant = _meant_by(name)
        if meant:
            raise ConfigError(f"{setting} is not a setting. Did you mean DEDUP_{meant}?")


def _meant_by(name: str) -> str | None:
    candidates = get_close_matches(name, NAMES, cutoff=0.85)
    candidates += [known for known, words in _GUESSES.items() if words & set(name.split("_"))]
    candidates += [known for known in NAMES if known.startswith(f"{name}_")]
    candidates += get_close_matches(name, NAMES, cutoff=0.65)
    return next(iter(candidates), None)
