"""A rule keeps its history from one Python to the next."""

import json
from functools import partial

import pytest

from scrapy_dedup import Rule
from scrapy_dedup.identity.specs import is_same_spec


def nested():
    def key(item):
        """Doc."""
        return item["id"]

    return key


# A function, its name, and the other names that version 0.1 gave it on Python 3.11 to 3.14.
NAMES = [
    (lambda item: item["id"].lower(), "<lambda>(id, lower)", []),
    (nested(), "nested.<locals>.key(Doc., id)", []),
    *[(lambda item: item["a"], "<lambda>(a)", ["<listcomp>.<lambda>(a)"]) for _ in "a"],
    *((lambda item: item["a"], "<genexpr>.<lambda>(a)", []) for _ in "a"),
    (lambda item: item["kind"] in {"x", "y"}, "<lambda>(kind)", []),
    (lambda item: item.kind in {"x, z", "y"}, "<lambda>(kind)", ["<lambda>(kind, x, z)"]),
    (lambda item: [item[name] for name in {"x", "y"}], "<lambda>()", ["<lambda>(x)"]),
    (lambda item: item["a" + "b"], "<lambda>(ab)", ["<lambda>(a, ab)"]),
    (lambda item: [item[a][b] for a, b in [("p", "q"), ("r", "s")]], "<lambda>()", ["<lambda>(p)"]),
    (lambda item: item["a"] if False else item["b"], "<lambda>(b)", ["<lambda>(a, b)"]),
]


@pytest.mark.parametrize(("function", "name", "older"), NAMES, ids=[row[1] for row in NAMES])
def test_a_function_has_one_name_and_knows_its_older_ones(function, name, older):
    def spec(name):
        name = f"{__name__}.{name}"
        return {"key": name, "normalize": {"a": ["strip", name]}}

    rule = Rule(key=function, normalize={"a": ["strip", function]})
    assert rule.spec == spec(name)
    for stored in [name, *older]:
        assert is_same_spec(spec(stored), json.loads(json.dumps(rule.spec)))


def test_a_lambda_inside_a_partial_has_one_name():
    (key,) = [partial(lambda item, name: item[name], name=name) for name in "a"]
    spec = Rule(key=key).spec
    older = spec["key"].replace("<lambda>", "<listcomp>.<lambda>")
    assert "<listcomp>" not in spec["key"]
    assert is_same_spec({"key": older}, spec)


def test_another_lambda_is_another_rule_even_on_the_same_line():
    keys = [lambda item: item["a"], lambda item: (item["a"], item["b"]), lambda item: item["ab"]]
    specs = [Rule(key=key).spec for key in keys]
    for stored in specs:
        assert [current for current in specs if is_same_spec(stored, current)] == [stored]


@pytest.mark.parametrize(
    "difference",
    [
        {"class": "Review"},
        {"fields": ["sku"]},
        {"watch": ["price"]},
        {"normalize": {"id": ["strip", "text"]}},
        {"normalize": {"id": ["spaces"]}},
        {"normalize": {"sku": ["strip"]}},
    ],
)
def test_every_other_part_must_be_equal(difference):
    spec = Rule(fields=["id"], normalize={"id": "strip"}).spec | {"class": "Product"}
    assert is_same_spec(dict(spec), spec)
    assert not is_same_spec(spec | difference, spec)
    assert not is_same_spec(spec, spec | difference)
