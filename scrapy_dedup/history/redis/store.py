"""The connection to Redis: calls, retries, and the meaning of its errors."""

import json
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from hashlib import blake2b, sha1
from importlib.resources import files
from typing import Any, TypeVar

from redis import exceptions

from scrapy_dedup.errors import StoreFullError
from scrapy_dedup.history.base import History, batched
from scrapy_dedup.history.redis.address import Address
from scrapy_dedup.history.redis.history import PREFIX, RedisHistory
from scrapy_dedup.history.store import FORMAT, Fault, Shelf, Store

SCRIPT = "\n".join(
    (files(__package__) / "lua" / f"{name}.lua").read_text(encoding="utf-8")
    for name in ("prelude", "runs", "entries", "buckets", "dispatch")
)
_FORMAT_KEY = f"{PREFIX}format"
_REGISTRY = f"{PREFIX}histories"
_LONGEST_WAIT = 30
"""Seconds for one blocking call. Proxies drop connections that are silent for much longer."""
_CLIENT_ERRORS = (exceptions.RedisError, exceptions.RedisClusterException, OSError)
_FAILOVER_ERRORS = (exceptions.ReadOnlyError, exceptions.ClusterDownError, exceptions.TryAgainError)
_PASSING_REPLIES = re.compile(r"\b(BUSY|NOREPLICAS|READONLY|UNBLOCKED) ")
_FORBIDDEN = re.compile(r"(?i)NOPERM|no permissions|can't run this command|ACL failure")
_T = TypeVar("_T")


class RedisStore(Store):
    def __init__(self, address: Address) -> None:
        super().__init__(address.name)
        self._address = address
        self._sha = sha1(SCRIPT.encode(), usedforsecurity=False).hexdigest()
        self._client: Any = None
        self._waiting_client: Any = None
        self._connecting = threading.Lock()

    def history(self, namespace: str, spec: Mapping[str, Any]) -> History:
        return RedisHistory(self, namespace, spec)

    def shelf(self, namespace: str, kind: str) -> Shelf:
        tag = blake2b(json.dumps(namespace).encode()).hexdigest()[:16]
        return _RedisShelf(self, f"{PREFIX}{kind}:{tag}")

    def warnings(self) -> list[str]:
        def memory(client: Any) -> Any:
            try:
                return client.info("memory")
            except exceptions.ResponseError:  # INFO is not allowed for this user
                return {}

        # Entries have no TTL, so the volatile-* policies leave them alone.
        policy = self.call(memory).get("maxmemory_policy", "")
        if not policy.startswith(("allkeys", "eviction")):
            return []
        return [
            f"{self.name} has maxmemory-policy {policy}: when full, it silently deletes parts of "
            "the history, and those items come again. Set the policy to noeviction."
        ]

    def close(self) -> None:
        for client in (self._client, self._waiting_client):
            if client is not None:
                client.close()

    def call(self, command: Callable[[Any], _T]) -> _T:
        """Give `command` the client, with retries."""
        return self.attempt(lambda: command(self._connected()))

    def script(self, keys: Sequence[bytes], args: Sequence[Any]) -> Any:
        """Run the Lua script, with retries."""

        def evaluate(client: Any) -> Any:
            try:
                return client.evalsha(self._sha, len(keys), *keys, *args)
            except exceptions.NoScriptError:
                # Unlike SCRIPT LOAD, this works while another primary of a cluster is down.
                return client.eval(SCRIPT, len(keys), *keys, *args)

        return self.call(evaluate)

    def scripts(self, calls: Sequence[tuple[Sequence[bytes], Sequence[Any]]]) -> list[Any]:
        """Run the script for each (keys, arguments), in one round trip where that is possible."""

        def evaluate(client: Any) -> Any:
            pipeline = client.pipeline(transaction=False)
            for keys, args in calls:
                pipeline.evalsha(self._sha, len(keys), *keys, *args)
            # As they are, errors do not quote their command's thousand keys.
            replies = pipeline.execute(raise_on_error=False)
            for reply in replies:
                if isinstance(reply, exceptions.NoScriptError):
                    return None
                if isinstance(reply, Exception):
                    raise reply
            return replies

        replies = None
        if len(calls) > 1 and self._address.kind != "cluster":
            replies = self.call(evaluate)
        return replies or [self.script(*call) for call in calls]

    def await_push(self, key: bytes, seconds: float) -> bool:
        """Wait for a value in the list `key`. Returns False if Redis could not be asked."""
        try:
            with self._connecting:
                if self._waiting_client is None:
                    self._waiting_client = self._address.connect(socket_timeout=_LONGEST_WAIT + 5)
            # Zero would mean for ever.
            self._waiting_client.blpop([key], max(round(min(seconds, _LONGEST_WAIT), 2), 0.01))
        except _CLIENT_ERRORS:
            return False
        return True

    def register(self, history: History) -> None:
        """List a history. These keys lie in other cluster slots, so no script can do it."""

        def add(client: Any) -> None:
            # Format 2 only adds keys, so this is the whole upgrade from format 1.
            reads = client.pipeline(transaction=False)
            found, is_listed = reads.get(_FORMAT_KEY).hexists(_REGISTRY, history.id).execute()
            if found != b"%d" % FORMAT or not is_listed:
                writes = client.pipeline(transaction=False)
                writes.set(_FORMAT_KEY, FORMAT).hset(_REGISTRY, history.id, history.label).execute()

        self.call(add)

    def unregister(self, history: History) -> None:
        self.call(lambda client: client.hdel(_REGISTRY, history.id))

    def _connected(self) -> Any:
        with self._connecting:
            if self._client is None:
                client = self._address.connect()
                found = client.get(_FORMAT_KEY) or b"%d" % FORMAT
                self._check_format(found.decode(errors="replace"))
                self._client = client
            return self._client

    def _labels(self) -> list[str]:
        labels = self.call(lambda client: client.hvals(_REGISTRY))
        return [label.decode() for label in labels]

    def _diagnose(self, error: Exception) -> Fault | None:
        if not isinstance(error, _CLIENT_ERRORS):
            return None
        problem = self._address.scrub(str(error) or type(error).__name__).rstrip(".")
        if isinstance(error, exceptions.AuthenticationError):
            return Fault(f"{problem}. Check the user and password in the URL.")
        if isinstance(error, exceptions.OutOfMemoryError) or "OOM " in problem:
            remedy = "Raise its maxmemory, or lower the bounds."
            return Fault(f"Redis is out of memory. {remedy}", kind=StoreFullError)
        if isinstance(error, exceptions.MovedError) and self._address.kind != "cluster":
            return Fault("it is a node of a cluster. Start the URL with redis+cluster://.")
        if "certificate verify failed" in problem:
            remedy = "To trust a certificate of your own, add ?ssl_ca_certs=PATH to the URL."
            return Fault(f"{problem}. {remedy}")
        if isinstance(error, exceptions.NoPermissionError) or _FORBIDDEN.search(problem):
            rights = f"+@read +@write +@scripting +@connection +time ~{PREFIX}*"
            return Fault(f"{problem}. The Redis user needs these permissions: {rights}")
        refused = isinstance(error, exceptions.ResponseError)
        may_pass = isinstance(error, _FAILOVER_ERRORS) or _PASSING_REPLIES.search(problem)
        if refused and not may_pass:
            return Fault(f"{problem}.")
        return Fault(f"{problem}. Check that Redis runs and can be reached.", pause=0.2)


class _RedisShelf(Shelf):
    def __init__(self, store: RedisStore, key: str) -> None:
        self._store = store
        self._key = key

    def names(self) -> list[str]:
        return sorted(name.decode() for name in self._send("HKEYS"))

    def get(self, names: Sequence[str]) -> dict[str, bytes]:
        values = {}
        for some in batched(names):
            for name, value in zip(some, self._send("HMGET", *some), strict=True):
                if value is not None:
                    values[name] = value
        return values

    def put(self, values: Mapping[str, bytes]) -> None:
        for some in batched(values.items()):
            self._send("HSET", *(part for pair in some for part in pair))

    def remove(self, names: Sequence[str]) -> None:
        for some in batched(names):
            self._send("HDEL", *some)

    def _send(self, command: str, *args: Any) -> Any:
        return self._store.call(lambda client: client.execute_command(command, self._key, *args))
