"""Properties of the canonical form, and of the set that holds a run's fingerprints."""

import datetime as dt
from decimal import Decimal
from fractions import Fraction
from hashlib import blake2b
from itertools import product
from random import Random

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

from scrapy_dedup import Rule
from scrapy_dedup.identity import fingerprints
from scrapy_dedup.identity.canonical import encode
from scrapy_dedup.identity.fingerprints import FingerprintSet

seeded = settings(max_examples=200, derandomize=True, database=None, deadline=None)


def trees(leaves, keys):
    return st.recursive(
        leaves | st.frozensets(keys, max_size=3),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
        max_leaves=8,
    )


text = st.text(st.characters(exclude_categories=[]), max_size=4)
wide = trees(
    st.one_of(
        st.none(),
        st.booleans(),
        st.integers(),
        st.floats(),
        st.decimals(),
        text,
        st.binary(max_size=3),
        st.dates(),
        st.datetimes(dt.datetime(1, 1, 2), timezones=st.sampled_from([None, dt.UTC])),
        st.uuids(),
    ),
    text | st.integers(),
)
# So few leaves that near misses are common.
narrow = trees(
    st.sampled_from([None, True, 0, 1, 1.0, 0.5, Decimal("0.5"), "", "1", "a", b"a", 2**70]),
    st.sampled_from(["", "a", "1", 1]),
)


def meaning(value):
    """What the manual says a value counts as, worked out with no encoding."""
    if isinstance(value, dict):
        pairs = ((meaning(k), meaning(v)) for k, v in value.items() if v is not None)
        return dict, frozenset(pairs)
    if isinstance(value, list):
        return list, tuple(map(meaning, value))
    if isinstance(value, frozenset):
        return set, frozenset(map(meaning, value))
    if type(value) in (int, float, Decimal):
        if not Decimal(value).is_finite():
            return "nan" if Decimal(value).is_nan() else float(value)
        return Fraction, Fraction(str(value) if type(value) is float and value % 1 else value)
    return type(value), value


def respell(value, random):
    """The same data, written another way."""
    if isinstance(value, dict):
        pairs = [(key, respell(member, random)) for key, member in value.items()]
        return dict(random.sample([*pairs, ("optional", None)], len(pairs) + 1))
    if isinstance(value, list):
        return random.choice([list, tuple])(respell(member, random) for member in value)
    if type(value) is int:
        return Decimal(f"{value}.00")
    if type(value) is float:
        return Decimal(value if value.is_integer() else repr(value))
    if isinstance(value, dt.datetime) and value.tzinfo:
        return value.astimezone(dt.timezone(-dt.timedelta(hours=5)))
    return set(value) if isinstance(value, frozenset) else value


@seeded
@given(wide, st.integers())
def test_equal_data_has_equal_bytes(value, seed):
    assert encode(respell(value, Random(seed))) == encode(value)


@seeded
@given(st.lists(narrow | wide, min_size=6, max_size=6))
def test_bytes_are_equal_exactly_when_the_data_is(values):
    pairs = {(encode(value), meaning(value)) for value in values}
    assert len(pairs) == len({data for data, _ in pairs}) == len({sense for _, sense in pairs})


@seeded
@given(wide)
def test_a_value_has_the_same_bytes_beside_a_rare_one(value):
    assert encode([value, 2**70]) == b"\x92" + encode(value) + encode(2**70)
    msgspec.msgpack.decode(encode(value))


RULES = [
    *(Rule(fields=fields) for fields in ([], ["a"], ["a", "a.b"], ["a", "*"])),
    Rule(exclude=["a"]),
    Rule(fields=["b", "a"]),
    Rule(key=len),
    Rule(fields=["a"], watch=["a.b"]),
    Rule(fields=["a"], normalize={"*": "casefold"}),
]


def test_identifying_in_bulk_agrees_with_the_rule():
    values = ["X", " ", " N/A", "\ud800", 0, 7, 2**70, 1.0, True, None, [], {"b": 1}]
    records = [
        dict(zip(names, row, strict=True))
        for names in (["a"], ["b"], ["a", "a.b"], ["a.b", "a"], ["a", "*"])
        for row in product(values, repeat=len(names))
    ]
    for rule, record in product(RULES, records):
        for batch in ([record], [{"a": "X"}, record]):
            identities, gaps = zip(*map(rule.identify, batch), strict=True)
            incomplete = [index for index, gap in enumerate(gaps) if gap]
            assert rule.identify_all(batch) == (list(identities), incomplete)


@seeded
@given(st.dictionaries(st.sampled_from("abc"), narrow | wide | st.just("N/A")))
def test_the_short_cuts_for_simple_rules_hash_the_compared_values(item):
    rule = Rule(fields=["a", "b"], watch=["c"], on_missing="empty")
    key, missing = rule.compared(item)
    fingerprint = blake2b(encode(key)).digest()[:16]
    digest = blake2b(encode(rule.watched(item))).digest()[:8]
    assert rule.identify(item) == (fingerprint + digest, missing)


def test_the_fingerprint_set_behaves_as_a_set_while_it_grows(monkeypatch):
    monkeypatch.setattr(fingerprints, "_START", 64)
    random, packed, plain = Random(0), FingerprintSet(), set()
    pool = [random.randbytes(16) for _ in range(300_000)]
    for fingerprint in random.choices(pool, k=500_000):
        if fingerprint[0] < 8 and random.random() < 0.5:
            packed.discard(fingerprint)
            plain.discard(fingerprint)
        else:
            assert packed.add(fingerprint + b"a digest") == (fingerprint not in plain)
            plain.add(fingerprint)
    assert len(packed) == len(plain)


def test_the_bulk_methods_of_the_fingerprint_set_agree_with_add(monkeypatch):
    monkeypatch.setattr(fingerprints, "_START", 4)
    random = Random(1)
    bulk = FingerprintSet()
    single = FingerprintSet()
    pool = [random.randbytes(16) for _ in range(5000)]
    for size in range(150):
        batch = [each + b"a digest" * (size % 2) for each in random.choices(pool, k=size)]
        assert bulk.add_all(batch) == list(map(single.add, batch))
    assert len(bulk) == len(single)
    assert bulk.has_all(pool) == [not bulk.add(each) for each in pool]
