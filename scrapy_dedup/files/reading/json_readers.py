"""JSON Lines, and JSON arrays of any size."""

import json
import re
from collections.abc import Sequence
from functools import partial
from operator import itemgetter
from typing import Any

from scrapy_dedup.files.reading import json_values
from scrapy_dedup.files.reading.blocks import BOM, Block, Ending, Reader
from scrapy_dedup.files.records import Batch, Item, Records, error_at

_BOM_BYTES = BOM.encode()
_GAP = re.compile(rf"[\s,\[\]{BOM}]*")
_BRACKET = re.compile(r"[\[\]]")
_LINE_BREAK = re.compile(r"[\r\n]\s*")
_LONGEST_TOKEN = 16
"""An error this close to the end of a block may be a word or an escape that was cut in two."""


class LinesReader(Reader):
    """One object a line. A line is checked when the items of its batch are asked for."""

    def parse(self, block: Block, state: None) -> tuple[list[Batch], Ending]:
        block = block.ended(self.newline)
        texts = block.lines
        lines: Sequence[int] = range(block.line, block.line + len(texts))
        if set(map(itemgetter(0), texts)) != {ord("{")}:
            # Files joined by `cat` keep their byte order marks.
            texts = [text.removeprefix(_BOM_BYTES) for text in texts]
            lines = [line for line, text in zip(lines, texts, strict=True) if text.strip()]
            texts = [text for text in texts if text.strip()]
        parse = partial(json_values.parse_records, self.name, lines, texts)
        batch = Batch(Records(self.name, lines, texts, 0), parse)
        return [batch], Ending(state, block.after(len(block.lines)))


class DocumentReader(Reader):
    """Objects in arrays or on their own, however they are spread over lines.

    Its state is whether an array is open. With `flatten`, each object is put on one line.
    """

    def __init__(self, name: str, newline: str, *, flatten: bool) -> None:
        super().__init__(name, newline)
        self._flatten = flatten
        self._in_array = False

    @property
    def state(self) -> bool:
        return self._in_array

    def advance(self, ending: Ending) -> None:
        self._in_array = ending.state

    def boundary(self, data: bytes) -> int:
        # The last object with the least indentation. Its line break goes with it.
        for start in (b"{", b" {", b"  {", b"\t{", b"    {"):
            position = data.rfind(b"\n" + start)
            if position > 0:
                return position - data.endswith(b"\r", 0, position)
        return 0

    def parse(self, block: Block, state: bool) -> tuple[list[Batch], Ending]:
        scanner = _Scanner(self.name, block, in_array=state)
        lines = []
        texts = []
        items = []
        for line, text, item in iter(scanner.next_record, None):
            if self._flatten:
                text = _LINE_BREAK.sub(" ", text.lstrip())
            lines.append(line)
            texts.append(text.encode() + self.newline)
            items.append(item)
        batch = Batch(Records(self.name, lines, texts, 0), lambda names: items)
        rest = scanner.finish()
        return [batch], Ending(scanner.in_array, rest)


class _Scanner:
    """Walks over the objects of one block."""

    def __init__(self, name: str, block: Block, in_array: bool) -> None:
        self.in_array = in_array
        self._name = name
        self._text = block.data.decode()
        self._last = block.last
        self._position = 0
        self._line = block.line

    def next_record(self) -> tuple[int, str, Item] | None:
        """The line, the text and the value of the next object, if all of it is there."""
        gap = _GAP.match(self._text, self._position)
        assert gap
        decoded = self._decode(gap.end())
        if decoded is None:
            return None
        value, end = decoded
        self._cross(gap[0])
        indent = ""
        if "\n" in gap[0]:
            indent = gap[0][len(gap[0].rstrip(" \t")) :]
        line = self._line
        text = self._text[gap.end() : end]
        self._position = end
        self._line += text.count("\n")
        return line, indent + text, json_values.as_record(self._name, line, value, text)

    def finish(self) -> Block:
        """What is left for the next block, once there is no further record."""
        rest = self._text[self._position :]
        line = self._line
        if _GAP.fullmatch(rest):
            self._cross(rest)
            rest = ""
        if self._last and self.in_array:
            raise error_at(self._name, line, "the array is not closed. If it is whole, add `]`.")
        return Block(rest.encode(), line)

    def _decode(self, start: int) -> tuple[Any, int] | None:
        text = self._text
        if start == len(text):
            return None
        try:
            return json_values.PYTHON_DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            near_end = error.pos > len(text) - _LONGEST_TOKEN
            if not self._last and (near_end or error.msg.startswith("Unterminated")):
                return None
            raise json_values.broken_json(self._name, self._line_of(error.pos), error) from None
        except json_values.UNREADABLE as error:
            raise json_values.broken_json(self._name, self._line_of(start), error) from None

    def _cross(self, gap: str) -> None:
        """Move over what stands between two records. Appended runs leave `][` there."""
        for bracket in _BRACKET.finditer(gap):
            if self.in_array == (bracket[0] == "["):
                raise error_at(
                    self._name,
                    self._line_of(self._position + bracket.start()),
                    f"unexpected `{bracket[0]}`. A feed is an array of objects: fix the brackets.",
                )
            self.in_array = not self.in_array
        self._line += gap.count("\n")

    def _line_of(self, position: int) -> int:
        return self._line + self._text.count("\n", self._position, position)
