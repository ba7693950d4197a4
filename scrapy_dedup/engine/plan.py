"""What a run is asked to do: a Policy for all of it, and a Plan for each rule."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from scrapy_dedup.engine.conditions import Condition
from scrapy_dedup.identity.rule import Rule
from scrapy_dedup.options import Bounds


@dataclass(frozen=True, kw_only=True)
class Policy:
    """How a run treats its histories."""

    bounds: Bounds
    lease: float = 30.0
    dry: bool = False
    """Read the history, and write nothing."""

    @property
    def retry_seconds(self) -> float:
        """How long a started run waits for its store: enough for a failover."""
        return max(self.lease, 20.0)


@dataclass(frozen=True, kw_only=True)
class Plan:
    """A rule, and what is tracked under it. Only the `spec` decides which history that is."""

    rule: Rule
    spec: Mapping[str, Any]
    keep: tuple[str, ...] | None = None
    """Paths that are kept beside the key and the watched values. With None, nothing is kept."""
    conditions: Mapping[str, Condition] = field(default_factory=dict)
    gone_after: int | None = None
    changes_field: str | None = None
    stamps: tuple[str, ...] = ()
    """Fields that a crawl writes into items. They are neither compared nor kept."""
