"""Dates and prices sort by what they mean, and a doubt is a message."""

import datetime as dt
import random

import pytest

from tests.files.conftest import save

MOMENTS = [
    dt.datetime(2024, 2, 29, 9, 5),
    dt.datetime(2025, 9, 3, 23, 0),
    dt.datetime(2025, 12, 31, 1, 30),
    dt.datetime(2026, 1, 2, 13, 0),
    dt.datetime(2026, 2, 1, 0, 0),
    dt.datetime(2026, 10, 1, 12, 0),
]


def in_order(run, values, options="", status=0):
    save("a.jl", [{"at": value} for value in random.Random(1).sample(values, len(values))])
    result = run(f"unique a.jl --sort-by at{options}", status)
    return result.err if status else [item["at"] for item in result.items]


@pytest.mark.parametrize(
    "spelling",
    [
        "{0.month}/{0.day}/{0.year}",
        "{0.day}/{0.month}/{0:%y}",
        "{:%d.%m.%Y}",
        "{0.day}. {0.month}. {0.year}",
        "{:%d-%m-%Y %H:%M}",
        "{:%m/%d/%Y %I:%M %p}",
        "{0.year}/{0.month}/{0.day}",
        "{0.year}-{0.month}-{0.day}",
        "{0.year}年{0.month}月{0.day}日",
        "{:%Y-%m-%dT%H:%M:%SZ}",
        "{0:%b} {0.day}, {0.year}",
        "{0:%A, %B} {0.day}th, {0.year}",
        "{0.day} {0:%B %Y}",
        "{:%d-%b-%y}",
        "{:%d%b%Y}",
        "{:%B %Y}",
        "{:%m/%Y}",
        "{:%a, %d %b %Y %H:%M:%S GMT}",
        "{:%a %b %d %H:%M:%S %Y}",
        "{:%H:%M %d/%m/%Y}",
        " {:%d/%m/%Y} ",
    ],
)
def test_dates_sort_as_dates_with_gaps_last(run, spelling):
    texts = list(map(spelling.format, MOMENTS))
    assert in_order(run, [*texts, "N/A"]) == [*texts, "N/A"]
    assert in_order(run, [*texts, ""], ":desc") == [*reversed(texts), ""]


def test_spellings_and_time_zones_may_be_mixed(run):
    texts = ["2026-01-01T01:00+05:00", "Dec 31, 2025 9pm", "12/31/2025 18:00 EST", "1/1/2026"]
    assert in_order(run, texts) == texts


@pytest.mark.parametrize("flags", ["--fields sku --sort-by date:desc", "--fields date --sort"])
def test_one_late_value_settles_the_whole_column(run, flags):
    save("a.csv", "sku,date\n" + "A,1/2/2026\nA,2/1/2026\n" * 20_000 + "A,12/31/2025\n")
    dates = [row["date"] for row in run(f"unique a.csv {flags}").rows]
    assert dates == (["2/1/2026"] if "desc" in flags else ["12/31/2025", "1/2/2026", "2/1/2026"])


def test_day_and_month_are_not_guessed(run):
    texts = ["1/2/2026", "2/1/2026"]
    assert "--sort-by at:dmy or --sort-by at:mdy" in in_order(run, texts, status=1)
    assert in_order(run, texts, ":mdy") == texts
    assert in_order(run, texts, ":dmy") == texts[::-1]


@pytest.mark.parametrize(
    ("texts", "options", "words"),
    [
        (["31/12/2025", "12/31/2025"], "", "the day first in '31/12/2025' (a.jl, line"),
        (["31/12/2025"], ":mdy", "does not fit at:mdy"),
        (["31/12/2025", "30/12/2025", "soon"], "", "'soon' (a.jl, line"),
        (["31/02/2025"], "", "cannot be read"),
        (["3. März 2026", "31 décembre 2025"], "", "cannot be read"),
        (["Dec 31", "Jan 2"], "", "cannot be read"),
        (["31/12/2025 10:00 XYZ"], "", "cannot be read"),
    ],
)
def test_dates_that_cannot_be_ordered_are_named(run, texts, options, words):
    assert words in in_order(run, texts, options, status=1)
    assert in_order(run, texts, ":text") == sorted(texts)


@pytest.mark.parametrize(
    "texts",
    [
        ["1/2/2026", "Alpha", "Beta"],
        ["Mark 10", "Mark 9", "Martin 1"],
        ["10", "9"],
        ["10.1.10.5", "9.2.11.7"],
    ],
)
def test_other_text_sorts_as_text(run, texts):
    assert in_order(run, texts) == texts


def test_files_in_the_order_of_their_dates_can_be_merged(run):
    save("a.csv", "at\n12/31/2025\n2/1/2026\n")
    save("b.csv", "at\n1/2/2026\n")
    out = run("unique a.csv b.csv --sort-by at --merge").out
    assert out.split() == ["at", "12/31/2025", "1/2/2026", "2/1/2026"]


@pytest.mark.parametrize("text", ["$12.50", "1,200.00", "12,50"])
def test_a_price_is_refused_as_a_number_with_the_remedy(run, text):
    error = in_order(run, [text], ":num", status=1)
    assert f"a.jl, line 1: 'at' is {text!r}" in error
    assert "--normalize at=price" in error


def test_the_price_normaliser_reads_them(run):
    texts = ["-$3", "9", "12,40", "$12.50", "1,200.00", "1.299,00 €", "N/A"]
    assert in_order(run, texts, ":num --normalize at=price") == texts
