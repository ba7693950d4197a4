"""Every row is a record, or the user is told which were not and can overrule that."""

import pytest

from tests.files.conftest import save

WITHOUT_HEADER = [
    ["2026-03-03,Cafe,-2.10", "2026-03-01,Bakery,-4.20", "2026-03-02,Grocer,-9.99"],
    ["Tea;$1.50", "Jam;$2.00", "Oil;$9.90"],
    ["https://a.example/3", "https://a.example/1", "https://a.example/2"],
    ["cy@a.example\tCy", "al@a.example\tAl", "bo@a.example\tBo"],
    ["SKU-3,tea", "SKU-1,jam", "SKU-2,oil"],
    ["Cy,Rome", "Al,Oslo", "Bo,Bern"],
    ["Cy,Oslo", "Al,Oslo", "Bo,Oslo"],
    ["cherry", "apple", "banana"],
]


@pytest.mark.parametrize("rows", WITHOUT_HEADER, ids=lambda rows: rows[0])
def test_a_first_record_is_not_taken_for_the_header(run, rows):
    save("old.csv", "\n".join(rows[1:]))
    save("new.csv", "\n".join(rows))
    assert "--header 0" in run("diff old.csv new.csv", 1).err
    assert run("diff old.csv new.csv --header 0").err == "1 new, 0 gone, 0 changed.\n"


def test_a_file_without_a_header_is_written_without_one(run):
    save("a.csv", "1,x\n1,y\n2,x,late\n")
    assert run("unique a.csv --header 0 --fields column_1").out == "1,x,\n2,x,late\n"
    assert run("mark a.csv --header 0").out.splitlines()[0] == "1,x,,true,"


@pytest.mark.parametrize("flags", ["--header 1", "--fields Country"])
def test_a_header_of_numbers_is_believed_once_the_user_confirms_it(run, flags):
    save("a.csv", "country,2025\nNO,5\nNO,5\n")
    assert "--header 1" in run("unique a.csv", 1).err
    assert run(f"unique a.csv {flags}").out == "country,2025\nNO,5\n"


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("tags", ["oil|olive", "tea|green", "jam|red"]),
        ("Product tags", ["oil;olive", "tea;green", "jam;red"]),
        ("tags\n", ["oil|olive", "tea|green", "jam|red"]),
        ("id,name,,,", ["c,oil,x,y,z", "a,tea,u,v,w", "b,jam,r,s,t"]),
        ("id,name,,,", ["3,oil,x,y,z", "1,tea,u,v,w", "2,jam,r,s,t"]),
        ("id,,", ["c,oil,x", "a,tea,u", "b,jam,r"]),
    ],
)
def test_a_header_is_not_taken_for_a_title(run, header, rows):
    save("old.csv", "\n".join([header, *rows[1:]]))
    save("new.csv", "\n".join([header, *rows]))
    one_new = "1 new, 0 gone, 0 changed.\n"
    if rows[0][0].isdigit():
        assert run("diff old.csv new.csv").err == one_new
    else:
        assert "--header 1" in run("diff old.csv new.csv", 1).err
    assert run("diff old.csv new.csv --header 1").err == one_new


def test_a_column_that_the_command_names_settles_the_header(run):
    save("a.csv", "tags\ntea|green\njam|red\n")
    assert "2 records" in run("unique a.csv --fields tags").err
    save("b.csv", "Quotes\nauthor,text\nAl,Hi\nAl,Bye\n")
    assert "2 records: 1 kept" in run("unique b.csv --fields author").err


@pytest.mark.parametrize(
    ("top", "line"),
    [("Prices\n", 2), ("Price list, May\nMade by Al\n\n", 4), ("Prices,,\n,,\n", 3)],
)
def test_a_clear_title_is_passed_over_with_a_note(run, read, top, line):
    content = top + "sku,name,price\nA,tea,1.5\n"
    assert read(content) == [{"sku": "A", "name": "tea", "price": "1.5"}]
    result = run("unique feed")
    assert result.out == content
    assert f"line {line} is the header" in result.err
    assert "--header" in result.err


@pytest.mark.parametrize(
    "top",
    ["Jobs\nAs of,May\n", "Exported,2026-05-01\n\n", "Shop,,Goods\n", '"open\n' + "x\n" * 300],
)
def test_other_rows_above_the_header_need_its_line(run, read, top):
    content = top + "sku,name,price\nA,tea,1.5\n"
    line = top.count("\n") + 1
    assert read(content, f"--header {line}") == [{"sku": "A", "name": "tea", "price": "1.5"}]
    assert run(f"unique feed --header {line}").out == content
    run("unique feed", 1)


@pytest.mark.parametrize("line", [2, 9])
def test_a_header_line_that_is_blank_or_absent_is_an_error(run, line):
    save("a.csv", "id\n\nx\n")
    assert f"line {line}: there is no header" in run(f"unique a.csv --header {line}", 1).err


@pytest.mark.parametrize(("before", "after"), [(2, 1), (2, 9), (1, 1), (40, 3), (300, 300)])
def test_an_appended_run_with_other_columns_is_named_as_the_cause(run, read, before, after):
    links = [f"page {chr(0x4E00 + n)}" for n in range(before)]
    pages = [f"https://a.example/{n},Tea,{n}" for n in range(after)]
    save("a.csv", "\n".join(["Link", *links, "URL,title,images", *pages]))
    remedy = f"--header 1,{before + 2}"
    error = run("unique a.csv", 1).err
    assert "appended run" in error
    assert remedy in error
    items = read(run(f"unique a.csv {remedy} --keep last").data, "--header 1")
    assert [item["Link"] for item in items] == links + [""] * after
    assert [item["title"] for item in items] == [""] * before + ["Tea"] * after


def test_a_repeated_header_is_reported_and_can_be_made_a_record(run):
    save("a.csv", "word,kind\ncat,noun\nword,kind\n")
    result = run("unique a.csv")
    assert "again on line 3" in result.err
    assert "1 record:" in result.err
    result = run("unique a.csv --header 1")
    assert "line 3 looks like a header" in result.err
    assert "2 records:" in result.err


def test_a_row_with_half_of_the_names_could_be_either(run, read):
    content = "id,name\n1,x\ntitle,id\ny,2\n"
    assert [item["id"] for item in read(content, "--header 1,3")] == ["1", "2"]
    assert "--header 1 if it is a record, or --header 1,3" in run("unique feed", 1).err


@pytest.mark.parametrize("delimiter", "\t,;|")
@pytest.mark.parametrize(
    "rows",
    [
        [("1", '"Best buy', "a"), ("2", "Lamp", "b"), ("3", "Desk", "c"), ("4", 'Screen 24"', "d")],
        [("1", "x", '"Best buy'), ("2", "y", 'Screen 24"')],
        [("1", '"Best buy', 'Screen 24"'), ("2", "Lamp", "b")],
        [("1", '"Best" buy', "a"), ("2", "Lamp", "b")],
        [("1", '"Best buy', "a"), ("2", "Lamp", "b")],
    ],
)
def test_stray_quotes_do_not_swallow_rows(run, delimiter, rows):
    content = "".join(delimiter.join(row) + "\n" for row in [("id", "name", "note"), *rows])
    save("a.txt", content)
    assert "--quoting none" in run("unique a.txt", 1).err
    result = run("unique a.txt --quoting none")
    assert result.out == content
    assert result.err.startswith(f"{len(rows)} records")


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        ('id,address\n1,"Main Street\nOslo, Norway"\n', ""),
        ('id\ttext\n1\t"one\ntwo"\n', ""),
        ('id\ttext\n1\t"one\n\ttwo"\n', ""),
        ('id\ttext\tn\n1\t"one\ntwo"\t5\n', ""),
        ('text\n"one\ntwo\nthree"\n', ""),
        ('id\ttext\n1\t"one\ntwo\tthree"\n', "--quoting standard"),
    ],
)
def test_a_quoted_cell_may_span_lines(read, content, flags):
    assert len(read(content, flags)) == 1


def test_stray_quotes_are_noticed_among_short_rows(run):
    save("a.tsv", 'id\tname\tnote\n1\t"Best buy\n2\tLamp\tb\n3\tScreen 24"\n')
    assert "--quoting none" in run("unique a.tsv", 1).err


@pytest.mark.parametrize("last", ["4", '24"'])
def test_a_stray_quote_in_the_header_does_not_swallow_rows(run, last):
    save("a.csv", f'name,"size\nlamp,2\nscreen,{last}\n')
    assert "--quoting none" in run("unique a.csv", 1).err
    assert "2 records" in run("unique a.csv --quoting none").err
