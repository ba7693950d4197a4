"""Two samples of one site as columns of codes, and the fields that pair their records best."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrapy_dedup.files.records import Item
from scrapy_dedup.identity import normalizers, paths
from scrapy_dedup.identity.canonical import encode

VOLATILE = 0.8
"""A field that differs in this share of the pairs changes on every run."""

_STEPS = ("url", "spaces", "nfkc", "casefold", "text", "unordered")
_URL = re.compile(r"\s*(https?://|/)\S+\s*")
_MAX_FIELDS = 200
_MAX_KEY = 4
_CLOSE = 0.9
_ID_NAMES = [
    re.compile(r"(?i)(^|[^a-z])(unique.?id|[gu]?u?id|sku|asin|isbn|ean|gtin|doi)$"),
    re.compile(r"[a-z]I[dD]$|(?i:(^|[^a-z])(key|code|ref|slug)$)"),
    re.compile(r"(?i)(url|link|href)$"),
]
_Codes = NDArray[np.intp]


class Field:
    """The values at one path, old then new, under the normalisers that make more of them meet."""

    def __init__(self, path: str, values: list[Any], split: int) -> None:
        self.path = path
        self.values = values
        self.raw = self.codes = _codes(values)
        """Equal values have equal codes. A blank one has 0."""
        self.steps: list[str] = []
        for step in _STEPS:
            old, new = set(self.codes[:split].tolist()), set(self.codes[split:].tolist())
            if old <= new or new <= old:
                break
            if step == "url" and not any(map(is_url, values[:100])):
                continue
            if step == "unordered" and "*" in path:
                continue  # it would sort within each member, not the members
            changed = list(map(normalizers.build(path, step)[1], values))
            if changed == values:
                continue
            codes = _codes(changed)
            if len(np.intersect1d(codes[:split], codes[split:])) > len(old & new):
                values, self.codes = changed, codes
                self.steps.append(step)
        shares = np.bincount(self.codes) / len(values)
        self.weight = float(1 - (shares**2).sum())
        """How little two records agree here by chance."""
        self.promising = max(
            (3 - at for at, name in enumerate(_ID_NAMES) if name.search(path)), default=0
        )
        """How much the name sounds like an identifier."""


@dataclass(frozen=True)
class Pairing:
    """The records that `key` finds in both samples."""

    key: tuple[Field, ...]
    old: _Codes
    new: _Codes
    score: float
    """The number of pairs, each counted by how well its records agree."""
    merged: int
    """The records that share their key with a different one in the same sample."""

    def differ(self, codes: _Codes) -> NDArray[np.bool_]:
        return np.not_equal(codes[self.old], codes[self.new])


def fields_of(old: list[Item], new: list[Item]) -> list[Field]:
    items = old + new
    found = Counter(path for item in items for path in _leaves(item, ""))
    return [
        Field(path, [paths.get(item, path) for item in items], len(old))
        for path, _ in found.most_common(_MAX_FIELDS)
    ]


def best_pairing(fields: Sequence[Field], split: int) -> Pairing | None:
    """Start from the best field, add others while that tells more records apart, then prune."""
    usable = [field for field in fields if np.mean(field.codes != 0) >= _CLOSE]
    best = _choose([_pair((field,), fields, split) for field in usable])
    if best is None:
        return None
    while best.merged and len(best.key) < _MAX_KEY:
        wider = [_pair((*best.key, f), fields, split) for f in usable if f not in best.key]
        better = _choose([p for p in wider if p.merged < best.merged], best.score)
        if better is None:
            break
        best = better
    for field in best.key[:-1]:
        fewer = _pair(tuple(f for f in best.key if f is not field), fields, split)
        if fewer.merged <= best.merged and fewer.score >= best.score:
            best = fewer
    return best


def is_url(value: Any) -> bool:
    return isinstance(value, str) and bool(_URL.fullmatch(value))


def _choose(pairings: list[Pairing], least: float = 0) -> Pairing | None:
    """Of those that score about the best, the one that merges least and is best named."""
    top = max([least, *(pairing.score for pairing in pairings)])
    close = [pairing for pairing in pairings if pairing.score >= _CLOSE * top > 0]
    return min(close, key=lambda p: (p.merged, -p.key[-1].promising, -p.score), default=None)


def _pair(key: tuple[Field, ...], fields: Sequence[Field], split: int) -> Pairing:
    codes = key[0].codes
    for field in key[1:]:
        joint = np.unique(codes * len(codes) + field.codes, return_inverse=True)[1] + 1
        codes = np.where((codes != 0) & (field.codes != 0), joint, 0)
    shared, old, new = np.intersect1d(codes[:split], codes[split:], return_indices=True)
    old, new = old[shared != 0], new[shared != 0] + split
    # Each record's first copy in its own sample.
    sided = codes * 2 + (np.arange(len(codes)) >= split)
    _, firsts, groups = np.unique(sided, return_index=True, return_inverse=True)
    first = firsts[groups]
    agreement, merged = np.zeros(len(old)), np.zeros(len(codes), dtype=bool)
    for field in fields:
        equal = field.codes[old] == field.codes[new]
        agreement += equal * field.weight
        if len(old) and 1 - equal.mean() < VOLATILE:
            merged |= field.codes != field.codes[first]
    agreement /= sum(field.weight for field in fields) or 1
    # A position in a list pairs every record, but with a stranger. The power discounts that.
    score = float((agreement**4).sum()) or len(old) * 1e-9
    return Pairing(key, old, new, score, int((merged & (codes != 0)).sum()))


def _codes(values: list[Any]) -> _Codes:
    codes: dict[Any, int] = {None: 0}
    forms = (
        None if paths.is_blank(value) else value if type(value) is str else encode(value)
        for value in values
    )
    return np.array([codes.setdefault(form, len(codes)) for form in forms])


def _leaves(value: Any, prefix: str) -> Iterator[str]:
    if isinstance(value, dict):
        for name, member in value.items():
            if name:
                yield from _leaves(member, f"{prefix}{name}.")
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        yield from _leaves(value[0], f"{prefix}*.")
    elif value is not None and value != []:
        yield prefix[:-1]
