from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, Self

from torch import Tensor

class Error(RuntimeError): ...
class EagerWarning(UserWarning): ...

class Stats:
    @property
    def traces(self) -> int: ...
    @property
    def compiled_calls(self) -> int: ...
    @property
    def eager_calls(self) -> int: ...
    @property
    def programs(self) -> int: ...
    @property
    def kernels(self) -> int: ...
    @property
    def aten_ops(self) -> list[str]: ...

class Function:
    """Calls `source` by a compiled variant, a new trace or eagerly. `name` is how messages speak of it.

    `varies` marks a graph from Dynamo. For each argument, it has a flag for each size of a tensor, or one for a number.
    """

    def __new__(
        cls,
        source: Callable[..., Any],
        name: str,
        *,
        dynamic: bool | None = None,
        freeze: bool = False,
        strict: bool = False,
        verify: bool = False,
        varies: Sequence[Sequence[bool]] | None = None,
        state: Sequence[int] = (),
    ) -> Self: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...
    def __get__(self, instance: object, owner: type | None = None, /) -> Any: ...
    @property
    def stats(self) -> Stats: ...

class Graph:
    """Traces one call of `source`. Calling it runs the graph on ATen.

    `observe` is told that call's input tensors, the tensors that it made, and its result.
    """

    def __new__(
        cls,
        source: Callable[..., Any],
        name: str,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        observe: Callable[[list[Tensor], list[Tensor], Any], None],
        /,
    ) -> Self: ...
    def _describe(self) -> SimpleNamespace: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...
    @property
    def ops(self) -> list[str]: ...

class Loaded:
    """A function from `fusee.load`. It answers the calls that were saved."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...
    def state(self) -> dict[str, Any]: ...
    def set_state(self, name: str, value: Any) -> None: ...
    @property
    def stats(self) -> Stats: ...

def load(path: str, /) -> Loaded: ...
def save_compiled(fn: Any, bound: list[Any], names: list[str], positional: int, path: str, /) -> None: ...
def save_loaded(fn: Loaded, path: str, /) -> None: ...

class Report:
    """What `fusee.explain` says of one function. Its `str` is the text."""

    def describe(self) -> SimpleNamespace: ...

def report_on(compiled: Function, /) -> Report: ...
