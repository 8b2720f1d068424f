"""fusee.trace: the graph of one call, to read and to run."""

from collections.abc import Callable
from typing import Any, Self

from torch import fx

from fusee import _core
from fusee._arguments import check_callable, name_of
from fusee._fx import build_module
from fusee._outline import Outline, is_subclass


class Graph(_core.Graph):
    """The functional graph of one call: `str(graph)` prints it, `graph.ops` lists it, and `graph(*args)` runs it."""

    _outline: Outline

    def __new__(cls, fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Self:
        outline = Outline(args, kwargs)
        self = super().__new__(cls, fn, name_of(fn), args, kwargs, outline.finish)
        self._outline = outline
        return self

    def to_fx(self) -> fx.GraphModule:
        """The graph as a module of `torch.ops.aten` calls, which takes the arguments that `trace` was given."""
        trace = self._describe()
        if self._outline.stores:
            raise _core.Error(
                "fusee: the traced function stores a tensor in Python state, which a torch.fx graph cannot do. "
                "Return that tensor instead."
            )
        if self._outline.has_subclasses or any(map(is_subclass, trace.held)):
            raise _core.Error(
                "fusee: the traced function takes or returns a tensor subclass, whose handlers a torch.fx graph would "
                "run again. Trace a function of the plain tensors."
            )
        if trace.sets_gradients:
            raise _core.Error(
                "fusee: the traced function sets .grad or .requires_grad of a tensor that outlives it, which a "
                "torch.fx graph cannot do. Use torch.autograd.grad, and return the gradients."
            )
        return build_module(trace, self._outline)

    def __repr__(self) -> str:
        return f"<fusee.Graph of {len(self.ops)} operators>"


def trace(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Graph:
    """Calls `fn(*args, **kwargs)` once, and returns the graph of what it did."""
    check_callable(fn, "trace")
    return Graph(fn, args, kwargs)
