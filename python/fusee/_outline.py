"""Where a traced call's tensors stood among its Python objects, noted before anybody can change those."""

import contextlib
import dataclasses
import operator
import types
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from torch import Tensor, nn

Step = tuple[Callable[[Any, Any], Any], Any]


@dataclasses.dataclass(frozen=True)
class Path:
    """The subscripts and attributes that lead to a tensor from an argument's key or a closed-over tensor."""

    root: int | str | Tensor
    steps: tuple[Step, ...] = ()


@dataclasses.dataclass(frozen=True)
class Ref:
    """Stands for one of the trace's inputs, or one of the tensors that it made."""

    is_input: bool
    index: int


class Outline:
    """It keeps the closed-over tensors alive, and no others."""

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        arguments: dict[int | str, Any] = {**dict(enumerate(args)), **kwargs}  # type: ignore[dict-item]
        self.arguments = list(arguments)
        self.inputs: list[Path] = []
        self.result: Any = None
        #: Whether the call left a new tensor in Python state, and not in its result.
        self.stores = False
        self.has_subclasses = False
        seen: set[int] = set()
        self._paths = {
            tensor: Path(key, steps) for key, value in arguments.items() for tensor, steps in _tensors_in(value, seen)
        }

    def finish(self, inputs: Sequence[Tensor], made: Sequence[Tensor], result: Any) -> None:
        self.inputs = [self._paths.get(tensor, Path(tensor)) for tensor in inputs]
        self.has_subclasses = any(map(is_subclass, (*inputs, *made)))
        self._paths.clear()
        refs = {tensor: Ref(True, index) for index, tensor in enumerate(inputs)}
        refs |= {tensor: Ref(False, index) for index, tensor in enumerate(made)}
        self.result = _template(result, refs, set())
        self.stores = not set(made) <= {tensor for tensor, _ in _tensors_in(result, set())}


def is_subclass(tensor: Tensor) -> bool:
    return type(tensor) not in (Tensor, nn.Parameter)


def _parts(value: Any) -> Iterator[tuple[Step, Any]]:
    """Functions and modules are state, and have none."""
    if isinstance(value, Mapping):
        yield from (((operator.getitem, key), item) for key, item in value.items())
    elif isinstance(value, tuple | list | deque):
        yield from (((operator.getitem, index), item) for index, item in enumerate(value))
    elif not callable(value) and not isinstance(value, types.ModuleType):
        classes = (vars(base).values() for base in type(value).__mro__)
        slots = [slot.__name__ for members in classes for slot in members if type(slot) is types.MemberDescriptorType]
        for name in [*getattr(value, "__dict__", ()), *slots]:
            with contextlib.suppress(AttributeError):  # An unset slot.
                yield (getattr, name), getattr(value, name)


def _tensors_in(root: Any, seen: set[int]) -> Iterator[tuple[Tensor, tuple[Step, ...]]]:
    """Each by its shortest path."""
    queue: list[tuple[Any, tuple[Step, ...]]] = [(root, ())]
    for value, steps in queue:
        if id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, Tensor):
            yield value, steps
        else:
            queue.extend((part, (*steps, step)) for step, part in _parts(value))


def _template(value: Any, refs: dict[Tensor, Ref], parents: set[int]) -> Any:
    """`value` in tuples, lists and dicts, with cycles cut. Any other object that holds a tensor becomes a dict."""
    if isinstance(value, Tensor):
        return refs.get(value, value)
    if id(value) in parents:
        return None
    if next(_tensors_in(value, set()), None) is None:
        return value
    parts = {key: _template(part, refs, parents | {id(value)}) for (_, key), part in _parts(value)}
    if isinstance(value, tuple):
        return getattr(value, "_make", type(value))(list(parts.values()))
    return list(parts.values()) if isinstance(value, list | deque) else parts
