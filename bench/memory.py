"""The memory that a steady call needs, besides its inputs and the weights."""

import gc
import itertools
from collections.abc import Sequence

from torch.autograd.profiler import profile

from bench.program import Arguments, Function

RUNNERS = ("eager", "fusee")


def peak_bytes(call: Function, first: Sequence[Arguments]) -> int:
    """The most that a call's tensors take at once, plus the tensors and the arena that are kept between calls.

    `call` must be new, and steady once it has been called on each of `first`.
    """
    gc.collect()  # Or the release of an earlier runner's tensors would count in this one's favour.
    kept = sum(_allocations(call, first))
    return kept + max(itertools.accumulate(_allocations(call, first[-1:]), initial=0))


def _allocations(call: Function, batches: Sequence[Arguments]) -> list[int]:
    """In bytes and in order. A release is negative."""
    with profile(profile_memory=True) as profiled:
        for inputs in batches:
            call(*inputs)
        gc.collect()
    assert profiled.kineto_results is not None
    events = sorted(profiled.kineto_results.events(), key=lambda event: event.start_ns())
    return [event.nbytes() for event in events if event.name() == "[memory]"]
