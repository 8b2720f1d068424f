"""The memory that a steady call needs, besides its inputs and the weights."""

import ctypes
import gc
import itertools
from typing import Any

from torch.autograd.profiler import profile

from bench.program import Function
from bench.runners import Runner

RUNNERS = ("eager", "fusee")


class _MallocInfo(ctypes.Structure):
    """glibc's `struct mallinfo2`."""

    _fields_ = (
        ("_before", ctypes.c_size_t * 4),
        ("hblkhd", ctypes.c_size_t),
        ("_between", ctypes.c_size_t * 2),
        ("uordblks", ctypes.c_size_t),
        ("_after", ctypes.c_size_t * 2),
    )


def peak_bytes(runner: type[Runner], function: Function, inputs: tuple[Any, ...]) -> int:
    """The most that a call's tensors take at once, plus all that is kept between calls, such as an arena."""
    call = runner(function).call
    for _ in range(2):
        call(*inputs)
    during = _peak_of_tensors(call, inputs)
    before = _allocated_bytes()
    del call
    return during + max(0, before - _allocated_bytes())


def _peak_of_tensors(call: Function, inputs: tuple[Any, ...]) -> int:
    with profile(profile_memory=True) as profiled:
        call(*inputs)
    assert profiled.kineto_results is not None
    events = sorted(profiled.kineto_results.events(), key=lambda event: event.start_ns())
    return max(itertools.accumulate((event.nbytes() for event in events if event.name() == "[memory]"), initial=0))


def _allocated_bytes() -> int:
    gc.collect()
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = _MallocInfo
    info = mallinfo()
    return int(info.hblkhd + info.uordblks)
