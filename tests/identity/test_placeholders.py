"""A key that is only "N/A" or the like identifies nothing."""

from decimal import Decimal
from operator import itemgetter

import numpy as np
import pandas as pd
import pytest

from scrapy_dedup import ItemError, Rule
from scrapy_dedup.identity import paths

PLACEHOLDERS = [
    *("N/A", " n/a\n", "NA", "null", "NULL", "None", "undefined", "-", "\u2014", "NaN", "#N/A"),
    *("Not available", ["N/A"], ["", "null"], {"id": "None"}, b"null"),
    *(float("nan"), Decimal("NaN"), np.float32("nan"), pd.NaT),
]
RULES = [
    Rule(fields=["sku"]),
    Rule(fields=["sku", "shop"]),
    Rule(fields=["sku"], watch=["shop"]),
    Rule(fields=["sku"], normalize={"sku": "url"}),
    Rule(fields=["sku"], normalize={"sku": "slice:0:4"}),
    Rule(key=itemgetter("sku")),
    Rule(key=itemgetter("sku", "shop"), normalize={"*": "slice:0:4"}),
]


@pytest.mark.parametrize("placeholder", PLACEHOLDERS, ids=repr)
def test_six_products_with_a_placeholder_for_a_key_are_six(placeholder):
    products = [{"sku": placeholder, "shop": "-", "name": name} for name in "abcdef"]
    for rule in RULES:
        assert len({rule.fingerprint(product) for product in products * 2}) == 6
        assert rule.identify(products[0])[1] in ("sku", "key")
        assert rule.identify_part(products[0]) is None
    assert not paths.is_blank(placeholder)


@pytest.mark.parametrize(
    "rule", [Rule(fields=["country", "id"]), Rule(key=itemgetter("country", "id"))], ids=str
)
def test_beside_a_real_part_it_is_a_value(rule):
    item = {"country": "NA", "id": 7, "views": 1}
    assert rule.identify(item) == (rule.fingerprint(item | {"views": 2}), None)
    assert rule.fingerprint(item) != rule.fingerprint(item | {"country": "-"})


@pytest.mark.parametrize("value", ["Nancy", "N/A-1", "-1", "0", 0, ["NA", "ZA"], float("inf")])
def test_a_value_that_only_resembles_one_is_a_key(value):
    assert Rule(fields=["sku"]).identify({"sku": value})[1] is None


def test_a_placeholder_that_a_normaliser_uncovers_counts():
    assert Rule(fields=["sku"], normalize={"sku": "slice:5:"}).identify({"sku": "SKU: N/A"})[1]


@pytest.mark.parametrize("key", [{"fields": ["shop"]}, {"key": itemgetter("shop")}])
def test_a_normaliser_may_fill_in_a_blank_key(key):
    rule = Rule(normalize={"*": lambda text: text or "main"}, **key)
    assert rule.identify({"shop": ""}) == (rule.fingerprint({"shop": "main"}), None)


def test_the_message_shows_the_placeholder():
    with pytest.raises(ItemError, match="'sku' is only the placeholder 'N/A'"):
        Rule(fields=["sku"], on_missing="error").identify({"sku": "N/A"})
