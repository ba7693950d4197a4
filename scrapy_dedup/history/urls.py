"""Store URLs. No message here quotes one, since it may hold a password."""

import re
from pathlib import Path
from typing import Any

from scrapy_dedup.errors import ConfigError
from scrapy_dedup.history.store import Store

_SCHEME = re.compile(r"(?s)([\w+]+://)?(.*)")
_REDIS_SCHEME = re.compile(r"unix|rediss?(\+sentinel|\+cluster)?")
# With no "@", what follows a colon is a port, or a password whose host was left out.
_SECRET_TAIL = re.compile(r"(?s)(:(?!\d{1,5}(/|,|$))|\?).*")


def open_store(url: Any) -> Store:
    """The store that `url` names. It is not contacted yet."""
    if isinstance(url, str) and "://" in url:
        scheme, _, rest = url.partition("://")
        scheme = scheme.strip().lower()
        if scheme == "sqlite":
            return _sqlite(rest)
        if _REDIS_SCHEME.fullmatch(scheme):
            return _redis(scheme, rest.strip())
    raise ConfigError(
        "a store URL starts with sqlite:///, redis://, rediss://, unix://, "
        "redis+sentinel:// or redis+cluster://."
    )


def _sqlite(path: str) -> Store:
    from scrapy_dedup.history.sqlite.store import SQLiteStore

    if not path.startswith("/") or path.strip("/") in ("", ":memory:"):
        raise ConfigError("name a file, as sqlite:///relative.db or sqlite:////absolute.db.")
    return SQLiteStore(Path(path[1:]).expanduser().absolute())


def _redis(scheme: str, rest: str) -> Store:
    # redis-py is slow to import, and most projects never need it.
    from scrapy_dedup.history.redis.address import Address
    from scrapy_dedup.history.redis.store import RedisStore

    return RedisStore(Address.parse(scheme, rest))


def redact(url: object) -> str:
    """As much of a URL, well-formed or not, as is safe to show."""
    scheme, rest = _SCHEME.findall(str(url))[0]
    if "@" not in rest:
        return str(scheme + _SECRET_TAIL.sub(r"\1***", rest, count=1))
    if "?" in rest:
        return f"{scheme}***"
    return f"{scheme}***@{rest.rpartition('@')[2]}"
