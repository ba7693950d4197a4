"""What makes two items the same."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from hashlib import blake2b
from itertools import chain
from typing import Any

from scrapy_dedup.errors import ConfigError, ItemError, closest
from scrapy_dedup.identity import functions, normalizers, paths
from scrapy_dedup.identity.canonical import encode, encode_flat
from scrapy_dedup.identity.items import as_dict

FINGERPRINT_SIZE = 16
DIGEST_SIZE = 8
ON_MISSING = ("all-fields", "empty", "error")

# No MessagePack value starts with this byte, so a whole item never equals another's key.
_INCOMPLETE = b"\xc1"

_Step = str | Callable[[Any], Any]
_Edit = tuple[str, Callable[[Any], Any]]


class Rule:
    """Turns items into fingerprints. See docs/identity.md for the arguments.

    Raises ConfigError for a bad argument; the methods raise ItemError for a bad item.
    """

    def __init__(
        self,
        *,
        fields: Iterable[str] | None = None,
        exclude: Iterable[str] | None = None,
        normalize: Mapping[str, _Step | Sequence[_Step]] | None = None,
        key: _Step | None = None,
        on_missing: str = "all-fields",
        watch: Iterable[str] | None = None,
    ) -> None:
        self.fields = _paths(fields)
        self.exclude = _paths(exclude)
        self.watch = _paths(watch)
        self.on_missing = on_missing
        if self.fields == ("*",):
            self.fields = ()
        steps = _steps(normalize or {})
        self._key: Callable[[Any], Any] | None = None
        key_name = None
        if key:
            key_name, self._key = functions.load(key, "The key function")
        self.selective = bool(self.fields or self._key)
        """Whether the key is less than the whole item."""
        self._check()

        self.spec: dict[str, Any] = {
            part: value
            for part, value in {
                "fields": sorted(self.fields),
                "key": key_name,
                "exclude": sorted(self.exclude),
                "normalize": {path: [name for name, _ in steps[path]] for path in steps},
                "watch": sorted(self.watch),
            }.items()
            if value
        }
        """The parts that a history belongs to, as JSON data."""

        self._everywhere = [("", change) for _, change in steps.pop("*", [])]
        self._changes = [(path, change) for path in steps for _, change in steps[path]]
        self._whole_edits = self._edits([""], self.exclude)
        self._as_it_is = not (self.selective or self._whole_edits)
        self._key_edits = self._edits(self.fields, self.exclude)
        self._watched = [path for path in self.watch if path != "*"]
        # Naming a path in `watch` outweighs excluding it from the key.
        inside = [path for path in self.exclude if not _covers([path], self._watched)]
        self._watch_edits = self._edits(self._watched, inside)

    def fingerprint(self, item: Any) -> bytes:
        """The 16 bytes that identify `item`."""
        return self.identify(item)[0][:FINGERPRINT_SIZE]

    def identify(self, item: Any) -> tuple[bytes, str | None]:
        """The item's identity, and the part of its key that is missing, if any.

        An identity is the fingerprint followed, if the rule watches, by a digest of the
        watched values.
        """
        values, missing = (item, None) if self._as_it_is else self.compared(item)
        data = encode(values)
        if missing and self.on_missing == "all-fields":
            data = _INCOMPLETE + data
        identity = blake2b(data).digest()[:FINGERPRINT_SIZE]
        if self.watch:
            identity += blake2b(encode(self.watched(item))).digest()[:DIGEST_SIZE]
        return identity, missing

    def identify_flat(self, records: list[dict[str, Any]]) -> list[bytes] | None:
        """A short cut for files: the identities of flat records that are just their whole key."""
        if not self._as_it_is:
            fields = {*self.fields} - {"*"}
            if self._key_edits or self.watch or not fields or len(fields) < len(self.fields):
                return None
            if {*map(len, records)} != {len(fields)} or {*chain.from_iterable(records)} != fields:
                return None
        if (encoded := encode_flat(records)) is None:
            return None
        values = chain.from_iterable(map(dict.values, records))
        if self.fields and not all(map(str.strip, map(str, values))):
            return None
        return [blake2b(data).digest()[:FINGERPRINT_SIZE] for data in encoded]

    def compared(self, item: Any) -> tuple[Any, str | None]:
        """The values behind the fingerprint, and the part of the key that is missing, if any."""
        if not self.selective:
            return self.whole(item), None
        values, missing = self._select_key(item)
        if missing is None or self.on_missing == "empty":
            return values, missing
        if self.on_missing == "error":
            raise ItemError(self.explain_gap(item, missing))
        return self.whole(item), missing

    def whole(self, item: Any) -> Any:
        """The item less the excluded paths, normalised."""
        return _apply(item, self._whole_edits) if self._whole_edits else item

    def watched(self, item: Any) -> list[Any]:
        """The values whose change lets a known item through again."""
        view = _apply(item, self._watch_edits)
        named = {path: paths.get(view, path) for path in self._watched}
        return [named, self.whole(item) if "*" in self.watch else None]

    def identify_part(self, part: Any) -> bytes | None:
        """The identity of any item that has `part`, or None if `part` does not settle it."""
        if not self.selective or "*" in self.watch:
            return None
        if any(paths.is_blank(paths.get(part, path)) for path in self.watch):
            return None
        try:
            identity, missing = self.identify(part)
        except ItemError:
            return None
        return None if missing else identity

    def explain_gap(self, item: Any, missing: str) -> str:
        """Say what an item's key lacks, and what the item has."""
        gap = "The key function gave nothing" if self._key else f"{missing!r} is missing or empty"
        return f"{gap} in an item with the fields {closest(missing, paths.names(item))}."

    def __str__(self) -> str:
        return describe(self.spec)

    def _select_key(self, item: Any) -> tuple[Any, str | None]:
        if self._key:
            key = _apply(self._key(item), self._everywhere)
            parts = key if isinstance(key, tuple) and key else [key]
            return key, "key" if any(map(paths.is_blank, parts)) else None
        view = _apply(item, self._key_edits) if self._key_edits else item
        fields = as_dict(view) or view
        values, missing = {}, None
        for path in self.fields:
            value = values[path] = paths.get(fields, path)
            if not missing and paths.is_blank(value):
                missing = path
        return values, missing

    def _edits(self, selected: Sequence[str], excluded: Sequence[str]) -> list[_Edit]:
        """The changes that bear on the `selected` paths ("" is the whole item), in order."""

        def reached(path: str) -> bool:
            return any(not chosen or paths.overlap(path, chosen) for chosen in selected)

        outermost = [path for path in selected if not _covers({*selected} - {path}, [path])]
        return [
            *((path.removesuffix(".*"), lambda _: None) for path in excluded if reached(path)),
            *((path, change) for path in sorted(outermost) for _, change in self._everywhere),
            *((path, change) for path, change in self._changes if reached(path)),
        ]

    def _check(self) -> None:
        if self.on_missing not in ON_MISSING:
            raise ConfigError(f"on_missing is {self.on_missing!r}. Use {', '.join(ON_MISSING)}.")
        if self.fields and self._key:
            raise ConfigError("a key function takes the place of the fields. Give only one.")
        if "*" in self.exclude:
            raise ConfigError("excluding '*' would make all items the same. Name the paths.")
        for path in self.fields:
            if _covers(self.exclude, [path]):
                raise ConfigError(f"{path!r} is both selected and excluded. Keep one of the two.")
        if self.watch and not self.selective and not _covers(self.exclude, self.watch):
            raise ConfigError(
                "all fields are the key, so a watched change would look like a new item. "
                "Select the fields that identify an item."
            )


def describe(spec: Mapping[str, Any]) -> str:
    """A rule's `spec` in words."""
    words = [f"key {spec['key']}" if "key" in spec else ", ".join(spec.get("fields", ()))]
    words[0] = words[0] or "all fields"
    if "exclude" in spec:
        words[0] += f" except {', '.join(spec['exclude'])}"
    words += [f"{path} as {'+'.join(names)}" for path, names in spec.get("normalize", {}).items()]
    if "watch" in spec:
        words.append(f"watching {', '.join(spec['watch'])}")
    return (f"{spec['class']}: " if "class" in spec else "") + "; ".join(words)


def _paths(value: Iterable[str] | None) -> tuple[str, ...]:
    """Checked paths, from a list or from text with commas."""
    if isinstance(value, str):
        value = [path.strip() for path in value.split(",") if path.strip()]
    if value is not None and (not isinstance(value, Iterable) or isinstance(value, Mapping)):
        raise ConfigError(f"{value!r} is no list of paths. Write, say, ['url', 'seller.id'].")
    listed = list(value or ())
    for path in listed:
        if not isinstance(path, str) or not path:
            raise ConfigError(f"{path!r} is no path. Write, say, 'url' or 'seller.id'.")
    return tuple(dict.fromkeys(listed))


def _steps(normalize: Any) -> dict[str, list[tuple[str, normalizers.Normalizer]]]:
    if not isinstance(normalize, Mapping):
        raise ConfigError(f"{normalize!r} does not map paths to normalisers, as {{'url': 'url'}}.")
    steps = {}
    # Inner paths first, so that a list is sorted after its members are normalised.
    for path in sorted(_paths(list(normalize)), reverse=True):
        names = normalize[path]
        if isinstance(names, str):
            names = [name.strip() for name in names.split(",")]
        listed = names if isinstance(names, list | tuple) else [names]
        steps[path] = [normalizers.build(path, name) for name in listed]
    return steps


def _covers(outer: Iterable[str], inner: Sequence[str]) -> bool:
    """Whether any of the `inner` paths is, or lies within, one of the `outer` ones."""
    return any(f"{path}.".startswith(f"{parent}.") for parent in outer for path in inner)


def _apply(item: Any, edits: list[_Edit]) -> Any:
    for path, change in edits:
        try:
            item = paths.edit(item, path, change)
        except ItemError as error:
            raise ItemError(f"Cannot normalise {path or '*'!r}: {error}") from error.__cause__
    return item
