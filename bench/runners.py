"""The contestants, behind one interface."""

from dataclasses import dataclass

import torch

import fusee
from bench.program import Function


@dataclass(frozen=True)
class Code:
    """What a compiler made of a program."""

    kernels: int
    aten_ops: tuple[str, ...] = ()


class Runner:
    """One function, as eager PyTorch runs it. The subclasses compile it at its first call."""

    def __init__(self, function: Function) -> None:
        self.call = function

    def inspect(self) -> Code | None:
        """After the first calls, describes the code that ran. Raises if it was not compiled exactly once."""
        return None


class Inductor(Runner):
    def __init__(self, function: Function) -> None:
        from torch._inductor import metrics  # Imported late, as its import is part of Inductor's start-up time.

        torch.compiler.reset()  # Or a module would get dynamic sizes from an earlier one of its class.
        metrics.reset()
        self._metrics = metrics
        self.call = torch.compile(function, fullgraph=True)

    def inspect(self) -> Code:
        return Code(self._metrics.generated_kernel_count)


class Fusee(Runner):
    def __init__(self, function: Function) -> None:
        self.call = self._compiled = fusee.compile(function, strict=True)

    def inspect(self) -> Code:
        stats = self._compiled.stats
        if stats.traces != 1 or stats.eager_calls or not stats.compiled_calls:
            raise AssertionError(f"expected one trace and then only compiled calls: {stats}")
        return Code(stats.kernels, tuple(stats.aten_ops))


RUNNERS: dict[str, type[Runner]] = {"eager": Runner, "inductor": Inductor, "fusee": Fusee}
