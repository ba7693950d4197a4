import bz2
import csv
import gzip
import io
import json
import lzma
import random
from pathlib import Path

import pytest

from scrapy_dedup.cli.flags import read_items
from scrapy_dedup.cli.main import build_parser
from tests.files.conftest import save

ITEMS = [{"id": "007", "name": "Café"}, {"id": "2", "name": "Tea"}]


TABLES = {
    "plain": "id,name\n007,Café\n2,Tea\n",
    "spreadsheet": "\ufeffid;name\r\n007;Café\r\n2;Tea\r\n",
    "tabs": "id\tname\n007\tCafé\n2\tTea\n",
    "bars": "id|name\n007|Café\n2|Tea\n",
    "carriage returns": "id,name\r007,Café\r2,Tea\r",
    "quoted": '"id","name"\n"007","Café"\n"2","Tea"\n',
    "typed": 'id, name\n007, "Café"\n2, Tea\n',
    "sep line": "sep=:\nid:name\n007:Café\n2:Tea\n",
    "title": "Drinks, as of May\n\nid;name\n007;Café\n2;Tea\n",
    "padded title": "Drinks,\n,\nid,name\n007,Café\n2,Tea\n",
}
UNTIDY = {
    "no last line end": "id,name\n007,Café\n2,Tea",
    "blank rows": "\nid,name\n\n007,Café\n,\n  \n2,Tea\n\n",
    "doubled returns": "id,name\r\r\n007,Café\r\r\n2,Tea\r\r\n",
    "trailing delimiters": "id,name\n007,Café,\n2,Tea,,\n",
    "header again": "id,name\n007,Café\nid,name\n2,Tea\n",
    "header reordered": "id,name\n007,Café\nName,ID\nTea,2\n",
    "joined by cat": '\ufeffid,name\n007,Café\n\ufeff"name","id"\nTea,2\n',
}
LINES = [json.dumps(item, ensure_ascii=False) for item in ITEMS]
DOCUMENTS = {
    "lines": "{}\n{}\n".format(*LINES),
    "windows lines": "\ufeff{}\r\n{}\r\n".format(*LINES),
    "array": "[\n{},\n{}\n]\n".format(*LINES),
    "indented array": json.dumps(ITEMS, indent=2) + "\n",
}
UNTIDY_DOCUMENTS = {
    "blank lines": "\n{}\n\n \n  {}".format(*LINES),
    "lines joined by cat": "\ufeff{}\n\ufeff{}\n".format(*LINES),
    "one-line array": json.dumps(ITEMS),
    "appended arrays": "[\n{}\n][\n\n][\n{}\n]".format(*LINES),
    "indented objects": "\n".join(json.dumps(item, indent=2) for item in ITEMS),
}
ALL = TABLES | UNTIDY | DOCUMENTS | UNTIDY_DOCUMENTS


@pytest.mark.parametrize("form", ALL)
def test_every_form_gives_the_same_items_and_so_does_its_output(run, read, form):
    assert read(ALL[form]) == ITEMS
    assert read(run("unique feed feed").data) == ITEMS
    marks = {"is_unique": "true" if form in TABLES | UNTIDY else True, "group_id": ""}
    assert read(run("mark feed").data) == [item | marks for item in ITEMS]


@pytest.mark.parametrize("form", TABLES | DOCUMENTS)
def test_a_file_without_duplicates_comes_out_byte_for_byte(run, form):
    save("feed", ALL[form])
    assert run("unique feed").out == ALL[form]


@pytest.mark.parametrize("module", [gzip, bz2, lzma])
def test_compression_is_told_by_content(run, read, module):
    data = module.compress(TABLES["plain"].encode()) + module.compress(b"2,Tea\n")
    assert read(data) == ITEMS
    assert read(TABLES["plain"], name="unpacked.csv.gz") == ITEMS
    save("cut", data[:30])
    assert "cannot read cut" in run("unique cut", 1).err


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_must_be_named_and_is_kept(run, read, encoding):
    data = TABLES["plain"].encode(encoding)
    assert read(data, f"--encoding {encoding}") == ITEMS
    assert run(f"unique feed --encoding {encoding}").data == data
    error = run("unique feed", 1).err
    assert f"feed, line {2 if encoding == 'cp1252' else 1}" in error
    assert "--encoding" in error


def test_awkward_cells_survive_across_many_blocks(run, read):
    chance = random.Random(4)
    pieces = ["a", "é😀", '"', ",", ";", "\n", "\r\n", "\r", "\u2028", "\x0c", " ", "x" * 60]
    cells = ["".join(chance.choices(pieces, k=8)) for _ in range(6000)] + ["long\n" * 80_000]
    items = [{"n": str(n), "text": cell} for n, cell in enumerate(cells)]
    table = io.StringIO()
    csv.writer(table).writerows([items[0], *(item.values() for item in items)])
    lines = "".join(json.dumps(item, ensure_ascii=False) + "\r\n" for item in items)
    for content in (table.getvalue(), lines, json.dumps(items, indent=1) + "\n"):
        assert read(content) == items
        assert run("unique feed --fields n").out == content


def test_json_that_only_python_writes_is_read(run):
    content = '{"v": NaN}\n{"v": 1e999}\n{"v": "\\ud800"}\n{"v": 1}\n'
    save("a.jl", content * 2)
    assert run("unique a.jl").out == run("unique a.jl --fields v").out == content


@pytest.mark.parametrize(
    ("content", "items"),
    [
        ("a,b,c\n1\n2,3\n", [{"a": "1", "b": "", "c": ""}, {"a": "2", "b": "3", "c": ""}]),
        ("p,p,,p_2\n1,2,3,4\n", [{"p": "1", "p_3": "2", "column_3": "3", "p_2": "4"}]),
        (",name\n0,x\n1,y\n", [{"column_1": "0", "name": "x"}, {"column_1": "1", "name": "y"}]),
        ("id,ID\n1,2\nID,id\n4,3\n", [{"id": "1", "ID": "2"}, {"id": "3", "ID": "4"}]),
        ("a,b,c\na,b,1\n", [{"a": "a", "b": "b", "c": "1"}]),
        ("url\n/a;b\n/c|d\n", [{"url": "/a;b"}, {"url": "/c|d"}]),
        ("t\nA | Shop\nB | Shop\n", [{"t": "A | Shop"}, {"t": "B | Shop"}]),
        (",n\n0,x\n,n\n1,y\n", [{"column_1": "0", "n": "x"}, {"column_1": "1", "n": "y"}]),
        ("n;price\nx;1,5\ny;2,5\n", [{"n": "x", "price": "1,5"}, {"n": "y", "price": "2,5"}]),
        ("n,tags\nx,a;b;c\ny,d;e;f\n", [{"n": "x", "tags": "a;b;c"}, {"n": "y", "tags": "d;e;f"}]),
        ('size,n\n5" nail,1\n', [{"size": '5" nail', "n": "1"}]),
        ("[id],n\n1,2\n", [{"[id]": "1", "n": "2"}]),
    ],
)
def test_odd_tables(read, content, items):
    assert read(content) == items


@pytest.mark.parametrize("values", [["Doe, Jane", "Roe, Rich"], ["1,5", "2,5"]])
def test_one_column_with_bare_commas_is_not_taken_for_a_titled_table(run, read, values):
    content = "\n".join(["v", *values])
    assert read(content, "--delimiter tab") == [{"v": value} for value in values]
    assert "line 2: 2 cells under a header of 1" in run("unique feed", 1).err


def test_an_ambiguous_delimiter_must_be_named(run, read):
    content = "name;price, net\ntea;1,5\n"
    assert read(content, "--delimiter ';'") == [{"name": "tea", "price, net": "1,5"}]
    assert "--delimiter" in run("unique feed", 1).err


def test_the_name_or_the_flag_settles_tabs(read):
    content = "a,b\tc\n1,2\t3\n"
    assert (
        read(content, name="a.tsv") == read(content, "--format tsv") == [{"a,b": "1,2", "c": "3"}]
    )


def test_tables_are_joined_by_column_name(run):
    save("a.csv", "id,name\n1,x\n")
    save("b.csv", 'Name;city;ID\nx;;1\n"y,z";Oslo;2\n')
    assert run("unique a.csv b.csv").out == 'id,name,city\n1,x,\n2,"y,z",Oslo\n'


@pytest.mark.parametrize("command", ["unique", "unique --sort", "unique --keep last", "mark"])
def test_an_appended_run_may_add_and_drop_columns(run, read, command):
    save("a.csv", "id,name,n\n1,x,5\ncity,name,id,n\nOslo,y,2,6\nname,id\nz,3\n")
    items = read(run(f"{command} a.csv --fields id").data)
    assert [(item["id"], item["name"], item.get("city", ""), item["n"]) for item in items] == [
        ("1", "x", "", "5"),
        ("2", "y", "Oslo", "6"),
        ("3", "z", "", ""),
    ]


def test_arrays_and_lines_mix_in_the_format_of_the_first(run):
    save("a.json", json.dumps(ITEMS[:1], indent=2))
    save("b.jl", ITEMS[::-1])
    assert json.loads(run("unique a.json b.jl").out) == ITEMS
    save("b.jl", ITEMS[1:])
    assert run("unique b.jl a.json").items == ITEMS[::-1]


def test_csv_and_json_do_not_mix(run):
    save("a.csv", TABLES["plain"])
    save("b.jl", ITEMS)
    assert "a.csv is CSV and b.jl is JSONL" in run("unique a.csv b.jl", 1).err


@pytest.mark.parametrize(
    ("content", "out"), [("", ""), (";;\n;;\n", ""), ("[]", "[\n]\n"), ("a,b\n", "a,b\n")]
)
def test_a_feed_may_be_empty(run, content, out):
    save("feed", content)
    assert run("unique feed --fields a").out == out


def test_a_document_that_wraps_its_records_is_pointed_out(run):
    save("a.json", json.dumps({"count": 3, "results": ITEMS + ITEMS}, indent=2))
    assert "jq -c '.results[]'" in run("unique a.json").err


MANY = 20_000


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('{"a": 1}\n\n{"a": \n{"a": 3}\n', "line 3: broken JSON"),
        ('{"a": 1}\n{"a": 2, "b": tru}\n', "line 2: broken JSON"),
        ('{"a": 1}\n[1]\n', "line 2: [1] is not a JSON object"),
        ('{"a": 1}\n' * MANY + '{"a', f"line {MANY + 1}: broken JSON"),
        ('{"a": 1}\n{"a": ' + "[" * 5000 + "]" * 5000 + "}\n", "line 2"),
        ("[\n" + '{"a": 1},\n' * MANY + '{"a" 2}\n]', f"line {MANY + 2}: broken JSON"),
        ('[\n{"a": 1},\n{"a": 2}', "line 3: the array is not closed"),
        ('[\n{"a": 1}[\n{"a": 2}\n]', "line 2: unexpected `[`"),
        ('[{"a": 1},\n5]', "line 2: 5 is not a JSON object"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "line 3: 3 cells under a header of 2"),
        ("a,b\n" + '1,"x\ny"\n' * MANY + '3,"open\n4,5\n', f"line {2 * MANY + 2}: broken CSV"),
        (b"a,b\n" + b"1,2\n" * 2 * MANY + b"\xe9,3\n", f"line {2 * MANY + 2}: byte 0xe9"),
        ('<?xml version="1.0"?>\n<items/>', "is XML"),
        (b"PK\x03\x04\x14", "is a workbook"),
    ],
    ids=lambda value: ascii(value)[-30:],
)
def test_a_broken_record_is_located_and_the_output_is_untouched(run, content, words):
    save("feed", content)
    save("out", "precious")
    error = run("unique feed --fields a -o out", 1).err
    assert "error: feed" in error
    assert words in error
    assert Path("out").read_text() == "precious"
    assert sorted(path.name for path in Path().iterdir()) == ["feed", "out"]


def test_a_missing_file_is_named(run):
    assert "cannot read nope.jl: No such file" in run("unique nope.jl", 1).err


@pytest.mark.parametrize("layout", ['{"t": %s}\n', '[{"t": %s}]', '{"t": %s, "x": NaN}\n'])
@pytest.mark.parametrize("flags", ["", "--fields t", "--key \"item['t']\"", "--sort-by t"])
@pytest.mark.parametrize(
    ("one", "other", "kept"),
    [
        ("1712345678.123456789", "1712345678.123456788", 2),
        ("9007199254740993.0", "9007199254740992.0", 2),
        ("1e999", "2e999", 2),
        ("1e-999", "0", 2),
        ("1712345678.123456789", "1712345678.1234567890", 1),
        ("0.1", "0.100000000000000000000", 1),
        ("1e2", "100", 1),
    ],
)
def test_json_numbers_keep_all_their_digits(run, layout, flags, one, other, kept):
    save("a.json", layout % one + layout % other)
    assert f"{kept} kept" in run(f"unique a.json {flags}").err


def test_items_are_read_in_batches_with_columns_in_any_letter_case(run):
    save("a.csv", "SKU,Name\n" + "".join(f"s{n},x{n}\n" for n in range(2500)))
    save("b.jl", [{"SKU": 1}])
    args = build_parser().parse_args(["unique"])
    batches = list(read_items(args, ["a.csv", "b.jl"], columns=["sku"]))
    sizes = [(form, len(items)) for form, items in batches]
    assert sizes == [("csv", 1000), ("csv", 1000), ("csv", 500), ("jsonl", 1)]
    assert batches[0][1][0] == {"sku": "s0", "Name": "x0"}
    assert batches[-1][1] == [{"SKU": 1}]


def test_the_limits_of_the_csv_module_are_left_as_they_were(run):
    before = csv.field_size_limit()
    save("a.csv", "text\n" + "x" * (before + 1) + "\n")
    assert "1 kept" in run("unique a.csv").err
    assert csv.field_size_limit() == before
