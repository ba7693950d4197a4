"""Looking into a feed file: whether it holds items, and how much of it is whole."""

import bz2
import json
import lzma
import re
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO, Any

_CHUNK = 65_536
_NO_ITEMS = re.compile(rb"(\xef\xbb\xbf)?\s*(\[\s*\]|(<\?xml[^>]*>)?\s*<(\w+)>\s*</\4>)?\s*")
_DECOMPRESSORS: dict[bytes, Callable[[], Any]] = {
    b"\x1f\x8b": partial(zlib.decompressobj, wbits=31),
    b"BZh": bz2.BZ2Decompressor,
    b"\xfd7zXZ": lzma.LZMADecompressor,
}
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError)
JSON_LINES = ("jsonlines", "jsonl", "jl")


def holds_items(path: Path) -> bool:
    """False only for a feed that is surely empty, such as `[]`."""
    with path.open("rb") as file:
        content = file.read(_CHUNK)
    if len(content) == _CHUNK:
        return True
    decompressor = _decompressor_for(content)
    if decompressor:
        stream = decompressor()
        try:
            content = stream.decompress(content, _CHUNK) + stream.unused_data
        except _DAMAGE:
            return True
    return not _NO_ITEMS.fullmatch(content)


def is_compressed(path: Path) -> bool:
    with path.open("rb") as file:
        return _decompressor_for(file.read(8)) is not None


def whole_length(path: Path, feed_format: str) -> int:
    """The bytes up to the end of the last whole line, or the last whole compressed stream."""
    with path.open("rb") as file:
        start = file.read(8)
        decompressor = _decompressor_for(start)
        if decompressor:
            return _whole_streams(file, decompressor)
        size = file.seek(0, 2)
        is_wide_text = b"\0" in start  # in UTF-16, a line break is not one byte
        if feed_format not in (*JSON_LINES, "csv") or is_wide_text:
            return size
        return _whole_lines(file, size)


def only_lacks_line_break(file: IO[bytes], whole: int, feed_format: str) -> bool:
    """Whether what follows the `whole` part may be a full record, as an editor leaves it."""
    file.seek(0)
    if _decompressor_for(file.read(8)):
        return False
    file.seek(whole)
    rest = file.read()
    if feed_format == "csv":
        return rest.count(b'"') % 2 == 0
    try:
        json.loads(rest)
    except ValueError:
        return False
    return True


def _decompressor_for(start: bytes) -> Callable[[], Any] | None:
    return next((make for magic, make in _DECOMPRESSORS.items() if start.startswith(magic)), None)


def _whole_lines(file: IO[bytes], end: int) -> int:
    while end:
        start = file.seek(max(end - _CHUNK, 0))
        last_break = file.read(end - start).rfind(b"\n")
        if last_break >= 0:
            return start + last_break + 1
        end = start
    return 0


def _whole_streams(file: IO[bytes], decompressor: Callable[[], Any]) -> int:
    whole = file.seek(0)
    stream = decompressor()
    while chunk := file.read(_CHUNK // 8):
        try:
            stream.decompress(chunk)
        except _DAMAGE:
            break
        if stream.eof:
            whole = file.seek(-len(stream.unused_data), 1)
            stream = decompressor()
    return whole
