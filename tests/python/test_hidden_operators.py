"""Operators that torch hides from dispatch modes and from its fake tensors are recorded like any others."""

import contextlib

import pytest
import torch
from torch import Tensor, nn, randn
from torch.utils import _pytree as pytree
from torch.utils._mode_utils import no_dispatch

import fusee
from helpers import assert_compiles, assert_same


class Counting(Tensor):
    """Its handler runs operators under `no_dispatch()`, one of them on a closed-over tensor alone."""

    calls = torch.zeros(())

    @staticmethod
    def __new__(cls, inner):
        return Tensor._make_wrapper_subclass(cls, inner.shape, dtype=inner.dtype)

    def __init__(self, inner):
        self.inner = inner

    def __tensor_flatten__(self):
        return ["inner"], None

    @staticmethod
    def __tensor_unflatten__(parts, context, sizes, strides):
        return Counting(parts["inner"])

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        with no_dispatch():
            cls.calls.add_(1)
            result = func(*pytree.tree_map_only(cls, lambda each: each.inner, args), **kwargs or {})
        return cls(result)


def test_no_dispatch_in_the_function():
    total = torch.zeros(3)

    def fn(x):
        with no_dispatch():
            return x * total.add_(1)

    compiled, x = fusee.compile(fn, strict=True), randn(3)
    assert_same([compiled(x) for _ in range(3)], [x, x * 2, x * 3])
    assert compiled.stats.compiled_calls == 2


def test_no_dispatch_in_a_handler():
    compiled = fusee.compile(torch.sin, strict=True)
    for calls in (1, 2, 3):
        x = randn(3)
        assert_same((compiled(Counting(x)).inner, Counting.calls.item()), (x.sin(), float(calls)))
    assert compiled.stats.compiled_calls == 2


@pytest.mark.parametrize("rewrap", [lambda x: x.as_subclass(Tensor), lambda x: nn.Parameter(x, requires_grad=False)])
def test_a_tensor_that_is_given_another_class(rewrap):
    assert_compiles(lambda x: rewrap(x + 1) * 2, randn(3), kernels=1)


@pytest.mark.parametrize("mode", [contextlib.nullcontext, lambda: torch.device("cpu")])
def test_an_element_that_is_assigned_from_a_tensor(mode):
    def fn(x, places):
        with mode():
            x[0, 1] = x.sum()
            x[places] = x[0, 0] * 2

    assert_compiles(fn, torch.arange(12.0).view(4, 3), torch.tensor([1, 3]))
