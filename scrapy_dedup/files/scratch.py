"""Temporary storage on disk, for what would not fit in memory. It vanishes with the process."""

import pickle
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Generic, Self, TypeVar

from scrapy_dedup.errors import DedupError

_T = TypeVar("_T")
_IN_MEMORY = 1 << 23
_REMEDY = "Free some space, or point TMPDIR at a larger disk."


class Spool(Generic[_T]):
    """A queue of values: put them all in, then take them out once."""

    def __enter__(self) -> Self:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)
        self._sizes: list[int] = []
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def put(self, value: _T) -> None:
        """Add a value at the end."""
        try:
            self._sizes.append(self._file.write(pickle.dumps(value)))
        except OSError as error:
            raise DedupError(f"cannot write a temporary file: {error}. {_REMEDY}") from None

    def drain(self) -> Iterator[_T]:
        """The values, in order."""
        self._file.seek(0)
        for size in self._sizes:
            yield pickle.loads(self._file.read(size))


@contextmanager
def database() -> Iterator[sqlite3.Connection]:
    """An empty database, for sorting and joining."""
    # The empty name is SQLite's own temporary file, which it creates once its cache is full.
    with closing(sqlite3.connect("")) as connection:
        try:
            connection.executescript(
                "PRAGMA journal_mode=OFF; PRAGMA temp_store=FILE; PRAGMA cache_size=-32000"
            )
            yield connection
        except sqlite3.OperationalError as error:
            raise DedupError(f"cannot use a temporary database: {error}. {_REMEDY}") from None
