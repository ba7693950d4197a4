"""Keeping items of different classes apart: Product(id=5) is not a copy of Review(id=5)."""

import sys
from dataclasses import dataclass, field
from typing import Any

from itemadapter import ItemAdapter

from scrapy_dedup.engine.ledger import Ledger
from scrapy_dedup.engine.pending import PendingItem
from scrapy_dedup.engine.rule_run import RuleRun
from scrapy_dedup.errors import ConfigError
from scrapy_dedup.history.base import History
from scrapy_dedup.identity.items import as_dict
from scrapy_dedup.identity.rule import Rule

_THE_KEY = "(the key)"
_MAX_FORMS = 100
_FRAMEWORKS = ("builtins", "collections", "abc", "typing", "scrapy", "pydantic", "msgspec")


@dataclass
class _Class:
    """An item class that has been under a rule."""

    path: str
    family: list[str]
    """Its name, and those of its bases."""
    fields: list[str]
    forms: set[str] = field(default_factory=set)
    """What its items were compared on. Two classes with one form can have equal fingerprints."""

    def is_related(self, other: "_Class") -> bool:
        return self.family[0] in other.family or other.family[0] in self.family

    def exists(self) -> bool:
        module, _, name = self.path.rpartition(".")
        return hasattr(sys.modules.get(module), name)


@dataclass
class _Note:
    classes: list[_Class] = field(default_factory=list)


class ClassGuard:
    """Watches the classes under the top-level rule, in this run and in earlier ones."""

    def __init__(self, run: RuleRun) -> None:
        self.run = run
        self._classes: list[_Class] = []
        self._by_type: dict[type, _Class | None] = {}
        self._has_news = False

    def load(self, ledger: Ledger) -> None:
        """Blocks."""
        if self.run.known:
            self._classes = ledger.note(self._note_name(), _Note).classes

    def save(self, ledger: Ledger) -> None:
        """Blocks."""
        if self._has_news:
            ledger.write_note(self._note_name(), _Note(self._classes))

    def check(self, item: Any, pending: PendingItem) -> None:
        """Raises ConfigError if the item could be taken for one of another class."""
        kind = type(item)
        if kind not in self._by_type:
            self._by_type[kind] = self._register(kind)
        own = self._by_type[kind]
        if own is None:
            return
        form = self._form(item, pending)
        if form is None or form in own.forms or len(own.forms) >= _MAX_FORMS:
            return
        for other in self._classes:
            if form in other.forms and not own.is_related(other):
                raise self._refusal(other, own)
        own.forms.add(form)
        self._has_news = True

    def _register(self, kind: type) -> _Class | None:
        family = [
            base.__name__
            for base in kind.__mro__
            if base.__module__.partition(".")[0] not in _FRAMEWORKS
        ]
        if kind.__name__ not in family:
            return None  # a plain mapping says nothing about what it holds
        fields: Any = ItemAdapter.is_item_class(kind) and ItemAdapter.get_field_names_from_class(
            kind
        )
        own = _Class(f"{kind.__module__}.{kind.__name__}", family, sorted(fields or ()))
        live = list(self._by_type.values())
        for earlier in self._classes:
            was_renamed = earlier.fields == own.fields and not earlier.exists()
            if earlier not in live and (earlier.family[0] == family[0] or was_renamed):
                own.forms = earlier.forms
                self._classes.remove(earlier)
                self._has_news |= earlier != own
                break
        self._classes.append(own)
        return own

    def _form(self, item: Any, pending: PendingItem) -> str | None:
        rule = self.run.rule
        if not rule.selective or not pending.has_full_key:
            values = as_dict(rule.whole(item)) or {}
            return ",".join(sorted(str(name) for name in values if values[name] is not None))
        own = self._by_type[type(item)]
        if rule.fields or (own and _THE_KEY in own.forms) or _is_made_of_fields(rule, item):
            return _THE_KEY
        return None  # the key function may well tell the classes apart

    def _note_name(self) -> str:
        assert self.run.tracker
        return _note_name(self.run.tracker.history)

    def _refusal(self, one: _Class, other: _Class) -> ConfigError:
        entries = {each.path: dict(self.run.plan.spec) for each in (one, other)}
        return ConfigError(
            f"{one.family[0]} and {other.family[0]} are compared on the same fields, so one could "
            "be dropped as a copy of the other. Give each its own history:\n"
            f"DEDUP_RULES = {entries!r}\n"
            "`scrapy dedup migrate` then carries over what is remembered."
        )


def has_only(ledger: Ledger, history: History, kind: type) -> bool:
    """Whether all classes that are known to have been under a history are `kind`, or its heirs."""
    classes = [each for each in ledger.note(_note_name(history), _Note).classes if each.forms]
    return bool(classes) and all(kind.__name__ in each.family for each in classes)


def _note_name(history: History) -> str:
    return f"classes:{history.id}"


def _is_made_of_fields(rule: Rule, item: Any) -> bool:
    key, _ = rule.compared(item)
    parts = key if isinstance(key, tuple) else (key,)
    values = [str(value) for value in (as_dict(item) or {}).values()]
    return all(str(part) in values for part in parts)
