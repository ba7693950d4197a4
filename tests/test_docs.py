"""The manual: its examples work, its links lead somewhere, and it leaves nothing out."""

import ast
import inspect
import re
import shlex
import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace

import pytest
from scrapy.settings import Settings

import scrapy_dedup
from scrapy_dedup.cli.main import build_parser
from scrapy_dedup.crawl import location, settings, summary
from scrapy_dedup.engine.pending import Status

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]


def blocks(page, languages):
    return re.findall(rf"^```(?:{languages})\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def commands(page):
    for block in blocks(page, "sh|console"):
        yield from re.findall(r"(?:^|\$ |\| )scrapy[ -]dedup (.*)", block, re.M)


def pages(having):
    return pytest.mark.parametrize("page", list(filter(having, PAGES)), ids=lambda page: page.name)


def text_of(*names):
    return "".join((DOCS / name).read_text("utf-8") for name in names)


def texts_in_the_source(folder=""):
    """The package's string constants. An f-string gives its fixed pieces."""
    for path in Path(scrapy_dedup.__file__).parent.joinpath(folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                yield node.value


@pages(lambda page: blocks(page, "python"))
def test_python_examples_run_and_their_settings_are_valid(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    items = ModuleType("shop.items")
    vars(items).update({name: type(name, (), {}) for name in ("Product", "Review", "Summary")})
    monkeypatch.setitem(sys.modules, "shop", ModuleType("shop"))
    monkeypatch.setitem(sys.modules, "shop.items", items)
    scope = {"__name__": __name__}
    values = {}
    for block in blocks(page, "python"):
        if not re.match(r"# \S+\.py\n", block):  # a named file adds to the same project
            values = {}
        exec(compile(block, page.name, "exec"), scope)
        values |= {name: scope.pop(name) for name in list(scope) if name.isupper()}
        found = Settings(values)
        settings.read_config(found)
        location.read_store(found)
        location.read_namespace(found, SimpleNamespace(name="jobs", city="Oslo"))


@pages(lambda page: list(commands(page)))
def test_command_examples_parse(page):
    for command in commands(page):
        assert build_parser().parse_args(shlex.split(command, comments=True)).run


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        if path.startswith("https://"):
            continue
        target = page.parent / path if path else page
        assert target.is_file()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    linked = re.findall(r"\(docs/(\w+\.md)\)", (ROOT / "README.md").read_text("utf-8"))
    assert set(linked) == {page.name for page in PAGES[1:]}


def test_the_reference_has_exactly_the_settings():
    rows = re.findall(r"^\| `DEDUP_(\w+)`", text_of("settings.md"), re.M)
    assert sorted(rows) == sorted(settings.NAMES)


def test_the_reference_has_exactly_the_stats():
    counted = re.findall(r"^dedup/(\w+)$", "\n".join(texts_in_the_source("crawl")), re.M)
    documented = re.findall(r"`dedup/(\w+)`", text_of("settings.md"))
    assert set(documented) == {*Status, *counted, *summary._CLOSING_STATS}


def test_the_reference_has_exactly_the_meta_keys():
    names = {text for text in texts_in_the_source("crawl") if re.fullmatch(r"dedup_\w+", text)}
    rows = re.findall(r"^\| `(dedup_\w+)`", text_of("settings.md"), re.M)
    assert set(rows) == names - {"dedup_error"}  # a finish reason


def test_the_reference_has_exactly_the_arguments_of_the_deduplicator():
    section = text_of("python.md").split("## `Deduplicator`")[1].split("\n## ")[0]
    rows = re.findall(r"^\| `(\w+)`", section, re.M)
    assert rows == list(inspect.signature(scrapy_dedup.Deduplicator).parameters)


def test_the_messages_that_troubleshooting_quotes_are_the_real_ones():
    source = "\n".join(texts_in_the_source())
    quoted = re.findall(r"^\| `(\w+,? [^`]+)`", text_of("troubleshooting.md"), re.M)
    assert quoted
    assert [text for text in quoted if text not in source and "scrapy " not in text] == []


def test_every_command_and_flag_is_documented():
    text = text_of("commands.md", "files.md")
    (actions,) = [action.choices for action in build_parser()._actions if action.choices]
    for name, parser in actions.items():
        assert f"\n## {name}\n" in text
        for flag in parser._option_string_actions.keys() - {"-h", "--help"}:
            assert re.search(rf"(?<![\w-]){flag}(?![\w-])", text), f"{name} {flag}"


def test_every_public_name_is_documented():
    text = text_of("python.md", "settings.md")
    assert [name for name in scrapy_dedup.__all__ if not re.search(rf"\b{name}\b", text)] == []
