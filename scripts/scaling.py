"""Measures how the time and the memory of compiling grow with a program's length, and prints a Markdown table.

It exits with 1 if a program is not compiled, or grows more than twice as fast as its length.
"""

import argparse
import multiprocessing
import os
import resource
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any, NamedTuple, TypeVar

import torch

import fusee
from scripts.long_programs import PROGRAMS, Program

T = TypeVar("T")

SMALL_STACK_BYTES = 1 << 20
"""The most that a kernel takes."""
TOLERATED_EXCESS = 2


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def on_small_stack(work: Callable[[], T]) -> T:
    """A recursion as deep as a program is long crashes there."""
    usual = threading.stack_size(SMALL_STACK_BYTES)
    try:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(work).result()
    finally:
        threading.stack_size(usual)


def call(function: Callable[..., Any], program: Program) -> Any:
    """Gives the result, after any backward pass from it."""
    result = function(*program.arguments)
    if program.differentiated:
        result.sum().backward()
    return result


def compile_and_drop(program: Program) -> None:
    compiled = fusee.compile(program.function, dynamic=program.dynamic, strict=True)
    while compiled.stats.compiled_calls == 0:
        call(compiled, program)


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def measure(name: str, count: int, most_seconds: int) -> Cost:
    resource.setrlimit(resource.RLIMIT_CPU, (most_seconds, most_seconds))
    torch.manual_seed(0)
    compile_and_drop(PROGRAMS["pointwise"](3))  # What only a process's first compilation costs is left out.
    program = PROGRAMS[name](count)
    before = Cost(time.process_time(), peak_megabytes())
    on_small_stack(lambda: compile_and_drop(program))
    return Cost(time.process_time() - before.seconds, peak_megabytes() - before.megabytes)


def measure_apart(name: str, count: int, most_seconds: int) -> Cost:
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
        return process.submit(measure, name, count, most_seconds).result()


def report(name: str, counts: list[int], most_seconds: int) -> bool:
    """Prints the program's row, and gives whether it grows linearly."""
    try:
        costs = [measure_apart(name, count, most_seconds) for count in counts]
    except (BrokenProcessPool, fusee.Error) as error:
        print(f"| `{name}` | {error} |", flush=True)
        return False
    cells = [f"{cost.seconds:.2f} s, {cost.megabytes:.0f} MB" for cost in costs]
    print(f"| `{name}` | {' | '.join(cells)} |", flush=True)
    limit = TOLERATED_EXCESS * counts[-1] / counts[0]
    return all(long <= limit * short for short, long in zip(costs[0], costs[-1], strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", default=list(PROGRAMS), help="from long_programs.py (default: all)")
    parser.add_argument("--operators", type=int, nargs="+", default=[3000, 30_000], help="the lengths, rising")
    parser.add_argument("--seconds", type=int, default=60, help="the CPU time at which a measurement is given up")
    options = parser.parse_args()
    if unknown := set(options.programs) - set(PROGRAMS):
        parser.error(f"there is no program named {', '.join(sorted(unknown))}")
    os.environ["FUSEE_CACHE_MB"] = "0"
    torch.set_num_threads(1)
    print(f"| Program | {' | '.join(f'{count:,} operators' for count in options.operators)} |")
    print("|---" * (1 + len(options.operators)) + "|", flush=True)
    if failed := [name for name in options.programs if not report(name, options.operators, options.seconds)]:
        sys.exit(f"Not linear: {', '.join(failed)}")


if __name__ == "__main__":
    main()
