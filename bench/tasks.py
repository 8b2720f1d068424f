"""A program made ready to race: how a runner starts on it, and the answers that it must give."""

import copy
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from bench.program import Arguments, Function, Program
from bench.runners import MAX_CHANGING_TRACES, Runner
from bench.timing import quiet_turn

TOLERANCE = 1e-4
"""The error allowed, as a fraction of the largest element of eager's result. The tests hold the tighter line."""

UPDATE_TOLERANCE = 0.02
"""The error allowed in a trained tensor, as a fraction of how far eager moved it. Both are norms, since Adam turns the
rounding error of a gradient that is near zero into a whole step of that element."""

FIRST_STEPS = MAX_CHANGING_TRACES + 2
"""An optimiser's first step makes its state, and a new size is traced again. So it takes several calls until nothing is
left to trace or to compile."""


class Task(ABC):
    first: Sequence[Arguments]
    """The inputs of the calls that lead up to the steady state."""
    timed: Sequence[Arguments]
    """The inputs that steady calls take in turn."""

    @abstractmethod
    def start(self, runner: type[Runner]) -> Runner:
        """A runner that has not been called yet."""

    @abstractmethod
    def first_results(self, runner: type[Runner]) -> tuple[Runner, float]:
        """A runner in its steady state, and the seconds that it took to get there. Raises if a result is wrong."""


class Inference(Task):
    """The runners share the function, and its weights."""

    def __init__(self, program: Program, changes: bool = False) -> None:
        self.function, self._changes = build(program), changes or program.batches > 1
        self.first = [program.inputs() for _ in range(FIRST_STEPS if changes else 1 + program.batches)]
        self.timed = self.first[1:]
        self._expected = [self.function(*inputs) for inputs in self.timed]

    def start(self, runner: type[Runner]) -> Runner:
        return runner(self.function, changes=self._changes)

    def first_results(self, runner: type[Runner]) -> tuple[Runner, float]:
        started = self.start(runner)
        results, seconds = _call_on_each(started, self.first)
        check(results[1:], self._expected)
        return started, seconds


class Training(Task):
    """Each runner has its own copy of the model, and its own optimiser."""

    def __init__(self, program: Program) -> None:
        model = build(program)
        assert isinstance(model, nn.Module)
        assert program.make_step is not None
        self._initial, self._make_step, self._compiles_step = model, program.make_step, program.compiles_step
        self.first = self.timed = [program.inputs() for _ in range(FIRST_STEPS)]
        self._trained = copy.deepcopy(model)
        self._losses, _ = _call_on_each(self._start(Runner, self._trained), self.first)

    def start(self, runner: type[Runner]) -> Runner:
        return self._start(runner, copy.deepcopy(self._initial))

    def first_results(self, runner: type[Runner]) -> tuple[Runner, float]:
        model = copy.deepcopy(self._initial)
        started = self._start(runner, model)
        losses, seconds = _call_on_each(started, self.first)
        check(torch.stack(losses), torch.stack(self._losses))
        self._check_state(model)
        return started, seconds

    def _start(self, runner: type[Runner], model: nn.Module) -> Runner:
        if self._compiles_step:
            return runner(self._make_step(model), changes=True)
        started = runner(model, changes=True)
        started.call = self._make_step(started.call)
        return started

    def _check_state(self, model: nn.Module) -> None:
        got, before = model.state_dict(), self._initial.state_dict()
        for name, wanted in self._trained.state_dict().items():
            error, moved = (float(wanted.double().dist(other.double())) for other in (got[name], before[name]))
            if not error <= UPDATE_TOLERANCE * moved:
                raise AssertionError(f"{name} is {error:.3g} from eager's, which training moved by {moved:.3g}")


def task_of(program: Program, changes: bool = False) -> Task:
    return Training(program) if program.trains else Inference(program, changes)


def build(program: Program) -> Function:
    torch.compiler.reset()  # Or a module would get dynamic sizes from an earlier one of its class.
    torch.manual_seed(0)
    return program.build()


def timed_call(runner: Runner, inputs: Arguments) -> tuple[Any, float]:
    arguments = runner.arguments(inputs)
    with quiet_turn(runner):
        start = time.perf_counter()
        got = runner.call(*arguments)
        return got, time.perf_counter() - start


def check(got: Any, expected: Any) -> None:
    for actual, wanted in zip(_dense_tensors(got), _dense_tensors(expected), strict=True):
        allowed = TOLERANCE * float(wanted.abs().max()) if wanted.is_floating_point() else 0
        torch.testing.assert_close(actual, wanted, rtol=0, atol=allowed)


def _call_on_each(runner: Runner, batches: Sequence[Arguments]) -> tuple[list[Any], float]:
    results, times = zip(*(timed_call(runner, inputs) for inputs in batches), strict=True)
    return list(results), sum(times)


def _dense_tensors(results: Any) -> list[Tensor]:
    tensors = map(torch.as_tensor, pytree.tree_leaves(results))
    return [part for tensor in tensors for part in (tensor.unbind() if tensor.is_nested else [tensor])]
