import random
from itertools import permutations

import pytest

from tests.files.conftest import save

OLD = [
    {"id": 1, "price": 5, "shop": {"name": "A", "seen": 1}},
    {"id": 2, "price": 9, "shop": {"name": "B", "seen": 1}},
    {"id": 3, "price": 1, "shop": {"name": "C", "seen": 1}},
]
NEW = [
    {"id": 4, "price": 2, "shop": {"name": "D", "seen": 2}},
    {"shop": {"seen": 2, "name": "c"}, "price": 1.0, "id": 3, "note": None},
    {"id": 1, "price": 7, "shop": {"name": "A", "seen": 2}},
    {"id": 1, "price": 7, "shop": {"name": "A", "seen": 2}},
]


@pytest.fixture
def diff(run):
    save("old.jl", OLD)
    save("new.jl", NEW)
    return lambda flags, status=0: run(f"diff old.jl new.jl {flags}", status)


def test_json_has_status_item_and_changes(diff):
    result = diff("--fields id --exclude shop.seen --json")
    assert result.items == [
        {"status": "new", "item": NEW[0]},
        {"status": "gone", "item": OLD[1]},
        {"status": "changed", "item": NEW[1], "changes": {"shop.name": {"old": "C", "new": "c"}}},
        {"status": "changed", "item": NEW[2], "changes": {"price": {"old": 5, "new": 7}}},
    ]
    assert result.err == "1 new, 1 gone, 2 changed.\n"


@pytest.mark.parametrize(
    "flags",
    [
        "--watch price",
        "--exclude shop.seen --normalize shop.name=casefold",
        "--watch '*' --exclude shop",
    ],
)
def test_the_rule_decides_what_is_a_change(diff, flags):
    assert diff(f"--fields id {flags}").out.splitlines()[2:] == [
        'changed {"id": 1}',
        "        price: 5 -> 7",
    ]


def test_without_a_key_nothing_is_changed_and_a_hint_says_why(diff):
    assert "3 new, 3 gone, 0 changed.\nWithout --fields" in diff("").err


def test_a_mistyped_key_is_an_error(diff):
    assert "no record has 'idd'" in diff("--fields idd", 1).err


def test_fields_that_come_go_or_change_type_are_changes(run):
    save("old.jl", [{"id": 1, "a": 1, "b": True, "c": "1", "nan": float("nan")}])
    save("new.jl", [{"id": 1, "b": 1, "c": 1, "d": [], "nan": float("nan")}])
    (found,) = run("diff old.jl new.jl --fields id --json").items
    assert sorted(found["changes"]) == ["a", "b", "c", "d"]


def test_tables_compare_by_column_name(run):
    save("old.csv", "sku,price\n007,5\n8,1\n")
    save("new.csv", "Price;SKU\n1;8\n6;007\n")
    assert run("diff old.csv new.csv --fields sku").out == (
        'changed {"sku": "007"}\n        price: "5" -> "6"\n'
    )


def test_text_is_short_shows_the_change_and_cannot_steer_the_terminal(run):
    save("old.jl", [{"id": 1, "\x1b[2J": "x" * 900 + "before\x9b"}])
    save("new.jl", [{"id": 1, "\x1b[2J": "x" * 900 + "after"}])
    out = run("diff old.jl new.jl --fields id").out
    assert "xbefore" in out
    assert "xafter" in out
    assert len(out) < 200
    assert out.replace("\n", "").isprintable()


@pytest.mark.parametrize("flags", ["", "--watch price"])
@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("S,10 M,12", []),
        ("S,10 M,12 M,12", []),
        ("S,10 M,9", [("changed", "M", "12", "9")]),
        ("S,10 M,10", [("changed", "M", "12", "10")]),
        ("S,12 M,10", [("changed", "M", "12", "10"), ("changed", "S", "10", "12")]),
        ("S,10 M,12 L,12", [("new", "L")]),
        ("S,10 M,9 L,14", [("changed", "M", "12", "9"), ("new", "L")]),
        ("M,9", [("changed", "M", "12", "9"), ("gone", "S")]),
    ],
)
def test_every_record_under_a_key_counts_in_any_order(run, flags, rows, expected):
    def summary(found):
        price = found.get("changes", {}).get("price", {})
        return (found["status"], found["item"]["size"], *price.values())

    save("old.csv", "sku,size,price\nT1,S,10\nT1,M,12\n")
    for order in permutations(rows.split()):
        save("new.csv", "sku,size,price\n" + "".join(f"T1,{row}\n" for row in order))
        found = run(f"diff old.csv new.csv --fields sku --json {flags}").items
        assert sorted(map(summary, found)) == expected


@pytest.mark.parametrize("count", [6, 80])
def test_the_differences_turn_the_old_records_into_the_new_ones(run, count):
    chance = random.Random(count)
    everything = [(key, a, b) for key in (1, 2) for a in range(12) for b in range(12)]
    old, new = (set(chance.sample(everything, 2 * count)) for _ in range(2))
    for name, records in (("old.jl", old), ("new.jl", new)):
        save(name, [dict(zip("kab", record, strict=True)) for record in records])
    result = run("diff old.jl new.jl --fields k --json")
    for found in result.items:
        before = found["item"] | {p: c["old"] for p, c in found.get("changes", {}).items()}
        if found["status"] != "new":
            old.remove(tuple(before.values()))
        if found["status"] != "gone":
            old.add(tuple(found["item"].values()))
    assert old == new
    assert "share a key" in result.err


def test_long_numbers_are_compared_and_shown_with_all_their_digits(run):
    save("old.jl", '{"id": 1, "at": [1712345678.123456789]}\n')
    save("new.jl", '{"id": 1, "at": [1712345678.123456788]}\n')
    out = run("diff old.jl new.jl --fields id --json").out
    assert '{"old": [1712345678.123456789], "new": [1712345678.123456788]}' in out
    assert "[1712345678.123456789] -> " in run("diff old.jl new.jl --fields id").out
