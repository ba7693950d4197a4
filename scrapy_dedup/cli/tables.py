"""Rows of text, in columns."""

from collections.abc import Sequence

from scrapy_dedup.cli.terminal import printable


def print_table(rows: Sequence[Sequence[str]], alignments: str) -> None:
    """`alignments` has a "<" or a ">" for each column."""
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = zip(row, alignments, widths, strict=True)
        print("  ".join(f"{cell:{align}{width}}" for cell, align, width in cells).rstrip())
