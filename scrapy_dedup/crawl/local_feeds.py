"""Keeping a feed file's recorded items readable: they will not come again."""

import errno
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime
from functools import partial
from itertools import count
from pathlib import Path
from typing import IO, Any

from scrapy.extensions.feedexport import FileFeedStorage

from scrapy_dedup.crawl import feed_files, internals
from scrapy_dedup.log import logger

_TRIES_TO_SHARE = 20


class LocalFeeds:
    """Prepares each feed file as it is opened, and holds a lock on it while it is written."""

    def __init__(self, *, sets_aside: bool) -> None:
        self._sets_aside = sets_aside

    def protect(self, storage: FileFeedStorage, options: Mapping[str, Any]) -> None:
        if internals.overwrites(storage) or internals.appends(storage):
            internals.wrap(storage, "open", partial(self._open, storage, options))

    def _open(
        self,
        storage: FileFeedStorage,
        options: Mapping[str, Any],
        open_feed: Callable[[Any], IO[bytes]],
        spider: Any,
    ) -> IO[bytes]:
        wanted = Path(storage.path)
        if wanted.exists() and not wanted.is_file():  # a device or a pipe
            return open_feed(spider)
        # Whole lines can be appended by any number of runs at once.
        is_plain_lines = options["format"] in feed_files.JSON_LINES and not options.get(
            "postprocessing"
        )
        may_share = is_plain_lines and internals.appends(storage)
        wanted.parent.mkdir(parents=True, exist_ok=True)
        for path in _names_like(wanted):
            guard: IO[bytes] = path.open("ab")
            if _lock(guard, exclusive=True):
                guard = self._prepare(path, guard, storage, options)
                if may_share:
                    _share(guard)
                break
            if may_share and _share(guard):
                break
            guard.close()
        if path != wanted:
            logger.warning("Another run is writing %s, so this one writes %s.", wanted, path)
            storage.path = str(path)
        internals.wrap(storage, "store", partial(_store_and_unlock, guard))
        return open_feed(spider)

    def _prepare(
        self, path: Path, guard: IO[bytes], storage: FileFeedStorage, options: Mapping[str, Any]
    ) -> IO[bytes]:
        """Make the file safe to write. Returns the open file that holds the lock on it."""
        if internals.appends(storage):
            # What an unknown plugin has made of the lines cannot be told.
            if not options.get("postprocessing") or feed_files.is_compressed(path):
                _remove_torn_end(path, options["format"])
            return guard
        if not self._sets_aside or not feed_files.holds_items(path):
            return guard
        aside = _free_name(path)
        guard.close()
        _move(path.resolve(), aside)
        logger.info("%s held items that will not come again. It is now %s.", path, aside)
        guard = path.open("ab")
        _lock(guard, exclusive=True)
        return guard


def _store_and_unlock(guard: IO[bytes], store: Callable[[Any], Any], file: Any) -> Any:
    with guard:
        return store(file)


def _remove_torn_end(path: Path, feed_format: str) -> None:
    """What a killed run left half written would make the next items unreadable."""
    whole = feed_files.whole_length(path, feed_format)
    if whole == path.stat().st_size:
        return
    with path.open("r+b") as file:
        if feed_files.only_lacks_line_break(file, whole, feed_format):
            file.write(b"\n")
            return
        torn = _free_name(path, ".torn")
        file.seek(whole)
        with torn.open("xb") as rest:
            shutil.copyfileobj(file, rest)
        file.truncate(whole)
    logger.warning("A run was killed while it wrote %s. Its torn end is now in %s.", path, torn)


def _names_like(path: Path) -> Iterator[Path]:
    """out.json, out-2.json, out-3.json and so on."""
    yield path
    stem, dot, suffixes = path.name.partition(".")
    for number in count(2):
        yield path.with_name(f"{stem}-{number}{dot}{suffixes}")


def _free_name(path: Path, suffix: str = "") -> Path:
    """Such as out.json.20270104T130000, for when the file was last written, in UTC."""
    written = datetime.fromtimestamp(path.stat().st_mtime, UTC)
    name = f"{path.name}.{written:%Y%m%dT%H%M%S}"
    aside = path.with_name(name + suffix)
    numbers = count(2)
    while aside.exists():
        aside = path.with_name(f"{name}-{next(numbers)}{suffix}")
    return aside


def _move(path: Path, aside: Path) -> None:
    try:
        path.rename(aside)
    except OSError as error:
        if error.errno not in (errno.EBUSY, errno.EXDEV):
            raise
        shutil.copy2(path, aside)  # the file is a mount of its own, as in a container
    with aside.open("r+b") as file:
        os.fsync(file.fileno())


def _share(file: IO[bytes]) -> bool:
    """Another run that appends has the file to itself only for a moment, to check its end."""
    for _ in range(_TRIES_TO_SHARE):
        if _lock(file, exclusive=False):
            return True
        time.sleep(0.01)
    return False


def _lock(file: IO[bytes], *, exclusive: bool) -> bool:
    """Return False if another run has the file. Where there are no locks, none has."""
    if sys.platform == "win32":
        return True
    import fcntl

    kind = fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, BlockingIOError)
    return True
