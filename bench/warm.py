"""Times fusee's first results in a new process that finds its kernels in the disk cache."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch

from bench.caches import empty_kernel_cache, kernel_cache
from bench.program import Kind, Program
from bench.race import start_up
from bench.results import Entry, Race
from bench.runners import WARM_EAGER, WARM_FUSEE, Fusee, Runner
from bench.suite import KINDS
from bench.tasks import Task, task_of

ROUNDS = 3
EAGER_SECONDS = 0.5
"""After this long, eager's calls are not repeated."""


def race_warm(kind: Kind, program: Program, seconds: float) -> Race:
    """Fills a cache, and gives the median of several processes that start from it; of fewer after `seconds`."""
    result = Race(program.name, held_out=program.held_out, is_timed=False)
    context = multiprocessing.get_context("spawn")  # A fork would be timed copying each page that it writes to.
    with result.attempt(WARM_FUSEE), empty_kernel_cache() as cache:
        fill_cache(kind, program)
        rounds: list[dict[str, Entry]] = []
        deadline = time.perf_counter() + seconds
        while not rounds or (len(rounds) < ROUNDS and time.perf_counter() < deadline):
            with ProcessPoolExecutor(1, context) as process:
                rounds.append(process.submit(_start_by_name, kind.name, program.name, cache).result())
        result.entries = sorted(rounds, key=lambda entries: entries[WARM_FUSEE].first_results or 0)[len(rounds) // 2]
    return result


def fill_cache(kind: Kind, program: Program) -> None:
    start_up("fusee")
    with torch.set_grad_enabled(program.trains):
        task_of(program, kind.changes).first_results(Fusee)


def start_warm(kind: Kind, program: Program, cache: Path) -> dict[str, Entry]:
    """Eager goes first, so that neither's time holds what PyTorch itself sets up. Raises if a kernel is compiled."""
    kept = set(cache.rglob("*"))
    with kernel_cache(cache), torch.set_grad_enabled(program.trains):
        task = task_of(program, kind.changes)
        eager = Entry(_eager_call(task) * (len(task.first) + 1))
        paid_once = start_up("fusee")
        runner, seconds = task.first_results(Fusee)
    if missed := set(cache.rglob("*")) - kept:
        raise AssertionError(f"{len(missed)} kernel(s) were not in the cache")
    return {WARM_EAGER: eager, WARM_FUSEE: Entry(seconds, runner.inspect(), start_up=paid_once)}


def _start_by_name(kind_name: str, program_name: str, cache: Path) -> dict[str, Entry]:
    """A program cannot be pickled."""
    kind = next(kind for kind in KINDS if kind.name == kind_name)
    return start_warm(kind, next(program for program in kind.programs if program.name == program_name), cache)


def _eager_call(task: Task) -> float:
    """The seconds of one call, at eager's best."""
    times: list[float] = []
    while len(times) < ROUNDS and sum(times) < EAGER_SECONDS:
        times.append(task.first_results(Runner)[1])
    return min(times) / len(task.first)
