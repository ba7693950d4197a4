"""Notice a file without quoting, in which two stray quotes have swallowed cells or rows."""

import re
from collections.abc import Sequence

from scrapy_dedup.files.reading.csv_dialect import Dialect

REMEDY = "If this file does not put cells in quotes, add --quoting none."
_INCH_MARK = re.compile(rb'\d"(?!")')


def swallows_rows(
    record: Sequence[bytes], block: Sequence[bytes], dialect: Dialect, width: int
) -> bool:
    """Whether the lines of `record`, one of those in `block`, are more likely rows of their own.

    The record is one that spans lines, or has fewer cells than the header's `width`.
    """
    delimiter = dialect.delimiter.encode()
    fits = [line.count(delimiter) + 1 == width for line in record if line.strip()]
    if not fits or not fits[0] or not fits[-1]:
        return False
    if dialect.delimiter == "\t" and width > 1:
        return True  # text hardly ever holds tabs
    # An address on two lines can hold the right number of commas by chance.
    has_inch_mark = bool(_INCH_MARK.search(record[-1]))
    if not all(fits) or not (has_inch_mark or (len(fits) > 2 and width > 1)):
        return False
    opening = delimiter + b'"'
    quoting = (line for line in block if line.startswith(b'"') or opening in line)
    return all(line in record for line in quoting)
