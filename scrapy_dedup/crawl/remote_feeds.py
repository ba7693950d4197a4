"""Refusing a remote feed that would replace an earlier run's items. It cannot be set aside."""

import re
from collections.abc import Mapping
from hashlib import blake2b
from typing import Any
from urllib.parse import urlparse

from scrapy.extensions.feedexport import FeedSlot
from scrapy.settings import BaseSettings

from scrapy_dedup.crawl.internals import HAS_FEED_MODES
from scrapy_dedup.engine.ledger import Ledger
from scrapy_dedup.errors import ConfigError
from scrapy_dedup.history.urls import redact

_OVERWRITE_BY_DEFAULT = ("s3", "gs", "ftp", "ftps")
_NOT_REMOTE = ("", "file", "stdout")
_PLACEHOLDER = re.compile(r"%\((\w+)\)")
_NOTE = "remote feeds"
_REMEMBERED = 1_000


class RemoteFeeds:
    """Raises ConfigError for a feed whose name is the same on every run."""

    def __init__(self, settings: BaseSettings) -> None:
        feeds = {str(uri): options for uri, options in settings.getdict("FEEDS").items()}
        if settings["FEED_URI"]:
            feeds.setdefault(str(settings["FEED_URI"]), {})
        fixed = {"name", "batch_id"}
        self._unsure: set[str] = set()
        """Feeds whose names only may change from run to run, as with %(date)s."""
        for uri, options in feeds.items():
            placeholders = set(_PLACEHOLDER.findall(uri))
            has_own_params = options.get("uri_params") or settings["FEED_URI_PARAMS"]
            if not _overwrites(uri, options, settings):
                continue
            if not placeholders or (placeholders <= fixed and not has_own_params):
                raise _refusal(uri, "would replace the last run's file")
            if has_own_params or not placeholders & {"time", "batch_time"}:
                self._unsure.add(uri)
        self._used: list[str] = []
        self._slots: list[FeedSlot] = []

    def load(self, ledger: Ledger) -> None:
        """Learn the names that earlier runs have filled. Blocks."""
        if self._unsure:
            self._used = ledger.note(_NOTE, list)

    def check(self, slot: FeedSlot) -> None:
        if slot.uri_template in self._unsure:
            if _digest(slot.uri) in self._used:
                raise _refusal(slot.uri, "would replace the file of an earlier run")
            self._slots.append(slot)

    def save(self, ledger: Ledger) -> None:
        """Note the names that this run has filled. Blocks."""
        filled = [_digest(slot.uri) for slot in self._slots if slot.itemcount]
        if filled:
            ledger.write_note(_NOTE, [*self._used, *filled][-_REMEMBERED:])


def _overwrites(uri: str, options: Mapping[str, Any], settings: BaseSettings) -> bool:
    scheme = urlparse(uri).scheme
    if scheme in _NOT_REMOTE or len(scheme) == 1:  # one letter is a drive
        return False
    mode = None
    if options.get("overwrite") is not None:
        mode = "overwrite" if options["overwrite"] else "append"
    if HAS_FEED_MODES:
        mode = options.get("mode") or mode or settings["FEED_MODE"]
    elif scheme in ("s3", "gs"):  # these could not append yet
        return True
    if mode is None:
        return scheme in _OVERWRITE_BY_DEFAULT
    return bool(mode == "overwrite")


def _digest(uri: str) -> str:
    """A URI may hold a password, so only this is stored."""
    return blake2b(uri.encode(), digest_size=8).hexdigest()


def _refusal(uri: str, problem: str) -> ConfigError:
    return ConfigError(
        f"The feed {redact(uri)} {problem}, whose items will not come again. Put %(time)s in its "
        "name. If something takes each file away before the next run, set "
        "DEDUP_PROTECT_FEEDS = False."
    )
