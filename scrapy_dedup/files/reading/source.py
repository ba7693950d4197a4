"""From a file or stdin, plain or compressed, to blocks of text."""

import codecs
import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import IO

from xopen import xopen

from scrapy_dedup.files.reading.blocks import BOM, Block
from scrapy_dedup.files.records import InputError, error_at

BLOCK_SIZE = 1 << 17
COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")

_HEAD_LINES = 3
_HEAD_LIMIT = 1 << 22
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def format_suffix(path: str) -> str:
    """The suffix that tells the format: ".csv" for "items.CSV.gz"."""
    name = Path(path.lower())
    if name.suffix in COMPRESSED_SUFFIXES:
        name = name.with_suffix("")
    return name.suffix


class Source:
    """One input. Look at its `head`, then read its `blocks`, once each."""

    def __init__(self, path: str, encoding: str) -> None:
        self.path = path
        self.name = "stdin" if path == "-" else path
        self.size: int | None = None
        """The bytes on disk, or None for a pipe."""
        if path != "-" and Path(path).is_file():
            self.size = Path(path).stat().st_size
        self.has_bom = False
        self.is_short = False
        """Whether the head is all there is."""
        self._encoding = encoding
        self._started: Iterator[bytes] | None = None
        self._position = 0
        self._left = b""
        """The text that is read, but not yet in a block."""
        self._line = 1
        """The line on which that starts."""

    def head(self) -> bytes:
        """The start of the text, enough to tell its format."""
        pieces = self._read()
        head = b""
        for piece in pieces:
            head += piece
            self._left = head
            has_lines = head.strip().count(b"\n") >= _HEAD_LINES
            if len(head) >= _HEAD_LIMIT or (has_lines and len(head) >= BLOCK_SIZE // 2):
                break
        else:
            self.is_short = True
        self._left = b""
        if self.size is None:
            self._started = chain([head], pieces)
        else:
            pieces.close()  # there may be more inputs than a process can hold open
        if b"\0" in head[:4]:
            raise self._wrong_encoding(1, b"\0")
        return head

    def blocks(
        self, boundary: Callable[[bytes], int], advance: Callable[[int], object]
    ) -> Iterator[Block]:
        """The whole text, cut where `boundary` says. `advance` is told the bytes read."""
        reported = 0
        for piece in self._started or self._read():
            advance(self._position - reported)
            reported = self._position
            data = self._left + piece
            cut = boundary(data) or len(data.removesuffix(b"\r"))
            block = Block(data[:cut], self._line)
            self._left = data[cut:]
            self._line += len(block.lines)
            yield block
        yield Block(self._left, self._line, last=True)

    def _read(self) -> Generator[bytes, None, None]:
        """The text in pieces, as UTF-8 with no byte order mark."""
        decode = codecs.getincrementaldecoder(self._encoding)().decode
        for count, data in enumerate(self._read_bytes()):
            if count == 0 and data.startswith(_WORKBOOKS):
                raise InputError(
                    f"{self.name} is a workbook or an archive. Save or unpack it as CSV."
                )
            try:
                text = decode(data, final=not data)
                if count == 0:
                    self.has_bom = text.startswith(BOM)
                    text = text.removeprefix(BOM)
                piece = text.encode()
            except UnicodeDecodeError as error:
                line = self._line + (self._left + error.object[: error.start]).count(b"\n")
                raise self._wrong_encoding(line, error.object[error.start :]) from None
            except UnicodeError as error:
                raise error_at(self.name, self._line, f"{error}. Check --encoding.") from None
            yield piece

    def _read_bytes(self) -> Iterator[bytes]:
        """The decompressed content in pieces. The last one is empty."""
        self._position = 0
        try:
            with ExitStack() as stack:
                file = self._open(stack)
                stream = xopen(file, "rb", threads=0)
                while True:
                    data = stream.read(BLOCK_SIZE)
                    if self.size is None:
                        self._position += len(data)
                    else:
                        self._position = file.tell()
                    if data:
                        yield data
                    # A terminal would wait for a second Ctrl-D.
                    if not data or (len(data) < BLOCK_SIZE and file.isatty()):
                        break
        except Exception as error:  # each decompressor has error types of its own
            reason = getattr(error, "strerror", None) or error
            raise InputError(f"cannot read {self.name}: {reason}.") from None
        yield b""

    def _open(self, stack: ExitStack) -> IO[bytes]:
        if self.path == "-":
            return sys.stdin.buffer
        file = stack.enter_context(Path(self.path).open("rb"))  # noqa: SIM115
        file.raw.name = ""  # type: ignore[attr-defined]  # or xopen trusts it over the content
        return file

    def _wrong_encoding(self, line: int, data: bytes) -> InputError:
        return error_at(
            self.name,
            line,
            f"byte 0x{data[:1].hex()} is not {self._encoding} text. Name the file's encoding, "
            "such as --encoding cp1252 or --encoding utf-16.",
        )
