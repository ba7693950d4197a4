"""The commands that work on feed files."""

from typing import Any


def register(actions: Any) -> None:
    """Add these commands to the parser."""
