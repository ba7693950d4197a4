"""JSON Lines, and JSON arrays of any size."""

import json
import re
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, TypedDict

from msgspec import DecodeError
from msgspec.json import Decoder

from scrapy_dedup.files.records import BATCH, Batch, InputError, Item, Names, broken
from scrapy_dedup.files.source import BOM, split_lines

_GAP = re.compile(rf"[\s,\[\]{BOM}]*")
_BREAK = re.compile(r"[\r\n]\s*")
_BATCH_TEXT = 1 << 20
_decode_at = json.JSONDecoder().raw_decode


def read_lines(name: str, blocks: Iterator[str], newline: str) -> Iterator[Batch]:
    """One object a line. A line is checked when its batch is parsed."""
    line = 1
    for block in split_lines(blocks, newline):
        for start in range(0, len(block), BATCH):
            texts = block[start : start + BATCH]
            lines: Any = range(line, line + len(texts))
            line += len(texts)
            # The smallest and the largest tell whether all start with a brace.
            if min(texts)[0] != "{" or max(texts)[0] != "{":
                texts = [text.removeprefix(BOM) for text in texts]
                lines = [at for at, text in zip(lines, texts, strict=True) if text.strip()]
                texts = [text for text in texts if text.strip()]
            yield Batch(name, lines, texts, cache(partial(_parse_lines, name, lines, texts)))


def _parse_lines(name: str, lines: list[int], texts: list[str], names: Names) -> list[Item]:
    try:
        return list(map(_decoder(names), texts))
    except (DecodeError, ValueError, RecursionError):
        pass
    # msgspec refuses NaN, 1e999 and lone surrogates, which Python's json reads and writes.
    items = []
    for line, text in zip(lines, texts, strict=True):
        try:
            item = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise _invalid(name, line, error) from None
        items.append(_record(name, line, item, text))
    return items


@cache
def _decoder(names: Names) -> Callable[[str], Item]:
    # A TypedDict makes msgspec check the other fields without building them.
    if names is None or not all(re.fullmatch(r"[\w .-]+", name) for name in names):
        return Decoder(dict).decode
    build: Any = TypedDict
    return Decoder(build("Part", dict.fromkeys(names, Any), total=False)).decode


def read_values(name: str, blocks: Iterator[str], newline: str, flat: bool) -> Iterator[Batch]:
    """Objects in arrays or on their own, however they are spread over lines.

    With `flat`, each is put on one line.
    """
    lines: list[int] = []
    texts: list[str] = []
    items: list[Item] = []
    size = 0
    for line, text, item in _Scanner(name, blocks).records():
        lines.append(line)
        texts.append((_BREAK.sub(" ", text.lstrip()) if flat else text) + newline)
        items.append(item)
        size += len(text)
        if len(items) == BATCH or size > _BATCH_TEXT:
            yield Batch.of(name, lines, texts, items)
            lines, texts, items, size = [], [], [], 0
    yield Batch.of(name, lines, texts, items)


class _Scanner:
    def __init__(self, name: str, blocks: Iterator[str]) -> None:
        self._name = name
        self._blocks = blocks
        self._text = ""
        self._at = 0
        self._line = 1
        self._in_array = False

    def records(self) -> Iterator[tuple[int, str, Item]]:
        while True:
            text, at = self._text, self._at
            start = _GAP.match(text, at).end()  # type: ignore[union-attr]
            try:
                item, end = _decode_at(text, start)
            except json.JSONDecodeError as error:
                cut_short = error.pos > len(text) - 16 or error.msg.startswith("Unterminated")
                if cut_short and self._read_on():
                    continue
                if start == len(text):
                    break
                raise _invalid(self._name, self._line_of(error.pos), error) from None
            except (ValueError, RecursionError) as error:
                raise _invalid(self._name, self._line_of(start), error) from None
            gap = self._cross(start)
            indent = gap[len(gap.rstrip(" \t")) :] if "\n" in gap else ""
            record = text[start:end]
            yield self._line, indent + record, _record(self._name, self._line, item, record)
            self._at, self._line = end, self._line + record.count("\n")
        last = self._line
        self._cross(start)
        if self._in_array:
            raise broken(self._name, last, "the array is not closed. If it is whole, add the `]`.")

    def _cross(self, end: int) -> str:
        """Move over what stands between two records. Appended runs leave `][` there."""
        gap = self._text[self._at : end]
        for bracket in re.finditer(r"[\[\]]", gap) if "[" in gap or "]" in gap else ():
            if self._in_array == (bracket[0] == "["):
                raise broken(
                    self._name,
                    self._line_of(self._at + bracket.start()),
                    f"unexpected `{bracket[0]}`. A feed is an array of objects: mend the brackets.",
                )
            self._in_array = not self._in_array
        self._line += gap.count("\n")
        return gap

    def _line_of(self, position: int) -> int:
        return self._line + self._text.count("\n", self._at, position)

    def _read_on(self) -> bool:
        """At least double the unread text, so that a long record is scanned only a few times."""
        parts = [self._text[self._at :]]
        wanted = len(parts[0])
        for block in self._blocks:
            parts.append(block)
            if (wanted := wanted - len(block)) < 0:
                break
        if len(parts) > 1:
            self._text, self._at = "".join(parts), 0
        return len(parts) > 1


def _record(name: str, line: int, value: Any, text: str) -> Item:
    if not isinstance(value, dict):
        shown = text.strip()[:40]
        raise broken(name, line, f'{shown} is no JSON object. A record looks like {{"id": 1}}.')
    return value


def _invalid(name: str, line: int, error: Exception) -> InputError:
    problem = str(error)
    if isinstance(error, json.JSONDecodeError):
        near = error.doc[max(error.pos - 20, 0) : error.pos + 20].strip()
        problem = f"{error.msg.removesuffix(' at')}, near {near!r}"
    return broken(name, line, f"broken JSON ({problem}). Mend or remove the record.")
