"""fusee.trace: the graph of one call, to read and to run."""

from collections.abc import Callable
from typing import Any

from fusee import _core
from fusee._arguments import check_callable, name_of


class Graph(_core.Graph):
    """The functional graph of one call: `str(graph)` prints it, `graph.ops` lists it, and `graph(*args)` runs it."""

    def __repr__(self) -> str:
        return f"<fusee.Graph of {len(self.ops)} operators>"


def trace(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Graph:
    """Calls `fn(*args, **kwargs)` once, and returns the graph of what it did."""
    check_callable(fn, "trace")
    return Graph(fn, name_of(fn), args, kwargs)
