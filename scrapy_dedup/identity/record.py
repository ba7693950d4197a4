"""A feed's record that can stand in for an item of any class."""

from typing import Any


class Record(dict[str, Any]):
    """A dict whose fields are also attributes, for key functions that were written for a class.

    An absent field is None. Nested dicts, also in lists, are read in the same way.
    """

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # libraries look for their protocols by such names
            raise AttributeError(name)
        return _with_attributes(self.get(name))


def _with_attributes(value: Any) -> Any:
    if type(value) is dict:
        return Record(value)
    if type(value) is list:
        return [_with_attributes(member) for member in value]
    return value
