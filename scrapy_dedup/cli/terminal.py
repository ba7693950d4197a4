"""Text for people at a terminal: messages and progress on stderr, and times."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from scrapy_dedup.files.escaping import printable as printable

_UNITS = (("d", 86_400), ("h", 3_600), ("m", 60))


def say(message: str) -> None:
    """Write a message to stderr. Users' text in it cannot steer the terminal."""
    print(*map(printable, message.split("\n")), sep="\n", file=sys.stderr)


def counted(count: int, noun: str) -> str:
    """Such as "1 record" and "1,200 records"."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun}s"


@contextmanager
def progress(unit: str, total: int | None = None) -> Iterator[Callable[[int], object]]:
    """A function that advances a bar. The bar shows only on a terminal, and only if work lasts."""
    if not sys.stderr.isatty():
        yield lambda count: None
        return

    from tqdm import tqdm  # slow to import

    class Bar(tqdm):  # type: ignore[type-arg]
        monitor_interval = 0  # no thread, which would keep workers from being forked

    with Bar(total=total, unit=unit, unit_scale=True, delay=0.5, leave=False) as bar:
        yield bar.update


def timestamp(microseconds: int | None) -> str | None:
    """A time in microseconds as ISO 8601 in UTC, to the second."""
    if microseconds is None:
        return None
    return datetime.fromtimestamp(microseconds // 1_000_000, UTC).isoformat()


def local_time(microseconds: int) -> str:
    """A time in microseconds as a person reads it, such as "2026-05-01 09:30"."""
    return f"{datetime.fromtimestamp(microseconds // 1_000_000):%Y-%m-%d %H:%M}"


def ago(then: int | None, now: int) -> str:
    """A time in microseconds as a person reads it, such as "2026-05-01 09:30 (3h ago)"."""
    if then is None:
        return "never"
    age = max(now - then, 0) // 1_000_000
    moment = local_time(then)
    for unit, seconds in _UNITS:
        if age >= 2 * seconds:
            return f"{moment} ({age // seconds}{unit} ago)"
    return f"{moment} ({age}s ago)"
