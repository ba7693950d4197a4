"""The Deduplicator: one `with` block is one run."""

import asyncio
import threading
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from types import TracebackType
from typing import Any, Self, TypeVar

from scrapy_dedup.api.block import Block
from scrapy_dedup.api.claim import Claim
from scrapy_dedup.api.filtered import Filtered
from scrapy_dedup.engine.conditions import parse_conditions
from scrapy_dedup.engine.plan import Plan, Policy
from scrapy_dedup.engine.session import Session
from scrapy_dedup.errors import ConfigError, DedupError
from scrapy_dedup.history.urls import open_store
from scrapy_dedup.identity.arguments import read_paths
from scrapy_dedup.identity.items import as_dict
from scrapy_dedup.identity.rule import Rule
from scrapy_dedup.options import Bounds, parse_lease

_T = TypeVar("_T")


class Deduplicator:
    """Tells which items are new or changed, and remembers those that were delivered.

    Use it in a `with` block, which belongs to one thread, or in an `async with` block, which any
    number of tasks may share. Entering the block waits for the lease of a run that was killed.

    Args:
        rule: What makes two items the same. The default compares all fields.
        store: A store URL, such as "sqlite:///seen.db" or "redis://localhost". Without one, only
            repeats within the block are dropped.
        namespace: Runs with equal namespaces and rules share a history.
        ttl: How long an item is remembered, such as "30d" or "forever". With neither bound, a year.
        max_items: Remember only this many items, the most recently seen.
        refresh: Whether seeing an item again keeps it remembered.
        lease: How long a silent run keeps its claims.
        keep: Paths whose values are stored with each entry, beside the key and the watched values.
            "*" is the whole item.
        change_if: {watched path: condition}, such as {"price": "-2%"}. It keeps values too.

    Raises:
        ConfigError: An argument is not valid.
        StoreError: From the block and the methods, if the store fails.

    Example:
        >>> with Deduplicator(Rule(fields=["id"])) as dedup:
        ...     list(dedup.filter([{"id": 1}, {"id": 2}, {"id": 1}]))
        [{'id': 1}, {'id': 2}]
    """

    def __init__(
        self,
        rule: Rule | None = None,
        *,
        store: str | None = None,
        namespace: str = "default",
        ttl: str | timedelta | None = None,
        max_items: int | None = None,
        refresh: bool = True,
        lease: str | timedelta = "30s",
        keep: Iterable[str] | None = None,
        change_if: Mapping[str, Any] | None = None,
    ) -> None:
        if not isinstance(namespace, str) or not namespace:
            raise ConfigError(f"{namespace!r} is not a valid namespace. Give a name, as 'jobs'.")
        if rule is not None and not isinstance(rule, Rule):
            raise ConfigError(f"a {type(rule).__name__} is not a Rule. Write Rule(fields=['url']).")
        keeps_values = bool(keep or change_if)
        if keeps_values and store is None:
            raise ConfigError("keep and change_if need a history. Give a store.")
        self.rule = rule or Rule()
        self._plan = Plan(
            rule=self.rule,
            spec=self.rule.spec,
            keep=read_paths(keep) if keeps_values else None,
            conditions=parse_conditions(change_if or {}, self.rule),
        )
        bounds = Bounds.parse(ttl, max_items, refresh)
        self._policy = Policy(bounds=bounds, lease=parse_lease(lease))
        self._namespace = namespace
        self._store = None if store is None else open_store(store)
        self._block: Block | None = None

    def __enter__(self) -> Self:
        block = self._open_block()
        try:
            block.start()
        except BaseException:
            self._close_block().finish(failed=True)
            raise
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._close_block().finish(failed=kind is not None)

    async def __aenter__(self) -> Self:
        block = self._open_block()
        block.use_event_loop()
        given_up = threading.Event()
        try:
            await asyncio.wrap_future(block.session.executor.submit(block.start, given_up.is_set))
        except BaseException as error:
            given_up.set()
            await self.__aexit__(type(error), error, None)
            raise
        return self

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        block = self._close_block()
        job = block.session.executor.submit(block.finish, failed=kind is not None)
        await asyncio.shield(asyncio.wrap_future(job))

    def filter(self, items: Iterable[_T] | AsyncIterable[_T]) -> Filtered[_T]:
        """The new and changed items, in order, for `for` or `async for`.

        An item counts as delivered when the loop comes back for the next one. It is recorded when
        the block ends without an exception.

        Raises:
            ItemError: An item cannot be fingerprinted. The items before it are handed out first.
        """
        if isinstance(items, str | bytes) or as_dict(items) is not None:
            raise ConfigError(
                f"filter() takes many items, and this is one {type(items).__name__}. "
                "Write filter([item]), or use claim(item)."
            )
        block = self._active()
        # The same page once more is a retry, even if a traceback still holds on to the failed loop.
        earlier = block.filters.get(id(items))
        if earlier and not isinstance(items, Iterator | AsyncIterator):
            earlier.close()
        filtered = block.filters[id(items)] = Filtered(block, items)
        return filtered

    def claim(self, item: Any) -> Claim:
        """The verdict on one item, for `with` or `async with`.

        The claim is true if the item is new or changed. The item is delivered if the claim's own
        block ends without an exception, and is then recorded within a second. If not, it is
        released, and may be claimed again.

        Raises:
            ItemError: The item cannot be fingerprinted.
        """
        return Claim(self._active(), item)

    def take(self, identities: Sequence[bytes]) -> list[bool]:
        """Which of these identities are new or changed. Those count as delivered.

        The file commands, which fingerprint whole batches themselves, come in here.
        """
        return self._active().run.take(identities)

    def _active(self) -> Block:
        if self._block is None:
            raise DedupError("Use a Deduplicator within its `with` block.")
        return self._block

    def _open_block(self) -> Block:
        if self._block:
            raise DedupError("This Deduplicator is already in a `with` block.")
        session = Session({object: self._plan}, self._policy, self._store, self._namespace)
        self._block = Block(session)
        return self._block

    def _close_block(self) -> Block:
        block = self._active()
        block.is_open = False
        self._block = None
        return block
