"""The contestants, behind one interface."""

from dataclasses import dataclass
from typing import Any

import torch

import fusee
from bench.program import Function

MAX_CHANGING_TRACES = 3


@dataclass(frozen=True)
class Code:
    """What a compiler made of a program."""

    kernels: int
    aten_ops: tuple[str, ...] = ()


class Runner:
    """One function, as eager PyTorch runs it. The subclasses compile it at its first call.

    `changes` says that the calls will have different floats or sizes.
    """

    def __init__(self, function: Function, changes: bool = False) -> None:
        self.call = function

    def arguments(self, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        """What to pass to `call` for these inputs of the function."""
        return inputs

    def inspect(self) -> Code | None:
        """After the first calls, describes the code that ran. Raises if it was not compiled, or too often."""
        return None


class Inductor(Runner):
    def __init__(self, function: Function, changes: bool = False) -> None:
        from torch._inductor import metrics  # Imported late, as its import is part of Inductor's start-up time.

        torch.compiler.reset()  # Or a module would get dynamic sizes from an earlier one of its class.
        metrics.reset()
        self._metrics = metrics
        # With fullgraph, Dynamo raises at its limit of recompiles. By default it goes on eagerly, as users see it do.
        self.call = torch.compile(function, fullgraph=not changes)

    def inspect(self) -> Code:
        return Code(self._metrics.generated_kernel_count)


class Fusee(Runner):
    dynamic: bool | None = None

    def __init__(self, function: Function, changes: bool = False) -> None:
        self.call = self._compiled = fusee.compile(function, dynamic=self.dynamic, strict=True)
        self._max_traces = MAX_CHANGING_TRACES if changes else 1

    def inspect(self) -> Code:
        stats = self._compiled.stats
        if stats.traces > self._max_traces or stats.eager_calls or not stats.compiled_calls:
            raise AssertionError(f"expected at most {self._max_traces} trace(s) and then only compiled calls: {stats}")
        return Code(stats.kernels, tuple(stats.aten_ops))


class SymbolicSizes(Fusee):
    dynamic = True


class SymbolicFloats(Fusee):
    def __init__(self, function: Function, changes: bool = False) -> None:
        # The same wrapper as ConstantFloats has, so that the floats are all that differs.
        super().__init__(lambda *inputs: function(*inputs), changes)


class ConstantFloats(Fusee):
    """Closes over the floats, which must be the last inputs. Those are constants for as long as they stay the same."""

    def __init__(self, function: Function, changes: bool = False) -> None:
        floats: list[float] = []
        super().__init__(lambda *inputs: function(*inputs, *floats), changes)
        self._floats = floats

    def arguments(self, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        self._floats[:] = [value for value in inputs if isinstance(value, float)]
        return inputs[: len(inputs) - len(self._floats)]


CONTESTANTS: dict[str, type[Runner]] = {"eager": Runner, "inductor": Inductor, "fusee": Fusee}
RUNNERS: dict[str, type[Runner]] = CONTESTANTS | {
    "constant sizes": Fusee,
    "symbolic sizes": SymbolicSizes,
    "constant floats": ConstantFloats,
    "symbolic floats": SymbolicFloats,
}
