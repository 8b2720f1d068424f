"""Runs work on other threads, at once or in the middle of a trace."""

import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import torch


def run_at_once(work: Callable[[int], object], threads: int = 4) -> None:
    """Each thread gets its number, and loses the GIL as often as Python allows. An exception in any is raised here."""
    start, interval = threading.Barrier(threads), sys.getswitchinterval()

    def begin(number: int) -> None:
        start.wait()
        work(number)

    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(begin, range(threads)))
    finally:
        sys.setswitchinterval(interval)


_planned: list[Callable[[], object]] = []


@torch.library.custom_op("fusee_tests::meanwhile", mutates_args=())
def meanwhile(x: torch.Tensor) -> torch.Tensor:
    """Gives a copy, once it has run what was planned. fusee does not watch the body of an operator."""
    if _planned:
        _planned.pop()()
    return x.clone()


meanwhile.register_autograd(lambda context, gradient: gradient)


def plan(work: Callable[[], object]) -> None:
    """The next `meanwhile` runs it."""
    _planned.append(work)


class Bystander:
    """A thread that is there before a trace begins."""

    def __enter__(self) -> Self:
        self._pool = ThreadPoolExecutor(1)
        self._pool.submit(int).result()
        self.results: list[Any] = []
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown()

    def plan(self, work: Callable[[], object]) -> None:
        """It runs `work` while the next `meanwhile` waits, and adds the result to `results`."""
        plan(lambda: self.results.append(self._pool.submit(work).result()))
