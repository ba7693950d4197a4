"""Writing results: to stdout, or to a file that is replaced whole or not at all."""

import codecs
import errno
import os
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import IO

from scrapy_dedup.errors import DedupError
from scrapy_dedup.files.feed import Feed
from scrapy_dedup.files.source import BOM, COMPRESSORS


@contextmanager
def open_text(path: str | None, encoding: str = "utf-8") -> Iterator[Callable[[str], object]]:
    """A function that writes text. A clean exit means that all of it is safely stored."""
    # A lone surrogate comes out as its JSON escape.
    encode = codecs.getincrementalencoder(encoding)("backslashreplace").encode

    def write(text: str) -> None:
        data = encode(text)
        with _blaming(path):  # here too, or another open output would take the blame
            # Unbuffered stdout (python -u) may take only a part, and says so by its count alone.
            while data:
                data = data[file.write(data) :]

    with _blaming(path), ExitStack() as stack:
        file = stack.enter_context(_open(path))
        if module := COMPRESSORS.get(Path(path or "").suffix.lower()):
            file = stack.enter_context(import_module(module).open(file, "wb"))
        yield write


@contextmanager
def open_records(
    path: str | None, feed: Feed, extra: Sequence[str] = ()
) -> Iterator[Callable[[list[str]], None]]:
    """A function that writes records as `feed` has them. `extra` names added CSV columns."""
    with open_text(path, feed.encoding) as write:
        writer = _Writer(write, feed, extra)
        yield writer.write
        writer.close()


class _Writer:
    """Writes nothing before the first record, so that an early error leaves stdout empty."""

    def __init__(self, write: Callable[[str], object], feed: Feed, extra: Sequence[str]) -> None:
        self._write, self._feed, self._extra = write, feed, extra
        self._started = False
        self._width = 0

    def write(self, texts: list[str]) -> None:
        if not texts:
            return
        table, newline = self._feed.table, self._feed.newline
        if not self._started:
            lead = self._opening()
        elif table and len(table.columns) > self._width:
            # An appended run brought a new column, and the first header is already out.
            lead, self._width = table.render([*table.columns, *self._extra]), len(table.columns)
        else:
            lead = "," if self._feed.format == "json" else ""
        if self._feed.format == "json":
            self._write(lead + ",".join([newline + text.rstrip() for text in texts]))
        else:
            self._write(lead + "".join(texts))

    def close(self) -> None:
        newline = self._feed.newline
        if not self._started:
            self._write(self._opening())
        if self._feed.format == "json":
            self._write(f"{newline}]{newline}")

    def _opening(self) -> str:
        self._started, feed = True, self._feed
        mark = BOM if feed.bom else ""
        if feed.table:
            self._width = len(feed.table.columns)
            return mark + feed.table.top(self._extra)
        return mark + ("[" if feed.format == "json" else "")


@contextmanager
def _blaming(path: str | None) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise DedupError(f"cannot write {path or 'stdout'}: {error.strerror or error}.") from None


@contextmanager
def _open(path: str | None) -> Iterator[IO[bytes]]:
    if path is None or path == "-":
        yield sys.stdout.buffer
        _sync(sys.stdout.buffer)
    elif path.startswith(("/dev/std", "/dev/fd/")) or _is_special(Path(path)):
        with Path(path).open("ab") as file:
            yield file
            _sync(file)
    else:
        with _replacing(path) as file:
            yield file


def _is_special(path: Path) -> bool:
    return path.exists() and not path.is_file() and not path.is_dir()


@contextmanager
def _replacing(path: str) -> Iterator[IO[bytes]]:
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name[:50]}.{os.urandom(4).hex()}.tmp")
    if target.is_dir():
        raise DedupError(f"cannot write {path}: it is a folder. Name a file.")
    if target.exists() and not os.access(target, os.W_OK):
        raise DedupError(f"cannot write {path}: it is read-only. Name another file.")
    draft.touch(exist_ok=False)
    try:
        with suppress(OSError):  # a new file, or a file system without permissions
            shutil.copymode(target, draft)
        with draft.open("wb") as file:
            yield file
            _sync(file)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    with suppress(OSError):  # not every system can open a folder
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _sync(file: IO[bytes]) -> None:
    file.flush()
    try:
        os.fsync(file.fileno())
    except OSError as error:
        # Pipes and terminals have nothing to sync.
        if error.errno not in (None, errno.EINVAL, errno.ENOTSUP, errno.EBADF):
            raise
