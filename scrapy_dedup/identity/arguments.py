"""Reading the arguments of a rule. Each function raises ConfigError for a bad one."""

from collections.abc import Iterable, Mapping
from typing import Any

from scrapy_dedup.errors import ConfigError
from scrapy_dedup.identity import normalizers

Steps = dict[str, list[tuple[str, normalizers.Normalizer]]]
"""For each path, the name and the function of each of its normalisers."""


def read_paths(value: Iterable[str] | None) -> tuple[str, ...]:
    """Distinct paths, from a list or from text with commas."""
    if value is None:
        return ()
    if isinstance(value, str):
        value = [path.strip() for path in value.split(",") if path.strip()]
    if not isinstance(value, Iterable) or isinstance(value, Mapping):
        raise ConfigError(
            f"{value!r} is not a valid list of paths. Write a list such as ['url', 'seller.id']."
        )
    listed = list(value)
    for path in listed:
        if not isinstance(path, str) or not path:
            raise ConfigError(
                f"{path!r} is not a valid path. Write a path such as 'url' or 'seller.id'."
            )
    return tuple(dict.fromkeys(listed))


def read_normalizers(normalize: Any) -> Steps:
    """The normalisers of each path, with the paths in the order in which they apply."""
    if not isinstance(normalize, Mapping):
        raise ConfigError(
            f"{normalize!r} does not map paths to normalisers. "
            "Write a dict such as {'link': 'url'}."
        )
    steps = {}
    # Inner paths first, so that a list is sorted after its members are normalised.
    for path in sorted(read_paths(list(normalize)), reverse=True):
        steps[path] = [normalizers.build(path, step) for step in _listed(normalize[path])]
    return steps


def _listed(steps: Any) -> list[Any]:
    if isinstance(steps, str):
        return [name.strip() for name in steps.split(",")]
    if isinstance(steps, (list, tuple)):
        return list(steps)
    return [steps]
