"""Compiles, checks and times one program."""

import math
import time
import timeit
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.utils import _pytree as pytree

from bench.program import Program
from bench.runners import RUNNERS, Code

TURN_SECONDS = 0.03
"""How long a runner is timed in each round: long against the clock, short against changes in the machine's load."""

CHANGING_CALLS = 100

TOLERANCE = 1e-4
"""The error allowed, as a fraction of the largest element of eager's result. The tests hold the tighter line."""


@dataclass
class Entry:
    """One runner's results on one program."""

    first_results: float
    """Seconds that the first two calls took, so that a compiler gains nothing by deferring its work."""
    code: Code | None
    times: list[float] = field(default_factory=list)
    """Seconds per call, in each round. For changing inputs there is one figure: the seconds that all calls took."""


@dataclass
class Race:
    program: str
    entries: dict[str, Entry] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    @contextmanager
    def attempt(self, runner: str) -> Iterator[None]:
        """Records an exception as the runner's failure."""
        try:
            yield
        except Exception as error:
            self.failures[runner] = f"{type(error).__name__}: {error}"


def start_up(runner: str) -> float:
    """Pays the runner's once-per-process costs on a throw-away function, and returns the seconds that took."""
    start = time.perf_counter()
    call = RUNNERS[runner](lambda x: (x.sin() + 1).sum()).call
    for _ in range(2):
        call(torch.ones(1 << 16))
    return time.perf_counter() - start


@torch.no_grad()
def race(program: Program, runners: Sequence[str], rounds: int) -> Race:
    """A runner that raises, or whose result is not eager's, is recorded as a failure and not timed."""
    torch.manual_seed(0)
    function = program.build()
    traced, timed = program.inputs(), program.inputs()
    expected = function(*timed)

    result = Race(program.name)
    timers: dict[str, timeit.Timer] = {}
    for name in runners:
        with result.attempt(name):
            runner = RUNNERS[name](function)
            first, second = runner.arguments(traced), runner.arguments(timed)
            start = time.perf_counter()
            runner.call(*first)
            got = runner.call(*second)
            entry = Entry(time.perf_counter() - start, runner.inspect())
            _check(got, expected)
            result.entries[name] = entry
            timers[name] = timeit.Timer("f(*args)", globals={"f": runner.call, "args": second})

    for name, times in _time_interleaved(timers, rounds).items():
        result.entries[name].times = times
    return result


@torch.no_grad()
def race_changing(program: Program, runners: Sequence[str]) -> Race:
    """The runners take turns on ever new inputs, from their first call on. Every result is checked."""
    torch.manual_seed(0)
    function = program.build()
    result = Race(program.name)
    running = {name: RUNNERS[name](function, changes=True) for name in runners}
    times: dict[str, list[float]] = {name: [] for name in runners}
    for _ in range(CHANGING_CALLS):
        inputs = program.inputs()
        expected = function(*inputs)
        for name, runner in running.items():
            with result.attempt(name):
                start = time.perf_counter()
                got = runner.call(*inputs)
                times[name].append(time.perf_counter() - start)
                _check(got, expected)
        running = {name: runner for name, runner in running.items() if name not in result.failures}

    for name, runner in running.items():
        with result.attempt(name):
            result.entries[name] = Entry(sum(times[name][:2]), runner.inspect(), [sum(times[name])])
    return result


def _check(got: Any, expected: Any) -> None:
    for actual, wanted in zip(pytree.tree_leaves(got), pytree.tree_leaves(expected), strict=True):
        allowed = TOLERANCE * float(wanted.abs().max()) if wanted.is_floating_point() else 0
        torch.testing.assert_close(actual, wanted, rtol=0, atol=allowed)


def _time_interleaved(timers: dict[str, timeit.Timer], rounds: int) -> dict[str, list[float]]:
    counts = {name: math.ceil(TURN_SECONDS / min(timer.repeat(3, 1))) for name, timer in timers.items()}
    times: dict[str, list[float]] = {name: [] for name in timers}
    order = list(timers)
    for _ in range(rounds):
        for name in order:
            timers[name].timeit(1)  # Refills the caches after another runner's turn.
            times[name].append(timers[name].timeit(counts[name]) / counts[name])
        order = order[1:] + order[:1]
    return times
