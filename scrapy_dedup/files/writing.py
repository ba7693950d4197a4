"""Writing results: to stdout, or to a file that is replaced whole or not at all."""

import codecs
import errno
import os
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from xopen import xopen

from scrapy_dedup.disk import sync_folder
from scrapy_dedup.errors import DedupError
from scrapy_dedup.files.escaping import printable_lines
from scrapy_dedup.files.reading.blocks import BOM
from scrapy_dedup.files.reading.feed import Feed
from scrapy_dedup.files.reading.source import COMPRESSED_SUFFIXES

_Write = Callable[[bytes], None]


def open_bytes(path: str | None) -> AbstractContextManager[Callable[[bytes], None]]:
    """A function that writes UTF-8 as it is. A clean exit means that all is safely stored."""
    return _open_output(path, "utf-8")


@contextmanager
def open_lines(path: str | None) -> Iterator[Callable[[Sequence[str]], None]]:
    """A function that writes lines as UTF-8. A clean exit means that all are safely stored."""
    with open_bytes(path) as write:

        def write_lines(lines: Sequence[str]) -> None:
            text = "".join(f"{line}\n" for line in lines)
            write(text.encode(errors="backslashreplace"))

        yield write_lines


@contextmanager
def open_records(
    path: str | None, feed: Feed, extra: Sequence[str] = ()
) -> Iterator[Callable[[list[bytes]], None]]:
    """A function that writes records as `feed` has them. `extra` names added CSV columns.

    A clean exit means that all are safely stored.
    """
    with _open_output(path, feed.encoding) as write:
        writer = _RecordWriter(write, feed, extra)
        yield writer.write
        writer.close()


class _RecordWriter:
    """Writes nothing before the first record, so that an early error leaves stdout empty."""

    def __init__(self, write: _Write, feed: Feed, extra: Sequence[str]) -> None:
        self._write = write
        self._feed = feed
        self._extra = extra
        self._newline = feed.newline.encode()
        self._started = False
        self._width = 0

    def write(self, texts: list[bytes]) -> None:
        if not texts:
            return
        table = self._feed.table
        is_array = self._feed.format == "json"
        if not self._started:
            self._start()
        elif is_array:
            self._write(b",")
        elif table and len(table.columns) > self._width:
            # An appended run brought a new column, and the first header is already out.
            self._write(table.render([*table.columns, *self._extra]))
            self._width = len(table.columns)
        if is_array:
            self._write(b",".join([self._newline + text.rstrip() for text in texts]))
        else:
            self._write(b"".join(texts))

    def close(self) -> None:
        if not self._started:
            self._start()
        if self._feed.format == "json":
            self._write(self._newline + b"]" + self._newline)

    def _start(self) -> None:
        self._started = True
        if self._feed.has_bom:
            self._write(BOM.encode())
        if self._feed.table:
            self._width = len(self._feed.table.columns)
            self._write(self._feed.table.top(self._extra))
        elif self._feed.format == "json":
            self._write(b"[")


@contextmanager
def _open_output(path: str | None, encoding: str) -> Iterator[_Write]:
    """A function that takes UTF-8 text, and writes it in `encoding`."""
    encode = codecs.getincrementalencoder(encoding)("backslashreplace").encode

    def write(data: bytes) -> None:
        if on_terminal:
            data = printable_lines(data.decode()).encode()
        if encoding != "utf-8":
            data = encode(data.decode())
        with _blaming(path):  # here too, or another open output would take the blame
            # Unbuffered stdout (python -u) may take only a part, and says so by its count alone.
            while data:
                data = data[file.write(data) :]

    with _blaming(path), ExitStack() as stack:
        file = stack.enter_context(_open(path))
        on_terminal = file.isatty()
        suffix = Path(path or "").suffix.lower()
        if suffix in COMPRESSED_SUFFIXES:
            compressed = xopen(file, "wb", compresslevel=6, threads=0, format=suffix[1:])
            file = stack.enter_context(compressed)
        yield write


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
    if target.is_dir():
        raise DedupError(f"cannot write {path}: it is a folder. Name a file.")
    if target.exists() and not os.access(target, os.W_OK):
        raise DedupError(f"cannot write {path}: it is read-only. Name another file.")
    draft = target.with_name(f".{target.name[:50]}.{os.urandom(4).hex()}.tmp")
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
    sync_folder(target.parent)


def _sync(file: IO[bytes]) -> None:
    file.flush()
    try:
        os.fsync(file.fileno())
    except OSError as error:
        # Pipes and terminals have nothing to sync.
        if error.errno not in (None, errno.EINVAL, errno.ENOTSUP, errno.EBADF):
            raise
