"""Text for people at a terminal: messages and progress on stderr, and times."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_UNITS = (("d", 86_400), ("h", 3_600), ("m", 60))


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


def timestamp(microseconds: int | None) -> str | None:
    if microseconds is None:
        return None
    return datetime.fromtimestamp(microseconds // 1_000_000, UTC).isoformat()


def ago(then: int | None, now: int) -> str:
    """A time in microseconds as a person reads it, such as "2026-05-01 09:30 (3h ago)"."""
    if then is None:
        return "never"
    age = max(now - then, 0) // 1_000_000
    unit, size = next((pair for pair in _UNITS if age >= 2 * pair[1]), ("s", 1))
    return f"{datetime.fromtimestamp(then // 1_000_000):%Y-%m-%d %H:%M} ({age // size}{unit} ago)"
