"""What a piece of work allocates through PyTorch, as its profiler sees it. That includes fusee's arena."""

import itertools
from collections.abc import Callable

from torch.profiler import ProfilerActivity, profile


def allocations_of(work: Callable[[], object]) -> list[int]:
    """In bytes and in order. A release is negative."""
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        work()
    events = [event for event in profiler.profiler.kineto_results.events() if event.name() == "[memory]"]
    return [event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())]


def bytes_kept_by(work: Callable[[], object]) -> int:
    return sum(allocations_of(work))


def peak_bytes_of(work: Callable[[], object]) -> int:
    return max(itertools.accumulate(allocations_of(work)), default=0)
