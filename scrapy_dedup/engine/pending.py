"""An item between its fingerprint and its delivery."""

from collections.abc import Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, Any

from scrapy_dedup.identity.rule import FINGERPRINT_SIZE

if TYPE_CHECKING:
    from scrapy_dedup.engine.aliases import Alias
    from scrapy_dedup.engine.changes import Changes
    from scrapy_dedup.engine.rule_run import RuleRun


class Status(StrEnum):
    """What an item is, compared with the history and the run so far."""

    NEW = "new"
    CHANGED = "changed"
    SEEN = "seen"
    REPEAT = "repeat"
    GONE = "gone"


class PendingItem:
    """One item's verdict, and what it takes to record the item.

    Most items never need most of this, so the defaults stand on the class.
    """

    status: Status | None = None
    """None until the verdict."""
    passes = False
    """Whether it is new or changed."""
    changes: "Changes | None" = None
    has_full_key = True
    soon = False
    """Whether it is recorded soon after its delivery, and not at the end of the run."""
    claims = True
    """False for a mere question about an item, or a part of one."""
    answer = ""
    """The history's Answer, if it gave one."""
    aliases: "Sequence[tuple[Alias, bytes]]" = ()
    """Other identities under which the history may know the item."""
    adopts_entry = False
    """Whether the entry that an alias found takes on the item's own digest."""
    has_other_entry = False
    """Whether an alias found an earlier version, under another fingerprint."""
    old_details = b""
    details = b""

    def __init__(self, run: "RuleRun", item: Any, identity: bytes) -> None:
        self.run = run
        self.item = item
        self.identity = identity
        self.fingerprint = identity[:FINGERPRINT_SIZE]
        self.stored_identity = identity
        """The identity that the history is asked about: the item's own, or an alias."""
