"""Store URLs. No message here quotes one, since it may hold a password."""

import re
from pathlib import Path
from typing import Any

from scrapy_dedup.errors import ConfigError
from scrapy_dedup.history.base import Store


def open_store(url: Any) -> Store:
    """The store that `url` names. It is not contacted yet."""
    scheme, separator, rest = url.partition("://") if isinstance(url, str) else ("", "", "")
    scheme = scheme.strip().lower()
    if separator and scheme == "sqlite":
        from scrapy_dedup.history.sqlite import SQLiteStore

        if not rest.startswith("/") or rest.strip("/") in ("", ":memory:"):
            raise ConfigError("name a file, as sqlite:///relative.db or sqlite:////absolute.db.")
        return SQLiteStore(Path(rest[1:]).expanduser().absolute())
    if separator and re.fullmatch(r"unix|rediss?(\+sentinel|\+cluster)?", scheme):
        from scrapy_dedup.history.redis import RedisStore
        from scrapy_dedup.history.redis_address import Address

        return RedisStore(Address.parse(scheme, rest.strip()))
    raise ConfigError(
        "a store URL starts with sqlite:///, redis://, rediss://, unix://, "
        "redis+sentinel:// or redis+cluster://."
    )


def redact(url: object) -> str:
    """As much of a URL, well-formed or not, as is safe to show."""
    scheme, rest = re.findall(r"(?s)^([\w+]+://)?(.*)", str(url))[0]
    if "@" in rest:
        return f"{scheme}***" + ("" if "?" in rest else f"@{rest.rpartition('@')[2]}")
    # With no "@", what follows a colon is a port, or a password whose host was left out.
    return str(scheme + re.sub(r"(?s)(:(?!\d{1,5}(/|,|$))|\?).*", r"\1***", rest, count=1))
