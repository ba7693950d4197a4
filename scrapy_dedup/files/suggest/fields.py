"""Two samples of one site as columns of codes, one column for each path."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from scrapy_dedup.files.records import Item
from scrapy_dedup.identity import normalizers, paths
from scrapy_dedup.identity.canonical import encode

_STEPS = ("url", "spaces", "nfkc", "casefold", "text", "unordered")
_URL = re.compile(r"\s*(https?://|/)\S+\s*")
_MOST_FIELDS = 200
_ITEMS_FOR_PATHS = 4_000
_ID_NAMES = [
    re.compile(r"(?i)(url|link|href)$"),
    re.compile(r"[a-z]I[dD]$|(?i:(^|[^a-z])(key|code|ref|slug)$)"),
    re.compile(r"(?i)(^|[^a-z])(unique.?id|[gu]?u?id|sku|asin|isbn|ean|gtin|doi)$"),
]
"""From the least to the most like an identifier."""


class Field:
    """The values at one path, old then new, under the normalisers that make more of them meet.

    The first `split` values are the old ones.
    """

    def __init__(self, path: str, values: list[Any], split: int) -> None:
        self.path = path
        self.values = values
        self.raw_codes = _codes(values)
        """Equal values have equal codes. A blank one has 0."""
        self.codes = self.raw_codes
        """The same, after `steps`."""
        self.steps: list[str] = []
        self.holds_urls = any(map(is_url, values[:100]))
        self._find_steps(split)
        counts = Counter(self.codes).values()
        self.weight = 1 - sum((count / len(values)) ** 2 for count in counts)
        """How seldom two records agree here by chance."""
        self.promise = id_likeness(path)
        self.is_identifier = bool(self.promise) or self.holds_urls

    def _find_steps(self, split: int) -> None:
        values = self.values
        old = set(self.codes[:split])
        new = set(self.codes[split:])
        for step in _STEPS:
            if old <= new or new <= old:
                return
            if step == "url" and not self.holds_urls:
                continue
            if step == "unordered" and "*" in self.path:
                continue  # it would sort within each member, not the members
            _, change = normalizers.build(self.path, step)
            changed = list(map(change, values))
            if changed == values:
                continue
            codes = _codes(changed)
            if len(set(codes[:split]).intersection(codes[split:])) > len(old & new):
                values = changed
                self.codes = codes
                self.steps.append(step)
                old = set(codes[:split])
                new = set(codes[split:])


def fields_of(old: list[Item], new: list[Item]) -> list[Field]:
    """The commonest paths of two samples."""
    items = old + new
    found: Counter[str] = Counter()
    for item in items[:: len(items) // _ITEMS_FOR_PATHS + 1]:
        found.update(_leaves(item, ""))
    return [
        Field(path, [paths.get(item, path) for item in items], len(old))
        for path, _ in found.most_common(_MOST_FIELDS)
    ]


def id_likeness(path: str) -> int:
    """How much a name sounds like an identifier's, from 0 to 3."""
    return max((rank for rank, name in enumerate(_ID_NAMES, 1) if name.search(path)), default=0)


def is_url(value: Any) -> bool:
    """Whether `value` is a web address, or the path of one."""
    return isinstance(value, str) and bool(_URL.fullmatch(value))


def _codes(values: list[Any]) -> list[int]:
    forms = values
    if not {str, int, type(None)}.issuperset(map(type, values)):
        forms = [None if paths.is_blank(value) else encode(value) for value in values]
    codes = {form: code for code, form in enumerate(dict.fromkeys(forms), 1)}
    for form in filter(paths.is_blank, codes):
        if not isinstance(form, bytes):
            codes[form] = 0
    return list(map(codes.__getitem__, forms))


def _leaves(value: dict[str, Any], prefix: str) -> Iterator[str]:
    for name, member in value.items():
        if not name or member is None:
            continue
        if isinstance(member, dict):
            yield from _leaves(member, f"{prefix}{name}.")
        elif not isinstance(member, list):
            yield prefix + name
        elif member and isinstance(member[0], dict):
            yield from _leaves(member[0], f"{prefix}{name}.*.")
        elif member:
            yield prefix + name
