import json
import random
from decimal import Decimal
from pathlib import Path

import pytest

from scrapy_dedup import Deduplicator, Rule
from tests.files.conftest import save

PRODUCTS = "code,name\n15,Tea\n2,Coffee\n3,Water\n15,Tea-EarlGrey\n15,Tea-Herbal\n15,Tea\n"


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", "15,Tea 2,Coffee 3,Water 15,Tea-EarlGrey 15,Tea-Herbal"),
        ("--keep last", "2,Coffee 3,Water 15,Tea-EarlGrey 15,Tea-Herbal 15,Tea"),
        ("--exclude name", "15,Tea 2,Coffee 3,Water"),
        ("--key \"len(item['code'])\"", "15,Tea 2,Coffee"),
        ("--sort", "15,Tea 15,Tea-EarlGrey 15,Tea-Herbal 2,Coffee 3,Water"),
        ("--fields code --sort", "15,Tea 2,Coffee 3,Water"),
        ("--fields name --normalize name=slice:0:3 --sort", "2,Coffee 15,Tea 3,Water"),
        ("--fields name,code --sort", "2,Coffee 15,Tea 15,Tea-EarlGrey 15,Tea-Herbal 3,Water"),
        ("--key=\"-int(item['code'])\" --sort", "15,Tea 3,Water 2,Coffee"),
        ("--sort-by code:num", "2,Coffee 3,Water 15,Tea 15,Tea-EarlGrey 15,Tea-Herbal"),
        ("--fields code --sort-by name:desc", "3,Water 15,Tea-Herbal 2,Coffee"),
        ("--fields code --sort-by name:desc --sort", "15,Tea-Herbal 2,Coffee 3,Water"),
        ("--fields code --sort-by name --keep last", "2,Coffee 15,Tea-Herbal 3,Water"),
        ("--exclude name --sort-by name:desc", "3,Water 15,Tea-Herbal 2,Coffee"),
        (
            "--sort-by code:desc:num --sort-by name:desc",
            "15,Tea-Herbal 15,Tea-EarlGrey 15,Tea 3,Water 2,Coffee",
        ),
    ],
)
def test_products(run, flags, expected):
    save("p.csv", PRODUCTS)
    assert run(f"unique p.csv {flags}").out.split() == ["code,name", *expected.split()]


def test_leads_are_filtered_before_the_last_of_each_address_is_kept(run):
    chance, none = random.Random(1), "No Contact Number"
    rows = [
        (str(n), f"p{chance.randrange(9000)}@example.org", chance.choice([none, "555"]))
        for n in range(50_000)
    ]
    save("leads.csv", "Lead Id,Email,Primary Phone Number\n" + "\n".join(map(",".join, rows)))
    where = f"item['Primary Phone Number'] != '{none}'"
    result = run(f'unique leads.csv --fields Email --keep last --where "{where}"')
    last = {email: int(number) for number, email, phone in rows if phone != none}
    assert [int(row["Lead Id"]) for row in result.rows] == sorted(last.values())
    assert f"{sum(row[2] == none for row in rows):,} filtered out" in result.err


@pytest.mark.parametrize("flags", ["", "--keep last", "--sort"])
def test_kept_and_dropped_records_make_up_the_input(run, flags):
    save("p.csv", PRODUCTS)
    result = run(f"unique p.csv --fields code --duplicates d.csv {flags}")
    header, *dropped = Path("d.csv").read_text().split()
    assert header == "code,name"
    assert sorted(result.out.split() + dropped) == sorted(PRODUCTS.split())
    assert result.err == "6 records: 3 kept, 3 dropped as duplicates.\n"


def test_json_values_compare_as_the_rule_has_it(run):
    values = ["0", "false", '"0"', "0.0", "9223372036854775809", "9223372036854775810"]
    values += [str(10**30), str(10**30 + 1), '{"x":1,"y":2}', '{"y":2,"x":1}']
    save("v.jl", "".join(f'{{"v":{value}}}\n' for value in values))
    for flags in ("", "--fields v"):
        kept = [line[5:-1] for line in run(f"unique v.jl {flags}").out.split()]
        assert kept == values[:3] + values[4:-1]


def test_paths_reach_nested_and_flattened_fields(run):
    save("s.jl", [{"seller": {"id": 1}}, {"seller.id": 1}, {"seller": {"id": 2}}])
    assert len(run("unique s.jl --fields seller.id").items) == 2
    assert len(run("unique s.jl --fields '*.id'").items) == 3


def test_a_column_with_a_comma_in_its_name_can_be_selected(run):
    save("c.csv", '"price, net",n\n1,a\n1,b\n')
    assert len(run(r"unique c.csv --fields 'price\, net'").rows) == 1


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "id,t\n1,a\n,b\n,c\n,b\n"),
        ("a.jl", [{"id": 1}, {"id": None, "t": "b"}, {"t": "c"}, {"t": "b"}]),
    ],
)
def test_records_without_their_key_are_compared_whole(run, name, content):
    save(name, content)
    result = run(f"unique {name} --fields id")
    assert "3 kept" in result.err
    assert "'id' is missing or empty" in result.err
    assert "(3 in all)" in result.err
    assert "2 kept" in run(f"unique {name} --fields id --on-missing empty").err
    error = run(f"unique {name} --fields id --on-missing error", 1).err
    assert f"{name}, line {3 if name == 'a.csv' else 2}" in error
    assert "'t'" in error


@pytest.mark.parametrize(
    "flags",
    [
        "--fields skuu",
        "--exclude skuu",
        "--normalize skuu=strip",
        "--sort-by skuu",
        "--fields sku,skuu --keep last",
    ],
)
def test_a_path_that_no_record_has_is_an_error_and_prints_nothing(run, flags):
    save("a.jl", [{"name": "x", "sku": n} for n in range(2500)])
    result = run(f"unique a.jl {flags}", 1)
    assert "no record has 'skuu'. The fields are 'sku', 'name'" in result.err
    assert result.out == ""


def test_a_path_may_be_null_throughout_or_appear_late(run):
    items = [{"n": n, "author": None} for n in range(2500)] + [{"late": 1}] * 2
    save("a.jl", items)
    assert run("unique a.jl --fields author").items == items[:-1]
    assert run("unique a.jl --fields late").items == items[:-1]


def test_a_column_is_found_in_any_letter_case_unless_that_is_ambiguous(run):
    save("a.csv", "CODE,NAME\n1,b\n1,a\n")
    assert run("unique a.csv --fields code --sort-by Name").out == "CODE,NAME\n1,a\n"
    save("b.csv", "CODE,Code\n1,b\n1,a\n")
    assert len(run("unique b.csv --fields Code").rows) == 2
    assert "no record has 'code'" in run("unique b.csv --fields code", status=1).err


def test_sorting_ignores_case_through_a_normaliser(run):
    save("n.csv", "name\nbob\nCat\nAl\n")
    assert run("unique n.csv --sort-by name").out.split()[1:] == ["Al", "Cat", "bob"]
    folded = run("unique n.csv --sort-by name --normalize name=casefold")
    assert folded.out.split()[1:] == ["Al", "bob", "Cat"]


@pytest.mark.parametrize("descending", [False, True])
def test_numbers_sort_exactly_and_stably_with_gaps_last(run, descending):
    chance = random.Random(2)
    texts = [f"{chance.randint(-120, 120)}e{chance.randint(-3, 3)}" for _ in range(3000)]
    texts += [str(10**40 + 1), str(10**40), "0.0", "-0", ".5", "007"]
    save("n.csv", "n,v\nblank,\n" + "".join(f"{n},{text}\n" for n, text in enumerate(texts)))
    rows = run(f"unique n.csv --sort-by v:num{':desc' * descending}").rows
    assert [row["v"] for row in rows] == [*sorted(texts, key=Decimal, reverse=descending), ""]


def test_text_sorts_by_code_point_in_both_directions(run):
    texts = ["a", "a\0", "a\0b", "ab", "b", "é", "\ud800", "😀"]
    save("t.jl", [{"t": text} for text in random.Random(3).sample(texts, len(texts))])
    assert [item["t"] for item in run("unique t.jl --sort-by t").items] == texts
    assert [item["t"] for item in run("unique t.jl --sort-by t:desc").items] == texts[::-1]


def test_mixed_types_sort_by_kind(run):
    values = [False, True, -float("inf"), -2.5, 3, 10, "10", "3", [1], [1, 2], {"a": 1}, None]
    save("m.jl", [{"v": value} for value in reversed(values)])
    assert run("unique m.jl --sort-by v").items == [{"v": value} for value in values]


def test_a_python_key_can_sort_by_date(run):
    save("d.csv", "day\n02/01/2025\n31/12/2024\n01/02/2024\n")
    key = "datetime.datetime.strptime(item['day'], '%d/%m/%Y')"
    result = run(f'unique d.csv --key "{key}" --sort')
    assert result.out.split()[1:] == ["01/02/2024", "31/12/2024", "02/01/2025"]


def test_merging_sorted_files_equals_sorting_them(run):
    for name, step in (("a.jl", 2), ("b.jl", 3)):
        save(name, [{"id": n, "from": name} for n in range(0, 6000, step)])
    for flags in ("--sort", "--sort-by id", "--sort --keep last"):
        merged = run(f"unique a.jl b.jl --fields id {flags} --merge").items
        assert merged == run(f"unique a.jl b.jl --fields id {flags}").items
        assert [item["id"] for item in merged] == [n for n in range(6000) if n % 6 not in (1, 5)]


def test_merging_an_unsorted_file_fails_at_its_line(run):
    save("a.csv", "id\n1\n3\n")
    save("b.csv", "id\n2\n5\n4\n")
    assert "b.csv, line 4" in run("unique a.csv b.csv --merge -o out.csv", 1).err
    assert not Path("out.csv").exists()


def test_a_failing_expression_names_the_line_and_the_fields(run):
    save("a.jl", [{"price": 1}, {"cost": 2}])
    for flag in ("--where", "--key"):
        error = run(f"unique a.jl {flag} \"item['price']\"", 1).err
        assert "a.jl, line 2" in error
        assert "'cost'" in error


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--where 'item['", "not a Python expression"),
        ("--key item --fields code", "Give only one"),
        ("--fields ''", "names no path"),
        ("--normalize name", "needs a path and a value"),
        ("--normalize name=lower", "casefold"),
        ("--sort-by :desc", "names no path"),
        ("--ttl 3d", "--ttl needs a history"),
        ("--fields code --watch name", "--watch needs a history"),
        ("--store sqlite:///h.db", "--namespace"),
        ("--store sqlite:///h.db --namespace n --ttl 3", "duration"),
        ("-o a.csv --duplicates ./a.csv", "is the output too"),
        ("--encoding klingon", "is unknown"),
        ("--delimiter ab", "not a valid delimiter"),
        ("--header first", "not a line number"),
        ("--jobs 0", "from 1 to 99"),
        ("--sort-by code:num:dmy", "only one of"),
        ("- -", "only once"),
    ],
)
def test_wrong_usage_says_what_to_do(run, flags, words):
    save("p.csv", PRODUCTS)
    assert words in run(f"unique p.csv {flags}", 2).err


class TestHistory:
    def test_only_new_records_pass_from_call_to_call(self, run, store_url):
        def call(*numbers, flags=""):
            save("a.jl", [{"id": number, "at": at} for at, number in enumerate(numbers)])
            command = f"unique a.jl --fields id --store {store_url} --namespace files {flags}"
            return [tuple(item.values()) for item in run(command).items]

        assert call(1, 2, 1) == [(1, 0), (2, 1)]
        assert call(2, 1) == []
        assert call(3, 2, 3, flags="--keep last") == [(3, 2)]
        assert call(3, 4, flags="--where \"item['id'] < 4\"") == []
        assert call(3, 4) == [(4, 1)]

    def test_a_watched_change_passes_again(self, run):
        flags = "--fields sku --watch price --store sqlite:///h.db --namespace n --keep last"
        passed = []
        for price in (5, 7, 5, 5):
            save("a.csv", f"sku,price\nx,0\nx,{price}\n")
            passed += [row["price"] for row in run(f"unique a.csv {flags}").rows]
        assert passed == ["5", "7", "5"]

    def test_each_key_expression_has_its_own_history(self, run):
        save("a.jl", [{"n": 0}])
        command = "unique a.jl --store sqlite:///h.db --namespace n --key \"item['n'] * {}\""
        assert [len(run(command.format(factor)).items) for factor in (1, 2, 1)] == [1, 1, 0]

    def test_the_bound_applies(self, run):
        save("a.jl", [{"n": n} for n in range(5)])
        command = "unique a.jl --store sqlite:///h.db --namespace n --max-items 3"
        assert [len(run(command).items) for _ in range(2)] == [5, 2]

    @pytest.mark.parametrize("target", ["-o", "--duplicates"])
    @pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
    def test_a_full_disk_records_nothing(self, run, target):
        save("a.jl", [{"n": 1}, {"n": 1}])
        command = "unique a.jl --store sqlite:///h.db --namespace n"
        assert "cannot write /dev/full: No space" in run(f"{command} {target} /dev/full", 1).err
        assert run(command).items == [{"n": 1}]

    def test_a_broken_record_records_nothing(self, run):
        good = "".join(json.dumps({"n": n}) + "\n" for n in range(1500))
        command = "unique a.jl --store sqlite:///h.db --namespace n -o out.jl"
        save("a.jl", good + "{oops\n")
        run(command, 1)
        save("a.jl", good)
        run(command)
        assert Path("out.jl").read_text() == good


@pytest.mark.parametrize("fields", ["a", "a,b.c"])
def test_a_history_is_shared_with_the_python_api(run, fields):
    items = [{"a": f"é{n}", "b.c": "x", "d": n} for n in range(3)]
    save("a.jl", items[:2])
    run(f"unique a.jl --fields {fields} --store sqlite:///h.db --namespace n")
    with Deduplicator(Rule(fields=fields), store="sqlite:///h.db", namespace="n") as dedup:
        assert list(dedup.filter(items)) == items[2:]
