"""Carrying entries over from an earlier rule, so that nothing floods and nothing new is hidden."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from scrapy_dedup.engine import kept
from scrapy_dedup.engine.aliases import Origins, padded_identity
from scrapy_dedup.engine.histories import companions, mark_as_used
from scrapy_dedup.engine.keeper import Keeper
from scrapy_dedup.engine.ledger import Ledger
from scrapy_dedup.engine.plan import Plan
from scrapy_dedup.errors import ItemError
from scrapy_dedup.history.base import SHAPE_SIZE, Entry, History, batched
from scrapy_dedup.history.store import Store
from scrapy_dedup.identity import paths
from scrapy_dedup.identity.record import Record
from scrapy_dedup.identity.rule import DIGEST_SIZE, FINGERPRINT_SIZE, Rule


class Migration:
    """Entries keep their times. Running it twice does no harm.

    Where a newly watched path was not kept, an entry gets a digest of the paths that were. A crawl
    compares those, and the entry takes on the full digest once its item is seen unchanged.
    """

    def __init__(self, store: Store, source: History, target: History, plan: Plan) -> None:
        self.carried = 0
        self.left = 0
        self._source = source
        self._target = target
        self._rule = plan.rule
        self._store = store
        self._ledger = Ledger(store, source.namespace)
        self._has_same_key = _key_parts(source.spec) == _key_parts(plan.spec)
        self._kept_paths: dict[bytes, list[str]] = {}
        self._partial_watch: list[str] | None = None
        self._partial_rule: Rule | None = None

    def steps(self) -> Iterator[int]:
        """Do the work. Each step yields how many entries it looked at."""
        latest = max((entry.delivered for entry in self._source.scan()), default=0)
        parts = self._parts()
        for entries in batched(self._source.scan()):
            details = self._source.details([entry.fingerprint for entry in entries])
            pairs = [(self._carry(*pair), pair[1]) for pair in zip(entries, details, strict=True)]
            carried = [(entry, data) for entry, data in pairs if entry]
            if carried:
                self._note_origins(latest)
                self._target.put([entry for entry, _ in carried], [data for _, data in carried])
            renamed = {
                old.fingerprint: new.fingerprint
                for old, (new, _) in zip(entries, pairs, strict=True)
                if new
            }
            _carry_listings(parts, renamed)
            self.carried += len(carried)
            self.left += len(entries) - len(carried)
            yield len(entries)

    def _parts(self) -> list[tuple[History, History]]:
        """What each part of the site lists under the old rule, and where that goes."""
        parts = []
        for old in companions(self._store, self._source, "part"):
            new = self._store.history(old.namespace, {**old.spec, "of": [self._target.id]})
            mark_as_used(new)
            parts.append((old, new))
        return parts

    def _carry(self, entry: Entry, details: bytes) -> Entry | None:
        kept_paths = self._paths_in(details)
        key_paths = self._rule.fields or ["*"]
        has_key = _covers(kept_paths, key_paths)
        if self._has_same_key and not (has_key and _covers(kept_paths, self._rule.watch)):
            return entry._replace(digest=self._earlier_digest(entry))
        if not has_key:
            return None
        values = kept.unpack(details).values
        if isinstance(values, dict):
            values = Record(values)
        try:
            identity = self._identify(values, kept_paths)
        except ItemError:
            return None
        if identity is None:
            return None
        fingerprint = entry.fingerprint if self._has_same_key else identity[:FINGERPRINT_SIZE]
        return entry._replace(fingerprint=fingerprint, digest=identity[FINGERPRINT_SIZE:])

    def _earlier_digest(self, entry: Entry) -> bytes:
        if not self._rule.watch:
            return b""
        self._partial_watch = list(self._source.spec.get("watch", ()))
        return entry.digest.ljust(DIGEST_SIZE, b"\0")

    def _identify(self, values: Any, kept_paths: list[str]) -> bytes | None:
        identity, missing = self._rule.identify(values)
        if missing and "*" not in kept_paths and not self._has_same_key:
            return None
        if _covers(kept_paths, self._rule.watch):
            return identity
        known = [path for path in self._rule.watch if _covers(kept_paths, [path])]
        if "*" in self._rule.watch:
            known = kept_paths
        if self._partial_rule is None:
            self._partial_watch = known
            self._partial_rule = self._rule.watching(known)
        if not _covers(kept_paths, self._partial_rule.watch):
            return None
        return padded_identity(self._partial_rule, values)

    def _paths_in(self, details: bytes) -> list[str]:
        shape = details[:SHAPE_SIZE]
        if shape not in self._kept_paths:
            self._kept_paths[shape] = self._ledger.note(Keeper.note_name(shape), list)
        return self._kept_paths[shape]

    def _note_origins(self, latest: int) -> None:
        name = Origins.note_name(self._target.id)
        noted = self._ledger.note(name, Origins)
        inherited = self._ledger.note(Origins.note_name(self._source.id), Origins)
        origins = Origins(dict(noted.feeds), noted.migrated_until, noted.migrated_watch)
        for form, times in inherited.feeds.items():
            origins.feeds[form] = sorted({*times, *noted.feeds.get(form, ())})
        if self._partial_watch is not None:
            origins.migrated_until = latest
            origins.migrated_watch = self._partial_watch
        if origins != noted:
            self._ledger.write_note(name, origins)


def _carry_listings(parts: list[tuple[History, History]], renamed: dict[bytes, bytes]) -> None:
    """Or an item that leaves the site just now would never be gone."""
    for old, new in parts:
        listed = old.get(list(renamed)) if renamed else []
        if listed:
            new.put([entry._replace(fingerprint=renamed[entry.fingerprint]) for entry in listed])


def _key_parts(spec: Mapping[str, Any]) -> dict[str, Any]:
    return {part: value for part, value in spec.items() if part not in ("watch", "class")}


def _covers(kept_paths: list[str], needed: Sequence[str]) -> bool:
    return "*" in kept_paths or all(paths.is_within(path, kept_paths) for path in needed)
