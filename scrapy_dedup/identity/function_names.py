"""Names for users' functions that are the same in every process and on every Python.

All lambdas of a module share one name, so theirs also lists the *words* that they use: attributes,
globals and text. So does that of a nested function. Bytecode would change with each Python.
"""

import ast
import dis
import linecache
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType
from typing import Any, NamedTuple

# Only Python 3.11 makes a function of a comprehension, which then shows in qualified names.
_COMPREHENSION = re.compile(r"<(list|set|dict)comp>\.")


class _Origin(NamedTuple):
    """What a name with words was made from."""

    qualified_name: str
    words: frozenset[str]
    code: CodeType


_origins: defaultdict[str, set[_Origin]] = defaultdict(set)
"""For `is_same_name`, which gets only a name but needs the code."""


def name_of(function: Any) -> str:
    """The name by which a history knows `function`."""
    if not hasattr(function, "__qualname__"):
        without_addresses = re.sub(r" at 0x\w+", "", repr(function))
        return _COMPREHENSION.sub("", without_addresses)
    module = getattr(function, "__module__", None) or "builtins"
    qualified_name = _COMPREHENSION.sub("", f"{module}.{function.__qualname__}")
    if "<" not in qualified_name or not isinstance(function, FunctionType):
        return qualified_name
    captured = [cell.cell_contents for cell in function.__closure__ or ()]
    words = frozenset([*_words(function.__code__), *_texts(captured)])
    name = f"{qualified_name}({', '.join(sorted(words))})"
    _origins[name].add(_Origin(qualified_name, words, function.__code__))
    return name


def is_same_name(stored: str, current: str) -> bool:
    """Whether version 0.1, on any Python, may have written `stored` for the function `current`.

    It named comprehensions, and it also listed text that the compiler had optimised away but
    left among the constants.
    """
    stored = _COMPREHENSION.sub("", stored)
    if stored == current:
        return True
    return any(_is_spelling(stored, origin) for origin in _origins.get(current, ()))


def _words(code: CodeType) -> Iterator[str]:
    """The names and the text that `code` uses. Unused constants vary with the compiler."""
    yield from code.co_names
    used = {step.arg for step in dis.get_instructions(code) if step.opcode in dis.hasconst}
    for index, constant in enumerate(code.co_consts):
        if index not in used and not _is_docstring(code, index):
            continue
        if isinstance(constant, CodeType):
            yield from _words(constant)
        elif isinstance(constant, tuple):
            yield from _texts(constant)
        elif isinstance(constant, slice):  # a constant from Python 3.14
            yield from _texts([constant.start, constant.stop])
        elif isinstance(constant, str):
            yield constant


def _is_docstring(code: CodeType, index: int) -> bool:
    if index != 0 or code.co_name.startswith("<"):
        return False
    # From Python 3.14 a flag tells. Before that, a function without one has None in its place.
    for flag, name in dis.COMPILER_FLAG_NAMES.items():
        if name == "HAS_DOCSTRING":
            return bool(code.co_flags & flag)
    return True


def _texts(values: Iterable[Any]) -> list[str]:
    return [value for value in values if isinstance(value, str)]


def _is_spelling(stored: str, origin: _Origin) -> bool:
    """Whether `stored` lists all the words of `origin`, and besides them only its own literals."""
    start = f"{origin.qualified_name}("
    if not stored.startswith(start) or not stored.endswith(")"):
        return False
    literals = {*_constants(origin.code), *_source_literals(origin.code)}
    # A word may hold a comma itself, so the list is matched and not split.
    pattern = ""
    for word in sorted(origin.words | literals):
        pattern += f"(?:{re.escape(word)}, )"
        if word not in origin.words:
            pattern += "?"
    listed = stored[len(start) : -1]
    return re.fullmatch(pattern, f"{listed}, ") is not None


def _constants(value: Any) -> Iterator[str]:
    """All text among the constants of some code, at any depth."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, CodeType):
        yield from _constants(value.co_consts)
    elif isinstance(value, (tuple, frozenset)):
        for member in value:
            yield from _constants(member)


def _source_literals(code: CodeType) -> list[str]:
    """All text in the source of a function. Nothing if the source is not available."""
    try:
        tree = ast.parse("".join(linecache.getlines(code.co_filename)))
    except (SyntaxError, ValueError):
        return []
    definitions = [node for node in ast.walk(tree) if _defines(node, code)]
    if not definitions:
        return []
    innermost = ast.walk(definitions[-1])
    return _texts(node.value for node in innermost if isinstance(node, ast.Constant))


def _defines(node: ast.AST, code: CodeType) -> bool:
    """Whether `node` is a function that spans `code`. One line may hold several lambdas."""
    if not isinstance(node, (ast.Lambda, ast.FunctionDef)):
        return False
    start = (node.lineno, node.col_offset)
    end = (node.end_lineno or 0, node.end_col_offset or 0)
    places = [(line, column) for line, _, column, _ in code.co_positions() if line and column]
    return bool(places) and start <= min(places) and max(places) <= end
