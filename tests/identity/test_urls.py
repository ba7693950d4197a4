"""The normalisers for URLs."""

from random import Random

import pytest
import w3lib.url

from scrapy_dedup import ConfigError, Rule
from scrapy_dedup.identity.normalizers import built_in

url = built_in("url")
SITE = "https://shop.example"


@pytest.mark.parametrize(
    "fragment", ["id=1", "post-41", "41", "shipping", "topic", "/item/1", "!1", "/a?b=1&gclid=2"]
)
def test_a_fragment_that_may_name_an_item_stays(fragment):
    assert url(f"{SITE}/page#{fragment}") == f"{SITE}/page#{fragment}"


@pytest.mark.parametrize(
    ("noisy", "clean"),
    [
        *((f"/p#{fragment}", "/p") for fragment in ("", "top", "TOP", "_=_", ":~:text=a/b")),
        ("/p#utm_source=x&utm_medium=y", "/p"),
        ("/p#id=1&utm_source=x", "/p#id=1"),
        ("/p#post-41:~:text=a", "/p#post-41"),
        ("/p;jsessionid=A1.node2?id=1", "/p?id=1"),
        ("/a;JSESSIONID=A1/b;size=2", "/a/b;size=2"),
        ("/;jsessionid=A1", "/"),
        ("/p?id=1;jsessionid=A1", "/p?id=1"),
        ("/p?PHPSESSID=a1&id=1", "/p?id=1"),
        ("/p?osCsid=a1", "/p"),
        ("/p?zenid=a1&ASPSESSIONIDQACB=b", "/p"),
        ("/p?CFID=1&CFTOKEN=2&id=1", "/p?id=1"),
        ("/(S(lit3py55t21z5v55vlm25s55))/p.aspx", "/p.aspx"),
        (":443/p", "/p"),
        ("./p", "/p"),
        (".:443?a=1", "/?a=1"),
    ],
)
def test_what_differs_between_visits_goes(noisy, clean):
    assert url(SITE + noisy) == SITE + clean


@pytest.mark.parametrize(
    "address",
    [
        f"{SITE}:80/p",
        f"{SITE}:4430/p",
        "http://shop.example:443/p",
        "//shop.example:80/p",
        "http://user:80@shop.example/p.",
        "http://[::1]:8080/",
        f"{SITE}/p?cfid=1&session_id=2&sid=3",
        f"{SITE}/jsessionid=1",
    ],
)
def test_what_may_lead_to_another_page_stays(address):
    assert url(address) == address


def test_other_default_ports_go():
    assert url("HTTP://[::1]:80/p") == "http://[::1]/p"
    assert url("ftp://user@files.example.:21/p") == "ftp://user@files.example/p"


def random_url(random):
    def text(longest):
        usual = [*"abzAZ019-_.~,+=:@", "%C3%A9", "%20", "%2F", "%2C", "%3A", "%FF"]
        rare = [*"/&?;! é'([*|\t", "..", "%", "%c3", "%41", "%7E", "%25", "%2B"]
        weights = [30] * len(usual) + [1] * len(rare)
        return "".join(random.choices(usual + rare, weights, k=random.randint(0, longest)))

    hosts = ["shop.example", "a-1.b.example", "10.0.0.1", "a.example:8080", "xn--a", "a" * 70]
    address = random.choice(["http://", "https://"]) + random.choice([*hosts, "Shop.example"])
    for _ in range(random.randint(0, 3)):
        address += "/" + text(4)
    names = random.choices(["a", "a-", "a1", "B", "b", "_", "~", text(2)], k=random.randint(0, 3))
    if names:
        address += "?" + "&".join(f"{name}={text(2)}" for name in names)
    return address.strip()


def test_the_quick_path_agrees_with_w3lib(monkeypatch):
    canonicalize = w3lib.url.canonicalize_url
    slow = []

    def counting(address):
        slow.append(address)
        return canonicalize(address)

    monkeypatch.setattr(w3lib.url, "canonicalize_url", counting)
    random = Random(0)
    for _ in range(10_000):
        address = random_url(random)
        assert url(address) == canonicalize(address), address
    assert 1_000 < len(slow) < 9_000  # both paths were tried


@pytest.mark.parametrize(
    ("step", "before", "after"),
    [
        ("no-fragment", "/p?a=1#post-41", "/p?a=1"),
        ("no-fragment", "/p#/item/1", "/p"),
        ("no-fragment", "#post-41", "#post-41"),
        ("drop-param:ref", "/p?ref=a&id=1&ref=b#ref=c", "/p?id=1#ref=c"),
        ("drop-param:ref", "/p?ref", "/p"),
        ("drop-param:ref", "/p?referrer=a&href=b&a=ref", "/p?referrer=a&href=b&a=ref"),
        ("drop-param:sid", "/a;sid=1/b;size=2", "/a/b;size=2"),
        ("drop-param:f[]", "/p?f%5B%5D=1&f[]=2&f=3", "/p?f=3"),
        ("drop-param:pf_*", "/p?pf_a=1&pf_b=2&pf=3", "/p?pf=3"),
        ("drop-param:a.b", "/p?a.b=1&axb=2", "/p?axb=2"),
        ("drop-param:ref", "Tea?", "Tea?"),
        ("drop-param:ref", 5, 5),
    ],
)
def test_a_part_of_a_url_can_be_dropped(step, before, after):
    assert Rule(normalize={"url": step}).compared({"url": before})[0] == {"url": after}


@pytest.mark.parametrize("step", ["drop-param", "drop-param:", "drop-param:*"])
def test_drop_param_needs_a_name(step):
    with pytest.raises(ConfigError, match="drop-param:NAME"):
        Rule(normalize={"url": step})
