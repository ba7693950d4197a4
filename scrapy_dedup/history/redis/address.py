"""From a Redis URL to a client: one server, a Sentinel set or a cluster."""

import re
from dataclasses import dataclass, field
from inspect import signature
from typing import Any
from urllib.parse import unquote

from redis import Redis, RedisCluster, Sentinel
from redis.backoff import NoBackoff
from redis.cluster import ClusterNode
from redis.connection import parse_url, to_bool
from redis.retry import Retry

from scrapy_dedup.errors import ConfigError

_NODE = re.compile(
    r"(?:\[(?P<ipv6>[\da-fA-F:.]+)\]|(?P<host>(?:[\w-]{1,63}\.)*[\w-]{0,63}))(?::(?P<port>\d{1,5}))?"
)
_OPTIONS = signature(Redis).parameters
_SENTINEL_OPTIONS = {"sentinel_username", "sentinel_password"}
# For each kind of URL: the service and database in its path, its default port, and an example.
_KINDS = {
    "": (r"()/?(\d*)/?", 6379, "redis://host:port/0"),
    "cluster": (r"()/?0?()", 6379, "redis+cluster://host:port"),
    "sentinel": (r"/([^/]+)/?(\d*)", 26379, "redis+sentinel://host:port[,host:port]/service[/0]"),
}


@dataclass(frozen=True)
class Address:
    """Where a Redis is, and how to log in."""

    name: str
    """The URL without credentials or options."""
    kind: str
    nodes: list[tuple[str, int]]
    service: str
    options: dict[str, Any] = field(repr=False)

    @classmethod
    def parse(cls, scheme: str, rest: str) -> "Address":
        """The address in a URL, given as the two sides of its "://". Raises ConfigError."""
        login, _, rest = rest.rpartition("@")
        place, _, query = rest.partition("?")
        credentials = _credentials(login)
        options = _query_options(query) | credentials
        if scheme == "unix":
            name = f"unix://{place}"
            if "db" in options:
                name += f"?db={options['db']}"
            return cls(name, scheme, [], "", options | {"unix_socket_path": unquote(place)})

        kind = scheme.partition("+")[2]
        pattern, default_port, example = _KINDS[kind]
        hosts, slash, path = place.partition("/")
        target = re.fullmatch(pattern, slash + path)
        nodes = _nodes(hosts, default_port)
        if not target or not nodes or (len(nodes) > 1 and not kind):
            raise ConfigError(f"write the URL as {example}, with any password as :password@host.")
        service, database = target.groups()
        if database:
            options.setdefault("db", int(database))
        if scheme.startswith("rediss"):
            options["ssl"] = True
        return cls(f"{scheme}://{place}", kind, nodes, unquote(service), options)

    def connect(self, **overrides: Any) -> Any:
        """A client that sends each command once: retrying is the store's job."""
        options: dict[str, Any] = {
            "protocol": 2,
            "socket_connect_timeout": 2,
            "socket_timeout": 5,
            **self.options,
            "retry": Retry(NoBackoff(), 0),
            "decode_responses": False,
            **overrides,
        }
        sentinel_login = {
            name.removeprefix("sentinel_"): options.pop(name, None) for name in _SENTINEL_OPTIONS
        }
        if self.kind == "sentinel":
            sentinel_options = options | sentinel_login | {"db": 0}
            sentinels = Sentinel(self.nodes, sentinel_kwargs=sentinel_options, **options)
            return sentinels.master_for(self.service)
        if self.kind == "cluster":
            seeds = [ClusterNode(*node) for node in self.nodes]  # type: ignore[no-untyped-call]
            return RedisCluster(startup_nodes=seeds, require_full_coverage=False, **options)
        if self.nodes:
            options["host"], options["port"] = self.nodes[0]
        return Redis(**options)

    def scrub(self, text: str) -> str:
        """`text` without the passwords."""
        for name, value in self.options.items():
            if name.endswith("password"):
                text = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", "***", text)
        return text


def _credentials(login: str) -> dict[str, str]:
    if re.search(r"[/?#]", login):
        raise ConfigError("percent-encode / ? # @ in the password, as %2F %3F %23 %40.")
    username, _, password = login.partition(":")
    given = {"username": username, "password": password}
    return {name: unquote(value) for name, value in given.items() if value}


def _nodes(hosts: str, default_port: int) -> list[tuple[str, int]]:
    """The hosts and ports in a list with commas, or none if one of them is not valid."""
    nodes = []
    for text in hosts.split(","):
        match = _NODE.fullmatch(text)
        if match is None:
            return []
        port = int(match["port"] or default_port)
        if port >= 2**16:
            return []
        nodes.append((match["ipv6"] or match["host"] or "localhost", port))
    return nodes


def _query_options(query: str) -> dict[str, Any]:
    try:
        options: dict[str, Any] = parse_url(f"redis://?{query}")  # type: ignore[no-untyped-call]
    except ValueError as error:
        raise ConfigError(str(error)) from None
    if options.keys() - _OPTIONS.keys() - _SENTINEL_OPTIONS:
        raise ConfigError("an option after the ? is not one of redis-py's. Check its spelling.")
    for name, value in options.items():
        # redis-py leaves some switches as text, and any text counts as true.
        if name in _OPTIONS and isinstance(_OPTIONS[name].default, bool) and isinstance(value, str):
            options[name] = bool(to_bool(value.replace("off", "no")))  # type: ignore[no-untyped-call]
    return options
