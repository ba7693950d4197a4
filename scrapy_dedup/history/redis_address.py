"""From a Redis URL to a client: one server, a Sentinel set or a cluster."""

import re
from dataclasses import dataclass, field
from inspect import signature
from typing import Any
from urllib.parse import unquote

from redis import Redis, RedisCluster, Sentinel
from redis.backoff import NoBackoff
from redis.cluster import ClusterNode
from redis.connection import parse_url
from redis.retry import Retry

from scrapy_dedup.errors import ConfigError

_NODE = re.compile(r"(?:\[([\da-fA-F:.]+)\]|((?:[\w-]{1,63}\.)*[\w-]{0,63}))(?::(\d{1,5}))?")
_SENTINEL_OPTIONS = {"sentinel_username", "sentinel_password"}
_PATHS = {
    "": (r"()/?(\d*)/?", "redis://host:port/0"),
    "cluster": (r"()/?(0?)", "redis+cluster://host:port"),
    "sentinel": (r"/([^/]+)/?(\d*)", "redis+sentinel://host:port[,host:port]/service[/0]"),
}


@dataclass(frozen=True)
class Address:
    name: str
    """The URL without credentials or options."""
    kind: str
    nodes: list[tuple[str, int]]
    service: str
    options: dict[str, Any] = field(repr=False)

    @classmethod
    def parse(cls, scheme: str, rest: str) -> "Address":
        login, _, rest = rest.rpartition("@")
        if re.search(r"[/?#]", login):
            raise ConfigError("percent-encode / ? # @ in the password, as %2F %3F %23 %40.")
        place, _, query = rest.partition("?")
        options = _query_options(query)
        username, _, password = login.partition(":")
        credentials = {"username": unquote(username), "password": unquote(password)}
        options |= {name: value for name, value in credentials.items() if value}
        if scheme == "unix":
            name = f"unix://{place}" + (f"?db={options['db']}" if "db" in options else "")
            return cls(name, scheme, [], "", options | {"unix_socket_path": unquote(place)})

        kind = scheme.partition("+")[2]
        hosts, slash, path = place.partition("/")
        pattern, example = _PATHS[kind]
        target = re.fullmatch(pattern, slash + path)
        port = 26379 if kind == "sentinel" else 6379
        nodes = [
            (node[1] or node[2] or "localhost", int(node[3] or port))
            for node in map(_NODE.fullmatch, hosts.split(","))
            if node and int(node[3] or port) < 2**16
        ]
        if not target or len(nodes) != (hosts.count(",") + 1 if kind else 1):
            raise ConfigError(f"write the URL as {example}, with any password as :password@host.")
        if target[2] and kind != "cluster":
            options.setdefault("db", int(target[2]))
        if scheme.startswith("rediss"):
            options["ssl"] = True
        return cls(f"{scheme}://{place}", kind, nodes, unquote(target[1]), options)

    def connect(self) -> Any:
        """A client that sends each command once: retrying is the store's job."""
        options: dict[str, Any] = {
            "protocol": 2,
            "socket_connect_timeout": 2,
            "socket_timeout": 5,
            **self.options,
            "retry": Retry(NoBackoff(), 0),
            "decode_responses": False,
        }
        login = {
            name.removeprefix("sentinel_"): options.pop(name, None) for name in _SENTINEL_OPTIONS
        }
        if self.kind == "sentinel":
            watchers = Sentinel(self.nodes, sentinel_kwargs=options | login | {"db": 0}, **options)
            return watchers.master_for(self.service)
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


def _query_options(query: str) -> dict[str, Any]:
    try:
        options: dict[str, Any] = parse_url(f"redis://?{query}")  # type: ignore[no-untyped-call]
    except ValueError as error:
        raise ConfigError(str(error)) from None
    if options.keys() - signature(Redis).parameters.keys() - _SENTINEL_OPTIONS:
        raise ConfigError("an option after the ? is none of redis-py's. Check its spelling.")
    return options
