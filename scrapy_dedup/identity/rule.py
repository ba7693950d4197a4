"""What makes two items the same."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from hashlib import blake2b
from itertools import repeat
from operator import add, itemgetter
from typing import Any

from scrapy_dedup.errors import ConfigError, IncompleteKeyError, ItemError, closest
from scrapy_dedup.identity import edits, functions, paths, placeholders
from scrapy_dedup.identity.arguments import Steps, read_normalizers, read_paths
from scrapy_dedup.identity.canonical import encode, encode_all, encode_simple
from scrapy_dedup.identity.items import as_dict
from scrapy_dedup.identity.placeholders import is_placeholder
from scrapy_dedup.identity.specs import describe

FINGERPRINT_SIZE = 16
DIGEST_SIZE = 8
ON_MISSING = ("all-fields", "empty", "error")

# No MessagePack value starts with this byte, so a whole item never equals another's key.
_INCOMPLETE = b"\xc1"

_Function = str | Callable[[Any], Any]


class Rule:
    """Decides which items are the same, by turning each one into a fingerprint.

    With no arguments it compares all fields, exactly as they are. It never changes an item.
    A path is a field's name, or leads into a field: "seller.id", "images.0", "offers.*.price".

    Args:
        fields: The paths that identify an item, in any order. They are its *key*.
        exclude: Paths that are not compared, also inside selected fields.
        normalize: For each path, one normaliser or a list of them. Each is a built-in name such
            as "strip" or "url", a function, or a function's import path. "*" is the whole item.
        key: A function that returns an item's key, or its import path. It replaces `fields`.
        on_missing: What happens to an item whose key is incomplete. "all-fields" compares the
            whole item, "empty" compares the key with its gap, and "error" raises ItemError.
        watch: Paths whose change lets a known item through again. "*" is the whole item.

    Attributes:
        fields, exclude, watch: The paths, as tuples.
        on_missing: As given.
        selective: Whether the key is less than the whole item.
        spec: The parts that a history belongs to, as JSON data.

    Raises:
        ConfigError: An argument is not valid, or two of them contradict each other.

    Example:
        >>> rule = Rule(fields=["url"], normalize={"url": "url"})
        >>> first = {"url": "https://shop.example/tea", "views": 10}
        >>> later = {"url": "https://shop.example/tea?utm_source=mail", "views": 90}
        >>> rule.fingerprint(first) == rule.fingerprint(later)
        True
    """

    def __init__(
        self,
        *,
        fields: Iterable[str] | None = None,
        exclude: Iterable[str] | None = None,
        normalize: Mapping[str, _Function | Sequence[_Function]] | None = None,
        key: _Function | None = None,
        on_missing: str = "all-fields",
        watch: Iterable[str] | None = None,
    ) -> None:
        self.fields = read_paths(fields)
        if self.fields == ("*",):
            self.fields = ()
        self.exclude = read_paths(exclude)
        self.watch = read_paths(watch)
        self.on_missing = on_missing
        self._normalize = normalize
        self._key = key
        steps = read_normalizers(normalize or {})
        key_name = None
        self._key_function: Callable[[Any], Any] | None = None
        if key:
            key_name, self._key_function = functions.load(key, "The key function")
        self.selective = bool(self.fields or key)
        self._check()
        self.spec = self._make_spec(key_name, steps)

        self._whole_edits = edits.plan([edits.WHOLE_ITEM], self.exclude, steps)
        if key:
            self._key_edits = edits.plan([edits.WHOLE_ITEM], [], {"*": steps.get("*", [])})
        else:
            self._key_edits = edits.plan(self.fields, self.exclude, steps)
        self._watched_paths = [path for path in self.watch if path != "*"]
        # Naming a path in `watch` outweighs excluding it from the key.
        unwatched = [path for path in self.exclude if not self._holds_watched(path)]
        self._watch_edits = edits.plan(self._watched_paths, unwatched, steps)

        # The commonest rules have short cuts, as they run for every item of a crawl.
        self._compares_item_as_it_is = not self.selective and not self._whole_edits
        self._has_simple_key = _are_names(self.fields)
        self._has_simple_watch = _are_names(self.watch) and not self._watch_edits

    def __str__(self) -> str:
        return describe(self.spec)

    def watching(self, watch: Iterable[str]) -> "Rule":
        """This rule with other watched paths."""
        return Rule(
            fields=self.fields,
            exclude=self.exclude,
            normalize=self._normalize,
            key=self._key,
            on_missing=self.on_missing,
            watch=watch,
        )

    def fingerprint(self, item: Any) -> bytes:
        """The 16 bytes that identify `item`. Raises ItemError as `identify` does."""
        identity, _ = self.identify(item)
        return identity[:FINGERPRINT_SIZE]

    def identify(self, item: Any) -> tuple[bytes, str | None]:
        """The item's identity, and the part of its key that is missing, if any.

        An identity is the fingerprint followed, if the rule watches, by a digest of the
        watched values.

        Raises:
            ItemError: A compared value has no stable form, one of the rule's functions raised,
                or the key is incomplete and `on_missing` is "error".
        """
        data = None
        missing = None
        if self._compares_item_as_it_is:
            data = encode(item)
        elif self._has_simple_key:
            data = self._encode_simple_key(item)
        if data is None:
            values, missing = self.compared(item)
            data = encode(values)
            if missing and self.on_missing == "all-fields":
                data = _INCOMPLETE + data
        identity = _fingerprint(data)
        if self.watch:
            identity += self._digest(item)
        return identity, missing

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
        if missing:
            return None
        return identity

    def identify_all(self, records: list[dict[str, Any]]) -> tuple[list[bytes], list[int]]:
        """`identify` for many plain dicts: their identities, and which have an incomplete key.

        It is about twice as quick, as it takes each step for all records at once.
        """
        encoded = self._encode_all_keys(records)
        if encoded is None:
            results = list(map(self.identify, records))
            incomplete = [index for index, (_, missing) in enumerate(results) if missing]
            return [identity for identity, _ in results], incomplete
        identities = _fingerprints(encoded)
        if self.watch:
            identities = list(map(add, identities, map(self._digest, records)))
        return identities, []

    def compared(self, item: Any) -> tuple[Any, str | None]:
        """The values behind the fingerprint, and the part of the key that is missing, if any."""
        if not self.selective:
            return self.whole(item), None
        if self._key_function:
            key, missing = self._call_key(self._key_function, item)
        else:
            key, missing = self._select_key(item)
        if missing is None or self.on_missing == "empty":
            return key, missing
        if self.on_missing == "error":
            raise IncompleteKeyError(self.explain_gap(item, missing))
        return self.whole(item), missing

    def whole(self, item: Any) -> Any:
        """The item less the excluded paths, normalised."""
        return edits.apply(item, self._whole_edits)

    def watched(self, item: Any) -> list[Any]:
        """The values whose change lets a known item through again.

        They are `[{path: value}, whole]`, where `whole` is None unless "*" is watched.
        """
        view = edits.apply(item, self._watch_edits)
        named = {path: paths.get(view, path) for path in self._watched_paths}
        if "*" in self.watch:
            return [named, self.whole(item)]
        return [named, None]

    def explain_gap(self, item: Any, missing: str) -> str:
        """Say what an item's key lacks, and which fields the item has."""
        value = paths.get(item, missing)
        if self._key_function:
            gap = "The key function gave nothing or a placeholder"
        elif _is_written_placeholder(value):
            gap = f"{missing!r} is only the placeholder {value!r}"
        else:
            gap = f"{missing!r} is missing or empty"
        return f"{gap} in an item with the fields {closest(missing, paths.names(item))}."

    def _call_key(self, function: Callable[[Any], Any], item: Any) -> tuple[Any, str | None]:
        result = function(item)
        key = result
        if self._key_edits:
            key = edits.apply(result, self._key_edits)
            if _is_written_placeholder(result):
                return key, "key"
        parts = (key,)
        if isinstance(key, tuple) and key:
            parts = key
        if _find_gap(parts) is None:
            return key, None
        return key, "key"

    def _select_key(self, item: Any) -> tuple[Any, str | None]:
        view = item
        if self._key_edits:
            view = edits.apply(item, self._key_edits)
        view = as_dict(view) or view
        key = {}
        for path in self.fields:
            key[path] = paths.get(view, path)
        gap = _find_gap(key.values())
        if gap is not None:
            return key, self.fields[gap]
        # A normaliser may have disguised a placeholder, as "slice:0:3" does with "undefined".
        if self._key_edits and self._has_placeholder_key(item):
            return key, self.fields[0]
        return key, None

    def _has_placeholder_key(self, item: Any) -> bool:
        """Whether each selected field holds a placeholder before it is normalised."""
        return all(_is_written_placeholder(paths.get(item, path)) for path in self.fields)

    def _encode_simple_key(self, item: Any) -> bytes | None:
        """The encoded key, or None if a part is blank or a placeholder."""
        fields = as_dict(item)
        if fields is None:
            return None
        if self._key_edits:
            if is_placeholder(fields.get(self.fields[0])):
                return None
            fields = as_dict(edits.apply(fields, self._key_edits)) or {}
        key = {}
        encode_key = encode_simple
        for name in self.fields:
            value = fields.get(name)
            if type(value) is str:
                if value.strip().lower() in placeholders.WORDS:
                    return None
            elif type(value) is not int:
                if is_placeholder(value):
                    return None
                encode_key = encode
            key[name] = value
        return encode_key(key)

    def _digest(self, item: Any) -> bytes:
        return blake2b(self._encode_watched(item)).digest()[:DIGEST_SIZE]

    def _encode_watched(self, item: Any) -> bytes:
        if self._has_simple_watch:
            fields = as_dict(item)
            if fields is not None:
                named = {name: fields.get(name) for name in self.watch}
                return encode([named, None])
        return encode(self.watched(item))

    def _encode_all_keys(self, records: list[dict[str, Any]]) -> list[bytes] | None:
        """The encoded key of each record, or None if any record needs a closer look."""
        if self._compares_item_as_it_is:
            return encode_all(records, map(dict.values, records))
        if not self._has_simple_key or self._key_edits:
            return None
        columns = [list(map(dict.get, records, repeat(name))) for name in self.fields]
        if any(map(placeholders.has_placeholder, columns)):
            return None
        keys = records
        if set(map(len, records)) != {len(self.fields)}:
            rows = zip(*columns, strict=True)
            named_rows = map(zip, repeat(self.fields), rows)
            keys = list(map(dict, named_rows))
        return encode_all(keys, columns)

    def _holds_watched(self, path: str) -> bool:
        return any(paths.is_within(watched, [path]) for watched in self._watched_paths)

    def _make_spec(self, key_name: str | None, steps: Steps) -> dict[str, Any]:
        parts = {
            "fields": sorted(self.fields),
            "key": key_name,
            "exclude": sorted(self.exclude),
            "normalize": {path: [name for name, _ in steps[path]] for path in steps},
            "watch": sorted(self.watch),
        }
        return {part: value for part, value in parts.items() if value}

    def _check(self) -> None:
        if self.on_missing not in ON_MISSING:
            raise ConfigError(
                f"{self.on_missing!r} is not a valid on_missing. "
                f"Use one of {', '.join(ON_MISSING)}."
            )
        if self.fields and self._key_function:
            raise ConfigError("a key function takes the place of the fields. Give only one.")
        if "*" in self.exclude:
            raise ConfigError("excluding '*' would make all items the same. Name the paths.")
        for path in self.fields:
            if paths.is_within(path, self.exclude):
                raise ConfigError(f"{path!r} is both selected and excluded. Keep one of the two.")
        watches_excluded = any(paths.is_within(path, self.exclude) for path in self.watch)
        if self.watch and not self.selective and not watches_excluded:
            raise ConfigError(
                "all fields are the key, so a watched change would look like a new item. "
                "Select the fields that identify an item."
            )


def _fingerprint(data: bytes) -> bytes:
    return blake2b(data).digest()[:FINGERPRINT_SIZE]


def _fingerprints(encoded: list[bytes]) -> list[bytes]:
    """`_fingerprint` of each, with no Python call between the steps."""
    digests = map(blake2b.digest, map(blake2b, encoded))
    return list(map(itemgetter(slice(FINGERPRINT_SIZE)), digests))


def _find_gap(parts: Collection[Any]) -> int | None:
    """The position of the part that makes a key incomplete, or None if it is complete.

    One blank part is a gap. A placeholder is a gap only if all parts are, because beside a real
    value "NA" may well be Namibia.
    """
    doubtful = 0
    for part in parts:
        if is_placeholder(part):
            doubtful += 1
    if not doubtful:
        return None
    for position, part in enumerate(parts):
        if paths.is_blank(part):
            return position
    if doubtful == len(parts):
        return 0
    return None


def _is_written_placeholder(value: Any) -> bool:
    """Whether `value` is a placeholder and not just blank. A normaliser may fill in a blank."""
    return is_placeholder(value) and not paths.is_blank(value)


def _are_names(selected: Sequence[str]) -> bool:
    """Whether there are paths, and each is just the name of a top-level field."""
    return bool(selected) and all(map(paths.is_name, selected))
