"""The commands that inspect and edit histories."""

from typing import Any


def register(actions: Any) -> None:
    """Add these commands to the parser."""
