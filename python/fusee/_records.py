"""What a loaded function returns in the place of instances, whose classes it does not have."""

import collections
import functools
from collections.abc import Sequence
from typing import Any


class Record(dict[str, Any]):
    """The fields of an instance. Each can be had by its key, as an attribute, or by its position."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"This record has no field {name!r}, only {', '.join(map(str, self))}.") from None

    def __missing__(self, key: object) -> Any:
        if isinstance(key, int):
            return list(self.values())[key]
        raise KeyError(key)


@functools.lru_cache(maxsize=256)
def _tuple_class(fields: tuple[str, ...]) -> Any:
    return collections.namedtuple("Fields", fields, rename=True)


def named_tuple(fields: tuple[str, ...], items: Sequence[Any]) -> Any:
    return _tuple_class(fields)(*items)
