"""Times runners in turns, so that all meet the same load on the machine and none meets another's threads."""

import math
import threading
import time
import timeit
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from bench.program import Arguments
from bench.runners import Runner

TURN_SECONDS = 0.03
"""How long a runner is timed in each round: long against the clock, short against changes in the machine's load."""

SLOW_CALL_SECONDS = 0.1
"""A call this long gains nothing from the caches and the woken threads that an earlier one leaves."""

MAX_SPIN_SECONDS = 1.0
"""Ends the wait for threads that never sleep, as under OMP_WAIT_POLICY=ACTIVE."""

MIN_ROUNDS = 3


@dataclass(frozen=True)
class Budget:
    rounds: int = 15
    seconds: float = math.inf
    """After this long no new round starts, once there have been MIN_ROUNDS."""


@contextmanager
def quiet_turn(runner: Runner) -> Iterator[None]:
    """Starts once the threads of earlier turns have stopped spinning. Within the turn, the runner's may spin."""
    wait_for_other_threads()
    with runner.turn():
        yield


def wait_for_other_threads() -> None:
    # It polls without sleeping, so that the core does not slow down.
    deadline = time.perf_counter() + MAX_SPIN_SECONDS
    while _another_thread_runs() and time.perf_counter() < deadline:
        pass


def _another_thread_runs() -> bool:
    for thread in Path("/proc/self/task").iterdir():
        with suppress(FileNotFoundError, ProcessLookupError):  # It has ended.
            state = (thread / "stat").read_text().rpartition(")")[2].split()[0]
            if state == "R" and int(thread.name) != threading.get_native_id():
                return True
    return False


class Stopwatch:
    def __init__(self, runner: Runner, batches: Sequence[Arguments]) -> None:
        self._runner, self._batches = runner, len(batches)
        # The calls are written out, since a loop would add to those that take a microsecond.
        arguments = {f"args{index}": runner.arguments(inputs) for index, inputs in enumerate(batches)}
        self._timer = timeit.Timer(
            "; ".join(f"f(*{name})" for name in arguments), globals={"f": runner.call, **arguments}
        )
        with quiet_turn(runner):
            once = self._timer.timeit(1)
            self._is_slow = once > SLOW_CALL_SECONDS
            self._calls = 1 if once > TURN_SECONDS * 2 else math.ceil(TURN_SECONDS / min(self._timer.repeat(2, 1)))

    def seconds_per_call(self) -> float:
        with quiet_turn(self._runner):
            if not self._is_slow:
                self._timer.timeit(1)
            return self._timer.timeit(self._calls) / (self._calls * self._batches)


def time_interleaved(stopwatches: dict[str, Stopwatch], budget: Budget) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {name: [] for name in stopwatches}
    order = list(stopwatches)
    deadline = time.perf_counter() + budget.seconds
    for finished in range(budget.rounds):
        if finished >= MIN_ROUNDS and time.perf_counter() > deadline:
            break
        for name in order:
            times[name].append(stopwatches[name].seconds_per_call())
        order = order[1:] + order[:1]
    return times
