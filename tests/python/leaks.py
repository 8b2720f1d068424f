"""Ways to call a function over and over, and how much memory that keeps."""

import ctypes
import gc
import sys
import warnings
from collections.abc import Callable
from types import SimpleNamespace

import torch

import fusee

Caller = Callable[[int], object]


class _MallocInfo(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_size_t) for name in ("a", "b", "c", "d", "mapped", "f", "g", "used", "i", "j"))


def bytes_in_use() -> int:
    """Of `malloc`, and the least that Python's own blocks can be."""
    gc.collect()
    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = _MallocInfo
    info = mallinfo2()
    return int(info.used + info.mapped) + 16 * sys.getallocatedblocks()


def growth_over(calls: int, call: Caller, warm_up: int = 200) -> int:
    for number in range(warm_up):
        call(number)
    before = bytes_in_use()
    for number in range(warm_up, warm_up + calls):
        call(number)
    return bytes_in_use() - before


def constant() -> Caller:
    compiled, x = fusee.compile(lambda x: {"y": (x.sort()[0] * 2, 1)}, strict=True), torch.randn(8)
    return lambda _: compiled(x)


def changing_floats_and_sizes() -> Caller:
    compiled, x = fusee.compile(lambda x, scale: (x * scale, scale / len(x)), strict=True), torch.randn(200)
    return lambda number: compiled(x[: 2 + number % 190], number / 7)


def changing_state() -> Caller:
    state = SimpleNamespace(calls=0, total=torch.zeros(8), scale=0.0)

    @fusee.compile(strict=True)
    def add() -> None:
        state.calls += 1
        state.total = state.total * state.scale + state.calls

    def call(number: int) -> None:
        state.scale = 1 / (number + 1)
        add()

    return call


def with_backward() -> Caller:
    compiled, x = fusee.compile(torch.nn.Linear(4, 4), strict=True), torch.randn(2, 4)
    return lambda _: compiled(x).backward(x)


def taking_two_paths() -> Caller:
    compiled = fusee.compile(lambda x: x + 1 if x.sum() > 0 else x - 1, strict=True)
    inputs = torch.ones(3), -torch.ones(3)
    return lambda number: compiled(inputs[number % 2])


def running_eagerly() -> Caller:
    compiled, x = fusee.compile(lambda x, scale: x.tolist()[0] * scale), torch.randn(3)
    with warnings.catch_warnings(action="ignore"):
        compiled(x, 0.5)
    return lambda number: compiled(x, number / 7)


CALLERS = [constant, changing_floats_and_sizes, changing_state, with_backward, taking_two_paths, running_eagerly]
