"""The pieces in which a file is read, and what a reader makes of one."""

import io
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from scrapy_dedup.files.records import Batch

BOM = "\ufeff"
_LINE_ENDING = re.compile(rb"\r*\n|\r")


@dataclass(frozen=True)
class Block:
    """A piece of a file, as UTF-8."""

    data: bytes
    line: int
    """The line on which it starts."""
    last: bool = False

    @cached_property
    def lines(self) -> list[bytes]:
        """The lines that are complete, with their endings."""
        if b"\r" in self.data:
            lines = self.data.splitlines(keepends=True)
        else:
            lines = io.BytesIO(self.data).readlines()  # the same, but quicker
        if lines and not lines[-1].endswith((b"\n", b"\r")):
            lines.pop()
        return lines

    def ended(self, newline: bytes) -> "Block":
        """This block, with the line ending that the end of a file may lack."""
        if self.last and self.data and not self.data.endswith((b"\n", b"\r")):
            return Block(self.data + newline, self.line, last=True)
        return self

    def after(self, count: int) -> "Block":
        """What follows the first `count` lines."""
        unfinished = self.data[max(self.data.rfind(b"\n"), self.data.rfind(b"\r")) + 1 :]
        data = b"".join(self.lines[count:]) + unfinished
        return Block(data, self.line + min(count, len(self.lines)), self.last)

    def __reduce__(self) -> tuple[Any, ...]:
        # Without `lines`, which are quicker to split again than to send.
        return Block, (self.data, self.line, self.last)


@dataclass(frozen=True)
class Ending:
    """Where a reader stands after a block."""

    state: Any
    rest: Block
    """The start of a record that the block did not finish. It is usually empty."""
    header_lines: Sequence[int] = ()
    """The rows, below the first header, that look like a header."""


class Reader(ABC):
    """Parses the blocks of one file.

    `parse` changes nothing, so that any process can run it on any block. What it needs to know
    of earlier blocks is in `state`, which only `advance` changes.
    """

    def __init__(self, name: str, newline: str) -> None:
        self.name = name
        self.newline = newline.encode()

    @property
    def state(self) -> Any:
        """What the blocks so far mean for the next one. It can be compared and pickled."""
        return None

    def boundary(self, data: bytes) -> int:
        """The last position in `data` at which a record is likely to start."""
        return last_line_start(data, len(data))

    @abstractmethod
    def parse(self, block: Block, state: Any) -> tuple[list[Batch], Ending]:
        """The records of a block that starts with a record."""

    def advance(self, ending: Ending) -> None:  # noqa: B027
        """Move past a block."""

    def finish(self) -> None:  # noqa: B027
        """Tell the user what they should know about the file."""


class BlankReader(Reader):
    """For a file that has only blank lines or rows."""

    def parse(self, block: Block, state: None) -> tuple[list[Batch], Ending]:
        return [], Ending(state, Block(b"", block.line))


def last_line_start(data: bytes, end: int) -> int:
    """The position after the last line ending in `data[:end]`, or 0."""
    # A CR at the very end may be half of a CRLF.
    return max(data.rfind(b"\n", 0, end), data.rfind(b"\r", 0, max(end - 1, 0))) + 1


def line_ending(data: bytes) -> str:
    """The first line ending in `data`, or LF."""
    match = _LINE_ENDING.search(data)
    return match[0].decode() if match else "\n"
