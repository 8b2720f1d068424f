"""Compiles, checks and times one program."""

import time
from collections.abc import Sequence

import torch

from bench import memory
from bench.caches import empty_kernel_cache
from bench.limits import Machine
from bench.program import Program
from bench.results import Entry, Race
from bench.runners import ON_TWIN, RUNNERS, Runner
from bench.tasks import Inference, Task, build, check, task_of, timed_call
from bench.timing import Budget, Stopwatch, time_interleaved

CHANGING_CALLS = 100


def start_up(runner: str) -> float:
    """Pays the runner's once-per-process costs on a throw-away function, and returns the seconds that took."""
    start = time.perf_counter()
    call = RUNNERS[runner](lambda x: (x.sin() + 1).sum()).call
    for _ in range(2):
        call(torch.ones(1 << 16))
    return time.perf_counter() - start


def race(
    program: Program,
    runners: Sequence[str],
    budget: Budget,
    machine: Machine | None = None,
    measures_memory: bool = False,
) -> Race:
    """A runner that raises, or whose result is not eager's, is recorded as a failure and has no times."""
    result = Race(program.name, held_out=program.held_out)
    with torch.set_grad_enabled(program.trains):
        task = task_of(program)
        tasks = {name: task_of(program.twin) if name == ON_TWIN and program.twin else task for name in runners}
        # The bytes and FLOPs of an optimiser or of a subclass cannot be told from the arguments and the operators.
        if machine and isinstance(task, Inference) and not program.twin:
            result.limits = machine.limits(task.function, task.timed[0])
        _time(result, tasks, budget)
        if program.trains and not program.compiles_step and "inductor" in result.entries:
            result.entries["inductor"].first_results = None  # It may have found code from the race of the whole step.
        if measures_memory:
            _measure_memory(result, task)
    return result


def race_memory(program: Program, runners: Sequence[str]) -> Race:
    """Nothing is timed, so the load on the machine does not matter."""
    result = Race(program.name, {name: Entry(None) for name in runners}, held_out=program.held_out, is_timed=False)
    with torch.set_grad_enabled(program.trains):
        _measure_memory(result, task_of(program))
    return result


@torch.no_grad()
@empty_kernel_cache()
def race_changing(program: Program, runners: Sequence[str]) -> Race:
    """The runners take turns on ever new inputs, from their first call on. Every result is checked."""
    function = build(program)
    result = Race(program.name, held_out=program.held_out)
    running = {name: RUNNERS[name](function, changes=True) for name in runners}
    times: dict[str, list[float]] = {name: [] for name in runners}
    for _ in range(CHANGING_CALLS):
        inputs = program.inputs()
        expected = function(*inputs)
        for name, runner in running.items():
            with result.attempt(name):
                got, seconds = timed_call(runner, inputs)
                times[name].append(seconds)
                check(got, expected)
        running = {name: runner for name, runner in running.items() if name not in result.failures}

    for name, runner in running.items():
        with result.attempt(name):
            result.entries[name] = Entry(sum(times[name][:2]), runner.inspect(), [sum(times[name])])
    return result


def _time(result: Race, tasks: dict[str, Task], budget: Budget) -> None:
    running: dict[str, Runner] = {}
    stopwatches: dict[str, Stopwatch] = {}
    for name, task in tasks.items():
        with result.attempt(name), empty_kernel_cache():
            running[name], seconds = task.first_results(RUNNERS[name])
            result.entries[name] = Entry(seconds, running[name].inspect())
            stopwatches[name] = Stopwatch(running[name], task.timed)

    for name, times in time_interleaved(stopwatches, budget).items():
        with result.attempt(name):
            first, code = result.entries[name], running[name].inspect()
            # One that compiled again later had not reached its steady state.
            result.entries[name] = Entry(first.first_results if code == first.code else None, code, times)


def _measure_memory(result: Race, task: Task) -> None:
    for name in memory.RUNNERS:
        if name in result.entries:
            with result.attempt(name):
                runner = task.start(RUNNERS[name])
                result.entries[name].peak_bytes = memory.peak_bytes(runner.call, task.first)
                runner.inspect()
