"""What a store does with one history. It only stores: the policy is in the engine.

Times are whole microseconds since 1970 on the store's clock. Every operation is atomic, and safe
to send twice.
"""

import json
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from hashlib import blake2b
from itertools import islice
from typing import Any, NamedTuple, Protocol, TypeVar

BATCH = 1_000
"""The most entries in one operation: it keeps calls short, and within hosts' argument limits."""
RUN_SIZE = 6
SHAPE_SIZE = 2
SECOND = 1_000_000
TICK = SECOND // 100
"""The precision of a delivery time."""
NEVER = 2**53
"""Later than every time, and still exact in Lua."""

_T = TypeVar("_T")


def microseconds(seconds: float) -> int:
    """A duration as the stores take it."""
    return int(min(seconds * SECOND, NEVER))


def batched(values: Iterable[_T], size: int = BATCH) -> Iterator[list[_T]]:
    """`values` in lists that one operation can take."""
    values = iter(values)
    while batch := list(islice(values, size)):
        yield batch


class Answer:
    """What a history says about an identity. A batch's answers come as text, a letter each."""

    NEW = "n"
    CHANGED = "c"
    SEEN = "s"
    BARE = "b"
    """Seen, but without details of the wanted shape."""
    HELD = "h"
    """New or changed, but another live run has claimed it."""


class Entry(NamedTuple):
    """A delivered item. `seen` is unique in its history, so it also orders the entries."""

    fingerprint: bytes
    seen: int
    delivered: int
    digest: bytes

    def has_expired(self, expired_by: int) -> bool:
        return self.seen <= expired_by and self.delivered <= expired_by


class Records(NamedTuple):
    """One batch for `History.record`."""

    identities: Sequence[bytes]
    details: Sequence[bytes] = ()


class Amendment(NamedTuple):
    """A change to an entry that is not a delivery."""

    identity: bytes
    digest: bytes
    details: bytes
    """Empty to leave the details as they are."""


class LiveRun(NamedTuple):
    """A run whose lease holds."""

    renewed: int
    expires: int
    sole: bool
    """Whether it may have claims that it has not written yet."""


class State(NamedTuple):
    now: int
    items: int
    last_run: int | None
    runs: dict[bytes, LiveRun]


class Selection(NamedTuple):
    """The delivered entries that meet any of three tests."""

    expired_by: int = 0
    """Neither seen nor delivered after this time."""
    seen_before: int = 0
    delivered_since: int = NEVER
    delivered_until: int = NEVER
    """With `delivered_since`, a span that includes both ends."""


EVERYTHING = Selection(delivered_since=0)


class ViewUnavailable(Exception):
    """A view cannot answer without waiting. Ask the history."""


class View(Protocol):
    """Reads a history without waiting. It may miss what was written after it was opened."""

    def find(self, fingerprint: bytes) -> tuple[Entry, bytes] | None:
        """The delivered entry, and the shape of its details (empty if it has none)."""

    def details(self, fingerprint: bytes) -> bytes:
        """The entry's details, or nothing."""


class History(ABC):
    """The entries of one namespace and rule. Creating the object touches nothing.

    An *identity* is a fingerprint followed by its digest, if the rule has one. The identities in
    one call are at least one, at most BATCH, and of one length.

    An entry may have *details*: bytes that leave with it. Their first SHAPE_SIZE bytes are their
    *shape*, which tells what they hold.
    """

    def __init__(self, namespace: str, spec: Mapping[str, Any]) -> None:
        self.namespace = namespace
        self.spec = spec
        self.label = json.dumps({"namespace": namespace, "rule": spec}, sort_keys=True)
        self.id = blake2b(self.label.encode()).hexdigest()[:16]

    @abstractmethod
    def state(self) -> State:
        """The store's time, the history's size, and its live runs."""

    @abstractmethod
    def renew_lease(self, run: bytes, lease: int, *, sole: bool = False) -> State:
        """Keep `run` alive, and so its claims in force, for `lease` from now.

        A run that asks to be `sole` becomes so if no other is alive. It stays so for as long as
        it keeps asking in time, also after others have joined.
        """

    @abstractmethod
    def end_run(self, run: bytes) -> None:
        """End `run`, voiding its claims. A history with no entry and no live run is removed."""

    @abstractmethod
    def ring(self, runs: Sequence[bytes]) -> None:
        """Wake these runs from `await_ring`, now or when they next call it."""

    @abstractmethod
    def await_ring(self, run: bytes, seconds: float, stop: threading.Event) -> None:
        """Wait for a ring, for at most `seconds`. To end the wait, set `stop` and ring."""

    @abstractmethod
    def check(
        self,
        identities: Sequence[bytes],
        run: bytes,
        *,
        ttl: int,
        claim: bool,
        refresh: bool,
        shape: bytes = b"",
    ) -> str:
        """An Answer for each identity, ignoring entries older than `ttl` and dead runs' claims.

        With `claim`, new and changed ones are claimed for `run`, which gets the same answer
        until it records or releases them. With `refresh`, known ones count as seen now.
        """

    @abstractmethod
    def next_delivery_time(self) -> int:
        """The present, as a time that no other caller gets. It tells whose records are whose."""

    @abstractmethod
    def record(
        self, identities: Sequence[bytes], run: bytes, at: int, details: Sequence[bytes] = ()
    ) -> None:
        """Remember these as delivered `at` that time, claimed by `run` or not.

        `details` has one value for each, or none at all. Earlier details are removed.
        """

    def record_all(self, batches: Sequence[Records], run: bytes, at: int) -> None:
        """`record` for each batch. A store that is far away sends them together."""
        for identities, details in batches:
            self.record(identities, run, at, details)

    @abstractmethod
    def amend(self, amendments: Sequence[Amendment], run: bytes) -> None:
        """Apply each one whose entry `run` has claimed, or still has that identity."""

    @abstractmethod
    def release(self, identities: Sequence[bytes], run: bytes) -> None:
        """Drop the claims of `run` on these. The last delivered version stays in force."""

    @abstractmethod
    def forget(self, identities: Sequence[bytes]) -> int:
        """Forget that these were delivered, and return how many had been."""

    @abstractmethod
    def get(self, identities: Sequence[bytes]) -> list[Entry]:
        """The delivered entries among these."""

    @abstractmethod
    def details(self, fingerprints: Sequence[bytes]) -> list[bytes]:
        """The details of each, or empty bytes."""

    @abstractmethod
    def put(self, entries: Sequence[Entry], details: Sequence[bytes] = ()) -> None:
        """Merge in entries with their own times. The later delivery and sighting win."""

    @abstractmethod
    def scan(self, what: Selection = EVERYTHING) -> Iterator[Entry]:
        """The selected entries, in an order that has nothing to do with their times."""

    @abstractmethod
    def sweep(self, what: Selection, start: float = 0) -> Iterator[tuple[int, int]]:
        """Forget `what`, and drop dead runs' claims, from the fraction `start` to the end.

        Each step is one short operation. It yields about how many entries it looked at, and how
        many it forgot. Live claims stay.
        """

    @abstractmethod
    def open_view(self, items: int, asked: int, *, shapes: bool) -> View | None:
        """A view of this history of `items`, or None if it does not pay after `asked` questions.

        Without `shapes`, the view need not tell the shapes of details.
        """
