"""What a store does beyond one history: listing them, small shelves of data, and retries."""

import json
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from scrapy_dedup.errors import StoreError
from scrapy_dedup.history.base import History
from scrapy_dedup.log import logger

FORMAT = 2
READABLE_FORMATS = ("1", "2")

_T = TypeVar("_T")


class Shelf(ABC):
    """A small mapping of names to bytes, such as a namespace's log of runs."""

    @abstractmethod
    def names(self) -> list[str]:
        """All names, sorted."""

    @abstractmethod
    def get(self, names: Sequence[str]) -> dict[str, bytes]:
        """The values of those names that have one."""

    @abstractmethod
    def put(self, values: Mapping[str, bytes]) -> None:
        """Add or replace these values."""

    @abstractmethod
    def remove(self, names: Sequence[str]) -> None:
        """Remove those names that exist."""


class Fault(NamedTuple):
    """A failure of the store, in words that give the remedy."""

    problem: str
    pause: float | None = None
    """Seconds before a retry, if the fault may pass."""
    kind: type[StoreError] = StoreError


class Store(ABC):
    """A place for histories, usable from any thread. It connects on first use."""

    retry_seconds = 5.0
    """For how long a fault that may pass is retried."""

    def __init__(self, name: str) -> None:
        self.name = name
        """The URL, without credentials."""
        self._failing_since: float | None = None

    @abstractmethod
    def history(self, namespace: str, spec: Mapping[str, Any]) -> History:
        """The history of that namespace and rule, whether it exists or not."""

    @abstractmethod
    def shelf(self, namespace: str, kind: str) -> Shelf:
        """The namespace's shelf of that kind, whether it exists or not."""

    def histories(self, namespace: str | None = None) -> list[History]:
        """The histories of one namespace or of all, by namespace."""
        start = "" if namespace is None else f'{{"namespace": {json.dumps(namespace)},'
        labels = [json.loads(label) for label in sorted(self._labels()) if label.startswith(start)]
        return [self.history(label["namespace"], label["rule"]) for label in labels]

    def warnings(self) -> list[str]:
        """What in the store's set-up can make it forget."""
        return []

    @abstractmethod
    def close(self) -> None:
        """Give up the connections. A later call connects again."""

    def attempt(self, operation: Callable[[], _T]) -> _T:
        """Run `operation`, with retries. Raises StoreError.

        The time for retries is shared: once an outage has used it up, each operation gets one try.
        """
        began = time.monotonic()
        warned = False
        while True:
            try:
                result = operation()
            except Exception as error:
                fault = self._diagnose(error)
                if fault is None:
                    raise
            else:
                self._failing_since = None
                return result
            # Outside the handler, so that no traceback shows the client's error or its secrets.
            since = min(began, self._failing_since or began)
            self._failing_since = since
            waited = time.monotonic() - since
            if fault.pause is None or waited >= self.retry_seconds:
                raise fault.kind(f"Cannot use the history in {self.name}: {fault.problem}")
            if waited > 1 and since == began and not warned:
                logger.warning(
                    "Retrying %s for up to %gs: %s", self.name, self.retry_seconds, fault.problem
                )
                warned = True
            time.sleep(fault.pause)

    @abstractmethod
    def _labels(self) -> list[str]: ...

    @abstractmethod
    def _diagnose(self, error: Exception) -> Fault | None:
        """The fault behind `error`, or None if it is a bug."""

    def _check_format(self, found: str) -> None:
        if found not in READABLE_FORMATS:
            raise StoreError(
                f"{self.name} holds histories in format {found!r}, and this version of "
                f"scrapy-dedup knows up to format {FORMAT}. Upgrade scrapy-dedup, or use another "
                "store."
            )
