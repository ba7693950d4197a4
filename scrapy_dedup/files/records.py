"""Records travel in batches: their text as it was read, and their items on demand."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, TypeVar

from scrapy_dedup.errors import DedupError, ItemError

Item = dict[str, Any]
Names = tuple[str, ...] | None
"""Some top-level fields of a record, or None for all of them."""
_T = TypeVar("_T")


class InputError(DedupError):
    """A file cannot be read, or does not hold what the command asks for."""


def error_at(source: str, line: int, problem: object) -> InputError:
    """The error for a problem on one line of an input."""
    return InputError(f"{source}, line {line}: {problem}")


@dataclass(frozen=True)
class Records:
    """Some records of one file, as text."""

    source: str
    lines: Sequence[int]
    """The line on which each record starts."""
    texts: list[bytes]
    """Each record in the layout of the output, as UTF-8, with its line ending."""
    width: int
    """The cells in each record of a table; 0 for JSON."""

    def place(self, index: int) -> str:
        """Where a record is, for a message."""
        return f"{self.source}, line {self.lines[index]}"

    def only(self, wanted: Sequence[bool]) -> "Records":
        """The records whose flag in `wanted` is true."""
        lines = list(compress(self.lines, wanted))
        texts = list(compress(self.texts, wanted))
        return Records(self.source, lines, texts, self.width)


class Batch:
    """Records that can also be seen as items."""

    def __init__(self, records: Records, parse: Callable[[Names], list[Item]]) -> None:
        self.records = records
        self._parse = parse
        self._parsed: dict[Names, list[Item]] = {}

    def items(self, names: Names = None) -> list[Item]:
        """The items. With `names`, they may lack all other fields, which is quicker."""
        if None in self._parsed:
            return self._parsed[None]
        if names not in self._parsed:
            self._parsed[names] = self._parse(names)
        return self._parsed[names]

    def only(self, wanted: Sequence[bool]) -> "Batch":
        """The records whose flag in `wanted` is true."""
        items = list(compress(self.items(), wanted))
        return Batch(self.records.only(wanted), lambda names: items)

    def apply(self, function: Callable[..., _T], *values: Iterable[Any]) -> list[_T]:
        """Like `map`, over one value a record. An ItemError gains its file and line."""
        results: list[_T] = []
        try:
            results.extend(map(function, *values))
        except ItemError as error:
            raise InputError(f"{self.records.place(len(results))}: {error}") from None
        return results
