"""Paths, incomplete keys, normalisers, key functions and watching."""

import dataclasses
from decimal import Decimal
from functools import partial
from operator import itemgetter

import pytest

from scrapy_dedup import ConfigError, Deduplicator, ItemError, Rule


def same(rule, one, other):
    return rule.fingerprint(one) == rule.fingerprint(other)


@pytest.mark.parametrize(
    ("path", "make"),
    [
        ("seller.id", lambda v, noise: {"seller": {"id": v, "name": noise}}),
        ("seller.id", lambda v, noise: {"seller.id": v, "seller": noise}),
        ("a.b.c", lambda v, noise: {"a": {"b.c": v, "d": noise}}),
        ("images.0", lambda v, noise: {"images": [v, noise]}),
        ("sizes.7", lambda v, noise: {"sizes": {7: v, 8: noise}}),
        ("sizes.7", lambda v, noise: {"sizes": {"7": v, "8": noise}}),
        ("offers.*.price", lambda v, noise: {"offers": [{"price": 1}, {"price": v, "at": noise}]}),
        ("shops.*.price", lambda v, noise: {"shops": {"x": {"price": v, "at": noise}}}),
    ],
)
def test_a_path_selects_excludes_and_normalises_just_its_value(path, make):
    selected, excluded = Rule(fields=[path], on_missing="error"), Rule(exclude=[path])
    folded = Rule(normalize={path: "casefold"})
    assert same(selected, make("a", "n"), make("a", "N"))
    assert not same(selected, make("a", "n"), make("A", "n"))
    for rule in excluded, folded:
        assert same(rule, make("a", "n"), make("A", "n"))
        assert not same(rule, make("a", "n"), make("a", "N"))


def test_exclusion_reaches_into_selected_fields():
    rule = Rule(fields=["seller"], exclude=["seller.seen"])
    assert same(rule, {"seller": {"id": 1, "seen": 1}}, {"seller": {"id": 1}})
    assert not same(rule, {"seller": {"id": 1}}, {"seller": {"id": 2}})


def test_the_order_of_paths_is_no_part_of_a_rule():
    one = Rule(fields=["a", "b"], exclude=["c", "d"], normalize={"a": "strip", "b": "text"})
    other = Rule(fields="b, a", exclude=("d", "c"), normalize={"b": ["text"], "a": "strip"})
    assert one.spec == other.spec
    assert one.fingerprint({"a": "1", "b": 2}) == other.fingerprint({"a": "1", "b": 2})


@pytest.mark.parametrize("gap", [None, "", " \n", [], {}, set(), [None, ""], b""])
def test_an_incomplete_key_falls_back_to_all_fields_less_the_excluded(gap):
    rule = Rule(fields=["id"], exclude=["time"])
    assert rule.identify({"id": gap})[1] == "id"
    assert same(rule, {"id": gap, "text": "a", "time": 1}, {"id": gap, "text": "a", "time": 2})
    assert not same(rule, {"id": gap, "text": "a"}, {"id": gap, "text": "b"})


@pytest.mark.parametrize("value", [0, False, 0.0, [0]])
def test_zero_and_false_complete_a_key(value):
    assert Rule(fields=["id"]).identify({"id": value})[1] is None


@pytest.mark.parametrize("steps", ["url", "slice:20:"])
def test_a_key_that_is_blank_after_normalising_is_incomplete(steps):
    assert Rule(fields=["url"], normalize={"url": steps}).identify({"url": " "})[1] == "url"


def test_a_whole_item_never_equals_another_items_key():
    assert not same(Rule(key=lambda item: item.get("id")), {"a": 1}, {"id": {"a": 1}})


def test_one_warning_names_the_missing_field_and_the_closest_real_one(caplog):
    with Deduplicator(Rule(fields=["skuu"])) as dedup:
        list(dedup.filter({"name": "x", "sku": n} for n in range(3)))
    (warning,) = caplog.messages
    assert "'skuu' is missing or empty in an item with the fields 'sku', 'name'" in warning


def test_on_missing_empty_compares_the_gap_as_a_value():
    rule = Rule(fields=["id", "day"], on_missing="empty")
    assert same(rule, {"day": 1, "text": "a"}, {"day": 1, "id": None, "text": "b"})
    assert not same(rule, {"day": 1}, {"day": 2})


def test_on_missing_error_fails_the_item():
    with pytest.raises(ItemError, match=r"'seller\.idd' is missing.*fields 'seller\.id'"):
        Rule(fields=["seller.idd"], on_missing="error").fingerprint({"seller": {"id": 1}})


@dataclasses.dataclass(frozen=True)
class Tag:
    name: str


@pytest.mark.parametrize(
    ("steps", "value", "equal", "different"),
    [
        ("strip", " a b\n", "a b", "a  b"),
        ("strip", [" a", ["b ", 1]], ["a", ["b", 1]], ["b", ["a", 1]]),
        ("strip", {(" a",), frozenset(["b "])}, {("a",), frozenset("b")}, {"a", "b"}),
        ("strip", {Tag(" a"), Tag("a")}, {Tag("a")}, {Tag("b")}),
        ("spaces", "a \t\u00a0b", "a b", "ab"),
        ("casefold", "Straße", "STRASSE", "strase"),
        ("nfkc", "\ufb01e\u0301", "fi\u00e9", "fie"),
        ("slice:0:3", "Tea-Herbal", "Tea", "Te"),
        ("slice:-2:", "a12", "b12", "a13"),
        ("round:1", 1.26, Decimal("1.3"), 1.24),
        ("round:2", 2.675, Decimal("2.675"), 2.67),
        ("round:1", "1.26", "1.30", 1.3),
        ("round:-2", 10**30 + 1, 10**30, 10**30 + 100),
        ("round:0", float("nan"), float("nan"), float("inf")),
        ("text", 15, "15", "015"),
        ("text", [1500.0, Decimal("1.50"), True], ["1500", "1.5", "True"], [1500, 1.5, 1]),
        ("unordered", [1, "a", {"b": 2}], [{"b": 2}, 1.0, "a"], [1, 1, "a", {"b": 2}]),
        ("casefold, unordered", ["a", "B"], ["b", "A"], ["a", "a"]),
        (["strip", "slice::1"], " ab", "ac", " b"),
        (["slice::1", "strip"], " ab", " b", "ac"),
        ("os.path.basename", ["a/x"], ["b/x"], ["a/y"]),
        (abs, -1, 1, 2),
        ("url", "HTTP://A.example?gclid=1&UTM_medium=2", "http://a.example/", "https://a.example/"),
        ("url", "http://a.example/é b", "http://a.example/%c3%a9%20b", "http://a.example/e"),
        ("url", "http://a.example/?ref=1#top", "http://a.example/?ref=1", "http://a.example/"),
        ("url", "http://a.example/#/item/1", "http://a.example#/item/1", "http://a.example/#/item"),
        ("url", "http://a.example/#!1", "http://a.example#!1", "http://a.example/#!2"),
        ("url", "/a%2Fb?x=1%262", "/a%2fb?x=1%262", "/a/b?x=1%262"),
        ("url", "/?q=%ff", "/?q=%FF", "/?q=%fe"),
        ("url", "/a%2520b", "/a%2520b#top", "/a%20b"),
        ("url", "#item-1", " #item-1", "#item-2"),
        ("url", "http://[broken", "http://[broken", "http://[other"),
    ],
)
def test_a_normaliser_merges_only_what_it_should(steps, value, equal, different):
    rule = Rule(fields=["v"], normalize={"v": steps})
    assert same(rule, {"v": value}, {"v": equal})
    assert not same(rule, {"v": value}, {"v": different})


@pytest.mark.parametrize("step", ["casefold", str.lower])
@pytest.mark.parametrize("rule", [{}, {"fields": ["a"]}, {"key": itemgetter("a")}])
def test_a_star_normalises_every_string(rule, step):
    rule = Rule(normalize={"*": step}, **rule)
    assert same(rule, {"a": [{"b": "X"}, 1]}, {"a": [{"b": "x"}, 1]})
    assert not same(rule, {"a": {"B": "x"}}, {"a": {"b": "x"}})


def test_a_star_normalises_once_where_selected_paths_overlap():
    rule = Rule(fields=["a", "a.b"], normalize={"*": "slice:1:"})
    assert not same(rule, {"a": {"b": "-1x"}}, {"a": {"b": "-2x"}})


def test_list_members_are_normalised_before_the_list_is_sorted():
    rule = Rule(normalize={"tags": "unordered", "tags.*.name": "casefold"})
    one, other = ({"tags": [{"name": name} for name in names]} for names in ("aB", "bA"))
    assert same(rule, one, other)


def shelf(item):
    return item.get("shop"), item.get("sku")


@pytest.mark.parametrize("key", [shelf, f"{__name__}.shelf"])
def test_a_key_function_takes_the_place_of_the_fields(key):
    rule = Rule(key=key)
    assert rule.spec == {"key": f"{__name__}.shelf"}
    assert same(rule, {"shop": 1, "sku": 2, "price": 3}, {"shop": 1, "sku": 2})
    assert not same(rule, {"shop": 1, "sku": 2}, {"shop": 2, "sku": 1})
    assert not same(rule, {"shop": 1, "price": 3}, {"shop": 1, "price": 4})


def test_key_functions_without_a_name_get_lasting_and_distinct_ones():
    def specs():
        keys = [lambda item: item["a"], lambda item: item["b"], itemgetter("a"), itemgetter("b")]
        keys += [partial(shelf), *((lambda n: lambda item: item[n])(name) for name in "ab")]
        return keys, [Rule(key=key).spec["key"] for key in keys]

    (_, first), (_, second) = specs(), specs()
    assert first == second
    assert len(set(first)) == len(first)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (Rule(key=itemgetter("b")), "key function raised KeyError: 'b'"),
        (Rule(key=lambda item: object()), "the key: a value of type object"),
        (Rule(normalize={"a": int}), "normaliser of 'a' raised ValueError"),
    ],
)
def test_a_failing_function_fails_the_item(rule, message):
    with pytest.raises(ItemError, match=message):
        rule.fingerprint({"a": "x"})


@pytest.mark.parametrize(
    ("rule", "noticed"),
    [
        ({"watch": ["price"]}, {"price"}),
        ({"watch": ["*"], "exclude": ["time"]}, {"price", "name"}),
        ({"watch": ["price"], "exclude": ["price"]}, {"price"}),
        ({"watch": ["*"], "normalize": {"name": "casefold"}}, {"price", "time"}),
    ],
)
def test_a_watched_change_alters_the_identity_but_not_the_fingerprint(rule, noticed):
    rule, item = Rule(fields=["sku"], **rule), {"sku": 1, "price": "a", "name": "a", "time": "a"}
    edits = {name: item | {name: "A"} for name in ("price", "name", "time")}
    assert all(same(rule, item, edit) for edit in edits.values())
    assert {n for n in edits if rule.identify(edits[n]) != rule.identify(item)} == noticed


def test_part_of_an_item_settles_its_identity_only_with_the_key_and_all_that_is_watched():
    item, rule = {"sku": 1, "price": 5, "name": "x"}, Rule(fields=["sku"], watch=["price"])
    assert rule.identify_part({"sku": 1, "price": 5}) == rule.identify(item)[0]
    assert rule.identify_part({"sku": 1}) is None
    assert rule.identify_part({"price": 5}) is None
    assert Rule().identify_part(item) is None
    assert Rule(fields=["sku"], watch=["*"]).identify_part(item) is None
    assert Rule(key=itemgetter("id")).identify_part(item) is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"fields": 5}, "5 is not a valid list of paths"),
        ({"fields": ["a", ""]}, "'' is not a valid path"),
        ({"fields": ["a"], "key": shelf}, "only one"),
        ({"fields": ["a.b"], "exclude": ["a"]}, "both selected and excluded"),
        ({"exclude": ["*"]}, "all items the same"),
        ({"on_missing": "skip"}, "all-fields, empty, error"),
        ({"watch": ["price"]}, "Select the fields"),
        ({"key": "nowhere.key"}, "cannot import 'nowhere.key'"),
        ({"key": "os.sep"}, "not a function"),
        ({"normalize": ["url"]}, "does not map paths"),
        ({"normalize": {"a": "lower"}}, "'lower' is not a valid normaliser.*casefold"),
        ({"normalize": {"a": "round:x"}}, "round:DIGITS"),
    ],
)
def test_a_bad_rule_is_refused_with_the_remedy(arguments, message):
    with pytest.raises(ConfigError, match=message):
        Rule(**arguments)
