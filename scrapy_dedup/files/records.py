"""Records travel in batches: their text as it was read, and their items on demand."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, TypeVar

from scrapy_dedup.errors import DedupError, ItemError

BATCH = 1000

Item = dict[str, Any]
Names = tuple[str, ...] | None
_T = TypeVar("_T")


class InputError(DedupError):
    """A file cannot be read, or does not hold what the command asks for."""


def broken(source: str, line: int, problem: object) -> InputError:
    return InputError(f"{source}, line {line}: {problem}")


@dataclass(frozen=True)
class Batch:
    """At most `BATCH` records of one file."""

    source: str
    lines: Sequence[int]
    """The line on which each record starts."""
    texts: list[str]
    """Each record in the layout of the output, with its line ending."""
    parse: Callable[[Names], list[Item]]
    """The items: whole, or with at least the top-level fields named, which can be quicker."""

    @classmethod
    def of(cls, source: str, lines: Sequence[int], texts: list[str], items: list[Item]) -> "Batch":
        return cls(source, lines, texts, lambda names: items)

    def apply(self, function: Callable[[Any], _T], values: Iterable[Any]) -> list[_T]:
        """Map `function` over one value a record. An ItemError gains its file and line."""
        results: list[_T] = []
        try:
            results.extend(map(function, values))
        except ItemError as error:
            raise broken(self.source, self.lines[len(results)], error) from None
        return results

    def where(self, test: Callable[[Item], object]) -> "Batch":
        items = self.parse(None)
        wanted = self.apply(test, items)
        return Batch.of(
            self.source,
            list(compress(self.lines, wanted)),
            list(compress(self.texts, wanted)),
            list(compress(items, wanted)),
        )
