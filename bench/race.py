"""Compiles, checks and times one program."""

import time
from collections.abc import Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from bench import memory
from bench.limits import Machine
from bench.program import Function, Program
from bench.results import Entry, Race
from bench.runners import RUNNERS, Runner
from bench.timing import Budget, Stopwatch, quiet_turn, time_interleaved

CHANGING_CALLS = 100

TOLERANCE = 1e-4
"""The error allowed, as a fraction of the largest element of eager's result. The tests hold the tighter line."""


def start_up(runner: str) -> float:
    """Pays the runner's once-per-process costs on a throw-away function, and returns the seconds that took."""
    start = time.perf_counter()
    call = RUNNERS[runner](lambda x: (x.sin() + 1).sum()).call
    for _ in range(2):
        call(torch.ones(1 << 16))
    return time.perf_counter() - start


@torch.no_grad()
def race(
    program: Program,
    runners: Sequence[str],
    budget: Budget,
    machine: Machine | None = None,
    measures_memory: bool = False,
) -> Race:
    """A runner that raises, or whose result is not eager's, is recorded as a failure and has no times."""
    function = _build(program)
    traced, timed = program.inputs(), program.inputs()
    expected = function(*timed)

    result = Race(program.name, held_out=program.held_out, limits=machine.limits(function, timed) if machine else {})
    running: dict[str, Runner] = {}
    stopwatches: dict[str, Stopwatch] = {}
    for name in runners:
        with result.attempt(name):
            runner = running[name] = RUNNERS[name](function)
            result.entries[name] = Entry(_first_results(runner, traced, timed, expected))
            stopwatches[name] = Stopwatch(runner, runner.arguments(timed))

    for name, times in time_interleaved(stopwatches, budget).items():
        with result.attempt(name):
            result.entries[name].times = times
            result.entries[name].code = running[name].inspect()
            if measures_memory and name in memory.RUNNERS:
                result.entries[name].peak_bytes = memory.peak_bytes(RUNNERS[name], function, timed)
    return result


@torch.no_grad()
def race_changing(program: Program, runners: Sequence[str]) -> Race:
    """The runners take turns on ever new inputs, from their first call on. Every result is checked."""
    function = _build(program)
    result = Race(program.name, held_out=program.held_out)
    running = {name: RUNNERS[name](function, changes=True) for name in runners}
    times: dict[str, list[float]] = {name: [] for name in runners}
    for _ in range(CHANGING_CALLS):
        inputs = program.inputs()
        expected = function(*inputs)
        for name, runner in running.items():
            with result.attempt(name):
                got, seconds = _timed_call(runner, inputs)
                times[name].append(seconds)
                _check(got, expected)
        running = {name: runner for name, runner in running.items() if name not in result.failures}

    for name, runner in running.items():
        with result.attempt(name):
            result.entries[name] = Entry(sum(times[name][:2]), runner.inspect(), [sum(times[name])])
    return result


def _build(program: Program) -> Function:
    torch.compiler.reset()  # Or a module would get dynamic sizes from an earlier one of its class.
    torch.manual_seed(0)
    return program.build()


def _timed_call(runner: Runner, inputs: tuple[Any, ...]) -> tuple[Any, float]:
    arguments = runner.arguments(inputs)
    with quiet_turn(runner):
        start = time.perf_counter()
        got = runner.call(*arguments)
        return got, time.perf_counter() - start


def _first_results(runner: Runner, traced: tuple[Any, ...], timed: tuple[Any, ...], expected: Any) -> float:
    _, first = _timed_call(runner, traced)
    got, second = _timed_call(runner, timed)
    _check(got, expected)
    return first + second


def _check(got: Any, expected: Any) -> None:
    for actual, wanted in zip(pytree.tree_leaves(got), pytree.tree_leaves(expected), strict=True):
        allowed = TOLERANCE * float(wanted.abs().max()) if wanted.is_floating_point() else 0
        torch.testing.assert_close(torch.as_tensor(actual), wanted, rtol=0, atol=allowed)
