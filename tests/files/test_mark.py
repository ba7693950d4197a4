import json
import random
import subprocess
import sys
from collections import defaultdict
from itertools import combinations

import pytest
from rapidfuzz import fuzz

from tests.files.conftest import save

LOANS = (
    "amount,term\n30000,60\n30000,60\n15000,60\n15000,60\n15000,36\n18000,60\n12000,60\n12000,60\n"
)


def groups(records):
    """The positions in each group."""
    found = defaultdict(list)
    for at, record in enumerate(records):
        assert record["is_unique"] in (("false", False) if record["group_id"] else ("true", True))
        if record["group_id"]:
            found[record["group_id"]].append(at)
    return sorted(found.values())


def test_loans(run):
    save("loans.csv", LOANS)
    result = run("mark loans.csv --fields amount,term")
    assert groups(result.rows) == [[0, 1], [2, 3], [6, 7]]
    assert [line.rsplit(",", 2)[0] for line in result.out.split()] == LOANS.split()
    assert result.err == "8 records: 2 unique, 6 in 3 groups.\n"


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--within amount=3000", [[2, 3, 4, 5, 6, 7], [0, 1]]),
        ("--within amount=2999", [[0, 1], [2, 3, 4], [6, 7]]),
        ("--within amount=3000 --fields term", [[0, 1], [2, 3, 5, 6, 7]]),
        ("--within amount=3000 --exclude amount", [[0, 1], [2, 3, 5, 6, 7]]),
        ("--match \"int(a['amount']) == 2 * int(b['amount'])\"", [[0, 1, 2, 3, 4]]),
        ("--fields amount --match \"a['term'] != b['term']\"", [[2, 3, 4]]),
    ],
)
def test_near_loans(run, flags, expected):
    save("loans.csv", LOANS)
    assert groups(run(f"mark loans.csv {flags}").rows) == sorted(expected)


@pytest.mark.parametrize("flags", ["--fields term", "--within amount=3000", "--match 'a == b'"])
def test_group_ids_do_not_depend_on_the_order(run, flags):
    header, *rows = LOANS.split()
    save("a.csv", LOANS)
    save("b.csv", "\n".join([header, *reversed(rows)]))
    forwards = run(f"mark a.csv {flags}").rows
    assert groups(forwards)
    assert forwards == run(f"mark b.csv {flags}").rows[::-1]


def test_a_gap_of_exactly_the_tolerance_matches(run):
    values = [0.1, 0.4, 1.1, "1.4", 2, "2.3000000000000000001", 10**30, 10**30 + 1, None, ""]
    save("a.jl", [{"v": value} for value in values])
    assert groups(run("mark a.jl --within v=0.3").items) == [[0, 1], [2, 3]]


def test_a_score_of_exactly_the_threshold_matches(run):
    names = ["abcdefghij", "abcdefghiX", "123456789", "12345678900", "", "", "ABCDEFGHIJ"]
    save("a.jl", [{"name": name} for name in names])
    assert groups(run("mark a.jl --similar name=90").items) == [[0, 1], [2, 3]]
    assert groups(run("mark a.jl --similar name=91").items) == []
    assert groups(run("mark a.jl --similar name=100 --normalize name=casefold").items) == [[0, 6]]


CONDITIONS = {
    "--fields k": lambda a, b: a["k"] == b["k"],
    "--within x=2": lambda a, b: abs(a["x"] - b["x"]) <= 2,
    "--within y=40": lambda a, b: abs(a["y"] - b["y"]) <= 40,
    "--similar t=85": lambda a, b: fuzz.ratio(a["t"], b["t"]) >= 85,
    "--similar u=60": lambda a, b: fuzz.ratio(a["u"], b["u"]) >= 60,
    "--match \"a['u'] in b['u']\"": lambda a, b: a["u"] in b["u"] or b["u"] in a["u"],
}


@pytest.mark.parametrize("chosen", ["1", "3", "01", "12", "03", "23", "34", "014", "25", "035"])
def test_groups_are_the_connected_matches(run, monkeypatch, chosen):
    monkeypatch.setattr("scrapy_dedup.files.near.linking.FEWEST_ROWS", 16)
    monkeypatch.setattr("scrapy_dedup.files.near.linking.MOST_ROWS", 32)
    monkeypatch.setattr("scrapy_dedup.files.near.linking.MOST_COLUMNS", 50)
    chance = random.Random(chosen)

    def word(low, high):
        return "".join(chance.choices("abcd", k=chance.randint(low, high)))

    items = [
        {
            "k": n % 3,
            "x": chance.randrange(900),
            "y": chance.randrange(900),
            "t": word(3, 8),
            "u": word(2, 6),
        }
        for n in range(300)
    ]
    flags = [list(CONDITIONS)[int(digit)] for digit in chosen]
    members = {at: {at} for at in range(len(items))}
    for one, other in combinations(members, 2):
        if all(CONDITIONS[flag](items[one], items[other]) for flag in flags):
            joined = members[one] | members[other]
            members.update(dict.fromkeys(joined, joined))
    expected = sorted(
        sorted(group) for at, group in members.items() if at == min(group) != max(group)
    )
    save("a.jl", items)
    assert len(expected) > 1
    assert groups(run(f"mark a.jl {' '.join(flags)}").items) == expected


def test_json_records_keep_their_text(run):
    save("a.json", '[{"p": 1.50, "s": "}"},\n{ },\n{"s":"}","p":1.5}]')
    out = run("mark a.json").out
    assert groups(json.loads(out)) == [[0, 2]]
    assert '{"p": 1.50, "s": "}", "is_unique": false' in out


def test_a_field_of_the_same_name_is_not_overwritten(run):
    save("a.csv", "group_id,n\n7,1\n")
    assert "--prefix" in run("mark a.csv", 1).err
    assert (
        run("mark a.csv --prefix dup_").out == "group_id,n,dup_is_unique,dup_group_id\n7,1,true,\n"
    )


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        ("--within name=1", 1, "a.jl, line 1: 'name' is 'x'"),
        ("--similar tags=90", 1, "a.jl, line 1: 'tags' is not text"),
        ("--similar nmae=90", 1, "no record has 'nmae'. The fields are 'name'"),
        ("--match \"a['nope']\"", 1, "a.jl, line 1 with a.jl, line 2"),
        ("--within n=-1", 2, "a number of 0 or more"),
        ("--within n", 2, "price=0.5"),
        ("--similar name=0.9", 2, "from 1 to 100"),
    ],
)
def test_a_condition_that_cannot_work_is_an_error(run, flags, status, words):
    save("a.jl", [{"name": "x", "tags": ["a"]}, {"name": "y", "tags": ["b"]}])
    result = run(f"mark a.jl {flags}", status)
    assert words in result.err
    assert result.out == ""


def test_prices_are_near_once_the_normaliser_reads_them(run):
    save("a.jl", [{"p": text} for text in ("$12.50", "1,200.00", "12,90", "N/A", "N/A")])
    assert "--normalize p=price" in run("mark a.jl --within p=1", 1).err
    assert groups(run("mark a.jl --within p=1 --normalize p=price").items) == [[0, 2]]


def test_only_near_matching_needs_the_extra(run):
    save("a.jl", [{"id": 1, "name": "x"}, {"id": 2, "name": "y"}])
    code = (
        "import sys; sys.modules.update(numpy=None, rapidfuzz=None)\n"
        "from scrapy_dedup.cli.main import main\n"
        "print([main([*line.split(), '-o', 'out']) for line in sys.argv[1:]])"
    )
    lines = ["unique a.jl --sort", "mark a.jl", "diff a.jl a.jl", "suggest a.jl a.jl"]
    command = [sys.executable, "-c", code, *lines, "mark a.jl --similar name=90"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout == "[0, 0, 0, 0, 1]\n"
    assert "pip install numpy rapidfuzz" in done.stderr
