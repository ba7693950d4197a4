"""A short cut for the usual block: check that each line is a whole row, and pick some columns.

The csv module builds every cell, though a command mostly needs one or two. A pattern does this in
half the time. It accepts only lines that the csv module reads in the same way.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from operator import itemgetter

from scrapy_dedup.files.reading.blocks import Block
from scrapy_dedup.files.reading.csv_dialect import Dialect

_WRITTEN_OUT = 8
"""Up to this many cells in a row are quicker to match as copies than as a repetition."""


def pick_columns(
    block: Block, dialect: Dialect, width: int, positions: Sequence[int]
) -> dict[int, list[str]] | None:
    """The cells at `positions`, or None unless each line is one row of `width` cells."""
    positions = tuple(sorted(set(positions)))
    if not block.data.endswith(b"\n"):
        return None
    # The last match takes all that is not a row. The added character makes sure there is one.
    rows = _pattern(dialect, width, positions).findall(block.data.decode() + ".")
    rows.pop()
    # Each row ends a line. So if there are as many, none has run on into the next line.
    if len(rows) != len(block.lines):
        return None
    if len(positions) == 1:
        columns = [rows]
    else:
        columns = [list(map(itemgetter(group), rows)) for group in range(len(positions))]
    if dialect.quoted:
        columns = list(map(_unquoted, columns))
    return dict(zip(positions, columns, strict=True))


@lru_cache(maxsize=16)
def _pattern(dialect: Dialect, width: int, positions: tuple[int, ...]) -> re.Pattern[str]:
    delimiter = re.escape(dialect.delimiter)
    space = " *+" if dialect.spaced else ""

    def cell(position: int) -> str:
        is_last = position == width - 1
        text = rf"[^{delimiter}\r\n]*+" if is_last else f"[^{delimiter}]*+"
        if dialect.quoted:
            text = f'"[^"]*+"(?:"[^"]*+")*|(?!"){text}'
        group = f"({text})" if position in positions else f"(?:{text})"
        return space + group + (r"\r?\n" if is_last else delimiter)

    parts = []
    start = 0
    for position in sorted({*positions, width - 1}):
        skipped = position - start
        if skipped > _WRITTEN_OUT:
            parts.append(f"(?:{cell(start)}){{{skipped}}}")
        else:
            parts.append(cell(start) * skipped)
        parts.append(cell(position))
        start = position + 1
    return re.compile("".join(parts) + "|.+", re.DOTALL)


def _unquoted(cells: list[str]) -> list[str]:
    if '"' not in "".join(cells):
        return cells
    return [cell[1:-1].replace('""', '"') if cell[:1] == '"' else cell for cell in cells]
