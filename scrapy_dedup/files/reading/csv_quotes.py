"""Notice a file without quoting, in which two stray quotes have swallowed cells or rows."""

import re
from collections.abc import Sequence

from scrapy_dedup.files.reading.csv_dialect import Dialect
from scrapy_dedup.files.records import InputError, error_at

_REMEDY = "If this file does not put cells in quotes, add --quoting none."
_INCH_MARK = re.compile(rb'\d"(?!")')


def broken_quotes(source: str, line: int, problem: str) -> InputError:
    """The error for a row that the csv module cannot read."""
    advice = f"Close the quotes, and double any within a cell. {_REMEDY}"
    return error_at(source, line, f"broken CSV ({problem}). {advice}")


def stray_quotes(source: str, line: int, record: Sequence[bytes]) -> InputError:
    """The error for a record that seems to be several rows."""
    return error_at(
        source,
        line,
        f"a quote here is closed on line {line + len(record) - 1}, which joins cells that seem to "
        f"be separate. {_REMEDY} If it does, add --quoting standard.",
    )


def check_header(
    source: str, line: int, header: Sequence[bytes], dialect: Dialect, quoting: str | None
) -> None:
    """Refuse a header whose quotes may have swallowed the rows below it."""
    if len(header) == 1:
        return
    split = dialect.split(header)
    if split.problem:
        raise broken_quotes(source, line, split.problem)
    width = header[0].count(dialect.delimiter.encode()) + 1
    if not quoting and swallows_rows(header, header, dialect, width):
        raise stray_quotes(source, line, header)


def swallows_rows(
    record: Sequence[bytes], block: Sequence[bytes], dialect: Dialect, width: int
) -> bool:
    """Whether the lines of `record`, one of those in `block`, are more likely rows of their own.

    The record is one that spans lines, or has fewer cells than the header's `width`.
    """
    delimiter = dialect.delimiter.encode()
    lines = [line for line in record if line.strip()]
    widths = [line.count(delimiter) + 1 for line in lines]
    if len(lines) > 1 and delimiter == b"\t" and width > 1:
        # Text holds tabs only as indentation. Rows may have lost their empty last cells.
        holds_tabs = sum(widths) - len(widths) >= width
        could_be_rows = min(widths[0], widths[-1]) > 1 and max(widths) <= width
        is_indented = all(line.startswith((b"\t", b" ")) for line in lines[1:])
        return holds_tabs and could_be_rows and not is_indented
    if set(widths) != {width}:
        return False
    if delimiter == b"\t" and width > 1:
        return True
    # An address on two lines can hold the right number of commas by chance.
    has_inch_mark = bool(_INCH_MARK.search(record[-1]))
    if not has_inch_mark and (len(lines) <= 2 or width == 1):
        return False
    opening = delimiter + b'"'
    quoting = (line for line in block if line.startswith(b'"') or opening in line)
    return all(line in record for line in quoting)
