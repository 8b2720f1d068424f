"""The memory that a steady call needs, besides its inputs and the weights."""

import gc
import itertools
from typing import Any

from torch.autograd.profiler import profile

from bench.program import Function
from bench.runners import Runner

RUNNERS = ("eager", "fusee")


def peak_bytes(runner: type[Runner], function: Function, inputs: tuple[Any, ...]) -> int:
    """The most that a call's tensors take at once, plus the tensors and the arena that are kept between calls."""
    call = runner(function).call
    kept = sum(_allocations(call, inputs, calls=2))
    return kept + max(itertools.accumulate(_allocations(call, inputs, calls=1), initial=0))


def _allocations(call: Function, inputs: tuple[Any, ...], calls: int) -> list[int]:
    """In bytes and in order. A release is negative."""
    with profile(profile_memory=True) as profiled:
        for _ in range(calls):
            call(*inputs)
        gc.collect()
    assert profiled.kineto_results is not None
    events = sorted(profiled.kineto_results.events(), key=lambda event: event.start_ns())
    return [event.nbytes() for event in events if event.name() == "[memory]"]
