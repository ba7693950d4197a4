"""Messages and progress, on stderr."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """One line of users' text, with whatever could steer a terminal spelled out."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def say(message: str) -> None:
    print(*map(printable, message.split("\n")), sep="\n", file=sys.stderr)


@contextmanager
def progress(unit: str, total: int | None = None) -> Iterator[Callable[[int], object]]:
    """A function that advances a bar. The bar shows only on a terminal, and only if work lasts."""
    if not sys.stderr.isatty():
        yield lambda count: None
        return

    from tqdm import tqdm  # slow to import

    with tqdm(total=total, unit=unit, unit_scale=True, delay=0.5, leave=False) as bar:
        yield bar.update
