"""From a file or stdin, plain or compressed, to text."""

import codecs
import io
import re
import sys
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack
from importlib import import_module
from itertools import chain
from lzma import LZMAError
from pathlib import Path
from typing import Any

from scrapy_dedup.files.records import InputError, broken

BOM = "\ufeff"
COMPRESSORS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}

_MAGIC = {"gzip": rb"\x1f\x8b", "bz2": rb"BZh\d(1AY&SY|\x17rE8)", "lzma": rb"\xfd7zXZ\0"}
_BLOCK = 1 << 17


def format_suffix(path: str) -> str:
    """The suffix that tells the format: ".csv" for "items.CSV.gz"."""
    name = Path(path.lower())
    return (name.with_suffix("") if name.suffix in COMPRESSORS else name).suffix


class Source:
    """One input. Look at its `head`, then read its `blocks`, once each."""

    def __init__(self, path: str, encoding: str) -> None:
        self.path = path
        self.name = "stdin" if path == "-" else path
        self.size = Path(path).stat().st_size if path != "-" and Path(path).is_file() else None
        """None for a pipe."""
        self.bom = False
        self._encoding = encoding
        self._started: Iterator[str] | None = None
        self._meter = _Meter(None)

    def head(self) -> str:
        """The start of the text, enough to tell its format."""
        blocks = self._decode()
        head = next(blocks, "")
        if self.size is None:
            self._started = chain([head], blocks)
        else:
            blocks.close()  # there may be more inputs than a process can hold open
        if "\0" in head[:4]:
            raise self._undecodable(1, b"\0")
        return head

    def blocks(self, advance: Callable[[int], object]) -> Iterator[str]:
        """The whole text in pieces. `advance` is told the bytes that each one took."""
        told = 0
        for block in self._started or self._decode():
            advance(self._meter.count - told)
            told = self._meter.count
            yield block

    def _decode(self) -> Generator[str, None, None]:
        decoder = codecs.getincrementaldecoder(self._encoding)()
        line, first = 1, True
        with ExitStack() as stack:
            stream = self._open(stack)
            while True:
                try:
                    data = stream.read(_BLOCK)
                    text = decoder.decode(data, final=not data)
                except UnicodeDecodeError as error:
                    line += error.object[: error.start].count(b"\n")
                    raise self._undecodable(line, error.object[error.start : error.end]) from None
                except (EOFError, LZMAError, OSError, UnicodeError, zlib.error) as error:
                    raise broken(self.name, line, f"cannot read on: {error}") from None
                if not data:
                    return
                if first:
                    first, self.bom, text = False, text.startswith(BOM), text.removeprefix(BOM)
                line += text.count("\n")
                yield text

    def _open(self, stack: ExitStack) -> Any:
        path = Path(self.path)
        try:
            file = sys.stdin.buffer if self.path == "-" else stack.enter_context(path.open("rb"))
        except OSError as error:
            raise InputError(f"cannot read {self.name}: {error.strerror}.") from None
        self._meter = _Meter(file)
        stream = io.BufferedReader(self._meter)
        start = stream.peek(10)
        if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            raise InputError(f"{self.name} is a workbook or an archive. Save or unpack it as CSV.")
        for module, magic in _MAGIC.items():
            if re.match(magic, start):
                return stack.enter_context(import_module(module).open(stream))
        return stream

    def _undecodable(self, line: int, data: bytes) -> InputError:
        return broken(
            self.name,
            line,
            f"byte 0x{data[:1].hex()} is not {self._encoding} text. Name the file's encoding, "
            "such as --encoding cp1252 or --encoding utf-16.",
        )


class _Meter(io.RawIOBase):
    """Counts what is read from a file, and leaves the file open."""

    def __init__(self, file: Any) -> None:
        self.count = 0
        self._file = file
        self._ended = False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        # A terminal would wait for a second Ctrl-D.
        size: int = 0 if self._ended else self._file.readinto(buffer)
        self._ended = size < len(buffer)
        self.count += size
        return size


def split_lines(blocks: Iterable[str], ending: str) -> Iterator[list[str]]:
    """Whole lines, in lists. Only CR and LF end one; `ending` ends a last line that has none."""
    pending: list[str] = []
    for block in blocks:
        # A CR at the very end may be half of a CRLF.
        cut = max(block.rfind("\n"), block.rfind("\r", 0, -1)) + 1
        if cut:
            yield _lines("".join([*pending, block[:cut]]))
            pending.clear()
        pending.append(block[cut:])
    if rest := "".join(pending):
        yield _lines(rest if rest.endswith("\r") else rest + ending)


def line_ending(text: str) -> str:
    return match[0] if (match := re.search(r"\r*\n|\r", text)) else "\n"


def _lines(text: str) -> list[str]:
    # str.splitlines would also split at U+2028 and its like.
    return io.StringIO(text, newline="").readlines()
