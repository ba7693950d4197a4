"""The settings that say where a spider's history is: its store and its namespace."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from scrapy import Spider
from scrapy.exceptions import NotConfigured
from scrapy.settings import BaseSettings
from scrapy.utils.misc import load_object
from scrapy.utils.project import data_path

from scrapy_dedup.crawl import reading
from scrapy_dedup.errors import ConfigError
from scrapy_dedup.history.store import Store
from scrapy_dedup.history.urls import open_store, redact

PLACEHOLDER = re.compile(r"%\((\w+)\)([\d.]*[a-z]?)")
_REDIS_SETTINGS = ("url", "host", "port", "db")
_REDIS_OPTIONS = re.compile(r"db|username|password|ssl|ssl_\w+")


def read_store(settings: BaseSettings) -> Store:
    if settings["DEDUP_STORE"] not in (None, ""):
        return _open("DEDUP_STORE", settings["DEDUP_STORE"])
    if uses_scrapy_redis(settings):
        return _open("The Redis of scrapy-redis", _scrapy_redis_url(settings))
    if settings["REDIS_URL"] not in (None, ""):
        return _open("REDIS_URL", settings["REDIS_URL"])
    try:
        path = Path(data_path("dedup.sqlite3"))
    except NotConfigured:  # a deployed egg, as under scrapyd, has no scrapy.cfg
        path = Path(".scrapy", "dedup.sqlite3")
    return open_store(f"sqlite:///{path}")


def uses_scrapy_redis(settings: BaseSettings) -> bool:
    scheduler = settings["SCHEDULER"]
    if str(scheduler).startswith(("scrapy.", "scrapy_redis.")):
        return bool(scheduler.startswith("scrapy_redis."))
    bases = getattr(load_object(scheduler), "__mro__", ())
    return any(base.__module__.startswith("scrapy_redis.") for base in bases)


def read_namespace(settings: BaseSettings, spider: Spider) -> str:
    def attribute(match: re.Match[str]) -> str:
        name, conversion = match.groups()
        if not hasattr(spider, name) or callable(getattr(spider, name)):
            raise ConfigError(f"the spider has no attribute {name!r}. Pass -a {name}=VALUE.")
        value = getattr(spider, name)
        try:
            return f"%{conversion}" % (value,)
        except (TypeError, ValueError):
            raise ConfigError(f"{value!r} does not fit {match[0]}. Write %({name})s.") from None

    def fill(template: Any) -> str:
        return PLACEHOLDER.sub(attribute, reading.text(template))

    return str(reading.read(settings, "NAMESPACE", fill, f"{settings['BOT_NAME']}/{spider.name}"))


def _open(setting: str, url: Any) -> Store:
    with reading.blaming(setting, redact(url)):
        return open_store(url)


def _scrapy_redis_url(settings: BaseSettings) -> str:
    """The server that scrapy-redis connects to, from the same settings in the same order."""
    params = settings.getdict("REDIS_PARAMS")
    for name in _REDIS_SETTINGS:
        if settings[f"REDIS_{name.upper()}"]:
            params[name] = settings[f"REDIS_{name.upper()}"]
    options = {
        name: value
        for name, value in params.items()
        if _REDIS_OPTIONS.fullmatch(name) and isinstance(value, str | int)
    }
    if params.get("url"):
        url = str(params["url"])
        if re.search(r"/\d+(\?|$)|[?&]db=", url):
            options.pop("db", None)
    elif params.get("unix_socket_path"):
        url = f"unix://{quote(params['unix_socket_path'])}"
    else:
        host = str(params.get("host", "localhost"))
        if ":" in host:
            host = f"[{host}]"
        url = f"redis://{host}:{params.get('port', 6379)}/{options.pop('db', 0)}"
    if not options:
        return url
    separator = "&" if "?" in url else "?"
    return url + separator + urlencode(options, quote_via=quote)
