"""Imports point one way, as docs/architecture.md has it."""

import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "scrapy_dedup"
LAYERS = [
    *("errors", "log", "disk", "options", "identity", "history", "engine", "api"),
    *("files", "crawl", "cli"),
]
MODULES = sorted(set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"})


def imports(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from ((prefix + alias.name).split(".") for alias in node.names)


def name_of(path):
    return path.relative_to(PACKAGE).with_suffix("").as_posix()


@pytest.mark.parametrize("path", MODULES, ids=name_of)
def test_a_module_imports_only_its_own_layer_and_earlier_ones(path):
    layer = name_of(path).split("/")[0]
    allowed = LAYERS[: LAYERS.index(layer) + 1]
    assert [
        name for name in imports(path) if name[0] == PACKAGE.name and name[1] not in allowed
    ] == []


def test_only_the_crawl_and_the_project_look_up_know_scrapy():
    users = {
        name_of(path)
        for path in MODULES
        if any(name[0] in ("scrapy", "twisted") for name in imports(path))
    }
    assert {name for name in users if not name.startswith("crawl/")} == {
        "cli/command",
        "cli/project",
    }
