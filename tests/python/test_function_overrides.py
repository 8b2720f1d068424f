"""Subclasses, modes and duck types that have `__torch_function__`: their Python runs only at the trace."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn, randn
from torch.overrides import TorchFunctionMode

import fusee
from helpers import assert_same


class Tagged(torch.Tensor):
    pass


class Scaled(torch.Tensor):
    """Its sine is taken of `scale` times itself, and every result has its scale."""

    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        scale = next(vars(arg).get("scale") for arg in args if isinstance(arg, Scaled))
        if func is torch.sin:
            args = (args[0] * scale,)
        result = super().__torch_function__(func, types, args, kwargs)
        if isinstance(result, Scaled):
            result.scale = scale
        return result


class Slotted(torch.Tensor):
    __slots__ = ("offset",)


class Shift(TorchFunctionMode):
    def __init__(self, amount):
        self.amount, self.count = amount, 0

    def __torch_function__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        if func not in (torch.sin, torch.Tensor.__getitem__):
            return result
        self.count += 1
        return result + self.amount


def make(cls, tensor, **attributes):
    tensor = tensor.as_subclass(cls)
    for name, value in attributes.items():
        setattr(tensor, name, value)
    return tensor


def assert_agrees(fn, calls, traces):
    compiled = fusee.compile(fn, strict=True)
    for args in calls:
        got, want = compiled(*args), fn(*args)
        assert_same(got, want)
        assert_same(vars(got), vars(want))
    assert (compiled.stats.traces, compiled.stats.eager_calls) == (traces, 0), compiled.stats
    return compiled


def test_a_subclass_fuses_as_a_plain_tensor_does():
    calls = [(make(Tagged, randn(4, 9)), randn(9)) for _ in range(3)]
    stats = assert_agrees(lambda x, bias: F.gelu(x + bias).softmax(-1), calls, traces=1).stats
    assert (stats.kernels, stats.aten_ops) == (1, [])


def test_the_class_is_guarded():
    calls = [(make(cls, randn(5), scale=2),) for cls in (torch.Tensor, Tagged, Scaled) * 2]
    assert_agrees(lambda x: torch.sin(x) + 1, calls, traces=3)


def test_sizes_and_float_attributes_are_symbolic():
    calls = [(make(Scaled, randn(size, 3), scale=size / 7),) for size in range(2, 8)]
    assert_agrees(lambda x: torch.sin(x).sum(0) / len(x), calls, traces=2)


def test_a_tensor_in_an_attribute_is_an_input():
    calls = [(make(Scaled, randn(3), scale=randn(3)),) for _ in range(3)]
    assert_agrees(lambda x: torch.sin(x), calls, traces=1)


def test_slots_are_guarded_and_reach_the_result():
    compiled = fusee.compile(lambda x: make(Slotted, x + len(x.offset), offset=x.offset), strict=True)
    for offset in ("a", "a", "abc", "abc"):
        x = make(Slotted, randn(3), offset=offset)
        result = compiled(x)
        assert_same((result, result.offset), (x + len(offset), offset))
    assert compiled.stats.traces == 2


def test_an_attribute_that_is_given_to_an_argument_stays():
    def fn(x):
        x.total = x.sum()
        return x

    compiled = fusee.compile(fn, strict=True)
    for _ in range(3):
        x = make(Tagged, randn(3))
        assert compiled(x) is x
        assert_same(x.total, x.sum())
    assert compiled.stats.traces == 1


def test_a_closed_over_subclass_and_a_patched_override(monkeypatch):
    weight, x = make(Scaled, randn(3), scale=2), randn(3)
    compiled = fusee.compile(lambda x: torch.sin(weight) * x, strict=True)
    plain = torch.Tensor.__dict__["__torch_function__"]
    for change in (
        lambda: setattr(weight, "scale", 3),
        lambda: monkeypatch.setattr(Scaled, "__torch_function__", plain),
    ):
        compiled(x)
        change()
        for _ in range(2):
            assert_same(compiled(x), torch.sin(weight) * x)
    assert compiled.stats.traces == 3


def test_a_new_parameter_is_returned_as_one():
    assert_agrees(lambda x: nn.Parameter(x * 2, requires_grad=False), [(randn(3),), (randn(3),)], traces=1)


def test_overrides_that_are_switched_off_around_the_call():
    compiled, x = fusee.compile(lambda x: torch.sin(x), strict=True), make(Scaled, randn(3), scale=2)
    for _ in range(2):
        assert_same(compiled(x), torch.sin(x))
        with torch._C.DisableTorchFunctionSubclass():
            assert_same(compiled(x), torch.sin(x))
    assert compiled.stats.traces == 2


@pytest.mark.parametrize("backend", [False, True])
def test_a_mode_applies_once_and_only_while_it_is_on(backend):
    def fn(x):
        return torch.sin(x) * 2

    compiled = torch.compile(fn, backend="fusee", options={"strict": True}) if backend else fusee.compile(fn)
    for amount in (1.0, 2.0, 3.0):
        x = randn(3)
        with Shift(amount) as mode:
            shifted = compiled(x)
        assert_same((shifted, mode.count, compiled(x)), ((x.sin() + amount) * 2, 1, x.sin() * 2))
    assert backend or compiled.stats.traces == 2


def test_a_mode_sees_a_subscript_with_a_symbol():
    compiled, x = fusee.compile(lambda x, row: x[row], dynamic=True, strict=True), randn(4, 3)
    for row in (1, 2, 2):
        with Shift(5.0):
            shifted = compiled(x, row)
        assert_same(shifted, x[row] + 5)
